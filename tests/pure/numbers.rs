//! Seeded columns of awkward numbers, with their exact values for the oracle.

use num_bigint::BigInt;
use num_rational::BigRational;
use rand::prelude::*;
use zscore_tests::oracle::{Baseline, Exact, Options, agrees};
use zscore_tests::samples::pick;

use crate::stats::{Fit, Rules, Value};

/// How many kinds of column [`Numbers::random`] knows.
pub const SHAPES: u64 = 9;

pub struct Numbers {
    pub values: Vec<Value>,
    exact: Vec<Exact>,
    per_one: BigInt,
}

impl Numbers {
    /// Some columns have NULL, NaN and infinite values among the others.
    pub fn random(rng: &mut StdRng, shape: u64, count: usize) -> Self {
        let gaps = pick(rng, &[0.0, 0.1, 0.5]);
        let not_finite = [Value::NULL, f64::NAN.into(), f64::INFINITY.into(), f64::NEG_INFINITY.into()];
        let values: Vec<_> = (0..count)
            .map(|_| if rng.random_bool(gaps) { pick(rng, &not_finite) } else { number(rng, shape % SHAPES) })
            .collect();

        // Denominators are powers of two, so the largest is a multiple of the others.
        let parts = values.iter().flat_map(|x| [x.hi, x.lo]).filter_map(BigRational::from_float);
        let per_one = parts.map(|part| part.denom().clone()).max().unwrap_or(1.into());
        let in_units = |part: f64| BigRational::from_float(part).map(|part| part.numer() * (&per_one / part.denom()));
        let exact = values.iter().map(|x| match in_units(x.hi).zip(in_units(x.lo)) {
            Some((hi, lo)) => Exact::Finite(hi + lo),
            None if x.is_null() => Exact::Null,
            None => Exact::NonFinite(x.hi),
        });
        Self { exact: exact.collect(), values, per_one }
    }

    /// Asserts that `fit` is that of the values at `members`, and that it scores those at `scored` as the oracle does.
    #[track_caller]
    pub fn assert_fit(
        &self,
        fit: Fit,
        options: Options,
        members: impl IntoIterator<Item = usize>,
        scored: impl IntoIterator<Item = usize>,
    ) {
        let members: Vec<_> = members.into_iter().collect();
        let expected = Baseline::of(members.iter().map(|&index| &self.exact[index]), &self.per_one, options);
        let values = || members.iter().map(|&index| self.values[index].hi).collect::<Vec<_>>();
        assert_eq!(fit.count(), expected.count as u64, "{:?}", values());
        assert!(agrees(fit.spread(), expected.spread()), "{fit:?} of {:?}", values());
        for index in scored {
            let x = self.values[index];
            let actual = fit.score(x, &rules(options));
            let wanted = expected.score(&self.exact[index]);
            assert!(agrees(actual, wanted), "{x:?} scores {actual:?}, not {wanted:?}: {options:?} {:?}", values());
        }
    }
}

pub fn rules(options: Options) -> Rules {
    Rules { population: options.population, min_rows: options.min_rows as u64, min_spread: options.min_spread }
}

/// A finite number of one of the [`SHAPES`].
pub fn number(rng: &mut StdRng, shape: u64) -> Value {
    let small = rng.random_range(-9..10);
    let unit = rng.random_range(-1.0..1.0);
    let is_rare = rng.random_bool(0.06);
    Value::from(match shape {
        0 => unit * 100.0,
        1 => 1.7e9 + unit * 0.001,
        2 if is_rare => pick(rng, &[1e12, -1e150, 1e300]),
        2 => f64::from(small) / 10.0,
        3 => pick(rng, &[f64::MAX, f64::MIN, 1e308, -1e308, 0.0, -0.0, 5e-324, 1.0]),
        4 => f64::from(small) * pick(rng, &[5e-324, 1e-310]),
        5 => unit * 10f64.powi(pick(rng, &[-300, -91, -90, 0, 90, 91, 307])),
        // Most are equal, so the MAD is 0.
        6 if rng.random_bool(0.7) => 0.1,
        6 => unit * pick(rng, &[1.0, 1e-20, 1e200]),
        7 => f64::from(small / 4),
        _ => return Value::from(i64::MAX - 9 + i64::from(small)),
    })
}
