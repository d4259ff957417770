//! `adjusted_zscore`: passes 3 where a column of this shape and size should hold no value at all.
//!
//! Each side of the median gets its own cut, from [`tail`]. The score is linear in the distance beyond that, and bends
//! inside it so that the bulk of the values score much as their quartile would have them.

mod tail;

use super::{Basis, Definition, modified};
use crate::stats::fit::Bend;
use crate::stats::median::Median;
use crate::stats::{Fit, Host, Rules, Selector, Value, Values};
use tail::{Gaps, LARGE_SAMPLE, Quantiles, Tail};

pub const DEFINITION: Definition =
    Definition { name: "adjusted_zscore", label: "adjusted z", basis: Basis::Ranks, rows_to_pass };

/// At most one value in this many is flagged on each side, or the second number in a small sample.
const FLAGGED_ONE_IN: u64 = 10;
const FLAGGED_OF_FEW: u64 = 3;
/// The width of the middle 80% of normal values, in standard deviations.
const NORMAL_BODY: f64 = 2.56;
/// Values that are never negative must be skewed if their spread is near their median. A small sample is taken to be
/// not at all skewed at the first ratio of the two, and to have the last number as its `g` from the second on.
const UNSKEWED_RATIO: f64 = 0.3;
const SKEWED_RATIO: f64 = 0.7;
const ASSUMED_SKEW: f64 = 1.2;
/// Below this share of the median, a cut would be lost in the rounding of a distance from it.
const TINIEST_CUT: f64 = 1e-12;
/// Tiny values can be flagged only together with all zeros, so those must be no more than one value in this many.
const ZEROS_ONE_IN: u64 = 1000;

const LOW: usize = 0;
const HIGH: usize = 1;

pub fn fit<H: Host>(values: &mut dyn Values, selector: &mut Selector<H>) -> Fit {
    let count = values.count();
    if count == 0 {
        return Fit::default();
    }
    let sample = Sample::of(values, selector);
    let mut gaps = sample.starts.map(Gaps::beyond);
    let mut ratios = sample.log_start().map(Gaps::beyond);
    let mut not_positive = 0;
    values.scan(&mut |run| {
        for &x in run.iter().filter(|x| x.is_finite()) {
            let distance = sample.distance(x);
            gaps[usize::from(distance > 0.0)].add(distance.abs());
            if let Some(ratios) = ratios.as_mut().filter(|_| x.hi < sample.outer[LOW].hi) {
                if x.hi > 0.0 { ratios.add(sample.log_distance(x.hi)) } else { not_positive += 1 }
            }
        }
    });
    if gaps.iter().all(|gaps| gaps.side_count == 0) {
        return modified::fit(values, selector);
    }

    let tails = [LOW, HIGH].map(|side| sample.tail(side, gaps[side].side_count, values, selector));
    let mut cuts = [LOW, HIGH].map(|side| tails[side].cut(&gaps[side]).limit);
    let mut steepness = [1.0; 2];
    let tiny = ratios.and_then(|ratios| sample.tiny_cut(&ratios, not_positive));
    if let Some(tiny) = tiny.filter(|&tiny| sample.center - tiny < cuts[LOW]) {
        // All of them are about as far from the median, so the score doubles on the way from the cut to 0.
        cuts[LOW] = sample.center - tiny;
        steepness[LOW] = cuts[LOW] / tiny;
    }
    let bends = [LOW, HIGH].map(|side| Bend::new(cuts[side], tails[side].inner_spread(), steepness[side]));
    sample.median.centered(count).with_cuts(cuts, bends)
}

/// What one selection tells of the values.
struct Sample {
    count: u64,
    median: Median,
    center: f64,
    half_gap: f64,
    /// On each side: the last value that cannot be flagged, the quartile and the 4% point.
    outer: [Value; 2],
    points: [[Value; 2]; 2],
    /// The distance beyond which gaps count.
    starts: [f64; 2],
    /// The spread of `modified_zscore` in a small sample, and 0 in a large one.
    spread: f64,
}

