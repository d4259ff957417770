//! Reads `numeric` straight from its stored digits. PostgreSQL's own cast goes through text.

use std::fmt::Write;

use super::error::{Code, Report};
use crate::stats::Value;

// The header, as laid out in PostgreSQL's numeric.c. It is an on-disk format, so it cannot change.
const KIND_MASK: u16 = 0xC000;
const LONG_NEGATIVE: u16 = 0x4000;
const SHORT: u16 = 0x8000;
const SPECIAL: u16 = 0xC000;
const POSITIVE_INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;
const SHORT_NEGATIVE: u16 = 0x2000;
/// A short header ends in the weight, as 7 signed bits.
const BITS_ABOVE_SHORT_WEIGHT: u32 = u16::BITS - 7;
const NBASE: i64 = 10_000;

/// The powers of the digits' base that a float8 holds exactly.
const POWERS_OF_BASE: [f64; 6] = [1.0, 1e4, 1e8, 1e12, 1e16, 1e20];
/// No tie between two float8s has more than 768 significant decimal digits.
const DECIDING_DIGITS: usize = 200;
/// Far more than the relative error that a few operations leave in a value's `lo`.
const TIE_MARGIN: f64 = 1e-9;
/// An `i128` holds 38 decimal digits, and rounding to `hi` may carry into one more.
const COMPARED_DIGITS: i32 = 37;

/// The value of a numeric's bytes. Its `hi` is what the cast to float8 gives.
#[inline]
pub fn decode(bytes: &[u8]) -> Value {
    let (words, _) = bytes.as_chunks::<2>();
    let header = u16::from_ne_bytes(words[0]);
    let (negative, weight, digits) = match header & KIND_MASK {
        SPECIAL => {
            return Value::from(match header & NEGATIVE_INFINITY {
                POSITIVE_INFINITY => f64::INFINITY,
                NEGATIVE_INFINITY => f64::NEG_INFINITY,
                _ => f64::NAN,
            });
        }
        SHORT => {
            let weight = (header << BITS_ABOVE_SHORT_WEIGHT) as i16 >> BITS_ABOVE_SHORT_WEIGHT;
            (header & SHORT_NEGATIVE != 0, i32::from(weight), &words[1..])
        }
        kind => (kind == LONG_NEGATIVE, i32::from(i16::from_ne_bytes(words[1])), &words[2..]),
    };
    let exponent = weight + 1 - digits.len() as i32;
    let size = by_arithmetic(digits, exponent).unwrap_or_else(|| by_text(digits, exponent));
    if negative { -size } else { size }
}

/// `digits * 10000 ^ exponent`, when a few exact float operations can give it.
#[inline]
fn by_arithmetic(digits: &[[u8; 2]], exponent: i32) -> Option<Value> {
    let integer = |digits: &[[u8; 2]]| digits.iter().fold(0, |sum, &d| sum * NBASE + i64::from(u16::from_ne_bytes(d)));
    let power = |exponent: i32| POWERS_OF_BASE.get(exponent.unsigned_abs() as usize).copied();
    if let (..=3, Some(power)) = (digits.len(), power(exponent)) {
        // Both operands are exact, so the one rounding is the right one. This is the fast path of Clinger, "How to
        // Read Floating Point Numbers Accurately" (1990).
        let whole = integer(digits) as f64;
        if exponent >= 0 {
            return Some(Value::product(whole, power));
        }
        let hi = whole / power;
        return Some(Value { hi, lo: (-hi).mul_add(power, whole) / power });
    }
    let value = match (digits.len(), exponent) {
        (..=4, -5..=0) => Value::from(integer(digits)) / power(exponent)?,
        (..=4, -10..=-6) => Value::from(integer(digits)) / power(5)? / power(exponent + 5)?,
        (5..=7, -5..=0) => {
            let (leading, trailing) = digits.split_at(digits.len() - 4);
            let whole = Value::product(integer(leading) as f64, power(4)?) + Value::from(integer(trailing));
            whole / power(exponent)?
        }
        _ => return None,
    };
    // Too near a tie to be sure of `hi`.
    (value.hi + value.lo * (1.0 + TIE_MARGIN) == value.hi).then_some(value)
}

/// Any numeric, by the standard library's correctly rounded conversions.
#[cold]
fn by_text(digits: &[[u8; 2]], exponent: i32) -> Value {
    let parse = |text: &str| text.parse::<f64>().expect("a well-formed number");
    let kept = digits.len().min(DECIDING_DIGITS);
    let mut decimal = String::with_capacity(kept * 4 + 1);
    for &digit in &digits[..kept] {
        write!(decimal, "{:04}", u16::from_ne_bytes(digit)).expect("a string takes any text");
    }
    // The last stored digit is never 0, so anything dropped breaks a tie upward.
    decimal.push(if kept < digits.len() { '1' } else { '0' });
    let decimal = decimal.trim_start_matches('0');
    if decimal.is_empty() {
        return Value::default();
    }
    let exponent = 4 * (exponent + (digits.len() - kept) as i32) - 1;
    let hi = parse(&format!("{decimal}e{exponent}"));
    let magnitude = exponent + decimal.len() as i32 - 1;
    if hi == 0.0 || hi.is_infinite() {
        Report::new(Code::ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "x is out of range for type double precision")
            .detail(format!("Its size is about 1e{magnitude}."))
            .hint("Scale the values first; a score does not depend on their unit.")
            .raise();
    }

    // Both numbers as integers in the same unit; their difference is what `hi` left out.
    let leading = |digits: &str, count: i32| {
        digits
            .bytes()
            .filter(u8::is_ascii_digit)
            .chain(std::iter::repeat(b'0'))
            .take(count as usize)
            .fold(0, |sum, d| sum * 10 + i128::from(d - b'0'))
    };
    let printed = format!("{hi:.40e}");
    let (hi_digits, hi_magnitude) = printed.split_once('e').expect("an exponent");
    let rest = leading(decimal, COMPARED_DIGITS)
        - leading(hi_digits, COMPARED_DIGITS + parse(hi_magnitude) as i32 - magnitude);
    Value { hi, lo: parse(&format!("{rest}e{}", magnitude + 1 - COMPARED_DIGITS)) }
}
