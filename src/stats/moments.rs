//! Mean and standard deviation.

use bytemuck::{Pod, Zeroable};

use super::fit::Fit;
use super::scale::{Scale, Scaled};
use super::value::Value;

/// Taking out a value that leaves less than this share of the squares would cost too many of their 32 digits.
const LEAST_SHARE_LEFT: f64 = 1e-6;

/// Count, sum and sum of squares of the distances from a pivot. They can be added to and merged.
///
/// The pivot is one of the values, so a large common offset cancels before anything is rounded,
/// and equal values have a spread of exactly 0. This is the shifted form of Chan, Golub and LeVeque (1983).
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
        let squares = Value::product(stddev, stddev).times((count.saturating_sub(1) as f64).into());
        Self { count, scale, squares, ..Self::around(mean.into()) }
    }

    /// Whether these could be the moments of real values, for bytes that come from outside.
    pub fn is_valid(&self) -> bool {
        let is_number = |x: Value| x.hi.is_finite() && x.lo.is_finite();
        i64::try_from(self.count).is_ok()
            && self.scale.is_valid()
            && (self.count == 0 || self.scale >= Scale::of(self.pivot.hi))
            && [self.pivot, self.sum, self.squares].into_iter().all(is_number)
            && self.squares.hi >= 0.0
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Takes in `x` unless it is NULL, NaN or infinite.
    #[inline(always)]
    pub fn push(&mut self, x: Value) {
        if self.count == 0 && x.is_finite() {
            *self = Self::around(x);
        }
        self.add(x);
    }

    /// As [`push`](Self::push), but keeps the pivot that [`around`](Self::around) set.
    #[inline(always)]
    pub(super) fn add(&mut self, x: Value) {
        let distance = if self.scale.is_plain_for(x.hi) {
            x.distance_from(self.pivot)
        } else if x.is_finite() {
            self.widen(Scale::of(x.hi));
            self.distance_to(x)
        } else {
            return;
        };
        self.count += 1;
        self.sum.accumulate(distance);
        self.squares.accumulate(distance.times(distance));
    }

    #[inline(always)]
    pub fn merge(&mut self, mut other: Self) {
        if other.count == 0 {
            return;
        }
        if self.count == 0 {
            *self = other;
            return;
        }
        if other.scale != self.scale {
            self.widen(other.scale);
            other.widen(self.scale);
        }
        if other.pivot != self.pivot {
            let shift = self.distance_to(other.pivot);
            let mut both_sums = other.sum;
            other.sum.accumulate(shift.times(other.size().into()));
            both_sums.accumulate(other.sum);
            other.squares.accumulate(shift.times(both_sums));
        }
        self.count = self.count.saturating_add(other.count);
        self.sum.accumulate(other.sum);
        self.squares.accumulate(other.squares);
    }

    #[inline(always)]
    pub fn fit(&self, population: bool) -> Fit {
        if self.count == 0 {
            return Fit::default();
        }
        let count = self.size();
        let quotient = Value::from(self.sum.hi / count);
        let whole = quotient.times(count.into());
        let remainder = ((self.sum.hi - whole.hi) - whole.lo) + self.sum.lo;
        let offset = Value { hi: quotient.hi, lo: remainder / count };
        let mut squares = self.squares;
        squares.accumulate(-quotient.times(self.sum));
        let squares = (squares.hi + (squares.lo - offset.lo * (self.sum.hi + self.sum.lo))).max(0.0);
        let divisor = if population { count } else { count - 1.0 };
        let spread = Scaled { amount: (squares / divisor).sqrt(), scale: self.scale };
        let pivot = self.scale.specialize(|scale| self.pivot.shifted(scale.factor()));
        Fit::measured(self.count, pivot, offset, self.scale, spread)
    }

    /// These moments less `x`, one of their values; `None` if taking it out would cost digits.
    #[inline(always)]
    pub fn without(mut self, x: Value) -> Option<Self> {
        if x.is_finite() {
            let (distance, before) = (self.distance_to(x), self.squares.hi);
            self.count -= 1;
            self.sum.accumulate(-distance);
            self.squares.accumulate(-distance.times(distance));
            let is_safe =
                self.squares.hi * self.size() - self.sum.hi * self.sum.hi >= LEAST_SHARE_LEFT * before * self.size();
            return (is_safe && self.count > 0).then_some(self);
        }
        Some(self)
    }

    #[inline]
    fn size(&self) -> f64 {
        self.count as i64 as f64
    }

    #[inline(always)]
    fn distance_to(&self, x: Value) -> Value {
        self.scale.specialize(|scale| x.shifted(scale.factor()).distance_from(self.pivot.shifted(scale.factor())))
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
