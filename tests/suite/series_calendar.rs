//! `zscore_series` learns the calendar, and still judges the days that it has learned.

use crate::feeds::{COUNT, Feeds, NEVER, RARELY, SUM};

/// The share of a noisy feed's special days that may be flagged. There are few of them, each with little history.
const SELDOM: f64 = 0.07;
/// Relative noise, and the shares of ordinary and of special days that may then be flagged.
const NOISES: [(f64, f64, f64); 2] = [(0.0, NEVER, NEVER), (0.02, RARELY, SELDOM)];

const EASTER: &str =
    "('{2019-04-21, 2020-04-12, 2021-04-04, 2022-04-17, 2023-04-09}'::date[])[extract(year FROM day) - 2018]";

/// Each month has a load five times the size of an ordinary day, on the day `is_due`.
#[track_caller]
fn assert_learns_monthly(is_due: &str) {
    let mut feeds = Feeds::daily(730);
    let fault = "CASE date_trunc('month', day)::date WHEN '2020-06-01' THEN 100 WHEN '2020-08-01' THEN 0
                                                     WHEN '2020-10-01' THEN 5000 END";
    for (noise, ordinary_flags, special_flags) in NOISES {
        feeds
            .values(&format!("round(CASE WHEN {is_due} THEN coalesce({fault}, 500) ELSE 100 END * normal(1, {noise}))"))
            .judge(SUM)
            .assert_quiet(&format!("d >= 151 AND {is_due} AND {fault} IS NULL"), special_flags)
            .assert_quiet(&format!("d >= 151 AND NOT ({is_due})"), ordinary_flags)
            .assert_flagged(&format!("{is_due} AND {fault} IS NOT NULL"));
    }
}

/// Each year the days `is_holiday` have 40% of their usual volume.
#[track_caller]
fn assert_learns_yearly(is_holiday: &str) {
    let mut feeds = Feeds::daily(1826);
    let is_last = format!("day >= '2023-01-01' AND {is_holiday}");
    let volume = |noise: f64, last_share: f64| {
        format!(
            "round(CASE WHEN is_workday THEN 1000 ELSE 700 END * normal(1, {noise})
                   * CASE WHEN {is_last} THEN {last_share} WHEN {is_holiday} THEN 0.4 ELSE 1 END)"
        )
    };
    for (noise, ordinary_flags, special_flags) in NOISES {
        feeds
            .values(&volume(noise, 0.4))
            .judge(SUM)
            .assert_flagged(&format!("d < 365 AND {is_holiday}"))
            .assert_quiet(&format!("d >= 365 AND {is_holiday}"), special_flags)
            .assert_quiet(&format!("d >= 21 AND NOT ({is_holiday})"), ordinary_flags);
        for last_share in [0.0, 4.0] {
            feeds.values(&volume(noise, last_share)).judge(SUM).assert_flagged(&is_last);
        }
    }
}

#[test]
fn a_feed_of_one_load_a_month_is_learned_and_a_missed_load_is_flagged() {
    Feeds::daily(730)
        .rows("CASE WHEN day_of_month = 4 AND day <> '2020-06-04' THEN 300 ELSE 0 END", "1")
        .judge(COUNT)
        .assert_quiet("d >= 151 AND day <> '2020-06-04'", NEVER)
        .assert_flagged("day = '2020-06-04'");
}

#[test]
fn month_end_rows_are_learned_and_a_missed_load_is_flagged() {
    Feeds::daily(550)
        .rows("poisson(CASE WHEN is_month_end AND day <> '2020-04-30' THEN 500 ELSE 100 END)", "1")
        .judge(COUNT)
        .assert_quiet("d >= 151 AND is_month_end AND day <> '2020-04-30'", SELDOM)
        .assert_quiet("d >= 151 AND NOT is_month_end", RARELY)
        .assert_flagged("day = '2020-04-30'");
}

#[test]
fn the_last_day_of_the_month_is_learned() {
    assert_learns_monthly("is_month_end");
}

#[test]
fn the_first_day_of_the_month_is_learned() {
    assert_learns_monthly("day_of_month = 1");
}

