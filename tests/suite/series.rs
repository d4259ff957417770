//! `zscore_series`.

use std::time::{Duration, Instant};

use zscore_tests::{Db, simulation};

use crate::aggregates::FORCE_PARALLEL;
use crate::explore::assert_null_is_refused;

/// The table `t (at, g, x)` with `count` rows on each of `days` days from 2026-01-01. `count` is SQL over the day `d`.
fn daily(days: u32, count: &str) -> Db {
    let mut db = Db::create();
    db.run(&format!(
        "CREATE TABLE t AS SELECT timestamptz '2026-01-01' + d * interval '1 day' + n * interval '1 minute' AS at, 'a' AS g,
                                  (50 + hashint4(d * 1000 + n) % 20)::float8 AS x
         FROM generate_series(0, {days} - 1) d, generate_series(1, {count}) n"
    ));
    db
}

fn day(number: u32) -> String {
    format!("timestamptz '2026-01-01' + interval '{number} days'")
}

fn series(select: &str, options: &str, rest: &str) -> String {
    format!("SELECT {select} FROM zscore_series('t', 'at', {options}) {rest}")
}

const FLAGS: &str = "count(*) FILTER (WHERE status = 'outlier'), count(DISTINCT incident)";

#[test]
fn simulated_data_meets_the_detection_targets() {
    let mut db = Db::create();
    for case in simulation::cases().iter().filter(|case| case.mean <= 300.0) {
        let outcome = case.run(&mut db, if case.mean > 50.0 { 1400 } else { 5000 });
        assert!(
            case.is_met(&outcome),
            "{}: {} false per 1,000, caught {:?}",
            case.name,
            outcome.false_per_1000,
            outcome.caught
        );
    }
}

#[test]
fn an_outage_is_seen_and_stays_flagged() {
    let mut db = daily(120, "200 + hashint4(d) % 15");
    let last = "ORDER BY ts DESC LIMIT 1";
    assert_eq!(
        db.text(&series("ts::date, value, n, status, reason", &format!("until => {}", day(121)), last)),
        "2026-05-01|0|0|outlier|no rows"
    );
    assert_eq!(db.text(&series(FLAGS, &format!("until => {}", day(151)), "")), "31|1");
    assert_eq!(db.text(&series(FLAGS, &format!("until => {}", day(520)), "")), "400|1");
}

#[test]
fn a_change_of_level_is_one_incident() {
    let mut db = daily(130, "CASE WHEN d < 120 THEN 500 ELSE 900 END + hashint4(d) % 25");
    assert_eq!(db.text(&series(FLAGS, &format!("until => {}", day(130)), "")), "10|1");
    assert_eq!(db.text(&series(FLAGS, &format!("until => {}, merge_gap => 0", day(130)), "")), "10|10");
    assert_eq!(db.text(&series(FLAGS, &format!("until => {}, direction => 'low'", day(130)), "")), "0|0");
    assert_eq!(db.text(&series(FLAGS, &format!("until => {}, min_spread => 200", day(130)), "")), "0|0");
}

#[test]
fn a_lasting_change_on_the_unwatched_side_is_learned() {
    let mut db = daily(140, "CASE WHEN d BETWEEN 60 AND 138 THEN 600 ELSE 200 END + hashint4(d) % 15");
    assert_eq!(
        db.text(&series("ts::date", &format!("until => {}, direction => 'low'", day(140)), "WHERE incident > 0")),
        "2026-05-20"
    );
}

#[test]
fn rounding_noise_is_no_anomaly() {
    let mut db = daily(61, "1");
    db.run(&format!("UPDATE t SET x = CASE WHEN at < {} THEN 0.3 ELSE 0.1::float8 + 0.2 END", day(60)));
    for metric in ["avg", "sum", "max", "median", "value"] {
        let sql =
            series("value, status", &format!("'{metric}', 'x', until => {}", day(61)), "ORDER BY ts DESC LIMIT 1");
        assert_eq!(db.text(&sql), "0.30000000000000004|ok", "{metric}");
    }
}

