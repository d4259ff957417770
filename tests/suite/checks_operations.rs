//! Checks among their neighbours: locks, commits, status and notifications.

use std::time::Duration;

use postgres::fallible_iterator::FallibleIterator;
use zscore_tests::{Cluster, Db};

use crate::checks::{night, with_check};

/// The tables `a`, `b` and `c`, each with a check of its name.
const THREE_CHECKS: &str = "
    CREATE TABLE a AS SELECT now() - n * interval '1 hour' AS at FROM generate_series(1, 2400) n;
    CREATE TABLE b AS TABLE a; CREATE TABLE c AS TABLE a; SELECT zscore_init();
    SELECT zscore_add_check(name, name::regclass, 'at') FROM unnest('{a,b,c}'::text[]) name";

const STATUSES: &str = "SELECT string_agg(status, ' ') FROM zscore_status()";
const IS_WAITING: &str = "SELECT count(*) > 0 FROM pg_locks WHERE relation = 'b'::regclass AND NOT granted
                          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

/// Also a connection that holds a lock on `b`.
fn three_checks_with_one_locked() -> (Db, Db) {
    let mut db = Db::create();
    db.run(THREE_CHECKS);
    let mut locker = db.reconnect();
    locker.run("BEGIN; LOCK b");
    (db, locker)
}

#[test]
fn partitions_of_many_sources_do_not_fill_the_lock_table() {
    let cluster = Cluster::start(&["max_locks_per_transaction = 10", "max_connections = 10", "fsync = off"]);
    let mut db = cluster.connect();
    db.run("CREATE EXTENSION zscore; SELECT zscore_init()");
    for table in 0..12 {
        db.run(&format!(
            "CREATE TABLE p{table} (at date) PARTITION BY RANGE (at);
             DO $$ BEGIN FOR d IN 1..150 LOOP
                 EXECUTE format('CREATE TABLE p{table}_%s PARTITION OF p{table} FOR VALUES FROM (%L) TO (%L)',
                                d, current_date - d, current_date - d + 1);
             END LOOP; END $$;
             INSERT INTO p{table} SELECT current_date - d FROM generate_series(1, 150) d, generate_series(1, 6)"
        ));
    }
    let held = "SELECT count(*) FROM pg_locks JOIN pg_class c ON c.oid = relation WHERE relname ~";
    db.run("BEGIN; SELECT zscore_add_check('p' || n, ('p' || n)::regclass, 'at') FROM generate_series(0, 11) n");
    assert_eq!(db.text(&format!("{held} '^p[0-9]+_'; COMMIT")), "0");
    assert_eq!(db.text("BEGIN; SELECT status, count(*) FROM zscore_run_checks() GROUP BY 1"), "ok|12");
    assert_eq!(db.text(&format!("{held} '^p[0-9]'")), "0");
    assert_eq!(db.text(&format!("{held} '^zscore_(points|runs)$' AND mode = 'RowExclusiveLock'")), "2");
}

#[test]
fn a_run_keeps_the_callers_own_locks_and_those_of_a_source_that_writes() {
    let mut db = Db::create();
    db.run(&format!(
        "{THREE_CHECKS}; CREATE TABLE log (at timestamptz);
         CREATE FUNCTION logged() RETURNS bool LANGUAGE sql AS 'INSERT INTO public.log VALUES (now()) RETURNING true';
         CREATE VIEW v AS SELECT * FROM c WHERE (SELECT logged()); SELECT zscore_add_check('v', 'v', 'at')"
    ));
    db.run("BEGIN; SELECT count(*) FROM a; SELECT zscore_run_checks()");
    let held = "SELECT DISTINCT relation::regclass::text FROM pg_locks
                WHERE pid = pg_backend_pid() AND relation = ANY ('{a,b,log}'::regclass[]) ORDER BY 1";
    assert_eq!(db.text(held), "a\nlog");
}

#[test]
fn a_locked_source_costs_only_its_own_check() {
    let (mut db, mut locker) = three_checks_with_one_locked();
    for settings in [
        "",
        "SET zscore.lock_timeout = '1h'; SET lock_timeout = '50ms'",
        "SET zscore.lock_timeout = '50ms'; SET lock_timeout = '1h'",
    ] {
        let sql = format!(
            "SET statement_timeout = '1min'; {settings}; SELECT string_agg(status, ' ') FROM zscore_run_checks()"
        );
        assert_eq!(db.text(&sql), "ok error ok");
        assert!(db.text("SELECT message FROM zscore_status() WHERE check_name = 'b'").contains("lock timeout"));
    }
    assert_eq!(db.text("SHOW lock_timeout"), "1h");

    // While the run waits, the source before is free, and the one that it waits for can be rebuilt.
    let run = std::thread::spawn(move || {
        db.text("SET zscore.lock_timeout = 0; SELECT string_agg(status, ' ') FROM zscore_run_checks()")
    });
    locker.wait_for(IS_WAITING);
    locker.run("LOCK a NOWAIT; DROP TABLE b; CREATE TABLE b AS TABLE c; COMMIT");
    assert_eq!(run.join().unwrap(), "ok ok ok");
}