#[test]
fn a_day_in_the_middle_of_the_month_is_learned() {
    assert_learns_monthly("day_of_month = 15");
}

#[test]
fn the_first_working_day_is_learned() {
    assert_learns_monthly("is_workday AND (day_of_month = 1 OR weekday = 1 AND day_of_month <= 3)");
}

#[test]
fn the_last_working_day_is_learned() {
    assert_learns_monthly("is_workday AND (is_month_end OR weekday = 5 AND extract(month FROM day + 3) <> month)");
}

#[test]
fn a_holiday_on_a_fixed_date_is_learned() {
    assert_learns_yearly("month = 12 AND day_of_month = 25");
}

#[test]
fn a_holiday_on_the_fourth_thursday_is_learned() {
    assert_learns_yearly("month = 11 AND weekday = 4 AND day_of_month BETWEEN 22 AND 28");
}

#[test]
fn a_holiday_on_the_last_monday_is_learned() {
    assert_learns_yearly("month = 5 AND weekday = 1 AND day_of_month >= 25");
}

#[test]
fn the_observed_day_of_a_weekend_holiday_is_learned() {
    // July 4 fell on a Saturday in 2020, and on a Sunday in 2021.
    assert_learns_yearly("day IN ('2019-07-04', '2020-07-03', '2021-07-05', '2022-07-04', '2023-07-04')");
}

#[test]
fn the_days_around_easter_are_learned() {
    assert_learns_yearly(&format!("day - {EASTER} IN (-2, 1)"));
}

#[test]
fn an_ordinary_anniversary_of_an_unusual_day_is_quiet() {
    let mut feeds = Feeds::daily(1095);
    let share = "CASE day WHEN '2019-03-12' THEN 0 WHEN '2019-06-19' THEN 0.4 WHEN '2019-10-10' THEN 10 ELSE 1 END";
    let is_near_anniversary = "d >= 365 AND (month, day_of_month / 8) IN ((3, 1), (6, 2), (10, 1))";
    for (noise, ordinary_flags, _) in NOISES {
        feeds
            .values(&format!("round(1000 * normal(1, {noise}) * {share})"))
            .judge(SUM)
            .assert_flagged(&format!("{share} <> 1"))
            .assert_quiet(is_near_anniversary, ordinary_flags);
    }
}

#[test]
fn an_outage_is_flagged_on_the_anniversary_of_a_busy_day() {
    Feeds::daily(730)
        .values("round(normal(1000, 20) * CASE day WHEN '2019-10-14' THEN 5 WHEN '2020-10-14' THEN 0 ELSE 1 END)")
        .judge(SUM)
        .assert_flagged("month = 10 AND day_of_month = 14");
}

#[test]
fn a_month_end_batch_is_learned_in_hourly_buckets() {
    let mut feeds = Feeds::hourly(365);
    let is_due = "is_month_end AND hour = 22";
    let batch = "CASE month WHEN 9 THEN 0 WHEN 11 THEN 10 ELSE 1 END";
    for (noise, ordinary_flags, special_flags) in NOISES {
        feeds
            .values(&format!(
                "round(normal(1, {noise}) * CASE WHEN {is_due} THEN 5000 * {batch} WHEN is_office_hour THEN 1000 ELSE 300 END)"
            ))
            .judge(SUM)
            .assert_quiet(&format!("d >= 151 AND {is_due} AND {batch} = 1"), special_flags)
            .assert_quiet(&format!("d >= 151 AND NOT ({is_due})"), ordinary_flags)
            .assert_flagged(&format!("{is_due} AND {batch} <> 1"));
    }
}

#[test]
fn two_holidays_on_the_same_day_of_their_months_are_no_monthly_pattern() {
    let is_closed = "to_char(day, 'MM-DD') IN ('05-03', '07-03') OR day = '2020-08-03'";
    Feeds::daily(730)
        .values(&format!("CASE WHEN {is_closed} THEN 0 ELSE round(1000 * normal(1, 0.02)) END"))
        .judge(SUM)
        .assert_quiet("day IN ('2020-05-03', '2020-07-03')", NEVER)
        .assert_flagged("day = '2020-08-03'");
}
