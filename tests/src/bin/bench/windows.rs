//! The window functions in PostgreSQL's own window node.

use crate::harness::Bench;
use crate::harness::Target::{Faster, Within};

const TABLES: [&str; 4] = ["floats", "numerics", "mostly_zero", "sorted"];
const SCORES: [&str; 2] = ["zscore", "modified_zscore"];
const FORMULA: &str = "(x - avg(x) OVER w) / nullif(stddev(x) OVER w, 0)";

/// Every query consumes its window's result in the same cheap way.
pub fn query(expression: &str, table: &str, window: &str) -> String {
    format!("SELECT count(z) FROM (SELECT {expression} AS z FROM {table} WINDOW w AS ({window})) s")
}

pub fn trailing(rows: u32) -> String {
    format!("ORDER BY id ROWS BETWEEN {rows} PRECEDING AND 1 PRECEDING")
}

fn against(bench: &mut Bench, builtin: &str, score: &str, table: &str, (label, window): (&str, &str), limit: f64) {
    let [ours, other] = [&format!("{score}(x)"), builtin].map(|call| query(&format!("{call} OVER w"), table, window));
    bench.compare(&format!("{score}, {label}, {table}"), &ours, (builtin, &other), Within(limit));
}

pub fn run(bench: &mut Bench) {
    bench.section("Window functions, whole partitions");
    for score in SCORES {
        for table in TABLES {
            against(bench, "count(*)", score, table, ("one partition", ""), 1.3);
        }
        against(bench, "count(*)", score, "floats", ("100,000 partitions", "PARTITION BY id / 10"), 1.3);
    }

    bench.db.run("SET zscore.enable_scan = off");
    bench.section("Window functions, whole partitions with the scan node off");
    for score in SCORES {
        against(bench, "count(*)", score, "floats", ("one partition", ""), 1.3);
        against(bench, "count(x)", score, "floats", ("one partition", ""), 1.3);
    }

    bench.section("Window functions, moving frames");
    for score in SCORES {
        for (rows, modified_limit) in [(100, 1.3), (1000, 1.5), (100_000, 2.5)] {
            let limit = if score == "zscore" { 1.3 } else { modified_limit };
            for table in TABLES {
                against(bench, "lag(x)", score, table, (&format!("last {rows}"), &trailing(rows)), limit);
            }
            let around =
                format!("ORDER BY id ROWS BETWEEN {0} PRECEDING AND {0} FOLLOWING EXCLUDE CURRENT ROW", rows / 2);
            against(bench, "lag(x)", score, "floats", (&format!("{rows} around, EXCLUDE CURRENT ROW"), &around), limit);
        }
        let range = "ORDER BY id RANGE BETWEEN 100 PRECEDING AND 1 PRECEDING";
        against(bench, "lag(x)", score, "floats", ("RANGE of 100", range), 1.3);
        let tiny = format!("PARTITION BY id / 10 {}", trailing(5));
        against(bench, "lag(x)", score, "floats", ("last 5 in 100,000 partitions", &tiny), 1.3);
    }
    against(bench, "lag(x)", "zscore", "floats", ("growing", "ORDER BY id ROWS UNBOUNDED PRECEDING"), 1.3);

    bench.section("Window functions, against the alternatives");
    // The formula takes about 100 seconds for a million rows at the longer frame.
    for (rows, table, factor) in [(30, "floats", 5.0), (1000, "floats_20k", 100.0)] {
        let [ours, formula] = ["zscore(x) OVER w", FORMULA].map(|score| query(score, table, &trailing(rows)));
        bench.compare(&format!("zscore, last {rows}, {table}"), &ours, ("avg and stddev", &formula), Faster(factor));
    }
    for (rows, factor) in [(100, 2.0), (1000, 3.0)] {
        let scores = ["modified_zscore(x) OVER w", "(x - median(x) OVER w) / (1.4826 * mad(x) OVER w)"];
        let [ours, duckdb] = scores.map(|score| query(score, "floats", &trailing(rows)));
        bench.compare_with_duckdb(&format!("modified_zscore, last {rows}"), &ours, "floats", &duckdb, Faster(factor));
    }

    bench.section("Window functions, ten times the rows");
    for score in SCORES {
        for (label, window) in [("one partition", String::new()), ("last 1000", trailing(1000))] {
            let [large, small] =
                ["floats_10m", "floats"].map(|table| query(&format!("{score}(x) OVER w"), table, &window));
            bench.compare(&format!("{score}, {label}, floats_10m"), &large, ("1 million rows", &small), Within(12.0));
        }
    }
    bench.db.run("RESET zscore.enable_scan");
}
