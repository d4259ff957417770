//! With default options, the reports list the values that are wrong, and say what is odd about a column.

use zscore_tests::Db;

/// A database with `normal(n)`, standard normal noise that is the same on every server.
fn with_noise() -> Db {
    let mut db = Db::create();
    db.run(
        "CREATE FUNCTION uniform(n int, seed int) RETURNS float8
         RETURN ((hashint4extended(n, seed) & 4294967295)::float8 + 0.5) / 4294967296;
         CREATE FUNCTION normal(n int) RETURNS float8 RETURN sqrt(-2 * ln(uniform(n, 1))) * cos(2 * pi() * uniform(n, 2))",
    );
    db
}

#[test]
fn skewed_amounts_give_up_only_those_in_the_wrong_unit() {
    let mut db = with_noise();
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY, amount float8);
         INSERT INTO t SELECT n, exp(4 + normal(n)) * CASE WHEN n <= 3 THEN 1e3 WHEN n <= 6 THEN 1e-5 ELSE 1 END
         FROM generate_series(1, 5000) n",
    );
    let ids = db.text("SELECT row_key->'id' FROM zscore_outliers('t') ORDER BY 1");
    let ids: Vec<_> = ids.lines().collect();
    assert!(ids.starts_with(&["1", "2", "3", "4", "5", "6"]) && ids.len() <= 8, "{ids:?}");
}

#[test]
fn a_million_normal_values_pass() {
    let mut db = with_noise();
    db.run("CREATE UNLOGGED TABLE t AS SELECT normal(n) AS x FROM generate_series(1, 1000000) n");
    assert_eq!(db.text("SELECT zscore_assert('t')"), "0");
}

#[test]
fn one_typo_among_equal_prices_fails() {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT n % 7 AS qty, CASE n WHEN 500 THEN 999999 ELSE 9.99 END AS price FROM generate_series(1, 1000) n");
    db.assert_error("SELECT zscore_assert('t')", "23514", &["1 outlier row", "price = 999999"]);
}

#[test]
fn amounts_that_are_seldom_due_pass_in_any_unit() {
    let mut db = with_noise();
    for (one_in, unit) in [(15, "1"), (40, "1000"), (150, "1e6"), (40, "-1000")] {
        db.run(&format!(
            "DROP TABLE IF EXISTS claims;
             CREATE TABLE claims AS SELECT n, CASE n % {one_in} WHEN 0 THEN {unit} * exp(4 + normal(n)) ELSE 0 END AS cost
             FROM generate_series(1, 10000) n"
        ));
        let flagged = "SELECT count(*) FROM zscore_outliers('claims', '{cost}')";
        assert_eq!(db.text(flagged), "0", "{one_in} {unit}");
        db.run(&format!("UPDATE claims SET cost = {unit} * 999999 WHERE n % 50 = 1"));
        assert_eq!(db.text(flagged), "200", "{one_in} {unit}");
    }
}

#[test]
fn only_zero_and_one_make_a_flag() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE t AS SELECT nullif(n % 3, 2) AS flag, n % 2 + 1 AS pair, 0 AS zero, n % 2 + n / 99 AS stray
         FROM generate_series(1, 99) n",
    );
    assert_eq!(db.text("SELECT column_name FROM zscore_profile('t')"), "pair\nzero\nstray");
}

