//! Saved checks with real schedulers and listeners, and with things going wrong around them.

use std::process::Command;
use std::time::Duration;

use postgres::fallible_iterator::FallibleIterator;
use zscore_tests::{Cluster, Db};

use crate::checks::{ADD_VOLUME, INCIDENTS, ORDERS, night, with_check};

/// A second check, whose source waits for advisory lock 1. It runs after `volume` has recorded its incident.
const WAITING_CHECK: &str = "
    CREATE VIEW waiting AS SELECT * FROM orders WHERE (SELECT pg_advisory_xact_lock_shared(1)) IS NOT NULL;
    SELECT zscore_add_check('waiting', 'waiting', 'at')";
const IS_WAITING: &str =
    "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
const TOTALS: &str = "SELECT count(*), (SELECT count(*) FROM zscore_runs) FROM zscore_incidents";

#[test]
fn pg_cron_runs_a_job_that_its_owner_set_up_in_four_statements() {
    let cluster = Cluster::start(&[
        "shared_preload_libraries = 'pg_cron'",
        "cron.database_name = 'shop'",
        "cron.use_background_workers = on",
    ]);
    cluster.connect().run("CREATE ROLE keeper LOGIN");
    cluster.connect().run("CREATE DATABASE shop OWNER keeper");
    let mut admin = Db::connect(cluster.host(), "shop", "postgres");
    admin.run("CREATE EXTENSION pg_cron; GRANT USAGE ON SCHEMA cron TO keeper");
    let mut keeper = admin.connect_as("keeper");
    keeper.run(&format!(
        "{ORDERS}; CALL add_orders(current_date - day(60)::date, current_date - day(2)::date, 'DE', 200)"
    ));

    for statement in [
        "CREATE EXTENSION zscore",
        "SELECT zscore_init()",
        ADD_VOLUME,
        "SELECT cron.schedule('* * * * *', 'SELECT zscore_run_checks()')",
    ] {
        keeper.run(statement);
    }
    keeper.wait_for("SELECT count(*) > 0 FROM zscore_runs");
    assert_eq!(keeper.text("SELECT status, new_incidents FROM zscore_runs ORDER BY id LIMIT 1"), "alert|1");
}

#[test]
fn psql_exits_non_zero_and_names_the_incident() {
    let mut db = with_check();
    let job = |db: &Db, number| {
        db.program("psql")
            .args(["-X", "-q", "-c", &night(number), "-c", "SELECT zscore_assert_checks('25 hours')"])
            .output()
            .unwrap()
    };
    assert_eq!(job(&db, 100).status.code(), Some(0));
    let failed = job(&db, 101);
    let message = String::from_utf8(failed.stderr).unwrap();
    assert_eq!(failed.status.code(), Some(1));
    let range = db.text("SELECT ceil(low) FROM zscore_incidents");
    let expected = format!(
        "check \"volume\": count for {{\"country\": \"DE\"}} was 0 at 2024-04-10 00:00:00+00, expected {range}"
    );
    assert!(message.contains(&expected) && message.contains("(incident 1)"), "{message}");
}

#[test]
fn a_listener_hears_each_incident_once_and_none_of_its_data() {
    let mut db = with_check();
    let mut listener = db.reconnect();
    listener.run("LISTEN zscore");
    for number in 100..105 {
        db.run(&night(number));
    }
    db.run("NOTIFY zscore, 'end'");
    let mut notifications = listener.client.notifications();
    let heard: Vec<_> = notifications
        .timeout_iter(Duration::from_secs(60))
        .take(2)
        .map(|n| Ok(n.payload().to_owned()))
        .collect()
        .unwrap();
    let payload: serde_json::Value = serde_json::from_str(&heard[0]).unwrap();
    assert_eq!(
        (payload, heard[1].as_str()),
        (serde_json::json!({"schema": "public", "check": "volume", "incident_id": 1}), "end")
    );
}

