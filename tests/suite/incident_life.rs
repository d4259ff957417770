//! When an incident opens, what it covers and when it ends, with history that the check has stored.

use zscore_tests::Db;

use crate::checks::{ADD_VOLUME, INCIDENTS, ORDERS, night, with_check};

/// The runs of each day from `first` to `last`, as how many there were of each status.
fn nights(db: &mut Db, first: u32, last: u32) -> String {
    db.text(&format!(
        "SELECT status, count(*) FROM generate_series({first}, {last}) d,
                zscore_run_checks(as_of => day(d) + interval '3 hours') GROUP BY 1 ORDER BY 1"
    ))
}

fn with_orders(setup: &str) -> Db {
    let mut db = Db::create();
    db.run(&format!("{ORDERS}; SELECT zscore_init(), setseed(0.1); {setup}"));
    db
}

/// About 30 rows on a weekday and 18 at a weekend in each of 100 groups, times `factor`, which may use `g` and `d`.
fn with_groups(factor: &str) -> Db {
    with_orders(&format!(
        "INSERT INTO orders SELECT day(d), g FROM generate_series(1, 100) g, generate_series(60, 290) d,
             generate_series(1, ((30 + 10 * (random() + random() + random() - 1.5) + 0 * g)
                                 * CASE WHEN d % 7 > 4 THEN 0.6 ELSE 1 END * {factor})::int);
         {ADD_VOLUME}"
    ))
}

#[test]
fn a_lasting_drop_in_every_group_is_one_incident_and_no_group_recovers_by_itself() {
    let mut db = with_groups("CASE WHEN d >= 230 THEN 0.15 ELSE 1 END");
    nights(&mut db, 229, 290);
    let open = "SELECT group_key, started_at = day(230) FROM zscore_incidents WHERE state = 'open'";
    assert_eq!(db.text(open), "{}|t");
    assert_eq!(db.text("SELECT count(*), count(*) FILTER (WHERE is_ongoing) FROM zscore_findings"), "100|100");
}

#[test]
fn a_lasting_drop_in_one_group_stays_open() {
    let mut db = with_groups("CASE WHEN d >= 200 + g * 3 AND g <= 10 THEN 0.15 ELSE 1 END");
    nights(&mut db, 200, 290);
    let incidents = "SELECT state, count(*) FROM zscore_incidents WHERE (group_key->>'country')::int <= 10 GROUP BY 1";
    assert_eq!(db.text(incidents), "open|10");
}

#[test]
fn a_missed_load_is_one_incident_until_its_rows_come() {
    let mut db = with_groups("1");
    db.run("CREATE TABLE late AS SELECT * FROM orders WHERE at = day(200); DELETE FROM orders WHERE at = day(200)");
    assert_eq!(db.text(&format!("{}; {}", night(200), night(201))), "ok|100|0\nalert|100|1");
    assert!(db.text("SELECT detail FROM zscore_incidents").starts_with("in 100 groups"));
    db.run("INSERT INTO orders TABLE late");
    assert_eq!(db.text(&format!("{}; {INCIDENTS}", night(202))), "ok|100|0\nvolume|NULL|200|200|retracted");
}

#[test]
fn purging_the_source_changes_no_verdict() {
    let points = [1000, 14, 2].map(|kept_days| {
        let mut db = with_orders(&format!("CALL add_orders(0, 0, 'DE', 200); {ADD_VOLUME}"));
        for today in 1..=70 {
            let usual = if today == 64 { 0 } else { 200 };
            db.run(&format!(
                "DELETE FROM orders WHERE at < day({today} - {kept_days}) + interval '1 hour' AND {today} > 5"
            ));
            db.run(&format!("{}; CALL add_orders({today}, {today}, 'DE', {usual})", night(today)));
        }
        assert_eq!(db.text(INCIDENTS), "volume|DE|64|64|closed", "{kept_days} days");
        db.text("SELECT ts, value, low, high, status FROM zscore_points ORDER BY ts")
    });
    assert_eq!(points[0], points[1]);
    assert_eq!(points[0], points[2]);
}

#[test]
fn stored_verdicts_are_those_of_the_series() {
    for metric in ["'count'", "'freshness'", "'avg', 'amount'", "'p90', 'amount'"] {
        let mut db = with_orders(&format!(
            "CALL add_orders(0, 99, 'DE', 200); CALL add_orders(0, 99, 'FR', 50);
             SELECT zscore_add_check('c', 'orders', 'at', {metric}, group_by => '{{country}}')"
        ));
        nights(&mut db, 90, 100);
        let fields = "group_key, ts, value, n, expected, low, high, score, status";
        let series = format!("zscore_series('orders', 'at', {metric}, group_by => '{{country}}', until => day(100))");
        let [stored, fresh] =
            ["zscore_points", &series].map(|from| db.text(&format!("SELECT {fields} FROM {from} ORDER BY 1, 2")));
        assert_eq!(stored, fresh, "{metric}");
    }
}

