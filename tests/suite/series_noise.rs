//! `zscore_series` takes a series' noise from its own history, however the facts are stored.

use crate::feeds::{AVG, COUNT, Feeds, NEVER, RARELY, SUM};

const RATE: &str = "'rate', 'x'";
/// Most days lose about one row in a hundred, and a stormy one loses a third.
const IS_CANCELLED: &str = "random() < least(0.6, exp(-4.6 + 1.2 * shock))";

#[test]
fn a_rollup_shows_a_missing_a_small_and_a_large_day() {
    Feeds::daily(200)
        .values("CASE d WHEN 100 THEN NULL WHEN 125 THEN 500 WHEN 160 THEN 50000 ELSE round(normal(5000, 100)) END")
        .judge(SUM)
        .assert_flagged("d IN (100, 125, 160)")
        .assert_quiet("d >= 21 AND d NOT IN (100, 125, 160)", RARELY)
        .assert_all("d >= 60", "low > 3500 AND high < 7000");
}

#[test]
fn a_feed_that_never_varied_is_missed_on_its_first_empty_day() {
    let mut feeds = Feeds::daily(566);
    for rows in [1, 4] {
        feeds
            .rows(&format!("CASE WHEN d < 365 THEN {rows} ELSE 0 END"), "1")
            .judge(COUNT)
            .assert_quiet("d BETWEEN 21 AND 364", NEVER)
            .assert_flagged("d >= 365");
    }
}

#[test]
fn a_few_rows_a_day_by_chance_are_quiet() {
    let mut feeds = Feeds::daily(365);
    for mean in [0.3, 1.0, 4.0] {
        feeds.rows(&format!("poisson({mean})"), "1").judge(COUNT).assert_quiet("d >= 60", RARELY);
    }
}

#[test]
fn a_logged_row_count_may_gain_a_few_but_not_lose_a_tenth() {
    Feeds::daily(120)
        .values("5000 + 2 * (d >= 40 + g)::int + 3 * (d >= 70 + g)::int - 500 * (d >= 110)::int")
        .judge("'max', 'x'")
        .assert_quiet("d BETWEEN 21 AND 109", NEVER)
        .assert_flagged("d = 110");
}

#[test]
fn a_precise_average_shows_a_small_jump() {
    Feeds::daily(150)
        .values("normal(CASE WHEN d < 140 THEN 293 ELSE 294 END, 0.05)")
        .judge(AVG)
        .assert_quiet("d BETWEEN 21 AND 139", RARELY)
        .assert_flagged("d = 140");
}

#[test]
fn a_count_steadier_than_chance_shows_the_loss_of_a_fifth() {
    Feeds::daily(150)
        .rows("normal(300, 4.5) * CASE d WHEN 120 THEN 0.8 ELSE 1 END", "1")
        .judge(COUNT)
        .assert_flagged("d = 120")
        .assert_quiet("d >= 21 AND d <> 120", RARELY);
}

#[test]
fn erratic_weekends_are_quiet_and_do_not_hide_a_bad_weekday() {
    let count = "CASE WHEN d = 301 THEN 120 WHEN is_workday THEN normal(200, 8) ELSE 150 * exp(0.6 * shock) END";
    Feeds::daily(365)
        .rows(count, "1")
        .judge(COUNT)
        .assert_flagged("d = 301")
        .assert_quiet("d >= 90 AND NOT is_workday", 2.0 * RARELY)
        .assert_quiet("d >= 21 AND is_workday AND d <> 301", RARELY);
}

#[test]
fn a_load_that_straddles_two_hours_is_quiet_until_it_comes_in_the_afternoon() {
    // Three loads in four come before 7:00, as they do when the time is anywhere from 6:45 to 7:05.
    let load_hour = "CASE WHEN d = 320 THEN 15 WHEN shock < 0.674 THEN 6 ELSE 7 END";
    Feeds::hourly(336)
        .rows(&format!("CASE WHEN hour = {load_hour} THEN 300 ELSE 0 END"), "1")
        .judge(COUNT)
        .assert_flagged("d = 320 AND hour = 15")
        .assert_quiet("d >= 22 AND d <> 320 AND hour IN (6, 7)", RARELY)
        .assert_quiet("d >= 22 AND d <> 320 AND hour NOT IN (6, 7)", NEVER);
}

#[test]
fn one_failed_row_among_a_few_is_quiet() {
    let mut feeds = Feeds::daily(500);
    for rows in ["4", "20"] {
        feeds
            .rows(rows, "(random() < 0.99)::int")
            .judge(AVG)
            .assert_quiet("d >= 21 AND round(n * (1 - value)) = 1", 3.0 * RARELY)
            .assert_quiet("d >= 21", RARELY);
    }
}

#[test]
fn a_day_with_every_row_cancelled_is_flagged_among_stormy_days() {
    let mut feeds = Feeds::daily(300);
    feeds.rows("300", &format!("(d = 250 OR {IS_CANCELLED})::int"));
    for metric in [AVG, RATE] {
        feeds
            .judge(metric)
            .assert_flagged("d = 250")
            .assert_all("d >= 21", "low >= 0 AND high <= 1")
            .assert_quiet("d >= 21 AND value < 0.05", RARELY);
    }
}

