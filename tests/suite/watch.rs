//! `zscore_watch`: what it measures, and that each fault is one incident.

use zscore_tests::Db;
use zscore_tests::shops::{self, run_after};

use crate::window_limits::assert_no_temporary_files;

const FAULTY_DAY: u32 = 60;
const INCIDENTS: &str = "SELECT concat_ws(' ', metric, column_name, category, state) FROM zscore_incidents ORDER BY id";

fn empty() -> Db {
    let mut db = Db::create();
    db.run(shops::DAY_FUNCTION);
    db.run("SELECT zscore_init()");
    db
}

/// A watch that has run up to the faulty day.
fn watched(options: &str) -> Db {
    let mut db = empty();
    shops::create(&mut db, 1, 100, 200);
    db.run(&format!("CREATE INDEX ON shop (at); SELECT zscore_watch('shop', 'at'{options})"));
    assert_eq!(run_after(&mut db, FAULTY_DAY - 1), 0);
    db
}

fn replay(db: &mut Db, days: std::ops::Range<u32>) -> u32 {
    days.map(|day| run_after(db, day)).sum()
}

#[test]
fn a_clean_table_is_quiet_across_the_end_of_a_month() {
    let mut db = watched("");
    assert_eq!(replay(&mut db, FAULTY_DAY..100), 0, "{}", db.text(INCIDENTS));
}

/// How many points hold values of each column, as it stands after each of 30 nightly runs from `first_day`.
fn stored_values(db: &mut Db, first_day: u32, column: &str) -> Vec<String> {
    let stored = format!("SELECT count(counts) FROM zscore_points WHERE column_name = '{column}'");
    let nights = first_day..first_day + 30;
    nights.map(|day| (run_after(db, day), db.text(&stored)).1).collect()
}

#[test]
fn unique_values_are_never_written_whatever_the_age_and_size_of_the_table() {
    for (first_day, rows, time_column) in
        [(0, 3, "'at'"), (0, 15, "'at'"), (60, 15, "'at'"), (0, 45, "'at'"), (0, 1, "NULL")]
    {
        let mut db = empty();
        shops::create(&mut db, 1, if time_column == "NULL" { 20 } else { 100 }, rows);
        db.run(&format!(
            "ALTER TABLE shop ADD secret text DEFAULT gen_random_uuid(); SELECT zscore_watch('shop', {time_column});
             ALTER TABLE zscore_points ADD CHECK (column_name <> 'secret' OR counts IS NULL)"
        ));
        assert_eq!(stored_values(&mut db, first_day, "secret"), ["0"; 30]);
        assert_eq!(db.text("SELECT DISTINCT status FROM zscore_runs WHERE status = 'error'"), "");
        assert_eq!(db.text("SELECT count(counts) > 25 FROM zscore_points WHERE column_name = 'country'"), "t");
        assert_eq!(db.text("SELECT count(*) FROM zscore_incidents WHERE column_name = 'secret'"), "0");
    }
}

#[test]
fn values_that_repeat_are_erased_for_good_once_they_prove_too_many() {
    let mut db = empty();
    shops::create(&mut db, 1, 40, 60);
    db.run("ALTER TABLE shop ADD customer text; UPDATE shop SET customer = id / 4; SELECT zscore_watch('shop', 'at')");
    let stored = stored_values(&mut db, 0, "customer");
    assert_eq!(stored[..5], ["1", "2", "3", "4", "5"]);
    assert_eq!(stored[20..], ["0"; 10]);
}

#[test]
fn a_column_that_turns_unique_loses_its_values_and_one_that_starts_to_repeat_is_followed() {
    let mut db = empty();
    db.run(
        "CREATE TABLE shop AS
         SELECT day(n / 4) + interval '1 hour' AS at, CASE WHEN n < 12 THEN 'none' ELSE md5(n::text) END AS token,
                CASE WHEN n < 12 THEN n ELSE n % 2 END::text AS kind
         FROM generate_series(0, 119) n;
         SELECT zscore_watch('shop', 'at')",
    );
    let tokens = stored_values(&mut db, 0, "token");
    assert_eq!((tokens[2].as_str(), tokens[29].as_str()), ("3", "0"));
    assert_eq!(db.text("SELECT count(counts) >= 27 FROM zscore_points WHERE column_name = 'kind'"), "t");
}

