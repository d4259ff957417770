//! A fault that follows another in the same series is an incident of its own, and no answer hides it.

use zscore_tests::Db;
use zscore_tests::shops::{self, run_after};

const COUNT: &str = "SELECT zscore_add_check('c', 'feed', 'at')";
const BY_GROUP: &str = "SELECT zscore_add_check('c', 'feed', 'at', group_by => '{g}')";
const WATCH: &str = "SELECT zscore_watch('feed', 'at')";

/// Days are counted from the first faulty one.
const FIRST: u32 = 56;

/// A check that has run up to day 0, on groups that each have about 200 rows on a weekday and 120 at a weekend.
/// From then on the rows are times `factors`, day by day, and the last factor holds. Those may use the group `g`.
fn feed(check: &str, groups: u32, factors: &str) -> Db {
    let mut db = Db::create();
    db.run(shops::DAY_FUNCTION);
    db.run(&format!(
        "CREATE TABLE feed AS
         SELECT day(d) + (n - 0.5) / rows * interval '24 hours' AS at, g, 20.0 + n % 10 AS amount
         FROM generate_series(0, {FIRST} + 30) d, generate_series(1, {groups}) g,
              LATERAL (SELECT ARRAY[1, {factors}]::float8[]) AS f(factors),
              LATERAL (SELECT ((200 + hashtext(d || ' ' || g) % 5) * CASE WHEN d % 7 > 4 THEN 0.6 ELSE 1 END
                               * factors[least(greatest(d - {FIRST} + 2, 1), cardinality(factors))])::int) AS r(rows),
              generate_series(1, rows) n;
         CREATE INDEX ON feed (at); SELECT zscore_init(); {check}"
    ));
    assert_eq!(run_after(&mut db, FIRST - 1), 0);
    db
}

/// The days whose runs announce an incident, once for each.
fn alerts(db: &mut Db, days: std::ops::Range<u32>) -> Vec<u32> {
    days.flat_map(|day| vec![day; run_after(db, FIRST + day) as usize]).collect()
}

/// Answers every incident on the morning after `day`.
fn answer(db: &mut Db, verb: &str, day: u32) {
    db.run(&format!(
        "SELECT zscore_{verb}(id) FROM zscore_incidents;
         UPDATE zscore_incidents SET answered_at = day({FIRST} + {day} + 1) - interval '1 second'"
    ));
}

fn incidents(db: &mut Db) -> Vec<String> {
    let sql = format!(
        "SELECT concat_ws(' ', metric, started_at::date - day({FIRST})::date, last_at::date - day({FIRST})::date, state)
         FROM zscore_incidents ORDER BY id"
    );
    db.rows(&sql).concat()
}

#[test]
fn a_turn_or_a_far_worse_fault_is_a_new_incident() {
    for check in [COUNT, WATCH] {
        for factors in ["0.72, 0.72, 0", "0.72, 0.72, 2", "2, 2, 0", "1.5, 1.5, 5"] {
            let mut db = feed(check, 1, factors);
            assert_eq!(alerts(&mut db, 0..12), [0, 2], "{check} {factors}");
            assert_eq!(incidents(&mut db), ["count 0 1 closed", "count 2 11 open"], "{check} {factors}");
        }
    }
}

#[test]
fn a_lasting_fault_is_one_incident_though_it_varies() {
    for factors in ["0.5, 0", "0, 0.6, 0, 0.6", "0.7, 0.55, 0.4, 0.2, 0", "2, 3, 2, 4", "0, 1, 0"] {
        assert_eq!(alerts(&mut feed(COUNT, 1, factors), 0..20), [0], "{factors}");
    }
    assert_eq!(alerts(&mut feed(COUNT, 1, "0, 2, 0, 2, 0, 2, 0, 2, 1"), 0..10), [0, 1]);
}

#[test]
fn a_watch_knows_an_outage_that_began_in_the_evening() {
    let mut db = feed(WATCH, 1, "1");
    db.run(&format!("DELETE FROM feed WHERE at > day({FIRST}) + interval '17 hours'"));
    assert_eq!(alerts(&mut db, 0..10), [0]);
}

