//! Where one side of a column ends. All numbers are distances from the median.
//!
//! A value is probably wrong if it lies past a wide gap, or past a narrower one and also further out than a fit of the
//! tail expects any value. Neither test is enough alone: real tails outgrow any fit, and sentinels bend one.

/// Up to the first size a sample says nothing of its tails, and is judged by its MAD. From the second it is not.
const SMALL_SAMPLE: u64 = 25;
pub const LARGE_SAMPLE: u64 = 150;
/// The fit is cut where a sample has this chance of a value beyond.
const CHANCE_BEYOND: f64 = 0.025;
/// The cut is this over the sample's size further out, for the error in its spread, as with Student's t.
const FEW_VALUES: f64 = 8.0;
/// The shares of the values beyond the two points of the fit, and the normal quantiles for those.
const SHARES: [f64; 2] = [0.25, 0.04];
const QUARTILE_Z: f64 = 0.6745;
const FAR_Z: f64 = 1.7507;
/// Tukey's `g` is 1 for a log-normal with σ = 1. A larger one than this comes from wrong values.
const MOST_SKEW: f64 = 2.0;
/// A gap is the ratio of a distance to the one before it. The first counts wherever it is.
const WIDE_GAP: f64 = 2.6;
const NARROW_GAP: f64 = 1.5;
/// Unlike values that reach the far point are a population of their own, unless they lie past a gap of this size.
const POPULATION_GAP: f64 = 8.0;
/// In a power-law tail, log gaps are exponential (Rényi, 1953). One must be this many times their mean.
const MEAN_GAPS: f64 = 3.0;
/// The tail is taken to be light until more than this many values say otherwise.
const PRIOR_VALUES: f64 = 5.0;
/// Counts move in steps, and a gap must be more than this many of those.
const STEPS_IN_GAP: f64 = 1.5;
/// A bin holds the distances that agree in their exponent and first 4 bits, so it is at most 6% wide.
const BIN_SHIFT: u32 = 48;
/// The last takes whatever is over 2^64 times the start.
const MOST_BINS: usize = 1024;

/// Two distances on one side of a sample of `size` values.
pub struct Quantiles {
    pub size: u64,
    pub quartile: f64,
    pub far: f64,
}

impl Quantiles {
    /// How many values lie beyond the quartile and the far point.
    pub fn depths(size: u64) -> [u64; 2] {
        SHARES.map(|share| (size as f64 * share) as u64)
    }

    /// Tukey's `g` (Hoaglin, 1985), to first order in the ratio of the two distances.
    fn skew(&self) -> f64 {
        (2.0 * (self.far / self.quartile * QUARTILE_Z / FAR_Z).ln() / (FAR_Z - QUARTILE_Z)).clamp(0.0, MOST_SKEW)
    }
}

#[derive(Clone, Copy)]
struct Bin {
    count: u64,
    nearest: f64,
    farthest: f64,
}

/// The distances beyond a start, in enough detail to see their gaps. It does not depend on their order.
pub struct Gaps {
    start: f64,
    bins: Vec<Bin>,
    /// Of all the distances above 0.
    pub side_count: u64,
    smallest: f64,
}

impl Gaps {
    pub fn beyond(start: f64) -> Self {
        Self { start, bins: Vec::new(), side_count: 0, smallest: f64::INFINITY }
    }

    #[inline(always)]
    pub fn add(&mut self, distance: f64) {
        if distance > 0.0 {
            self.side_count += 1;
            self.smallest = self.smallest.min(distance);
        }
        if distance > self.start {
            let index = ((distance.to_bits() >> BIN_SHIFT) - (self.start.to_bits() >> BIN_SHIFT)) as usize;
            let index = index.min(MOST_BINS - 1);
            if index >= self.bins.len() {
                self.bins.resize(index + 1, Bin { count: 0, nearest: f64::INFINITY, farthest: 0.0 });
            }
            let bin = &mut self.bins[index];
            *bin =
                Bin { count: bin.count + 1, nearest: bin.nearest.min(distance), farthest: bin.farthest.max(distance) };
        }
    }
}

pub struct Tail {
    /// Of the whole sample.
    pub count: u64,
    pub quantiles: Quantiles,
    pub is_sparse: bool,
    /// Whether nearly all values are 0, so that the gaps start from a distance that means nothing.
    pub lacks_unit: bool,
    /// What stands in for the quantiles in a small sample.
    pub small_spread: f64,
    pub small_skew: f64,
    /// Whether many values beyond a gap make a narrower one count.
    pub counts_ties: bool,
}

/// The distance that a value must pass, and how many do.
pub struct Cut {
    pub limit: f64,
    pub flagged: u64,
}

impl Tail {
    /// The spread of the values near the median.
    pub fn inner_spread(&self) -> f64 {
        if self.small_spread > 0.0 { self.small_spread } else { self.quantiles.quartile / QUARTILE_Z }
    }

