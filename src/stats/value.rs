//! The number that every input type is read into.

use std::cmp::Ordering;
use std::ops::{Add, Div, Neg, Sub};

use bytemuck::{Pod, Zeroable};

/// From here on, float8 cannot tell neighbouring integers apart.
pub const FIRST_INEXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
/// Half of a float8's 53 bits, rounded up.
const SPLIT_BITS: u32 = 27;

/// The unevaluated sum `hi + lo`, good for about 32 digits.
///
/// One float8 cannot tell 9007199254740993 from its neighbours, and a score depends on exactly
/// those differences. `hi` is always the float8 nearest to the number. The arithmetic is Dekker's (1971).
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Value {
    pub hi: f64,
    pub lo: f64,
}

impl Value {
    /// A missing value. It is not finite, so one test keeps NULL, NaN and Infinity out of a baseline.
    pub const NULL: Self = Self { hi: f64::NAN, lo: 1.0 };

    #[inline]
    pub fn is_null(self) -> bool {
        self.hi.is_nan() && self.lo == 1.0
    }

    #[inline]
    pub fn is_finite(self) -> bool {
        self.hi.is_finite()
    }

    /// The nearest float8, or `None` for NULL.
    #[inline]
    pub fn rounded(self) -> Option<f64> {
        (!self.is_null()).then_some(self.hi)
    }

    /// `a + b` without rounding.
    #[inline]
    pub fn sum(a: f64, b: f64) -> Self {
        let hi = a + b;
        let b_part = hi - a;
        Self { hi, lo: (a - (hi - b_part)) + (b - b_part) }
    }

    /// `a * b` without rounding.
    #[inline]
    pub fn product(a: f64, b: f64) -> Self {
        let hi = a * b;
        Self { hi, lo: a.mul_add(b, -hi) }
    }

    /// Multiplies by a power of two, which needs no carry between the parts.
    #[inline]
    pub fn shifted(self, power_of_two: f64) -> Self {
        Self { hi: self.hi * power_of_two, lo: self.lo * power_of_two }
    }

    /// `self - other`, rounded to float8.
    #[inline]
    pub fn minus(self, other: Self) -> f64 {
        ((self.hi - other.hi) + self.lo) - other.lo
    }

    /// `self < other` for finite values, without a branch for a search to mispredict.
    #[inline]
    pub fn below(self, other: Self) -> bool {
        (self.hi < other.hi) | ((self.hi == other.hi) & (self.lo < other.lo))
    }

    /// The order of finite values.
    #[inline]
    pub fn order(&self, other: &Self) -> Ordering {
        if self.below(*other) {
            Ordering::Less
        } else if other.below(*self) {
            Ordering::Greater
        } else {
            Ordering::Equal
        }
    }

    /// `self - other`; quicker than `-` when both are plain floats.
    #[inline]
    pub fn distance_from(self, other: Self) -> Self {
        if self.lo == other.lo { Self::sum(self.hi, -other.hi) } else { self - other }
    }

    /// Adds to a running total and leaves the carry from `lo` to `hi` for later, which more than halves the wait
    /// for each term. Any arithmetic that follows restores the usual form.
    #[inline]
    pub fn accumulate(&mut self, term: Self) {
        let leading = Self::sum(self.hi, term.hi);
        *self = Self { hi: leading.hi, lo: (self.lo + term.lo) + leading.lo };
    }

    /// `self * other` as a term to [`accumulate`](Self::accumulate).
    #[inline]
    pub fn times(self, other: Self) -> Self {
        // Halves whose products are exact. A fused multiply-add is a function call on baseline x86-64.
        let split = |x: f64| {
            let head = f64::from_bits(x.to_bits() & !((1 << SPLIT_BITS) - 1));
            (head, x - head)
        };
        let ((a, a_tail), (b, b_tail), hi) = (split(self.hi), split(other.hi), self.hi * other.hi);
        let error = ((a * b - hi) + a * b_tail + a_tail * b) + a_tail * b_tail;
        Self { hi, lo: error + (self.hi * other.lo + self.lo * other.hi) }
    }

    #[inline]
    fn carried(large: f64, small: f64) -> Self {
        let hi = large + small;
        Self { hi, lo: small - (hi - large) }
    }
}

impl From<f64> for Value {
    #[inline]
    fn from(hi: f64) -> Self {
        Self { hi, lo: 0.0 }
    }
}

impl From<i64> for Value {
    #[inline]
    fn from(integer: i64) -> Self {
        // Each half fits a float8, and so does the error of their sum.
        let low_bits = integer & 0xFFFF_FFFF;
        Self::sum((integer - low_bits) as f64, low_bits as f64)
    }
}

impl Neg for Value {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self { hi: -self.hi, lo: -self.lo }
    }
}

impl Add for Value {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        let leading = Self::sum(self.hi, other.hi);
        Self::carried(leading.hi, leading.lo + (self.lo + other.lo))
    }
}

impl Sub for Value {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Div<f64> for Value {
    type Output = Self;

    #[inline]
    fn div(self, divisor: f64) -> Self {
        let quotient = self.hi / divisor;
        let remainder = (-quotient).mul_add(divisor, self.hi) + self.lo;
        Self::carried(quotient, remainder / divisor)
    }
}
