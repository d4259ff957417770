//! Moving frames and many groups on the plan node, against PostgreSQL's window node.

use rand::prelude::*;
use zscore_tests::Db;
use zscore_tests::samples::{case_count, pick, seeded};

use crate::aggregates::FORCE_PARALLEL;
use crate::scan_differential::{assert_same_without_node, create_collation};
use crate::scan_plans::NODE;
use crate::window_limits::assert_no_temporary_files;

/// `id`, `shuffled` and `at` are unique. The times span both changes of the clocks, and months of each length.
const TABLE: &str = "
    SET timezone = 'Europe/Berlin';
    CREATE TABLE t AS
    SELECT id, id * 7919 % 3001 - 1500::bigint AS shuffled, nullif(id % 6, 5) AS g, id / 3 AS many,
           (ARRAY['ab', 'AB', 'c', NULL])[id % 4 + 1] COLLATE any_case AS name, repeat('w', id % 90) AS note,
           timestamptz '2025-01-01' + id * interval '3 hours' AS at, nullif(hashint4(id) % 60, 7)::int2 AS tied,
           CASE id % 97 WHEN 0 THEN NULL WHEN 1 THEN 'infinity' WHEN 2 THEN '-infinity'
                ELSE timestamptz '2025-01-01' + id / 2 * interval '5 hours' END AS stamp,
           date '2025-01-01' + nullif(id / 9, 4) AS day, (timestamp '2025-01-01' + id / 2 * interval '5 hours') AS local,
           CASE id % 50 WHEN 0 THEN NULL WHEN 1 THEN 'NaN' ELSE hashint4(id) / 1e5::float8 END AS f,
           ('{0,-0,NaN,-NaN,Infinity,-Infinity,1.5,-1.5,-2,1e-30}'::float8[])[hashint4(id) % 11] AS signed,
           hashint4(-id) / 100.0 AS n, (hashint4(id) % 9)::int2 / 7 AS s
    FROM generate_series(1, 3000) id;
    CREATE VIEW guarded WITH (security_barrier) AS SELECT * FROM t WHERE id % 5 > 0;
    ANALYZE t";

const EXCLUSIONS: [&str; 6] = ["", "", "", "EXCLUDE CURRENT ROW", "EXCLUDE GROUP", "EXCLUDE TIES"];

/// The ends of a frame, given two offsets of which the first is the larger.
fn between(rng: &mut StdRng, [far, near]: [&str; 2]) -> String {
    let ends = pick(
        rng,
        &[
            "# PRECEDING AND @ PRECEDING",
            "# PRECEDING AND CURRENT ROW",
            "# PRECEDING AND @ FOLLOWING",
            "@ PRECEDING AND # PRECEDING",
            "@ FOLLOWING AND # FOLLOWING",
            "CURRENT ROW AND # FOLLOWING",
            "CURRENT ROW AND CURRENT ROW",
            "UNBOUNDED PRECEDING AND CURRENT ROW",
            "UNBOUNDED PRECEDING AND @ PRECEDING",
            "@ FOLLOWING AND UNBOUNDED FOLLOWING",
            "UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
        ],
    );
    format!("BETWEEN {} {}", ends.replace('#', far).replace('@', near), pick(rng, &EXCLUSIONS))
}

/// An ORDER BY, and two frames that it decides whatever the order of ties.
fn frames(rng: &mut StdRng) -> (String, [String; 2]) {
    let counts = [["20", "1"], ["3", "0"], ["5000", "2"]];
    let times =
        [["'30 hours'", "'5 hours'"], ["'7 days'", "'1 day'"], ["'1 month'", "'0'"], ["'1 day -1 hour'", "'1 s'"]];
    let (key, mode, offsets) = match rng.random_range(0..6) {
        0 => (pick(rng, &["id", "shuffled", "at"]), "ROWS", pick(rng, &counts)),
        1 => (pick(rng, &["tied", "stamp", "day", "signed", "signed::real"]), "GROUPS", pick(rng, &counts)),
        4 => (pick(rng, &["tied, id", "name DESC, shuffled", "id::text", "day, note, at"]), "ROWS", pick(rng, &counts)),
        5 => (pick(rng, &["name", "day, name", "tied::numeric", "signed DESC, s"]), "GROUPS", pick(rng, &counts)),
        2 => (pick(rng, &["tied", "shuffled", "many"]), "RANGE", pick(rng, &counts)),
        _ => (pick(rng, &["at", "stamp", "day", "local"]), "RANGE", pick(rng, &times)),
    };
    let order = format!("ORDER BY {key} {}", pick(rng, &["", "", "DESC", "NULLS FIRST", "DESC NULLS LAST"]));
    (order, [(); 2].map(|()| format!("{mode} {}", between(rng, offsets))))
}

