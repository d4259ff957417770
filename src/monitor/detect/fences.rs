//! Tells wild values, such as a sentinel of -999, from those that a series may learn.
//!
//! These are the "far out" fences of Tukey, "Exploratory Data Analysis" (1977), set on the extremes of stretches of
//! points in place of quartiles. A burst then counts once or twice however many points it has, and a skewed series has
//! its tail inside. They depend on the raw numbers alone, never on a verdict, which is what bounds a verdict's reach.

use super::season::DAY;
use super::trailing::TrailingRanks;
use crate::stats::Host;

/// The points in a stretch. The latest stretch is left out of the fences, so a burst this long cannot excuse itself.
const STRETCH: usize = 25;
/// The points that are remembered: the latest stretch and the one before it.
const RECENT: usize = 2 * STRETCH;
/// A level is usual when one stretch in this many reaches it.
const RARITY: usize = 10;
/// Tukey's multiple: a fence stands this many widths beyond the usual range.
const FAR_OUT: f64 = 3.0;

/// Each pair is the low end and the high end.
#[derive(Clone, Copy)]
pub struct Ranges {
    /// The extremes of the median stretch.
    pub typical: [f64; 2],
    /// What the series reaches regularly.
    pub usual: [f64; 2],
    /// A number beyond these is wild.
    pub fences: [f64; 2],
}

pub struct Fences<H: Host> {
    history: u64,
    count: u64,
    /// A ring of local times and numbers.
    recent: [(i64, f64); RECENT],
    /// In these pairs the first holds negated minima, so that both sides are read alike.
    stretch_peaks: [TrailingRanks<H>; 2],
    day_peaks: [TrailingRanks<H>; 2],
    today_peaks: [f64; 2],
    today_start: u64,
    /// The negated size of the smallest step in each stretch that moved.
    finest_steps: TrailingRanks<H>,
    ranges: Option<Ranges>,
}

/// The points before a given one that can affect its fences.
pub fn reach(history: usize) -> usize {
    history + RECENT
}

impl<H: Host> Fences<H> {
    pub fn new(host: H, history: usize) -> Self {
        Self {
            history: history as u64,
            count: 0,
            recent: [(0, 0.0); RECENT],
            stretch_peaks: [(); 2].map(|()| TrailingRanks::new(host)),
            day_peaks: [(); 2].map(|()| TrailingRanks::new(host)),
            today_peaks: [f64::NEG_INFINITY; 2],
            today_start: 0,
            finest_steps: TrailingRanks::new(host),
            ranges: None,
        }
    }

    /// `None` until a whole stretch has been seen.
    #[inline]
    pub fn ranges(&self) -> Option<Ranges> {
        self.ranges
    }

    /// What is learned of `x`: a wild number counts as the end of the usual range, so it cannot hide the next fault.
    #[inline]
    pub fn tamed(&self, x: f64) -> f64 {
        match self.ranges {
            Some(Ranges { usual, fences, .. }) if x < fences[0] || x > fences[1] => x.max(usual[0]).min(usual[1]),
            _ => x,
        }
    }

    fn measure(&self) -> Option<Ranges> {
        let stretches = self.stretch_peaks[0].len();
        let typical = [self.stretch_peaks[0].largest(stretches / 2)?, self.stretch_peaks[1].largest(stretches / 2)?];
        let usual = [0, 1].map(|side| {
            let often = self.stretch_peaks[side].largest(stretches / RARITY).unwrap_or(typical[side]);
            // A nightly job may be too brief to show in many stretches. One day alone is no habit.
            let days = &self.day_peaks[side];
            days.largest((days.len() / 2).max(1)).map_or(often, |daily| daily.max(often))
        });
        // A flat series has no width, but a move of its last digit is not wild.
        let resolution = -self.finest_steps.largest(0).unwrap_or(0.0);
        // Each width ends at the other side's typical extreme, so that a fault on one side does not blind the other.
        let fences = [0, 1].map(|side| usual[side] + FAR_OUT * (usual[side] + typical[1 - side]).max(resolution));
        let [typical, usual, fences] = [typical, usual, fences].map(|[low, high]| [-low, high]);
        Some(Ranges { typical, usual, fences })
    }

    #[inline]
    pub fn push(&mut self, x: f64, local: i64) {
        let is_new_day = self.count > 0 && self.back(1).0.div_euclid(DAY) != local.div_euclid(DAY);
        if is_new_day {
            self.end_day();
        }
        self.today_peaks = widened(self.today_peaks, x);
        self.recent[self.count as usize % RECENT] = (local, x);
        self.count += 1;

        let is_sampled = self.count >= RECENT as u64 && self.is_time_to_sample();
        if is_sampled {
            self.sample_stretch();
        }
        let mut has_changed = is_new_day || is_sampled;
        let start = self.count.saturating_sub(self.history);
        for side in 0..2 {
            has_changed |= self.stretch_peaks[side].drop_before(start) | self.day_peaks[side].drop_before(start);
        }
        if has_changed {
            self.finest_steps.drop_before(start);
            self.ranges = self.measure();
        }
    }

    /// 1 is the latest point.
    fn back(&self, points: usize) -> (i64, f64) {
        self.recent[(self.count as usize - points) % RECENT]
    }

    /// True once or twice in a stretch: when the clock passes a multiple of the largest power of two within the
    /// stretch's duration. Counting points instead would make the samples depend on where the reading began.
    fn is_time_to_sample(&self) -> bool {
        let now = self.back(1).0;
        let before = self.back(2).0;
        let duration = now.abs_diff(self.back(STRETCH).0);
        duration.checked_ilog2().is_none_or(|bits| now >> bits != before >> bits)
    }

    fn sample_stretch(&mut self) {
        let stretch: [f64; STRETCH] = std::array::from_fn(|index| self.back(RECENT - index).1);
        let steps = stretch.windows(2).map(|pair| (pair[1] - pair[0]).abs());
        if let Some(finest) = steps.filter(|&step| step > 0.0).reduce(f64::min) {
            self.finest_steps.push(self.count - 1, -finest);
        }
        let peaks = stretch.into_iter().fold([f64::NEG_INFINITY; 2], widened);
        for (ranks, peak) in self.stretch_peaks.iter_mut().zip(peaks) {
            ranks.push(self.count - 1, peak);
        }
    }

    fn end_day(&mut self) {
        let peaks = std::mem::replace(&mut self.today_peaks, [f64::NEG_INFINITY; 2]);
        let start = std::mem::replace(&mut self.today_start, self.count);
        // A day of a few points says no more than a stretch does.
        if self.count - start > STRETCH as u64 {
            for (ranks, peak) in self.day_peaks.iter_mut().zip(peaks) {
                ranks.push(start, peak);
            }
        }
    }
}

fn widened([low, high]: [f64; 2], x: f64) -> [f64; 2] {
    [low.max(-x), high.max(x)]
}
