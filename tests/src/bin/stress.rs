//! The stress workloads at full length.

use std::time::Duration;

use zscore_tests::{Db, stress};

fn main() {
    let (finished, cancels) = stress::cancel_at_random(&mut Db::create(), Duration::from_secs(600));
    println!("10 minutes of 16 clients: {finished} queries gave their usual result, and {cancels} cancels were sent");

    let growth = stress::memory_growth(&mut Db::create(), 100_000);
    println!("100,000 queries in one connection: private memory grew by {growth:.2} MB after the first 10,000");
    assert!(growth < 1.0);
}