fn query(rng: &mut StdRng) -> String {
    let partition =
        pick(rng, &["", "PARTITION BY g", "PARTITION BY name", "PARTITION BY many", "PARTITION BY id % 70, name"]);
    let (order, [first, second]) = frames(rng);
    let mut call = |functions: &[&str]| format!("{}({})", pick(rng, functions), pick(rng, &["f", "n", "s"]));
    let [z, other] = [(); 2].map(|()| call(&["zscore", "modified_zscore"]));
    let (baseline, statistic) = (call(&["zscore_agg", "modified_zscore_agg"]), call(&["zscore_median", "zscore_mad"]));
    let over = format!(
        "{} OVER ({partition} {})",
        pick(rng, &["", "FILTER (WHERE id % 3 > 0)"]),
        // PostgreSQL starts an aggregate again at each row of a frame with an exclusion.
        if second.contains("EXCLUDE") && !partition.contains("70") && !partition.contains("many") {
            String::new()
        } else {
            format!("{order} {second}")
        }
    );
    let others = match rng.random_range(0..10) {
        6 | 7 => format!("({baseline} {over}).*,"),
        8 | 9 => format!("{statistic} {over},"),
        4 => format!("{other} OVER (PARTITION BY {}) * id,", pick(rng, &["g", "many", "name"])),
        5 => format!("zscore(n) OVER (), {other} OVER (PARTITION BY g ORDER BY shuffled ROWS 9 PRECEDING),"),
        0 => format!("{other} OVER ({partition} {order} {second}),"),
        1 => format!("adjusted_zscore(f) OVER ({partition}),"),
        2 => "note,".into(),
        _ => String::new(),
    };
    let source = pick(rng, &["t", "t", "guarded"]);
    let scored = |filter| {
        format!("SELECT id, {others} {z} OVER ({partition} {order} {first}) AS z FROM {source} WHERE {filter}")
    };
    let filter = pick(
        rng,
        &[
            "abs(z) > 1.2345",
            "z >= 0.4321",
            "-0.4321 > z",
            "z NOT BETWEEN -1.2345 AND 0.4321",
            "z > -0.4321",
            "is_outlier(z)",
        ],
    );
    match rng.random_range(0..6) {
        0 => format!("SELECT o, s.* FROM generate_series(2, 3) o, LATERAL ({}) s", scored("id % o <> 1")),
        1 | 2 => format!("WITH s AS ({}) SELECT * FROM s WHERE {filter}", scored("true")),
        _ => scored("true"),
    }
}

fn with_table() -> Db {
    let mut db = Db::create();
    create_collation(&mut db);
    db.run(&format!("{TABLE}; {FORCE_PARALLEL}; SET jit = off"));
    db
}

#[test]
fn generated_frames_do_not_depend_on_the_node() {
    let mut db = with_table();
    let traits = ["Order Key", "Parallel Custom", "partitioned", "Early Filter"];
    let mut seen = [0; 4];
    let mut stacked = 0;
    let cases = case_count(500);
    for case in 0..cases {
        let mut rng = seeded(case);
        db.run(&format!(
            "SET max_parallel_workers_per_gather = {}; SET work_mem = '{}'; SET parallel_leader_participation = {}",
            rng.random_range(0..=3),
            pick(&mut rng, &["64kB", "256kB", "4MB"]),
            rng.random_bool(0.7)
        ));
        let sql = query(&mut rng);
        assert_same_without_node(&mut db, &sql);
        let plan = db.plan(&sql);
        stacked += u64::from(plan.matches(NODE).count() > 1);
        seen.iter_mut().zip(traits).for_each(|(count, line)| *count += u64::from(plan.contains(line)));
    }
    assert!(seen.iter().all(|&count| 100 * count >= 8 * cases), "the queries miss part of the node: {seen:?}");
    assert!(100 * stacked >= 6 * cases, "only {stacked} queries have several nodes");
    assert_no_temporary_files(&mut db);
}

#[test]
fn frames_that_the_node_does_not_understand_are_left_to_the_window_node() {
    let mut db = with_table();
    for window in [
        "PARTITION BY g ROWS 3 PRECEDING",
        "ORDER BY f RANGE 1.5 PRECEDING",
        "ORDER BY at::time RANGE '1 hour' PRECEDING",
        "ORDER BY id ROWS (SELECT 3) PRECEDING",
        "ORDER BY id ROWS -1 PRECEDING",
        "ORDER BY id ROWS NULL PRECEDING",
    ] {
        assert!(!db.plan(&format!("SELECT zscore(f) OVER ({window}) FROM t")).contains(NODE), "{window}");
    }
    db.assert_error("SELECT zscore(f) OVER (ORDER BY at RANGE '-1 hour' PRECEDING) FROM t", "22013", &[]);
    db.assert_error("SELECT adjusted_zscore(f) OVER (ORDER BY id) FROM t", "0A000", &[]);
}

