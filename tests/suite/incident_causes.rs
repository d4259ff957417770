//! `zscore_explain` and `zscore_plot_incident`.

use rand::Rng;
use zscore_tests::Db;
use zscore_tests::samples::{pick, seeded};

/// Ten weeks of sales with quiet weekends. Beside the columns that a fault can be confined to, there are a constant,
/// a dominant value, a region that follows from the shop, unique values, and columns that follow the calendar.
const SALES: &str = "
    CREATE FUNCTION day(n int) RETURNS timestamptz RETURN timestamptz '2024-01-01' + n * interval '24 hours';
    CREATE FUNCTION uniform(key text) RETURNS float8 RETURN (hashtext(key) & 1048575) / 1048576.0;
    CREATE TABLE all_sales AS
    SELECT day(d) + n * interval '1 minute' AS at, 'shop' || shop AS shop, 'region' || shop / 3 AS region,
           (ARRAY['web', 'web', 'app', 'phone'])[1 + floor(4 * uniform('c' || k))] AS channel,
           floor(3 * uniform('t' || k))::int AS tier, 'EUR' AS currency, uniform('d' || k) < 0.95 AS is_domestic,
           md5(k) AS receipt, extract(day FROM day(d))::int AS day_of_month, extract(month FROM day(d))::int AS month,
           d * 2 + n % 2 AS batch, (20 + 20 * uniform('a' || k))::numeric(10, 2) AS amount,
           uniform('f' || k) < 0.05 AS failed
    FROM generate_series(0, 69) d,
         generate_series(1, (CASE WHEN d % 7 > 4 THEN 400 ELSE 600 END * (0.98 + 0.04 * uniform('n' || d)))::int) n,
         LATERAL (SELECT d || '/' || n) a(k), LATERAL (SELECT floor(6 * uniform('s' || k))::int) b(shop);
    CREATE TABLE sales AS SELECT * FROM all_sales; CREATE INDEX ON sales (at);
    SELECT zscore_init()";

const LAST_DAY: &str = "at >= day(69)";
const FIRST_CAUSE: &str =
    "SELECT column_name, value FROM zscore_explain((SELECT max(id) FROM zscore_incidents)) LIMIT 1";

fn with_sales() -> Db {
    let mut db = Db::create();
    db.run(SALES);
    db
}

/// Adds a check, and runs it before and after the last day.
fn check(options: &str) -> String {
    format!("SELECT zscore_add_check('sales', 'sales', 'at', {options}); {RUNS}")
}

const RUNS: &str = "SELECT zscore_run_checks(as_of => day(69)); SELECT zscore_run_checks(as_of => day(70))";

fn with_incident(fault: &str, options: &str) -> Db {
    let mut db = with_sales();
    db.run(&format!("{fault}; {}", check(options)));
    assert_eq!(db.text("SELECT id FROM zscore_incidents"), "1");
    db
}

#[test]
fn a_fault_confined_to_one_value_comes_first() {
    const TRIALS: u64 = 100;
    let faults = [
        ("metric => 'count'", "DELETE FROM sales WHERE"),
        ("metric => 'count'", "INSERT INTO sales SELECT * FROM sales WHERE"),
        ("'sum', 'amount'", "UPDATE sales SET amount = amount * 3 WHERE"),
        ("'avg', 'amount'", "UPDATE sales SET amount = amount * 1.5 WHERE"),
        ("'median', 'amount'", "UPDATE sales SET amount = amount * 100 WHERE"),
        ("'p95', 'amount'", "UPDATE sales SET amount = amount * 2 WHERE"),
        ("'max', 'amount'", "UPDATE sales SET amount = amount * 100 WHERE"),
        ("'min', 'amount'", "UPDATE sales SET amount = -amount WHERE"),
        ("'null_rate', 'amount'", "UPDATE sales SET amount = NULL WHERE uniform(receipt) < 0.5 AND"),
        ("'rate', 'failed'", "UPDATE sales SET failed = true WHERE uniform(receipt) < 0.6 AND"),
    ];
    let mut db = with_sales();
    let mut incidents = 0;
    let mut misses = Vec::new();
    for trial in 0..TRIALS {
        let mut rng = seeded(trial);
        let (options, fault) = faults[trial as usize % faults.len()];
        let day = rng.random_range(45..70);
        let (column, value) = match rng.random_range(0..4) {
            0 => ("shop", format!("shop{}", rng.random_range(0..6))),
            1 => ("region", format!("region{}", rng.random_range(0..2))),
            2 => ("channel", pick(&mut rng, &["web", "app", "phone"]).into()),
            _ => ("tier", rng.random_range(0..3).to_string()),
        };
        db.run(&format!(
            "BEGIN; {fault} {column} = '{value}' AND at >= day({day}) AND at < day({day} + 1);
             SELECT zscore_add_check('sales', 'sales', 'at', {options});
             SELECT zscore_run_checks(as_of => day({day} + 1))"
        ));
        let id = db.text(&format!("SELECT id FROM zscore_incidents WHERE last_at = day({day})"));
        if !id.is_empty() {
            incidents += 1;
            let causes = db.rows(&format!("SELECT column_name, value, share FROM zscore_explain({id})"));
            assert!(causes.is_sorted_by_key(|cause| -cause[2].parse::<f64>().unwrap()), "{causes:?}");
            if causes.first().is_none_or(|first| first[..2] != [column, &value]) {
                misses.push(format!("{options}, {column} = {value}: {causes:?}"));
            }
        }
        db.run("ROLLBACK");
    }
    println!("the planted value came first in {} of {incidents} incidents", incidents - misses.len());
    assert!(incidents >= 80 && misses.len() * 20 <= incidents, "{incidents} incidents: {misses:#?}");
}