#[test]
fn the_procedure_keeps_finished_work_and_next_starts_with_the_rest() {
    let (mut db, mut locker) = three_checks_with_one_locked();
    let backend = db.text("SET zscore.lock_timeout = 0; SELECT pg_backend_pid()");
    let run = std::thread::spawn(move || {
        db.assert_error("CALL zscore_run()", "57014", &[]);
        db
    });
    locker.wait_for(IS_WAITING);
    assert_eq!(locker.text(STATUSES), "ok pending pending");
    locker.run(&format!(
        "SELECT FROM zscore_checks WHERE name <> 'b' FOR UPDATE NOWAIT; SELECT pg_cancel_backend({backend})"
    ));
    let mut db = run.join().unwrap();
    locker.run("COMMIT");
    db.run("CALL zscore_run()");
    let sql = "SELECT string_agg(check_name, '' ORDER BY id), count(DISTINCT ran_at) FROM zscore_runs";
    assert_eq!(db.text(sql), "abca|4");
}

#[test]
fn the_procedure_skips_a_check_that_is_dropped_meanwhile() {
    let (mut db, mut locker) = three_checks_with_one_locked();
    db.run("SET zscore.lock_timeout = 0");
    let run = std::thread::spawn(move || db.run("CALL zscore_run()"));
    locker.wait_for(IS_WAITING);
    locker.run("SELECT zscore_drop_check('c'); COMMIT");
    run.join().unwrap();
    assert_eq!(locker.text(STATUSES), "ok ok");
}

#[test]
fn the_procedure_works_wherever_a_commit_is_allowed() {
    let mut db = Db::create();
    db.run(THREE_CHECKS);
    db.run("DO $$ BEGIN FOR n IN 1..2 LOOP CALL zscore_run(ARRAY['a', 'b']); END LOOP; END $$");
    db.run("SET default_transaction_isolation = serializable");
    db.client.execute("CALL zscore_run($1)", &[&vec!["c"]]).unwrap();
    assert_eq!(db.text("SELECT count(*) FROM zscore_runs"), "5");
    db.assert_error("CALL zscore_run('{a,nope}')", "42704", &["nope"]);
    db.assert_error("CALL zscore_run(as_of => NULL)", "22023", &["as_of"]);
    db.assert_error("SELECT 1; CALL zscore_run()", "2D000", &["zscore_run_checks"]);
    db.assert_error("DO $$ BEGIN CALL zscore_run(); EXCEPTION WHEN division_by_zero THEN END $$", "2D000", &[]);
}

#[test]
fn pg_cron_calls_the_procedure_in_another_database() {
    for uses_workers in ["on", "off"] {
        let workers = format!("cron.use_background_workers = {uses_workers}");
        let cluster = Cluster::create(&["shared_preload_libraries = 'pg_cron'", &workers]);
        cluster.configure(&format!("cron.host = '{}'", cluster.host()));
        cluster.run("start", &[]);
        let mut admin = cluster.connect();
        admin.run("CREATE EXTENSION pg_cron; CREATE ROLE keeper LOGIN");
        admin.run("CREATE DATABASE shop OWNER keeper");
        let mut keeper = Db::connect(cluster.host(), "shop", "keeper");
        keeper.run(&format!("CREATE EXTENSION zscore; {THREE_CHECKS}"));
        admin.run("SELECT cron.schedule_in_database('zscore', '* * * * *', 'CALL zscore_run()', 'shop', 'keeper')");
        admin.wait_for("SELECT count(*) > 0 FROM cron.job_run_details WHERE status IN ('succeeded', 'failed')");
        assert_eq!(admin.text("SELECT status, return_message FROM cron.job_run_details LIMIT 1"), "succeeded|CALL");
        assert_eq!(keeper.text(STATUSES), "ok ok ok");
    }
}

