//! Saved checks, night by night.

use zscore_tests::Db;

/// `add_orders(from, to, country, usual)` adds a day's orders for each day number, with a weekly shape.
pub const ORDERS: &str = "
    CREATE TABLE orders (at timestamptz, country text, amount int); CREATE INDEX ON orders (at);
    CREATE FUNCTION day(n int) RETURNS timestamptz RETURN timestamptz '2024-01-01' + n * interval '24 hours';
    CREATE PROCEDURE add_orders(first int, last int, country text, usual float8) LANGUAGE sql AS $$
        INSERT INTO orders SELECT day(d) + n * interval '1 minute', country, 20 + hashtext(country || d * 1000 + n) % 10
        FROM generate_series(first, last) d,
             generate_series(1, (usual * CASE WHEN d % 7 > 4 THEN 0.6 ELSE 1 END * (1 + hashtext(country || d) % 9 / 100.0))::int) n
    $$";

pub const ADD_VOLUME: &str = "SELECT zscore_add_check('volume', 'orders', 'at', group_by => '{country}')";

/// A check on 100 days of orders, which has not run yet.
pub fn with_check() -> Db {
    let mut db = Db::create();
    db.run(&format!("{ORDERS}; CALL add_orders(0, 99, 'DE', 200); SELECT zscore_init(); {ADD_VOLUME}"));
    db
}

/// The run early on day `number`.
pub fn night(number: u32) -> String {
    format!("SELECT status, points, new_incidents FROM zscore_run_checks(as_of => day({number}) + interval '3 hours')")
}

pub const INCIDENTS: &str =
    "SELECT check_name, group_key->>'country', started_at::date - day(0)::date, last_at::date - day(0)::date, state
                             FROM zscore_incidents ORDER BY id";

#[test]
fn a_year_of_nights() {
    let mut db = Db::create();
    let role = db.create_role("monitor");
    db.run(&format!(
        "{ORDERS}; CALL add_orders(0, 99, 'DE', 200); CALL add_orders(0, 99, 'FR', 100); DELETE FROM orders WHERE at::date = day(60);
         CREATE TABLE steady AS SELECT day(n) AS at FROM generate_series(0, 500) n;
         GRANT SELECT ON orders, steady TO {role}; CREATE SCHEMA {role} AUTHORIZATION {role}"
    ));
    let mut monitor = db.connect_as(&role);
    monitor.run(&format!(
        "SELECT zscore_init(); {ADD_VOLUME}; SELECT zscore_add_check('amount', 'orders', 'at', 'avg', 'amount');
         SELECT zscore_add_check('steady', 'steady', 'at')"
    ));

    let mut story: Vec<String> = Vec::new();
    for today in 101..=465 {
        let day = today - 1;
        let germany = if (150..190).contains(&day) { 0 } else { 200 };
        let france = match day {
            120 | 301 => 0,
            230.. => 260,
            _ => 100,
        };
        let italy = if day >= 270 { 80 } else { 0 };
        if !(340..=341).contains(&today) {
            db.run(&format!("CALL add_orders({day}, {day}, 'DE', {germany}); CALL add_orders({day}, {day}, 'FR', {france}); CALL add_orders({day}, {day}, 'IT', {italy})"));
        }
        let answer = |verb: &str| format!("SELECT zscore_{verb}(id) FROM zscore_incidents WHERE state = 'open'");
        match today {
            122 => db.run("CALL add_orders(120, 120, 'FR', 100)"),
            160 => monitor.run(&answer("dismiss")),
            235 => monitor.run(&answer("accept")),
            300..=306 => continue,
            340 => db.run("CREATE TABLE kept AS TABLE orders; DROP TABLE orders"),
            342 => db.run(&format!(
                "INSERT INTO orders TABLE kept; CALL add_orders(339, 340, 'DE', 200); CALL add_orders(339, 340, 'FR', 260);
                 CALL add_orders(339, 340, 'IT', 80); GRANT SELECT ON orders TO {role}"
            )),
            380 => db.run(&format!("REVOKE SELECT ON orders FROM {role}")),
            383 => db.run(&format!("GRANT SELECT ON orders TO {role}")),
            465 => db.run("ALTER TABLE orders DROP amount"),
            _ => {}
        }
        let run = format!(
            "SELECT string_agg(check_name || ' ' || status, ', ') FILTER (WHERE status <> 'ok') FROM zscore_run_checks(as_of => day({today}))"
        );
        let state = monitor.text(&run);
        assert_eq!(monitor.client.simple_query("SELECT zscore_assert_checks('1 hour')").is_ok(), state == "NULL");
        if story.last().is_none_or(|last| !last.ends_with(&format!(": {state}"))) {
            story.push(format!("{today}: {state}"));
        }
        if today == 341 {
            db.run("CREATE TABLE orders (LIKE kept); CREATE INDEX ON orders (at)");
        }
    }
    assert_eq!(
        story,
        [
            "101: NULL",
            "121: volume alert",
            "122: NULL",
            "151: volume alert",
            "160: NULL",
            "231: volume alert",
            "235: NULL",
            "340: amount error, volume error",
            "342: NULL",
            "380: amount error, volume error",
            "383: NULL",
            "465: amount error",
        ]
    );
    assert_eq!(
        monitor.text(INCIDENTS),
        "volume|FR|120|120|retracted\nvolume|DE|150|189|dismissed\nvolume|FR|230|233|accepted\nvolume|FR|301|301|closed"
    );
    monitor.assert_error(
        "SELECT zscore_assert_checks()",
        "23514",
        &["check \"amount\" failed", "column \"amount\" does not exist"],
    );
    assert_eq!(
        monitor.text("SELECT count(*), max(as_of) - min(as_of) FROM zscore_runs WHERE check_name = 'steady'"),
        "91|90 days"
    );
}

