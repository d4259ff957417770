//! Queries that must give the same on `subject`, a table that another extension manages, as on its copy `plain`.

use zscore_tests::Db;

use crate::aggregates::FORCE_PARALLEL;

/// The order in which rows are summed can change the last digits.
const FEWER_DIGITS: &str = "SET extra_float_digits = -4";

/// Fills `plain` with hourly rows that have three outliers and a missing day, and leaves `subject` empty.
pub fn create_tables(db: &mut Db) {
    db.run(
        "CREATE TABLE plain (id int, g int, x float8, at timestamptz, PRIMARY KEY (id, at));
         CREATE TABLE subject (LIKE plain INCLUDING INDEXES);
         INSERT INTO plain
         SELECT n, n % 3, CASE WHEN n IN (77, 901, 1500) THEN 500 + n WHEN n % 97 > 0 THEN n * 37 % 23 END,
                timestamptz '2026-01-01Z' + n * interval '1 hour'
         FROM generate_series(0, 1799) n WHERE n / 24 <> 72",
    );
    db.run(FEWER_DIGITS);
}

/// `#` stands for the table. The result must have rows.
#[track_caller]
pub fn assert_same(db: &mut Db, sql: &str) {
    let [expected, actual] = ["plain", "subject"].map(|table| db.text(&sql.replace('#', table)).replace(table, "#"));
    assert!(!expected.is_empty(), "no rows from {sql}");
    assert_eq!(actual, expected, "{sql}");
}

pub fn assert_aggregates(db: &mut Db) {
    for x in ["x::int2", "x::int", "x::int8", "x::real", "x", "x::numeric", "x * interval '1 s'"] {
        assert_same(db, &format!("SELECT modified_zscore_agg({x}), zscore_median({x}), zscore_mad({x}) FROM #"));
        assert_same(db, &format!("SELECT zscore_agg({x}) FROM #"));
    }
    for sql in [
        "SELECT g, zscore_agg(x), zscore_agg(x) FILTER (WHERE id < 3), zscore_median(x) FROM # GROUP BY g ORDER BY g",
        "SELECT zscore_agg(x), modified_zscore_agg(x) FROM # WHERE x < 0",
        "SELECT zscore_merge(b) FROM (SELECT zscore_agg(x) AS b FROM # GROUP BY id) s",
        "SELECT id FROM # WHERE is_outlier(zscore(x, (SELECT zscore_agg(x) FROM #))) ORDER BY id",
    ] {
        assert_same(db, sql);
    }
}

pub fn assert_windows(db: &mut Db) {
    for setting in ["off", "on"] {
        db.run(&format!("SET zscore.enable_scan = {setting}"));
        for function in ["zscore", "modified_zscore"] {
            for window in ["", "PARTITION BY g", "ORDER BY at ROWS 30 PRECEDING"] {
                let scores = format!("SELECT id, {function}(x) OVER ({window}) AS z FROM #");
                assert_same(db, &format!("{scores} ORDER BY id"));
                assert_same(db, &format!("SELECT * FROM ({scores}) s WHERE is_outlier(z) ORDER BY id"));
            }
        }
    }
}

/// The last two days of a view that [`assert_plan_node`] makes.
pub const RECENT: &str = "SELECT * FROM #_rolling WHERE at >= '2026-03-15Z' ORDER BY id";

/// What the plan node serves, against the window node on the plain table.
pub fn assert_plan_node(db: &mut Db) {
    for table in ["plain", "subject"] {
        db.run(&format!(
            "CREATE VIEW {table}_rolling AS
             SELECT *, zscore(x) OVER (PARTITION BY g ORDER BY at RANGE '3 days' PRECEDING) AS z FROM {table}"
        ));
    }
    let mut queries = vec![RECENT.to_owned(), RECENT.replace("'2026-03-15Z'", "(SELECT timestamptz '2026-03-15Z')")];
    queries.push("SELECT id, adjusted_zscore(x) OVER (PARTITION BY g) FROM # ORDER BY id".into());
    for window in [
        "",
        "PARTITION BY g",
        "PARTITION BY id",
        "ORDER BY at ROWS BETWEEN 30 PRECEDING AND 1 PRECEDING",
        "PARTITION BY g ORDER BY at RANGE BETWEEN '2 days' PRECEDING AND '1 day' FOLLOWING EXCLUDE CURRENT ROW",
        "PARTITION BY g ORDER BY at DESC GROUPS 20 PRECEDING",
    ] {
        let over = format!("FROM # WINDOW w AS ({window})");
        queries.push(format!(
            "SELECT id, zscore_agg(x) OVER w, modified_zscore_agg(x) OVER w, zscore_median(x) OVER w AS median,
                    zscore_mad(x) OVER w {over} ORDER BY id"
        ));
        let scores = format!("SELECT id, modified_zscore(x) OVER w AS z {over}");
        queries.push(format!("SELECT * FROM ({scores}) s WHERE abs(z) > 1 OR z IS NULL ORDER BY id"));
        queries.push(format!("SELECT * FROM ({scores}) s ORDER BY abs(z) DESC NULLS LAST, id LIMIT 5"));
        queries.push(format!("{scores} ORDER BY z DESC NULLS LAST, id LIMIT 5"));
    }
    for sql in queries {
        db.run("SET zscore.enable_scan = off");
        let expected = db.text(&sql.replace('#', "plain"));
        assert!(!expected.is_empty(), "no rows from {sql}");
        for settings in ["SET zscore.enable_scan = on", FORCE_PARALLEL] {
            db.run(settings);
            assert_eq!(db.text(&sql.replace('#', "subject")), expected, "{settings}; {sql}");
        }
        db.run(&format!("RESET ALL; {FEWER_DIGITS}"));
    }
    for (sql, line) in [
        ("SELECT zscore_median(x) OVER (PARTITION BY g) FROM subject", "Custom Scan (zscore)"),
        ("SELECT * FROM subject_rolling", "Order Key"),
        ("SELECT id, zscore(x) OVER () AS z FROM subject ORDER BY z DESC NULLS LAST LIMIT 5", "Early Limit"),
    ] {
        let plan = db.reconnect().plan(sql);
        assert!(plan.contains(line), "no {line} in a connection's first query: {plan}");
    }
}

