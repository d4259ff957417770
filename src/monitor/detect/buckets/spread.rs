//! The spread of a bucket on the transformed scale: what was measured, and what stands in for a longer history.

use super::Quantity;
use super::noise::{Noise, RootMeanSquare};
use crate::monitor::detect::Settings;
use crate::monitor::detect::band::Transform;
use crate::stats::Host;

/// The root of a random count, and the arcsine of a random share of one row, vary by this much at any level.
const CHANCE_NOISE: f64 = 0.5;
/// Small counts have longer tails than that. With this margin an empty bucket is flagged from about 6 expected rows.
const CHANCE_MARGIN: f64 = 1.4;
/// A series that is plainly steadier than chance loses the margin: it is at most this times what was measured.
const MOST_MARGIN: f64 = 1.5;
/// Chance counts as one error among at most this many, so the band of a feed that never varied has some width.
const PRIOR_MEMORY: f64 = 56.0;
/// The share of chance's variance that a share which never varied keeps, so that one row cannot flag it.
const ONE_ROW: f64 = 0.25;
/// The error of rounding to a whole number, and the share by which a large one is first taken to vary.
const WHOLE_NUMBER_NOISE: f64 = 0.3;
const WHOLE_NUMBER_SHARE: f64 = 0.01;
/// A few quiet weeks do not show a year's variety. An amount is taken to vary by this share more, though by no more than
/// the second number times what was measured, and that fades over the third number of buckets.
const UNSEEN_SHARE: f64 = 0.07;
const MOST_UNSEEN: f64 = 1.5;
const UNSEEN_MEMORY: f64 = 1000.0;
/// The few errors of an amount that is mostly 0 are large, so its spread is up to this share wider.
const SPARSE_MARGIN: f64 = 0.8;
/// Large errors come in runs (Engle, 1982). The last few, each up to this many spreads, have this weight in the
/// variance. A calm spell promises nothing, and does not narrow it.
const RECENT_ERRORS: f64 = 7.0;
const RECENT_CLIP: f64 = 3.0;
const RECENT_WEIGHT: f64 = 0.35;
/// An error is learned as at most this many spreads (Gelper, Fried and Croux, 2010): one that is flagged, one that
/// is not, and one on the linear scale, whose tails are longer.
const FLAGGED_CLIP: f64 = 1.0;
const ERROR_CLIP: f64 = 2.0;
const LINEAR_CLIP: f64 = 4.0;
/// A class with at least twice the overall spread needs its tail learned too.
const ERRATIC_TRUST: f64 = 0.25;
const ERRATIC_CLIP: f64 = 3.5;

/// Where a bucket stands, as far as its spread goes.
#[derive(Clone, Copy)]
pub struct BucketPlace {
    pub local: i64,
    pub ordinary: f64,
    pub sample: u64,
}

/// The spread of one bucket.
#[derive(Clone, Copy)]
pub struct Spread {
    /// For buckets like it, at any time.
    pub usual: f64,
    /// With what the last few buckets were like.
    pub now: f64,
}

pub struct Spreads<H: Host> {
    quantity: Quantity,
    transform: Transform,
    memory: f64,
    noise: Noise<H>,
    /// The mean square of the last few errors, in spreads.
    turbulence: f64,
    /// Of the number of values in a bucket, and of whether one that expects rows has none.
    sample: RootMeanSquare,
    emptiness: RootMeanSquare,
    values_seen: f64,
    /// Whether a value has been negative, and positive.
    signs: [bool; 2],
    is_whole: bool,
    has_varied: bool,
}

impl<H: Host> Spreads<H> {
    pub fn new(host: H, settings: Settings, quantity: Quantity, transform: Transform) -> Self {
        Self {
            quantity,
            transform,
            memory: settings.history as f64,
            noise: Noise::new(host, settings),
            turbulence: 1.0,
            sample: RootMeanSquare::default(),
            emptiness: RootMeanSquare::default(),
            values_seen: 0.0,
            signs: [false; 2],
            is_whole: true,
            has_varied: false,
        }
    }

    #[inline]
    pub fn at(&self, place: BucketPlace) -> Spread {
        let measured = self.noise.of(self.noise.class(place.local)).cautious();
        let recent = (1.0 + RECENT_WEIGHT * (self.turbulence - 1.0)).sqrt().max(1.0);
        let thinness = self.thinness(place.sample);
        let [usual, now] = [measured, measured * recent].map(|size| self.with_priors(size, place.ordinary) * thinness);
        Spread { usual, now }
    }

    /// Below 1 for a bucket that is noisier than most, and so says less about the level.
    #[inline]
    pub fn trust(&self, place: BucketPlace, spread: Spread) -> f64 {
        let overall = self.with_priors(self.noise.overall().cautious(), place.ordinary);
        if spread.usual > overall { (overall / spread.usual).powi(2) } else { 1.0 }
    }