#[test]
fn aggregates_over_whole_partitions_do_not_depend_on_the_node() {
    let mut db = with_table();
    for aggregate in ["zscore_agg", "modified_zscore_agg", "zscore_median", "zscore_mad"] {
        let bare = format!("SELECT {aggregate}(f) OVER (PARTITION BY g) FROM t");
        assert!(db.reconnect().plan(&bare).contains(NODE), "{aggregate} in a connection's first query");
        for partition in ["", "PARTITION BY g", "PARTITION BY many", "PARTITION BY id"] {
            for filter in ["", "FILTER (WHERE note > 'ww')", "FILTER (WHERE false)"] {
                let fields = if aggregate.ends_with("agg") { ".*" } else { "" };
                let sql = format!("SELECT id, ({aggregate}(f) {filter} OVER ({partition})){fields} FROM t");
                assert_same_without_node(&mut db, &sql);
                assert!(db.plan(&sql).contains(NODE), "{sql}");
            }
        }
    }
    let guarded = "SELECT id, zscore(f, zscore_agg(1.0 / s) FILTER (WHERE s <> 0) OVER (PARTITION BY g)) FROM t";
    assert_same_without_node(&mut db, guarded);
    db.run(
        "CREATE FUNCTION leader_only(int) RETURNS bool STABLE PARALLEL RESTRICTED LANGUAGE plpgsql AS 'BEGIN RETURN true; END'",
    );
    let plan = db.plan("SELECT zscore_agg(f) FILTER (WHERE leader_only(id)) OVER () FROM t");
    assert!(plan.contains(NODE) && !plan.contains(&format!("Parallel {NODE}")), "{plan}");
}

#[test]
fn an_aggregate_that_only_resembles_ours_is_left_to_the_window_node() {
    let mut db = with_table();
    db.run(
        "CREATE AGGREGATE seeded(float8) (STYPE = bytea, SFUNC = zscore_agg_step, FINALFUNC = zscore_agg_final, INITCOND = '');
         CREATE AGGREGATE unfinished(float8) (STYPE = bytea, SFUNC = zscore_agg_step)",
    );
    for aggregate in ["seeded", "unfinished"] {
        assert!(!db.plan(&format!("SELECT {aggregate}(f) OVER () FROM t")).contains(NODE), "{aggregate}");
    }
}

#[test]
fn a_limit_on_the_most_extreme_rows_is_applied_early_where_that_changes_nothing() {
    let mut db = with_table();
    for window in ["PARTITION BY g", "PARTITION BY g ORDER BY id ROWS BETWEEN 9 PRECEDING AND 1 PRECEDING"] {
        // Equal scores are common with this column, and both NULL and NaN are there.
        let scored = format!("SELECT id, modified_zscore(round(f / 4000)) OVER ({window}) AS z FROM t");
        let outer = |rest: &str| format!("SELECT * FROM ({scored}) s {rest}");
        for (sql, is_early) in [
            (format!("{scored} ORDER BY z, id LIMIT 7"), true),
            (format!("{scored} ORDER BY z DESC NULLS LAST, id LIMIT 70 OFFSET 30"), true),
            (outer("ORDER BY abs(z) DESC, id LIMIT 200"), true),
            (outer("WHERE z IS NOT NULL ORDER BY abs(z) DESC, id DESC LIMIT 70"), true),
            (outer("ORDER BY z FETCH FIRST 3 ROWS WITH TIES"), true),
            (outer("ORDER BY abs(z), id LIMIT 7"), false),
            (outer("WHERE id % 9 = 0 ORDER BY z, id LIMIT 7"), false),
            (outer("JOIN generate_series(1, 90) id USING (id) ORDER BY z, id LIMIT 7"), false),
            (outer("ORDER BY z, id LIMIT (SELECT 7)"), false),
            (format!("SELECT DISTINCT z FROM ({scored}) s ORDER BY z LIMIT 7"), false),
            (format!("SELECT z, count(*) FROM ({scored}) s GROUP BY z ORDER BY z LIMIT 7"), false),
            (format!("SELECT id, count(*) OVER () FROM ({scored}) s ORDER BY z, id LIMIT 7"), false),
        ] {
            assert_same_without_node(&mut db, &sql);
            assert_eq!(db.plan(&sql).contains("Early Limit"), is_early, "{sql}");
        }
    }
    let plan = db.text("EXPLAIN ANALYZE SELECT zscore(n) OVER () AS z FROM t ORDER BY z LIMIT 3");
    let node = plan.lines().find(|line| line.contains(NODE)).unwrap();
    let rows: f64 = node.rsplit("rows=").next().unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(rows < 150.0, "{plan}");
}

