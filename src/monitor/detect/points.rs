//! Raw points, such as a sensor's readings. They are seldom normal, so an outlier must also be a record.
//!
//! What is learned flows one way, from the fences to the usual values to the shifts, and never back from a verdict.
//! Each stage looks a fixed number of points back, so a verdict does too.

use allocator_api2::vec::Vec;

use super::band::Band;
use super::fences::{self, Fences};
use super::meter::Meter;
use super::records::{Baseline, Records, spread_to_cover};
use super::steps::Steps;
use super::trailing::{TrailingMean, TrailingMedian, finite};
use super::{Settings, Status, Verdict};
use crate::stats::{Direction, Host, Rows};

/// A shift, or noise, is judged by the median of this many points.
const RUN: usize = 25;
/// Successive medians share most of their points, so it takes this many runs to see how they vary.
const WARM_UP_RUNS: usize = 4;
/// Steady noise sets a new record now and then, but seldom by this share of the old one's distance.
const SPIKE_MARGIN: f64 = 0.05;
/// A median creeps to a new level, so each of its records is a narrow one. This only allows for rounding.
const SHIFT_MARGIN: f64 = 1e-6;
/// The sizes of steps are skewed, so chance beats their records by more.
const NOISE_MARGIN: f64 = 0.5;

const SPIKE: [&str; 2] = ["spike: far below the usual values", "spike: far above the usual values"];
const SHIFT: [&str; 2] = ["shift: most of the last 25 points are low", "shift: most of the last 25 points are high"];
const NOISE: [&str; 2] = ["noise: the last 25 points jump about more than usual"; 2];
const METER: [&str; 2] = ["step back: this value normally only rises", "spike: rose far more than usual in one step"];
const STUCK: [&str; 2] = ["stuck: the same value for far longer than usual"; 2];

impl Settings {
    /// The finite points before a given one that can affect its verdict.
    pub fn point_reach(&self) -> usize {
        // Earlier shifts, the run of each, the usual values for that run, and the fences that screened those.
        self.history + RUN + self.history + fences::reach(self.history)
    }
}

pub struct PointDetector<H: Host> {
    settings: Settings,
    /// The local time and value of the last finite point.
    previous: Option<(i64, f64)>,
    fences: Fences<H>,
    values: Records<H>,
    usual: UsualValues<H>,
    /// Of how far each point was from the usual for its time.
    shifts: Medians<H>,
    /// Of the sizes of the steps.
    noise: Medians<H>,
    steps: Steps<H>,
    meter: Meter<H>,
}

impl<H: Host> PointDetector<H> {
    pub fn new(host: H, settings: Settings) -> Self {
        let history = settings.history;
        Self {
            settings,
            previous: None,
            fences: Fences::new(host, history),
            values: Records::new(host, history, SPIKE_MARGIN),
            usual: UsualValues::new(host, &settings),
            shifts: Medians::new(host, history, SHIFT_MARGIN),
            noise: Medians::new(host, history, NOISE_MARGIN),
            steps: Steps::new(host, history),
            meter: Meter::new(host, history),
        }
    }

    pub fn judge(&mut self, value: Option<f64>, local: i64) -> Verdict {
        let settings = self.settings;
        let Some(value) = value.filter(|value| value.is_finite()) else {
            return Verdict::without_baseline(value, settings.threshold);
        };
        let previous = self.previous.replace((local, value));
        let (previous_time, previous_value) = previous.unwrap_or((local, value));
        let step = finite(value - previous_value);
        let elapsed = local.saturating_sub(previous_time).max(0) as u64;

        let is_meter = self.steps.is_meter();
        let baseline = (self.values.len() >= settings.min_rows).then(|| match is_meter {
            true => self.meter.baseline(previous_value, elapsed, settings.threshold.limit),
            false => self.values.baseline(settings.threshold.limit, self.fences.ranges()),
        });

        let tamed = self.fences.tamed(value);
        let usual = self.usual.push(tamed, local).or(baseline.map(|baseline| baseline.center)).unwrap_or(value);
        // A wild value is a fault of its own, and no evidence of a shift.
        let is_wild = tamed != value;
        let shift = self.shifts.push(if is_wild { 0.0 } else { finite(value - usual) }, &settings);
        let noise = self.noise.push(step.abs(), &settings);
        self.fences.push(value, local);
        self.values.push(tamed);
        if previous.is_some() {
            self.steps.push(step, local);
            self.meter.push(value, step, elapsed, local);
        }

        let Some(baseline) = baseline else { return Verdict::WARMING_UP };
        let verdict = self.verdict(baseline, value, if is_meter { METER } else { SPIKE });
        if verdict.status == Status::Outlier {
            return verdict;
        }
        self.stuck(baseline, local)
            .or_else(|| self.shifted(shift.filter(|_| !is_meter && !is_wild)?, usual))
            .or_else(|| self.noisy(noise.filter(|_| !is_meter)?, previous_value, step))
            .unwrap_or(verdict)
    }