pub fn assert_reports(db: &mut Db) {
    for options in ["method => 'zscore'", "method => 'modified_zscore'", "group_by => '{g}'"] {
        for sql in [
            format!("SELECT * FROM zscore_profile('#', '{{x}}', {options})"),
            format!(
                "SELECT row_key, worst_column, worst_score, row_data FROM zscore_outliers('#', '{{x}}', {options})"
            ),
            format!("SELECT zscore_histogram('#', 'x', {options})"),
            format!("SELECT zscore_plot('#', 'id', 'x', {options})"),
            format!("SELECT zscore_assert('#', '{{x}}', 100, {options})"),
        ] {
            assert_same(db, &sql);
        }
    }
    assert_same(db, "SELECT column_name, n, center, spread, outliers FROM zscore_profile('#')");
    assert_same(db, "SELECT row_key, worst_score FROM zscore_outliers('#', '{x,g}', 'mahalanobis')");
    assert_same(db, "SELECT * FROM zscore_sweep('#', 'x')");
    assert_same(db, "SELECT * FROM zscore_sweep('#', 'x', group_by => '{g}')");
    let [expected, actual] =
        ["plain", "subject"].map(|table| db.error(&format!("SELECT zscore_assert('{table}', '{{x}}')")));
    assert_eq!((actual.code(), actual.detail()), (expected.code(), expected.detail()));
}

pub fn assert_series(db: &mut Db) {
    for metric in [
        "'count'",
        "'sum', 'x'",
        "'avg', 'x'",
        "'median', 'x'",
        "'count', group_by => '{g}'",
        "'value', 'x', group_by => '{g}', since => '2026-03-01Z'",
    ] {
        assert_same(db, &format!("SELECT * FROM zscore_series('#', 'at', {metric}, until => '2026-03-17Z')"));
    }
}

pub fn assert_checks(db: &mut Db) {
    db.run("SELECT zscore_init()");
    assert_same(db, "SELECT 1 FROM zscore_add_check('#', '#', 'at')");
    for as_of in ["2026-03-10Z", "2026-03-17Z"] {
        assert_same(db, &format!("SELECT * FROM zscore_run_checks('{{#}}', '{as_of}')"));
    }
    assert_same(db, "SELECT last_at FROM zscore_incidents WHERE check_name = '#' ORDER BY 1");
}

pub fn assert_watches(db: &mut Db) {
    db.run("SELECT zscore_init()");
    for table in ["plain", "subject"] {
        db.run(&format!(
            "ALTER TABLE {table} ADD kind text DEFAULT 'old';
             INSERT INTO {table} (id, g, x, at, kind)
             SELECT id + 9000, g, x, at, 'new' FROM plain WHERE at >= '2026-03-16Z' AND id < 9000"
        ));
    }
    assert_eq!(db.text("SELECT check_name, time_column FROM zscore_watch_schema('public')"), "plain|at\nsubject|at");
    assert_same(
        db,
        "SELECT zscore_watch('#', 'at', '# by g', group_by => '{g}'), zscore_watch('#', name => '# whole')",
    );
    for name in ["#", "# by g", "# whole"] {
        for as_of in ["2026-03-10Z", "2026-03-15Z", "2026-03-17Z"] {
            assert_same(
                db,
                &format!(
                    "SELECT status, points, new_incidents FROM zscore_run_checks(ARRAY['{name}'], '{as_of}')
                     WHERE status <> 'error'"
                ),
            );
        }
        assert_same(
            db,
            &format!(
                "SELECT group_key, metric, column_name, ts, value, n, counts, status FROM zscore_points
                 WHERE check_name = '{name}' ORDER BY 1, 2, 3, 4"
            ),
        );
    }
    let incidents = "FROM zscore_incidents WHERE check_name = '#'";
    assert_same(db, &format!("SELECT metric, column_name, state, started_at, value, detail {incidents} ORDER BY id"));
    assert_same(db, &format!("SELECT * FROM zscore_explain((SELECT max(id) {incidents} AND metric = 'count'))"));
}
