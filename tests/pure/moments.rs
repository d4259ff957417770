//! Means and standard deviations, whole, merged, reduced and sliding.

use allocator_api2::alloc::Global;
use rand::prelude::*;
use zscore_tests::oracle::Options;
use zscore_tests::samples::{options, pick, seeded};

use crate::numbers::{Numbers, SHAPES};
use crate::stats::{Moments, Rows, SlidingMoments, Value};

pub fn moments_of(values: &[Value]) -> Moments {
    let mut moments = Moments::default();
    values.iter().for_each(|&x| moments.push(x));
    moments
}

#[test]
fn a_textbook_sample_has_its_mean_and_deviation() {
    let moments = moments_of(&[2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0].map(Value::from));
    assert_eq!(moments.fit(true).center(), Some(5.0));
    assert_eq!(moments.fit(true).spread(), Some(2.0));
    assert_eq!(moments_of(&[0.1.into(); 7]).fit(false).spread(), Some(0.0));
    assert_eq!(moments_of(&[Value::NULL]).fit(false).center(), None);
}

#[test]
fn pushed_or_merged_in_any_order_they_score_as_the_oracle_does() {
    for case in 0..8 * SHAPES {
        let rng = &mut seeded(case);
        let count = rng.random_range(0..30);
        let numbers = Numbers::random(rng, case, count);
        let options = options(rng, false);
        numbers.assert_fit(moments_of(&numbers.values).fit(options.population), options, 0..count, 0..count);

        let mut parts: Vec<_> = numbers.values.chunks(rng.random_range(1..8)).map(moments_of).collect();
        parts.shuffle(rng);
        let mut merged = Moments::default();
        parts.into_iter().for_each(|part| merged.merge(part));
        assert!(merged.is_valid());
        numbers.assert_fit(merged.fit(options.population), options, 0..count, 0..count);
    }
}

#[test]
fn a_value_is_taken_out_accurately_or_not_at_all() {
    const COUNT: usize = 12;
    let mut taken_out = 0;
    for case in 0..4 * SHAPES {
        let numbers = Numbers::random(&mut seeded(case), case, COUNT);
        let all = moments_of(&numbers.values);
        for (index, &x) in numbers.values.iter().enumerate() {
            let Some(rest) = all.without(x) else { continue };
            numbers.assert_fit(rest.fit(false), Options::STANDARD, (0..COUNT).filter(|&other| other != index), [index]);
            taken_out += usize::from(x.is_finite());
        }
    }
    assert!(taken_out > 100, "only {taken_out} were taken out");
    assert!(moments_of(&[1.0, 2.0, 1e30].map(Value::from)).without(1e30.into()).is_none());
}

#[test]
fn a_sliding_range_keeps_no_trace_of_what_has_left() {
    for case in 0..2 * SHAPES {
        let rng = &mut seeded(case);
        // The long ranges span several blocks of suffixes.
        let (count, width) = if case < SHAPES { (60, 6) } else { (1500, 600) };
        let numbers = Numbers::random(rng, case, count);
        let mut rows = Rows::new(Global);
        let mut sliding = SlidingMoments::new(Global);
        let (mut start, mut end) = (0, 0);
        while end < count {
            let next_end = count.min(end + rng.random_range(0..=width / 2));
            numbers.values[end..next_end].iter().for_each(|&x| rows.push(x));
            end = next_end;
            start = start.max(end.saturating_sub(pick(rng, &[0, width / 2, width, width, width, count])));
            rows.release_before(start as u64);
            let fit = sliding.slide(start as u64..end as u64, &rows).fit(false);
            numbers.assert_fit(fit, Options::STANDARD, start..end, [start.min(count - 1), end.min(count - 1)]);
        }
    }
}
