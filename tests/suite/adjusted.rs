//! `adjusted_zscore`.

use zscore_tests::Db;

use crate::aggregates::FORCE_PARALLEL;

const NORMAL: &str = "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())";

/// The table `t (id, g, x)`, with a group of each size and shape, and a few wrong values.
fn awkward() -> Db {
    let mut db = Db::create();
    db.run(&format!(
        "SELECT setseed(0.5);
         CREATE TABLE t AS SELECT row_number() OVER () AS id, size * 10 + shape AS g,
             CASE WHEN n % 997 = 0 THEN 1e7 WHEN n % 1499 = 0 THEN 1e-9 WHEN n % 101 = 0 THEN NULL ELSE
             CASE shape WHEN 0 THEN {NORMAL} WHEN 1 THEN exp({NORMAL}) WHEN 2 THEN floor(-ln(1 - random()) / 2)
                        WHEN 3 THEN 9.99 WHEN 4 THEN (random() - 0.5) * 1.7e308 WHEN 5 THEN n * 5e-324
                        ELSE -exp({NORMAL}) * (random() < 0.2)::int END END AS x
         FROM unnest('{{1,2,3,4,7,26,60,151,6000}}'::int[]) size, generate_series(0, 6) shape, generate_series(1, size) n;
         ANALYZE t;
         CREATE VIEW scored AS SELECT *, adjusted_zscore(x) OVER (PARTITION BY g) AS z FROM t"
    ));
    db
}

fn flagged(db: &mut Db, values: &str) -> String {
    db.text(&format!(
        "SELECT string_agg(x::text, ' ' ORDER BY x) FROM (SELECT x, adjusted_zscore(x) OVER () z FROM ({values}) v(x)) s
         WHERE is_outlier(z)"
    ))
}

#[test]
fn it_is_zero_at_the_median_and_never_falls() {
    let wrong = "
        SELECT count(*) FILTER (WHERE z < before OR z = 'NaN' OR (x = median) <> (z = 0) AND g % 10 <> 5), count(z) > 40000
        FROM (SELECT *, lag(z) OVER (PARTITION BY g ORDER BY x) AS before, zscore_median(x) OVER (PARTITION BY g) AS median
              FROM scored) s";
    assert_eq!(awkward().text(wrong), "0|t");
}

#[test]
fn it_is_the_same_in_any_order_and_plan() {
    let mut db = awkward();
    let scores = "SELECT id, z FROM scored ORDER BY id";
    let expected = db.text(scores);
    assert!(db.plan(scores).contains("Custom Scan (zscore)"));
    for change in [
        "CREATE TABLE copy AS TABLE t; TRUNCATE t; INSERT INTO t SELECT * FROM copy ORDER BY x DESC",
        FORCE_PARALLEL,
        "SET work_mem = '64kB'",
        "SET zscore.enable_scan = off",
    ] {
        db.run(change);
        assert!(db.text(scores) == expected, "after {change}");
    }
}

#[test]
fn it_flags_the_same_rows_in_any_unit_and_type() {
    let mut db = Db::create();
    db.run(&format!(
        "SELECT setseed(0.1);
         CREATE TABLE t AS SELECT n, (1000 + 50 * {NORMAL} + 900 * (n % 700 = 0)::int)::int AS x FROM generate_series(1, 2000) n"
    ));
    for x in [
        "x",
        "x::int2",
        "x::real / 8",
        "x / 1000.0",
        "x * interval '1 ms'",
        "x + 1700000000000000000",
        "-1e300::float8 * x",
    ] {
        let sql =
            format!("SELECT n FROM (SELECT n, adjusted_zscore({x}) OVER () z FROM t) s WHERE is_outlier(z) ORDER BY n");
        assert_eq!(db.text(&sql), "700\n1400", "{x}");
    }
}

