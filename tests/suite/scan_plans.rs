//! When the planner picks the zscore node, and each way in which that could go wrong.

use zscore_tests::Db;

use crate::aggregates::FORCE_PARALLEL;
use crate::scan_differential::{assert_same_without_node, create_collation};
use crate::window_limits::{assert_cancels, assert_no_temporary_files, generated};

pub const NODE: &str = "Custom Scan (zscore)";

fn with_rows() -> Db {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE t AS SELECT id, id % 7 AS g, (hashint4(id) % 1000)::float8 AS x, repeat(md5(id::text), 8) AS note
                           FROM generate_series(1, 20000) id;
         ANALYZE t",
    );
    db
}

#[track_caller]
fn assert_uses_node(db: &mut Db, sql: &str, detail: &str) {
    let plan = db.plan(sql);
    assert!(plan.contains(NODE) && plan.contains(detail), "{plan}");
    assert_same_without_node(db, sql);
}

#[test]
fn a_first_query_a_view_and_a_prepared_statement_all_use_it() {
    let mut db = with_rows();
    db.run("CREATE VIEW v AS SELECT id, modified_zscore(x) OVER (PARTITION BY g) AS z FROM t");
    assert!(db.reconnect().plan("TABLE v").contains(NODE));
    assert!(db.reconnect().text("SET zscore.enable_scan = off; EXPLAIN TABLE v").contains("WindowAgg"));

    db.run("SET plan_cache_mode = force_generic_plan;
            PREPARE p(int, int) AS SELECT count(z) FROM (SELECT zscore(x, min_rows => $2) OVER () z FROM t WHERE id <= $1) s");
    for (arguments, count) in [("10, 2", "10"), ("10, 11", "0"), ("500, 11", "500")] {
        assert!(db.plan(&format!("EXECUTE p({arguments})")).contains(NODE));
        assert_eq!(db.text(&format!("EXECUTE p({arguments})")), count);
    }
    db.assert_error("EXECUTE p(10, 1)", "22023", &["min_rows"]);
    assert_eq!(db.text("EXECUTE p(0, 1)"), "0");
}

#[test]
fn explain_is_readable() {
    let mut db = with_rows();
    let sql =
        "SELECT id, zscore(x) OVER w, abs(modified_zscore(id) OVER w) a FROM t WINDOW w AS (PARTITION BY g) ORDER BY a";
    let plan = db.text(&format!("EXPLAIN (ANALYZE, VERBOSE) {sql}"));
    for line in [
        NODE,
        "Scores: zscore(t.x, false, ",
        "modified_zscore(t.id, ",
        "Partition Key: t.g",
        "Groups: 7",
        "Grouping: hashed",
    ] {
        assert!(plan.contains(line), "no {line:?} in {plan}");
    }
    let json = db.text(&format!("{FORCE_PARALLEL}; EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {sql}"));
    assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok() && json.contains("\"Scores\""), "{json}");
}

#[test]
fn what_it_does_not_wholly_understand_goes_to_the_window_node() {
    let mut db = with_rows();
    db.run(
        "CREATE SCHEMA other;
            CREATE FUNCTION other.zscore(float8) RETURNS float8 WINDOW LANGUAGE internal AS 'window_first_value'",
    );
    for sql in [
        "SELECT zscore(x) OVER (), row_number() OVER () FROM t",
        "SELECT zscore(x) OVER (), avg(x) OVER () FROM t",
        "SELECT zscore(x) OVER (), rank() OVER (PARTITION BY g ORDER BY id) FROM t",
        "SELECT zscore(x, min_spread => g) OVER () FROM t",
        "SELECT zscore(x + random()) OVER () FROM t",
        "SELECT zscore(current_setting('port')::int8, min_rows => current_setting('port')::int8) OVER () FROM t",
        "SELECT zscore((r).f1) OVER () FROM (SELECT ROW(x, 1) r FROM t OFFSET 0) s",
        "SELECT zscore(x) OVER (PARTITION BY g::numeric::money) FROM t",
        "SELECT zscore(x) OVER (), generate_series(1, 2) FROM t",
        "SELECT other.zscore(x) OVER () FROM t",
        "SELECT * FROM t JOIN (SELECT id, zscore(x) OVER () z FROM t) s USING (id) FOR UPDATE OF t",
        "UPDATE t SET x = z FROM (SELECT id, zscore(x) OVER () z FROM t) s WHERE s.id = t.id",
        "WITH d AS (DELETE FROM t) SELECT zscore(x) OVER () FROM t",
    ] {
        assert!(!db.plan(sql).contains(NODE), "{sql}");
    }
}

