//! Time buckets, numbered so that neighbours differ by one.

use chrono::{Datelike, NaiveDate};

use super::detect::{EPOCH_DAY, FIRST_MONDAY};
use crate::pg::error::{Code, Report};
use crate::pg::time::{Clock, DAY, HOUR, Interval, Timestamptz};
use crate::pg::time_zone::TimeZone;

/// A little over a year of minutes.
pub const MAX_BUCKETS: i64 = 600_000;
/// With wide buckets, a time further back than this is a stray one.
pub const MAX_YEARS: i64 = 200;
/// The widest bucket. It keeps the edges of every bucket among the dates that chrono knows.
const MAX_WIDTH_YEARS: i64 = 10;
const YEAR: i64 = 365 * DAY + DAY / 4;
/// The years 1 to 9999.
pub const REAL_DATES: std::ops::Range<i64> = -2000 * YEAR..8000 * YEAR;

#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Microseconds(i64),
    Months(i64),
}

impl Width {
    #[inline]
    pub fn new(Interval { time, day, month }: Interval) -> Self {
        match (i64::from(month), time.saturating_add(i64::from(day).saturating_mul(DAY))) {
            (0, length) if (1..=MAX_WIDTH_YEARS * YEAR).contains(&length) => Self::Microseconds(length),
            (months, 0) if (1..=MAX_WIDTH_YEARS * 12).contains(&months) => Self::Months(months),
            _ => Report::bad_argument(format!(
                "bucket must be positive, at most {MAX_WIDTH_YEARS} years, and either whole months or no months"
            ))
            .hint("Use an interval such as '15 minutes', '1 day' or '3 months'.")
            .raise(),
        }
    }

    pub fn interval(self) -> Interval {
        match self {
            Self::Microseconds(time) => Interval { time, day: 0, month: 0 },
            Self::Months(months) => Interval { time: 0, day: 0, month: months as i32 },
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

    /// The part of a zone's offset that moves the buckets' edges.
    #[inline]
    fn effective(&self, offset: i64) -> i64 {
        let length = self.width.length();
        match self.runs_through_changes() {
            true => offset.rem_euclid(if HOUR % length == 0 { length } else { HOUR }),
            false => offset,
        }
    }

    fn offset_at(&mut self, instant: i64) -> i64 {
        let offset = self.zone.offset_at(instant);
        self.effective(offset)
    }

    /// The bucket of an instant. When the clocks go back it waits for them, so each bucket is one span of time.
    #[inline]
    pub fn number_at(&mut self, instant: i64) -> i64 {
        let stretch = self.zone.stretch_at(instant);
        let mut local = instant + self.effective(stretch.offset);
        if instant - stretch.start < DAY {
            local = local.max(stretch.start - 1 + self.effective(stretch.offset_before));
        }
        self.number_of_local(local)
    }

    /// The bucket of a value of the time column. One that the clocks skipped wholly is part of the next.
    #[inline]
    pub fn number_of_stored(&mut self, time: i64) -> i64 {
        if self.clock == Clock::Instant {
            return self.number_at(time);
        }
        let number = self.number_of_local(time);
        let stretch = self.zone.stretch_at(time);
        // The local time stands in for an instant here, and neither an offset nor a skip is longer than a day.
        if time - stretch.start > 2 * DAY && time < stretch.end - 2 * DAY {
            return number;
        }
        let start = self.start(number);
        self.number_at(start)
    }

    #[inline]
    fn number_of_local(&self, local: i64) -> i64 {
        match self.width {
            Width::Microseconds(length) => (local - FIRST_MONDAY).div_euclid(length),
            Width::Months(months) => {
                let date = NaiveDate::from_num_days_from_ce_opt((local.div_euclid(DAY) + EPOCH_DAY) as i32)
                    .expect("a checked time");
                (i64::from(date.year()) * 12 + i64::from(date.month0())).div_euclid(months)
            }
        }
    }

    pub fn local_start(&self, number: i64) -> i64 {
        match self.width {
            Width::Microseconds(length) => number * length + FIRST_MONDAY,
            Width::Months(months) => {
                let (year, month) = ((number * months).div_euclid(12), (number * months).rem_euclid(12));
                let date = NaiveDate::from_ymd_opt(year as i32, month as u32 + 1, 1).expect("a checked time");
                (i64::from(date.num_days_from_ce()) - EPOCH_DAY) * DAY
            }
        }
    }

    pub fn local_length(&self, number: i64) -> i64 {
        self.local_start(number + 1) - self.local_start(number)
    }

    /// The instant at which a bucket starts: the first at which the clock has reached it.
    pub fn start(&mut self, number: i64) -> i64 {
        let local = self.local_start(number);
        // No offset is as large as a day.
        let mut stretch = self.zone.stretch_at(local - DAY);
        let mut instant = local - self.effective(stretch.offset);
        while instant >= stretch.end {
            let change = stretch.end;
            stretch = self.zone.stretch_at(change);
            instant = change.max(local - self.effective(stretch.offset));
        }
        instant
    }

    /// The local time by which a bucket takes its place in the day or week.
    pub fn time_of_day(&mut self, number: i64, start: i64) -> i64 {
        if self.runs_through_changes() { start + self.zone.offset_at(start) } else { self.local_start(number) }
    }

    /// Whether the local clock skips all of a bucket.
    pub fn is_skipped(&mut self, number: i64, start: i64) -> bool {
        self.number_at(start) > number
    }

    /// The share by which a bucket's length may differ from the usual, for its month or a change of the clocks.
    pub fn slack(&mut self, number: i64, start: i64) -> f64 {
        let length = self.local_length(number);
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
    if !REAL_DATES.contains(&instant) {
        Report::new(
            Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
            format!("{name} must be a time between the years 1 and 9999"),
        )
        .detail(format!("It is {}.", Timestamptz(instant)))
        .hint("Leave since out to start at the first row, and until to end now.")
        .raise();
    }
    instant
}

/// `instant` less an interval argument, which must not be negative.
pub fn before(instant: i64, name: &str, interval: Interval) -> i64 {
    let Timestamptz(earlier) = Timestamptz(instant).minus(interval);
    if earlier > instant {
        Report::bad_argument(format!("{name} must not be negative")).raise();
    }
    checked_instant(&format!("the time less {name}"), earlier)
}
