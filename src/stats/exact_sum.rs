//! A sum of floats with no rounding, so that terms can be taken out again.

use super::scale::Scaled;
use super::value::Value;

const DIGIT_BITS: usize = 32;
/// Enough for 2^63 terms of any finite float8.
const DIGITS: usize = 70;
/// The exponent of float8's smallest bit.
const LOWEST_EXPONENT: i32 = -1074;
/// A digit has room for this many terms between carries.
const TERMS_PER_CARRY: u32 = 1 << 30;

/// One long fixed-point number that spans the whole range of float8 (Kulisch, 1981).
pub struct ExactSum {
    digits: [i64; DIGITS],
    /// Digits outside `low..high` are 0; ordinary data touches three or four.
    low: usize,
    high: usize,
    terms: u32,
}

impl ExactSum {
    pub fn new() -> Self {
        Self { digits: [0; DIGITS], low: DIGITS, high: 0, terms: 0 }
    }

    /// Adds `sign * |a - b|`.
    #[inline]
    pub fn add_distance(&mut self, a: Value, b: Value, sign: f64) {
        if a != b {
            let sign = if a.below(b) { -sign } else { sign };
            for term in [a.hi, a.lo, -b.hi, -b.lo] {
                self.add(sign * term);
            }
        }
    }

    pub fn total(&mut self) -> Scaled {
        self.carry();
        if self.low >= self.high {
            return Scaled::default();
        }
        let first = self.low.max(self.high.saturating_sub(4));
        let base = (1u64 << DIGIT_BITS) as f64;
        let amount = self.digits[first..self.high].iter().fold(0.0, |lower, &digit| lower / base + digit as f64);
        Scaled::with_exponent(amount, ((self.high - 1) * DIGIT_BITS) as i32 + LOWEST_EXPONENT)
    }

    #[inline]
    fn add(&mut self, term: f64) {
        if term == 0.0 {
            return;
        }
        let bits = term.abs().to_bits();
        let position = ((bits >> 52) as usize).saturating_sub(1);
        let mantissa = u128::from(bits - ((position as u64) << 52)) << (position % DIGIT_BITS);
        let first = position / DIGIT_BITS;
        let sign = if term < 0.0 { -1 } else { 1 };
        for (index, digit) in self.digits[first..first + 3].iter_mut().enumerate() {
            *digit += sign * i64::from((mantissa >> (index * DIGIT_BITS)) as u32);
        }
        self.low = self.low.min(first);
        self.high = self.high.max(first + 3);
        self.terms += 1;
        if self.terms == TERMS_PER_CARRY {
            self.carry();
        }
    }

    /// Leaves every digit within ±2^31. Signed digits keep a borrow from running to the top.
    fn carry(&mut self) {
        let (mut index, mut carry) = (self.low, 0);
        while index < self.high || carry != 0 {
            let whole = self.digits[index] + carry;
            self.digits[index] = i64::from(whole as i32);
            carry = (whole - self.digits[index]) >> DIGIT_BITS;
            index += 1;
        }
        let used = &self.digits[self.low..index];
        (self.low, self.high) = match (used.iter().position(|&d| d != 0), used.iter().rposition(|&d| d != 0)) {
            (Some(first), Some(last)) => (self.low + first, self.low + last + 1),
            _ => (DIGITS, 0),
        };
        self.terms = 0;
    }
}
