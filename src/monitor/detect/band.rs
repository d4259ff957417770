//! A z-score that may be taken on a transformed scale, and differ above and below the center.

use super::{Expectation, Settings};
use crate::stats::{Fit, Rules};

/// A computed metric can be off by this share of its size through rounding alone.
pub const ROUNDING_NOISE: f64 = 1e-9;

/// A scale on which a quantity's noise is about as large at any level.
#[derive(Clone, Copy, PartialEq)]
pub enum Transform {
    Linear,
    Root,
    /// For a share from 0 to 1.
    Arcsine,
    Logarithm,
}

impl Transform {
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Linear => x,
            Self::Root => x.abs().sqrt().copysign(x),
            Self::Arcsine => x.sqrt().asin(),
            Self::Logarithm => x.ln(),
        }
    }

    pub fn undo(self, y: f64) -> f64 {
        match self {
            Self::Linear => y,
            // A steady count of 200 should not be expected to be 199.99999999999997.
            Self::Root => {
                Some((y * y).round()).filter(|whole| (whole - y * y).abs() < 1e-13 * whole).unwrap_or(y * y).copysign(y)
            }
            Self::Arcsine => y.clamp(0.0, std::f64::consts::FRAC_PI_2).sin().powi(2),
            Self::Logarithm => y.exp(),
        }
    }
}

/// How values on one side of the expected one are scored.
#[derive(Clone, Copy)]
pub struct Side {
    pub transform: Transform,
    /// Values from the expected one up to here score 0.
    pub start: f64,
    /// On the transformed scale.
    pub spread: f64,
}

#[derive(Clone, Copy)]
pub struct Band {
    pub expected: f64,
    /// Below and above.
    pub sides: [Side; 2],
}

impl Band {
    pub fn linear(expected: f64, spreads: [f64; 2]) -> Self {
        Self { expected, sides: spreads.map(|spread| Side { transform: Transform::Linear, start: expected, spread }) }
    }

    #[inline]
    pub fn score(&self, value: f64, settings: &Settings) -> f64 {
        if (self.sides[0].start..=self.sides[1].start).contains(&value) {
            return 0.0;
        }
        let z = |x: f64, center: f64, spread: f64| {
            Fit::known(u64::MAX, center, spread.min(f64::MAX)).score(x.into(), &Rules::default()).unwrap_or_default()
        };
        let Side { transform, start, spread } = self.sides[usize::from(value > self.expected)];
        let score = z(transform.apply(value), transform.apply(start), spread);
        let floored = z(value, self.expected, self.least_spread(settings));
        if floored.abs() < score.abs() { floored } else { score }
    }

    #[inline]
    pub fn expectation(&self, settings: &Settings) -> Expectation {
        let (limit, floor) = (settings.threshold.limit, self.least_spread(settings));
        let end = |Side { transform, start, spread }: Side, sign: f64| {
            transform.undo(transform.apply(start) + sign * limit * spread)
        };
        Expectation {
            expected: self.expected,
            low: end(self.sides[0], -1.0).min(self.expected - limit * floor),
            high: end(self.sides[1], 1.0).max(self.expected + limit * floor),
        }
    }

    fn least_spread(&self, settings: &Settings) -> f64 {
        let least_share = ROUNDING_NOISE.max(settings.min_change / settings.threshold.limit.max(f64::EPSILON));
        settings.min_spread.max(least_share * self.expected.abs())
    }
}