#[test]
fn the_window_node_stays_where_it_is_cheaper() {
    let mut db = with_rows();
    db.run("CREATE INDEX ON t (g, id)");
    let plan = db.plan("SELECT zscore(x) OVER (PARTITION BY g ORDER BY id ROWS 48 PRECEDING) FROM t LIMIT 10");
    assert!(plan.contains("WindowAgg") && !plan.contains(NODE), "{plan}");
}

#[test]
fn sorted_input_is_taken_a_group_at_a_time() {
    let mut db = with_rows();
    db.run("CREATE INDEX ON t (g); SET work_mem = '256kB'");
    for sql in [
        "SELECT id, note, zscore(x) OVER (PARTITION BY id / 2) FROM t ORDER BY id / 2",
        "SELECT id, modified_zscore(x) OVER (PARTITION BY note) FROM t ORDER BY note",
        "SELECT id, modified_zscore(x * 2) OVER (PARTITION BY g) FROM t ORDER BY g LIMIT 50",
        "SELECT id, zscore(x) OVER a, modified_zscore(id) OVER b FROM t
         WINDOW a AS (PARTITION BY id / 3), b AS (a ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
         ORDER BY id / 3",
    ] {
        assert_uses_node(&mut db, sql, "Grouping: presorted");
    }
    // The first group has 2,857 rows, and one more row shows that it has ended.
    let plan = db.text("EXPLAIN ANALYZE SELECT zscore(x) OVER (PARTITION BY g) FROM t ORDER BY g LIMIT 5");
    assert!(plan.contains("presorted") && plan.contains("rows=2858") && !plan.contains("Sort"), "{plan}");
}

#[test]
fn an_outer_filter_for_outliers_is_applied_early_where_that_changes_nothing() {
    let mut db = with_rows();
    db.run("CREATE SEQUENCE s; UPDATE t SET x = CASE id WHEN 1 THEN 'NaN' WHEN 2 THEN NULL ELSE 9000.0 * (id - 3.5) END WHERE id <= 4;
            CREATE SCHEMA other;
            CREATE FUNCTION other.is_outlier(float8, float8, text) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN true; END'");
    let query = |extra: &str, tail: &str, filter: &str| {
        format!(
            "SELECT * FROM (SELECT {extra} id, x, zscore(x) OVER () a, modified_zscore(id) OVER () b FROM t {tail}) s
             WHERE {filter}"
        )
    };
    for (tail, filter, flagged) in [
        ("", "is_outlier(a)", 3),
        ("", "is_outlier(a, 3, ' LOW ') AND id > 0", 2),
        ("ORDER BY note", "is_outlier(a, 5, 'high') OR is_outlier(b, 1.3489)", 3),
    ] {
        let sql = query("", tail, filter);
        assert_uses_node(&mut db, &sql, "Early Filter: is_outlier(zscore(");
        assert_eq!(db.rows(&sql).len(), flagged, "{sql}");
    }
    for sql in [
        query("", "ORDER BY id DESC LIMIT 19998", "is_outlier(a)"),
        query("DISTINCT ON (g)", "ORDER BY g, id DESC", "is_outlier(a)"),
        query("nextval('s') * 0 AS n,", "ORDER BY note", "is_outlier(a) AND n = 0"),
        query("", "", "NOT is_outlier(a)"),
        query("", "", "is_outlier(a) OR id = 9"),
        query("", "", "is_outlier(a, id)"),
        query("", "", "is_outlier(x, 900) AND abs(a) < 1"),
        query("", "", "other.is_outlier(a, 3, 'both')"),
    ] {
        assert_uses_node(&mut db, &sql, "");
        assert!(!db.plan(&sql).contains("Early Filter"), "{sql}");
    }
    db.assert_error(&query("", "", "is_outlier(a, -3)"), "22023", &["threshold"]);
    assert!(db.rows(&query("", "WHERE id < 0", "is_outlier(a, 3, 'sideways')")).is_empty());
}

#[test]
fn a_volatile_call_runs_as_often_as_without_the_node() {
    let mut db = with_rows();
    db.run("CREATE SEQUENCE s; UPDATE t SET x = 1e6 WHERE id = 700");
    let query = |output: &str, tail: &str, filter: &str| {
        format!(
            "WITH drawn AS MATERIALIZED (SELECT n, nextval('s') FROM generate_series(1, 50) n)
             SELECT id, n FROM (SELECT id, {output} AS n, zscore(x) OVER () z FROM t WHERE id <= 1000 {tail}) q
             WHERE {filter} is_outlier(z)"
        )
    };
    for tail in ["", "ORDER BY note"] {
        for (output, filter, calls) in [
            ("(SELECT nextval('s') WHERE id > 0)", "", "1000"),
            ("(SELECT (SELECT nextval('s') WHERE o > 0) FROM generate_series(id, id) o)", "", "1000"),
            ("CASE WHEN id = 5 THEN id IN (SELECT nextval('s') FROM generate_series(1, 5)) END", "", "5"),
            ("CASE WHEN id = 5 THEN (SELECT nextval('s')) END", "", "1"),
            ("(SELECT 1 FROM drawn WHERE n = id % 50 + 1 LIMIT 1)", "", "50"),
            ("1", "nextval('s') IS NOT NULL AND", "1000"),
        ] {
            let sql = query(output, tail, filter);
            assert!(!db.plan(&sql).contains("Early Filter"), "{sql}");
            let [without, with] = ["off", "on"].map(|state| {
                db.run(&format!("SET zscore.enable_scan = {state}; ALTER SEQUENCE s RESTART"));
                let rows = db.rows(&sql);
                assert_eq!(db.text("SELECT currval('s')"), calls, "{state}: {sql}");
                rows
            });
            assert_eq!(with, without, "{sql}");
        }
    }
    // The node's order of rows is not the window node's, and a volatile subquery would show that.
    let numbered = "SELECT id, (SELECT nextval('s') WHERE id > 0), zscore(x) OVER (PARTITION BY g) FROM t";
    assert!(!db.plan(numbered).contains(NODE));
    let harmless = "SELECT * FROM (SELECT (SELECT id + 1), (SELECT max(g) FROM t), zscore(x) OVER () z FROM t) q
                    WHERE is_outlier(z)";
    assert_uses_node(&mut db, harmless, "Early Filter");
}

#[test]
fn its_children_are_where_other_extensions_look_for_them() {
    let plan = with_rows().text("EXPLAIN (FORMAT JSON) SELECT *, zscore(x) OVER () FROM t");
    let plan: serde_json::Value = serde_json::from_str(&plan).unwrap();
    let children = plan[0]["Plan"]["Plans"].as_array().unwrap();
    let roles: Vec<_> = children.iter().map(|child| child["Parent Relationship"].as_str().unwrap()).collect();
    assert_eq!(roles, ["Outer", "Inner"], "{plan}");
}

#[test]
fn keys_and_values_of_derived_types_pass_the_type_checks() {
    let mut db = with_rows();
    db.run(
        "CREATE DOMAIN amount AS numeric; CREATE DOMAIN code AS varchar(9); CREATE TYPE parity AS ENUM ('0', '1');
         CREATE TYPE pair AS (a int, b text);
         CREATE TABLE d AS SELECT id, x::amount, (id / 4)::text::code AS c, (id % 2)::text::parity AS e, id / 4 AS k
                           FROM t WHERE id <= 8000;
         SET work_mem = '256kB'",
    );
    for key in ["c", "k::oid::regclass", "int4range(0, k)", "ARRAY[c]", "(k, c)::pair", "ARRAY[(k, c)::pair]"] {
        // Without statistics the planner expects few groups, so these are hashed and then sorted.
        let sql =
            format!("SELECT id, zscore(x) OVER (PARTITION BY key) FROM (SELECT *, {key} AS key FROM d OFFSET 0) s");
        assert!(db.text(&format!("EXPLAIN ANALYZE {sql}")).contains("too many to hash"), "{sql}");
        assert_same_without_node(&mut db, &sql);
    }
    assert_uses_node(&mut db, "SELECT id, zscore(x) OVER (PARTITION BY e) FROM d", "hashed");
}

#[test]
fn only_rows_that_cannot_change_are_scanned_twice() {
    let mut db = with_rows();
    db.run("CREATE SEQUENCE s;
            CREATE FUNCTION fickle() RETURNS bool STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN nextval('s') % 3 = 0; END $$");
    assert_uses_node(&mut db, "SELECT *, zscore(x) OVER (PARTITION BY g) FROM t WHERE id > 5", "second scan");
    for source in [
        "t WHERE random() < 0.5",
        "t WHERE fickle() OR id < 0",
        "t TABLESAMPLE BERNOULLI (50)",
        "(TABLE t LIMIT 15000) l",
    ] {
        let sql =
            format!("SELECT avg(z), stddev(z), count(note) FROM (SELECT note, zscore(x) OVER () z FROM {source}) s");
        assert!(db.plan(&sql).contains("spooled rows"), "{}", db.plan(&sql));
        let moments = db.floats(&sql);
        zscore_tests::oracle::assert_scores(&moments[..2], &[Some(0.0), Some(1.0)], &sql);
    }
}

#[test]
fn privileges_and_row_security_apply() {
    let mut db = with_rows();
    let role = db.create_role("reader");
    db.run(&format!(
        "GRANT SELECT (id, x, note) ON t TO {role}; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON t USING (id <= length(current_user) * 1000); SET ROLE {role}"
    ));
    assert_uses_node(&mut db, "SELECT id, note, zscore(x) OVER () FROM t", "spooled rows");
    db.run("RESET ROLE; REVOKE EXECUTE ON FUNCTION zscore(float8, bool, bigint, float8) FROM PUBLIC");
    db.assert_error(&format!("SET ROLE {role}; SELECT zscore(x) OVER () FROM t"), "42501", &["zscore"]);
}

#[test]
fn keys_group_as_partition_by_groups_them() {
    let mut db = with_rows();
    create_collation(&mut db);
    for key in [
        "(ARRAY['a', 'A', 'b', NULL])[id % 4 + 1] COLLATE any_case",
        "(ARRAY['a', 'A', 'a ', NULL])[id % 4 + 1]",
        "(ARRAY['a', 'a ', 'b'])[id % 3 + 1]::bpchar",
        "('{0,-0,NaN,1}'::float8[])[id % 4 + 1]",
        "('{1,1.0,1.00,NULL}'::numeric[])[id % 4 + 1]",
        "('{1 day,24 hours,1 hour}'::interval[])[id % 3 + 1]",
        "ARRAY[g], nullif(id % 3 - 1, 0)::int2",
    ] {
        assert_uses_node(
            &mut db,
            &format!("SELECT id, {key}, zscore(x) OVER (PARTITION BY {key}) FROM t WHERE id < 2000"),
            "Key",
        );
    }
}

#[test]
fn toasted_and_expanded_values_pass_through() {
    let mut db = with_rows();
    db.run(
        "CREATE TABLE big AS SELECT n, (SELECT string_agg(md5(i::text), '') FROM generate_series(0, 500 + n % 2) i) AS words
                             FROM generate_series(1, 40) n;
         CREATE FUNCTION pair(n int) RETURNS int[] IMMUTABLE LANGUAGE plpgsql
         AS $$ DECLARE a int[] := '{0}'; BEGIN a[2] := n; RETURN a; END $$",
    );
    let sql = "SELECT words, p, zscore(n) OVER (PARTITION BY words) FROM (SELECT *, pair(n) p FROM big OFFSET 0) s";
    assert_uses_node(&mut db, sql, "spooled rows");
}

#[test]
fn it_claims_no_order_and_no_backward_scan_that_it_lacks() {
    let mut db = with_rows();
    db.run("CREATE INDEX ON t (id)");
    for window in ["", "PARTITION BY g"] {
        let sql = format!("SELECT id, zscore(x) OVER ({window}) FROM t WHERE id < 300 ORDER BY id DESC");
        assert_uses_node(&mut db, &sql, "");
        let rows = db.rows(&sql);
        assert!(rows.iter().map(|row| row[0].parse::<i32>().unwrap()).eq((1..300).rev()));
        db.run(&format!("BEGIN; DECLARE c SCROLL CURSOR FOR {sql}; MOVE 200 IN c"));
        assert_eq!(db.rows("FETCH PRIOR FROM c; COMMIT"), rows[198..199]);
    }
}

#[test]
fn unforeseen_groups_spill_within_bounds() {
    let mut db = Db::create();
    // The planner cannot see into the function, so it guesses 200 groups.
    db.run("CREATE FUNCTION ids() RETURNS TABLE (id int) LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY SELECT generate_series(1, 1500000); END $$");
    let scored =
        "SELECT zscore(id) OVER w a, modified_zscore(id) OVER w b FROM ids() WINDOW w AS (PARTITION BY id / 3)";
    let sql = format!("SELECT count(a), round(sum(abs(b))::numeric, 3) FROM ({scored}) s");
    let peak = db.peak_megabytes(&sql);
    assert!(peak < 40.0, "{peak} MB");
    let plan = db.text(&format!("EXPLAIN ANALYZE {sql}"));
    assert!(plan.contains("Groups: 500001") && plan.contains("too many to hash"), "{plan}");
    assert_same_without_node(&mut db, &sql);
}

#[test]
fn the_keys_of_finished_groups_are_freed() {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT generate_series(1, 100000) AS id; ANALYZE t");
    for (order, grouping) in [("", "partitioned"), ("ORDER BY lpad(id::text, 600)", "presorted")] {
        let sql = format!(
            "SELECT count(z) FROM (SELECT zscore(id) OVER (PARTITION BY lpad(id::text, 600)) z FROM t {order}) s"
        );
        assert!(db.plan(&sql).contains(grouping));
        let peak = db.peak_megabytes(&sql);
        assert!(peak < 40.0, "{peak} MB when {grouping}");
    }
}

#[test]
fn ten_million_rows_take_under_40_mb_and_can_be_cancelled() {
    let mut db = Db::create();
    let sql = |rows| format!("SELECT max(z) FROM (SELECT modified_zscore(x) OVER () z FROM {}) s", generated(rows));
    assert!(db.plan(&sql(10_000_000)).contains(NODE));
    let peak = db.peak_megabytes(&sql(10_000_000));
    assert!(peak < 40.0, "{peak} MB");
    assert_cancels(&mut db, &sql(2_000_000_000));
}

#[test]
fn losing_a_worker_is_an_error_and_not_a_hang() {
    lose_workers("");
    lose_workers("PARTITION BY g ORDER BY id ROWS 48 PRECEDING");
}

fn lose_workers(window: &str) {
    let mut db = with_rows();
    // The process that draws the first row stalls, so the others end up waiting for it at the barrier.
    db.run(&format!(
        "CREATE FUNCTION stall(id int) RETURNS bool PARALLEL SAFE COST 1 LANGUAGE plpgsql
         AS $$ BEGIN IF id = 1 THEN PERFORM pg_sleep(60); END IF; RETURN true; END $$;
         {FORCE_PARALLEL}; SET work_mem = '64kB'"
    ));
    let sql = &format!("SELECT max(z) FROM (SELECT modified_zscore(x) OVER ({window}) z FROM t WHERE stall(id)) s");
    assert!(db.plan(sql).contains(&format!("Parallel {NODE}")));
    let (mut observer, pid) = (db.reconnect(), db.text("SELECT pg_backend_pid()"));
    let workers = format!("FROM pg_stat_activity WHERE leader_pid = {pid} AND pid <> {pid}");
    for (signal, code) in [("pg_cancel_backend", "57014"), ("pg_terminate_backend", "57P01")] {
        for (participates, victim) in [("on", "Extension"), ("off", "PgSleep")] {
            db.run(&format!("SET parallel_leader_participation = {participates}"));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    observer
                        .wait_for(&format!("SELECT count(*) FILTER (WHERE wait_event = 'Extension') > 0 {workers}"));
                    observer.run(&format!("SELECT {signal}(pid) {workers} AND wait_event = '{victim}' LIMIT 1"));
                });
                db.assert_error(sql, code, &[]);
            });
            assert_no_temporary_files(&mut db);
        }
    }
}
