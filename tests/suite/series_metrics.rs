//! What `zscore_series` measures, its limits and holidays, and how much it reads.

use zscore_tests::Db;

/// The table `t (at, g, x)` with `count` rows on each of `days` days from 2026-01-01. `count` is SQL over the day `d`.
fn daily(days: u32, count: &str) -> Db {
    let mut db = Db::create();
    db.run(&format!(
        "CREATE TABLE t AS
         SELECT timestamptz '2026-01-01' + d * interval '1 day' + n * interval '1 minute' AS at, 'a' AS g,
                (50 + hashint4(d * 1000 + n) % 20)::float8 AS x
         FROM generate_series(0, {days} - 1) d, generate_series(1, {count}) n"
    ));
    db
}

fn day(number: u32) -> String {
    format!("timestamptz '2026-01-01' + interval '{number} days'")
}

fn series(select: &str, options: &str, until: u32, rest: &str) -> String {
    format!("SELECT {select} FROM zscore_series('t', 'at', {options}, until => {}) {rest}", day(until))
}

/// Gives `t` another `x`.
fn recast(db: &mut Db, x: &str) {
    db.run(&format!("BEGIN; ALTER TABLE t RENAME TO base; CREATE VIEW t AS SELECT at, g, {x} AS x FROM base"));
}

const VERDICT: &str = "group_key, ts, value, n, expected, low, high, score, status, reason";

#[test]
fn rates_percentiles_and_duplicates_are_what_sql_computes() {
    let mut db = daily(5, "CASE d WHEN 2 THEN 0 ELSE 37 END");
    db.run("UPDATE t SET x = NULL WHERE extract(minute FROM at) < 4 OR at::date = '2026-01-04'");
    db.run("CREATE DOMAIN flag AS boolean");
    let percentile = |share: &str| format!("percentile_cont({share}) WITHIN GROUP (ORDER BY x)");
    for (metric, x, sql, empty) in [
        ("rate", "x > 55", "avg(x::int::float8)".into(), "NULL"),
        ("rate", "(x > 55)::flag", "avg(x::int::float8)".into(), "NULL"),
        (" Rate ", "(x > 55)::int::int2", "avg(x::float8)".into(), "NULL"),
        ("rate", "(x > 55)::int::numeric(3, 2)", "avg(x::float8)".into(), "NULL"),
        ("rate", "(x > 55)::int::real", "avg(x::float8)".into(), "NULL"),
        ("p1", "x", percentile("0.01"), "NULL"),
        ("p7", "x::int8", percentile("0.07"), "NULL"),
        ("p50", "x::numeric / 7", percentile("0.5"), "NULL"),
        (" P95 ", "(x / 7)::real", percentile("0.95"), "NULL"),
        ("p99", "x * interval '1 s'", format!("date_part('epoch', {})", percentile("0.99")), "NULL"),
        ("duplicates", "x", "count(x) - count(DISTINCT x)".into(), "0"),
        ("DUPLICATES", "x::text", "count(x) - count(DISTINCT x)".into(), "0"),
    ] {
        recast(&mut db, x);
        let mut expected = db.rows(&format!("SELECT {sql}, count(*) FROM t GROUP BY at::date ORDER BY at::date"));
        expected.insert(2, vec![empty.into(), "0".into()]);
        assert_eq!(db.rows(&series("value, n", &format!("'{metric}', 'x'"), 5, "")), expected, "{metric} of {x}");
        db.run("ROLLBACK");
    }
}

#[test]
fn freshness_is_the_age_of_the_newest_row_in_every_bucket() {
    let mut db = Db::create();
    db.run(
        "SET timezone = 'Europe/Berlin';
         CREATE TABLE base AS SELECT timestamptz '2026-03-01' + abs(hashint4(n)) % 50000 * interval '61.5 s' AS at, n % 2 AS g
         FROM generate_series(1, 40) n",
    );
    for (at, bucket) in
        [("at", "1 day"), ("at", "1 hour"), ("at::timestamp", "1 day"), ("at::date", "1 day"), ("at", "1 month")]
    {
        db.run(&format!("DROP VIEW IF EXISTS t; CREATE VIEW t AS SELECT {at} AS at, g FROM base"));
        let end = format!("ts + interval '{bucket}'");
        let newest = format!("SELECT max(at)::timestamptz FROM t WHERE at < {end} AND to_jsonb(g) = group_key->'g'");
        let select =
            format!("bool_and(value = date_part('epoch', {end} - ({newest}))), count(*) = count(value), min(n)");
        let options = format!("'freshness', bucket => '{bucket}', group_by => '{{g}}'");
        assert_eq!(db.text(&series(&select, &options, 160, "")), "t|t|0", "{at}, {bucket}");
    }
}