    pub fn cut(&self, gaps: &Gaps) -> Cut {
        let (fitted, least) = self.fitted();
        let weight = weight_of(self.count);
        // The few values on a sparse side have no tail to fit, so only a wide gap counts.
        let unknown = if self.is_sparse { 1.0 - weight_of(self.quantiles.size) } else { 0.0 };
        // A second peak lies past the fit of even a small sample, and its last values are no different from its first.
        let gap_weight = if gaps.start > fitted { 1.0 } else { weight };
        let step = weight * STEPS_IN_GAP * gaps.smallest.min(gaps.start);

        let [_, far_depth] = Quantiles::depths(self.count);
        let mut beyond: u64 = gaps.bins.iter().map(|bin| bin.count).sum();
        let mut passed = 0.0;
        let mut passed_logs = 0.0;
        let mut previous = gaps.start;
        let limit_after = |previous: f64, beyond: f64, mean_gap: f64| {
            let narrow = 1.0 + gap_weight * (NARROW_GAP - 1.0) / if self.counts_ties { beyond.sqrt() } else { 1.0 };
            let gap = narrow.max((weight * MEAN_GAPS * mean_gap / beyond).exp()).max(1.0 + (WIDE_GAP - 1.0) * unknown);
            let limit = fitted.max(gap * previous).max(previous + step);
            limit.min(WIDE_GAP * previous).max(least).min(f64::MAX)
        };
        // Hill's (1975) estimate of the tail's index, with the values beyond as if they were at the last one before.
        let mean_gap = |previous: f64, beyond: f64, passed: f64, passed_logs: f64| {
            (passed_logs + beyond * (previous / gaps.start).ln()) / (passed + PRIOR_VALUES)
        };
        for bin in gaps.bins.iter().filter(|bin| bin.count > 0) {
            let limit = limit_after(previous, beyond as f64, mean_gap(previous, beyond as f64, passed, passed_logs));
            let is_sentinel = bin.count == beyond && bin.nearest == bin.farthest;
            let is_population = weight == 1.0 && beyond > far_depth && !is_sentinel;
            // Many unlike values among zeros are amounts that are seldom due. Only their farther half can be wrong.
            let are_rare_amounts =
                self.lacks_unit && gaps.side_count >= SMALL_SAMPLE && beyond > gaps.side_count / 2 && !is_sentinel;
            if bin.nearest > limit && !are_rare_amounts && !(is_population && bin.nearest < POPULATION_GAP * previous) {
                return Cut { limit, flagged: beyond };
            }
            beyond -= bin.count;
            passed += bin.count as f64;
            passed_logs += bin.count as f64 * (bin.nearest.midpoint(bin.farthest) / gaps.start).ln();
            previous = bin.farthest;
        }
        // Where one more value would be flagged, and a little past the last that there is.
        let limit = limit_after(previous, 1.0, mean_gap(previous, 1.0, passed, passed_logs));
        Cut { limit: limit.max(previous * (1.0 + 1e-9)).min(f64::MAX), flagged: 0 }
    }

    /// Where the fitted tail ends, and the least distance that any cut may have: where a normal one would.
    fn fitted(&self) -> (f64, f64) {
        let Quantiles { size, quartile, far } = self.quantiles;
        // The allowance for very few values is for the error in their spread, so skew must not compound it.
        let usual_z = extreme_z(self.count.max(SMALL_SAMPLE));
        let small = self.small_spread * skewed(usual_z, self.small_skew) * (extreme_z(self.count) / usual_z);
        let least = (1.0 - weight_of(self.count)) * small;
        let weight = weight_of(size);
        if weight == 0.0 || quartile == 0.0 {
            return (small, least);
        }
        let z = extreme_z(size);
        let skew = self.quantiles.skew();
        let fitted = (1.0 - weight) * small + weight * far * (skewed(z, skew) / skewed(FAR_Z, skew));
        // Sentinels may reach the far point, or fill a sparse side, but they cannot reach the quartile of any other.
        let spread = if self.is_sparse { 0.0 } else { (far / FAR_Z).min(2.0 * quartile / QUARTILE_Z) };
        (fitted, least + weight * spread * z)
    }
}

/// How far a sample of this size is judged by its own tails, from 0 to 1.
fn weight_of(size: u64) -> f64 {
    (size.saturating_sub(SMALL_SAMPLE) as f64 / (LARGE_SAMPLE - SMALL_SAMPLE) as f64).min(1.0)
}

/// A normal quantile, as it is in a distribution of skew `g`.
fn skewed(z: f64, g: f64) -> f64 {
    if g == 0.0 { z } else { (g * z).exp_m1() / g }
}

/// The normal quantile that the largest of `size` values seldom passes, by Abramowitz and Stegun's formula 26.2.23.
fn extreme_z(size: u64) -> f64 {
    let t = (-2.0 * (CHANCE_BEYOND / size as f64).ln()).sqrt();
    let z = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
    z * (1.0 + FEW_VALUES / size as f64)
}
