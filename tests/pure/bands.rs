//! A band's ends and its scores tell the same story.

#[allow(dead_code, clippy::duplicate_mod, reason = "it is private to the detectors")]
#[path = "../../src/monitor/detect/band.rs"]
mod private;

use approx::assert_relative_eq;
use rand::prelude::*;
use zscore_tests::samples::{pick, seeded};

use crate::detectors::daily_settings;
use crate::monitor::detect::{Expectation, Settings};
use private::{Band, BandSide, Transform};

const TRANSFORMS: [Transform; 3] = [Transform::Linear, Transform::Root, Transform::Arcsine];

/// A value that any of the scales can hold.
fn share(rng: &mut StdRng) -> f64 {
    rng.random_range(0.01..0.99)
}

#[test]
fn a_value_is_flagged_exactly_when_it_is_outside_the_band() {
    for case in 0..300 {
        let rng = &mut seeded(case);
        let transform = pick(rng, &TRANSFORMS);
        let expected = share(rng);
        let sides = [-1.0, 1.0].map(|sign| BandSide {
            start: transform.clamp(expected + sign * pick(rng, &[0.0, 0.0, 0.05])),
            spread: pick(rng, &[0.0, 0.001, 0.03, 0.5]),
            growth: pick(rng, &[0.0, 0.1, 0.5]),
        });
        let band = Band { expected, transform, sides };
        let settings =
            Settings { min_spread: pick(rng, &[0.0, 0.02]), min_change: pick(rng, &[0.0, 0.3]), ..daily_settings() };
        let Expectation { low, high, .. } = band.expectation(&settings);
        assert!(low <= expected && expected <= high, "case {case}");
        assert_eq!(band.score(expected, &settings), 0.0);

        let near_ends = [low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6];
        let mut values: Vec<_> = (0..20).map(|_| share(rng)).chain(near_ends).map(|x| transform.clamp(x)).collect();
        values.sort_by(f64::total_cmp);
        assert!(values.iter().map(|&x| band.score(x, &settings)).is_sorted(), "case {case}");
        for x in values {
            let is_flagged = settings.threshold.flags(band.score(x, &settings));
            assert_eq!(is_flagged, x < low || x > high, "case {case}: {x} against {low} to {high}");
        }
    }
}

#[test]
fn an_implied_band_gives_its_value_the_score_it_was_made_for() {
    let rng = &mut seeded(0);
    for transform in TRANSFORMS {
        let expected = share(rng);
        let value = share(rng);
        let score = Band::implied(transform, expected, value, 4.5).score(value, &daily_settings());
        assert_relative_eq!(score, 4.5f64.copysign(value - expected), max_relative = 1e-12);
        assert_relative_eq!(transform.undo(transform.apply(value)), value, max_relative = 1e-12);
    }
}

#[test]
fn the_largest_floats_have_finite_scores_and_ends() {
    let band = Band::linear(f64::MIN, [f64::MAX; 2]);
    assert_eq!(band.score(f64::MAX, &daily_settings()), 2.0);
    let Expectation { low, high, .. } = band.expectation(&daily_settings());
    assert_eq!([low, high], [f64::MIN, f64::MAX]);
}
