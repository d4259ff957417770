//! Each kind of job on a small and a large table of awkward data, of other types and shapes than the rest.

use crate::aggregates::median;
use crate::explore::plain_profile;
use crate::harness::{Bench, Target};
use crate::windows::query;

pub fn run(bench: &mut Bench) {
    bench.section("Awkward data");
    for (table, end) in [("messy_3k", "2025-01-02 06:00"), ("messy_700k", "2025-10-19 16:00")] {
        let flagged = |score: &str| {
            format!(
                "SELECT * FROM (SELECT *, {score} OVER (PARTITION BY customer) z FROM {table}) s WHERE is_outlier(z, 8)"
            )
        };
        let by_customer = |list: &str| format!("SELECT customer, {list} FROM {table} GROUP BY customer");
        let joined =
            |fit: &str, test: &str| format!("SELECT t.* FROM {table} t JOIN ({fit}) b USING (customer) WHERE {test}");
        let medians = format!(
            "SELECT customer, min(center) AS center, {} AS mad FROM {table} JOIN ({}) m USING (customer) GROUP BY customer",
            median("abs(ratio - center)"),
            by_customer(&format!("{} AS center", median("ratio")))
        );
        let windowed = |call: &str, window: &str| query(&format!("{call} OVER w"), table, window);
        let day = "ORDER BY at RANGE BETWEEN '1 day' PRECEDING AND CURRENT ROW EXCLUDE GROUP";
        let own_past = "PARTITION BY customer ORDER BY at GROUPS BETWEEN 40 PRECEDING AND 1 PRECEDING";
        let series = |options: &str| {
            format!(
                "SELECT count(*) FROM zscore_series('{table}', 'at', {options}, bucket => '1 hour', until => '{end}')"
            )
        };
        let hourly = |list: &str| {
            format!("SELECT count(v) FROM (SELECT {list} v FROM {table} GROUP BY date_trunc('hour', at)) s")
        };
        for (name, ours, other) in [
            (
                "zscore of bigints by uuid",
                flagged("zscore(cents)"),
                (
                    "aggregate, then join",
                    joined(&by_customer("avg(cents), stddev(cents)"), "abs(cents - avg) > 8 * stddev"),
                ),
            ),
            (
                "modified_zscore of long decimals by uuid",
                flagged("modified_zscore(ratio)"),
                ("aggregate, then join", joined(&medians, "abs(ratio - center) > 8 * 1.4826 * mad")),
            ),
            (
                "zscore of intervals, a day's RANGE",
                windowed("zscore(wait)", day),
                ("lag(x)", windowed("lag(wait)", day)),
            ),
            (
                "modified_zscore of bigints, 40 GROUPS by uuid",
                windowed("modified_zscore(cents)", own_past),
                ("lag(x)", windowed("lag(cents)", own_past)),
            ),
            (
                "zscore_agg of long decimals by uuid",
                by_customer("zscore_agg(ratio)"),
                ("avg and stddev", by_customer("avg(ratio), stddev(ratio)")),
            ),
            (
                "zscore_median of intervals by uuid",
                by_customer("zscore_median(wait)"),
                ("percentile_cont", by_customer(&median("wait"))),
            ),
            (
                "zscore_profile of two columns",
                format!("SELECT * FROM zscore_profile('{table}', '{{cents,ratio}}')"),
                ("plain SQL", plain_profile(table, &["cents".into(), "ratio".into()])),
            ),
            ("hourly median series", series("'median', 'cents'"), ("the bare GROUP BY", hourly(&median("cents")))),
            (
                "hourly distinct_count series",
                series("'distinct_count', 'customer'"),
                ("the bare GROUP BY", hourly("count(DISTINCT customer)")),
            ),
        ] {
            bench.compare(&format!("{name}, {table}"), &ours, (other.0, &other.1), Target::None);
        }
    }
}
