//! Flags a value only when it is far outside the range of all earlier ones.
//!
//! A table has dozens of such series. A change in one must be large as well as unlikely to be worth an alert.

use super::band::Band;
use super::departure::Departure;
use super::{Feedback, Settings, Verdict};

/// How many widths of the range a typical value may lie outside it,
const TYPICAL_MARGIN: f64 = 2.0;
/// and an extreme, whose records are broken by far in a long tail.
const EXTREME_MARGIN: f64 = 8.0;
/// The median of fewer values has the tail of a single one.
const FEWEST_FOR_TYPICAL: u64 = 10;
/// With so many extremes, their range is measured without the lowest and the highest.
const FEWEST_TO_TRIM: usize = 20;
/// A range counts as at least this share of its larger end wide.
const LEAST_TYPICAL_WIDTH: f64 = 0.15;
const LEAST_EXTREME_WIDTH: f64 = 0.5;
/// A range of shares counts as at least this wide, and as this many of their standard errors.
const LEAST_SHARE_WIDTH: f64 = 0.03;
const SHARE_ERRORS: f64 = 2.0;
/// The weight of the newest point in the expected value.
const GAIN: f64 = 0.2;

const REASONS: [&str; 2] = ["far lower than ever before", "far higher than ever before"];

#[derive(Clone, Copy, PartialEq)]
pub enum Statistic {
    Typical,
    /// A minimum or a maximum. The direction of the threshold says which.
    Extreme,
    Share,
}

pub struct Envelope {
    settings: Settings,
    statistic: Statistic,
    learned: usize,
    lowest: f64,
    highest: f64,
    /// The same without the one value at each end.
    second_lowest: f64,
    second_highest: f64,
    expected: f64,
    mean_sample: f64,
    /// Whole numbers, and the halves that their medians can be, cannot move by less than 1.
    moves_in_steps: bool,
    expects_non_finite: bool,
    departure: Departure,
}

impl Envelope {
    pub fn new(settings: Settings, statistic: Statistic) -> Self {
        Self {
            settings,
            statistic,
            learned: 0,
            lowest: f64::INFINITY,
            highest: f64::NEG_INFINITY,
            second_lowest: f64::INFINITY,
            second_highest: f64::NEG_INFINITY,
            expected: 0.0,
            mean_sample: 0.0,
            moves_in_steps: true,
            expects_non_finite: false,
            departure: Departure::new(&settings),
        }
    }

    /// `sample` is the number of values behind this one.
    pub fn judge(&mut self, value: Option<f64>, sample: u64, feedback: Feedback) -> Verdict {
        let Some(value) = value else { return Verdict::NO_DATA };
        let mut verdict = self.verdict(value, sample);
        if !verdict.is_flagged() {
            self.departure.end();
        } else if self.departure.settles(feedback) {
            self.departure.end();
            verdict = verdict.excused();
        }
        if !verdict.is_flagged() && feedback != Feedback::Ignore {
            self.learn(value, sample);
        }
        verdict
    }

    fn verdict(&self, value: f64, sample: u64) -> Verdict {
        let settings = &self.settings;
        if !value.is_finite() && self.expects_non_finite {
            return Verdict::NO_DATA;
        }
        if self.learned < settings.min_rows {
            return Verdict::WARMING_UP;
        }
        if !value.is_finite() {
            return Verdict::without_baseline(Some(value), settings.threshold);
        }
        Verdict::in_band(Band::between(self.expected, self.ends(sample), settings), value, settings, REASONS)
    }

    fn ends(&self, sample: u64) -> [f64; 2] {
        // One wild record that passed would otherwise widen the band many times, and let a wilder one pass.
        let [low, high] = match self.statistic {
            Statistic::Extreme if self.learned >= FEWEST_TO_TRIM => [self.second_lowest, self.second_highest],
            _ => [self.lowest, self.highest],
        };
        let width = high - low;
        let size = high.abs().max(low.abs());
        let step = if self.moves_in_steps { 1.0 } else { 0.0 };
        let margin = match self.statistic {
            Statistic::Share => {
                let largest_error = 0.5 / (sample.max(1) as f64).sqrt();
                let margin = TYPICAL_MARGIN * width.max(LEAST_SHARE_WIDTH).max(SHARE_ERRORS * largest_error);
                return [self.lowest - margin, self.highest + margin];
            }
            Statistic::Typical if sample >= FEWEST_FOR_TYPICAL => {
                let scarcity = (self.mean_sample / sample as f64).max(1.0).sqrt();
                TYPICAL_MARGIN * scarcity * width.max(LEAST_TYPICAL_WIDTH * size).max(step)
            }
            Statistic::Typical | Statistic::Extreme => EXTREME_MARGIN * width.max(LEAST_EXTREME_WIDTH * size).max(step),
        };
        // An amount that keeps well clear of 0 falls by a ratio, or it could vanish unnoticed.
        let is_amount = self.statistic == Statistic::Typical && sample >= FEWEST_FOR_TYPICAL && self.lowest > width;
        let fall = if is_amount { (margin * (self.lowest / (self.lowest + margin))).max(step) } else { margin };
        [self.lowest - fall, self.highest + margin]
    }

    fn learn(&mut self, value: f64, sample: u64) {
        if !value.is_finite() {
            self.expects_non_finite = true;
            return;
        }
        self.learned += 1;
        let gain = GAIN.max(1.0 / self.learned as f64);
        self.expected = (1.0 - gain) * self.expected + gain * value;
        self.mean_sample += (sample as f64 - self.mean_sample) / self.learned as f64;
        self.second_lowest = self.second_lowest.min(self.lowest.max(value));
        self.second_highest = self.second_highest.max(self.highest.min(value));
        self.lowest = self.lowest.min(value);
        self.highest = self.highest.max(value);
        self.moves_in_steps &= (2.0 * value).fract() == 0.0;
    }
}
