//! A bound on a windowed view's ORDER BY column limits the rows that it reads, and changes no answer.

use rand::prelude::*;
use zscore_tests::Db;
use zscore_tests::samples::{case_count, pick, seeded};

use crate::aggregates::FORCE_PARALLEL;
use crate::scan_differential::assert_same_without_node;

/// Hourly rows for 100 days, with a view of their scores.
fn with_view() -> Db {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE t AS
         SELECT id, id % 2 AS g, timestamptz '2025-01-01 00:00+00' + id * interval '1 hour' AS at, hashint4(id) % 100 AS x
         FROM generate_series(0, 2399) id;
         CREATE INDEX ON t (at);
         ANALYZE t;
         CREATE VIEW v AS
         SELECT *, zscore(x) OVER (PARTITION BY g ORDER BY at RANGE '6 hours' PRECEDING) AS z FROM t",
    );
    db
}

const LAST_DAY: &str = "at >= '2025-04-10 00:00+00'";

/// The rows that the scans of `t` return.
fn rows_read(db: &mut Db, sql: &str) -> f64 {
    let plan = db.rows(&format!("EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) {sql}")).concat();
    let scans = plan.iter().filter(|line| line.contains(" on t "));
    scans.map(|line| line.split("rows=").nth(1).unwrap().split(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[test]
fn an_aggregate_without_groups_keeps_its_one_row() {
    let sql = "SELECT n, m FROM (
                   SELECT current_date AS day, count(*) AS n,
                          zscore_median(count(*)) OVER (ORDER BY current_date RANGE '1 day' PRECEDING) AS m
                   FROM t WHERE current_user = 'no one') s
               WHERE day >= '2020-01-01'";
    assert_eq!(with_view().text(sql), "0|0");
}

#[test]
fn only_the_needed_rows_are_read() {
    let mut db = with_view();
    let sql = format!("SELECT * FROM v WHERE {LAST_DAY}");
    assert_eq!(rows_read(&mut db.reconnect(), &sql), 30.0, "in a connection's first query");
    assert!(db.plan(&sql).contains("Index Cond: (t.at >= "));
    let bands = "SELECT *, modified_zscore_agg(x) OVER (ORDER BY at RANGE '6 hours' PRECEDING) AS b FROM t";
    let filtered = db.plan("SELECT * FROM v WHERE at >= '2025-02-01 00:00+00' AND abs(z) > 1");
    assert!(filtered.contains("Early Filter") && filtered.contains("t.at >= "), "{filtered}");
    for (sql, rows) in [
        (format!("{sql} AND g = 1"), 15.0),
        (format!("{sql} AND (g = 1 OR g IS NULL) AND is_outlier(z, 1)"), 15.0),
        ("SELECT * FROM v WHERE at = '2025-02-01 00:00+00'".into(), 7.0),
        ("SELECT * FROM v WHERE at BETWEEN '2025-02-01 00:00+00' AND '2025-02-01 09:00+00'".into(), 16.0),
        ("SELECT * FROM v WHERE at > (SELECT timestamptz '2025-04-10 00:00+00')".into(), 30.0),
        (format!("SELECT id, (b).* FROM ({bands}) s WHERE {LAST_DAY}"), 30.0),
        (
            "SELECT * FROM (SELECT id, zscore(x) OVER (ORDER BY id ROWS 9 PRECEDING) FROM t) s WHERE id < 50".into(),
            50.0,
        ),
    ] {
        assert_eq!(rows_read(&mut db, &sql), rows, "{sql}");
        assert_same_without_node(&mut db, &sql);
    }
    db.run(FORCE_PARALLEL);
    assert_same_without_node(&mut db, &format!("{sql} AND is_outlier(z, 1) UNION ALL {sql} AND g = 0"));
    let mut db = db.reconnect();
    db.run("SET zscore.enable_scan = off");
    assert_eq!(rows_read(&mut db, &sql), 2400.0);
}

#[test]
fn what_needs_all_history_reads_it() {
    let mut db = with_view();
    for (other, ending) in [
        ("row_number() OVER w", ""),
        ("lag(x, 50) OVER w", ""),
        ("sum(x) OVER (ORDER BY at)", ""),
        ("sum(x) OVER (ORDER BY id RANGE 3 PRECEDING)", ""),
        ("zscore(x) OVER (ORDER BY at ROWS 50 PRECEDING)", ""),
        ("zscore(x) OVER (ORDER BY at RANGE '1 month -29 days' PRECEDING)", ""),
        ("random() < 2", ""),
        ("1", "LIMIT 2390"),
    ] {
        let sql = format!(
            "SELECT * FROM (SELECT at, zscore(x) OVER w, {other} AS other FROM t
                            WINDOW w AS (ORDER BY at RANGE '6 hours' PRECEDING) {ending}) s WHERE {LAST_DAY}"
        );
        assert!(rows_read(&mut db, &sql) >= 2390.0, "{sql}");
    }
}

#[test]
fn partitions_are_pruned_by_now_and_by_a_parameter() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE t (at timestamptz, x int) PARTITION BY RANGE (at);
         CREATE TABLE history PARTITION OF t FOR VALUES FROM (MINVALUE) TO (now() - interval '5 days');
         CREATE TABLE latest PARTITION OF t DEFAULT;
         INSERT INTO t SELECT now() - id * interval '1 hour', id % 7 FROM generate_series(0, 999) id;
         CREATE VIEW v AS SELECT *, modified_zscore(x) OVER (ORDER BY at RANGE '1 day' PRECEDING) AS z FROM t;
         SET plan_cache_mode = force_generic_plan;
         PREPARE since (timestamptz) AS SELECT * FROM v WHERE at >= $1",
    );
    for sql in ["SELECT * FROM v WHERE at >= now() - interval '1 day'", "EXECUTE since(now() - interval '1 day')"] {
        let plan = db.plan(sql);
        assert!(plan.contains("Subplans Removed: 1") && !plan.contains("history"), "{plan}");
    }
    assert_eq!(db.rows("EXECUTE since('-infinity')").len(), 1000);
    assert_eq!(db.rows("EXECUTE since('4714-11-24 00:00+00 BC')").len(), 1000);
    assert_eq!(db.rows("EXECUTE since(NULL)").len(), 0);
}