#[test]
fn expected_and_actual_are_the_metric_over_the_values_rows() {
    let mut db = with_sales();
    db.run(&format!("UPDATE sales SET amount = amount * 100 WHERE channel = 'web' AND {LAST_DAY}"));
    for (metric, aggregate, periods) in [
        ("sum", "sum(amount)", 4),
        ("avg", "avg(amount)", 1),
        ("max", "max(amount)", 1),
        ("p90", "percentile_cont(0.9) WITHIN GROUP (ORDER BY amount)", 1),
    ] {
        db.run(&format!("BEGIN; {}", check(&format!("'{metric}', 'amount'"))));
        assert_eq!(db.text(FIRST_CAUSE), "channel|web");
        let rows = "FROM sales WHERE channel = 'web' AND at::date - day(0)::date";
        for (field, oracle) in [
            ("expected", format!("SELECT {aggregate} / {periods} {rows} IN (41, 48, 55, 62)")),
            ("actual", format!("SELECT {aggregate} {rows} = 69")),
        ] {
            let ours = db
                .float(&format!("SELECT {field} FROM zscore_explain((SELECT max(id) FROM zscore_incidents)) LIMIT 1"));
            assert!((ours / db.float(&oracle) - 1.0).abs() < 1e-9, "{field} {metric} is {ours}");
        }
        db.run("ROLLBACK");
    }
}

#[test]
fn an_earlier_fault_is_not_taken_for_usual() {
    let mut db = with_sales();
    db.run(&format!(
        "DELETE FROM sales WHERE channel = 'web' AND at::date - day(0)::date IN (55, 69);
         SELECT zscore_add_check('sales', 'sales', 'at'); SELECT zscore_run_checks(as_of => day(56)); {RUNS}"
    ));
    let usual =
        "SELECT count(*) / 4.0 FROM sales WHERE channel = 'web' AND at::date - day(0)::date IN (34, 41, 48, 62)";
    let expected = "SELECT expected FROM zscore_explain((SELECT max(id) FROM zscore_incidents)) LIMIT 1";
    assert_eq!(db.float(expected), db.float(usual));
}

#[test]
fn a_group_is_matched_by_equality() {
    // The two spellings of 19 are one group, and so are the NULLs.
    for (key, this, other) in [
        ("numeric", "CASE WHEN tier = 0 THEN 19.0 ELSE 19.00 END", "7"),
        ("char(3)", "'abc'", "'a'"),
        ("int", "NULL", "1"),
    ] {
        let mut db = with_incident(
            &format!(
                "ALTER TABLE sales ADD \"the key\" {key};
                 UPDATE sales SET \"the key\" = CASE WHEN region = 'region0' THEN ({this})::{key} ELSE {other} END;
                 DELETE FROM sales WHERE region = 'region0' AND channel = 'web' AND {LAST_DAY}"
            ),
            "group_by => '{the key}'",
        );
        assert_eq!(db.text(FIRST_CAUSE), "channel|web");
        let usual = "SELECT count(*) / 4.0 FROM sales
                     WHERE region = 'region0' AND channel = 'web' AND at::date - day(0)::date IN (41, 48, 55, 62)";
        assert_eq!(db.float("SELECT expected FROM zscore_explain(1) LIMIT 1"), db.float(usual), "{key}");
    }
}