#[test]
fn a_new_group_warms_up_and_null_keys_are_a_group() {
    let mut db = daily(60, "30");
    db.run(&format!("INSERT INTO t SELECT at, NULL, x FROM t WHERE at >= {}; INSERT INTO t VALUES (NULL, 'b', 1), ('infinity', 'c', 1)", day(53)));
    let sql = series(
        "group_key, min(ts)::date, count(*), count(score)",
        &format!("group_by => '{{g}}', until => {}", day(60)),
        "GROUP BY 1 ORDER BY 2",
    );
    assert_eq!(db.text(&sql), "{\"g\": \"a\"}|2026-01-01|60|39\n{\"g\": null}|2026-02-23|7|0");
}

#[test]
fn each_metric_is_what_sql_computes_and_fills_gaps_by_its_kind() {
    let mut db = daily(4, "CASE d WHEN 2 THEN 0 ELSE 9 END");
    db.run("UPDATE t SET x = NULL WHERE extract(minute FROM at) = 1 OR at::date = '2026-01-04'");
    for (metric, sql, empty) in [
        ("count", "count(x)", "0"),
        ("sum", "coalesce(sum(x), 0)", "0"),
        ("distinct_count", "count(DISTINCT x)", "0"),
        ("avg", "avg(x)", "NULL"),
        ("min", "min(x)", "NULL"),
        ("max", "max(x)", "NULL"),
        ("median", "percentile_cont(0.5) WITHIN GROUP (ORDER BY x)", "NULL"),
        ("null_rate", "avg((x IS NULL)::int::float8)", "NULL"),
    ] {
        let mut expected = db.rows(&format!("SELECT {sql}, count(*) FROM t GROUP BY at::date ORDER BY at::date"));
        expected.insert(2, vec![empty.into(), "0".into()]);
        let options = format!("'{metric}', 'x', until => {} + interval '23 hours'", day(4));
        assert_eq!(db.rows(&series("value, n", &options, "")), expected, "{metric}");
        assert_eq!(db.text(&series("bool_and((value IS NULL) = (status = 'no_data'))", &options, "")), "t");
    }
}

#[test]
fn every_value_type_gives_the_same_series() {
    let mut db = daily(40, "5");
    for metric in ["sum", "avg", "median", "value"] {
        let select = |source: &str| {
            format!(
                "SELECT round(value::numeric, 6), round(score::numeric, 6) FROM zscore_series('{source}', 'at', '{metric}', 'x', until => {})",
                day(40)
            )
        };
        let expected = db.text(&select("t"));
        for x in ["x::int2", "x::int8", "x::real", "x::numeric", "x * interval '1 s'"] {
            db.run(&format!("DROP VIEW IF EXISTS v; CREATE VIEW v AS SELECT at, {x} AS x FROM t"));
            assert_eq!(db.text(&select("v")), expected, "{metric} of {x}");
        }
    }
}

#[test]
fn changes_of_the_clocks_raise_no_alarm() {
    let mut db = Db::create();
    db.run("SET timezone = 'Europe/Berlin'");
    for (change, hours) in [("2026-03-29", 23.0), ("2026-10-25", 25.0)] {
        db.run(&format!(
            "DROP TABLE IF EXISTS steady CASCADE;
             CREATE TABLE steady (local) AS SELECT generate_series((date '{change}' - 35)::timestamptz, (date '{change}' + 5)::timestamptz, '8.64 s')"
        ));
        for at in ["local", "local::timestamp"] {
            db.run(&format!("DROP VIEW IF EXISTS t; CREATE VIEW t AS SELECT {at} AS at FROM steady"));
            for bucket in ["1 day", "6 hours", "2 hours", "1 hour", "15 minutes"] {
                let options = format!("bucket => '{bucket}', threshold => 2.5, until => date '{change}' + 5");
                let sql =
                    series("count(incident), count(score) > 0, count(*) = count(DISTINCT ts), sum(n)", &options, "");
                assert_eq!(
                    db.text(&sql),
                    format!("0|t|t|{}", db.text(&format!("SELECT count(*) FROM t WHERE at < date '{change}' + 5"))),
                    "{at}, {options}"
                );
            }
        }
        db.run("DROP VIEW t; CREATE VIEW t AS SELECT local AS at FROM steady");
        assert_eq!(
            db.float(&series(
                "count(*)",
                &format!("bucket => '1 hour', until => date '{change}' + 1"),
                &format!("WHERE ts >= '{change}'")
            )),
            hours
        );
    }
}