#[test]
fn barriers_row_security_and_groups_keep_their_rows() {
    let mut db = with_view();
    let role = db.create_role("bounded");
    db.run(&format!(
        "ALTER VIEW v SET (security_barrier);
         ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY some_rows ON t USING (id % 3 > 0);
         GRANT SELECT ON t, v TO {role};
         SET ROLE {role}"
    ));
    for (source, rows) in [
        ("v", 15.0),
        ("(SELECT g, at, zscore(x) OVER (PARTITION BY g ORDER BY at RANGE '6 hours' PRECEDING) FROM t) s", 10.0),
        (
            "(SELECT g, at, zscore(sum(x)) OVER (PARTITION BY g ORDER BY at RANGE '6 hours' PRECEDING)
              FROM t GROUP BY g, at HAVING sum(x) > -80) s",
            10.0,
        ),
    ] {
        let sql = format!("SELECT * FROM {source} WHERE {LAST_DAY} AND g = 0");
        assert_eq!(rows_read(&mut db, &sql), rows, "{sql}");
        assert_same_without_node(&mut db, &sql);
    }
}

#[test]
fn a_condition_on_a_field_of_a_whole_row_key_is_kept() {
    let mut db = with_view();
    db.run(
        "CREATE TABLE hosts AS SELECT g, 'host ' || g AS name FROM generate_series(0, 1) g;
         CREATE VIEW by_host AS
         SELECT hosts AS host, at, zscore(x) OVER (PARTITION BY hosts ORDER BY at RANGE '6 hours' PRECEDING) AS z
         FROM t JOIN hosts USING (g);
         CREATE VIEW own WITH (security_barrier) AS SELECT * FROM by_host WHERE (host).name = 'host 1'",
    );
    for source in ["by_host WHERE (host).name = 'host 1' AND", "own WHERE"] {
        assert_eq!(db.text(&format!("SELECT count(z), min((host).name) FROM {source} {LAST_DAY}")), "12|host 1");
    }
}

#[test]
fn a_key_that_can_fail_is_not_computed_for_rows_that_the_view_leaves_out() {
    let mut db = with_view();
    db.run("CREATE TABLE raw AS SELECT id, x, id::text AS label FROM t UNION ALL SELECT -1, 0, 'n/a'; ANALYZE raw");
    for source in [
        "SELECT label::int AS k, raw.x FROM raw JOIN t USING (id)",
        "SELECT label::int AS k, sum(raw.x) AS x FROM raw JOIN t USING (id) GROUP BY 1",
        "SELECT label::int AS k, raw.x FROM raw JOIN t USING (id) UNION ALL SELECT -id, x FROM t",
        "SELECT label::int AS k, raw.x FROM raw JOIN t USING (id) UNION SELECT -id, x FROM t",
        "SELECT id + 0 / (id + 1) AS k, x FROM raw WHERE md5(md5(md5(md5(label)))) <> md5(md5(md5(md5('n/a'))))",
    ] {
        let scored = format!("SELECT k, zscore(x) OVER (ORDER BY k RANGE 5 PRECEDING) AS z FROM ({source}) s");
        assert_eq!(db.text(&format!("SELECT count(z) FROM ({scored}) s WHERE k >= 2300")), "100", "{source}");
    }
    for source in [
        "SELECT date_trunc('hour', at) AS at, sum(x) AS x FROM t GROUP BY 1",
        "SELECT at, x FROM t WHERE g = 0 UNION ALL SELECT at, x FROM t WHERE g = 1",
    ] {
        let scored = format!("SELECT at, zscore(x) OVER (ORDER BY at RANGE '6 hours' PRECEDING) FROM ({source}) s");
        let plan = db.plan(&format!("SELECT * FROM ({scored}) s WHERE {LAST_DAY}"));
        assert!(plan.contains("- '06:00:00'::interval"), "{plan}");
    }
}

