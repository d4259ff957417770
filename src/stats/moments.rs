//! Mean and standard deviation.

use bytemuck::{Pod, Zeroable};

use super::fit::Fit;
use super::scale::{Scale, Scaled};
use super::value::Value;

/// Count, sum and sum of squares of the distances from a pivot. They can be added to and merged.
///
/// The pivot is one of the values, so a large common offset cancels before anything is rounded,
/// and equal values have a spread of exactly 0.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Moments {
    count: u64,
    pivot: Value,
    scale: Scale,
    sum: Value,
    squares: Value,
}

impl Moments {
    /// No values yet. The caller must go on to merge or [`add`](Self::add) `pivot` itself.
    #[inline]
    pub(super) fn around(pivot: Value) -> Self {
        Self { pivot, scale: Scale::of(pivot.hi), ..Self::default() }
    }

    /// The moments of `count` values with the given mean and sample standard deviation.
    pub fn of_sample(count: u64, mean: f64, stddev: f64) -> Self {
        let scale = Scale::of(mean).max(Scale::of(stddev));
        let stddev = stddev * scale.factor();
        let squares = Value::product(stddev, stddev) * Value::from(count.saturating_sub(1) as f64);
        Self { count, scale, squares, ..Self::around(mean.into()) }
    }

    /// Whether these could be the moments of real values, for bytes that come from outside.
    pub fn is_valid(&self) -> bool {
        let is_number = |x: Value| x.is_finite() && x.hi + x.lo == x.hi;
        i64::try_from(self.count).is_ok()
            && self.scale.is_valid()
            && (self.count == 0 || self.scale >= Scale::of(self.pivot.hi))
            && [self.pivot, self.sum, self.squares].into_iter().all(is_number)
            && self.squares.hi >= 0.0
            && self.sum.hi * self.sum.hi <= 2.0 * self.count as f64 * self.squares.hi + f64::MIN_POSITIVE
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Takes in `x` unless it is NULL, NaN or infinite.
    #[inline]
    pub fn push(&mut self, x: Value) {
        if self.count == 0 && x.is_finite() {
            *self = Self::around(x);
        }
        self.add(x);
    }

    /// As [`push`](Self::push), but keeps the pivot that [`around`](Self::around) set.
    #[inline]
    pub(super) fn add(&mut self, x: Value) {
        if !x.is_finite() {
            return;
        }
        self.widen(Scale::of(x.hi));
        let factor = self.scale.factor();
        let distance = x.shifted(factor) - self.pivot.shifted(factor);
        self.count += 1;
        self.sum = self.sum + distance;
        self.squares = self.squares + distance * distance;
    }

    #[inline]
    pub fn merge(&mut self, mut other: Self) {
        if other.count == 0 {
            return;
        }
        if self.count == 0 {
            *self = other;
            return;
        }
        self.widen(other.scale);
        other.widen(self.scale);
        if other.pivot != self.pivot {
            let factor = self.scale.factor();
            let shift = other.pivot.shifted(factor) - self.pivot.shifted(factor);
            let shifted_sum = other.sum + shift * Value::from(other.count as f64);
            other.squares = other.squares + shift * (other.sum + shifted_sum);
            other.sum = shifted_sum;
        }
        self.count += other.count;
        self.sum = self.sum + other.sum;
        self.squares = self.squares + other.squares;
    }

    #[inline]
    pub fn fit(&self, population: bool) -> Fit {
        if self.count == 0 {
            return Fit::default();
        }
        let count = self.count as f64;
        let offset = self.sum / count;
        let squares = (self.squares - offset * self.sum).hi.max(0.0);
        let divisor = if population { count } else { count - 1.0 };
        let spread = Scaled { amount: (squares / divisor).sqrt(), scale: self.scale };
        Fit::measured(self.count, self.pivot.shifted(self.scale.factor()), offset, self.scale, spread)
    }

    #[inline]
    fn widen(&mut self, scale: Scale) {
        if scale > self.scale {
            let shrink = self.scale.factor_to(scale);
            self.sum = self.sum.shifted(shrink);
            self.squares = self.squares.shifted(shrink).shifted(shrink);
            self.scale = scale;
        }
    }
}