#[test]
fn a_first_run_alerts_only_on_what_is_still_wrong() {
    let mut db = with_check();
    db.run("DELETE FROM orders WHERE at::date IN (day(70), day(97))");
    assert_eq!(db.text(&format!("{}; {}", night(100), night(100))), "ok|1|0\nok|0|0");
    db.run(&format!("SELECT zscore_drop_check('volume'); {ADD_VOLUME}"));
    assert_eq!(db.text(&format!("{}; {}; {}", night(105), night(105), night(103))), "alert|1|1\nalert|0|0\nalert|0|0");
    assert_eq!(db.text(INCIDENTS), "volume|DE|100|104|open");
}

#[test]
fn an_outage_longer_than_the_history_stays_one_incident() {
    let mut db = with_check();
    for number in (100..=700).step_by(20) {
        db.run(&night(number));
    }
    assert_eq!(db.text(INCIDENTS), "volume|DE|100|699|open");
    db.run("CALL add_orders(700, 759, 'DE', 200)");
    for number in 701..=760 {
        assert_eq!(db.text(&night(number)), "ok|1|0", "night {number}");
    }
    assert_eq!(db.text(&night(761)), "alert|1|1");
}

#[test]
fn an_accepted_level_is_watched_at_once() {
    let mut db = with_check();
    db.run(&format!("{}; CALL add_orders(100, 103, 'DE', 600); {}; SELECT zscore_accept(1)", night(100), night(102)));
    db.run("CALL add_orders(104, 104, 'DE', 200)");
    assert_eq!(db.text(&format!("{}; {}", night(104), night(105))), "ok|2|0\nalert|1|1");
}

#[test]
fn a_relapse_within_the_merge_gap_is_the_same_incident() {
    let mut db = with_check();
    db.run(&format!("{}; CALL add_orders(101, 101, 'DE', 200)", night(100)));
    assert_eq!(db.text(&[night(101), night(102), night(103)].join(";")), "alert|1|1\nok|1|0\nalert|1|0");
    assert_eq!(db.text(INCIDENTS), "volume|DE|100|102|open");
}

#[test]
fn delay_waits_and_the_saved_zone_holds() {
    let mut db = with_check();
    db.run("SELECT zscore_drop_check('volume')");
    db.run("SET timezone = 'Asia/Tokyo'; SELECT zscore_add_check('volume', 'orders', 'at', delay => '20 hours'); SET timezone = 'UTC'");
    assert_eq!(
        db.text(&format!("{}; SELECT time_zone, judged_until - day(98) FROM zscore_checks", night(100))),
        "ok|1|0\nAsia/Tokyo|15:00:00"
    );
}

#[test]
fn raw_values_can_be_checked() {
    let mut db = with_check();
    db.run(&format!(
        "SELECT zscore_add_check('volume', 'orders', 'at', 'value', 'amount', group_by => '{{country}}'); {}",
        night(100)
    ));
    db.run("CALL add_orders(100, 100, 'DE', 200); INSERT INTO orders VALUES (day(100) + '20 h', 'DE', 999)");
    assert!(db.text(&night(101)).starts_with("alert|"));
    db.run("CALL add_orders(101, 101, 'DE', 200)");
    assert!(db.text(&night(102)).starts_with("ok|"));
    assert_eq!(db.text("SELECT value, state FROM zscore_incidents"), "999|closed");
}

