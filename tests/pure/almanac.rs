//! Which earlier days are like a given one.

#[allow(dead_code, clippy::duplicate_mod, reason = "it is private to the detector")]
#[path = "../../src/monitor/detect/buckets/almanac.rs"]
mod private;

use chrono::{Datelike, Days, NaiveDate};

use private::{LikeDays, is_weekend, like_days};

const BY_DATE: usize = 0;
const BY_WEEKDAY: usize = 1;
const BY_EASTER: usize = 2;

fn date(text: &str) -> NaiveDate {
    text.parse().expect("a date")
}

fn day_number(date: NaiveDate) -> i64 {
    (date - NaiveDate::from_ymd_opt(2000, 1, 1).unwrap()).num_days()
}

/// The dates at the distances that `choose` picks.
fn like(day: &str, choose: impl Fn(&LikeDays) -> &[u16]) -> Vec<String> {
    let like = like_days(day_number(date(day)));
    let distances = choose(&like).iter().filter(|&&distance| distance > 0);
    distances.map(|&distance| (date(day) - Days::new(distance.into())).to_string()).collect()
}

#[track_caller]
fn assert_yearly(rule: usize, day: &str, earlier: &[&str]) {
    let found = like(day, |like| &like.yearly[rule]);
    assert!(earlier.iter().all(|&earlier| found.iter().any(|day| day == earlier)), "{day} is like {found:?}");
}

#[test]
fn easter_is_like_the_easters_before_it() {
    // They include the earliest and latest possible dates, and the years that are exceptions to Gauss's rule.
    for easters in [
        ["1818-03-22", "1817-04-06", "1816-04-14"],
        ["1954-04-18", "1953-04-05", "1952-04-13"],
        ["1981-04-19", "1980-04-06", "1979-04-15"],
        ["2001-04-15", "2000-04-23", "1999-04-04"],
        ["2025-04-20", "2024-03-31", "2023-04-09"],
        ["2038-04-25", "2037-04-05", "2036-04-13"],
    ] {
        assert_eq!(like(easters[0], |like| &like.yearly[BY_EASTER]), easters[1..]);
    }
    // Good Friday, and a day that no feast moves.
    assert_yearly(BY_EASTER, "2025-04-18", &["2024-03-29", "2023-04-07"]);
    assert!(like("2025-09-01", |like| &like.yearly[BY_EASTER]).is_empty());
}

#[test]
fn a_holiday_on_a_weekend_is_observed_on_a_working_day() {
    assert_eq!(like("2024-07-04", |like| &like.yearly[BY_DATE])[..2], ["2023-07-04", "2022-07-04"]);
    // The 4th of July was a Sunday in 2021, and a Saturday in 2020 and 2026.
    assert_yearly(BY_DATE, "2023-07-04", &["2021-07-05", "2020-07-03"]);
    assert_yearly(BY_DATE, "2026-07-03", &["2025-07-04", "2024-07-04"]);
    assert_yearly(BY_DATE, "2022-12-26", &["2021-12-24", "2020-12-25"]);
    // New Year's Day of 2022 was observed in the year before.
    assert_yearly(BY_DATE, "2021-12-31", &["2021-01-01", "2020-01-01"]);
}

#[test]
fn a_holiday_may_keep_its_weekday() {
    // The fourth Thursday of November, the day after it, and the last Monday of May.
    assert_yearly(BY_WEEKDAY, "2024-11-28", &["2023-11-23", "2022-11-24"]);
    assert_yearly(BY_WEEKDAY, "2024-11-29", &["2023-11-24", "2022-11-25"]);
    assert_yearly(BY_WEEKDAY, "2024-05-27", &["2023-05-29", "2022-05-30"]);
}

#[test]
fn a_day_has_its_place_in_the_month() {
    let months = |day, way: usize| like(day, |like| &like.monthly[way].last_months);
    assert_eq!(months("2024-03-31", 0), ["2024-01-31", "2023-12-31"]);
    assert_eq!(months("2024-03-31", 1), ["2024-02-29", "2024-01-31", "2023-12-31", "2023-11-30"]);
    assert_eq!(months("2024-09-02", 2), ["2024-08-01", "2024-07-01", "2024-06-03", "2024-05-01"]);
}

#[test]
fn kept_answers_are_those_of_the_day_asked_for() {
    // Many of these days share a place among the kept answers.
    for day in date("1990-01-01").iter_days().step_by(128).take(200) {
        let number = day_number(day);
        let afresh = std::thread::spawn(move || like_days(number)).join().unwrap();
        assert_eq!(like_days(number).yearly, afresh.yearly, "{day}");
        assert_eq!(is_weekend(number), day.weekday().number_from_monday() > 5, "{day}");
    }
}