#[test]
fn a_nightly_run_reads_four_buckets_and_history_is_bounded() {
    let mut db = with_orders(
        "INSERT INTO orders SELECT day(d) + n * interval '1 minute' FROM generate_series(-1500, 101) d, generate_series(1, 50) n;
         ANALYZE orders; SELECT zscore_add_check('volume', 'orders', 'at')",
    );
    db.run(&night(100));
    let read = "SELECT pg_stat_get_xact_tuples_returned('orders'::regclass) + pg_stat_get_xact_tuples_returned('orders_at_idx'::regclass)";
    let rows = db.reconnect().rows(&format!("BEGIN; {read}; {}; {read}; COMMIT", night(101)));
    let [before, after] = [0, 2].map(|row| rows[row][0].parse::<u32>().unwrap());
    assert!((200..=205).contains(&(after - before)), "{before} {after}");
    assert!(db.float("SELECT count(*) FROM zscore_points") <= 1300.0);
}

#[test]
fn an_incident_ends_when_its_group_is_deleted_or_renamed() {
    for change in ["DELETE FROM orders", "UPDATE orders SET country = 'France'"] {
        let mut db = with_check();
        db.run("CALL add_orders(100, 130, 'DE', 200); CALL add_orders(0, 104, 'FR', 100)");
        assert_eq!(nights(&mut db, 105, 115), "alert|10\nok|1");
        db.run(&format!("{change} WHERE country = 'FR'"));
        nights(&mut db, 116, 120);
        assert_eq!(db.text(&format!("{INCIDENTS} LIMIT 1")), "volume|FR|105|114|closed", "{change}");
        assert_eq!(db.text("SELECT count(*) FROM zscore_incidents WHERE group_key->>'country' = 'FR'"), "1");
    }
}

#[test]
fn a_healthy_group_that_is_deleted_whole_is_told_once() {
    let mut db = with_check();
    db.run("CALL add_orders(100, 130, 'DE', 200); CALL add_orders(0, 130, 'FR', 100)");
    assert_eq!(nights(&mut db, 105, 110), "ok|6");
    db.run("DELETE FROM orders WHERE country = 'FR'");
    assert_eq!(nights(&mut db, 111, 115), "alert|1\nok|4");
    assert_eq!(db.text("SELECT group_key->>'country', state FROM zscore_incidents"), "FR|closed");
}

#[test]
fn an_outage_outlasts_the_rows_that_a_purge_keeps() {
    let mut db = with_check();
    db.run("CALL add_orders(100, 130, 'DE', 200); CALL add_orders(0, 104, 'FR', 100)");
    for today in 105..=130 {
        db.run(&format!("DELETE FROM orders WHERE at < day({today} - 14) + interval '150 minutes' AND {today} > 105"));
        db.run(&night(today));
    }
    assert_eq!(db.text(INCIDENTS), "volume|FR|105|129|open");
}

#[test]
fn an_incident_ends_when_its_group_has_nothing_more_to_measure() {
    let mut db = with_orders(
        "CALL add_orders(0, 200, 'DE', 20); CALL add_orders(0, 99, 'FR', 20);
         UPDATE orders SET amount = 900 WHERE country = 'FR' AND at >= day(99);
         SELECT zscore_add_check('amount', 'orders', 'at', 'avg', 'amount', group_by => '{country}')",
    );
    assert_eq!(nights(&mut db, 100, 150), "alert|15\nok|36");
}

#[test]
fn a_dismissed_outage_makes_no_run_read_more() {
    let mut db = with_orders(
        "INSERT INTO orders SELECT day(d), g FROM generate_series(1, 40) g, generate_series(0, 730, 3) d
         UNION ALL SELECT day(0) + n * interval '3 minutes', 0 FROM generate_series(0, 365 * 480) n; ANALYZE orders;
         SELECT zscore_add_check('volume', 'orders', 'at', bucket => '1 hour', group_by => '{country}')",
    );
    db.run(&format!("{}; SELECT zscore_dismiss(id) FROM zscore_incidents", night(366)));
    assert_eq!(db.text("SELECT count(*) FROM zscore_incidents WHERE group_key->>'country' = '0'"), "1");
    for today in [396, 422, 500, 700] {
        assert!(!db.text(&night(today)).starts_with("error"), "day {today}");
    }
    let read = "SELECT pg_stat_get_xact_tuples_returned('orders'::regclass) + pg_stat_get_xact_tuples_returned('orders_at_idx'::regclass)";
    let rows = db.reconnect().rows(&format!("BEGIN; {}; {read}; COMMIT", night(701)));
    assert!(rows[1][0].parse::<u32>().unwrap() < 100, "{rows:?}");
}

