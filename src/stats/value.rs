//! The number that every input type is read into.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::{Pod, Zeroable};

/// The unevaluated sum `hi + lo`, good for about 32 digits.
///
/// One float8 cannot tell 9007199254740993 from its neighbours, and a score depends on exactly
/// those differences. `hi` is always the float8 nearest to the number.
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

impl Mul for Value {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        let leading = Self::product(self.hi, other.hi);
        Self::carried(leading.hi, leading.lo + (self.hi * other.lo + self.lo * other.hi))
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