#[test]
fn only_stale_rows_are_flagged() {
    let mut db = daily(100, "CASE WHEN d = 80 THEN 1439 WHEN d < 98 THEN 10 ELSE 0 END");
    for direction in ["both", "low", "high"] {
        let options = format!("'freshness', direction => '{direction}'");
        assert_eq!(db.text(&series("ts::date", &options, 100, "WHERE incident > 0")), "2026-04-09\n2026-04-10");
    }
}

#[test]
fn saved_checks_take_every_metric() {
    let mut db = daily(100, "CASE WHEN d < 99 THEN 40 ELSE 0 END");
    db.run(&format!(
        "ALTER TABLE t ADD id text, ADD failed boolean; UPDATE t SET id = at, failed = x > 66;
         UPDATE t SET x = 5000, id = 'same', failed = true WHERE at > {};
         SELECT zscore_init();
         SELECT zscore_add_check('duplicates', 't', 'at', 'duplicates', 'id'), zscore_add_check('p', 't', 'at', ' P90', 'x'),
                zscore_add_check('rate', 't', 'at', 'rate', 'failed'), zscore_add_check('fresh', 't', 'at', 'freshness')",
        day(98)
    ));
    assert_eq!(
        db.text("SELECT metric, direction FROM zscore_checks ORDER BY name"),
        "duplicates|both\nfreshness|high\np90|both\nrate|both"
    );
    let mut run = |as_of| db.text(&format!("SELECT status FROM zscore_run_checks(as_of => {})", day(as_of)));
    assert_eq!(run(98), "ok\nok\nok\nok");
    assert_eq!(run(99), "alert\nok\nalert\nalert");
    assert_eq!(run(100).lines().nth(1), Some("alert"));
}

#[test]
fn a_value_beyond_a_limit_is_flagged_from_the_first_point_in_either_direction() {
    let mut db = daily(4, "1");
    db.run("UPDATE t SET x = (ARRAY[-1, 0, 100, 101])[extract(day FROM at)]");
    for metric in ["sum", "avg", "value"] {
        for direction in ["both", "low", "high"] {
            let options = format!("'{metric}', 'x', min_value => 0, max_value => 100, direction => '{direction}'");
            assert_eq!(
                db.text(&series("status, score, substring(reason FROM '..._value')", &options, 4, "")),
                "outlier|-Infinity|min_value\nwarming_up|NULL|NULL\nwarming_up|NULL|NULL\noutlier|Infinity|max_value",
                "{options}"
            );
        }
    }
}

#[test]
fn limits_narrow_the_band_and_agree_with_the_score() {
    let mut db = daily(200, "3");
    for metric in ["avg", "max", "p75", "value"] {
        let options = format!("'{metric}', 'x', threshold => 3, min_value => 42, max_value => 66");
        let select = "bool_and(low >= 42 AND high <= 66), bool_and(expected BETWEEN low AND high),
                      bool_and((status = 'outlier') = (value NOT BETWEEN low AND high)),
                      bool_and((status = 'outlier') = is_outlier(score, 3)),
                      bool_and((value NOT BETWEEN 42 AND 66) = coalesce(reason ~ '_value', false)), bool_or(reason ~ '_value')";
        assert_eq!(db.text(&series(select, &options, 200, "WHERE score IS NOT NULL")), "t|t|t|t|t|t", "{metric}");
    }
}

#[test]
fn holidays_and_values_beyond_a_limit_are_not_learned() {
    let mut db = daily(120, "1");
    let odd_days = "(SELECT array_agg(date '2026-01-01' + d) FROM unnest('{70, 5, 40, 41, 5}'::int[]) d)";
    let is_odd = |time: &str| format!("{time}::date = ANY ({odd_days}::date[])");
    for metric in ["avg", "value"] {
        for option in [format!("holidays => {odd_days}"), "max_value => 75".into()] {
            let verdicts = [76, 9000].map(|x| {
                db.run(&format!("UPDATE t SET x = {x} WHERE {}", is_odd("at")));
                let ordinary = format!("WHERE score IS NOT NULL AND NOT {}", is_odd("ts"));
                db.text(&series(VERDICT, &format!("'{metric}', 'x', {option}"), 120, &ordinary))
            });
            assert!(verdicts[0].lines().count() > 50);
            assert_eq!(verdicts[0], verdicts[1], "{metric}, {option}");
        }
    }
}