fn frame(rng: &mut StdRng, offsets: &[&str]) -> String {
    let (mode, offsets) = pick(rng, &[("RANGE", offsets), ("RANGE", offsets), ("GROUPS", &["0", "5"])]);
    let [first, second] = [(); 2].map(|()| pick(rng, offsets));
    let ends = [
        format!("'{first}' PRECEDING AND CURRENT ROW"),
        format!("'{first}' PRECEDING AND '{second}' PRECEDING"),
        format!("'{first}' PRECEDING AND '{second}' FOLLOWING"),
        format!("CURRENT ROW AND '{second}' FOLLOWING"),
        format!("'{first}' FOLLOWING AND '{second}' FOLLOWING"),
        "UNBOUNDED PRECEDING AND CURRENT ROW".into(),
        "CURRENT ROW AND UNBOUNDED FOLLOWING".into(),
    ];
    format!("{mode} BETWEEN {}", ends.choose(rng).unwrap())
}

#[test]
fn generated_bounds_change_no_answer() {
    let mut db = Db::create();
    db.run(
        "SET timezone = 'America/New_York';
         CREATE TABLE t AS
         SELECT id, id % 2 AS g, hashint4(id) % 100 AS x, nullif(id / 3, 7) AS n, at, at::timestamp AS local, at::date AS day
         FROM generate_series(1, 700) id,
              LATERAL (SELECT CASE id % 97 WHEN 0 THEN NULL WHEN 1 THEN 'infinity' WHEN 2 THEN '-infinity'
                              ELSE timestamptz '2025-01-20' + abs(hashint4(-id)) % 3800 * interval '30 min' END) a (at);
         ANALYZE t",
    );
    let spans = ["0", "90 min", "1 day", "3 days 2 hours", "1 month"];
    let times = ["2025-01-30 12:00", "2025-01-31", "2025-03-09 02:30", "2025-03-10 03:00", "2025-03-31 01:00"];
    let extremes = ["infinity", "-infinity", "4714-11-25 BC", "294276-12-30"];
    let mut bounded = 0;
    let cases = case_count(2000);
    for case in 0..cases {
        let rng = &mut seeded(case);
        let key = pick(rng, &["at", "at", "local", "day", "n"]);
        let offsets: &[&str] = if key == "n" { &["0", "4", "2147483647"] } else { &spans };
        let value = if key == "n" {
            pick(rng, &["100", "50::int2", "200::int8", "-2147483647", "9223372036854775807"]).to_string()
        } else {
            let values: &[&str] = if rng.random_bool(0.8) { &times } else { &extremes };
            format!("{} '{}'", pick(rng, &["timestamptz", "timestamp", "date"]), pick(rng, values))
        };
        let operator = pick(rng, &["<", "<=", "=", ">=", ">"]);
        let test = if rng.random() { format!("{key} {operator} {value}") } else { format!("{value} {operator} {key}") };
        let [first, second] = [(); 2].map(|()| {
            let order = pick(rng, &["", "", "DESC", "NULLS FIRST", "DESC NULLS LAST"]);
            format!("PARTITION BY g ORDER BY {key} {order} {}", frame(rng, offsets))
        });
        let outputs = pick(rng, &["id, z", "id, z", "id, z, total"]);
        let sql = format!(
            "SELECT {outputs}
             FROM (SELECT *, {}(x) OVER ({first}) AS z, sum(x) OVER ({second}) AS total FROM t) s WHERE {test} {}",
            pick(rng, &["zscore", "modified_zscore", "zscore_median"]),
            pick(rng, &["", "", "AND g = 1"]),
        );
        assert_same_without_node(&mut db, &sql);
        bounded += u64::from(rows_read(&mut db, &sql) < 350.0);
    }
    assert!(100 * bounded > 15 * cases, "only {bounded} queries read fewer rows");
}
