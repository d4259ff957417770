//! A z-score for numbers that are not normal: its spread on each side is at least enough to cover every recent one.

use super::fences::Ranges;
use super::trailing::{Trailing, TrailingMax};
use crate::stats::Host;

/// A standard deviation that puts a fence within this many of itself was inflated by numbers that are now known as wild.
const LEAST_SCORE_AT_FENCE: f64 = 3.0;

/// A center, and the spreads below and above it.
#[derive(Clone, Copy)]
pub struct Baseline {
    pub center: f64,
    pub spreads: [f64; 2],
}

pub struct Records<H: Host> {
    numbers: Trailing<H>,
    /// Of the negated numbers and of the numbers.
    extremes: [TrailingMax<H>; 2],
    /// A record must be beaten by this share of its distance from the center.
    margin: f64,
}

impl<H: Host> Records<H> {
    pub fn new(host: H, history: usize, margin: f64) -> Self {
        let extremes = [(); 2].map(|()| TrailingMax::new(host, history));
        Self { numbers: Trailing::new(host, history), extremes, margin }
    }

    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    #[inline]
    pub fn push(&mut self, x: f64) {
        self.numbers.push(x);
        self.extremes[0].push(-x);
        self.extremes[1].push(x);
    }

    /// Whether `x` is below or above every recent number. It is far cheaper than a baseline.
    #[inline]
    pub fn is_beaten_by(&self, x: f64) -> bool {
        -x > self.extremes[0].get() || x > self.extremes[1].get()
    }

    /// The mean and spreads for a threshold of `limit`. `ranges` rein in what was learned before it was known as wild.
    #[inline]
    pub fn baseline(&mut self, limit: f64, ranges: Option<Ranges>) -> Baseline {
        let fit = self.numbers.fit();
        let mean = fit.center().unwrap_or_default();
        let stddev = fit.spread().unwrap_or_default();
        let center = ranges.map_or(mean, |Ranges { typical: [low, high], .. }| mean.max(low).min(high));
        let to_fences =
            ranges.map_or([f64::INFINITY; 2], |Ranges { fences: [low, high], .. }| [center - low, high - center]);
        let to_records = [center + self.extremes[0].get(), self.extremes[1].get() - center];
        let spreads = [0, 1].map(|side| {
            let covered = (to_records[side] * (1.0 + self.margin)).min(to_fences[side]);
            stddev.min(to_fences[side] / LEAST_SCORE_AT_FENCE).max(spread_to_cover(covered, limit))
        });
        Baseline { center, spreads }
    }
}

/// The least spread with which a value at `distance` is not flagged, even through rounding.
pub fn spread_to_cover(distance: f64, limit: f64) -> f64 {
    const ALLOWANCE: f64 = 1e-12;
    (distance * (1.0 + ALLOWANCE) / limit.max(f64::EPSILON)).min(f64::MAX)
}
