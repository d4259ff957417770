//! PostgreSQL's time zones. Times are microseconds from 2000-01-01, as in `timestamp` and `timestamptz`.

#![forbid(unsafe_code)]

use super::error::Report;
use super::time::{DAY, SECOND, ZoneRules};

/// 2000-01-01 in seconds from 1970.
const EPOCH: i64 = 946_684_800;
/// How many stretches are remembered: eight years' worth, where the clocks change twice a year.
const REMEMBERED: usize = 16;
const LONGEST_YEAR: i64 = 366 * DAY;
/// No change of the clocks skips or repeats as much as this.
const CHANGE_MARGIN: i64 = 2 * DAY;

/// A span of time in which the local clock keeps one offset from UTC.
#[derive(Clone, Copy, Default)]
pub struct Stretch {
    /// The instant of a change of the clocks, unless the offset before it is the same.
    pub start: i64,
    pub end: i64,
    pub offset: i64,
    pub offset_before: i64,
}

/// A time zone that answers quickly, by remembering how long each offset lasts.
#[derive(Clone, Copy)]
pub struct TimeZone {
    zone: ZoneRules,
    stretches: [Stretch; REMEMBERED],
    next_stretch: usize,
}

impl TimeZone {
    /// `None` is the connection's zone.
    pub fn named(name: Option<&str>) -> Self {
        let zone = ZoneRules::named(name).unwrap_or_else(|| {
            Report::bad_argument(format!("time_zone \"{}\" is not recognized", name.unwrap_or_default()))
                .hint("Use a name from pg_timezone_names, such as 'Europe/Berlin'.")
                .raise()
        });
        Self { zone, stretches: Default::default(), next_stretch: 0 }
    }

    pub fn exists(name: &str) -> bool {
        ZoneRules::named(Some(name)).is_some()
    }

    pub fn name(&self) -> String {
        self.zone.name()
    }

    #[inline]
    pub fn stretch_at(&mut self, instant: i64) -> Stretch {
        match self.stretches.iter().find(|stretch| (stretch.start <= instant) & (instant < stretch.end)) {
            Some(&stretch) => stretch,
            None => self.look_up(instant),
        }
    }

    /// How far the local clock is ahead of UTC at an instant.
    #[inline]
    pub fn offset_at(&mut self, instant: i64) -> i64 {
        self.stretch_at(instant).offset
    }

    /// The instant that a local time stands for: the first if it is shown twice, and by the old offset if it is skipped.
    pub fn instant_of(&mut self, local: i64) -> i64 {
        let [before, after] = [-DAY, DAY].map(|shift| self.offset_at(local.saturating_add(shift)));
        let is_shown_after = self.offset_at(local - before) != before && self.offset_at(local - after) == after;
        local - if is_shown_after { after } else { before }
    }

    /// PostgreSQL only tells where a stretch ends, so this walks up to it from a year before.
    #[cold]
    fn look_up(&mut self, instant: i64) -> Stretch {
        let microseconds = |second: i64| (second - EPOCH).saturating_mul(SECOND);
        let second = instant.div_euclid(SECOND) + EPOCH;
        let mut first = second - LONGEST_YEAR / SECOND;
        let mut offset_before = None;
        loop {
            // Asked about the very second of its last listed change, a zone would say that there are no more.
            let (offset, end) = self.zone.offset_and_next_change(first + 1);
            let Some(passed_end) = end.filter(|&end| end <= second) else {
                let stretch = Stretch {
                    // The clocks may have changed just before the walk began.
                    start: microseconds(first).saturating_add(if offset_before.is_none() { CHANGE_MARGIN } else { 0 }),
                    end: end.map_or(i64::MAX, microseconds),
                    offset: offset * SECOND,
                    offset_before: offset_before.unwrap_or(offset) * SECOND,
                };
                self.stretches[self.next_stretch] = stretch;
                self.next_stretch = (self.next_stretch + 1) % REMEMBERED;
                return stretch;
            };
            first = passed_end;
            offset_before = Some(offset);
        }
    }
}
