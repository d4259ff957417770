//! The range of values that a baseline does not flag.

use rand::prelude::*;
use zscore_tests::samples::{options, pick, seeded};

use crate::moments::moments_of;
use crate::numbers::{Numbers, rules};
use crate::stats::{Fit, Rules};

/// The shapes that are floats. Between bigints there may be no float8 within the bounds.
const FLOAT_SHAPES: u64 = 8;

#[test]
fn round_bounds_stay_round() {
    let rules = Rules::default();
    let fit = Fit::known(10, 6.0, 2.0);
    assert_eq!(fit.bounds(3.0, &rules), Some((0.0, 12.0)));
    assert_eq!([-5.0, 7.0, f64::INFINITY].map(|x| fit.clip(x, 3.0, &rules)), [0.0, 7.0, 12.0].map(Some));
    assert_eq!(fit.clip(f64::NAN, 3.0, &rules), None);
    assert_eq!(fit.bounds(3.0, &Rules { min_rows: 11, ..rules }), None);
}

#[test]
fn a_value_is_flagged_exactly_when_it_is_out_of_bounds() {
    for case in 0..30 * FLOAT_SHAPES {
        let rng = &mut seeded(case);
        let count = rng.random_range(2..20);
        let numbers = Numbers::random(rng, case % FLOAT_SHAPES, count);
        let rules = rules(options(rng, false));
        let limit = pick(rng, &[1.0, 1.96, 3.0, 1e6]);
        let fit = moments_of(&numbers.values).fit(rules.population);
        let bounds = fit.bounds(limit, &rules);
        assert_eq!(bounds.is_some(), fit.count() >= rules.min_rows);
        let Some((low, high)) = bounds else { continue };

        // A bound that is exact is kept, though rounding may leave the next few floats unflagged too.
        // A subnormal spread is itself rounded to a multiple of the smallest float.
        let margin = (high * 1e-12 - low * 1e-12).max(limit * 0f64.next_up());
        let beyond = [(low - margin).next_down(), (high + margin).next_up()];
        let probes = numbers.values.iter().map(|x| x.hi).chain([low, high]).chain(beyond);
        let is_clear = |x: &f64| (low..=high).contains(x) || *x <= beyond[0] || *x >= beyond[1];
        for x in probes.filter(|x| x.is_finite()).filter(is_clear) {
            let is_flagged = fit.score(x.into(), &rules).unwrap().abs() > limit;
            assert_eq!(is_flagged, x < low || x > high, "{x:e} against {low:e} to {high:e}, from {fit:?}");
            assert_eq!(fit.clip(x, limit, &rules), Some(x.clamp(low, high)));
        }
    }
}