#[test]
fn workers_do_not_each_break_ties_in_their_own_way() {
    let mut db = with_table();
    db.run("CREATE TABLE facts AS SELECT n % 3000 AS id FROM generate_series(1, 100000) n; ANALYZE facts");
    db.run("SET enable_parallel_hash = off; RESET parallel_tuple_cost");
    let mut is_computed_by_each_worker = |frame: &str| {
        let plan = db.plan(&format!(
            "SELECT sum(z) FROM facts LEFT JOIN (SELECT id, zscore(f) OVER (ORDER BY tied {frame}) AS z FROM t) s USING (id)"
        ));
        let depth = |line: &str| line.len() - line.trim_start().len();
        let mut lines = plan.lines().skip_while(|line| !line.contains("Gather"));
        let gather = lines.next().map_or(0, depth);
        lines.take_while(|line| depth(line) > gather).any(|line| line.contains(NODE) && !line.contains("Parallel"))
    };
    assert!(is_computed_by_each_worker("RANGE UNBOUNDED PRECEDING"));
    assert!(!is_computed_by_each_worker("ROWS UNBOUNDED PRECEDING"));
}

#[test]
fn keys_with_one_hash_stay_apart() {
    let mut db = with_table();
    db.run(
        "CREATE TYPE colour AS ENUM ('red', 'green', 'blue');
         CREATE FUNCTION one_hash(colour) RETURNS int IMMUTABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT 1';
         CREATE FUNCTION same(colour, colour) RETURNS bool IMMUTABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT enum_eq($1, $2)';
         CREATE FUNCTION less(colour, colour) RETURNS bool IMMUTABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT enum_lt($1, $2)';
         CREATE FUNCTION compare(colour, colour) RETURNS int IMMUTABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT enum_cmp($1, $2)';
         CREATE OPERATOR = (LEFTARG = colour, RIGHTARG = colour, FUNCTION = same, HASHES);
         CREATE OPERATOR < (LEFTARG = colour, RIGHTARG = colour, FUNCTION = less);
         CREATE OPERATOR CLASS ordered DEFAULT FOR TYPE colour USING btree
         AS OPERATOR 1 <, OPERATOR 3 =, FUNCTION 1 compare(colour, colour);
         CREATE OPERATOR CLASS hashed DEFAULT FOR TYPE colour USING hash AS OPERATOR 1 =, FUNCTION 1 one_hash(colour);
         CREATE TABLE painted AS SELECT id, shuffled, f, (enum_range(NULL::colour))[id % 4] AS c FROM t",
    );
    let sql = "SELECT id, zscore(f) OVER (PARTITION BY c ORDER BY shuffled ROWS 5 PRECEDING) FROM painted";
    for work_mem in ["64kB", "4MB"] {
        db.run(&format!("SET work_mem = '{work_mem}'"));
        assert_same_without_node(&mut db, sql);
        assert!(db.plan(sql).contains("partitioned"));
    }
}

#[test]
fn a_series_of_many_sorted_runs_is_merged_in_order() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE long AS SELECT id, hashint4(id) % 500 AS a, md5(id::text) AS b, hashint4(-id) AS x, id % 3 AS g
                              FROM generate_series(1, 40000) id;
         UPDATE long SET b = b || (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 900) n) WHERE id % 9000 = 0;
         ANALYZE long; SET work_mem = '64kB'",
    );
    for window in [
        "ORDER BY a, b || '' ROWS 3 PRECEDING",
        "ORDER BY a, b ROWS UNBOUNDED PRECEDING",
        "PARTITION BY g ORDER BY a DESC GROUPS 1 PRECEDING",
    ] {
        let sql = format!("SELECT id, zscore(x) OVER ({window}) FROM long");
        assert_same_without_node(&mut db, &sql);
        assert!(db.plan(&sql).contains(NODE));
    }
    assert_no_temporary_files(&mut db);
}