    #[inline]
    fn verdict(&self, baseline: Baseline, value: f64, reasons: [&'static str; 2]) -> Verdict {
        let settings = &self.settings;
        let band = Band::linear(baseline.center, baseline.spreads);
        Verdict::judged(Some(band.expectation(settings)), band.score(value, settings), settings.threshold, reasons)
    }

    /// A median sets a record only through a point beyond it, so the point too lies outside the band that is shown.
    fn shifted(&self, record: MedianRecord, usual: f64) -> Option<Verdict> {
        let baseline = Baseline { center: finite(usual + record.baseline.center), ..record.baseline };
        flagged(self.verdict(baseline, finite(usual + record.median), SHIFT))
    }

    /// The band lies around the previous value, and is as wide as the median step may be.
    fn noisy(&self, record: MedianRecord, previous_value: f64, step: f64) -> Option<Verdict> {
        let Baseline { center: usual_step, spreads: [_, above] } = record.baseline;
        let spread = finite(above + spread_to_cover(usual_step, self.settings.threshold.limit));
        let baseline = Baseline { center: previous_value, spreads: [spread; 2] };
        flagged(self.verdict(baseline, finite(previous_value + record.median.copysign(step)), NOISE))
    }

    /// No band can show this fault, so like a NaN it has none. It is neither high nor low, so both sides must be watched.
    #[inline]
    fn stuck(&self, baseline: Baseline, local: i64) -> Option<Verdict> {
        let threshold = self.settings.threshold;
        let score = self.steps.stuck_score(local).filter(|_| threshold.direction == Direction::Both)?;
        // If `min_spread` or `min_change` hides the series' whole movement, its absence is too small a change as well.
        let movement = threshold.limit * baseline.spreads[0].max(baseline.spreads[1]);
        let floors = Baseline { spreads: [0.0; 2], ..baseline };
        flagged(self.verdict(floors, finite(baseline.center + movement), STUCK))?;
        flagged(Verdict::judged(None, score, threshold, STUCK))
    }
}

fn flagged(verdict: Verdict) -> Option<Verdict> {
    (verdict.status == Status::Outlier).then_some(verdict)
}

/// The last `history` values, by time of day or week.
struct UsualValues<H: Host> {
    settings: Settings,
    by_slot: Vec<TrailingMean<H>, H>,
    /// The slot of each value, in order.
    slots: Rows<H, usize>,
}

impl<H: Host> UsualValues<H> {
    fn new(host: H, settings: &Settings) -> Self {
        let mut by_slot = Vec::new_in(host);
        by_slot.resize_with(settings.season.slots, || TrailingMean::new(host));
        Self { settings: *settings, by_slot, slots: Rows::new(host) }
    }

    /// Adds a value, and returns the mean of the earlier ones in its slot.
    #[inline]
    fn push(&mut self, value: f64, local: i64) -> Option<f64> {
        let slot = self.settings.season.slot(local);
        let usual = self.by_slot[slot].get();
        self.by_slot[slot].push(value);
        self.slots.push(slot);
        if let Some(oldest) = self.slots.end().checked_sub(self.settings.history as u64 + 1) {
            self.by_slot[self.slots.get(oldest)].drop_oldest();
            self.slots.release_before(oldest);
        }
        usual
    }
}

/// The running median of some numbers, and its records.
struct Medians<H: Host> {
    run: TrailingMedian<RUN>,
    records: Records<H>,
}

/// A median beyond all the recent ones, and their baseline.
struct MedianRecord {
    median: f64,
    baseline: Baseline,
}

impl<H: Host> Medians<H> {
    fn new(host: H, history: usize, margin: f64) -> Self {
        Self { run: TrailingMedian::new(), records: Records::new(host, history, margin) }
    }

    #[inline]
    fn push(&mut self, x: f64, settings: &Settings) -> Option<MedianRecord> {
        let median = self.run.push(x);
        let warm_up = settings.min_rows.max(WARM_UP_RUNS * RUN).min(settings.history);
        let record = (self.records.len() >= warm_up && self.records.is_beaten_by(median))
            .then(|| MedianRecord { median, baseline: self.records.baseline(settings.threshold.limit, None) });
        self.records.push(median);
        record
    }
}
