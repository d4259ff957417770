//! The types that can be scored, and how each becomes a [`Value`].

use pgrx::pg_sys::{self, Datum, Oid};

use super::datum::as_float;
use super::error::{Code, Report};
use super::memory::Memory;
use super::types::FromSql;
use super::{catalog, numeric, varlena};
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
        Self::of_base_type(catalog::base_type(type_id))
    }

    #[inline(always)]
    fn of_base_type(type_id: Oid) -> Option<Self> {
        Some(match type_id {
            pg_sys::INT2OID => Self::Smallint,
            pg_sys::INT4OID => Self::Integer,
            pg_sys::INT8OID => Self::Bigint,
            pg_sys::FLOAT4OID => Self::Real,
            pg_sys::FLOAT8OID => Self::Double,
            pg_sys::NUMERICOID => Self::Numeric,
            pg_sys::INTERVALOID => Self::Interval,
            _ => return None,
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
            Self::Bigint => (datum.value() as i64).into(),
            Self::Real => f64::from(f32::from_bits(datum.value() as u32)).into(),
            Self::Double => as_float(datum).into(),
            // SAFETY: as promised.
            Self::Numeric => numeric::decode(unsafe { varlena::contents(datum) }),
            // SAFETY: as promised.
            Self::Interval => seconds(unsafe { datum.cast_mut_ptr::<pg_sys::Interval>().read_unaligned() }),
        }
    }
}

impl FromSql<'_> for Value {
    const EXPECTED: &'static str = "a number or an interval";

    #[inline(always)]
    fn accepts(type_id: Oid) -> bool {
        Input::of_base_type(type_id).is_some()
    }

    #[inline(always)]
    unsafe fn from_datum(datum: Datum, type_id: Oid, _: Memory) -> Self {
        // The commonest type goes first, as finding any other takes several comparisons.
        if type_id == pg_sys::FLOAT8OID {
            return as_float(datum).into();
        }
        // SAFETY: as promised.
        Input::of_base_type(type_id).map_or(Value::NULL, |input| unsafe { input.read(Some(datum)) })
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