#[test]
fn an_average_delay_near_zero_keeps_a_band_in_proportion() {
    let mut feeds = Feeds::daily(300);
    // Calm days come just above 0, or on both sides of it.
    for calm in [0, -3] {
        feeds
            .rows("50", &format!("CASE d WHEN 250 THEN 10000 ELSE {calm} + exp(2 + shock) * 2 * random() END"))
            .judge(AVG)
            .assert_flagged("d = 250")
            .assert_all("d >= 60", "low > -1000 AND high < 2000")
            .assert_quiet("d >= 21 AND value < 25", RARELY);
    }
}

#[test]
fn a_band_keeps_its_width_as_the_average_crosses_zero() {
    let mut feeds = Feeds::daily(400);
    for level in ["0", "4 - d / 50.0", "d / 50.0 - 4"] {
        feeds
            .values(&format!("normal({level}, 1) + CASE d WHEN 200 THEN 15 WHEN 230 THEN -15 ELSE 0 END"))
            .judge(AVG)
            .assert_flagged("d IN (200, 230)")
            .assert_all("d >= 60", "high - low BETWEEN 3 AND 25");
    }
}

#[test]
fn a_band_lies_within_what_the_metric_can_be() {
    let mut feeds = Feeds::daily(150);
    feeds.rows("1 + poisson(2 * exp(shock))", "CASE WHEN i = 1 OR random() < 0.7 THEN (random() < 0.9)::int END");
    for (metric, claim) in [
        (COUNT, "low >= 0"),
        (SUM, "low >= 0"),
        ("'distinct_count', 'x'", "low >= 0"),
        ("'null_rate', 'x'", "low >= 0 AND high <= 1"),
        (AVG, "low >= 0 AND high <= 1"),
        (RATE, "low >= 0 AND high <= 1"),
        ("'duplicates', 'x'", "low >= 0"),
        ("'freshness'", "coalesce(low, 0) >= 0"),
    ] {
        feeds.judge(metric).assert_all("d >= 30", &format!("{claim} AND expected <= high"));
    }
}

#[test]
fn a_steady_distinct_count_shows_a_drop() {
    Feeds::daily(120)
        .rows("normal(100, 10)", "i % CASE WHEN d < 100 THEN 15 ELSE 9 END")
        .judge("'distinct_count', 'x'")
        .assert_quiet("d BETWEEN 21 AND 99", NEVER)
        .assert_flagged("d = 100");
}

#[test]
fn an_average_of_office_hours_is_judged_after_three_weeks() {
    Feeds::hourly(70)
        .rows("10 * is_office_hour::int", "normal(CASE WHEN d = 23 AND hour = 11 THEN 100 ELSE 50 END, 5)")
        .judge(AVG)
        .assert_flagged("d = 23 AND hour = 11")
        .assert_quiet("d >= 22 AND is_office_hour AND (d, hour) <> (23, 11)", RARELY);
}

#[test]
fn a_sum_of_daily_counts_is_judged_as_the_count_of_the_rows() {
    let mut feeds = Feeds::daily(250);
    let fault = "CASE d WHEN 100 THEN 0 WHEN 130 THEN 0.5 WHEN 160 THEN 2 ELSE 1 - 0.3 * (d >= 200)::int END";
    for count in ["4", "poisson(3)", "poisson(40)", "normal(150, 3)", "(50 + 50 * is_workday::int) * exp(0.2 * shock)"]
    {
        feeds
            .rows(&format!("{count} * {fault}"), "1")
            .judge(COUNT)
            .remember()
            .run("CREATE TABLE rollup AS SELECT g, at::date AS at, count(*) AS x FROM t GROUP BY 1, 2")
            .run("DROP TABLE t; ALTER TABLE rollup RENAME TO t")
            .judge(SUM)
            .assert_as_before("true", "value, status, incident");
    }
}

#[test]
fn a_share_is_judged_alike_as_an_average_a_rate_and_a_null_rate() {
    let mut feeds = Feeds::daily(200);
    for (count, is_true) in [("4", "random() < 0.99"), ("1 + poisson(20)", "random() < 0.3"), ("100", IS_CANCELLED)] {
        feeds
            .rows(count, &format!("(CASE d WHEN 100 THEN true WHEN 150 THEN false ELSE {is_true} END)::int"))
            .run("ALTER TABLE t ADD is_set bool, ADD unset int; UPDATE t SET is_set = x = 1, unset = nullif(x, 1)")
            .judge(AVG)
            .assert_in_each_group("d IN (100, 150)", "bool_or(status = 'outlier')")
            .remember();
        for metric in ["'null_rate', 'unset'", RATE, "'rate', 'is_set'"] {
            feeds.judge(metric).assert_as_before("true", "value::float4, status, incident");
        }
    }
}
