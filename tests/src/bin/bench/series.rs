//! `zscore_series`, against the query that it cannot avoid.

use crate::harness::Bench;
use crate::harness::Target::{self, Within};
use crate::watch::run_checks;

pub fn run(bench: &mut Bench) {
    bench.section("Series");
    let series = |table: &str, options: &str| {
        format!("SELECT count(*) FROM zscore_series('{table}', 'at', until => '2025-12-14', {options})")
    };
    for (table, metric, column, aggregate, groups) in [
        ("events_10m", "count", "NULL", "count(*)", true),
        ("events_10m", "avg", "'x'", "avg(x)", true),
        ("events", "count", "NULL", "count(*)", false),
        ("events", "sum", "'x'", "sum(x)", false),
        ("events", "avg", "'x'", "avg(x)", false),
        ("events", "min", "'x'", "min(x)", false),
        ("events", "max", "'x'", "max(x)", false),
        ("events", "median", "'x'", "zscore_median(x)", false),
        ("events", "p95", "'x'", "percentile_cont(0.95) WITHIN GROUP (ORDER BY x)", false),
        ("outcomes", "rate", "'failed'", "avg(failed::int)", false),
        ("outcomes", "rate", "'retries'", "avg(retries)", false),
        ("events", "null_rate", "'x'", "avg((x IS NULL)::int)", false),
        ("events", "distinct_count", "'g'", "count(DISTINCT g)", false),
        ("events", "duplicates", "'g'", "count(g) - count(DISTINCT g)", false),
        ("events", "freshness", "NULL", "max(at)", false),
    ] {
        let (group_by, key, label) = if groups { ("{g}", "g, ", "1,000 groups") } else { ("{}", "", "one group") };
        let ours = series(table, &format!("metric => '{metric}', value_column => {column}, group_by => '{group_by}'"));
        let bare =
            format!("SELECT count(v) FROM (SELECT {aggregate} v FROM {table} GROUP BY {key}date_trunc('day', at)) s");
        let subject = if metric == "rate" { format!("rate of {column}") } else { metric.into() };
        bench.compare(&format!("daily {subject}, {label}, {table}"), &ours, ("the bare GROUP BY", &bare), Within(1.3));
    }
    for (table, label, group_by, partition) in [
        ("events", "one group", "{}", ""),
        ("events", "1,000 groups", "{g}", "PARTITION BY g"),
        ("events_10m", "1,000 groups", "{g}", "PARTITION BY g"),
    ] {
        let ours = series(table, &format!("metric => 'value', value_column => 'x', group_by => '{group_by}'"));
        let lag = format!("SELECT count(z) FROM (SELECT lag(x) OVER ({partition} ORDER BY at) z FROM {table}) s");
        bench.compare(&format!("value, {label}, {table}"), &ours, ("lag(x)", &lag), Within(3.0));
    }
    for (table, label, key) in [
        ("sensors", "one series", ""),
        ("sensors", "500 sensors", "sensor"),
        ("sensors_shuffled", "500 sensors by name", "name"),
    ] {
        let name = format!("value, {label}, {table}");
        let ours = series(table, &format!("metric => 'value', value_column => 'x', group_by => '{{{key}}}'"));
        let partition = if key.is_empty() { String::new() } else { format!("PARTITION BY {key}") };
        let lag = format!("SELECT count(z) FROM (SELECT lag(x) OVER ({partition} ORDER BY at) z FROM {table}) s");
        bench.compare(&name, &ours, ("lag(x)", &lag), Within(3.0));
        bench.compare(&name, &ours, ("the bare scan", &format!("SELECT count(x) FROM {table}")), Target::None);
    }
    time_check(bench);
}

fn time_check(bench: &mut Bench) {
    let first_run = |schema: &str| {
        format!(
            "CREATE SCHEMA {schema}; SET LOCAL search_path = {schema}, public; SELECT zscore_init();
             SELECT zscore_add_check('daily', 'events', 'at', group_by => '{{g}}'); {}",
            run_checks("NULL", "'2025-12-13'")
        )
    };
    let bare = "SELECT count(n) FROM (SELECT count(*) n FROM events GROUP BY g, date_trunc('day', at)) s";
    let bare = ("the bare GROUP BY of the year", bare);
    let first = format!("BEGIN; {}; ROLLBACK", first_run("first_night"));
    bench.compare("a check's first run, 1,000 groups", &first, bare, Target::None);

    let history = format!("BEGIN; {}; COMMIT", first_run("next_night"));
    let nightly =
        format!("BEGIN; SET LOCAL search_path = next_night, public; {}; ROLLBACK", run_checks("NULL", "'2025-12-14'"));
    bench.compare_after(&history, "a check's nightly run, 1,000 groups", &nightly, bare, Target::None);
}