#[test]
fn buckets_are_those_of_date_trunc_for_each_time_type_and_zone() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE events AS SELECT generate_series(timestamptz '2017-11-20', '2019-12-31', '317 minutes') AS at",
    );
    for zone in ["UTC", "America/Sao_Paulo", "Asia/Kathmandu", "Australia/Lord_Howe", "America/Havana"] {
        for (at, units) in [
            ("at", &["day", "week", "month", "quarter", "year"][..]),
            ("at::timestamp", &["day", "month"]),
            ("at::date", &["day", "week"]),
        ] {
            db.run(&format!(
                "SET timezone = '{zone}'; DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {at} AS at FROM events"
            ));
            for unit in units {
                let expected = db.text(&format!(
                    "SELECT date_trunc('{unit}', at::timestamp)::date, count(*) FROM t GROUP BY 1 ORDER BY 1"
                ));
                let bucket = if *unit == "quarter" { "3 months".into() } else { format!("1 {unit}") };
                let options =
                    format!("bucket => '{bucket}', time_zone => ' {} ', until => '2021-06-01'", zone.to_lowercase());
                let sql = series(&format!("(ts AT TIME ZONE '{zone}')::date, n"), &options, "WHERE n > 0");
                assert_eq!(
                    db.text(&format!("SET LOCAL timezone = 'Pacific/Apia'; {sql}")),
                    expected,
                    "{zone}, {at}, {unit}"
                );
            }
        }
    }
}

#[test]
fn short_months_raise_no_alarm_and_a_lost_half_does() {
    let mut db = daily(1461, "CASE WHEN d BETWEEN 1400 AND 1415 THEN 0 ELSE 300 END");
    assert_eq!(
        db.text(&series("ts::date", "bucket => '1 month', until => '2030-01-01'", "WHERE incident > 0")),
        "2029-11-01"
    );
}

#[test]
fn later_rows_and_since_change_no_verdict() {
    let mut db = daily(400, "CASE WHEN d IN (350, 380) THEN 3 ELSE 40 + hashint4(d) % 6 END");
    db.run("CREATE INDEX ON t (at); ANALYZE t");
    for options in [
        "metric => 'count'",
        "'avg', 'x'",
        "'value', 'x', history => 300",
        "'value', 'x', history => 300, group_by => '{g}'",
    ] {
        let rows = |db: &mut Db, more: String, filter: String| {
            db.text(&series(
                "ts, value, round(score::numeric, 8), status",
                &format!("{options}, {more}"),
                &format!("WHERE {filter}"),
            ))
        };
        let whole = |db: &mut Db, filter| rows(db, format!("until => {}", day(400)), filter);
        assert_eq!(
            rows(&mut db, format!("until => {}", day(360)), "true".into()),
            whole(&mut db, format!("ts < {}", day(360)))
        );

        let recent = rows(&mut db, format!("since => {}, until => {}", day(345), day(400)), "true".into());
        assert_eq!(recent, whole(&mut db, format!("ts >= {}", day(345))), "{options}");
    }
}