#[test]
fn a_rollup_and_a_listed_column_are_followed_though_no_bucket_repeats_a_value() {
    let mut db = empty();
    db.run(
        "CREATE TABLE shop AS SELECT day(n) AS at, code FROM generate_series(0, 60) n, unnest('{DE,FR,NL}'::text[]) code;
         CREATE TABLE codes AS SELECT DISTINCT code FROM shop;
         SELECT zscore_watch('shop', 'at'), zscore_watch('codes', columns => '{code}')",
    );
    assert_eq!(replay(&mut db, 0..40), 0);
    db.run("UPDATE shop SET code = 'XX' WHERE code = 'NL' AND at >= day(40); UPDATE codes SET code = 'XX' WHERE code = 'NL'");
    run_after(&mut db, 40);
    let new_values =
        "SELECT check_name FROM zscore_incidents WHERE (metric, category) = ('new_value', 'XX') ORDER BY 1";
    assert_eq!(db.text(new_values), "codes\nshop");
}

#[test]
fn points_that_spill_are_stored_alike_and_a_full_disk_stores_none() {
    let points = "SELECT * FROM zscore_points ORDER BY metric, column_name, ts";
    let mut db = watched("");
    let in_memory = db.text(points);
    db.run("SELECT zscore_drop_check('shop'); SELECT zscore_watch('shop', 'at'); SET work_mem = '64kB'");
    let run = format!("SELECT message FROM zscore_run_checks(as_of => day({FAULTY_DAY}))");
    // The rows of the source take less room on disk than their points do.
    let messages =
        db.text(&format!("BEGIN; DELETE FROM shop WHERE id % 100 > 0; SET LOCAL temp_file_limit = '100kB'; {run}"));
    assert!(messages.contains("temp_file_limit"), "{messages}");
    assert_eq!(db.text(points), "");
    assert_no_temporary_files(&mut db);
    db.run(&format!("ROLLBACK; {run}"));
    assert_eq!(db.text(points), in_memory);
}

#[test]
fn stored_values_are_limited_in_bytes() {
    let mut db = watched("");
    db.run(
        "UPDATE zscore_points SET counts = jsonb_build_object(repeat('x', 3000000), 2)
         WHERE metric = 'values' AND column_name = 'country'",
    );
    let message = db.text(&format!("SELECT message FROM zscore_run_checks(as_of => day({FAULTY_DAY} + 1))"));
    assert!(message.contains("the values stored for one column come to over 128 MB"), "{message}");
}

#[test]
fn the_same_call_from_another_time_zone_changes_nothing() {
    let mut db = watched("");
    let add = "SELECT zscore_watch('shop', 'at'), zscore_add_check('volume', 'shop', 'at')";
    let saved = "SELECT name, revision, time_zone, judged_until IS NULL FROM zscore_checks ORDER BY 1";
    db.run(add);
    let before = db.text(saved);
    db.run(&format!("SET timezone = 'Europe/Paris'; {add}"));
    assert_eq!(db.text(saved), before);
    db.run("SELECT zscore_watch('shop', 'at', time_zone => 'Asia/Tokyo')");
    assert_eq!(db.text("SELECT revision, time_zone FROM zscore_checks WHERE name = 'shop'"), "2|Asia/Tokyo");
}

