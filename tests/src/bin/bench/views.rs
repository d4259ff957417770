//! Reporting views, asked for recent rows.

use crate::harness::Bench;
use crate::harness::Target::Faster;

const VIEW: &str = "
    CREATE VIEW scores AS
    SELECT at, zscore(m0) OVER (PARTITION BY c5 ORDER BY at RANGE '6 hours' PRECEDING) AS z FROM year_10m";

pub fn run(bench: &mut Bench) {
    bench.section("Views");
    let last_day = "SELECT count(*) FROM scores WHERE at >= '2025-12-31' AND is_outlier(z)";
    let [on, off] = ["on", "off"].map(|state| format!("SET LOCAL zscore.enable_scan = {state}; {last_day}"));
    bench.compare_after(VIEW, "the last day of a year", &on, ("node off", &off), Faster(50.0));
}
