//! When the size of a whole table has changed unusually between runs.

use crate::detectors::daily_settings;
use crate::monitor::detect::{Feedback, Growth, Status, Verdict};

const INTERVAL: i64 = 1000;

/// A table that has `size` rows at time 0, after making `changes` by turns at equal intervals.
fn table(size: f64, changes: [f64; 2]) -> Growth {
    let mut growth = Growth::new(daily_settings());
    let runs = daily_settings().min_rows;
    let change = |run: usize| changes[run % 2];
    for run in 0..runs {
        let earlier_size = size - (run + 1..runs).map(change).sum::<f64>();
        let time = -INTERVAL * (runs - 1 - run) as i64;
        assert!(growth.judge(time, earlier_size, Feedback::None).status == Status::WarmingUp);
    }
    growth
}

fn next(size: f64, changes: [f64; 2], time: i64, new_size: f64) -> Verdict {
    table(size, changes).judge(time, new_size, Feedback::None)
}

#[test]
fn a_change_may_be_three_times_the_largest_and_a_tenth_of_the_size() {
    for (size, changes, time, [low, high]) in [
        (10_000.0, [100.0, 200.0], INTERVAL, [9_000.0, 11_600.0]),
        (10_000.0, [100.0, 200.0], INTERVAL / 10, [9_000.0, 11_600.0]),
        (10_000.0, [100.0, 200.0], INTERVAL * 10, [9_000.0, 17_000.0]),
        (10_000.0, [-100.0, 200.0], INTERVAL, [8_700.0, 11_600.0]),
        (10_000.0, [0.0, 0.0], INTERVAL, [9_000.0, 11_000.0]),
        (20.0, [0.0, 0.0], INTERVAL, [15.0, 25.0]),
    ] {
        let sizes = [low - 1.0, low + 1.0, high - 1.0, high + 1.0];
        let flagged = sizes.map(|new_size| next(size, changes, time, new_size).is_flagged());
        assert_eq!(flagged, [true, false, false, true], "{size} {changes:?} {time}");
    }
}

#[test]
fn a_table_that_always_grew_must_grow_in_a_full_interval() {
    let stalled = next(10_000.0, [20.0, 200.0], INTERVAL, 10_000.0);
    assert!(stalled.is_flagged() && stalled.reason.unwrap().contains("has not grown"));
    assert!(!next(10_000.0, [20.0, 200.0], INTERVAL / 2, 10_000.0).is_flagged());
    assert!(!next(10_000.0, [19.0, 200.0], INTERVAL, 10_000.0).is_flagged());
}

#[test]
fn a_table_may_be_empty_only_if_it_is_tiny_or_has_lost_as_much_before() {
    assert!(next(100.0, [-60.0, 60.0], INTERVAL, 0.0).is_flagged());
    assert!(!next(100.0, [100.0, -100.0], INTERVAL, 0.0).is_flagged());
    assert!(!next(4.0, [0.0, 0.0], INTERVAL, 0.0).is_flagged());
}

#[test]
fn a_jump_lasts_until_it_is_accepted_or_settles_if_no_incident_covers_it() {
    for (feedback, runs) in [(Feedback::Ignore, 100), (Feedback::None, 14), (Feedback::Accept, 0)] {
        let mut growth = table(10_000.0, [0.0, 0.0]);
        let flagged: Vec<_> =
            (1..=100).filter(|run| growth.judge(run * INTERVAL, 20_000.0, feedback).is_flagged()).collect();
        assert_eq!(flagged, (1..=runs).collect::<Vec<_>>());
    }
}

#[test]
fn an_accepted_jump_allows_no_second_one_but_an_accepted_pause_does() {
    for (sizes, is_flagged) in [([20_000.0, 30_000.0], true), ([10_000.0, 10_000.0], false)] {
        let mut growth = table(10_000.0, [100.0, 200.0]);
        assert!(!growth.judge(INTERVAL, sizes[0], Feedback::Accept).is_flagged());
        assert_eq!(growth.judge(2 * INTERVAL, sizes[1], Feedback::None).is_flagged(), is_flagged);
    }
}
