//! Time buckets, numbered so that neighbours differ by one.

use chrono::{Datelike, NaiveDate};
use pgrx::pg_sys::{self, Datum, Interval, Oid};

use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::{Fields, as_integer};
use crate::pg::error::{Code, Report};
use crate::pg::memory::Buffer;
use crate::pg::time_zone::{self, DAY, HOUR, TimeZone};
use crate::pg::{options, text};

/// A little over a year of minutes.
const MAX_BUCKETS: i64 = 600_000;
const MAX_YEARS: i64 = 200;
const YEAR: i64 = 365 * DAY + DAY / 4;
/// Weeks start on Monday, 2000-01-03.
pub const ORIGIN: i64 = 2 * DAY;
/// 2000-01-01, as chrono counts days.
const EPOCH_DAY: i64 = 730_120;

/// The type of a time column.
#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    Instant,
    /// `timestamp`: what the local clock showed.
    Local,
    Date,
}

impl Clock {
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

    /// In microseconds. The infinities are the least and greatest integer.
    #[inline]
    pub fn read(self, datum: Datum) -> i64 {
        if self == Self::Date { i64::from(datum.value() as i32).saturating_mul(DAY) } else { as_integer(datum) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Microseconds(i64),
    Months(i64),
}

impl Width {
    /// # Safety
    /// `bucket` must be an interval.
    #[inline]
    pub unsafe fn read(bucket: Datum) -> Self {
        // SAFETY: as promised.
        let Interval { time, day, month } = unsafe { bucket.cast_mut_ptr::<Interval>().read_unaligned() };
        match (i64::from(month), time.saturating_add(i64::from(day).saturating_mul(DAY))) {
            (0, length) if (1..=10 * YEAR).contains(&length) => Self::Microseconds(length),
            (months @ 1..=120, 0) => Self::Months(months),
            _ => {
                Report::bad_argument("bucket must be positive, at most 10 years, and either whole months or no months")
                    .hint("Use an interval such as '15 minutes', '1 day' or '3 months'.")
                    .raise()
            }
        }
    }

    /// The usual length in microseconds.
    pub fn length(self) -> i64 {
        match self {
            Self::Microseconds(length) => length,
            Self::Months(months) => months * (YEAR / 12),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Calendar {
    pub clock: Clock,
    pub width: Width,
    pub zone: TimeZone,
}

impl Calendar {
    /// Buckets of up to an hour run on through a change of the clocks, which keeps them equally long.
    /// Longer ones follow the local clock, as do times that were stored without a zone.
    fn runs_through_changes(&self) -> bool {
        self.clock == Clock::Instant && self.width.length() <= HOUR
    }

    #[inline]
    fn offset_at(&mut self, instant: i64) -> i64 {
        let offset = self.zone.offset_at(instant);
        if self.runs_through_changes() { offset.rem_euclid(HOUR) } else { offset }
    }

    /// The bucket of an instant.
    #[inline]
    pub fn number_at(&mut self, instant: i64) -> i64 {
        let local = instant + self.offset_at(instant);
        self.number_of_local(local)
    }

    #[inline]
    fn number_of_local(&self, local: i64) -> i64 {
        match self.width {
            Width::Microseconds(length) => (local - ORIGIN).div_euclid(length),
            Width::Months(months) => {
                let date = NaiveDate::from_num_days_from_ce_opt((local.div_euclid(DAY) + EPOCH_DAY) as i32)
                    .expect("a checked time");
                (i64::from(date.year()) * 12 + i64::from(date.month0())).div_euclid(months)
            }
        }
    }

    pub fn local_start(&self, number: i64) -> i64 {
        match self.width {
            Width::Microseconds(length) => number * length + ORIGIN,
            Width::Months(months) => {
                let (year, month) = ((number * months).div_euclid(12), (number * months).rem_euclid(12));
                let date = NaiveDate::from_ymd_opt(year as i32, month as u32 + 1, 1).expect("a checked time");
                (i64::from(date.num_days_from_ce()) - EPOCH_DAY) * DAY
            }
        }
    }

    /// The instant at which a bucket starts.
    pub fn start(&mut self, number: i64) -> i64 {
        let local = self.local_start(number);
        if self.runs_through_changes() { local - self.offset_at(local) } else { self.zone.first_instant(local) }
    }

    /// The local time by which a bucket takes its place in the day or week.
    pub fn time_of_day(&mut self, number: i64, start: i64) -> i64 {
        if self.runs_through_changes() { start + self.zone.offset_at(start) } else { self.local_start(number) }
    }

    /// Whether the local clock skips all of a bucket.
    pub fn is_skipped(&mut self, number: i64, start: i64) -> bool {
        !self.runs_through_changes() && start + self.offset_at(start) >= self.local_start(number + 1)
    }

    /// The share by which a bucket's length may differ from the usual, for its month or a change of the clocks.
    pub fn slack(&mut self, number: i64, start: i64) -> f64 {
        let length = self.local_start(number + 1) - self.local_start(number);
        let change = self.offset_at(start - HOUR) - self.offset_at(start + length + HOUR);
        ((length - self.width.length()).abs() + change.abs()) as f64 / self.width.length() as f64
    }

    /// The earliest time that a series ending at `until` can reach.
    pub fn earliest(&self, until: i64) -> i64 {
        until - self.width.length().saturating_mul(MAX_BUCKETS).min(MAX_YEARS * YEAR)
    }
}

/// `until` and `since` must be real dates, so that arithmetic on them cannot overflow.
pub fn checked_instant(name: &str, instant: i64) -> i64 {
    if !(-2000 * YEAR..8000 * YEAR).contains(&instant) {
        Report::new(
            Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
            format!("{name} must be a time between the years 1 and 9999"),
        )
        .detail(format!("It is {}.", time_zone::format(instant)))
        .hint("Leave since out to start at the first row, and until to end now.")
        .raise();
    }
    instant
}

/// `instant` less an interval argument, which must not be negative.
pub fn before(instant: i64, name: &str, interval: Datum) -> i64 {
    // SAFETY: it takes a timestamptz and an interval.
    let earlier = unsafe {
        pgrx::direct_function_call_as_datum(pg_sys::timestamptz_mi_interval, &[Some(instant.into()), Some(interval)])
    };
    match earlier.map(as_integer) {
        Some(earlier) if earlier <= instant => checked_instant(&format!("the time less {name}"), earlier),
        _ => Report::bad_argument(format!("{name} must not be negative")).raise(),
    }
}

sql_functions!(
    /// `zscore_bucket_number(t, bucket, time_zone, until)`, the key that a series groups its rows by.
    fn zscore_bucket_number(call: Call) -> Option<Datum> {
        // SAFETY: the declaration says that it is an interval.
        let (width, zone, until) = (unsafe { Width::read(call.datum(1)?) }, call.bytes(2)?, call.integer(3)?);
        let (calendar, zone_name) = call.cached(|| new_calendar(call, width, zone));
        if calendar.width != width || **zone_name != *zone {
            (*calendar, *zone_name) = new_calendar(call, width, zone);
        }
        let time = calendar.clock.read(call.datum(0)?);
        // The allowance is for a local time, which differs from the instant that it stands for.
        let allowance = if calendar.clock == Clock::Instant { 0 } else { DAY };
        if !(calendar.earliest(checked_instant("until", until)) - allowance..until + DAY).contains(&time) {
            refuse_span(time);
        }
        Some(
            if calendar.clock == Clock::Instant { calendar.number_at(time) } else { calendar.number_of_local(time) }
                .into(),
        )
    }
);

fn new_calendar(call: Call, width: Width, zone: &[u8]) -> (Calendar, Buffer<'static, u8>) {
    let clock = options::required("t", Clock::of(call.argument_type(0)));
    (
        Calendar { clock, width, zone: TimeZone::named(Some(&text::from_server(zone))) },
        call.site_memory().collect(zone.iter().copied()),
    )
}

#[cold]
fn refuse_span(time: i64) -> ! {
    Report::new(
        Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        format!("too many buckets: the time column holds {}", time_zone::format(time)),
    )
    .detail(format!("A series can span at most {MAX_BUCKETS} buckets and {MAX_YEARS} years before until."))
    .hint("Set since to leave old or stray times out, or use a wider bucket.")
    .raise()
}
