//! A series that only rises has no usual level. Its next reading is expected one usual rise above the last.

use super::fences::Fences;
use super::records::{Baseline, spread_to_cover};
use super::trailing::{Trailing, finite};
use crate::stats::Host;

/// The usual time between readings, and the highest reading, are taken from this many.
const RECENT: usize = 25;
/// However steady the rises have been, this many at once is only a reading that came late.
const LEAST_RISES_ALLOWED: f64 = 2.0;

pub struct Meter<H: Host> {
    fences: Fences<H>,
    rises: Trailing<H>,
    /// Rings of the latest readings, and of the time before each.
    readings: [f64; RECENT],
    intervals: [u64; RECENT],
    count: usize,
}

impl<H: Host> Meter<H> {
    pub fn new(host: H, history: usize) -> Self {
        Self {
            fences: Fences::new(host, history),
            rises: Trailing::new(host, history),
            readings: [f64::NEG_INFINITY; RECENT],
            intervals: [0; RECENT],
            count: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, value: f64, step: f64, elapsed: u64, local: i64) {
        let rise = step.max(0.0);
        self.rises.push(self.fences.tamed(rise));
        self.fences.push(rise, local);
        self.readings[self.count % RECENT] = value;
        self.intervals[self.count % RECENT] = elapsed;
        self.count += 1;
    }

    /// The band runs from the previous reading up to a wild rise, whatever the threshold's `limit`.
    pub fn baseline(&mut self, previous_value: f64, elapsed: u64, limit: f64) -> Baseline {
        let intervals = self.intervals_in(elapsed);
        let usual_rise = self.rises.fit().center().unwrap_or_default();
        let wild_rise = self.fences.ranges().map_or(f64::INFINITY, |ranges| ranges.fences[1]);
        let center = finite(previous_value + intervals * usual_rise);
        // Coming back from a dip is no second fault.
        let highest = self.readings.into_iter().fold(previous_value, f64::max);
        let high = highest + intervals * wild_rise.max(LEAST_RISES_ALLOWED * usual_rise);
        let distances = [center - previous_value, high - center];
        Baseline { center, spreads: distances.map(|distance| spread_to_cover(distance.max(0.0), limit)) }
    }

    /// How many usual intervals have passed, and at least 1. A meter goes on counting while readings are missing.
    fn intervals_in(&self, elapsed: u64) -> f64 {
        let mut intervals = self.intervals;
        match *intervals.select_nth_unstable(RECENT / 2).1 {
            0 => 1.0,
            usual => (elapsed as f64 / usual as f64).max(1.0),
        }
    }
}
