//! Raw points, such as a sensor's readings. They are seldom normal, so an outlier must also be a record.

use allocator_api2::vec::Vec;

use super::band::{Band, ROUNDING_NOISE};
use super::trailing::{Trailing, TrailingMax};
use super::{Settings, Status, Verdict};
use crate::stats::{Host, Rows, SlidingMedian, Value};

/// A shift is judged by the median of this many points.
const RUN: u64 = 25;
const SPIKE: [&str; 2] = ["spike: lower than all recent points", "spike: higher than all recent points"];
const SHIFT: [&str; 2] = ["shift: most of the last 25 points are low", "shift: most of the last 25 points are high"];
/// Successive medians share most of their points, so it takes this many runs to see how they vary.
const WARM_UP_RUNS: usize = 4;
/// An outlier is learned as at most this many times as far out as its bound, so one glitch cannot hide the next fault.
const MOST_GROWTH: f64 = 2.0;

impl Settings {
    /// The raw points before a given one that can affect its verdict.
    pub fn point_reach(&self) -> usize {
        2 * self.history + RUN as usize
    }
}

pub struct PointDetector<H: Host> {
    settings: Settings,
    values: Records<H>,
    /// Recent values by time of day or week, and the slot of each in order.
    usual: Vec<Trailing<H>, H>,
    slots: Rows<H, usize>,
    /// How far the last few points were from the usual for their time.
    residuals: Rows<H>,
    run: SlidingMedian<H>,
    shifts: Records<H>,
}

impl<H: Host> PointDetector<H> {
    pub fn new(host: H, settings: Settings) -> Self {
        let mut usual = Vec::new_in(host);
        usual.resize_with(settings.season.slots, || Trailing::new(host, usize::MAX));
        Self {
            settings,
            values: Records::new(host, settings.history),
            usual,
            slots: Rows::new(host),
            residuals: Rows::new(host),
            run: SlidingMedian::new(host),
            shifts: Records::new(host, settings.history),
        }
    }

    pub fn judge(&mut self, value: Option<f64>, local: i64) -> Verdict {
        let settings = self.settings;
        let slot = settings.season.slot(local);
        let Some(value) = value.filter(|value| value.is_finite()) else {
            return Verdict::without_baseline(value, settings.threshold);
        };
        let (spike, learned) = self.values.judge(value, settings.min_rows, &settings);
        let overall = spike.map_or(value, |(band, _)| band.expected);
        let usual = self.learn_usual(learned, slot).unwrap_or(overall);
        let shift = self.shift_after((value - usual).clamp(f64::MIN, f64::MAX));
        let (shift, _) = self.shifts.judge(
            shift,
            settings.min_rows.max(WARM_UP_RUNS * RUN as usize).min(settings.history),
            &Settings {
                // The shift is a difference, so its rounding noise comes from the values' size.
                min_spread: settings.min_spread.max(ROUNDING_NOISE * usual.abs()),
                ..settings
            },
        );

        let Some((band, score)) = spike else { return Verdict::WARMING_UP };
        let verdict = Verdict::judged(Some(band.expectation(&settings)), score, settings.threshold, SPIKE);
        match shift {
            // A median reaches a new record only through a point beyond it, so this value lies outside the band shown.
            Some((band, score)) if verdict.status == Status::Ok && settings.threshold.flags(score) => {
                let band = Band::linear(usual + band.expected, band.sides.map(|side| side.spread));
                Verdict::judged(Some(band.expectation(&settings)), score, settings.threshold, SHIFT)
            }
            _ => verdict,
        }
    }

    /// Returns the mean of the earlier values in the slot.
    fn learn_usual(&mut self, value: f64, slot: usize) -> Option<f64> {
        let usual = self.usual[slot].fit().center();
        self.usual[slot].push(value);
        self.slots.push(slot);
        if let Some(oldest) = self.slots.end().checked_sub(self.settings.history as u64 + 1) {
            self.usual[self.slots.get(oldest)].drop_oldest();
            self.slots.release_before(oldest);
        }
        usual
    }

    fn shift_after(&mut self, residual: f64) -> f64 {
        self.residuals.push(residual.into());
        let oldest = self.residuals.end().checked_sub(RUN + 1);
        self.run.replace(oldest.map_or(Value::NULL, |oldest| self.residuals.get(oldest)), residual.into());
        self.residuals.release_before(oldest.unwrap_or(0));
        self.run.median().map_or(0.0, |median| median.get())
    }
}

/// A z-score whose spread on each side is at least enough to cover every recent number.
struct Records<H: Host> {
    numbers: Trailing<H>,
    /// Of the negated numbers and of the numbers.
    extremes: [TrailingMax<H>; 2],
}

impl<H: Host> Records<H> {
    fn new(host: H, history: usize) -> Self {
        Self { numbers: Trailing::new(host, history), extremes: [(); 2].map(|()| TrailingMax::new(host, history)) }
    }

    /// Scores `x` if there are `min_rows` earlier numbers, and then learns it. Also returns what was learned.
    #[inline]
    fn judge(&mut self, x: f64, min_rows: usize, settings: &Settings) -> (Option<(Band, f64)>, f64) {
        let mut learned = x;
        let judged = (self.numbers.len() >= min_rows).then(|| {
            let (fit, limit) = (self.numbers.fit(), settings.threshold.limit);
            let (center, stddev) = (fit.center().unwrap_or_default(), fit.spread().unwrap_or_default());
            // The allowance keeps a repeat of the record from being flagged by rounding.
            let distances =
                [center + self.extremes[0].get(), self.extremes[1].get() - center].map(|d| d * (1.0 + 1e-12));
            let band = Band::linear(center, distances.map(|distance| stddev.max(distance / limit.max(f64::EPSILON))));
            if stddev > 0.0 {
                let [below, above] = band.sides.map(|side| MOST_GROWTH * limit * side.spread);
                learned = x.max(center - below).min(center + above);
            }
            (band, band.score(x, settings))
        });
        self.numbers.push(learned);
        self.extremes[0].push(-learned);
        self.extremes[1].push(learned);
        (judged, learned)
    }
}
