//! Finds a change that is too small to show in one bucket, by how long it lasts.
//!
//! The mean of the last few buckets is compared with the level from before them, as in a moving-sum chart (Bauer and
//! Hackl, 1978). Real series wander, so its spread is measured like that of a single bucket.

use super::noise::RootMeanSquare;
use crate::monitor::detect::Settings;
use crate::stats::{Host, Rows};

/// The spans that are averaged, in days by default.
const SPANS: [usize; 4] = [4, 7, 14, 28];
/// A span's spread starts from that of independent buckets, as if it had seen this many separate spans.
const PRIOR_SPANS: f64 = 8.0;
/// Spans that overlap say about this many times as much about their spread as the separate ones among them.
const OVERLAP_GAIN: f64 = 2.0;
/// That spread follows this many times `history`.
const SPAN_MEMORY: f64 = 2.0;
/// A mean counts in its spread as at most this many times that.
const SPAN_CLIP: f64 = 2.0;
/// A change is flagged on this many days, and is the level from then on.
const UNITS_FLAGGED: f64 = 2.0;

#[derive(Clone, Copy, Default)]
struct LevelStep {
    /// The level before the bucket.
    level: f64,
    /// The sum of the levels that all earlier buckets showed.
    shown_before: f64,
}

/// How far the last buckets were from the level before them.
#[derive(Clone, Copy)]
pub struct LevelChange {
    pub level_before: f64,
    pub size: f64,
    pub spreads: f64,
}

pub struct Lasting<H: Host> {
    steps: Rows<H, LevelStep>,
    shown: f64,
    /// No span starts before here.
    first: u64,
    flagged: usize,
    unit: usize,
    history: f64,
    /// The spread of one bucket's departure, and that of each span's mean.
    departures: RootMeanSquare,
    spans: [RootMeanSquare; SPANS.len()],
}

impl<H: Host> Lasting<H> {
    pub fn new(host: H, settings: &Settings) -> Self {
        Self {
            steps: Rows::new(host),
            shown: 0.0,
            first: 0,
            flagged: 0,
            unit: settings.unit(),
            history: settings.history as f64,
            departures: RootMeanSquare::default(),
            spans: Default::default(),
        }
    }

    /// Takes in a bucket that was `departure` above `level`, and returns the clearest change that ends with it.
    ///
    /// `spread` is that of the departure, and `level_gain` says how much of such noise is in the level too.
    #[inline]
    pub fn observe(&mut self, level: f64, departure: f64, spread: f64, level_gain: f64) -> Option<LevelChange> {
        self.steps.push(LevelStep { level, shown_before: self.shown });
        self.shown += level + departure;
        self.departures.add(spread, self.history);
        let end = self.steps.end();
        let spans = SPANS.map(|span| (span * self.unit) as u64);
        let mut clearest: Option<LevelChange> = None;
        for (measured, span) in self.spans.iter_mut().zip(spans) {
            let Some(start) = end.checked_sub(span).filter(|&start| start >= self.first) else { break };
            let step = self.steps.get(start);
            let span = span as f64;
            let size = (self.shown - step.shown_before) / span - step.level;

            // Spans that overlap count as one.
            let seen = RootMeanSquare { count: measured.count / span, ..*measured };
            // The variance of the mean, and that of an exponentially smoothed level.
            let independent = self.departures.size * (1.0 / span + level_gain / 2.0).sqrt();
            let spread =
                seen.toward(RootMeanSquare { size: independent, count: 0.0 }, PRIOR_SPANS).size.max(independent);
            let spread = RootMeanSquare { size: spread, count: PRIOR_SPANS + OVERLAP_GAIN * seen.count }.cautious();
            measured.add(size.abs().min(SPAN_CLIP * spread), SPAN_MEMORY * self.history);

            let spreads = size.abs() / spread;
            if spread > 0.0 && clearest.is_none_or(|other| spreads > other.spreads) {
                clearest = Some(LevelChange { level_before: step.level, size, spreads });
            }
        }
        self.steps.release_before(end.saturating_sub(spans[SPANS.len() - 1]));
        clearest
    }

    /// Notes that the last change was flagged.
    pub fn count_flag(&mut self) {
        self.flagged += 1;
        if self.flagged as f64 >= UNITS_FLAGGED * self.unit as f64 {
            self.restart();
        }
    }

    /// Forgets the buckets so far, once their change has been learned.
    pub fn restart(&mut self) {
        self.first = self.steps.end();
        self.flagged = 0;
    }
}