#[test]
fn a_small_sample_flags_about_what_the_modified_score_does() {
    let mut db = Db::create();
    assert_eq!(flagged(&mut db, "VALUES (1), (2), (1000)"), "1000");
    assert_eq!(flagged(&mut db, "SELECT unnest('{10,11,9,10,12,8,10,11,9,10,50,-40}'::int[])"), "-40 50");
    let disagreement = format!(
        "SELECT setseed(0.2);
         SELECT avg((is_outlier(adjusted) <> is_outlier(modified))::int), avg(is_outlier(adjusted)::int) FILTER (WHERE n = 1)
         FROM (SELECT n, adjusted_zscore(x) OVER w AS adjusted, modified_zscore(x) OVER w AS modified
               FROM (SELECT g, n, CASE n WHEN 1 THEN 8 ELSE {NORMAL} END + 100 AS x
                     FROM generate_series(1, 400) g, generate_series(1, 30) n) t
               WINDOW w AS (PARTITION BY g)) s"
    );
    let rows = db.rows(&disagreement);
    let [differing, caught] = [0, 1].map(|column| rows[1][column].parse::<f64>().unwrap());
    assert!(differing < 0.015 && caught > 0.97, "{differing} {caught}");
}

#[test]
fn wrong_values_are_found_beside_ties_and_in_masses() {
    let mut db = Db::create();
    for (values, expected) in [
        ("SELECT 9.99 FROM generate_series(1, 999) UNION ALL SELECT 99.9", "99.9"),
        ("SELECT 0 FROM generate_series(1, 999) UNION ALL SELECT -999", "-999"),
        ("SELECT (n % 50 = 0)::int + (n % 400 = 0)::int FROM generate_series(1, 999) n", "NULL"),
    ] {
        assert_eq!(flagged(&mut db, values), expected, "{values}");
    }
    let sentinels =
        flagged(&mut db, "SELECT CASE WHEN n % 12 = 0 THEN -999 ELSE n % 41 END FROM generate_series(1, 1200) n");
    assert_eq!(sentinels, vec!["-999"; 100].join(" "));
}

#[test]
fn nulls_nans_constants_and_options_follow_the_other_scores() {
    let mut db = Db::create();
    for (values, options) in [("{5,5,5,NULL,NaN,Infinity,-Infinity}", ""), ("{1}", ""), ("{1,2,3}", ", min_rows => 4")]
    {
        let [adjusted, modified] = ["adjusted", "modified"].map(|method| {
            db.text(&format!("SELECT {method}_zscore(x{options}) OVER () FROM unnest('{values}'::float8[]) x"))
        });
        assert_eq!(adjusted, modified, "{values}");
    }
    let floored = "SELECT max(z) FROM (SELECT adjusted_zscore(x, min_spread => 500) OVER () z FROM unnest('{1,2,1002}'::int[]) x) s";
    assert_eq!(db.text(floored), "2");
}

#[test]
fn a_moving_frame_is_refused() {
    let mut db = Db::create();
    for window in
        ["ORDER BY x", "ROWS 3 PRECEDING", "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE GROUP"]
    {
        let sql = format!("SELECT adjusted_zscore(x) OVER ({window}) FROM generate_series(1, 9) x");
        db.assert_error(&sql, "0A000", &["whole partition", "modified_zscore"]);
    }
}

#[test]
fn ten_million_rows_stay_within_work_mem() {
    let mut db = Db::create();
    db.run(
        "CREATE UNLOGGED TABLE t AS SELECT CASE n WHEN 77 THEN 1e4 ELSE -ln(1 - random()) END AS x
         FROM (SELECT generate_series(1, 10000000) n) s; ANALYZE t",
    );
    let sql = "CREATE VIEW v AS SELECT x FROM (SELECT x, adjusted_zscore(x) OVER () z FROM t) s WHERE is_outlier(z, 3, 'high')";
    db.run(sql);
    assert!(db.plan("TABLE v").contains("Parallel Custom Scan (zscore)"));
    let before = db.megabytes();
    assert!(db.peak_megabytes("TABLE v") < before + 12.0);
    assert_eq!(db.text("TABLE v"), "10000");
}