#[test]
fn null_is_a_value_and_so_is_a_new_one() {
    for (value, shown) in [("NULL", "t|"), ("'kiosk'", "f|kiosk")] {
        let fault = format!(
            "INSERT INTO sales SELECT at, shop, region, {value}, tier, currency, is_domestic FROM sales WHERE {LAST_DAY}"
        );
        let mut db = with_incident(&fault, "'count'");
        let first = "SELECT column_name, expected, value IS NULL, coalesce(value, '') FROM zscore_explain(1)
                     WHERE column_name = 'channel'";
        assert_eq!(db.text(first), format!("channel|0|{shown}"));
    }
}

#[test]
fn a_missed_load_is_shared_as_the_rows_are() {
    let mut db = with_incident(&format!("DELETE FROM sales WHERE {LAST_DAY}"), "'count'");
    let usual = db.float("SELECT count(*) / 4.0 FROM sales WHERE at::date - day(0)::date IN (41, 48, 55, 62)");
    let is_even =
        format!("SELECT bool_and(actual = 0 AND abs(share - expected / {usual}) < 1e-9) FROM zscore_explain(1)");
    assert_eq!(db.text(&is_even), "t");
    let output = db.psql("UTF8", b"SELECT count(*) FROM zscore_explain(1)");
    assert!(String::from_utf8_lossy(&output.stderr).contains("no value stands out"), "{output:?}");
}

#[test]
fn single_readings_are_explained_by_their_rows() {
    let mut db = with_sales();
    db.run(&format!(
        "DELETE FROM sales WHERE at < day(60);
         UPDATE sales SET amount = 5000 WHERE tier = 1 AND at >= day(69) + '2 hours' AND at < day(69) + '3 hours'; {}",
        check("'value', 'amount'")
    ));
    assert_eq!(db.text(FIRST_CAUSE), "tier|1");
    assert!(db.text("SELECT zscore_plot_incident(max(id)) FROM zscore_incidents").contains("value of amount"));
}

#[test]
fn a_million_distinct_values_take_no_memory() {
    let fault = "INSERT INTO sales (at, shop, receipt, amount)
                 SELECT day(69), 'shop1', md5(n::text), 1 FROM generate_series(1, 1000000) n";
    let db = with_incident(fault, "'median', 'amount'");
    let mut fresh = db.reconnect();
    let megabytes = fresh.peak_megabytes("SELECT count(*) FROM zscore_explain(1)");
    assert!(megabytes < 40.0, "{megabytes} MB");
    assert_eq!(fresh.text("SELECT actual FROM zscore_explain(1) WHERE value = 'shop1'"), "1");
}

#[test]
fn what_cannot_be_explained_says_why() {
    let mut db = with_incident(&format!("DELETE FROM sales WHERE channel = 'web' AND {LAST_DAY}"), "'count'");
    for function in ["zscore_explain", "zscore_plot_incident"] {
        db.assert_error(&format!("SELECT {function}(7)"), "42704", &["incident 7"]);
        db.assert_error(&format!("SELECT {function}(NULL)"), "22023", &["incident_id"]);
    }
    db.assert_error("SELECT zscore_plot_incident(1, 'png')", "22023", &["format"]);
    for (change, reason) in [
        ("DELETE FROM sales WHERE at < day(69)", "no rows in the earlier buckets"),
        ("SELECT zscore_add_check('sales', 'sales', 'at', 'sum', 'amount')", "replaced"),
    ] {
        db.run(change);
        assert_eq!(db.text("SELECT count(*) FROM zscore_explain(1)"), "0");
        let output = db.psql("UTF8", b"SELECT zscore_explain(1)");
        assert!(String::from_utf8_lossy(&output.stderr).contains(reason), "{output:?}");
    }
    db.assert_error("SELECT zscore_plot_incident(1)", "55000", &["no series"]);
}