#[test]
fn stored_points_match_plain_sql_with_and_without_workers() {
    let parallel = "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0";
    for settings in ["SET max_parallel_workers_per_gather = 0", parallel] {
        let mut db = empty();
        shops::create(&mut db, 2, 10, 300);
        db.run(&format!("{settings}; ANALYZE shop; SELECT zscore_watch('shop', 'at', group_by => '{{is_gift}}')"));
        run_after(&mut db, 9);
        let plain = "
            SELECT jsonb_build_object('is_gift', is_gift), date_trunc('day', at), $value FROM shop GROUP BY is_gift, 2";
        for (metric, column, value) in [
            ("count", "", "count(*)"),
            ("freshness", "", "extract(epoch FROM date_trunc('day', max(at)) + '1 day' - max(at))"),
            ("null_rate", "rating", "avg((rating IS NULL)::int)"),
            ("median", "amount", "percentile_cont(0.5) WITHIN GROUP (ORDER BY amount)"),
            ("min", "margin", "min(margin)"),
            ("max", "wait", "extract(epoch FROM max(wait))"),
            ("values", "quantity", "count(DISTINCT quantity)"),
        ] {
            let stored = format!(
                "SELECT group_key, ts, round(value::numeric, 5) FROM zscore_points
                 WHERE metric = '{metric}' AND coalesce(column_name, '') = '{column}' ORDER BY 1, 2"
            );
            let plain = plain.replace("$value", &format!("round(({value})::numeric, 5)"));
            assert_eq!(db.text(&stored), db.text(&format!("{plain} ORDER BY 1, 2")), "{metric}");
        }
        let stored = "SELECT key, sum(c.value::int) FROM zscore_points, jsonb_each_text(counts) c
                      WHERE column_name = 'brand' GROUP BY 1 ORDER BY 1";
        assert_eq!(db.text(stored), db.text("SELECT brand, count(*) FROM shop GROUP BY 1 ORDER BY 1"));
    }
}

#[test]
fn each_planted_fault_is_one_incident_on_its_first_night_and_stays_open() {
    let mut db = watched("");
    for (fault, incident) in [
        ("DELETE FROM shop WHERE $since", "count"),
        ("INSERT INTO shop SELECT * FROM shop WHERE $since", "count"),
        ("UPDATE shop SET country = NULL WHERE $since", "null_rate country"),
        ("UPDATE shop SET amount = NULL WHERE $since", "null_rate amount"),
        ("UPDATE shop SET amount = amount * 100 WHERE $since", "median amount"),
        ("UPDATE shop SET amount = amount / 100 WHERE $since", "median amount"),
        ("UPDATE shop SET amount = 999999 WHERE $since AND id % 50 = 0", "max amount"),
        ("UPDATE shop SET country = 'NL' WHERE $since AND id % 20 = 0", "new_value country NL"),
        ("UPDATE shop SET country = 'N/A' WHERE $since AND id % 2 = 0", "new_value country N/A"),
        ("UPDATE shop SET country = 'DE' WHERE $since AND country = 'FR'", "missing_value country FR"),
        ("UPDATE shop SET country = id WHERE $since", "values country"),
        ("ALTER TABLE shop DROP amount", "columns amount"),
        ("ALTER TABLE shop ADD vat numeric", "columns vat"),
        ("ALTER TABLE shop ALTER quantity TYPE bigint", "columns quantity"),
    ] {
        db.run(&format!("BEGIN; {}", fault.replace("$since", &format!("at >= day({FAULTY_DAY})"))));
        assert_eq!(run_after(&mut db, FAULTY_DAY), 1, "{fault}: {}", db.text(INCIDENTS));
        replay(&mut db, FAULTY_DAY + 1..FAULTY_DAY + 20);
        assert_eq!(db.text(INCIDENTS), format!("{incident} open"), "{fault}");
        db.run("ROLLBACK");
    }
}

#[test]
fn a_small_regular_group_that_vanishes_for_a_month_is_one_incident() {
    let mut db = empty();
    shops::create(&mut db, 3, 100, 100);
    db.run(
        "UPDATE shop SET country = 'LI' WHERE id IN (
             SELECT min(id) FROM shop WHERE at < day(60) OR at >= day(90) GROUP BY at::date);
         SELECT zscore_watch('shop', 'at', columns => '{country}')",
    );
    assert_eq!(replay(&mut db, 59..64), 1);
    replay(&mut db, 64..90);
    assert_eq!(db.text(INCIDENTS), "missing_value country LI open");
    replay(&mut db, 90..100);
    assert_eq!(db.text(INCIDENTS), "missing_value country LI closed");
}

