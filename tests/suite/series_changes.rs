//! `zscore_series` on lasting changes, dead and stale feeds, and the independence of a verdict from the span asked for.

use crate::feeds::{AVG, COUNT, Feeds, NEVER, RARELY, SUM, day};

const FRESHNESS: &str = "'freshness'";
const ANY_IS_FLAGGED: &str = "bool_or(status = 'outlier')";
const ONE_INCIDENT: &str = "count(DISTINCT incident) = 1";
/// Incidents are left out because they are numbered from the first point returned.
const VERDICT: &str = "value, expected::float4, low::float4, high::float4, status, reason";

const DEATH: u32 = 365;
const YEARS_AFTER_DEATH: u32 = DEATH + 5 * 365 + 60;

#[test]
fn a_lasting_jump_of_an_average_is_flagged() {
    Feeds::daily(220)
        .values("normal(100, 2) + 15 * (d >= 200)::int")
        .judge(AVG)
        .assert_quiet("d BETWEEN 21 AND 199", RARELY)
        .assert_in_each_group("d IN (200, 201)", ANY_IS_FLAGGED);
}

#[test]
fn a_slow_ramp_of_an_average_is_flagged() {
    Feeds::daily(320)
        .values("normal(100, 2) + 30 * greatest(0, d - 200) / 120.0")
        .judge(AVG)
        .assert_quiet("d BETWEEN 21 AND 199", RARELY)
        .assert_in_each_group("d >= 200", ANY_IS_FLAGGED);
}

#[test]
fn a_count_that_is_up_by_half_for_weeks_is_flagged_within_a_week() {
    let usual = "80 + 6 * cos(2 * pi() * d / 365)";
    let excess = "CASE WHEN d >= 993 THEN 0.5 * least(1, exp((1007 - d) / 14.0)) ELSE 0 END";
    Feeds::daily(1100)
        .values(&format!("poisson(({usual}) * (1 + {excess}))"))
        .judge(SUM)
        .assert_quiet("d BETWEEN 21 AND 992", RARELY)
        .assert_in_each_group("d BETWEEN 993 AND 999", ANY_IS_FLAGGED);
}

#[test]
fn a_moderate_change_is_flagged_as_lasting_and_then_learned() {
    let mut feeds = Feeds::daily(600);
    // No single day stands out. An amount has the wider band, for the variety that its history has not shown yet.
    for (metric, size) in [(AVG, 140), (SUM, 220)] {
        for change in [size, -size] {
            feeds.values(&format!("round(normal(1000, 50) + {change} * (d >= 200)::int - 600 * (d = 590)::int)"));
            feeds
                .judge(metric)
                .assert_quiet("d BETWEEN 21 AND 199", RARELY)
                .assert_in_each_group(
                    "d BETWEEN 200 AND 213",
                    "bool_or(status = 'outlier' AND reason LIKE '%lasting%')",
                )
                .assert_quiet("d BETWEEN 380 AND 589", RARELY)
                .assert_flagged("d = 590");
        }
    }
}

#[test]
fn one_bad_day_is_no_lasting_change() {
    Feeds::daily(300)
        .values("round(normal(1000, 50) * CASE d WHEN 100 THEN 0 WHEN 200 THEN 10 ELSE 1 END)")
        .judge(SUM)
        .assert_flagged("d IN (100, 200)")
        .assert_quiet("d BETWEEN 101 AND 130 OR d BETWEEN 201 AND 230", RARELY);
}

/// The feed has `count` rows a bucket for a year and then none. Every later bucket that `is_due` is flagged.
#[track_caller]
fn assert_stays_dead(mut feeds: Feeds, count: &str, is_due: &str) {
    feeds.rows(&format!("CASE WHEN d < {DEATH} THEN {count} ELSE 0 END"), "1");
    for metric in [COUNT, SUM] {
        feeds
            .judge(metric)
            .assert_flagged(&format!("d >= {DEATH} AND {is_due}"))
            .assert_in_each_group(&format!("d >= {DEATH}"), ONE_INCIDENT);
    }
}

#[test]
fn a_dead_daily_feed_never_becomes_normal() {
    assert_stays_dead(Feeds::daily(YEARS_AFTER_DEATH), "poisson(50)", "true");
}

#[test]
fn a_dead_sparse_feed_never_becomes_normal() {
    // At one row in two days, chance explains some empty weeks, but not six of them.
    assert_stays_dead(Feeds::daily(YEARS_AFTER_DEATH), "poisson(0.5)", &format!("d >= {DEATH} + 42"));
}