#[test]
fn since_reads_a_bounded_history() {
    let mut db = daily(7000, "5");
    db.run("CREATE INDEX ON t (at); ANALYZE t; SET max_parallel_workers_per_gather = 0; SET enable_seqscan = off");
    let read = "SELECT pg_stat_get_xact_tuples_returned('t_at_idx'::regclass)";
    for options in ["'count'", "'value', 'x', history => 300"] {
        let before = db.float(&format!("BEGIN; {read}"));
        db.run(&series("count(*)", &format!("{options}, since => {}, until => {}", day(6990), day(7000)), ""));
        let rows = db.float(&format!("{read}; COMMIT")) - before;
        assert!((1.0..5.0 * 1400.0).contains(&rows), "{rows} rows for {options}");
    }
}

#[test]
fn a_point_is_flagged_exactly_when_it_is_outside_its_band() {
    let mut db = daily(300, "CASE WHEN d % 41 = 40 THEN 90 ELSE 20 + hashint4(d) % 9 END");
    db.run(&format!("UPDATE t SET x = x + 15 WHERE at BETWEEN {} AND {}; UPDATE t SET x = NULL WHERE at::date = '2026-08-08' AND x > 40", day(200), day(203)));
    for metric in ["count", "sum", "avg", "min", "max", "median", "null_rate", "distinct_count", "value"] {
        let checks = "bool_and((status = 'outlier') = (value NOT BETWEEN low AND high)), bool_and((status = 'outlier') = is_outlier(score, 2)),
                      bool_and(expected BETWEEN low AND high), bool_or(status = 'outlier'), bool_and((status = 'ok') = (reason IS NULL))";
        assert_eq!(
            db.text(&series(
                checks,
                &format!("'{metric}', 'x', threshold => 2, until => {}", day(300)),
                "WHERE score IS NOT NULL"
            )),
            "t|t|t|t|t",
            "{metric}"
        );
    }
}

#[test]
fn raw_values_show_spikes_and_shifts_even_after_a_glitch() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE t AS SELECT timestamp '2020-01-01' + n * interval '5 minutes' AS at,
             CASE n WHEN 1000 THEN 1e300 WHEN 1500 THEN 400 WHEN 1700 THEN 'NaN' WHEN 1800 THEN NULL
                    ELSE 100 + 20 * sin(n * pi() / 144) + hashint4(n) / 1e9 - (n BETWEEN 2350 AND 2390)::int * 15 END AS x
         FROM generate_series(1, 3000) n",
    );
    let sql = "SELECT DISTINCT ON (incident) ordinality / 50 * 50, left(reason, 5) FROM zscore_series('t', 'at', 'value', 'x') WITH ORDINALITY
               WHERE incident > 0 AND ordinality > 900 ORDER BY incident, ts";
    assert_eq!(db.text(sql), "1000|spike\n1500|spike\n1700|not a\n2350|shift");
}

#[test]
fn extreme_values_give_no_error() {
    let mut db = daily(200, "1");
    for x in ["(ARRAY[1.7e308, -1.7e308, 0, 5e-324])[abs(hashtext(at::text)) % 4 + 1]", "0", "'Infinity'", "-1e-320"] {
        db.run(&format!("UPDATE t SET x = {x}"));
        for metric in ["sum", "max", "median", "value"] {
            assert_eq!(db.text(&series("count(*)", &format!("'{metric}', 'x', until => {}", day(200)), "")), "200");
        }
    }
}

#[test]
fn the_bucketing_query_runs_in_parallel() {
    let mut db = daily(60, "400");
    let sql = series("*", &format!("'median', 'x', group_by => '{{g}}', until => {}", day(60)), "");
    let serial = db.text(&sql);
    db.run(&format!(
        "CREATE FUNCTION in_worker() RETURNS bool STABLE PARALLEL SAFE LANGUAGE plpgsql AS $$ BEGIN
             RETURN EXISTS (SELECT FROM pg_stat_get_activity(pg_backend_pid()) WHERE backend_type = 'parallel worker');
         END $$;
         ALTER TABLE t RENAME TO base; ANALYZE base; CREATE VIEW t AS SELECT * FROM base WHERE x < 0 OR in_worker();
         {FORCE_PARALLEL}; SET parallel_leader_participation = off"
    ));
    assert_eq!(db.text(&sql), serial);
}

