//! The pair of floats that every input is read into.

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive};
use rand::prelude::*;
use zscore_tests::samples::{pick, seeded};

use crate::stats::Value;

/// A little under the 32 digits of a pair.
const TOLERANCE: f64 = 1e-30;

fn fraction(x: f64) -> BigRational {
    BigRational::from_float(x).expect("a finite float")
}

fn exact(x: Value) -> BigRational {
    fraction(x.hi) + fraction(x.lo)
}

fn float(rng: &mut StdRng) -> f64 {
    rng.random_range(-1.0..1.0) * 10f64.powi(rng.random_range(-20..20))
}

fn pair(rng: &mut StdRng) -> Value {
    Value::sum(float(rng), float(rng))
}

#[track_caller]
fn assert_within_tolerance(actual: Value, expected: BigRational, size: f64) {
    let error = (exact(actual) - expected).abs().to_f64().unwrap();
    assert!(error <= TOLERANCE * size.abs(), "{actual:?} is off by {error:e}");
}

#[test]
fn the_sum_and_the_product_of_two_floats_are_exact() {
    let rng = &mut seeded(0);
    for _ in 0..200 {
        let (a, b) = (float(rng), float(rng));
        assert_eq!(exact(Value::sum(a, b)), fraction(a) + fraction(b), "{a:e} + {b:e}");
        assert_eq!(exact(Value::product(a, b)), fraction(a) * fraction(b), "{a:e} * {b:e}");
    }
}

#[test]
fn arithmetic_keeps_thirty_digits() {
    let rng = &mut seeded(1);
    for _ in 0..100 {
        let (a, b) = (pair(rng), pair(rng));
        let size = a.hi.abs() + b.hi.abs();
        assert_within_tolerance(a + b, exact(a) + exact(b), size);
        assert_within_tolerance(a - b, exact(a) - exact(b), size);
        assert_within_tolerance(a.distance_from(b), exact(a) - exact(b), size);
        assert_within_tolerance(a.times(b), exact(a) * exact(b), a.hi * b.hi);
        assert_within_tolerance(a / b.hi, exact(a) / fraction(b.hi), a.hi / b.hi);
    }
}

#[test]
fn bigints_keep_their_values_and_their_order() {
    let rng = &mut seeded(2);
    for _ in 0..200 {
        let anywhere = rng.random();
        let base: i64 = pick(rng, &[i64::MIN, i64::MAX, 1 << 53, 0, anywhere]);
        let [a, b] = [(); 2].map(|()| base.saturating_add(rng.random_range(-3..=3)));
        assert_eq!(exact(a.into()), BigRational::from_integer(a.into()));
        assert_eq!(Value::from(a).rounded(), Some(a as f64));
        assert_eq!(Value::from(a).order(&b.into()), a.cmp(&b));
        assert_eq!(Value::from(a).minus(b.into()), (a - b) as f64);
    }
}

#[test]
fn null_is_neither_nan_nor_finite() {
    assert!(Value::NULL.is_null() && !Value::NULL.is_finite());
    assert_eq!(Value::NULL.rounded(), None);
    assert!(Value::from(f64::NAN).rounded().is_some_and(f64::is_nan));
    assert_eq!(Value::from(f64::INFINITY).rounded(), Some(f64::INFINITY));
}
