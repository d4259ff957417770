//! The measurement that the tests of memory rest on.

use zscore_tests::Db;

#[test]
fn the_peak_includes_parallel_workers() {
    let mut db = Db::create();
    let leader = db.text("SELECT pg_backend_pid()");
    db.run(&format!(
        "CREATE TABLE t AS SELECT 100 AS megabytes;
         CREATE FUNCTION hold_in_worker(megabytes int) RETURNS bool PARALLEL SAFE LANGUAGE plpgsql AS $$
         DECLARE held text := repeat('x', CASE pg_backend_pid() WHEN {leader} THEN 0 ELSE megabytes << 20 END);
         BEGIN PERFORM pg_sleep(0.3); RETURN held <> ''; END $$;
         SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
         SET parallel_leader_participation = off"
    ));
    let sql = "SELECT FROM t WHERE hold_in_worker(megabytes)";
    assert!(db.plan(sql).contains("Gather"));
    // Other tests may have taken every worker for a moment.
    assert!((0..50).any(|_| db.peak_megabytes(sql) > 100.0));
    db.run("SET max_parallel_workers_per_gather = 0");
    assert!(db.peak_megabytes(sql) < 40.0);
}
