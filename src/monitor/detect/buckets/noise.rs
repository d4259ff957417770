//! How large the forecast's errors have been, on the transformed scale.

use allocator_api2::vec::Vec;

use super::almanac::is_weekend;
use crate::monitor::detect::Settings;
use crate::monitor::detect::season::{DAY, HOUR};
use crate::stats::Host;

/// The overall size follows this many times `history`.
const OVERALL_MEMORY: f64 = 2.0;
/// A class of buckets has fewer errors, and so a longer memory.
const CLASS_MEMORY: f64 = 3.0;
/// A class starts from the wider one that it is part of, as if it had seen this many of its errors.
const PRIOR_ERRORS: f64 = 10.0;
/// The overall size is that of most errors: one counts as at most this many times it (Huber, 1964).
const OVERALL_CLIP: f64 = 1.5;
/// What that leaves of the variance of normal errors.
const CLIPPED_SHARE: f64 = 0.78;
/// A size from few errors is often too small, as in Student's t. It is raised by this over their number.
const FEW_ERRORS: f64 = 2.5;
/// A class that is over this many times as noisy as the wider one is believed sooner.
const PLAINLY_NOISIER: f64 = 2.0;

/// The root mean square of recent numbers.
#[derive(Clone, Copy, Default)]
pub struct RootMeanSquare {
    pub size: f64,
    pub count: f64,
}

impl RootMeanSquare {
    #[inline]
    pub fn add(&mut self, error: f64, memory: f64) {
        self.count = (self.count + 1.0).min(memory);
        self.size = mix(self.size, error.abs(), 1.0 / self.count);
    }

    /// This size, drawn toward `prior` as if that came from `weight` more numbers.
    #[inline]
    pub fn toward(self, prior: Self, weight: f64) -> Self {
        let plausible = PLAINLY_NOISIER * prior.size;
        let weight = if self.size > plausible { weight * (plausible / self.size).powi(2) } else { weight };
        let own_share = self.count / (self.count + weight);
        Self { size: mix(prior.size, self.size, own_share), count: self.count + (1.0 - own_share) * prior.count }
    }

    #[inline]
    pub fn cautious(self) -> f64 {
        self.size * (1.0 + FEW_ERRORS / self.count.max(1.0))
    }
}

/// The root of a weighted mean of two squares, which never overflows.
#[inline]
fn mix(a: f64, b: f64, share_of_b: f64) -> f64 {
    let plain = (a * a * (1.0 - share_of_b) + b * b * share_of_b).sqrt();
    if plain.is_normal() { plain } else { (a * (1.0 - share_of_b).sqrt()).hypot(b * share_of_b.sqrt()) }
}

/// The buckets that are taken to be equally noisy, in a wide sense and a narrow one.
#[derive(Clone, Copy)]
pub struct Class([usize; 2]);

/// The hours of a day, and those of a working day and a weekend apart.
const WIDE_CLASSES: usize = 24;
const NARROW_CLASSES: usize = 2 * WIDE_CLASSES;
/// Whole days have fewer: weekend or not, and the days of the week.
const CLASSES_OF_DAYS: [f64; 2] = [2.0, 7.0];

pub struct Noise<H: Host> {
    settings: Settings,
    overall: RootMeanSquare,
    /// The wide classes, and then the narrow ones.
    classes: Vec<RootMeanSquare, H>,
    /// For each narrow class, its last error if that was flagged.
    last_flagged: Vec<f64, H>,
}

impl<H: Host> Noise<H> {
    pub fn new(host: H, settings: Settings) -> Self {
        let mut classes = Vec::new_in(host);
        classes.resize(WIDE_CLASSES + NARROW_CLASSES, RootMeanSquare::default());
        let mut last_flagged = Vec::new_in(host);
        last_flagged.resize(classes.len(), 0.0);
        Self { settings, overall: RootMeanSquare::default(), classes, last_flagged }
    }

    /// Days are told apart as weekend or not and then by weekday, and shorter buckets by hour and then as weekend or not.
    #[inline]
    pub fn class(&self, local: i64) -> Class {
        let season = self.settings.season;
        let day = local.div_euclid(DAY);
        let weekend = usize::from(is_weekend(day));
        let hour = (local.rem_euclid(DAY) / HOUR) as usize;
        let [wide, narrow] = match season.slots {
            1 => [0, 0],
            _ if season.slot_length >= DAY => [weekend, day.rem_euclid(7) as usize],
            _ => [hour, 2 * hour + weekend],
        };
        Class([wide, WIDE_CLASSES + narrow])
    }

    pub fn overall(&self) -> RootMeanSquare {
        self.overall
    }

    #[inline]
    pub fn of(&self, Class(indexes): Class) -> RootMeanSquare {
        indexes.iter().fold(self.overall, |wider, &index| self.classes[index].toward(wider, PRIOR_ERRORS))
    }

    /// `least` is the spread that chance gives, which lets the overall size rise from 0.
    #[inline]
    pub fn learn(&mut self, class: Class, error: f64, least: f64) {
        let limit = OVERALL_CLIP * self.overall.size.max(least);
        let clipped = if limit > 0.0 { error.abs().min(limit) } else { error };
        self.add(class, error, clipped / CLIPPED_SHARE.sqrt());
    }

    /// For the first errors, when there is no size to clip them to.
    pub fn seed(&mut self, class: Class, error: f64) {
        self.add(class, error, error);
    }

    /// Notes a flagged error, or 0 for none. Returns as much of it as the class's last bucket also had.
    #[inline]
    pub fn repeated(&mut self, Class([_, narrow]): Class, error: f64) -> f64 {
        std::mem::replace(&mut self.last_flagged[narrow], error.abs()).min(error.abs())
    }

    pub fn scale_by(&mut self, factor: f64) {
        for size in self.classes.iter_mut().chain([&mut self.overall]) {
            size.size *= factor;
        }
    }

    #[inline]
    fn add(&mut self, Class(indexes): Class, error: f64, for_overall: f64) {
        let history = self.settings.history as f64;
        self.overall.add(for_overall, (OVERALL_MEMORY * history).max(PRIOR_ERRORS));
        let season = self.settings.season;
        let [wide, narrow] = match season.slots {
            1 => [1.0, 1.0],
            _ if season.slot_length >= DAY => CLASSES_OF_DAYS,
            _ => [WIDE_CLASSES as f64, NARROW_CLASSES as f64],
        };
        for (index, classes) in indexes.into_iter().zip([wide, narrow]) {
            self.classes[index].add(error, (CLASS_MEMORY * history / classes).max(PRIOR_ERRORS));
        }
    }
}
