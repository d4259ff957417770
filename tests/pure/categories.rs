//! When a column's value is new, or missing.

use crate::detectors::daily_settings;
use crate::monitor::detect::{Categories, CategoryListener, Feedback, Tally, Verdict};

const NOTHING: [Vec<usize>; 2] = [Vec::new(), Vec::new()];

/// Keeps the flagged days. An incident covers those that `recorded` gives feedback for.
struct Flags {
    recorded: fn(usize) -> Feedback,
    days: Vec<usize>,
}

impl CategoryListener for Flags {
    fn feedback(&self, index: usize) -> Feedback {
        (self.recorded)(index)
    }

    fn verdict(&mut self, index: usize, _: Option<f64>, verdict: Verdict) {
        self.days.extend(verdict.is_flagged().then_some(index));
    }
}

/// The days out of 100 on which any value is new, and those on which one is missing.
fn flagged(recorded: fn(usize) -> Feedback, rows_on: impl Fn(usize) -> Vec<(String, u64)>) -> [Vec<usize>; 2] {
    let counts: Vec<Vec<_>> = (0..100).map(|day| rows_on(day).into_iter().filter(|(_, n)| *n > 0).collect()).collect();
    let tallies = counts.iter().enumerate().map(|(day, counts)| Tally {
        slot: day % 7,
        sample: counts.iter().map(|(_, rows)| rows).sum(),
        counts,
    });
    let tallies: Vec<_> = tallies.collect();
    let categories = Categories::new(daily_settings(), &tallies);
    let mut new = Flags { recorded, days: Vec::new() };
    let mut missing = Flags { recorded, days: Vec::new() };
    for value in categories.values() {
        categories.judge_arrival(value, &mut new);
        categories.judge_absence(value, &mut missing);
    }
    [new.days, missing.days]
}

/// A large value, and one with the given rows.
fn beside_large(rows_on: impl Fn(usize) -> u64) -> impl Fn(usize) -> Vec<(String, u64)> {
    move |day| vec![("large".into(), 500), ("other".into(), rows_on(day))]
}

fn unanswered(_: usize) -> Feedback {
    Feedback::Ignore
}

fn days(range: std::ops::Range<usize>) -> Vec<usize> {
    range.collect()
}

#[test]
fn a_large_value_is_missed_at_once_and_a_small_one_in_a_few_days() {
    for (rows, first) in [(100, 60), (1, 62)] {
        let gap = beside_large(|day| if (60..90).contains(&day) { 0 } else { rows });
        assert_eq!(flagged(unanswered, gap), [vec![], days(first..90)]);
    }
}

#[test]
fn days_off_are_no_absence_and_do_not_hide_one() {
    let weekdays = |end| beside_large(move |day| if day % 7 < 5 && day < end { 100 } else { 0 });
    assert_eq!(flagged(unanswered, weekdays(100)), NOTHING);
    assert_eq!(flagged(unanswered, weekdays(61)), [vec![], days(63..100)]);
}

#[test]
fn an_irregular_value_is_not_missed() {
    let bursts = beside_large(|day| if day % 20 < 6 && day < 70 { 100 } else { 0 });
    assert_eq!(flagged(unanswered, bursts), NOTHING);
}

#[test]
fn a_bucket_without_values_says_nothing() {
    let usual = beside_large(|_| 100);
    assert_eq!(flagged(unanswered, |day| if day >= 60 { Vec::new() } else { usual(day) }), NOTHING);
}

#[test]
fn a_change_is_flagged_until_it_is_accepted_or_for_two_weeks_if_it_was_never_recorded() {
    let renamed = |day| vec![("large".into(), 500), (if day < 60 { "old" } else { "new" }.into(), 100)];
    assert_eq!(flagged(unanswered, renamed), [days(60..100), days(60..100)]);
    assert_eq!(flagged(|_| Feedback::None, renamed), [days(60..74), days(60..74)]);
    assert_eq!(flagged(|_| Feedback::Accept, renamed), NOTHING);
}

#[test]
fn a_label_that_has_changed_before_may_change_again() {
    assert_eq!(flagged(unanswered, |day| vec![(format!("batch {}", (day + 15) / 30), 500)]), NOTHING);
}

#[test]
fn small_newcomers_do_not_excuse_a_large_one() {
    let rows = |day: usize| {
        vec![("large".into(), 500), (format!("rare {}", day / 2), 1), ("N/A".into(), if day == 60 { 500 } else { 0 })]
    };
    assert_eq!(flagged(unanswered, rows), [vec![60], vec![]]);
}