#[test]
fn a_holiday_is_a_local_day_that_keeps_its_value_and_is_never_flagged() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE t AS SELECT generate_series(timestamptz '2026-01-01', '2026-03-01', '1 hour') AS at, 5 AS x;
         SET timezone = 'Asia/Tokyo'; UPDATE t SET x = -1 WHERE at::date = '2026-02-11'; SET timezone = 'UTC'",
    );
    for (options, points) in [("'min', 'x'", 1), ("'min', 'x', '1 hour'", 24), ("'value', 'x'", 24)] {
        let options = format!("{options}, time_zone => 'Asia/Tokyo', holidays => '{{2026-02-11}}', min_value => 0");
        let select = "status, value, score, reason ~ 'holidays', min(ts), count(*)";
        assert_eq!(
            db.text(&series(select, &options, 55, "WHERE status IN ('no_data', 'outlier') GROUP BY 1, 2, 3, 4")),
            format!("no_data|-1|NULL|t|2026-02-10 15:00:00+00|{points}"),
            "{options}"
        );
    }
}

#[test]
fn a_week_with_holidays_is_judged_more_gently() {
    // Day 207 is a Monday.
    let mut db = daily(214, "CASE WHEN d IN (207, 208) THEN 0 ELSE 300 + hashint4(d) % 9 END");
    let mut status = |days: u32| {
        let holidays = format!("ARRAY(SELECT date '2026-07-27' + d FROM generate_series(0, {days} - 1) d)");
        let options = format!("bucket => '1 week', holidays => {holidays}");
        db.text(&series("status", &options, 214, "ORDER BY ts DESC LIMIT 1"))
    };
    assert_eq!([0, 2, 7].map(&mut status), ["outlier", "ok", "no_data"]);
}

#[test]
fn a_departure_smaller_than_min_change_is_not_flagged() {
    let mut db = daily(100, "1");
    db.run(&format!("UPDATE t SET x = CASE WHEN at > {} THEN 1080 ELSE 1000 + x / 100 END", day(99)));
    for metric in ["avg", "value"] {
        let statuses = ["NULL", "0.05", "0.1"].map(|share| {
            let options = format!("'{metric}', 'x', min_change => {share}");
            db.text(&series("status", &options, 100, "ORDER BY ts DESC LIMIT 1"))
        });
        assert_eq!(statuses, ["outlier", "outlier", "ok"], "{metric}");
    }
}

#[test]
fn every_bucket_metric_has_a_threshold_of_3_5() {
    let mut db = daily(60, "30 + hashint4(d) % 9");
    for metric in ["'count'", "'sum', 'x'", "'null_rate', 'x'", "'duplicates', 'x'"] {
        let explicit = db.text(&series(VERDICT, &format!("{metric}, threshold => 3.5"), 60, ""));
        assert_eq!(db.text(&series(VERDICT, metric, 60, "")), explicit, "{metric}");
    }
}

fn assert_since_changes_nothing(db: &mut Db, select: &str, options: &str, since: u32, until: u32) {
    let whole = db.text(&series(select, options, until, &format!("WHERE ts >= {}", day(since))));
    let recent = db.text(&series(select, &format!("{options}, since => {}", day(since)), until, ""));
    assert!(!whole.is_empty());
    assert_eq!(recent, whole, "{options}, since day {since}");
}

#[test]
fn since_changes_nothing_for_a_feed_that_died_long_before() {
    let mut db = daily(60, "20 + hashint4(d) % 5");
    db.run("INSERT INTO t VALUES ('0001-01-01', 'a', 1), ('-infinity', 'a', 1)");
    let recent = db.text(&series(VERDICT, &format!("since => {}", day(4000)), 4003, ""));
    db.run("DELETE FROM t WHERE at < '1000-01-01'");
    assert_eq!(recent, db.text(&series(VERDICT, "'count'", 4003, &format!("WHERE ts >= {}", day(4000)))));
    for metric in ["'count'", "'freshness'", "'sum', 'x', group_by => '{g}'"] {
        for since in [61, 150, 900, 4000] {
            assert_since_changes_nothing(&mut db, VERDICT, metric, since, since + 3);
        }
    }
}

#[test]
fn a_silent_group_gets_its_history_beside_a_busy_one() {
    let mut db = daily(2500, "8");
    db.run(&format!("INSERT INTO t SELECT at, 'b', x FROM t WHERE at < {}", day(2380)));
    for metric in ["'count'", "'freshness'"] {
        assert_since_changes_nothing(&mut db, VERDICT, &format!("{metric}, group_by => '{{g}}'"), 2495, 2500);
    }
}

