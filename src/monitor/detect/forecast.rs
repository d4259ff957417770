//! What the next bucket should be, and how wrong that has tended to be. All numbers are on the transformed scale.

use allocator_api2::vec::Vec;

use super::Settings;
use super::trailing::Trailing;
use crate::stats::{Host, Rules, SlidingMedian};

/// More values of one slot than this would add little but lag.
const MOST_PER_SLOT: usize = 28;
/// Nothing is flagged during the warm-up, so its errors beyond this modified z-score are dropped afterwards.
const WARM_UP_OUTLIER: f64 = 5.0;
/// A slot gets at most this multiple of the average correction.
const MOST_CORRECTION: f64 = 2.0;

/// What is known about a bucket's noise before any error has been seen.
#[derive(Clone, Copy)]
pub struct Noise {
    /// The variance that chance alone gives.
    pub sampling: f64,
    /// Any further variance is proportional to this.
    pub weight: f64,
}

/// How many errors the correction averages.
pub fn recent_len(settings: &Settings) -> usize {
    settings.history.div_ceil(4)
}

/// The usual value for the time of day or week, corrected by how far off that has been lately.
///
/// The correction follows growth, which a seasonal average always lags behind.
pub struct Forecast<H: Host> {
    slots: Vec<Vec<f64, H>, H>,
    per_slot: usize,
    /// Errors are set aside here until the first verdict.
    warm_up: Option<Vec<(f64, Noise), H>>,
    /// Errors before the correction.
    recent: Trailing<H>,
    /// The size of the usual values that they were errors from, if growth is in proportion to it.
    recent_sizes: Option<Trailing<H>>,
    /// Errors after it, and the noise of their buckets.
    errors: Trailing<H>,
    sampling: Trailing<H>,
    weights: Trailing<H>,
}

impl<H: Host> Forecast<H> {
    pub fn new(host: H, settings: &Settings, grows_in_proportion: bool) -> Self {
        let mut slots = Vec::new_in(host);
        slots.resize_with(settings.season.slots, || Vec::new_in(host));
        let trailing = || Trailing::new(host, settings.history);
        Self {
            slots,
            per_slot: (settings.history / settings.season.slots).clamp(1, MOST_PER_SLOT),
            warm_up: Some(Vec::new_in(host)),
            recent: Trailing::new(host, recent_len(settings)),
            recent_sizes: grows_in_proportion.then(|| Trailing::new(host, recent_len(settings))),
            errors: trailing(),
            sampling: trailing(),
            weights: trailing(),
        }
    }

    /// Whether there are errors to take a spread from, and `wanted` values in the slot or as many as it holds.
    pub fn is_ready(&self, slot: usize, wanted: usize) -> bool {
        self.slots[slot].len() >= wanted.clamp(1, self.per_slot)
            && self.warm_up.as_ref().is_none_or(|errors| errors.len() >= 2)
    }

    pub fn end_warm_up(&mut self) {
        let Some(mut errors) = self.warm_up.take() else { return };
        let mut all = SlidingMedian::new(*errors.allocator());
        errors.iter().for_each(|&(error, _)| all.insert(error.into()));
        let fit = all.fit();
        errors.retain(|&(error, noise)| {
            let rules = Rules { min_spread: noise.sampling.sqrt(), ..Rules::default() };
            fit.score(error.into(), &rules).is_some_and(|score| score.abs() <= WARM_UP_OUTLIER)
        });
        errors.iter().for_each(|&(error, _)| self.recent.push(error));
        let correction = self.recent.mean();
        errors.iter().for_each(|&(error, noise)| self.record_error(error - correction, noise));
    }

    pub fn expected(&mut self, slot: usize) -> Option<f64> {
        let usual = self.usual(slot)?;
        Some((usual + self.correction(usual)).clamp(f64::MIN, f64::MAX))
    }

    /// The larger of the errors' overall size and their size at this bucket's weight, and never less than chance gives.
    pub fn spread(&mut self, noise: Noise) -> f64 {
        // A spread from few errors is often too small.
        let overall = self.errors.root_mean_square() * (1.0 + 2.0 / self.errors.len().max(1) as f64);
        let unexplained = (1.0 - self.sampling.mean() / (overall * overall)).max(0.0);
        let relative_weight = Some(noise.weight / self.weights.mean()).filter(|ratio| ratio.is_finite()).unwrap_or(1.0);
        overall.max(noise.sampling.sqrt().hypot(overall * (unexplained * relative_weight).sqrt()))
    }

    /// With `noise`, also learns how wrong the forecast was.
    pub fn learn(&mut self, slot: usize, value: f64, noise: Option<Noise>) {
        if let (Some(usual), Some(noise)) = (self.usual(slot), noise) {
            if let Some(errors) = &mut self.warm_up {
                errors.push((value - usual, noise));
            } else {
                let correction = self.correction(usual);
                self.record_error(value - usual - correction, noise);
                self.recent.push(value - usual);
            }
            if let Some(sizes) = &mut self.recent_sizes {
                sizes.push(usual.abs());
            }
        }
        let values = &mut self.slots[slot];
        if values.len() == self.per_slot {
            values.remove(0);
        }
        values.push(value);
    }

    /// Changes the level of everything learned so far.
    pub fn rebase(&mut self, change: impl Fn(f64) -> f64) {
        self.slots.iter_mut().flatten().for_each(|value| *value = change(*value).clamp(f64::MIN, f64::MAX));
    }

    fn correction(&mut self, usual: f64) -> f64 {
        let share = self.recent_sizes.as_mut().map_or(1.0, |sizes| (usual.abs() / sizes.mean()).min(MOST_CORRECTION));
        self.recent.mean() * share
    }

    fn record_error(&mut self, error: f64, noise: Noise) {
        self.errors.push(error);
        self.sampling.push(noise.sampling);
        self.weights.push(noise.weight);
    }

    /// The mean of the slot's values, less the lowest and the highest.
    fn usual(&self, slot: usize) -> Option<f64> {
        let values = &self.slots[slot];
        let by_value = |a: &(usize, &f64), b: &(usize, &f64)| a.1.total_cmp(b.1);
        let (lowest, highest) =
            (values.iter().enumerate().min_by(by_value)?.0, values.iter().enumerate().max_by(by_value)?.0);
        let is_kept = |index| values.len() < 3 || (index != lowest && index != highest);
        let kept = values.iter().enumerate().filter(|&(index, _)| is_kept(index)).zip(1..);
        Some(kept.fold(0.0, |mean, ((_, &value), count)| mean + (value / f64::from(count) - mean / f64::from(count))))
    }
}
