//! A short run of the stress workloads, and running out of memory or disk.

use std::process::Command;
use std::time::Duration;

use zscore_tests::{Db, stress};

#[test]
fn random_cancels_spoil_no_result() {
    let (finished, cancels) = stress::cancel_at_random(&mut Db::create(), Duration::from_secs(5));
    assert!(finished > 1 && cancels > 0, "{finished} queries and {cancels} cancels");
}

#[test]
fn memory_stays_flat_over_many_queries() {
    let growth = stress::memory_growth(&mut Db::create(), 4000);
    assert!(growth < 1.0, "{growth} MB");
}

#[test]
fn running_out_of_address_space_is_an_error() {
    let failed = stress::under_restriction(&mut Db::create(), "53200", |db, index| {
        let pid = db.text("SET work_mem = '1GB'; SET max_parallel_workers_per_gather = 0; SELECT pg_backend_pid()");
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let used: usize = status
            .lines()
            .find_map(|line| line.strip_prefix("VmSize:")?.trim_end_matches("kB").trim().parse().ok())
            .unwrap();
        let limit = format!("--as={}", (used + 300 + 250 * index) * 1024);
        // Only the server's own user may change its limits without a special capability.
        let mut prlimit = Command::new(zscore_tests::project_path("scripts/cluster"));
        assert!(prlimit.args(["run", &db.host, "prlimit", "--pid", &pid, &limit]).status().unwrap().success());
    });
    assert!(failed >= 8, "only {failed} ran out");
}

#[test]
fn passing_temp_file_limit_is_an_error() {
    let failed = stress::under_restriction(&mut Db::create(), "53400", |db, index| {
        db.run(&format!(
            "SET work_mem = '64kB'; SET temp_file_limit = '200kB'; SET max_parallel_workers_per_gather = {}",
            index % 3
        ));
    });
    assert!(failed >= 8, "only {failed} ran out");
}
