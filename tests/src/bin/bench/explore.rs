//! The reports on a table.

use crate::aggregates::{median, two_passes};
use crate::harness::Bench;
use crate::harness::Target::{self, Faster, Within};

/// The main figures of a profile in three scans, however many columns there are.
pub fn plain_profile(table: &str, columns: &[String]) -> String {
    let each = |part: &dyn Fn(&String) -> String| columns.iter().map(part).collect::<Vec<_>>().join(", ");
    format!(
        "WITH m AS MATERIALIZED (SELECT {} FROM {table}), d AS MATERIALIZED (SELECT {} FROM {table}, m) SELECT {} FROM {table}, m, d",
        each(&|x| format!("{} AS m_{x}", median(x))),
        each(&|x| format!("{} AS d_{x}", median(&format!("abs({x} - m_{x})")))),
        each(&|x| format!(
            "count({x}), max(abs({x} - m_{x})), count(*) FILTER (WHERE abs({x} - m_{x}) > 3 * 1.4826 * d_{x})"
        )),
    )
}

pub fn run(bench: &mut Bench) {
    bench.section("Reports");
    let ten: Vec<_> = (0..10).map(|n| format!("x{n}")).collect();
    for (table, columns, factor) in [("floats", &["x".into()][..], 2.0), ("ten_columns", &ten, 4.0)] {
        let ours = format!("SELECT * FROM zscore_profile('{table}', '{{{}}}')", columns.join(","));
        bench.compare(
            &format!("zscore_profile, {table}"),
            &ours,
            ("plain SQL", &plain_profile(table, columns)),
            Faster(factor),
        );
    }
    let outliers = |options| format!("SELECT * FROM zscore_outliers('ten_columns', '{{{}}}'{options})", ten.join(","));
    bench.compare(
        "zscore_outliers, mahalanobis",
        &outliers(", method => 'mahalanobis'"),
        ("each column alone", &outliers("")),
        Within(2.0),
    );
    let scored = |grouped| {
        let join = if grouped { "USING (g)" } else { "ON true" };
        format!(
            "(SELECT f.*, (x - center) / (1.4826 * mad) AS z FROM floats f JOIN ({}) b {join}) s",
            two_passes("floats", grouped)
        )
    };
    for (name, ours, plain) in [
        (
            "zscore_profile, 1,000 groups",
            "profile('floats', '{x}', group_by => '{g}')",
            format!("SELECT g, count(*) FILTER (WHERE abs(z) > 3) FROM {} GROUP BY g", scored(true)),
        ),
        (
            "zscore_outliers",
            "outliers('floats', '{x}')",
            format!("SELECT to_jsonb(s) FROM {} WHERE abs(z) > 3 ORDER BY abs(z) DESC", scored(false)),
        ),
        (
            "zscore_assert",
            "assert('floats', '{x}', 1000000)",
            format!("SELECT count(*) FROM {} WHERE abs(z) > 3", scored(false)),
        ),
        (
            "zscore_sweep",
            "sweep('floats', 'x')",
            format!("SELECT floor(abs(z) * 2), count(*) FROM {} WHERE abs(z) > 2 GROUP BY 1", scored(false)),
        ),
        (
            "zscore_histogram",
            "histogram('floats', 'x')",
            format!("SELECT floor(x / 5), abs(z) > 3, count(*) FROM {} GROUP BY 1, 2", scored(false)),
        ),
        (
            "zscore_plot",
            "plot('floats', 'id', 'x', format => 'svg')",
            format!("SELECT id / 10000, floor(x / 2), abs(z) > 3, count(*) FROM {} GROUP BY 1, 2, 3", scored(false)),
        ),
    ] {
        bench.compare(name, &format!("SELECT * FROM zscore_{ours}"), ("plain SQL", &plain), Faster(2.0));
    }
    let small = plain_profile("floats_100", &["x".into()]);
    bench.compare(
        "zscore_profile, 100 rows",
        "SELECT * FROM zscore_profile('floats_100', '{x}')",
        ("plain SQL", &small),
        Target::None,
    );
    by_many_groups(bench);
}

fn by_many_groups(bench: &mut Bench) {
    let scored = |rows: &str| {
        let baselines = two_passes(rows, true);
        format!(
            "(SELECT t.*, (x - center) / nullif(1.4826 * mad, 0) AS z FROM {rows} JOIN ({baselines}) b USING (g)) s"
        )
    };
    let profile = |rows: &str| format!("SELECT g, count(*) FILTER (WHERE abs(z) > 3) FROM {} GROUP BY g", scored(rows));
    let rows = "(SELECT *, of_20000 AS g FROM sensors) t";
    let scored = scored(rows);
    // This is the classical distance in two columns. The robust one has no plain form.
    let joint = format!(
        "SELECT to_jsonb(t) FROM {rows} JOIN (
             SELECT g, avg(x) mx, avg(of_250000::float8) my, stddev(x) sx, stddev(of_250000::float8) sy, corr(x, of_250000) r
             FROM {rows} GROUP BY g) b USING (g),
         LATERAL (SELECT (x - mx) / sx AS u, (of_250000 - my) / sy AS v) z
         WHERE u * u - 2 * r * u * v + v * v > 16 * (1 - r * r)"
    );
    for (name, arguments, plain, target) in [
        ("zscore_profile", "'{x}'", profile(rows), Faster(2.0)),
        (
            "zscore_outliers",
            "'{x}'",
            format!("SELECT to_jsonb(s) FROM {scored} WHERE abs(z) > 3 ORDER BY abs(z) DESC"),
            Faster(2.0),
        ),
        ("zscore_assert", "'{x}', 1000000", format!("SELECT count(*) FROM {scored} WHERE abs(z) > 3"), Faster(2.0)),
        (
            "zscore_sweep",
            "'x'",
            format!("SELECT floor(abs(z) * 2), count(*) FROM {scored} WHERE abs(z) > 2 GROUP BY 1"),
            Faster(2.0),
        ),
        (
            "zscore_histogram",
            "'x'",
            format!("SELECT floor(x / 5), abs(z) > 3, count(*) FROM {scored} GROUP BY 1, 2"),
            Faster(2.0),
        ),
        (
            "zscore_plot",
            "'at', 'x', format => 'svg'",
            format!("SELECT date_trunc('hour', at), floor(x / 2), abs(z) > 3, count(*) FROM {scored} GROUP BY 1, 2, 3"),
            Faster(2.0),
        ),
        ("zscore_outliers, mahalanobis", "'{x,of_250000}', method => 'mahalanobis'", joint, Target::None),
    ] {
        let function = name.split(',').next().unwrap_or(name);
        let ours = format!("SELECT * FROM {function}('sensors', {arguments}, group_by => '{{of_20000}}')");
        bench.compare(&format!("{name}, 20,000 groups"), &ours, ("plain SQL", &plain), target);
    }
    bench.compare(
        "zscore_profile, uneven groups, messy_700k",
        "SELECT * FROM zscore_profile('messy_700k', '{ratio}', group_by => '{customer}')",
        ("plain SQL", &profile("(SELECT customer AS g, ratio::float8 AS x FROM messy_700k) t")),
        Target::None,
    );
}