#[test]
fn a_dead_weekday_feed_never_becomes_normal() {
    assert_stays_dead(Feeds::daily(YEARS_AFTER_DEATH), "poisson(50) * is_workday::int", "is_workday");
}

#[test]
fn a_dead_monthly_feed_never_becomes_normal() {
    assert_stays_dead(Feeds::daily(YEARS_AFTER_DEATH), "300 * (day_of_month = 4)::int", "day_of_month = 4");
}

#[test]
fn a_dead_hourly_feed_never_becomes_normal() {
    assert_stays_dead(Feeds::hourly(YEARS_AFTER_DEATH), "3", "true");
}

#[test]
fn a_dead_feed_of_office_hours_never_becomes_normal() {
    assert_stays_dead(Feeds::hourly(YEARS_AFTER_DEATH), "poisson(30 * is_office_hour::int)", "is_office_hour");
}

#[test]
fn a_feed_that_comes_back_is_normal_again() {
    Feeds::daily(500)
        .rows("poisson(50) * (d NOT BETWEEN 200 AND 299)::int", "1")
        .judge(COUNT)
        .assert_flagged("d BETWEEN 200 AND 299")
        .assert_quiet("d >= 300", RARELY);
}

#[test]
fn since_does_not_change_the_verdict_long_after_a_drop() {
    Feeds::daily(400)
        .rows("CASE WHEN d < 100 THEN 100 ELSE 30 END", "1")
        .judge(COUNT)
        .remember()
        .judge(&format!("{COUNT}, since => {}", day(399)))
        .assert_as_before("d = 399", VERDICT);
}

/// Groups that die, drop, are sparse, start late, pause, grow, and follow the calendar.
fn eventful_years() -> Feeds {
    let mut feeds = Feeds::daily(8 * 365);
    let mean = "CASE g WHEN 1 THEN 20 * (d < 2300)::int
                       WHEN 2 THEN CASE WHEN d < 100 THEN 40 ELSE 12 END
                       WHEN 3 THEN 0.05
                       WHEN 4 THEN 20 * (d > 2500)::int
                       WHEN 5 THEN 20 * (d NOT BETWEEN 900 AND 2600)::int
                       WHEN 6 THEN 5 + d / 100.0
                       WHEN 7 THEN 60 * is_month_end::int
                       ELSE CASE WHEN month = 12 AND day_of_month = 25 THEN 90 ELSE 20 * is_workday::int END END";
    feeds.rows(&format!("poisson({mean})"), "round(normal(100, 10) + 8 * (d / 700))");
    feeds
}

#[track_caller]
fn assert_since_changes_nothing(feeds: &mut Feeds, metric: &str, starts: &[u32]) {
    feeds.judge(metric).remember();
    for &since in starts {
        feeds.judge(&format!("{metric}, since => {}", day(since))).assert_as_before(&format!("d >= {since}"), VERDICT);
    }
}

#[test]
fn since_changes_no_verdict_in_eight_years_of_days() {
    let mut feeds = eventful_years();
    for metric in [COUNT, SUM, AVG, FRESHNESS] {
        assert_since_changes_nothing(&mut feeds, metric, &[10, 1500, 2610, 2919]);
    }
}

#[test]
fn since_changes_no_verdict_in_three_years_of_hours() {
    let mean =
        "CASE g WHEN 1 THEN 20 * (d < 760)::int WHEN 2 THEN 40 - 28 * (d > 100)::int ELSE 20 * is_office_hour::int END";
    let mut feeds = Feeds::hourly(1095);
    feeds.values(&format!("nullif(poisson({mean}), 0)"));
    assert_since_changes_nothing(&mut feeds, SUM, &[500, 1094]);
}

#[test]
fn since_leaves_out_a_group_that_died_before_its_history_and_never_calls_it_normal() {
    let mut db = zscore_tests::Db::create();
    db.run(
        "CREATE TABLE t AS SELECT g, date '2000-01-01' + d AS at FROM generate_series(1, 2) g, generate_series(0, 3000) d
         WHERE g = 1 OR d < 100",
    );
    let last_day = "since => '2008-03-19', until => '2008-03-20'";
    let sql = format!("SELECT group_key, status FROM zscore_series('t', 'at', group_by => '{{g}}', {last_day})");
    assert_eq!(db.text(&sql), "{\"g\": 1}|ok");
    db.run("DELETE FROM t WHERE g = 1");
    assert_eq!(db.text(&sql), "{\"g\": 2}|outlier");
}

