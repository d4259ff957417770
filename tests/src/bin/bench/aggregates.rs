//! The aggregates, and scoring against a baseline.

use crate::harness::Bench;
use crate::harness::Target::{self, Faster, Within};
use crate::windows::{query, trailing};

pub fn median(x: &str) -> String {
    format!("percentile_cont(0.5) WITHIN GROUP (ORDER BY {x})")
}

/// Plain SQL for the `center` and `mad` of `floats`-like tables, by `g` if `grouped`.
pub fn two_passes(table: &str, grouped: bool) -> String {
    let (key, join, group) = if grouped { ("g, ", "USING (g)", "GROUP BY g") } else { ("", "ON true", "") };
    let (center, mad) = (median("x"), median("abs(x - center)"));
    format!(
        "SELECT {key}min(center) AS center, {mad} AS mad
         FROM {table} JOIN (SELECT {key}{center} AS center FROM {table} {group}) m {join} {group}"
    )
}

pub fn run(bench: &mut Bench) {
    bench.section("Aggregates");
    for (table, target) in [("floats", Within(1.1)), ("numerics", Faster(1.5))] {
        let [ours, plain] = ["zscore_agg(x)", "avg(x), stddev(x)"].map(|list| format!("SELECT {list} FROM {table}"));
        bench.compare(&format!("zscore_agg, {table}"), &ours, ("avg and stddev", &plain), target);
    }
    for table in ["floats", "numerics", "mostly_zero"] {
        let [ours, plain] = ["zscore_median(x)", &median("x")].map(|list| format!("SELECT {list} FROM {table}"));
        bench.compare(&format!("zscore_median, {table}"), &ours, ("percentile_cont", &plain), Faster(2.5));
    }
    for (label, group) in [("one group", ""), ("1,000 groups", "GROUP BY g")] {
        let (ours, plain) =
            (format!("SELECT modified_zscore_agg(x) FROM floats {group}"), two_passes("floats", !group.is_empty()));
        bench.compare(
            &format!("modified_zscore_agg, {label}"),
            &ours,
            ("two percentile_cont passes", &plain),
            Faster(4.0),
        );
    }
    for aggregate in ["zscore_agg", "modified_zscore_agg", "zscore_median", "zscore_mad"] {
        let [ours, lag] = [aggregate, "lag"].map(|name| query(&format!("{name}(x) OVER w"), "floats", &trailing(1000)));
        bench.compare(&format!("{aggregate}, last 1000"), &ours, ("lag(x)", &lag), Within(2.0));
    }
    let [count, lag] = ["count", "lag"].map(|name| query(&format!("{name}(x) OVER w"), "floats", &trailing(1000)));
    bench.compare("PostgreSQL's own count, last 1000", &count, ("lag(x)", &lag), Target::None);
    let tests = ["is_outlier(zscore(x, '(zscore,1000,100,15)'::zscore_baseline))", "abs((x - 100) / 15) > 3"];
    let [ours, inline] = tests.map(|test| format!("SELECT count(*) FROM floats WHERE {test}"));
    bench.compare("filter against a baseline", &ours, ("inline arithmetic", &inline), Within(1.5));

    bench.section("Scalars, arrays and small inputs");
    let baseline = "'(zscore,1000,100,15)'::zscore_baseline";
    let unnested = "ARRAY(SELECT (x - avg(x) OVER ()) / stddev(x) OVER () FROM unnest(a) x)";
    let arrays = |scores: &str| {
        format!("SELECT sum(cardinality({scores})) FROM (SELECT array_agg(x) a FROM floats GROUP BY g) s")
    };
    let pooled = "sum((b).n * (b).center) / sum((b).n), sum(((b).n - 1) * (b).spread ^ 2 + (b).n * (b).center ^ 2)";
    let select = |list: &str, table: &str| format!("SELECT {list} FROM {table}");
    for (name, ours, plain) in [
        (
            "zscore(x, mean, stddev)",
            select("sum(zscore(x, 100, 15))", "floats"),
            select("sum((x - 100) / 15)", "floats"),
        ),
        (
            "zscore_clip",
            select(&format!("sum(zscore_clip(x, {baseline}))"), "floats"),
            select("sum(least(greatest(x, 55), 145))", "floats"),
        ),
        (
            "zscore, a baseline per row",
            select("sum(zscore(x, b))", "baselines"),
            select("sum((x - (b).center) / (b).spread)", "baselines"),
        ),
        (
            "zscore_bounds",
            select("sum((zscore_bounds(b)).high)", "baselines"),
            select("sum((b).center + 3 * (b).spread)", "baselines"),
        ),
        ("zscore_merge", select("zscore_merge(b)", "baselines"), select(pooled, "baselines")),
        ("zscore of 1,000 arrays", arrays("zscore(a)"), arrays(unnested)),
        ("modified_zscore of 1,000 arrays, against the plain score", arrays("modified_zscore(a)"), arrays(unnested)),
        (
            "modified_zscore_agg, 100 rows",
            select("modified_zscore_agg(x)", "floats_100"),
            two_passes("floats_100", false),
        ),
        ("zscore_agg, 100 rows", select("zscore_agg(x)", "floats_100"), select("avg(x), stddev(x)", "floats_100")),
    ] {
        bench.compare(name, &ours, ("plain SQL", &plain), Target::None);
    }
}
