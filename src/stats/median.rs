//! Median and MAD, given the order statistics that they are made of.

use super::fit::Fit;
use super::scale::{Scale, Scaled};
use super::value::Value;

/// Scales the MAD of normal data to its standard deviation.
pub(super) const MAD_TO_STDDEV: f64 = 1.4826;
/// Does the same for the mean absolute deviation.
const MEAN_DEVIATION_TO_STDDEV: f64 = 1.253314;

/// The two middle values of a set; the same one twice for an odd count.
///
/// Their midpoint is never stored, because rounding it can cost more than the whole spread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Median {
    pub(super) lower: Value,
    pub(super) upper: Value,
}

impl Median {
    /// The zero-based ranks of the two middle values of `count`, which is at least 1.
    #[inline(always)]
    pub(super) fn ranks(count: u64) -> [u64; 2] {
        [(count - 1) / 2, count / 2]
    }

    /// The middle value nearest to `x`, or `x` itself when it lies between them.
    #[inline(always)]
    pub(super) fn nearest(&self, x: Value) -> Value {
        if x.below(self.lower) {
            self.lower
        } else if self.upper.below(x) {
            self.upper
        } else {
            x
        }
    }

    /// How far `x` lies outside the middle values: its deviation, less half the gap between them.
    ///
    /// It can overflow on one side only, and so never for the half of the values that decide the MAD.
    #[inline(always)]
    pub(super) fn excess(&self, x: Value) -> f64 {
        larger(self.lower.minus(x), x.minus(self.upper))
    }

    /// The MAD, from the two middle values of [`excess`](Self::excess).
    #[inline(always)]
    pub(super) fn mad(&self, [nearer, farther]: [f64; 2]) -> Scaled {
        Scale::of(larger(self.size(), farther)).specialize(|scale| {
            let factor = scale.factor();
            let gap = self.upper.shifted(factor).minus(self.lower.shifted(factor));
            Scaled { amount: (nearer * factor + farther * factor + gap) / 2.0, scale }
        })
    }

    /// `total_deviation` is the sum of all distances from the median. It is needed only when the MAD is 0.
    #[inline(always)]
    pub(super) fn fit(&self, count: u64, mad: Scaled, total_deviation: impl FnOnce() -> Scaled) -> Fit {
        let spread = if mad.amount == 0.0 && count > 1 {
            let total = total_deviation();
            Scaled { amount: total.amount / count as f64, ..total }.times(MEAN_DEVIATION_TO_STDDEV)
        } else {
            mad.times(MAD_TO_STDDEV)
        };
        let scale = Scale::of(self.size());
        let half = scale.specialize(Scale::factor) / 2.0;
        let (lower, upper) = (self.lower.shifted(half), self.upper.shifted(half));
        // The term with the longer digits goes first, as the pivot.
        let (pivot, offset) = if lower.lo == 0.0 { (upper, lower) } else { (lower, upper) };
        Fit::measured(count, pivot, offset, scale, spread)
    }

    /// The median, rounded to float8.
    pub fn get(&self) -> f64 {
        self.centered(1).center().unwrap_or_default()
    }

    /// A fit of `count` values with no spread.
    pub(super) fn centered(&self, count: u64) -> Fit {
        self.fit(count, Scaled::default(), Scaled::default)
    }

    #[inline(always)]
    fn size(&self) -> f64 {
        larger(self.lower.hi.abs(), self.upper.hi.abs())
    }
}

/// `f64::max` without its care for NaN, which costs several instructions.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