#[test]
fn absurd_numbers_of_buckets_are_refused_quickly() {
    let mut db = daily(30, "5");
    db.run("CREATE VIEW endless AS SELECT now() - n * interval '1 s' AS at FROM (SELECT generate_series(1, 2000000000) n) s");
    let start = Instant::now();
    db.assert_error(
        "SELECT zscore_series('endless', 'at', bucket => '1 microsecond')",
        "54000",
        &["too many buckets", "since"],
    );
    db.assert_error("SELECT zscore_series('t', 'at', until => 'infinity')", "54000", &["until", "infinity"]);
    for stray in ["0001-01-01", "-infinity"] {
        db.run(&format!("BEGIN; INSERT INTO t VALUES ('{stray}')"));
        assert_eq!(db.text(&series("count(*)", &format!("since => {}, until => {}", day(20), day(30)), "")), "10");
        db.assert_error("SELECT zscore_series('t', 'at')", "54000", &[stray, "since"]);
        db.run("ROLLBACK");
    }
    db.run("INSERT INTO t SELECT '2026-01-01', n FROM generate_series(1, 100) n");
    db.assert_error(
        "SELECT zscore_series('t', 'at', bucket => '1 minute', group_by => '{g}', until => '2026-12-01')",
        "54000",
        &["groups", "since"],
    );
    assert!(start.elapsed() < Duration::from_secs(20));
}

#[test]
fn mistakes_are_named() {
    let mut db = daily(1, "1");
    db.run("ALTER TABLE t ADD day date");
    for (options, code, words) in [
        ("'x'", "42804", &["time_column", "at, day"][..]),
        ("'at', 'mean', 'x'", "22023", &["metric", "'avg'"]),
        ("'at', 'sum'", "22023", &["value_column", "Usable columns: x"]),
        ("'at', 'avg', 'g'", "42804", &["value_column"]),
        ("'at', bucket => '0'", "22023", &["bucket"]),
        ("'at', bucket => '1 month 1 day'", "22023", &["bucket"]),
        ("'day', bucket => '1 hour'", "22023", &["bucket", "date"]),
        ("'at', bucket => '5 days', season => 'week'", "22023", &["season"]),
        ("'at', season => 'year'", "22023", &["season", "'week'"]),
        ("'at', time_zone => 'Mars/Olympus'", "22023", &["time_zone", "Mars"]),
        ("'at', history => 1", "22023", &["history"]),
        ("'at', history => 10, min_rows => 20", "22023", &["min_rows", "history"]),
        ("'at', merge_gap => -1", "22023", &["merge_gap"]),
        ("'at', since => '2030-01-01', until => '2020-01-01'", "22023", &["since"]),
    ] {
        db.assert_error(&format!("SELECT zscore_series('t', {options})"), code, words);
    }
}

#[test]
fn a_null_argument_of_a_series_or_check_hints_at_a_default_only_if_it_has_one() {
    let mut db = daily(1, "1");
    db.run("SELECT zscore_init()");
    for (call, argument, words) in [
        ("series(NULL, 'at')", "source", &[][..]),
        ("series('t', NULL)", "time_column", &["Usable columns: at."]),
        ("add_check(NULL, 't', 'at')", "name", &[]),
        ("add_check('c', NULL, 'at')", "source", &[]),
        ("add_check('c', 't', NULL)", "time_column", &["Usable columns: at."]),
        ("run_checks('{NULL}')", "names", &[]),
        ("drop_check(NULL)", "name", &[]),
        ("dismiss(NULL)", "incident_id", &[]),
        ("accept(NULL)", "incident_id", &[]),
    ] {
        assert_null_is_refused(&mut db, call, argument, words);
    }
    for argument in ["metric", "bucket", "until"] {
        db.assert_error(
            &format!("SELECT zscore_series('t', 'at', {argument} => NULL)"),
            "22023",
            &[argument, "default"],
        );
    }
}
