//! The scoring rule. Every score in the extension comes from [`Fit::score`].

use bytemuck::{Pod, Zeroable};

use super::scale::{Scale, Scaled};
use super::value::Value;

/// Scores this small are the rounding of decimals such as 0.1, and are reported as 0.
const DECIMAL_NOISE: f64 = 1e-20;
/// The default of `is_outlier`.
const USUAL_THRESHOLD: f64 = 3.0;
/// With more, most of a side would score so near the threshold that float8 could not keep it in order.
const MOST_CURVATURE: f64 = 1e6;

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

/// How a score departs from a straight line on one side. It still never falls, and is the same at the usual threshold.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Bend {
    /// At the center, the slope is one more than this times that of the line.
    curvature: f64,
    /// Past the threshold, it is this times that of the line.
    steepness: f64,
}

impl Bend {
    /// For a side that reaches the threshold at `cut`, and whose values near the center have `inner_spread`.
    pub(super) fn new(cut: f64, inner_spread: f64, steepness: f64) -> Self {
        let curvature = if inner_spread > 0.0 { cut / USUAL_THRESHOLD / inner_spread - 1.0 } else { 0.0 };
        Self { curvature: curvature.clamp(0.0, MOST_CURVATURE), steepness }
    }

    /// Each step of the arithmetic keeps the order of its inputs, so rounding cannot make the score fall.
    #[inline(always)]
    fn apply(self, straight: f64) -> f64 {
        if straight > USUAL_THRESHOLD {
            return (USUAL_THRESHOLD + (straight - USUAL_THRESHOLD) * self.steepness).max(USUAL_THRESHOLD.next_up());
        }
        (USUAL_THRESHOLD * (1.0 + self.curvature) / (self.curvature + USUAL_THRESHOLD / straight)).min(USUAL_THRESHOLD)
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
    /// On each side, if the score is not in proportion to the distance.
    bends: [Bend; 2],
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
        Self { count, anchor, rest, scale, spreads: [spread; 2], noise: DECIMAL_NOISE, bends: Default::default() }
    }

    /// A baseline with the given finite center and spread.
    #[inline]
    pub fn known(count: u64, center: f64, spread: f64) -> Self {
        let Scaled { amount: anchor, scale } = Scaled::of(center);
        Self { count, anchor, scale, spreads: [Scaled::of(spread); 2], ..Self::default() }
    }

    /// The same center, from which a value scores [`USUAL_THRESHOLD`] at the given distances below and above.
    pub(super) fn with_cuts(self, cuts: [f64; 2], bends: [Bend; 2]) -> Self {
        let spread = |cut: f64| Scaled::of(cut).times(1.0 / USUAL_THRESHOLD);
        Self { spreads: cuts.map(spread), bends, ..self }
    }

    #[inline(always)]
    pub(super) fn is_bent(&self) -> bool {
        self.bends[0].steepness > 0.0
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
        if self.is_bent() {
            score = self.bends[usize::from(score > 0.0)].apply(score.abs()).copysign(score);
        }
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
