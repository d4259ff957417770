//! Whole-partition scores as users write them, counting the flagged rows.

use crate::aggregates::two_passes;
use crate::harness::Bench;
use crate::harness::Target::{Faster, Within};

fn flagged(count: &str, score: &str, table: &str, window: &str, test: &str) -> String {
    format!("SELECT {count} FROM (SELECT *, {score} AS z FROM {table} WINDOW w AS ({window})) s WHERE {test}")
}

pub fn run(bench: &mut Bench) {
    bench.section("Scan node");
    for table in ["floats", "floats_10m"] {
        for (label, grouped, [over_formula, over_join, over_medians]) in
            [("whole table", false, [2.5, 1.25, 3.5]), ("1,000 groups", true, [4.0, 2.0, 6.0])]
        {
            let (window, key, join, group) =
                if grouped { ("PARTITION BY g", "g, ", "USING (g)", "GROUP BY g") } else { ("", "", "ON true", "") };
            let ours = |score: &str| flagged("count(*)", &format!("{score}(x) OVER w"), table, window, "is_outlier(z)");
            let joined = |fit: &str, score: &str| {
                format!("SELECT count(*) FROM {table} JOIN ({fit}) b {join} WHERE abs({score}) > 3")
            };

            let name = format!("zscore, {label}, {table}");
            let formula = flagged("count(*)", "(x - avg(x) OVER w) / stddev(x) OVER w", table, window, "abs(z) > 3");
            bench.compare(&name, &ours("zscore"), ("window formula", &formula), Faster(over_formula));
            let plain = joined(&format!("SELECT {key}avg(x), stddev(x) FROM {table} {group}"), "(x - avg) / stddev");
            bench.compare(&name, &ours("zscore"), ("aggregate, then join", &plain), Faster(over_join));
            let plain = joined(&two_passes(table, grouped), "(x - center) / (1.4826 * mad)");
            bench.compare(
                &format!("modified_{name}"),
                &ours("modified_zscore"),
                ("aggregate, then join", &plain),
                Faster(over_medians),
            );
            let modified = ("modified_zscore", ours("modified_zscore"));
            bench.compare(
                &format!("adjusted_{name}"),
                &ours("adjusted_zscore"),
                (modified.0, &modified.1),
                Within(1.5),
            );
        }
    }

    bench.section("Scan node, on and off");
    for (label, count, table, window) in [
        ("wide rows", "count(s.*)", "wide", "PARTITION BY g"),
        ("text keys", "count(*)", "wide", "PARTITION BY name"),
        ("numeric input", "count(*)", "numerics", ""),
        ("250,000 groups", "count(*)", "many_groups", "PARTITION BY account"),
        ("100 rows", "count(*)", "floats_100", ""),
    ] {
        for score in ["zscore", "modified_zscore"] {
            let sql = flagged(count, &format!("{score}(x) OVER w"), table, window, "is_outlier(z)");
            let [on, off] = ["on", "off"].map(|state| format!("SET LOCAL zscore.enable_scan = {state}; {sql}"));
            // The allowance is for noise where both plans are the same.
            bench.compare(&format!("{score}, {label}"), &on, ("node off", &off), Within(1.05));
        }
    }
    let unrelated = "EXPLAIN SELECT rank() OVER (PARTITION BY g ORDER BY x) FROM floats_100;".repeat(100);
    let [on, off] = ["on", "off"].map(|state| format!("SET LOCAL zscore.enable_scan = {state}; {unrelated}"));
    bench.compare("planning 100 other window queries", &on, ("node off", &off), Within(1.05));
}