#[test]
fn only_the_owner_explains_and_only_by_columns_it_can_read() {
    let mut db = with_sales();
    let owner = db.create_role("explainer");
    db.run(&format!(
        "DELETE FROM sales WHERE channel = 'web' AND {LAST_DAY};
         GRANT SELECT (at, tier) ON sales TO {owner}; CREATE SCHEMA {owner} AUTHORIZATION {owner}"
    ));
    let mut as_owner = db.connect_as(&owner);
    as_owner.run(&format!("SELECT zscore_init(); {}", check("'count'")));
    assert_eq!(as_owner.text("SELECT DISTINCT column_name FROM zscore_explain(1)"), "tier");
    db.run(&format!("SET search_path = {owner}"));
    db.assert_error("SELECT public.zscore_explain(1)", "42501", &["belong to role"]);
}

#[test]
fn the_plot_shows_stored_points_with_their_band() {
    let fault = format!(
        "ALTER TABLE sales RENAME region TO \"<b>&\";
         DELETE FROM sales WHERE \"<b>&\" = 'region0' AND (channel = 'web' AND {LAST_DAY} OR at::date = day(15)::date)"
    );
    let mut db = with_incident(&fault, "group_by => '{<b>&}'");
    db.run("DROP TABLE sales");
    let flagged = db.text(
        "SELECT count(*) FROM zscore_points WHERE status = 'outlier' AND ts >= day(13) AND group_key ->> '<b>&' = 'region0'",
    );
    let text = db.text("SELECT zscore_plot_incident(1)");
    // The day without rows is among the 57.
    assert!(text.contains(&format!("57 rows, {flagged} outlier")) && text.contains("- band"), "{text}");
    assert!(text.lines().filter(|line| line.ends_with('X')).count() == 1, "{text}");
    let svg = db.text("SELECT zscore_plot_incident(1, format => 'svg')");
    assert!(svg.starts_with("<svg") && svg.contains("&lt;b&gt;&amp;") && !svg.contains("<b>"), "{svg}");
    assert!(svg.contains("expected range"));
}

#[test]
fn a_watch_is_explained_by_what_its_incident_measured() {
    let mut db = with_sales();
    for (fault, cause, plotted) in [
        ("DELETE FROM sales WHERE uniform(receipt) < 0.9 AND channel = 'web'", "channel|web", "count"),
        ("UPDATE sales SET amount = NULL WHERE shop = 'shop4'", "shop|shop4", "null_rate of amount"),
        ("UPDATE sales SET amount = amount * 100 WHERE channel = 'app'", "channel|app", " of amount"),
        (
            "UPDATE sales SET channel = 'kiosk' WHERE uniform(receipt) < 0.2",
            "channel|kiosk",
            "rows with channel = kiosk",
        ),
        ("UPDATE sales SET channel = 'web' WHERE channel = 'app'", "channel|app", "rows with channel = app"),
    ] {
        db.run(&format!(
            "BEGIN; {fault} AND {LAST_DAY};
             SELECT zscore_watch('sales', 'at', columns => '{{channel,amount}}'); {RUNS}"
        ));
        assert_eq!(db.text(FIRST_CAUSE), cause, "{fault}");
        let plot = db.text("SELECT zscore_plot_incident(max(id)) FROM zscore_incidents");
        assert!(plot.contains(plotted) && plot.contains("57 rows, 1 outlier"), "{fault}\n{plot}");
        db.run("ROLLBACK");
    }
}

#[test]
fn a_watch_with_no_time_column_is_plotted_by_its_runs() {
    let mut db = with_sales();
    db.run(
        "DELETE FROM sales WHERE at >= day(1); SELECT zscore_watch('sales', columns => '{amount}');
         SELECT zscore_run_checks(as_of => day(n)) FROM generate_series(1, 40) n;
         DELETE FROM sales WHERE channel = 'web'; SELECT zscore_run_checks(as_of => day(41))",
    );
    let plot = db.text("SELECT zscore_plot_incident(1)");
    assert!(plot.contains("41 rows, 1 outlier"), "{plot}");
    db.run("ALTER TABLE sales DROP amount; SELECT zscore_run_checks(as_of => day(42))");
    let output = db.psql("UTF8", b"SELECT zscore_explain(id) FROM zscore_incidents");
    let notices = String::from_utf8_lossy(&output.stderr);
    assert!(notices.contains("no time column") && notices.contains("table's columns"), "{notices}");
    db.assert_error("SELECT zscore_plot_incident(id) FROM zscore_incidents WHERE metric = 'columns'", "55000", &[]);
}
