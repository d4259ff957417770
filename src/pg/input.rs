//! The types that can be scored.

#![forbid(unsafe_code)]

use pgrx::pg_sys::{self, Oid};

use super::catalog;
use super::error::{Code, Report};
use super::time::{DAY, SECOND};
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
    pub(super) fn of_base_type(type_id: Oid) -> Option<Self> {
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
}

// As in `extract(epoch from interval)`, a year is 365.25 days and any other month 30.
const SECONDS_PER_DAY: i64 = DAY / SECOND;
const SECONDS_PER_YEAR: i64 = 36_525 * SECONDS_PER_DAY / 100;
const DAYS_PER_MONTH: i64 = 30;
const MONTHS_PER_YEAR: i64 = 12;

/// `extract(epoch from interval)`.
pub(super) fn seconds(pg_sys::Interval { time, day, month }: pg_sys::Interval) -> Value {
    if cfg!(any(feature = "pg17", feature = "pg18")) {
        match (time, day, month) {
            (i64::MAX, i32::MAX, i32::MAX) => return f64::INFINITY.into(),
            (i64::MIN, i32::MIN, i32::MIN) => return f64::NEG_INFINITY.into(),
            _ => {}
        }
    }
    let years = i64::from(month) / MONTHS_PER_YEAR;
    let days = i64::from(month) % MONTHS_PER_YEAR * DAYS_PER_MONTH + i64::from(day);
    let whole_seconds = years * SECONDS_PER_YEAR + days * SECONDS_PER_DAY;
    // Summing whole microseconds first gives equal intervals the same bits, however they were written.
    (Value::from(whole_seconds).times((SECOND as f64).into()) + Value::from(time)) / SECOND as f64
}
