//! Judges the size of a whole table, taken at any intervals, by how it has changed between them.

use super::band::Band;
use super::departure::Departure;
use super::{Feedback, Settings, Verdict};

/// A change may be this many times the largest so far in its direction,
const LARGEST_CHANGE_RATIO: f64 = 3.0;
/// and this share of the size more, or this many rows.
const LEAST_SHARE: f64 = 0.1;
const LEAST_ROWS: f64 = 5.0;
/// A table that always gains this many rows does not gain none by chance.
const STEADY_GAIN: f64 = 20.0;
/// An interval is a full one if it is this share of the usual.
const FULL_INTERVAL: f64 = 0.9;

const REASONS: [&str; 2] = ["fewer rows than expected", "more rows than expected"];
const STALLED: [&str; 2] = ["it has not grown, as it did before every earlier run", REASONS[1]];

pub struct Growth {
    settings: Settings,
    /// The time and size of the last point that was not flagged.
    last: Option<(i64, f64)>,
    changes: usize,
    mean_interval: f64,
    /// Of the changes in a usual interval.
    mean_change: f64,
    least_change: f64,
    greatest_change: f64,
    departure: Departure,
}

impl Growth {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            last: None,
            changes: 0,
            mean_interval: 0.0,
            mean_change: 0.0,
            least_change: f64::INFINITY,
            greatest_change: f64::NEG_INFINITY,
            departure: Departure::new(&settings),
        }
    }

    pub fn judge(&mut self, time: i64, size: f64, feedback: Feedback) -> Verdict {
        let Some((last_time, last_size)) = self.last else {
            self.last = Some((time, size));
            return Verdict::WARMING_UP;
        };
        let interval = (time - last_time) as f64;
        let intervals = if self.changes == 0 { 1.0 } else { interval / self.mean_interval };
        let mut verdict = self.verdict(last_size, size, intervals);
        if verdict.is_flagged() {
            if !self.departure.settles(feedback) {
                return verdict;
            }
            // A jump that is taken as real says nothing of later changes, but a pause does.
            if size == last_size {
                self.least_change = 0.0;
            }
            verdict = verdict.excused();
        } else if feedback != Feedback::Ignore {
            self.learn(interval, (size - last_size) / intervals.max(1.0));
        }
        self.departure.end();
        self.last = Some((time, size));
        verdict
    }

    fn verdict(&self, last_size: f64, size: f64, intervals: f64) -> Verdict {
        let settings = &self.settings;
        if self.changes + 1 < settings.min_rows {
            return Verdict::WARMING_UP;
        }
        let expected = (last_size + self.mean_change * intervals).max(0.0);
        if size == last_size && self.least_change >= STEADY_GAIN && intervals >= FULL_INTERVAL {
            let low = last_size + self.least_change / 2.0;
            return Verdict::in_band(
                Band::between(expected, [low, 2.0 * expected - low], settings),
                size,
                settings,
                STALLED,
            );
        }
        let reach = LARGEST_CHANGE_RATIO * intervals.max(1.0);
        let margin = (LEAST_SHARE * last_size).max(LEAST_ROWS);
        // A table that has always had rows must not be allowed to have none.
        let floor = if last_size >= LEAST_ROWS && last_size + self.least_change > 0.0 { 1.0 } else { -1.0 };
        let low = (last_size + reach * self.least_change.min(0.0) - margin).max(floor);
        let high = last_size + reach * self.greatest_change.max(0.0) + margin;
        Verdict::in_band(Band::between(expected.max(low + 1.0), [low, high], settings), size, settings, REASONS)
    }

    fn learn(&mut self, interval: f64, change: f64) {
        self.changes += 1;
        self.mean_interval += (interval - self.mean_interval) / self.changes as f64;
        self.mean_change += (change - self.mean_change) / self.changes as f64;
        self.least_change = self.least_change.min(change);
        self.greatest_change = self.greatest_change.max(change);
    }
}
