//! Keeps differences and squares of any finite float8 from overflowing or vanishing.

use bytemuck::{Pod, Zeroable};

/// Squares of plain numbers, and sums of 2^63 of those, then stay far inside float8's range.
const STEP_BITS: i32 = 600;
const STEP_UP: f64 = power_of_two(STEP_BITS);
const STEP_DOWN: f64 = power_of_two(-STEP_BITS);
const LARGEST_PLAIN: f64 = power_of_two(STEP_BITS / 2);
const SMALLEST_PLAIN: f64 = power_of_two(-STEP_BITS / 2);

/// `2 ^ exponent`, for an exponent from -1022 to 1023.
pub const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The unit that a calculation works in: 2^-600, 1 or 2^600.
///
/// A calculation takes the scale of its largest input. Whatever underflows in that unit is too
/// small to affect the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Scale(i64);

impl Scale {
    const UNIT: Self = Self(0);

    #[inline]
    pub fn of(x: f64) -> Self {
        let size = x.abs();
        Self(i64::from(size > LARGEST_PLAIN) - i64::from(size < SMALLEST_PLAIN))
    }

    /// Whether this is the plain unit and suits `x`, so that nothing needs converting. Nearly all data passes.
    #[inline]
    pub fn is_plain_for(self, x: f64) -> bool {
        self == Self::UNIT && x.abs() <= LARGEST_PLAIN
    }

    /// Runs `work` with this scale, as a constant if it is the plain unit, so that its conversions compile away.
    #[inline(always)]
    pub fn specialize<T>(self, work: impl Fn(Self) -> T) -> T {
        if self == Self::UNIT { work(Self::UNIT) } else { work(self) }
    }

    pub fn is_valid(self) -> bool {
        (-1..=1).contains(&self.0)
    }

    /// What to multiply a plain number by to express it in this unit.
    #[inline]
    pub fn factor(self) -> f64 {
        Self::UNIT.factor_to(self)
    }

    /// What to multiply a number in this unit by to express it in `other`, at most one step smaller.
    #[inline]
    pub fn factor_to(self, other: Self) -> f64 {
        [STEP_UP, 1.0, STEP_DOWN, 0.0][(other.0 - self.0 + 1) as usize & 3]
    }
}

/// A number in the unit of its `scale`.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Scaled {
    pub amount: f64,
    pub scale: Scale,
}

impl Scaled {
    #[inline]
    pub fn of(x: f64) -> Self {
        let scale = Scale::of(x);
        Self { amount: x * scale.factor(), scale }
    }

    /// `amount * 2 ^ exponent`, where the result may lie a little outside float8's range.
    pub fn with_exponent(amount: f64, exponent: i32) -> Self {
        let steps = (exponent / (STEP_BITS / 2)).clamp(-1, 1);
        Self { amount: amount * power_of_two(exponent - steps * STEP_BITS), scale: Scale(steps.into()) }
    }

    #[inline]
    pub fn times(self, factor: f64) -> Self {
        Self { amount: self.amount * factor, ..self }
    }

    /// The plain number, or Infinity when it is too large.
    #[inline]
    pub fn get(self) -> f64 {
        self.amount * self.scale.factor_to(Scale::UNIT)
    }

    /// `self / divisor` as a plain number, or Infinity when it is too large.
    #[inline]
    pub fn over(self, divisor: Self) -> f64 {
        let ratio = self.amount / divisor.amount;
        if self.scale == divisor.scale {
            return ratio;
        }
        match self.scale.0 - divisor.scale.0 {
            1 => ratio * STEP_UP,
            -1 => ratio * STEP_DOWN,
            2.. => ratio * STEP_UP * STEP_UP,
            _ => ratio * STEP_DOWN * STEP_DOWN,
        }
    }
}
