//! Memory, temporary files and cancelling in the window functions.

use std::time::{Duration, Instant};

use zscore_tests::Db;

/// Rows that need no table and no memory of their own.
pub fn generated(rows: u32) -> String {
    format!("(SELECT id, hashint4(id)::float8 AS x FROM (SELECT generate_series(1, {rows}) AS id) s) t")
}

/// Asserts that a statement timeout stops `sql`, which would otherwise run for minutes.
#[track_caller]
pub fn assert_cancels(db: &mut Db, sql: &str) {
    let start = Instant::now();
    db.assert_error(&format!("SET LOCAL statement_timeout = 300; {sql}"), "57014", &[]);
    assert!(start.elapsed() < Duration::from_secs(10), "slow to cancel: {sql}");
    assert_no_temporary_files(db);
}

#[track_caller]
pub fn assert_no_temporary_files(db: &mut Db) {
    let sql = "SELECT name FROM pg_ls_dir('base/pgsql_tmp', true, false) name
               WHERE name LIKE 'pgsql_tmp' || pg_backend_pid() || '.%'";
    assert_eq!(db.text(sql), "");
}

#[test]
fn ten_million_rows_in_one_partition_take_under_40_mb() {
    let mut db = Db::create();
    let sql = format!(
        "SELECT max(a), max(b) FROM (SELECT zscore(x) OVER w a, modified_zscore(x) OVER w b, row_number() OVER w n
                                     FROM {} WINDOW w AS ()) s WHERE n % 2 = 0",
        generated(10_000_000)
    );
    let peak = db.peak_megabytes(&sql);
    assert!(peak < 40.0, "{peak} MB");
    assert_no_temporary_files(&mut db);
}

#[test]
fn a_moving_frame_holds_only_its_frame() {
    let mut db = Db::create();
    db.run("SET zscore.max_frame_memory = '256kB'");
    for (function, frame) in [
        ("zscore", "1000 PRECEDING"),
        ("modified_zscore", "1000 PRECEDING"),
        ("zscore", "UNBOUNDED PRECEDING"),
        ("modified_zscore", "BETWEEN 500 PRECEDING AND 500 FOLLOWING EXCLUDE CURRENT ROW"),
    ] {
        let sql = format!(
            "SELECT count(z) FROM (SELECT {function}(x + id * 1e7) OVER (ROWS {frame}) z FROM {}) s",
            generated(500_000)
        );
        // PostgreSQL's own copy of the rows would need a file if we held it back.
        assert!(db.float(&format!("SET LOCAL temp_file_limit = 0; {sql}")) >= 499_999.0);
    }
}

#[test]
fn a_mean_over_a_frame_that_only_grows_keeps_no_rows() {
    let mut db = Db::create();
    db.run("SET zscore.max_frame_memory = '64kB'");
    // PostgreSQL uses the sliding form of an aggregate for the last of these, and in older releases for all.
    for frame in ["", "ROWS UNBOUNDED PRECEDING", "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"] {
        let sql = format!(
            "SELECT max((b).center) FROM (SELECT zscore_agg(id) OVER ({frame}) b FROM {}) s",
            generated(20_000)
        );
        assert_eq!(db.text(&sql), "10000.5");
    }
}

#[test]
fn the_largest_offsets_reach_the_end_of_the_partition() {
    let mut db = Db::create();
    for exclusion in ["NO OTHERS", "TIES"] {
        let [huge, unbounded] = ["9223372036854775806", "UNBOUNDED"].map(|end| {
            let window = format!("ORDER BY id ROWS BETWEEN 1 PRECEDING AND {end} FOLLOWING EXCLUDE {exclusion}");
            db.text(&format!("SELECT modified_zscore(x) OVER ({window}) FROM {}", generated(9)))
        });
        assert_eq!(huge, unbounded);
    }
}

#[test]
fn a_frame_past_the_limit_is_refused() {
    let mut db = Db::create();
    assert_eq!(db.text("SELECT zscore(1, 0, 1); SHOW zscore.max_frame_memory"), "1\n1GB");
    db.run("SET zscore.max_frame_memory = '1MB'");
    for score in ["zscore(x) OVER (ROWS 100000 PRECEDING)", "modified_zscore(x) OVER (ROWS UNBOUNDED PRECEDING)"] {
        let sql = format!("SELECT count(z) FROM (SELECT {score} z FROM {}) s", generated(200_000));
        db.assert_error(&sql, "53400", &["zscore.max_frame_memory", "1024 kB"]);
    }
}

#[test]
fn long_windows_can_be_cancelled() {
    let mut db = Db::create();
    db.run("SET zscore.enable_scan = off");
    for function in ["zscore", "modified_zscore"] {
        for frame in ["", "ROWS 1000 PRECEDING", "ROWS BETWEEN CURRENT ROW AND 1000000000 FOLLOWING"] {
            let sql = format!(
                "SELECT max(z) FROM (SELECT {function}(x) OVER ({frame}) z FROM {}) s",
                generated(2_000_000_000)
            );
            assert_cancels(&mut db, &sql);
        }
    }
}

#[test]
fn a_cursor_that_fails_in_a_savepoint_closes_its_file_once() {
    let mut db = Db::create();
    let sql =
        format!("SELECT 1 / (id - 50), modified_zscore(x) OVER (), row_number() OVER () FROM {}", generated(50_000));
    db.run(&format!("SET work_mem = '64kB'; BEGIN; DECLARE c CURSOR FOR {sql}; FETCH 1 FROM c; SAVEPOINT s"));
    db.assert_error("FETCH ALL FROM c", "22012", &[]);
    // This cursor's files reuse the descriptors of the failed one.
    db.run(&format!("ROLLBACK TO s; DECLARE d CURSOR FOR {}; FETCH 1 FROM d; CLOSE c", sql.replace("- 50", "+ 1")));
    assert_eq!(db.rows("FETCH ALL FROM d; COMMIT").len(), 49_999);
    assert_no_temporary_files(&mut db);
}
