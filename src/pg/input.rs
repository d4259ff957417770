//! The types that can be scored, and how each becomes a [`Value`].

use pgrx::pg_sys::{self, Datum, Oid};

use super::call::Call;
use super::datum::{Fields, as_float, as_integer};
use super::error::{Code, Report};
use super::{numeric, varlena};
use crate::stats::Value;

/// A type that can be scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Input {
    Smallint,
    Integer,
    Bigint,
    Real,
    Double,
    Numeric,
    Interval,
}

impl Input {
    /// The input for a type or a domain over it.
    pub fn of(type_id: Oid) -> Option<Self> {
        Some(match type_id {
            pg_sys::INT2OID => Self::Smallint,
            pg_sys::INT4OID => Self::Integer,
            pg_sys::INT8OID => Self::Bigint,
            pg_sys::FLOAT4OID => Self::Real,
            pg_sys::FLOAT8OID => Self::Double,
            pg_sys::NUMERICOID => Self::Numeric,
            pg_sys::INTERVALOID => Self::Interval,
            Oid::INVALID => return None,
            _ => {
                // SAFETY: a catalog lookup.
                let base = unsafe { pg_sys::getBaseType(type_id) };
                return if base == type_id { None } else { Self::of(base) };
            }
        })
    }

    /// Its name in `pg_catalog`.
    pub fn type_name(self) -> &'static str {
        ["int2", "int4", "int8", "float4", "float8", "numeric", "interval"][self as usize]
    }

    /// As [`of`](Self::of), for an argument that must be scorable.
    pub fn require(type_id: Oid) -> Self {
        Self::of(type_id).unwrap_or_else(|| {
            Report::new(Code::ERRCODE_DATATYPE_MISMATCH, "x must be a number or an interval").raise()
        })
    }

    /// # Safety
    /// `datum` must be a value of this type.
    #[inline(always)]
    pub unsafe fn read(self, datum: Option<Datum>) -> Value {
        let Some(datum) = datum else { return Value::NULL };
        match self {
            Self::Smallint => f64::from(datum.value() as i16).into(),
            Self::Integer => f64::from(datum.value() as i32).into(),
            Self::Bigint => as_integer(datum).into(),
            Self::Real => f64::from(f32::from_bits(datum.value() as u32)).into(),
            Self::Double => as_float(datum).into(),
            // SAFETY: as promised.
            Self::Numeric => numeric::decode(unsafe { varlena::contents(datum) }),
            // SAFETY: as promised.
            Self::Interval => seconds(unsafe { datum.cast_mut_ptr::<pg_sys::Interval>().read_unaligned() }),
        }
    }
}

impl Call {
    /// The value to score, for a function that keeps nothing else [`cached`](Self::cached).
    #[inline]
    pub fn x(self, index: usize) -> Value {
        let input = *self.cached(|| Input::require(self.argument_type(index)));
        // SAFETY: `input` is the argument's type.
        unsafe { input.read(self.datum(index)) }
    }
}

/// `extract(epoch from interval)`: a year is 365.25 days and any other month 30.
fn seconds(pg_sys::Interval { time, day, month }: pg_sys::Interval) -> Value {
    if cfg!(any(feature = "pg17", feature = "pg18")) {
        match (time, day, month) {
            (i64::MAX, i32::MAX, i32::MAX) => return f64::INFINITY.into(),
            (i64::MIN, i32::MIN, i32::MIN) => return f64::NEG_INFINITY.into(),
            _ => {}
        }
    }
    let (day, month) = (i64::from(day), i64::from(month));
    let whole_seconds = month / 12 * 31_557_600 + (month % 12 * 30 + day) * 86_400;
    // Summing whole microseconds first gives equal intervals the same bits, however they were written.
    (Value::from(whole_seconds).times(1e6.into()) + Value::from(time)) / 1e6
}