#[test]
fn each_change_of_status_is_reported_and_announced_once() {
    let mut db = with_check();
    let mut listener = db.reconnect();
    listener.run("LISTEN zscore_status");
    let status = "SELECT status, last_run_at IS NOT NULL, open_incidents, series, warming_up, message IS NOT NULL
                  FROM zscore_status()";
    assert_eq!(db.text(status), "pending|f|0|NULL|NULL|f");
    for (step, expected) in [
        (night(99), "ok|t|0|1|0|f"),
        (format!("INSERT INTO orders VALUES (day(99), 'FR'); {}", night(100)), "ok|t|0|2|1|f"),
        (night(50), "ok|t|0|2|1|t"),
        (format!("ALTER TABLE orders RENAME TO gone; {}", night(100)), "error|t|0|2|1|t"),
        (night(100), "error|t|0|2|1|t"),
        (format!("ALTER TABLE gone RENAME TO orders; {}", night(100)), "ok|t|0|2|1|f"),
        (night(101), "alert|t|1|2|1|t"),
        (night(102), "alert|t|1|2|1|t"),
        ("SELECT zscore_dismiss(1)".into(), "ok|t|0|2|1|f"),
        ("SELECT zscore_accept(1)".into(), "ok|t|0|2|1|f"),
    ] {
        db.run(&step);
        assert_eq!(db.text(status), expected, "after {step}");
    }
    listener.run("SELECT 1");
    let mut notifications = listener.client.notifications();
    let heard: Vec<_> = notifications
        .timeout_iter(Duration::from_millis(200))
        .map(|heard| Ok(heard.payload().to_owned()))
        .collect()
        .unwrap();
    let expected = ["ok", "error", "ok", "alert", "ok"]
        .map(|status| format!(r#"{{"schema" : "public", "check" : "volume", "status" : "{status}"}}"#));
    assert_eq!(heard, expected);
    assert_eq!(db.text("SELECT DISTINCT series, warming_up FROM zscore_runs WHERE status = 'error'"), "NULL|NULL");
}

#[test]
fn an_answer_is_signed_and_outlives_later_runs() {
    let mut db = with_check();
    db.run(&night(101));
    let signature = "SELECT state, answered_by = current_user, answered_at >= recorded_at, note FROM zscore_incidents";
    assert_eq!(db.text(signature), "open|NULL|NULL|NULL");
    db.run(&format!("SELECT zscore_dismiss(1, 'it''s @. known'); {}", night(102)));
    assert_eq!(db.text(signature), "dismissed|t|t|it's @. known");
}

#[test]
fn an_alert_names_its_subject_and_prints_counts_whole() {
    let mut db = with_check();
    db.run(&night(101));
    let at = "at 2024-04-10 00:00:00+00";
    for (subject, numbers, expected) in [
        (
            "'count', NULL, NULL, 'and 9 other groups'",
            "2e15, 70.5, 1234567.9",
            format!("count was 2000000000000000 {at}, expected 71 to 1234567, and 9 other groups"),
        ),
        ("'duplicates', 'id', NULL, NULL", "3, -0.2, 0.7", format!("duplicates of id was 3 {at}, expected 0 to 0")),
        (
            "'null_rate', 'amount', NULL, NULL",
            "0.5, 0, 0.125",
            format!("null_rate of amount was 0.5 {at}, expected 0 to 0.125"),
        ),
        ("'new_value', 'country', 'N/A', NULL", "7, 0, 0", format!("new_value of country 'N/A' {at}: why")),
    ] {
        db.run(&format!(
            "UPDATE zscore_incidents SET (metric, column_name, category, detail) = ({subject}),
                                         (value, low, high) = ({numbers}), group_key = '{{}}', reason = 'why'"
        ));
        let expected = format!("check \"volume\": {expected} (incident 1)");
        assert_eq!(db.error("SELECT zscore_assert_checks()").message(), expected);
        assert_eq!(db.text("SELECT message FROM zscore_status()"), expected);
    }
}

#[test]
fn a_run_reads_rows_in_proportion_to_its_checks() {
    let rows_read = [40, 160].map(|checks| {
        let mut db = Db::create();
        db.run(&format!(
            "CREATE TABLE t AS SELECT date '2025-01-01' + d AS at FROM generate_series(0, 39) d, generate_series(1, 50);
             SELECT zscore_init(); SELECT zscore_add_check('c' || n, 't', 'at') FROM generate_series(1, {checks}) n;
             SELECT zscore_run_checks(as_of => '2025-02-11'); SET enable_seqscan = off"
        ));
        let read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname LIKE 'zscore%'";
        let before = db.float(&format!("BEGIN; {read}"));
        db.run("SELECT zscore_run_checks(as_of => '2025-02-12'); SELECT zscore_status()");
        db.float(read) - before
    });
    assert!(rows_read[0] > 0.0 && rows_read[1] < 5.0 * rows_read[0], "{rows_read:?}");
}
