//! SQL's times, as microseconds from 2000-01-01.

pub use pgrx::pg_sys::Interval;
use pgrx::pg_sys::{self, Datum, Oid};

use super::memory::Memory;
use super::types::{FromSql, SqlType};
use super::{nodes, text};

pub const SECOND: i64 = 1_000_000;
pub const HOUR: i64 = 3600 * SECOND;
pub const DAY: i64 = 24 * HOUR;

/// The type of a time column.
#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    Instant,
    /// `timestamp`: what the local clock showed.
    Local,
    Date,
}

impl Clock {
    #[inline(always)]
    pub fn of(type_id: Oid) -> Option<Self> {
        match type_id {
            pg_sys::TIMESTAMPTZOID => Some(Self::Instant),
            pg_sys::TIMESTAMPOID => Some(Self::Local),
            pg_sys::DATEOID => Some(Self::Date),
            _ => None,
        }
    }

    pub fn type_name(self) -> &'static str {
        ["timestamptz", "timestamp", "date"][self as usize]
    }
}

/// A time on any [`Clock`]. The infinities are the least and greatest integer.
#[derive(Clone, Copy)]
pub struct AnyTime(pub i64);

impl FromSql<'_> for AnyTime {
    const EXPECTED: &'static str = "timestamptz, timestamp or date";

    #[inline(always)]
    fn accepts(type_id: Oid) -> bool {
        Clock::of(type_id).is_some()
    }

    #[inline(always)]
    unsafe fn from_datum(datum: Datum, type_id: Oid, _: Memory) -> Self {
        Self(match type_id {
            pg_sys::DATEOID => i64::from(datum.value() as i32).saturating_mul(DAY),
            _ => datum.value() as i64,
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Timestamptz(pub i64);

impl Timestamptz {
    /// SQL's `now()`.
    pub fn now() -> Self {
        // SAFETY: a plain read.
        Self(unsafe { pg_sys::GetCurrentTransactionStartTimestamp() })
    }

    /// Days and months are those of the connection's zone.
    pub fn minus(self, interval: Interval) -> Self {
        let arguments = [Some(self.to_datum()), Some(interval.to_datum())];
        // SAFETY: it takes a timestamptz and an interval.
        let earlier = unsafe { pgrx::direct_function_call(pg_sys::timestamptz_mi_interval, &arguments) };
        Self(earlier.expect("a difference is never NULL"))
    }
}

/// As the connection prints it.
impl std::fmt::Display for Timestamptz {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        // SAFETY: it returns a C string.
        formatter.write_str(&unsafe { text::from_c_string(pg_sys::timestamptz_to_str(self.0)) })
    }
}

impl FromSql<'_> for Timestamptz {
    const EXPECTED: &'static str = "timestamptz";

    fn accepts(type_id: Oid) -> bool {
        type_id == Self::TYPE_ID
    }

    #[inline(always)]
    unsafe fn from_datum(datum: Datum, _: Oid, _: Memory) -> Self {
        Self(datum.value() as i64)
    }
}

// SAFETY: it is passed by value, and PostgreSQL checks its range where that matters.
unsafe impl SqlType for Timestamptz {
    const TYPE_ID: Oid = pg_sys::TIMESTAMPTZOID;

    #[inline(always)]
    fn to_datum(&self) -> Datum {
        self.0.into()
    }
}

#[derive(Clone, Copy)]
pub struct Timestamp(pub i64);

// SAFETY: as for `Timestamptz`.
unsafe impl SqlType for Timestamp {
    const TYPE_ID: Oid = pg_sys::TIMESTAMPOID;

    fn to_datum(&self) -> Datum {
        self.0.into()
    }
}

impl FromSql<'_> for Interval {
    const EXPECTED: &'static str = "interval";

    fn accepts(type_id: Oid) -> bool {
        type_id == Self::TYPE_ID
    }

    #[inline(always)]
    unsafe fn from_datum(datum: Datum, _: Oid, _: Memory) -> Self {
        // SAFETY: as promised.
        unsafe { datum.cast_mut_ptr::<Self>().read_unaligned() }
    }
}

// SAFETY: any three numbers are an interval.
unsafe impl SqlType for Interval {
    const TYPE_ID: Oid = pg_sys::INTERVALOID;

    fn to_datum(&self) -> Datum {
        nodes::allocate(*self).into()
    }
}

/// A zone of PostgreSQL's time zone database, which stays loaded for the life of the process.
#[derive(Clone, Copy)]
pub(super) struct ZoneRules(*mut pg_sys::pg_tz);

impl ZoneRules {
    /// Without a name, it is the connection's zone.
    pub fn named(name: Option<&str>) -> Option<Self> {
        // SAFETY: it takes a C string.
        let zone = unsafe {
            name.map_or(pg_sys::session_timezone, |name| pg_sys::pg_tzset(text::to_server(name.trim()).as_ptr()))
        };
        (!zone.is_null()).then_some(Self(zone))
    }

    pub fn name(self) -> String {
        // SAFETY: a zone has a name.
        unsafe { text::from_c_string(pg_sys::pg_get_timezone_name(self.0)) }
    }

    /// The offset from UTC at a time, and when the clocks next change. All are in seconds, and times count from 1970.
    pub fn offset_and_next_change(self, time: i64) -> (i64, Option<i64>) {
        let mut offset = 0;
        let mut change = 0;
        // SAFETY: the zone is loaded, and the rest are outputs.
        let found =
            unsafe { pg_sys::pg_next_dst_boundary(&time, &mut offset, &mut 0, &mut change, &mut 0, &mut 0, self.0) };
        (offset, (found > 0).then_some(change))
    }
}