#[test]
fn groups_match_by_equality_whatever_their_spelling() {
    let mut db = with_orders(
        "CREATE EXTENSION citext;
         CREATE TABLE spelt AS
         SELECT day(d) + n * interval '1 minute' AS at, (CASE d % 2 WHEN 0 THEN 'DE' ELSE 'de' END)::citext AS code,
                CASE d % 2 WHEN 0 THEN 19.0 ELSE 19.00 END AS rate, daterange('2020-01-02', '2020-03-04') AS season,
                '\\x01ff'::bytea AS hash, CASE d % 2 WHEN 0 THEN interval '1 day' ELSE '24 hours' END AS \"a@.b\"
         FROM generate_series(0, 110) d, generate_series(1, 50) n WHERE d NOT IN (100, 101);
         SELECT zscore_add_check(c, 'spelt', 'at', group_by => ARRAY[c]) FROM unnest('{code,rate,season,hash,a@.b}'::text[]) c",
    );
    nights(&mut db, 100, 101);
    db.run("SET datestyle = 'German'; SET bytea_output = 'escape'");
    nights(&mut db, 102, 110);
    let incidents =
        "SELECT state, started_at = day(100), last_at = day(101), count(*) FROM zscore_incidents GROUP BY 1, 2, 3";
    assert_eq!(db.text(incidents), "closed|t|t|5");
    assert_eq!(db.text("SELECT count(DISTINCT (check_name, group_key::text)) FROM zscore_points"), "5");
}

#[test]
fn a_run_with_very_many_incidents_can_be_cancelled() {
    let mut db = with_orders(
        "CREATE TABLE readings AS SELECT day(0) + n * interval '0.4 seconds' AS at,
                                         CASE WHEN n % 2 = 0 THEN 'NaN' ELSE random() END AS x FROM generate_series(1, 30000) n;
         SELECT zscore_add_check('readings', 'readings', 'at', 'value', 'x', merge_gap => 0)",
    );
    db.run(&night(0));
    let started = std::time::Instant::now();
    db.assert_error(&format!("SET statement_timeout = '200ms'; {}", night(1)), "57014", &[]);
    assert!(started.elapsed().as_secs() < 10);
}

#[test]
fn a_check_says_when_it_can_judge_nothing() {
    let mut db = with_orders(
        "CALL add_orders(0, 99, 'DE', 20); CREATE VIEW young AS SELECT at + interval '460 days' AS at FROM orders WHERE at < day(5);
         SELECT zscore_add_check('average', 'orders', 'at', 'avg', 'amount'), zscore_add_check('daily', 'orders', 'at'),
                zscore_add_check('minutes', 'orders', 'at', bucket => '1 minute'), zscore_add_check('young', 'young', 'at')",
    );
    let runs =
        "SELECT check_name, status, substring(message FROM 'stale|too few') FROM zscore_run_checks(as_of => day(465))";
    assert_eq!(db.text(runs), "average|ok|stale\ndaily|alert|stale\nminutes|error|stale\nyoung|ok|too few");
}

#[test]
fn a_check_takes_limits_and_holidays() {
    let mut db = with_orders(
        "CALL add_orders(0, 99, 'DE', 200);
         SELECT zscore_add_check('closed', 'orders', 'at', holidays => ARRAY[day(100)::date]),
                zscore_add_check('limit', 'orders', 'at', 'p99', 'amount', max_value => 25),
                zscore_add_check('open', 'orders', 'at'), zscore_add_check('relaxed', 'orders', 'at', min_change => 2)",
    );
    db.run(&night(100));
    assert_eq!(db.text(&night(101)), "ok|1|0\nalert|1|0\nalert|1|1\nok|1|0");
}

#[test]
fn points_that_spill_to_disk_are_stored_whole() {
    let mut db = with_groups("1");
    assert_eq!(db.text(&format!("SET work_mem = '64kB'; {}", night(200))), "ok|100|0");
    let stored = "SELECT count(*), sum(n) = (SELECT count(*) FROM orders WHERE at < day(200)) FROM zscore_points";
    assert_eq!(db.text(stored), "14000|t");
}
