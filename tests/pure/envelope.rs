//! When a value is far outside the range of all earlier ones.

use crate::detectors::daily_settings;
use crate::monitor::detect::{Envelope, Feedback, Statistic, Status};

const SAMPLE: u64 = 100;

/// One that has seen the two ends of a range by turns, for long enough to judge.
fn between(statistic: Statistic, ends: [f64; 2]) -> Envelope {
    let mut envelope = Envelope::new(daily_settings(), statistic);
    for day in 0..daily_settings().min_rows {
        assert!(envelope.judge(Some(ends[day % 2]), SAMPLE, Feedback::None).status == Status::WarmingUp);
    }
    envelope
}

fn flags(envelope: &mut Envelope, value: f64, feedback: Feedback) -> bool {
    envelope.judge(Some(value), SAMPLE, feedback).is_flagged()
}

#[test]
fn the_band_is_the_range_with_a_margin_and_flags_what_is_beyond_it() {
    for (statistic, ends, sample, band) in [
        (Statistic::Typical, [-10.0, 10.0], SAMPLE, [-50.0, 50.0]),
        // A quarter of the sample has twice the error.
        (Statistic::Typical, [-10.0, 10.0], SAMPLE / 4, [-90.0, 90.0]),
        (Statistic::Typical, [-10.0, 10.0], 9, [-170.0, 170.0]),
        // An amount falls by the ratio that its low end could rise by.
        (Statistic::Typical, [100.0, 150.0], SAMPLE, [50.0, 250.0]),
        (Statistic::Typical, [-100.0, -100.0], SAMPLE, [-130.0, -70.0]),
        (Statistic::Typical, [0.0, 0.0], SAMPLE, [-2.0, 2.0]),
        (Statistic::Extreme, [-10.0, 10.0], SAMPLE, [-170.0, 170.0]),
        (Statistic::Extreme, [100.0, 100.0], SAMPLE, [-300.0, 500.0]),
        (Statistic::Share, [0.4, 0.5], 10_000, [0.2, 0.7]),
        (Statistic::Share, [0.5, 0.5], 10_000, [0.44, 0.56]),
        (Statistic::Share, [0.5, 0.5], 100, [0.3, 0.7]),
    ] {
        let judge = |value| between(statistic, ends).judge(Some(value), sample, Feedback::None);
        let found = judge(ends[0]).expectation.unwrap();
        let error = (found.low - band[0]).abs().max((found.high - band[1]).abs());
        assert!(error < 1e-9, "{ends:?} of {sample}: {} to {}", found.low, found.high);
        let flagged =
            [band[0] - 0.001, band[0] + 0.001, band[1] - 0.001, band[1] + 0.001].map(|x| judge(x).is_flagged());
        assert_eq!(flagged, [true, false, false, true], "{ends:?} of {sample}");
    }
}

#[test]
fn a_departure_lasts_until_it_is_accepted_or_settles_if_no_incident_covers_it() {
    for (feedback, days) in [(Feedback::Ignore, 100), (Feedback::None, 14), (Feedback::Accept, 0)] {
        let mut envelope = between(Statistic::Typical, [-10.0, 10.0]);
        let flagged: Vec<_> = (0..100).filter(|_| flags(&mut envelope, 1000.0, feedback)).collect();
        assert_eq!(flagged, (0..days).collect::<Vec<_>>());
    }
}

#[test]
fn spikes_that_come_apart_never_settle() {
    let mut envelope = between(Statistic::Typical, [-10.0, 10.0]);
    for _ in 0..100 {
        assert!(flags(&mut envelope, 1000.0, Feedback::None));
        assert!(!flags(&mut envelope, 0.0, Feedback::None));
    }
}

#[test]
fn a_value_that_passes_widens_the_range_unless_an_incident_covers_it() {
    for (feedback, is_flagged) in [(Feedback::None, false), (Feedback::Ignore, true)] {
        let mut envelope = between(Statistic::Typical, [-10.0, 10.0]);
        assert!(!flags(&mut envelope, 40.0, feedback));
        assert_eq!(flags(&mut envelope, 100.0, Feedback::None), is_flagged);
    }
}

#[test]
fn one_wild_record_does_not_make_room_for_a_wilder_one() {
    let mut envelope = between(Statistic::Extreme, [-80.0, -40.0]);
    (0..20).for_each(|_| assert!(!flags(&mut envelope, -60.0, Feedback::None)));
    assert_eq!([-212.0, -953.0].map(|value| flags(&mut envelope, value, Feedback::None)), [false, true]);
}

#[test]
fn a_value_that_is_not_finite_is_flagged_until_one_is_accepted() {
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let mut envelope = between(Statistic::Extreme, [-10.0, 10.0]);
        assert!(envelope.judge(None, 0, Feedback::None).status == Status::NoData);
        let flagged = [Feedback::None, Feedback::Accept, Feedback::None].map(|said| flags(&mut envelope, value, said));
        assert_eq!(flagged, [true, false, false], "{value}");
        assert!(flags(&mut envelope, 171.0, Feedback::None), "{value} widened the range");
    }
}
