//! `zscore_series`, against the query that it cannot avoid.

use crate::harness::Bench;
use crate::harness::Target::{self, Within};

pub fn run(bench: &mut Bench) {
    bench.section("Series");
    let series = |table: &str, options: &str| {
        format!("SELECT count(*) FROM zscore_series('{table}', 'at', until => '2025-12-14', {options})")
    };
    for (table, metric, aggregate, groups) in [
        ("events_10m", "count", "count(*)", true),
        ("events_10m", "avg", "avg(x)", true),
        ("events", "count", "count(*)", false),
    ] {
        let (group_by, key, label) = if groups { ("{g}", "g, ", "1,000 groups") } else { ("{}", "", "one group") };
        let column = if metric == "count" { "NULL" } else { "'x'" };
        let ours = series(table, &format!("metric => '{metric}', value_column => {column}, group_by => '{group_by}'"));
        let bare =
            format!("SELECT count(v) FROM (SELECT {aggregate} v FROM {table} GROUP BY {key}date_trunc('day', at)) s");
        bench.compare(&format!("daily {metric}, {label}, {table}"), &ours, ("the bare GROUP BY", &bare), Within(1.3));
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
    let check = "SELECT zscore_init(); SELECT zscore_add_check('daily', 'events', 'at', group_by => '{g}');
                 SELECT zscore_run_checks(as_of => '2025-12-14')";
    let bare = "SELECT count(n) FROM (SELECT count(*) n FROM events WHERE at >= '2025-07-06' GROUP BY g, date_trunc('day', at)) s";
    bench.compare("adding and running a check, 1,000 groups", check, ("the bare GROUP BY", bare), Target::None);
}
