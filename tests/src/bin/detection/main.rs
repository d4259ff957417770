//! Measures `zscore_series` with its default options, and prints the results as Markdown.
//!
//! The first argument keeps only the sections whose titles contain it. The second names a folder of public data,
//! with `daily.csv`, `nab/` and `flights.csv`.

mod daily;
mod nab;
mod simulated;
mod watch;

use std::path::Path;

use zscore_tests::Db;

fn main() {
    let mut arguments = std::env::args().skip(1);
    let only = arguments.next().unwrap_or_default().to_lowercase();
    let data = arguments.next();

    let mut db = Db::create();
    db.run("SET timezone = 'UTC'");
    let mut section = |title: &str, report: &dyn Fn(&mut Db)| {
        if title.to_lowercase().contains(&only) {
            println!("## {title}\n");
            report(&mut db);
            println!();
        }
    };
    section("Simulated data", &simulated::report);
    section("A watch on clean tables", &watch::report_simulated);
    match data.as_deref().map(Path::new) {
        Some(data) => {
            section("Real daily series", &|db| daily::report(db, &data.join("daily.csv")));
            section("The Numenta Anomaly Benchmark", &|db| nab::report(db, &data.join("nab")));
            match data.join("flights.csv") {
                file if file.exists() => {
                    section("A watch on a year of flights", &|db| watch::report_flights(db, &file))
                }
                file => eprintln!("NOT RUN: the flights, which need {}", file.display()),
            }
        }
        None => {
            eprintln!("NOT RUN: the real daily series, the Numenta benchmark and the flights, which need DATA=folder")
        }
    }
}

fn read(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}
