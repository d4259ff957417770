//! Generated queries must give the same rows with the zscore node as without it.

use std::collections::BTreeMap;
use std::io::Write;

use rand::prelude::*;
use zscore_tests::Db;
use zscore_tests::oracle::agrees;
use zscore_tests::samples::{pick, seeded};

use crate::aggregates::FORCE_PARALLEL;
use crate::scan_plans::NODE;
use crate::window_limits::assert_no_temporary_files;

/// Rows must be identifiable by the fields that come before their scores.
#[track_caller]
pub fn assert_same_without_node(db: &mut Db, sql: &str) {
    assert_same(db, sql, |db| db.rows(sql));
}

#[track_caller]
fn assert_same(db: &mut Db, label: &str, fetch: impl Fn(&mut Db) -> Vec<Vec<String>>) {
    let [without, with] = ["off", "on"].map(|state| {
        db.run(&format!("SET zscore.enable_scan = {state}"));
        let mut rows = fetch(db);
        rows.sort();
        rows
    });
    assert_eq!(with.len(), without.len(), "{label}");
    for (with, without) in with.iter().zip(&without) {
        let same = |(a, b): (&String, &String)| {
            a == b || matches!((a.parse(), b.parse()), (Ok(a), Ok(b)) if agrees(Some(a), Some(b)))
        };
        assert!(with.iter().zip(without).all(same), "{with:?} with the node, {without:?} without: {label}");
    }
}

/// Makes the collation `any_case`, which ignores letter case if the server can.
pub fn create_collation(db: &mut Db) {
    // From PostgreSQL 16 one ICU collation is listed even without ICU.
    if db.text("SELECT count(*) > 1 FROM pg_collation WHERE collprovider = 'i'") == "t" {
        db.run(
            "CREATE COLLATION any_case (provider = icu, locale = 'und@colStrength=secondary', deterministic = false)",
        );
    } else {
        // Written past the test runner, which hides what a passing test prints.
        std::io::stderr().write_all(b"NOT RUN: the case-insensitive keys, because this server has no ICU\n").unwrap();
        db.run("CREATE COLLATION any_case FROM \"C\"");
    }
}

const TABLES: &str = "
    CREATE TABLE t AS
    SELECT id, nullif(id % 6, 5) AS g, id / 3 AS many, (ARRAY['ab', 'AB', 'c', NULL])[id % 4 + 1] COLLATE any_case AS name,
           CASE id % 50 WHEN 0 THEN NULL WHEN 1 THEN 'NaN' ELSE hashint4(id) / 1e5::float8 END AS f,
           (hashint4(id) % 9)::int2 / 7 AS s, id * id AS i, 9007199254740000 + id % 11 AS b, (id % 97 / 7.0)::real AS r,
           hashint4(-id) / 100.0 AS n, id % 13 * interval '1.5 hours' AS v, repeat('w', id % 200) AS note
    FROM generate_series(1, 2000) id;
    CREATE INDEX ON t (id);
    CREATE TABLE parted (LIKE t) PARTITION BY RANGE (id);
    CREATE TABLE part_1 PARTITION OF parted FOR VALUES FROM (0) TO (1000);
    CREATE TABLE part_2 PARTITION OF parted FOR VALUES FROM (1000) TO (5000);
    INSERT INTO parted TABLE t;
    CREATE TABLE secured AS TABLE t;
    ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
    CREATE POLICY some_rows ON secured USING (id % 3 < current_setting('app.visible')::int);
    -- A nested loop would start workers on this table for every outer row.
    CREATE TABLE kinds WITH (parallel_workers = 0) AS SELECT k, 'kind ' || k AS label FROM generate_series(0, 3) k;
    CREATE FUNCTION chancy(id int) RETURNS bool PARALLEL SAFE LANGUAGE plpgsql AS $$ BEGIN RETURN id % 7 > 0; END $$;
    ANALYZE;
    -- The planner must be surprised by this column.
    ALTER TABLE t ALTER many SET (n_distinct = 2); ANALYZE t;
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC; SET app.visible = 2";