#[test]
fn a_source_that_was_emptied_is_an_outage() {
    let mut db = with_check();
    assert_eq!(db.text(&format!("{}; TRUNCATE orders; {}", night(100), night(101))), "ok|1|0\nalert|1|1");
}

#[test]
fn a_run_in_the_future_does_not_silence_the_check() {
    let mut db = with_check();
    db.run(&format!("{}; UPDATE zscore_checks SET judged_until = now() + interval '1 year'", night(100)));
    assert_eq!(db.text(&format!("{}; {ADD_VOLUME}; {}", night(101), night(101))), "error|0|0\n\nalert|1|1");
}

#[test]
fn replacing_a_check_keeps_its_incidents() {
    let mut db = with_check();
    db.run(&format!(
        "{}; SELECT zscore_add_check(' volume ', 'ORDERS', ' AT', 'Count', group_by => '{{Country}}', threshold => 5)",
        night(101)
    ));
    assert_eq!(db.text(&format!("{}; {INCIDENTS}", night(102))), "alert|1|0\nvolume|DE|100|101|open");
    db.run("SELECT zscore_add_check('volume', 'orders', 'at', 'max', 'amount')");
    assert_eq!(db.text(&format!("{}; {INCIDENTS}", night(102))), "ok|1|0\nvolume|DE|100|101|closed");
}

#[test]
fn mistakes_are_refused_when_they_are_made() {
    let mut db = with_check();
    db.run("ALTER TABLE orders ADD extra json; CREATE TEMP TABLE scratch (at date)");
    for (call, code, words) in [
        ("add_check('c', 'orders', 'nope')", "42703", &["time_column"][..]),
        ("add_check('c', 'orders', 'at', 'sum')", "22023", &["value_column"]),
        ("add_check('c', 'orders', 'at', group_by => '{extra}')", "42883", &["json"]),
        ("add_check('c', 'orders', 'at', threshold => -1)", "22023", &["threshold"]),
        ("add_check('c', 'orders', 'at', delay => '-1 hour')", "22023", &["delay"]),
        ("add_check(' ', 'orders', 'at')", "22023", &["name"]),
        ("add_check('c', 'scratch', 'at')", "42809", &["temporary"]),
        ("run_checks('{Volume}')", "42704", &["\"Volume\"", "'volume'"]),
        ("drop_check('c')", "42704", &["\"c\""]),
        ("dismiss(7)", "42704", &["incident 7"]),
        ("assert_checks('-1 day')", "22023", &["max_age"]),
        ("init('nowhere')", "3F000", &["nowhere"]),
    ] {
        db.assert_error(&format!("SELECT zscore_{call}"), code, words);
    }
    assert_eq!(db.text("SELECT zscore_init(); SELECT name FROM zscore_checks"), "\nvolume");
    db.assert_error("SET search_path = ''; SELECT public.zscore_run_checks()", "42P01", &["zscore_init"]);
}

#[test]
fn an_overdue_check_fails_the_assertion() {
    let mut db = with_check();
    db.run("SELECT zscore_assert_checks()");
    db.assert_error("SELECT zscore_assert_checks('1 day')", "23514", &["\"volume\" has never run"]);
    db.run(&format!(
        "{}; SELECT zscore_assert_checks('1 day'); UPDATE zscore_runs SET ran_at = now() - interval '2 days'",
        night(100)
    ));
    db.assert_error("SELECT zscore_assert_checks('1 day')", "23514", &["has not run since"]);
}

#[test]
fn odd_names_stay_text() {
    let mut db = Db::create();
    db.run(&format!(
        "{ORDERS}; CALL add_orders(0, 99, 'it''s \"@.\" $1', 200); CREATE SCHEMA \"@. \"\"x\"\" $1\";
         SELECT zscore_init('@. \"x\" $1'); SET search_path = \"@. \"\"x\"\" $1\", public;
         CREATE VIEW \"a'b\" AS SELECT at AS \"@.\", country AS \"$2\" FROM orders;
         SELECT zscore_add_check('''; DROP TABLE orders; --', '\"a''b\"', '@.', group_by => '{{$2}}')"
    ));
    assert_eq!(db.text(&night(101)), "alert|1|1");
    db.assert_error(
        "SELECT zscore_assert_checks()",
        "23514",
        &["'; DROP TABLE orders; --", r#"{"$2": "it's \"@.\" $1"}"#],
    );
}
