//! A z-score that may be taken on a transformed scale, and differ above and below the center.

use super::{Expectation, Settings};

/// A computed metric can be off by this share of its size through rounding alone.
pub const ROUNDING_NOISE: f64 = 1e-9;

/// A scale on which a quantity's chance noise is about as large at any level (Bartlett, 1947).
#[derive(Clone, Copy, PartialEq)]
pub enum Transform {
    Linear,
    /// For an amount that is never negative.
    Root,
    /// For a share from 0 to 1.
    Arcsine,
}

impl Transform {
    #[inline]
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Linear => x,
            Self::Root => x.sqrt(),
            Self::Arcsine => x.sqrt().asin(),
        }
    }

    /// The nearest value that the quantity can have.
    #[inline]
    pub fn undo(self, y: f64) -> f64 {
        match self {
            Self::Linear => y,
            Self::Root => y.max(0.0).powi(2),
            Self::Arcsine => y.clamp(0.0, std::f64::consts::FRAC_PI_2).sin().powi(2),
        }
    }

    #[inline]
    pub fn clamp(self, x: f64) -> f64 {
        match self {
            Self::Linear => x.clamp(f64::MIN, f64::MAX),
            Self::Root => x.clamp(0.0, f64::MAX),
            Self::Arcsine => x.clamp(0.0, 1.0),
        }
    }
}

/// How values on one side of the expected one are scored.
#[derive(Clone, Copy)]
pub struct BandSide {
    /// Values from the expected one up to here score 0.
    pub start: f64,
    /// On the transformed scale.
    pub spread: f64,
    /// Each further spread is this share longer than the one before, which suits a skewed side.
    pub growth: f64,
}

impl BandSide {
    /// How many spreads a distance is.
    #[inline]
    fn spreads_in(self, distance: f64) -> f64 {
        let steps = if distance == 0.0 { 0.0 } else { distance / self.spread.min(f64::MAX) };
        if self.growth == 0.0 { steps } else { (steps * self.growth).ln_1p() / self.growth.ln_1p() }
    }

    #[inline]
    fn distance_of(self, spreads: f64) -> f64 {
        let steps = if self.growth == 0.0 { spreads } else { (spreads * self.growth.ln_1p()).exp_m1() / self.growth };
        steps * self.spread.min(f64::MAX)
    }
}

#[derive(Clone, Copy)]
pub struct Band {
    pub expected: f64,
    pub transform: Transform,
    /// Below and above.
    pub sides: [BandSide; 2],
}

impl Band {
    pub fn linear(expected: f64, spreads: [f64; 2]) -> Self {
        let sides = spreads.map(|spread| BandSide { start: expected, spread, growth: 0.0 });
        Self { expected, transform: Transform::Linear, sides }
    }

    /// The band that reaches the threshold at the given low and high end.
    pub fn between(expected: f64, ends: [f64; 2], settings: &Settings) -> Self {
        Self::linear(expected, ends.map(|end| (end - expected).abs() / settings.threshold.limit))
    }

    /// The band in which `value` lies `spreads` from `expected`, for evidence that is more than the value alone.
    pub fn implied(transform: Transform, expected: f64, value: f64, spreads: f64) -> Self {
        let spread = (transform.apply(value) - transform.apply(expected)).abs() / spreads;
        Self { transform, ..Self::linear(expected, [spread; 2]) }
    }

    #[inline]
    pub fn score(&self, value: f64, settings: &Settings) -> f64 {
        if (self.sides[0].start..=self.sides[1].start).contains(&value) {
            return 0.0;
        }
        let is_high = value > self.expected;
        let side = self.sides[usize::from(is_high)];
        // Halves keep the difference of any two floats finite.
        let distance = |a: f64, b: f64| (a / 2.0 - b / 2.0).abs();
        let halved = BandSide { spread: side.spread / 2.0, ..side };
        let size = halved.spreads_in(distance(self.transform.apply(value), self.transform.apply(side.start)));
        let size = size.min(distance(value, self.expected) / (self.least_spread(settings) / 2.0));
        if is_high { size } else { 0.0 - size }
    }

    #[inline]
    pub fn expectation(&self, settings: &Settings) -> Expectation {
        let limit = settings.threshold.limit;
        let least = limit * self.least_spread(settings);
        let end = |side: BandSide, sign: f64| {
            self.transform.undo(self.transform.apply(side.start) + sign * side.distance_of(limit))
        };
        Expectation {
            expected: self.expected,
            low: self.transform.clamp(end(self.sides[0], -1.0).min(self.expected - least)),
            high: self.transform.clamp(end(self.sides[1], 1.0).max(self.expected + least)),
        }
    }

    fn least_spread(&self, settings: &Settings) -> f64 {
        let least_share = ROUNDING_NOISE.max(settings.min_change / settings.threshold.limit.max(f64::EPSILON));
        settings.min_spread.max(least_share * self.expected.abs())
    }
}