#[test]
fn an_accepted_change_is_the_norm() {
    let mut db = watched("");
    db.run("UPDATE shop SET country = replace(country, 'FR', 'France'), amount = amount * 100 WHERE at >= day(60)");
    assert_eq!(replay(&mut db, 60..62), 2);
    db.run("SELECT zscore_accept(id) FROM zscore_incidents");
    assert_eq!(replay(&mut db, 62..80), 0, "{}", db.text(INCIDENTS));
    assert_eq!(db.text("SELECT count(*) FROM zscore_points WHERE status = 'outlier' AND ts >= day(62)"), "0");
}

#[test]
fn a_dropped_column_that_was_listed_is_an_incident_until_it_is_back() {
    let mut db = watched(", columns => '{Amount, country}'");
    db.run("ALTER TABLE shop RENAME amount TO total");
    assert_eq!(replay(&mut db, 60..63), 1);
    assert_eq!(
        db.text("SELECT state, reason FROM zscore_incidents"),
        "open|column \"amount\" (numeric) was dropped; column \"total\" (numeric) was added"
    );
    db.run("ALTER TABLE shop RENAME total TO amount");
    assert_eq!(replay(&mut db, 63..66), 0);
    assert_eq!(db.text(INCIDENTS), "columns amount closed");
}

#[test]
fn watching_again_keeps_the_history_and_an_unseen_change_of_columns() {
    let mut db = watched("");
    db.run("ALTER TABLE shop DROP token");
    assert_eq!(db.text("SELECT zscore_watch('shop', 'AT')"), "shop");
    assert_eq!(db.text("SELECT count(*), max(revision), max(stored_until) = day(60) FROM zscore_checks"), "1|1|t");
    assert_eq!(run_after(&mut db, FAULTY_DAY), 1);

    db.run("CREATE TABLE sales (at date); SELECT zscore_add_check('sales', 'sales', 'at', threshold => 9)");
    assert_eq!(db.text("SELECT zscore_watch('sales', 'at')"), "public.sales");
    db.run("SELECT zscore_watch('sales', 'at', name => 'sales')");
    assert_eq!(db.text("SELECT metric, threshold FROM zscore_checks WHERE name = 'sales'"), "table|NULL");
}

#[test]
fn holidays_are_not_judged() {
    let mut db = watched(", holidays => '{2024-03-01}'");
    db.run("UPDATE shop SET amount = amount * 100, country = 'XX', rating = NULL WHERE at::date = '2024-03-01'");
    assert_eq!(replay(&mut db, 60..64), 0, "{}", db.text(INCIDENTS));
}

#[test]
fn without_a_time_column_runs_are_the_points() {
    let mut db = empty();
    shops::create(&mut db, 4, 50, 100);
    db.run("CREATE TABLE stock AS SELECT id, receipt, amount, country, rating FROM shop LIMIT 0");
    db.run("SELECT zscore_watch('stock')");
    let load = |db: &mut Db, day: u32| {
        db.run(&format!(
            "INSERT INTO stock SELECT id, receipt, amount, country, rating FROM shop WHERE at::date = day({day})::date"
        ));
    };
    // Two nights have no run.
    for day in 0..40 {
        load(&mut db, day);
        assert!(matches!(day, 20 | 21) || run_after(&mut db, day) == 0, "day {day}: {}", db.text(INCIDENTS));
    }
    assert_eq!(db.text("SELECT count(*) FROM zscore_points WHERE metric = 'count'"), "38");
    for (fault, incident) in [
        ("TRUNCATE stock", "count"),
        ("DELETE FROM stock WHERE id > (SELECT max(id) FROM shop WHERE at < day(40))", "count"),
        ("INSERT INTO stock TABLE stock", "count"),
        ("UPDATE stock SET amount = NULL", "null_rate amount"),
        ("UPDATE stock SET amount = amount * 100 WHERE amount < 500", "median amount"),
        ("UPDATE stock SET country = 'DE' WHERE country = 'FR'", "missing_value country FR"),
    ] {
        db.run("BEGIN");
        load(&mut db, 40);
        db.run(fault);
        assert_eq!(run_after(&mut db, 40), 1, "{fault}: {}", db.text(INCIDENTS));
        for day in 41..44 {
            if incident != "count" {
                load(&mut db, day);
                db.run(fault);
            }
            run_after(&mut db, day);
        }
        assert_eq!(db.text(INCIDENTS), format!("{incident} open"), "{fault}");
        db.run("ROLLBACK");
    }
}

