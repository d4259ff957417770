//! The files that parallel plans share, when a query's error is caught.

use zscore_tests::Db;

use crate::aggregates::FORCE_PARALLEL;
use crate::window_limits::assert_no_temporary_files;

/// `shared_files()` counts this connection's files, and `attempt(sql)` swallows a division by zero.
fn with_rows() -> Db {
    let mut db = Db::create();
    db.run(&format!(
        "CREATE TABLE t AS SELECT id, id % 3 AS g, id::float8 AS x FROM generate_series(1, 60000) id;
         ANALYZE t;
         CREATE FUNCTION shared_files() RETURNS bigint LANGUAGE sql PARALLEL RESTRICTED AS $$
             SELECT count(*) FROM pg_ls_dir('base/pgsql_tmp/pgsql_tmp' || pg_backend_pid() || '.zscore', true, false) $$;
         CREATE FUNCTION fail_with_files(value float8) RETURNS float8 LANGUAGE plpgsql PARALLEL RESTRICTED AS $$
             BEGIN ASSERT shared_files() > 0; RETURN value / 0; END $$;
         CREATE FUNCTION attempt(sql text) RETURNS bool LANGUAGE plpgsql PARALLEL RESTRICTED AS $$
             BEGIN EXECUTE sql; RETURN false; EXCEPTION WHEN division_by_zero THEN RETURN true; END $$;
         {FORCE_PARALLEL}; SET work_mem = '64kB'"
    ));
    db
}

const FAILING_AGGREGATE: &str = "SELECT fail_with_files(m) FROM (SELECT zscore_median(x) m FROM t OFFSET 0) s";
const FAILING_NODE: &str = "SELECT fail_with_files(z) FROM (SELECT modified_zscore(x) OVER () z FROM t) s";

#[test]
fn a_caught_error_leaves_no_files() {
    let mut db = with_rows();
    for (workers, leader_participates, sql) in [
        (8, "on", FAILING_AGGREGATE),
        (8, "off", FAILING_AGGREGATE),
        (0, "on", FAILING_AGGREGATE),
        (8, "on", FAILING_NODE),
        (8, "off", FAILING_NODE),
        (0, "on", FAILING_NODE),
    ] {
        db.run(&format!(
            "BEGIN; SET max_parallel_workers = {workers}; SET parallel_leader_participation = {leader_participates}"
        ));
        assert_eq!(db.text(&format!("SELECT attempt('{sql}')")), "t");
        assert_eq!(db.text("SELECT shared_files()"), "0", "{workers} workers: {sql}");

        db.run("SAVEPOINT before");
        db.assert_error(sql, "22012", &[]);
        assert_eq!(db.text("ROLLBACK TO before; SELECT shared_files()"), "0", "{workers} workers: {sql}");
        db.run("COMMIT");
        assert_no_temporary_files(&mut db);
    }
}

#[test]
fn a_suspended_query_keeps_its_files() {
    let mut db = with_rows();
    // Fetching a few rows at a time runs a parallel plan without workers.
    let mut transaction = db.client.transaction().unwrap();
    let portal = transaction.bind("SELECT zscore_median(x) FROM t GROUP BY g ORDER BY g", &[]).unwrap();
    let mut file_counts = Vec::new();
    for median in [30001.5, 29999.5, 30000.5] {
        // The files are made in a subtransaction that aborts, and are not its own.
        transaction.batch_execute("SAVEPOINT before").unwrap();
        assert_eq!(transaction.query_portal(&portal, 1).unwrap()[0].get::<_, f64>(0), median);
        transaction.batch_execute("ROLLBACK TO before").unwrap();
        file_counts.push(transaction.query_one("SELECT shared_files()", &[]).unwrap().get::<_, i64>(0));
        transaction.execute("SELECT attempt($1)", &[&FAILING_AGGREGATE]).unwrap();
        file_counts.push(transaction.query_one("SELECT shared_files()", &[]).unwrap().get::<_, i64>(0));
    }
    assert!(file_counts[0] > 0 && file_counts[0] == file_counts[1], "{file_counts:?}");
    transaction.commit().unwrap();
    assert_no_temporary_files(&mut db);
}

#[test]
fn a_running_query_keeps_its_files() {
    let mut db = with_rows();
    let sql = "SELECT m, shared_files(), attempt('SELECT 1 / 0'), shared_files()
               FROM (SELECT zscore_median(x) m FROM t OFFSET 0) s";
    if db.major_version() < 17 {
        // No subtransaction can start while there are workers.
        return db.assert_error(sql, "25000", &[]);
    }
    let row = db.rows(sql).remove(0);
    assert!(row[0] == "30000.5" && row[1] != "0" && row[2] == "t" && row[3] == row[1], "{row:?}");
    assert_no_temporary_files(&mut db);
}
