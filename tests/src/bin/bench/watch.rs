//! `zscore_watch` and `zscore_watch_schema`, against a query for each metric and one for all.

use crate::harness::Bench;
use crate::harness::Target::{Faster, Within};
use crate::tables::{CATEGORIES, LABELS, MEASURES};

const WATCH: &str = "SELECT zscore_init(); SELECT zscore_watch('year_10m', 'at', name => 'year')";
/// The table ends with 2025.
const LAST_NIGHT: &str = "timestamptz '2025-12-31'";
const TONIGHT: &str = "timestamptz '2026-01-01'";
/// A run judges its new bucket, and the three before it again.
const RECENT_DAYS: u32 = 4;
/// What a check of release 0.1.0 read each night.
const HISTORY_DAYS: u32 = 60;

pub fn run(bench: &mut Bench) {
    bench.section("Watching tables");
    let all_aggregates = format!("SELECT {} FROM year_10m GROUP BY date_trunc('day', at)", aggregates().join(", "));
    let first_run = format!(
        "SELECT zscore_init(); SELECT zscore_drop_check(name) FROM zscore_checks WHERE name = 'year'; {WATCH}; {}",
        run_checks("'{year}'", LAST_NIGHT)
    );
    let against = ("one GROUP BY of the same aggregates", all_aggregates.as_str());
    bench.compare("first run, 10 million rows of 20 columns", &first_run, against, Within(2.0));

    let history = format!("{WATCH}; {}", run_checks("'{year}'", LAST_NIGHT));
    let nightly = format!("BEGIN; {}; ROLLBACK", run_checks("'{year}'", TONIGHT));
    for (label, days, target) in [
        ("0.1.0's checks, as a plain query for each metric over 60 days", HISTORY_DAYS, Faster(20.0)),
        ("a plain query for each metric over 4 days", RECENT_DAYS, Faster(2.0)),
    ] {
        let name = "nightly run, 10 million rows of 20 columns";
        bench.compare_after(&history, name, &nightly, (label, &query_for_each_metric(days)), target);
    }

    let schemas = [1000, 100].map(schema_of).join("; ");
    let [many, few] = [1000, 100].map(|tables| {
        format!(
            "BEGIN; SET LOCAL search_path = checks_{tables}, public; SELECT zscore_watch_schema('tables_{tables}');
             {}; ROLLBACK",
            run_checks("NULL", TONIGHT)
        )
    });
    let name = "zscore_watch_schema and a first run, 1,000 tables";
    bench.compare_after(&schemas, name, &many, ("100 tables", &few), Within(12.0));
}

/// A failed check is no error, and would be timed as a fast run. So it is made one.
pub fn run_checks(names: &str, as_of: &str) -> String {
    format!(
        "DO $$ DECLARE failure text; BEGIN
             SELECT min(message) INTO failure FROM zscore_run_checks({names}, {as_of}) WHERE status = 'error';
             ASSERT failure IS NULL, failure;
         END $$"
    )
}

/// A watch's metrics, but for the values of the categories.
fn aggregates() -> Vec<String> {
    let columns = ["id"].iter().chain(&MEASURES).chain(&CATEGORIES).chain(&LABELS);
    let levels = MEASURES.iter().flat_map(|x| ["min", "max", "zscore_median"].map(|level| format!("{level}({x})")));
    let whole_table = ["count(*)", "max(at)"].map(String::from);
    whole_table.into_iter().chain(columns.map(|column| format!("count({column})"))).chain(levels).collect()
}

fn query_for_each_metric(days: u32) -> String {
    let rows = format!("FROM year_10m WHERE at >= {TONIGHT} - interval '{days} days' AND at < {TONIGHT}");
    let by_day = "GROUP BY date_trunc('day', at)";
    let numbers = aggregates().into_iter().map(|aggregate| format!("SELECT {aggregate} {rows} {by_day}"));
    let values = CATEGORIES.map(|column| format!("SELECT {column}, count(*) {rows} {by_day}, {column}"));
    numbers.chain(values).collect::<Vec<_>>().join("; ")
}

/// Small tables with a month of rows, and a schema for their checks.
fn schema_of(tables: u32) -> String {
    format!(
        "CREATE SCHEMA tables_{tables}; CREATE SCHEMA checks_{tables}; SELECT zscore_init('checks_{tables}');
         DO $$ BEGIN FOR n IN 1..{tables} LOOP
             EXECUTE format($sql$
                 CREATE TABLE tables_{tables}.t%s AS
                 SELECT {TONIGHT} - id * interval '4 hours' AS created_at, random() AS amount, id %% 2 = 0 AS is_paid
                 FROM generate_series(1, 180) id $sql$, n);
         END LOOP; END $$"
    )
}
