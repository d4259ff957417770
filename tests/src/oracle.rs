//! The rules of scoring, restated in exact integer arithmetic. It shares nothing with the extension.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

/// A stored value. Finite ones are multiples of a unit that the whole sample shares.
#[derive(Clone, Debug)]
pub enum Exact {
    Null,
    NonFinite(f64),
    Finite(BigInt),
}

/// The options of a score.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub modified: bool,
    pub population: bool,
    pub min_rows: usize,
    pub min_spread: f64,
}

impl Options {
    pub const STANDARD: Self = Self { modified: false, population: false, min_rows: 2, min_spread: 0.0 };
    pub const MODIFIED: Self = Self { modified: true, ..Self::STANDARD };

    /// The call of the window function on `x`.
    pub fn call(&self) -> String {
        let Self { population, min_rows, min_spread, .. } = self;
        match self.modified {
            true => format!("modified_zscore(x, {min_rows}, {min_spread:e})"),
            false => format!("zscore(x, {population}, {min_rows}, {min_spread:e})"),
        }
    }
}

/// Fractions are left unreduced, which is much faster than reducing them.
#[derive(Clone)]
struct Fraction(BigInt, BigInt);

impl Fraction {
    fn float(&self) -> f64 {
        BigRational::new_raw(self.0.clone(), self.1.clone()).to_f64().expect("a nonzero denominator")
    }

    fn squared(&self) -> Self {
        Self(&self.0 * &self.0, &self.1 * &self.1)
    }

    fn root(&self) -> f64 {
        let shift = (self.1.bits() + 200).saturating_sub(self.0.bits()) / 2;
        Self(((&self.0 << (2 * shift)) / &self.1).sqrt(), BigInt::from(1) << shift).float()
    }
}

/// The center and spread of some values.
pub struct Baseline {
    pub count: usize,
    per_one: BigInt,
    center: Fraction,
    mad: Fraction,
    spread_squared: Fraction,
    options: Options,
}

impl Baseline {
    /// `per_one` is how many of the values' unit make 1.
    pub fn of<'a>(values: impl Iterator<Item = &'a Exact>, per_one: &BigInt, options: Options) -> Self {
        let values: Vec<_> = values.filter_map(|x| if let Exact::Finite(x) = x { Some(x) } else { None }).collect();
        let (count, n) = (values.len(), BigInt::from(values.len()));
        let twice_median = |mut values: Vec<&BigInt>| {
            values.sort();
            if count == 0 { BigInt::zero() } else { values[(count - 1) / 2] + values[count / 2] }
        };
        let mut mad = Fraction(0.into(), 4.into());
        let (center, spread_squared) = if options.modified {
            let center = twice_median(values.clone());
            let deviations: Vec<BigInt> = values.iter().map(|&x| (x * 2u32 - &center).abs()).collect();
            mad.0 = twice_median(deviations.iter().collect());
            let spread = match mad.0.is_zero() {
                true => Fraction(deviations.iter().sum::<BigInt>() * 1_253_314, &n * 2_000_000),
                false => Fraction(&mad.0 * 14_826, 40_000.into()),
            };
            (Fraction(center, 2.into()), spread.squared())
        } else {
            let sum: BigInt = values.iter().copied().sum();
            let squares: BigInt = values.iter().map(|&x| x * x).sum();
            let divisor = &n * (&n - u32::from(!options.population));
            (Fraction(sum.clone(), n.clone()), Fraction(&n * squares - &sum * &sum, divisor))
        };
        Self { count, per_one: per_one.clone(), center, mad, spread_squared, options }
    }

    pub fn center(&self) -> Option<f64> {
        (self.count > 0).then(|| Fraction(self.center.0.clone(), &self.center.1 * &self.per_one).float())
    }

    pub fn mad(&self) -> Option<f64> {
        (self.count > 0).then(|| Fraction(self.mad.0.clone(), &self.mad.1 * &self.per_one).float())
    }

    pub fn spread(&self) -> Option<f64> {
        let Fraction(above, below) = &self.spread_squared;
        (self.count > 1).then(|| Fraction(above.clone(), below * &self.per_one * &self.per_one).root())
    }

    pub fn score(&self, x: &Exact) -> Option<f64> {
        let x = match x {
            Exact::Null => return None,
            Exact::NonFinite(x) => return Some(*x),
            Exact::Finite(_) if self.count < self.options.min_rows => return None,
            Exact::Finite(x) => x,
        };
        let deviation = Fraction(x * &self.center.1 - &self.center.0, self.center.1.clone());
        if deviation.0.is_zero() {
            return Some(0.0);
        }
        let floor = BigRational::from_float(self.options.min_spread).expect("a finite min_spread");
        let floor = Fraction(floor.numer() * &self.per_one, floor.denom().clone()).squared();
        let measured = &self.spread_squared;
        let spread = if &floor.0 * &measured.1 > &measured.0 * &floor.1 { &floor } else { measured };
        let squared = deviation.squared();
        let size = match spread.0.is_zero() {
            true => f64::INFINITY,
            false => Fraction(squared.0 * &spread.1, squared.1 * &spread.0).root(),
        };
        Some(if deviation.0.is_negative() { -size } else { size })
    }
}

/// Whether a score is within the promised `1e-10 * max(1, abs(z))`.
pub fn agrees(actual: Option<f64>, expected: Option<f64>) -> bool {
    match (actual, expected) {
        (Some(a), Some(e)) => {
            (a.is_nan() && e.is_nan()) || approx::relative_eq!(a, e, epsilon = 1e-10, max_relative = 1e-10)
        }
        (a, e) => a.is_none() && e.is_none(),
    }
}

#[track_caller]
pub fn assert_scores(actual: &[Option<f64>], expected: &[Option<f64>], context: &str) {
    assert_eq!(actual.len(), expected.len(), "{context}");
    for (row, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        assert!(agrees(actual, expected), "field {row}: got {actual:?}, expected {expected:?}\nin: {context}");
    }
}