#[test]
fn five_hundred_columns_are_measured_where_workers_are_on_offer() {
    let mut db = empty();
    let columns: Vec<_> = (0..500).map(|number| format!("(n + {number}) % 7 + 100 AS c{number}")).collect();
    db.run(&format!(
        "CREATE TABLE wide AS SELECT day(n / 20) AS at, {} FROM generate_series(0, 599) AS n;
         UPDATE wide SET c499 = NULL WHERE at = day(29);
         SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
         SELECT zscore_watch('wide', 'at')",
        columns.join(", ")
    ));
    assert_eq!(run_after(&mut db, 29), 1);
    assert_eq!(db.text(INCIDENTS), "null_rate c499 open");
    assert_eq!(db.text("SELECT count(*) FROM zscore_points"), ((2 + 500 * 5) * 30).to_string());
}

#[test]
fn a_million_distinct_values_take_little_memory_and_no_storage() {
    let mut db = empty();
    db.run(
        "CREATE VIEW hits AS SELECT day(n % 2) AS at, n::text AS path
         FROM (SELECT a * 1000 + b FROM generate_series(0, 999) AS a, generate_series(0, 999) AS b) AS s(n);
         SELECT zscore_watch('hits', 'at')",
    );
    let megabytes = db.peak_megabytes("SELECT * FROM zscore_run_checks(as_of => day(2))");
    assert!(megabytes < 30.0, "{megabytes} MB");
    assert_eq!(
        db.text("SELECT count(*), sum(sample), count(counts) FROM zscore_points WHERE metric = 'values'"),
        "2|1000000|0"
    );
}

#[test]
fn columns_of_any_type_and_name_can_be_watched() {
    let mut db = empty();
    db.run(
        r#"CREATE TYPE mood AS ENUM ('glad', 'it''s "bad"'); CREATE DOMAIN price AS money;
           CREATE TABLE "Odd one" AS
           SELECT day(n)::date AS "When?", 'it''s "bad"'::mood AS "a"" @.b", 1.5::price AS number, '{}'::json AS t,
                  point(1, 2) AS n, ARRAY[1] AS c0, 'NaN'::real AS k0, repeat('x', 9000) AS prose, 'é'::char(3) AS s,
                  '::1'::inet AS host, '\x00'::bytea AS bytes
           FROM generate_series(0, 39) AS n;
           SELECT zscore_watch('"Odd one"', 'When?')"#,
    );
    assert_eq!(run_after(&mut db, 39), 0);
    assert_eq!(
        db.text("SELECT counts FROM zscore_points WHERE metric = 'values' AND ts = day(39) ORDER BY column_name"),
        "{\"it's \\\"bad\\\"\": 1}\n{\"::1/128\": 1}\nNULL\n{\"é\": 1}"
    );
}

#[test]
fn bad_arguments_are_refused_and_save_nothing() {
    let mut db = empty();
    db.run("CREATE TABLE t (at date, x int, j json); CREATE TEMP TABLE brief (x int)");
    for (arguments, code, word) in [
        ("'t', 'nope'", "42703", "time_column"),
        ("'t', 'x'", "42804", "time_column"),
        ("'t', columns => '{nope}'", "42703", "columns"),
        ("'t', 'at', bucket => '1 hour'", "22023", "whole days"),
        ("'t', bucket => '0'", "22023", "bucket"),
        ("'t', delay => '-1 day'", "22023", "delay"),
        ("'t', name => ' '", "22023", "name"),
        ("'t', holidays => '{infinity}'", "22023", "holidays"),
        ("'t', group_by => '{j}'", "42883", "json"),
        ("'brief'", "42809", "temporary"),
    ] {
        db.assert_error(&format!("SELECT zscore_watch({arguments})"), code, &[word]);
    }
    assert_eq!(db.text("SELECT count(*) FROM zscore_checks"), "0");
}
