//! `zscore_bucket_number`, the key that a series groups its rows by.

use std::ops::Range;

use super::calendar::{Calendar, MAX_BUCKETS, MAX_YEARS, Width, checked_instant};
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::memory::Buffer;
use crate::pg::text;
use crate::pg::time::{AnyTime, Clock, DAY, Interval, Timestamptz};
use crate::pg::time_zone::TimeZone;

/// What the function has made of its options, which are nearly always constants.
pub struct BucketNumbering<'site> {
    calendar: Calendar,
    zone_name: Buffer<'site, u8>,
    until: i64,
    allowed: Range<i64>,
}

impl<'site> BucketNumbering<'site> {
    #[inline(always)]
    pub fn cached<'a>(
        call: &Call<'site>,
        cache: &'a mut Option<Self>,
        bucket: Interval,
        zone_name: &[u8],
        Timestamptz(until): Timestamptz,
    ) -> &'a mut Self {
        let width = Width::new(bucket);
        cache.take_if(|old| old.calendar.width != width || *old.zone_name != *zone_name || old.until != until);
        cache.get_or_insert_with(|| Self::new(call, width, zone_name, until))
    }

    #[cold]
    fn new(call: &Call<'site>, width: Width, zone_name: &[u8], until: i64) -> Self {
        let clock = Clock::of(call.argument_types()[0]).expect("a checked argument");
        let calendar = Calendar { clock, width, zone: TimeZone::named(Some(&text::from_server(zone_name))) };
        // The allowance is for a local time, which differs from the instant that it stands for.
        let allowance = if clock == Clock::Instant { 0 } else { DAY };
        let allowed = calendar.earliest(checked_instant("until", until)) - allowance..until + DAY;
        Self { calendar, zone_name: call.site_memory().collect(zone_name.iter().copied()), until, allowed }
    }

    #[inline(always)]
    pub fn number_of(&mut self, AnyTime(time): AnyTime) -> i64 {
        if !self.allowed.contains(&time) {
            refuse_span(time);
        }
        self.calendar.number_of_stored(time)
    }
}

#[cold]
fn refuse_span(time: i64) -> ! {
    let message = format!("too many buckets: the time column holds {}", Timestamptz(time));
    Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message)
        .detail(format!("A series can span at most {MAX_BUCKETS} buckets and {MAX_YEARS} years before until."))
        .hint("Set since to leave old or stray times out, or use a wider bucket.")
        .raise()
}
