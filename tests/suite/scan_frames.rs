//! Moving frames and many groups on the plan node, against PostgreSQL's window node.

use rand::prelude::*;
use zscore_tests::Db;
use zscore_tests::samples::{pick, seeded};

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
    let (key, mode, offsets) = match rng.random_range(0..4) {
        0 => (pick(rng, &["id", "shuffled", "at"]), "ROWS", pick(rng, &counts)),
        1 => (pick(rng, &["tied", "stamp", "day"]), "GROUPS", pick(rng, &counts)),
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
    let mut score = || format!("{}({})", pick(rng, &["zscore", "modified_zscore"]), pick(rng, &["f", "n", "s"]));
    let (z, other) = (score(), score());
    let others = match rng.random_range(0..6) {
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
    for case in 0..300 {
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
        stacked += u32::from(plan.matches(NODE).count() > 1);
        seen.iter_mut().zip(traits).for_each(|(count, line)| *count += u32::from(plan.contains(line)));
    }
    assert!(seen.iter().all(|&count| count >= 40), "the queries miss part of the node: {seen:?}");
    assert!(stacked >= 30, "only {stacked} queries have several nodes");
    assert_no_temporary_files(&mut db);
}

#[test]
fn frames_that_the_node_does_not_understand_are_left_to_the_window_node() {
    let mut db = with_table();
    for window in [
        "ORDER BY note",
        "PARTITION BY g ROWS 3 PRECEDING",
        "ORDER BY f RANGE 1.5 PRECEDING",
        "ORDER BY day, id ROWS 3 PRECEDING",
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
fn a_bound_that_a_score_equals_keeps_its_row() {
    let mut db = Db::create();
    let scored = "SELECT x, zscore(x) OVER () AS z FROM unnest('{1,2,3,NaN}'::float8[]) x";
    for (filter, rows) in [("abs(z) >= 1", "1\n3\nNaN"), ("z <= -1", "1"), ("z >= 0", "2\n3\nNaN"), ("1 < z", "NaN")] {
        let sql = format!("SELECT x FROM ({scored}) s WHERE {filter} ORDER BY x");
        assert!(db.plan(&sql).contains("Early Filter"), "{filter}");
        assert_eq!(db.text(&sql), rows, "{filter}");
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