#[test]
fn later_rows_change_no_verdict_in_eight_years_of_days() {
    for metric in [COUNT, SUM, AVG, FRESHNESS] {
        let mut feeds = eventful_years();
        feeds.judge(metric).remember();
        for end in [2610, 730, 105] {
            // Later rows that are fractions, negative and huge must not change how the earlier ones are read.
            feeds
                .run(&format!("UPDATE t SET x = -1000000.5 WHERE at >= {}", day(end)))
                .judge(metric)
                .assert_as_before(&format!("d < {end}"), &format!("{VERDICT}, incident"))
                .run(&format!("DELETE FROM t WHERE at >= {}", day(end)))
                .judge_until(end, metric)
                .assert_as_before("true", &format!("{VERDICT}, incident"));
        }
    }
}

#[test]
fn later_rows_do_not_change_whether_an_average_is_a_share() {
    Feeds::daily(200)
        .rows("20", "CASE WHEN d < 150 THEN (random() < 0.95)::int ELSE 7 END")
        .judge(AVG)
        .remember()
        .judge_until(150, AVG)
        .assert_as_before("true", VERDICT);
}

#[test]
fn freshness_is_quiet_over_nights_and_weekends() {
    for (mut feeds, is_open) in [(Feeds::hourly(120), "is_office_hour"), (Feeds::daily(365), "is_workday")] {
        for (count, allowed) in [("12", NEVER), ("poisson(30)", RARELY)] {
            feeds.rows(&format!("{count} * {is_open}::int"), "1").judge(FRESHNESS).assert_quiet("d >= 22", allowed);
        }
    }
}

#[test]
fn freshness_is_quiet_between_monthly_loads_and_flags_a_missed_one() {
    Feeds::daily(730)
        .rows("10 * (day_of_month = 4 AND day <> '2020-06-04')::int", "1")
        .judge(FRESHNESS)
        .assert_quiet("d >= 151 AND day NOT BETWEEN '2020-06-04' AND '2020-07-03'", NEVER)
        .assert_flagged("day BETWEEN '2020-06-07' AND '2020-07-03'")
        .assert_in_each_group("d >= 151", ONE_INCIDENT);
}

#[test]
fn freshness_flags_a_missed_nightly_load_until_the_next() {
    Feeds::hourly(100)
        .rows("10 * (hour = 3 AND d <> 80)::int", "1")
        .judge(FRESHNESS)
        .assert_quiet("d >= 22 AND d * 24 + hour NOT BETWEEN 80 * 24 + 3 AND 81 * 24 + 2", NEVER)
        .assert_flagged("d * 24 + hour BETWEEN 80 * 24 + 5 AND 81 * 24 + 2");
}

#[test]
fn freshness_flags_a_missed_weekday_though_weekends_are_longer() {
    Feeds::daily(200)
        .rows("poisson(50) * (is_workday AND d <> 148)::int", "1")
        .judge(FRESHNESS)
        .assert_flagged("d = 148")
        .assert_quiet("d >= 22 AND d <> 148", RARELY);
}

#[test]
fn freshness_flags_a_stop_part_way_through_a_day() {
    Feeds::daily(150)
        .rows("poisson(200)", "1")
        .run(&format!("DELETE FROM t WHERE at >= {} + interval '18 hours' AND at < {}", day(120), day(121)))
        .judge(FRESHNESS)
        .assert_flagged("d = 120")
        .assert_quiet("d >= 22 AND d <> 120", RARELY);
}

#[test]
fn freshness_stays_flagged_for_years() {
    let mut feeds = Feeds::daily(YEARS_AFTER_DEATH);
    for count in ["poisson(50)", "poisson(50) * is_workday::int"] {
        feeds
            .rows(&format!("CASE WHEN d < {DEATH} THEN {count} ELSE 0 END"), "1")
            .judge(FRESHNESS)
            .assert_flagged(&format!("d >= {DEATH}"))
            .assert_in_each_group(&format!("d >= {DEATH}"), ONE_INCIDENT);
    }
}

#[test]
fn freshness_never_flags_a_feed_that_is_fresher_than_usual() {
    Feeds::daily(150)
        .rows("CASE WHEN d < 120 THEN 1 ELSE 500 END", "1")
        .judge(FRESHNESS)
        .assert_quiet("d >= 22", NEVER);
}