#[test]
fn a_dismissal_covers_more_of_the_same_and_nothing_else() {
    for (factors, expected) in [
        ("0.5", vec![]),
        ("0", vec![]),
        ("3", vec![]),
        ("0, 0, 0.5, 0", vec![]),
        ("0.4, 0.4, 0", vec![2]),
        ("0.5, 0.5, 2", vec![2]),
        ("2, 2, 3.6", vec![2]),
        ("0, 1, 0", vec![2]),
        ("2, 2.3, 2.6, 3.5", vec![3]),
    ] {
        let mut db = feed(COUNT, 1, factors);
        assert_eq!(alerts(&mut db, 0..1), [0], "{factors}");
        answer(&mut db, "dismiss", 0);
        assert_eq!(alerts(&mut db, 1..20), expected, "{factors}");
        let open = db.text("SELECT count(*) FROM zscore_incidents WHERE state = 'open'");
        assert_eq!(open, expected.len().to_string(), "{factors}");
    }
}

#[test]
fn accepting_a_fault_that_is_over_does_not_hide_the_next() {
    let mut db = feed(COUNT, 1, "2, 1, 2");
    assert_eq!(alerts(&mut db, 0..2), [0]);
    answer(&mut db, "accept", 1);
    assert_eq!(alerts(&mut db, 2..8), [2]);
    assert_eq!(incidents(&mut db), ["count 0 0 accepted", "count 2 7 open"]);
}

#[test]
fn a_dismissal_in_many_groups_does_not_hide_an_outage() {
    for (factors, group) in
        [("0.6, 0", "{}"), ("CASE g WHEN 1 THEN 1 ELSE 0.6 END, CASE g WHEN 1 THEN 0 ELSE 0.6 END", "{\"g\": 1}")]
    {
        let mut db = feed(BY_GROUP, 4, factors);
        assert_eq!(alerts(&mut db, 0..1), [0]);
        answer(&mut db, "dismiss", 0);
        assert_eq!(alerts(&mut db, 1..8), [1], "{factors}");
        assert_eq!(db.text("SELECT group_key FROM zscore_incidents WHERE state = 'open'"), group);
    }
    let mut db = feed(BY_GROUP, 4, "CASE g WHEN 1 THEN 1 ELSE 0.5 END, 0.5");
    assert_eq!(alerts(&mut db, 0..1), [0]);
    answer(&mut db, "dismiss", 0);
    assert_eq!(alerts(&mut db, 1..8), [0; 0]);
}

#[test]
fn a_dismissal_does_not_hide_another_fault_of_the_column() {
    for (change, metric) in [("amount * 100", "median"), ("NULL", "null_rate")] {
        let mut db = feed(WATCH, 1, "1");
        db.run(&format!(
            "UPDATE feed SET amount = NULL WHERE at >= day({FIRST}) AND amount < 23;
             UPDATE feed SET amount = {change} WHERE at >= day({FIRST} + 1)"
        ));
        assert_eq!(alerts(&mut db, 0..1), [0]);
        answer(&mut db, "dismiss", 0);
        assert_eq!(alerts(&mut db, 1..8), [1], "{change}");
        assert_eq!(incidents(&mut db)[1], format!("{metric} 1 7 open"));
    }
}

#[test]
fn late_rows_that_make_another_fault_are_not_dismissed() {
    for (day, expected) in
        [(0, vec!["count 0 0 closed", "count 1 1 closed"]), (1, vec!["count 0 0 dismissed", "count 1 1 closed"])]
    {
        let mut db = feed(COUNT, 1, "0.5, 0.5, 1");
        assert_eq!(alerts(&mut db, 0..2), [0]);
        answer(&mut db, "dismiss", 1);
        db.run(&format!(
            "INSERT INTO feed SELECT feed.* FROM feed, generate_series(1, 3) WHERE at::date = day({FIRST} + {day})"
        ));
        assert_eq!(alerts(&mut db, 2..8).first(), Some(&2), "day {day}");
        assert_eq!(incidents(&mut db), expected);
    }
}

#[test]
fn a_dismissed_reading_does_not_hide_a_far_worse_one() {
    let mut db = feed("SELECT zscore_add_check('c', 'feed', 'at', 'value', 'amount')", 1, "1");
    db.run(&format!(
        "UPDATE feed SET amount = 100 WHERE at = (SELECT max(at) FROM feed WHERE at < day({FIRST} + 1));
         UPDATE feed SET amount = 9999 WHERE at = (SELECT min(at) FROM feed WHERE at > day({FIRST} + 1) + '1 hour')"
    ));
    assert_eq!(alerts(&mut db, 0..1), [0]);
    answer(&mut db, "dismiss", 0);
    assert_eq!(alerts(&mut db, 1..6), [1]);
    assert_eq!(db.text("SELECT value FROM zscore_incidents ORDER BY id"), "100\n9999");
}