#[test]
fn overlapping_runners_record_once() {
    let mut db = with_check();
    db.run(&format!("{WAITING_CHECK}; SELECT pg_advisory_lock(1)"));
    let [mut first, mut second] = [db.reconnect(), db.reconnect()];
    let outcomes = std::thread::scope(|scope| {
        let first = scope.spawn(|| first.text(&night(101)));
        db.wait_for(IS_WAITING);
        let second = scope.spawn(|| second.text(&night(101)));
        db.wait_for(
            "SELECT count(*) = 2 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
        );
        db.run("SELECT pg_advisory_unlock(1)");
        [first, second].map(|runner| runner.join().unwrap())
    });
    assert_eq!(outcomes, ["alert|1|1\nalert|1|1", "alert|0|0\nalert|0|0"]);
    assert_eq!(db.text(TOTALS), "2|4");
}

#[test]
fn a_cancelled_or_killed_run_loses_nothing() {
    let cluster = Cluster::start(&["restart_after_crash = off"]);
    let mut db = cluster.connect();
    db.run(&format!("CREATE EXTENSION zscore; {ORDERS}; CALL add_orders(0, 99, 'DE', 200); SELECT zscore_init(); {ADD_VOLUME}; {WAITING_CHECK}"));
    db.run(&format!("{}; SELECT pg_advisory_lock(1)", night(100)));

    let mut runner = db.reconnect();
    runner.assert_error(&format!("SET LOCAL statement_timeout = 500; {}", night(101)), "57014", &[]);
    assert_eq!(db.text(TOTALS), "0|2");

    let pid = runner.text("SELECT pg_backend_pid()");
    std::thread::scope(|scope| {
        let run = scope.spawn(|| runner.client.simple_query(&night(101)).is_err());
        db.wait_for(IS_WAITING);
        assert!(Command::new("sh").args(["-c", &format!("kill -KILL {pid}")]).status().unwrap().success());
        assert!(run.join().unwrap());
    });
    cluster.run("run", &["sh", "-c", "while pg_ctl status -D data; do sleep 0.1; done"]);
    cluster.run("start", &[]);
    let mut db = cluster.connect();
    assert_eq!(db.text(&format!("{TOTALS}; {}; {TOTALS}", night(102))), "0|2\nalert|2|1\nalert|2|1\n2|4");
}

#[test]
fn an_owners_dump_restores_and_the_next_run_carries_on() {
    let role = Db::create_bare("").create_role("owner");
    let [mut source, mut copy] = [(); 2].map(|()| Db::create_bare(&format!("OWNER {role}")).connect_as(&role));
    source.run(&format!(
        "CREATE EXTENSION zscore; {ORDERS}; CALL add_orders(0, 99, 'DE', 200); SELECT zscore_init(); {ADD_VOLUME}"
    ));
    source.run(&format!("CALL add_orders(0, 101, 'FR', 100); {}; {}", night(100), night(101)));
    source.dump_into(&copy, &role);

    let everything = "TABLE zscore_checks; TABLE zscore_runs; TABLE zscore_incidents";
    assert_eq!(copy.text(everything), source.text(everything));
    assert_eq!(
        copy.text(&format!("SELECT zscore_init(); {}; {INCIDENTS}", night(103))),
        "\nalert|4|1\nvolume|DE|100|102|open\nvolume|FR|102|102|open"
    );
}

#[test]
fn tables_of_another_format_or_incomplete_are_refused() {
    let mut db = with_check();
    assert_eq!(db.text("SELECT format_version FROM zscore_checks"), "2");
    for (change, words) in [
        ("ALTER TABLE zscore_checks ALTER format_version SET DEFAULT 3", "format \"3\""),
        ("DROP TABLE zscore_runs", "only some"),
    ] {
        for call in ["init", "run_checks"] {
            db.assert_error(&format!("{change}; SELECT zscore_{call}()"), "55000", &[words]);
        }
    }
}
