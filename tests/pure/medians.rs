//! The sliding median and MAD, and the exact sum that stands in when the MAD is 0.

#[allow(dead_code, clippy::duplicate_mod, reason = "these are private to the statistics")]
#[path = "../../src/stats"]
mod private {
    pub mod exact_sum;
    mod scale;
    use crate::stats as value;
}

use allocator_api2::alloc::Global;
use approx::assert_relative_eq;
use rand::prelude::*;
use zscore_tests::oracle::Options;
use zscore_tests::samples::{options, seeded};

use crate::numbers::{Numbers, SHAPES, number};
use crate::stats::{SlidingMedian, Value};
use private::exact_sum::ExactSum;

#[test]
fn a_textbook_sample_has_its_median_and_mad() {
    let mut sliding = SlidingMedian::new(Global);
    assert_eq!(sliding.mad(), None);
    [1.0, 1.0, 2.0, 2.0, 4.0, 6.0, 9.0].into_iter().for_each(|x| sliding.insert(x.into()));
    assert_eq!(sliding.fit().center(), Some(2.0));
    assert_eq!(sliding.mad(), Some(1.0));
    assert!(!sliding.remove(3.0.into()));
    assert!(sliding.remove(1.0.into()));
    assert_eq!(sliding.fit().center(), Some(3.0));
    assert_eq!(sliding.mad(), Some(1.5));
}

#[test]
fn any_changes_leave_the_scores_of_the_oracle() {
    for case in 0..3 * SHAPES {
        let rng = &mut seeded(case);
        // The large sets make the tree split and merge its nodes.
        let (count, checked_every) = if case < 2 * SHAPES { (40, 1) } else { (3000, 700) };
        let numbers = Numbers::random(rng, case, count);
        let options = Options { population: false, ..options(rng, true) };
        let mut sliding = SlidingMedian::new(Global);
        let mut members = Vec::new();
        for (index, &x) in numbers.values.iter().enumerate() {
            let is_shrinking = index > count * 2 / 3;
            if !members.is_empty() && (is_shrinking || rng.random_bool(0.2)) {
                let old = members.swap_remove(rng.random_range(0..members.len()));
                sliding.replace(numbers.values[old], x);
            } else {
                sliding.insert(x);
            }
            members.push(index);
            if is_shrinking && members.len() > 1 {
                let old = members.swap_remove(rng.random_range(0..members.len() - 1));
                assert!(sliding.remove(numbers.values[old]));
            }
            if index % checked_every == 0 {
                numbers.assert_fit(sliding.fit(), options, members.iter().copied(), [index]);
                let others = members.iter().copied().filter(|&other| other != index);
                numbers.assert_fit(sliding.fit_without(x), options, others, [index]);
            }
        }
    }
}

#[test]
fn an_exact_sum_forgets_whatever_is_taken_out() {
    for case in 0..4 * SHAPES {
        let rng = &mut seeded(case);
        let mut passing: Vec<_> = (0..50).map(|_| [number(rng, case % SHAPES), number(rng, 5)]).collect();
        let mut sum = ExactSum::new();
        passing.iter().for_each(|&[a, b]| sum.add_distance(a, b, 1.0));
        let kept = number(rng, 5);
        sum.add_distance(kept, Value::default(), 1.0);
        assert!(sum.total().get() >= kept.hi.abs());

        passing.shuffle(rng);
        passing.iter().for_each(|&[a, b]| sum.add_distance(b, a, -1.0));
        assert_relative_eq!(sum.total().get(), kept.hi.abs(), epsilon = 0.0, max_relative = f64::EPSILON);
        sum.add_distance(kept, Value::default(), -1.0);
        assert_eq!(sum.total().get(), 0.0);
    }
}