#[test]
fn slices_of_one_series_give_its_scores() {
    let mut db = with_table();
    for (workers, work_mem) in [(0, "64kB"), (3, "64kB"), (2, "4MB")] {
        db.run(&format!("SET max_parallel_workers_per_gather = {workers}; SET work_mem = '{work_mem}'"));
        for order in
            ["id", "shuffled DESC", "stamp NULLS FIRST, id", "stamp DESC NULLS LAST, id", "signed, at", "id ^ 9"]
        {
            for frame in [
                "30 PRECEDING AND 1 PRECEDING",
                "2 PRECEDING AND 70 FOLLOWING EXCLUDE CURRENT ROW",
                "5 FOLLOWING AND 9 FOLLOWING",
                "900 PRECEDING AND CURRENT ROW",
            ] {
                let sql = format!(
                    "SELECT id, modified_zscore(f) OVER (w ROWS BETWEEN {frame}), zscore(n) OVER (w ROWS 40 PRECEDING)
                     FROM t WINDOW w AS (ORDER BY {order})"
                );
                assert_same_without_node(&mut db, &sql);
                assert_eq!(db.plan(&sql).contains(&format!("Parallel {NODE}")), workers > 0, "{sql}");
            }
        }
        // Under any one order of the ties, each row but the last comes just before exactly one other.
        let before =
            "SELECT zscore_median(id) OVER (ORDER BY tied ROWS BETWEEN 1 PRECEDING AND 1 PRECEDING) AS id FROM t";
        assert_eq!(
            db.text(&format!("SELECT count(*), count(id), count(DISTINCT id) FROM ({before}) s")),
            "3000|2999|2999"
        );
    }
}

#[test]
fn a_bound_that_a_score_equals_keeps_its_row() {
    let mut db = Db::create();
    let scored = "SELECT x, zscore(x) OVER () AS z FROM unnest('{1,2,3,NaN}'::float8[]) x";
    for (filter, rows) in [("abs(z) >= 1", "1\n3\nNaN"), ("z <= -1", "1"), ("z >= 0", "2\n3\nNaN"), ("1 < z", "NaN")] {
        let sql = format!("SELECT x FROM ({scored}) s WHERE {filter} ORDER BY x");
        assert!(db.plan(&sql).contains("Early Filter"), "{filter}");
        assert_eq!(db.text(&sql), rows, "{filter}");
    }
    for filter in ["z >= -1.7976931348623157e308", "z <= 1.7976931348623157e308", "z < 'Infinity'", "z >= 'NaN'"] {
        assert_same_without_node(&mut db, &format!("SELECT x FROM ({scored}) s WHERE {filter}"));
    }
}

#[test]
fn a_growing_baseline_does_not_hold_the_peers_of_a_row() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE days AS SELECT n / 30000 AS day, hashint4(n) AS x FROM generate_series(0, 89999) n;
         ANALYZE days; SET zscore.max_frame_memory = '128kB'",
    );
    for frame in ["", "RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"] {
        let sql = format!("SELECT DISTINCT day, (zscore_agg(x) OVER (ORDER BY day {frame})).* FROM days");
        assert_same_without_node(&mut db, &sql);
        assert!(db.plan(&sql).contains(NODE));
    }
}

#[test]
fn an_insert_uses_the_node_and_does_not_score_its_own_rows() {
    let mut db = with_table();
    db.run("CREATE TABLE copy AS SELECT id, f, note FROM t; ANALYZE copy; SET work_mem = '64kB'");
    let insert = "INSERT INTO copy SELECT -id, zscore(f) OVER (), note FROM copy";
    assert!(db.plan(insert).contains(NODE));
    db.run(&format!("{insert}; SET zscore.enable_scan = off"));
    let same = "SELECT count(*), count(*) FILTER (WHERE abs(c.f - z) > 1e-9 AND z <> 'NaN')
                FROM copy c JOIN (SELECT id, zscore(f) OVER () AS z FROM t) s ON s.id = -c.id";
    assert_eq!(db.text(same), "3000|0");
}

#[test]
fn a_large_sort_stays_near_work_mem() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE big AS SELECT n, n % 500 AS few, n % 200000 AS many, random() AS x FROM generate_series(1, 1000000) n;
         ANALYZE big; SET max_parallel_workers_per_gather = 0",
    );
    for window in ["PARTITION BY few ORDER BY n ROWS 48 PRECEDING", "PARTITION BY many", "ORDER BY -n ROWS 9 PRECEDING"]
    {
        let sql = format!("SELECT count(z) FROM (SELECT modified_zscore(x) OVER ({window}) AS z FROM big) s");
        assert!(db.plan(&sql).contains(NODE), "{window}");
        assert!(db.peak_megabytes(&sql) < 16.0, "{window}");
    }
}