#[test]
fn since_changes_no_raw_verdict_with_uneven_groups_gaps_and_ties() {
    let mut db = daily(300, "40");
    db.run(&format!(
        "INSERT INTO t SELECT at, 'rare', x FROM t WHERE extract(minute FROM at) = 1;
         UPDATE t SET at = date_trunc('day', at);
         UPDATE t SET x = CASE WHEN x > 55 THEN NULL WHEN x > 45 THEN 'NaN' ELSE x * 9 END
         WHERE g = 'a' AND at BETWEEN {} AND {}",
        day(280),
        day(294),
    ));
    let select = "group_key, ts, value, round(expected::numeric, 8), round(high::numeric, 8), status";
    for options in [
        "season => 'none'",
        "group_by => '{g}'",
        "max_value => 100",
        "holidays => ARRAY(SELECT date '2026-01-01' + generate_series(270, 294))",
    ] {
        assert_since_changes_nothing(&mut db, select, &format!("'value', 'x', history => 60, {options}"), 295, 300);
    }
}

#[test]
fn history_does_not_count_towards_the_limit_on_points() {
    let mut db = Db::create();
    db.run(&format!("CREATE TABLE t AS SELECT {} - interval '10 minutes' AS at, generate_series(1, 40) AS g", day(0)));
    let options = format!("bucket => '1 minute', group_by => '{{g}}', history => 200000, since => {}", day(360));
    assert_eq!(db.text(&series("count(*)", &options, 361, "")), (40 * 1440).to_string());
}

#[test]
fn the_hint_for_a_number_as_time_is_a_view_that_works() {
    let mut db = Db::create();
    db.run(r#"CREATE TABLE "Odd ""log" AS SELECT 1767225600::bigint + n * 3600 AS "Epoch; s", n AS ts FROM generate_series(0, 47) n"#);
    let error = db.error(r#"SELECT zscore_series('"Odd ""log"', 'epoch; s')"#);
    assert_eq!(error.code().code(), "42804");
    let hint = error.hint().expect("a hint");
    let view = &hint[hint.find("CREATE VIEW").expect("a view")..hint.find(" For milliseconds").expect("its end")];
    db.run(view);
    assert_eq!(
        db.text(r#"SELECT ts::date, value FROM zscore_series('"timed_Odd ""log"', 'ts_', until => '2026-01-03')"#),
        "2026-01-01|24\n2026-01-02|24"
    );
}

#[test]
fn mistakes_are_named() {
    let mut db = daily(2, "1");
    db.run("ALTER TABLE t ADD wait interval, ADD part numeric DEFAULT 0.5, ADD odd float8 DEFAULT 'NaN'");
    for (options, code, words) in [
        ("'p0', 'x'", "22023", &["metric", "'p1' to 'p99'"][..]),
        ("'p100', 'x'", "22023", &["p100"]),
        ("'p99.9', 'x'", "22023", &["p99.9"]),
        ("'p95'", "22023", &["'p95' needs a value_column"]),
        ("'p95', 'g'", "42804", &["value_column"]),
        ("'duplicates'", "22023", &["value_column"]),
        ("'rate'", "22023", &["value_column"]),
        ("'rate', 'wait'", "42804", &["boolean"]),
        ("'rate', 'part'", "22023", &["0 or 1", "\"part\" holds 0.5", "'avg'"]),
        ("'rate', 'odd'", "22023", &["NaN"]),
        ("'freshness', 'x'", "22023", &["freshness", "value_column"]),
        ("min_value => 'NaN'", "22023", &["min_value", "NaN"]),
        ("max_value => 'Infinity'", "22023", &["max_value", "Leave it out"]),
        ("min_value => 2, max_value => 1", "22023", &["min_value", "max_value"]),
        ("min_change => -0.1", "22023", &["min_change", "share"]),
        ("min_change => 'NaN'", "22023", &["min_change"]),
        ("holidays => '{NULL}'", "22023", &["holidays", "NULL"]),
        ("holidays => '{infinity}'", "22023", &["holidays"]),
        ("holidays => '{5000000-01-01}'", "22023", &["holidays"]),
        ("holidays => array_fill(current_date, '{100001}')", "54000", &["holidays"]),
    ] {
        db.assert_error(&series("*", options, 2, ""), code, words);
    }
}
