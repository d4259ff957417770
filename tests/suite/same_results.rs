//! Queries that must give the same on `subject`, a table that another extension manages, as on its copy `plain`.

use zscore_tests::Db;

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
    // The order in which rows are summed can change the last digits.
    db.run("SET extra_float_digits = -4");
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
    assert_same(db, "SELECT * FROM zscore_sweep('#', 'x')");
    assert_same(db, "SELECT * FROM zscore_sweep('#', 'x', group_by => '{g}')");
    let [expected, actual] =
        ["plain", "subject"].map(|table| db.error(&format!("SELECT zscore_assert('{table}', '{{x}}')")));
    assert_eq!((actual.code(), actual.detail()), (expected.code(), expected.detail()));
}

pub fn assert_series(db: &mut Db) {
    for metric in ["'count'", "'sum', 'x'", "'avg', 'x'", "'median', 'x'", "'count', group_by => '{g}'"] {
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
