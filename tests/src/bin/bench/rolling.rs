//! Moving frames and many groups on tables with no index, where the plan node replaces a sort.

use crate::harness::Target::{Faster, Within};
use crate::harness::{Bench, Target};

const LAST_48: &str = "ORDER BY \"at\" ROWS BETWEEN 48 PRECEDING AND 1 PRECEDING";
const LAST_1000: &str = "ORDER BY \"at\" ROWS BETWEEN 1000 PRECEDING AND 1 PRECEDING";
const SIX_HOURS: &str = "ORDER BY \"at\" RANGE BETWEEN INTERVAL '6 hours' PRECEDING AND INTERVAL '1 second' PRECEDING";
const OTHER_ROWS: &str = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW";

/// Each score, and the same in DuckDB's SQL.
const SCORES: [(&str, &str); 2] = [
    ("zscore", "(x - avg(x) OVER w) / stddev(x) OVER w"),
    ("modified_zscore", "(x - median(x) OVER w) / (1.4826 * mad(x) OVER w)"),
];

fn flagged(score: &str, table: &str, window: &str) -> String {
    format!("SELECT count(*) FROM (SELECT *, {score} AS z FROM {table} WINDOW w AS ({window})) s WHERE abs(z) > 3")
}

fn on_and_off(bench: &mut Bench, name: &str, sql: &str, target: Target) {
    let [on, off] = ["on", "off"].map(|state| format!("SET LOCAL zscore.enable_scan = {state}; {sql}"));
    bench.compare(name, &on, ("node off", &off), target);
}

pub fn run(bench: &mut Bench) {
    bench.section("Rolling scores");
    for table in ["sensors", "sensors_shuffled", "sensors_10m", "sensors_10m_shuffled"] {
        for (label, window, over_node_off, over_duckdb) in [
            ("500 sensors, last 48", format!("PARTITION BY sensor {LAST_48}"), [3.5, 3.0], [1.0, 4.0]),
            ("text key, last 48", format!("PARTITION BY name {LAST_48}"), [3.5, 3.0], [1.0, 4.0]),
            ("500 sensors, 6 hours", format!("PARTITION BY sensor {SIX_HOURS}"), [3.5, 3.0], [2.0, 12.0]),
            ("one series, last 1,000", LAST_1000.into(), [2.5, 2.0], [1.0, 6.0]),
        ] {
            for (index, (score, formula)) in SCORES.into_iter().enumerate() {
                let name = format!("{score}, {label}, {table}");
                let sql = flagged(&format!("{score}(x) OVER w"), table, &window);
                on_and_off(bench, &name, &sql, Faster(over_node_off[index]));
                let duckdb = flagged(formula, table, &window);
                bench.compare_with_duckdb(&name, &sql, table, &duckdb, Faster(over_duckdb[index]));
            }
        }
    }

    bench.section("Many groups, and other shapes");
    let tables = ["sensors", "sensors_shuffled", "sensors_10m"];
    for (groups, table) in [20_000, 250_000].into_iter().flat_map(|groups| tables.map(|table| (groups, table))) {
        for score in ["zscore", "modified_zscore", "adjusted_zscore"] {
            let sql = flagged(&format!("{score}(x) OVER w"), table, &format!("PARTITION BY of_{groups}"));
            on_and_off(bench, &format!("{score}, {groups} groups, {table}"), &sql, Faster(3.0));
        }
    }
    let rolling = |table, window: &str| flagged("zscore(x) OVER w", table, window);
    let others = rolling("sensors", &format!("PARTITION BY sensor {OTHER_ROWS}"));
    on_and_off(bench, "all but the current row", &others, Faster(3.0));
    let two_keys = "greatest(modified_zscore(x) OVER w, modified_zscore(x) OVER (PARTITION BY of_20000))";
    on_and_off(bench, "two partition keys", &flagged(two_keys, "sensors", "PARTITION BY sensor"), Faster(3.0));
    for aggregate in ["zscore_agg", "modified_zscore_agg"] {
        for (label, window) in [("by sensor", ""), ("last 48", LAST_48)] {
            let score = format!("zscore(x, {aggregate}(x) OVER w)");
            let sql = flagged(&score, "sensors", &format!("PARTITION BY sensor {window}"));
            on_and_off(bench, &format!("{aggregate} with OVER, {label}"), &sql, Faster(3.0));
        }
    }
    let two_sort_keys = rolling("sensors", "PARTITION BY sensor ORDER BY at, of_20000 ROWS 48 PRECEDING");
    on_and_off(bench, "two sort keys", &two_sort_keys, Faster(3.0));
    let worst = format!(
        "SELECT * FROM (SELECT *, zscore(x) OVER (PARTITION BY sensor {LAST_48}) AS z FROM sensors) s
         ORDER BY abs(z) DESC NULLS LAST LIMIT 10"
    );
    on_and_off(bench, "the ten worst rows", &worst, Faster(3.0));
    let insert = "CREATE TEMP TABLE scored (z float8) ON COMMIT DROP;
                  INSERT INTO scored SELECT modified_zscore(x) OVER (PARTITION BY sensor) FROM sensors";
    on_and_off(bench, "INSERT ... SELECT", insert, Faster(2.0));
    // The allowance is for noise where both plans are the same.
    let by_id = "ORDER BY id ROWS 48 PRECEDING";
    on_and_off(bench, "100 rows", &rolling("floats_100", by_id), Within(1.05));
    on_and_off(bench, "ordered by an index", &rolling("floats", by_id), Within(1.05));
    on_and_off(bench, "LIMIT 10", &format!("SELECT zscore(x) OVER ({by_id}) FROM floats LIMIT 10"), Within(1.05));
    let wide = rolling("wide", &format!("PARTITION BY g {by_id}")).replace("count(*)", "count(s.*)");
    on_and_off(bench, "wide rows", &wide, Within(1.05));
}
