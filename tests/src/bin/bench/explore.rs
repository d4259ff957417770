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
}