impl Sample {
    fn of<H: Host>(values: &mut dyn Values, selector: &mut Selector<H>) -> Self {
        let count = values.count();
        let most_flagged = (count / FLAGGED_ONE_IN).max(FLAGGED_OF_FEW.min((count + 1) / 4));
        let [quartile, far] = Quantiles::depths(count);
        let depths = [far.min(most_flagged), most_flagged, quartile.max(most_flagged)];
        let [far, outer, quartile] = depths.map(|depth| [depth, count - 1 - depth]);
        let middle = Median::ranks(count);
        let mut selection = selector.load(values);
        let ranks = [far[0], outer[0], quartile[0], middle[0], middle[1], quartile[1], outer[1], far[1]];
        let found = selection.at_ranks(ranks);
        let median = Median { lower: found[3], upper: found[4] };
        let mut sample = Self {
            count,
            median,
            center: median.get(),
            half_gap: median.upper.shifted(0.5).minus(median.lower.shifted(0.5)),
            outer: [found[1], found[6]],
            points: [[found[2], found[0]], [found[5], found[7]]],
            starts: [0.0; 2],
            spread: 0.0,
        };

        let reaches = sample.outer.map(|x| sample.distance(x).abs());
        let body = (reaches[LOW] + reaches[HIGH]).min(f64::MAX);
        if count < LARGE_SAMPLE {
            let mad = modified::spread_around(median, selection, count);
            sample.spread = if mad > 0.0 { mad } else { body / NORMAL_BODY };
        }
        // A side with hardly any values has no measure of its own. Equal prices have their size, and zeros have 1.
        let stand_in = [body, sample.spread, sample.center.abs()].into_iter().find(|&size| size > 0.0).unwrap_or(1.0);
        sample.starts = reaches.map(|reach| if reach > 0.0 { reach } else { stand_in });
        sample
    }

    /// From the median, and negative below it.
    #[inline(always)]
    fn distance(&self, x: Value) -> f64 {
        (x.minus(self.median.lower) - self.half_gap).clamp(f64::MIN, f64::MAX)
    }

    #[inline]
    fn log_distance(&self, x: f64) -> f64 {
        self.center.ln() - x.ln()
    }

    /// A side with under a quarter of the values, as where most are 0, is fitted as half of a smaller sample.
    fn tail<H: Host>(&self, side: usize, side_count: u64, values: &mut dyn Values, selector: &mut Selector<H>) -> Tail {
        let is_sparse = side_count <= self.count / 4;
        let size = if is_sparse { 2 * side_count } else { self.count };
        let points = match Quantiles::depths(size) {
            _ if !is_sparse || side_count == 0 => self.points[side],
            [quartile, far] if side == HIGH => {
                selector.load(values).at_ranks([self.count - 1 - quartile, self.count - 1 - far])
            }
            [quartile, far] => {
                let [far, quartile] = selector.load(values).at_ranks([far, quartile]);
                [quartile, far]
            }
        };
        let [quartile, far] = points.map(|x| self.distance(x).abs());
        Tail {
            count: self.count,
            quantiles: Quantiles { size, quartile, far },
            is_sparse,
            lacks_unit: self.outer.iter().all(|x| x.hi == 0.0),
            small_spread: self.spread,
            small_skew: if side == HIGH { self.assumed_skew() } else { 0.0 },
            counts_ties: true,
        }
    }

    fn assumed_skew(&self) -> f64 {
        let ratio = if self.center > 0.0 { self.spread / self.center } else { SKEWED_RATIO };
        let share = ((ratio - UNSKEWED_RATIO) / (SKEWED_RATIO - UNSKEWED_RATIO)).clamp(0.0, 1.0);
        if self.outer[LOW].hi >= 0.0 { ASSUMED_SKEW * share } else { 0.0 }
    }

    /// Where gaps start on the logarithmic scale, if the values are positive and many enough to have a shape on it.
    fn log_start(&self) -> Option<f64> {
        let [quartile, far] = self.points[LOW];
        (self.count >= LARGE_SAMPLE && far.hi > 0.0 && self.log_distance(quartile.hi) > 0.0)
            .then(|| self.log_distance(self.outer[LOW].hi))
    }

    /// The value below which a positive one is far too small, if there is any such.
    fn tiny_cut(&self, ratios: &Gaps, not_positive: u64) -> Option<f64> {
        let [quartile, far] = self.points[LOW].map(|x| self.log_distance(x.hi));
        let tail = Tail {
            count: self.count,
            quantiles: Quantiles { size: self.count, quartile, far },
            is_sparse: false,
            lacks_unit: false,
            small_spread: 0.0,
            small_skew: 0.0,
            counts_ties: false,
        };
        let cut = tail.cut(ratios);
        (cut.flagged > 0 && not_positive <= cut.flagged.max(self.count / ZEROS_ONE_IN))
            .then(|| self.center * (-cut.limit).exp().max(TINIEST_CUT))
    }
}

/// One value of three can be any distance from the other two.
fn rows_to_pass(_limit: f64, _: &Rules) -> f64 {
    3.0
}
