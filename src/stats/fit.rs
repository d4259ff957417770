//! The scoring rule. Every score in the extension comes from [`Fit::score`].

use bytemuck::{Pod, Zeroable};

use super::scale::{Scale, Scaled};
use super::value::Value;

/// Scores this small are the rounding of decimals such as 0.1, and are reported as 0.
const DECIMAL_NOISE: f64 = 1e-20;

/// The options of a score.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub population: bool,
    pub min_rows: u64,
    pub min_spread: f64,
}

impl Default for Rules {
    fn default() -> Self {
        Self { population: false, min_rows: 2, min_spread: 0.0 }
    }
}

/// The side of the center on which outliers count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Direction {
    Both,
    High,
    Low,
}

impl Direction {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Both => "both",
            Self::High => "high",
            Self::Low => "low",
        }
    }
}

/// The test that turns a score into a flag.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Threshold {
    pub limit: f64,
    pub direction: Direction,
}

impl Threshold {
    #[inline]
    pub fn flags(self, score: f64) -> bool {
        self.severity(score) > self.limit || score.is_nan()
    }

    /// How far a score lies in the watched direction.
    #[inline]
    pub fn severity(self, score: f64) -> f64 {
        match self.direction {
            Direction::Both => score.abs(),
            Direction::High => score,
            Direction::Low => -score,
        }
    }
}

/// The center and spread of a baseline, with the extra digits and range that scoring needs.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Fit {
    count: u64,
    /// The center is `anchor + rest`, in the unit of `scale`.
    anchor: f64,
    rest: Value,
    scale: Scale,
    /// Below the center, and above it.
    spreads: [Scaled; 2],
    noise: f64,
}

impl Fit {
    /// A baseline whose center is `pivot + offset`, both in the unit of `scale`.
    #[inline(always)]
    pub(super) fn measured(count: u64, pivot: Value, offset: Value, scale: Scale, spread: Scaled) -> Self {
        // Splitting at the nearest float8 makes scores independent of which value was the pivot,
        // and so of the order of the rows.
        let Value { hi: anchor, lo } = pivot + offset;
        // A float's own digits end far above where `lo` does; a long decimal's do not.
        let rest = if pivot.lo == 0.0 { lo.into() } else { (pivot - anchor.into()) + offset };
        Self { count, anchor, rest, scale, spreads: [spread; 2], noise: DECIMAL_NOISE }
    }

    /// A baseline with the given finite center and spread.
    #[inline]
    pub fn known(count: u64, center: f64, spread: f64) -> Self {
        let Scaled { amount: anchor, scale } = Scaled::of(center);
        Self { count, anchor, scale, spreads: [Scaled::of(spread); 2], ..Self::default() }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn center(&self) -> Option<f64> {
        (self.count > 0).then(|| Scaled { amount: self.anchor, scale: self.scale }.get() + 0.0)
    }

    /// The spread before `min_spread`, on the wider side; Infinity when float8 cannot hold it.
    pub fn spread(&self) -> Option<f64> {
        Some(self.spread_on(false)?.max(self.spread_on(true)?))
    }

    pub fn spread_on(&self, is_high: bool) -> Option<f64> {
        (self.count > 1).then(|| self.spreads[usize::from(is_high)].get())
    }

    #[inline(always)]
    pub fn score(&self, x: Value, rules: &Rules) -> Option<f64> {
        if !x.is_finite() {
            return x.rounded();
        }
        if self.count < rules.min_rows {
            return None;
        }
        let deviation = match self.scale.is_plain_for(x.hi) {
            true => self.deviation(x, self.scale),
            false => self.deviation(x, self.scale.max(Scale::of(x.hi))),
        };
        if deviation.amount == 0.0 {
            return Some(0.0);
        }
        let mut score = deviation.over(if deviation.amount > 0.0 { self.spreads[1] } else { self.spreads[0] });
        if rules.min_spread > 0.0 {
            let floored = deviation.over(Scaled::of(rules.min_spread));
            score = floored.abs().min(score.abs()).copysign(score);
        }
        Some(if score.abs() <= self.noise { 0.0 } else { score })
    }

    #[inline(always)]
    fn deviation(&self, x: Value, scale: Scale) -> Scaled {
        let (x, shrink) = (x.shifted(scale.factor()), self.scale.factor_to(scale));
        let rest = self.rest.shifted(shrink);
        Scaled { amount: (((x.hi - self.anchor * shrink) + x.lo) - rest.hi) - rest.lo, scale }
    }
}