    /// The spread that chance alone gives, where that is known.
    #[inline]
    pub fn chance(&self, ordinary: f64) -> f64 {
        match self.transform {
            Transform::Arcsine => CHANCE_NOISE / self.sample.size.max(1.0).sqrt(),
            _ if !self.is_whole => 0.0,
            Transform::Root => CHANCE_NOISE,
            Transform::Linear => WHOLE_NUMBER_NOISE.max(WHOLE_NUMBER_SHARE * ordinary.abs()),
        }
    }

    #[inline]
    pub fn chance_with_margin(&self, ordinary: f64) -> f64 {
        CHANCE_MARGIN * self.chance(ordinary)
    }

    pub fn has_both_signs(&self) -> bool {
        self.signs == [true; 2]
    }

    /// Learns what kind of values the series has.
    #[inline]
    pub fn learn_value(&mut self, value: f64, sample: u64) {
        self.values_seen += 1.0;
        self.signs[usize::from(value >= 0.0)] = true;
        self.sample.add(sample as f64, self.memory);
        // A median can lie between two whole numbers.
        let steps = if self.quantity == Quantity::Median { 2.0 * value } else { value };
        self.is_whole = self.is_whole && steps.fract() == 0.0;
    }

    /// For a bucket that expects its share of an amount.
    #[inline]
    pub fn learn_emptiness(&mut self, is_empty: bool) {
        self.emptiness.add(f64::from(is_empty), self.memory);
    }

    /// For the errors of the warm-up, when there is no spread to clip them to.
    pub fn seed_error(&mut self, place: BucketPlace, error: f64) {
        self.noise.seed(self.noise.class(place.local), error / self.thinness(place.sample));
        self.has_varied |= error != 0.0;
    }

    /// A flagged error counts in full only if the last bucket of its class had one too: then it is no accident.
    #[inline]
    pub fn learn_error(&mut self, place: BucketPlace, spread: Spread, error: f64, is_flagged: bool) {
        let class = self.noise.class(place.local);
        let repeated = self.noise.repeated(class, if is_flagged { error } else { 0.0 });
        let most = match (is_flagged, self.transform) {
            _ if self.trust(place, spread) < ERRATIC_TRUST => repeated.max(ERRATIC_CLIP * spread.usual),
            (true, _) => repeated.max(FLAGGED_CLIP * spread.usual),
            _ if spread.usual == 0.0 => f64::INFINITY,
            (false, Transform::Linear) => LINEAR_CLIP * spread.usual,
            (false, _) => ERROR_CLIP * spread.usual,
        };
        self.noise.learn(class, error.abs().min(most) / self.thinness(place.sample), self.chance(place.ordinary));
        self.has_varied |= error != 0.0 && !is_flagged;
    }

    #[inline]
    pub fn learn_turbulence(&mut self, spread: Spread, error: f64) {
        if spread.usual > 0.0 {
            let square = (error / spread.usual).abs().min(RECENT_CLIP).powi(2);
            self.turbulence += (square - self.turbulence) / RECENT_ERRORS;
        }
    }

    /// For a change of level, by which the errors have grown by `factor`.
    pub fn rescale(&mut self, factor: f64) {
        self.noise.scale_by(factor);
        self.turbulence = 1.0;
        self.has_varied = true;
    }

    #[inline]
    fn with_priors(&self, measured: f64, ordinary: f64) -> f64 {
        // An event that is expected less than once in a bucket shows nothing about being steadier than chance.
        let rarity = match (self.transform, self.has_varied) {
            (Transform::Root, true) => 1.0 - ordinary,
            (Transform::Arcsine, true) => 1.0 - ordinary.min(1.0 - ordinary) * self.sample.size,
            (Transform::Arcsine, false) => ONE_ROW,
            _ => 0.0,
        };
        let chance = self.chance(ordinary);
        let prior = chance * rarity.max(1.0 / (self.noise.overall().count.min(PRIOR_MEMORY) + 1.0)).sqrt();
        let with_margin = |size: f64| size.max((CHANCE_MARGIN * chance).min(MOST_MARGIN * size));
        match self.transform {
            Transform::Linear if self.quantity == Quantity::Median && self.is_whole => {
                measured.max(prior).max(WHOLE_NUMBER_NOISE)
            }
            Transform::Linear => measured.max(prior),
            Transform::Arcsine => with_margin(measured.max(prior)),
            Transform::Root => {
                // A share of an amount is half that share of its root.
                let unseen = UNSEEN_SHARE / 2.0 * (ordinary / (1.0 + self.values_seen / UNSEEN_MEMORY)).sqrt();
                let measured = measured * (1.0 + SPARSE_MARGIN * self.emptiness.size.powi(2));
                let unseen = unseen.min(MOST_UNSEEN * measured);
                with_margin(measured.max(prior)).max((measured * measured + unseen * unseen).sqrt())
            }
        }
    }

    /// How many times wider the spread is because the bucket has fewer values than most.
    #[inline]
    fn thinness(&self, sample: u64) -> f64 {
        if self.quantity.is_additive() { 1.0 } else { (self.sample.size / sample.max(1) as f64).max(1.0).sqrt() }
    }
}
