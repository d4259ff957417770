//! Times each feature beside the plain SQL that it replaces, and prints the ratios as Markdown.
//!
//! The argument keeps only the cases whose section or name contains it.

mod aggregates;
mod explore;
mod harness;
mod messy;
mod rolling;
mod scan;
mod series;
mod tables;
mod views;
mod watch;
mod windows;

use harness::Bench;

fn main() {
    let mut bench = Bench::new(std::env::args().nth(1).unwrap_or_default());
    windows::run(&mut bench);
    aggregates::run(&mut bench);
    scan::run(&mut bench);
    rolling::run(&mut bench);
    views::run(&mut bench);
    explore::run(&mut bench);
    series::run(&mut bench);
    watch::run(&mut bench);
    messy::run(&mut bench);
    bench.finish();
}
