//! PostgreSQL's time zones. Times are microseconds from 2000-01-01, as in `timestamp` and `timestamptz`.

use std::ffi::CStr;

use pgrx::pg_sys;

use super::error::Report;
use super::text;

pub const SECOND: i64 = 1_000_000;
pub const HOUR: i64 = 3600 * SECOND;
pub const DAY: i64 = 24 * HOUR;

/// 2000-01-01 in seconds from 1970.
const EPOCH: i64 = 946_684_800;
/// How many stretches of one offset are remembered.
const REMEMBERED: usize = 16;

/// A time zone that answers quickly, by remembering how long each offset lasts.
#[derive(Clone, Copy)]
pub struct TimeZone {
    zone: *mut pg_sys::pg_tz,
    /// The first and last second of each stretch, and its offset in microseconds.
    stretches: [(i64, i64, i64); REMEMBERED],
    next_stretch: usize,
}

impl TimeZone {
    /// `None` is the connection's zone.
    pub fn named(name: Option<&str>) -> Self {
        // SAFETY: it takes a C string. Zones stay loaded for the life of the process.
        let zone = unsafe {
            name.map_or(pg_sys::session_timezone, |name| pg_sys::pg_tzset(text::to_server(name.trim()).as_ptr()))
        };
        if zone.is_null() {
            Report::bad_argument(format!("time_zone \"{}\" is not recognized", name.unwrap_or_default()))
                .hint("Use a name from pg_timezone_names, such as 'Europe/Berlin'.")
                .raise();
        }
        Self { zone, stretches: [(0, -1, 0); REMEMBERED], next_stretch: 0 }
    }

    pub fn name(&self) -> String {
        // SAFETY: a zone has a name.
        text::from_server(unsafe { CStr::from_ptr(pg_sys::pg_get_timezone_name(self.zone)) }.to_bytes())
    }

    /// How far the local clock is ahead of UTC at an instant.
    #[inline]
    pub fn offset_at(&mut self, instant: i64) -> i64 {
        let second = instant.div_euclid(SECOND) + EPOCH;
        match self.stretches.iter().find(|&&(first, last, _)| (first <= second) & (second <= last)) {
            Some(&(.., offset)) => offset,
            None => self.look_up(second),
        }
    }

    /// The first instant at which the local clock shows `local` or later.
    pub fn first_instant(&mut self, local: i64) -> i64 {
        let [before, after] = [-DAY, DAY].map(|shift| self.offset_at(local.saturating_add(shift)));
        let is_shown_after = self.offset_at(local - before) != before && self.offset_at(local - after) == after;
        local - if is_shown_after { after } else { before }
    }

    /// PostgreSQL only tells where a stretch ends, so this walks up to it from a year before.
    #[cold]
    fn look_up(&mut self, second: i64) -> i64 {
        let mut first = second - 366 * DAY / SECOND;
        loop {
            let (mut offset, mut end, mut next_offset, mut is_summer) = (0, 0, 0, [0; 2]);
            let [before, after] = &mut is_summer;
            // Asked about the very second of its last listed change, a zone would say that there are no more.
            let probe = first + 1;
            // SAFETY: the zone is loaded, and the rest are outputs.
            let found = unsafe {
                pg_sys::pg_next_dst_boundary(&probe, &mut offset, before, &mut end, &mut next_offset, after, self.zone)
            };
            if found <= 0 || end > second {
                self.stretches[self.next_stretch] =
                    (first, if found > 0 { end - 1 } else { i64::MAX }, offset * SECOND);
                self.next_stretch = (self.next_stretch + 1) % REMEMBERED;
                return offset * SECOND;
            }
            first = end;
        }
    }
}

/// An instant as the connection prints it.
pub fn format(instant: i64) -> String {
    // SAFETY: it returns a C string.
    text::from_server(unsafe { CStr::from_ptr(pg_sys::timestamptz_to_str(instant)) }.to_bytes())
}