fn query(rng: &mut StdRng) -> String {
    let source = pick(
        rng,
        &[
            "t",
            "t",
            "t",
            "parted t",
            "secured t",
            "t JOIN kinds ON k = g",
            "t LEFT JOIN (SELECT k, 1 AS one FROM kinds) s ON k = g AND one > 0",
            "(SELECT * FROM t ORDER BY id LIMIT 1500) t",
            "(TABLE t UNION ALL SELECT * FROM parted WHERE false) t",
            "(SELECT *, zscore(f) OVER () AS inner_z FROM t) t",
        ],
    );
    let filter = pick(
        rng,
        &[
            "true",
            "true",
            "id < 400",
            "chancy(id)",
            "id > (SELECT max(k) FROM kinds)",
            "false",
            "id = 8",
            "g IN (SELECT k FROM kinds)",
        ],
    );
    let window = pick(
        rng,
        &[
            "",
            "",
            "PARTITION BY g",
            "PARTITION BY name",
            "PARTITION BY many",
            "PARTITION BY g, note = ''",
            "PARTITION BY many, name",
            "PARTITION BY id",
            "PARTITION BY id / 4, name",
        ],
    );
    let scores: Vec<_> = (0..rng.random_range(1..4))
        .map(|_| {
            let x = pick(rng, &["f", "s", "i", "b", "r", "n", "v", "f * 2 + i", "1"]);
            let call = pick(
                rng,
                &["zscore(#)", "modified_zscore(#)", "zscore(#, true, 4)", "modified_zscore(#, min_spread => 2)"],
            );
            format!("{} OVER w{}", call.replace('#', x), pick(rng, &["", "", " * id"]))
        })
        .collect();
    let passed = pick(rng, &["", "note, name, n,", "t,"]);
    // Wide rows from a plain scan are the ones that are scanned twice.
    let is_wide = rng.random_bool(0.3);
    let (source, filter, passed) =
        if is_wide { (pick(rng, &["t", "t", "parted t"]), "id <> 9", "t, note,") } else { (source, filter, passed) };
    let window = if is_wide && rng.random_bool(0.4) { "PARTITION BY many" } else { window };
    let side = pick(rng, &["both", "high", "low"]);
    let scored = |filter: &str| {
        format!("SELECT id, {passed} {} AS z FROM {source} WHERE {filter} WINDOW w AS ({window})", scores.join(", "))
    };
    match if is_wide { rng.random_range(6..9) } else { rng.random_range(0..9) } {
        0 => format!("SELECT count(*), count(z), max(id) FROM ({}) s WHERE NOT is_outlier(z, 1.2345)", scored(filter)),
        1 => format!(
            "SELECT o, s.id, s.z FROM generate_series(2, 4) o, LATERAL ({}) s",
            scored(&format!("{filter} AND id % o = 0"))
        ),
        2 => format!(
            "SELECT o, s.* FROM generate_series(1, 3) o LEFT JOIN (SELECT count(z) c FROM ({}) s) s ON c >= o",
            scored(filter)
        ),
        3 => format!("{} ORDER BY id DESC LIMIT 40", scored(filter)),
        4 => format!(
            "SELECT many, zscore(sum(i)) OVER (), modified_zscore(count(f)) OVER () FROM {source} WHERE {filter} GROUP BY many"
        ),
        5 => format!("SELECT id, z FROM ({0}) a UNION ALL SELECT -id, z FROM ({0}) b", scored(filter)),
        6 => format!("SELECT * FROM ({}) s WHERE is_outlier(z, 1.2345, '{side}')", scored(filter)),
        _ => scored(filter),
    }
}

#[test]
fn generated_queries_do_not_depend_on_the_node() {
    let mut db = Db::create();
    create_collation(&mut db);
    let role = db.create_role("reader");
    db.run(&format!("{TABLES}; SET ROLE {role}; {FORCE_PARALLEL}; SET enable_material = off; SET jit = off"));
    let (mut seen, mut early_filters) = (BTreeMap::new(), 0);
    for case in 0..240 {
        let mut rng = seeded(case);
        let settings = format!(
            "SET max_parallel_workers_per_gather = {}; SET work_mem = '{}'; SET parallel_leader_participation = {}",
            rng.random_range(0..=4),
            pick(&mut rng, &["64kB", "64kB", "4MB"]),
            rng.random_bool(0.7)
        );
        db.run(&settings);
        let sql = query(&mut rng);
        let label = format!("{settings}; {sql}");
        if rng.random_bool(0.1) {
            let cursor = format!(
                "BEGIN; DECLARE c SCROLL CURSOR FOR {sql}; MOVE 5 IN c; MOVE BACKWARD ALL IN c; FETCH ALL FROM c; COMMIT"
            );
            assert_same(&mut db, &label, |db| db.rows(&cursor));
        } else {
            assert_same(&mut db, &label, |db| db.rows(&sql));
        }
        let plan = db.text(&format!("EXPLAIN (ANALYZE, VERBOSE) {sql}"));
        if plan.contains(NODE) {
            let traits = ["Parallel Custom", "second scan", "too many to hash", "presorted"];
            *seen.entry(traits.map(|line| plan.contains(line))).or_insert(0) += 1;
            early_filters += u32::from(plan.contains("Early Filter"));
        }
    }
    // Each mix of the first three traits, and the fourth alone.
    assert!(seen.len() >= 9 && seen.values().sum::<u32>() > 120, "the queries miss part of the node: {seen:?}");
    assert!(early_filters >= 10, "only {early_filters} queries filter early");
    db.run("RESET ROLE");
    assert_no_temporary_files(&mut db);
}