#[test]
fn money_is_read_as_the_number_that_it_is() {
    let mut db = with_noise();
    db.run(
        "CREATE TABLE plain AS
         SELECT timestamptz '2026-01-01Z' + n * interval '6 h' AS at,
                CASE n WHEN 150 THEN 99999 ELSE 20 + normal(n) END::numeric(9, 2) AS x
         FROM generate_series(1, 200) n;
         CREATE TABLE priced AS SELECT at, x::money FROM plain",
    );
    assert_eq!(
        db.text("SELECT worst_column, (row_data->>'x')::money::numeric FROM zscore_outliers('priced')"),
        "x|99999.00"
    );
    db.assert_error("SELECT zscore_assert('priced')", "23514", &["1 outlier row"]);
    let reports = [
        "profile(#)",
        "sweep(#, 'x')",
        "histogram(#, 'x')",
        "plot(#, 'x', 'x')",
        "plot(#, 'at', 'x', band => '{x,x}')",
    ];
    let series = ["sum", "avg", "min", "max", "median", "p90", "distinct_count", "value"]
        .map(|metric| format!("series(#, 'at', '{metric}', 'x', until => '2026-02-20Z')"));
    for call in reports.map(String::from).into_iter().chain(series) {
        let [plain, priced] = ["plain", "priced"].map(|table| {
            db.text(&format!("SELECT * FROM zscore_{}", call.replace('#', &format!("'{table}'")))).replace(table, "t")
        });
        assert!(!plain.is_empty(), "{call}");
        assert_eq!(priced, plain, "{call}");
    }
}

#[test]
fn one_query_profiles_a_whole_schema() {
    let mut db = Db::create();
    db.run("CREATE TABLE bare (); CREATE TABLE labels (id int PRIMARY KEY, label text); CREATE TABLE sizes AS SELECT generate_series(1, 5) x");
    assert_eq!(
        db.text(
            "SELECT relname, column_name, n, note FROM pg_class c, zscore_profile(c.oid)
             WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' ORDER BY 1"
        ),
        "bare|NULL|NULL|no column to check\nlabels|NULL|NULL|no column to check\nsizes|x|5|NULL"
    );
}

#[test]
fn notes_describe_a_columns_shape() {
    let mut db = with_noise();
    for (x, note) in [
        ("normal(n)", "NULL"),
        ("n % 100", "NULL"),
        ("999", "constant"),
        ("exp(normal(n))", "skewed to the right"),
        ("-exp(normal(n))", "skewed to the left"),
        ("CASE WHEN n % 5 = 0 THEN n ELSE 0 END", "dominant value 0 in 80% of values"),
        ("CASE WHEN n % 20 = 0 THEN -999 ELSE 50 + normal(n) END", "likely sentinel -999"),
        ("CASE n WHEN 1 THEN -999 WHEN 2 THEN 999999 ELSE n END", "likely sentinel -999; likely sentinel 999999"),
        ("CASE n WHEN 1 THEN 999999 ELSE 9.99 END", "dominant value 9.99 in 99% of values; likely sentinel 999999"),
    ] {
        db.run(&format!("CREATE OR REPLACE VIEW t AS SELECT ({x})::float8 AS x FROM generate_series(1, 2000) n"));
        assert_eq!(db.text("SELECT note FROM zscore_profile('t')"), note, "{x}");
    }
}

#[test]
fn a_profile_has_the_modified_spread_and_the_adjusted_bounds() {
    let mut db = with_noise();
    db.run("CREATE TABLE t AS SELECT exp(normal(n)) * CASE n WHEN 1 THEN 1e5 ELSE 1 END AS x FROM generate_series(1, 2000) n");
    assert_eq!(
        db.text("SELECT center, spread FROM zscore_profile('t')"),
        db.text("SELECT center, spread FROM zscore_profile('t', method => 'modified_zscore')")
    );
    let outside = "SELECT count(*), min(outliers) FROM t, zscore_profile('t') WHERE x NOT BETWEEN low AND high";
    assert_eq!(db.text(outside), "1|1");
}

#[test]
fn a_tie_for_the_worst_value_goes_to_the_higher() {
    let mut db = Db::create();
    for rows in ["-5,-1,0,1,5", "5,1,0,-1,-5"] {
        db.run(&format!("CREATE OR REPLACE VIEW t AS SELECT unnest(ARRAY[{rows}]) AS x"));
        for method in ["zscore", "modified_zscore"] {
            assert_eq!(db.text(&format!("SELECT worst_value FROM zscore_profile('t', method => '{method}')")), "5");
        }
    }
}
