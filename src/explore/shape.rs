//! What a profile's note says of a column's values: skew, a dominant value, and likely sentinels.

use crate::pg::text;
use crate::stats::{Fit, Value, Values};

/// Fewer values than this have no shape to speak of.
const FEWEST_VALUES: u64 = 10;
/// A tail starts this many spreads from the center.
const TAIL_SPREADS: f64 = 2.0;
/// The long tail of a skewed column holds at least this share of the values, and this many times the other's.
const LONG_TAIL_SHARE: f64 = 0.03;
const LONG_TAIL_RATIO: f64 = 4.0;
/// The tails must also differ by this many standard errors, so that chance does not skew a small sample.
const LONG_TAIL_ERRORS: f64 = 3.0;
/// The ends of the integer types, which stand for "unknown" as often as nines do.
const INTEGER_LIMITS: [f64; 7] =
    [-2147483648.0, -32768.0, 32767.0, 65535.0, 2147483647.0, 4294967295.0, i64::MAX as f64];

/// Remarks on finite values, whose center and spread are those of `fit`. They take two scans and no memory.
pub fn remarks(values: &mut dyn Values, fit: &Fit) -> Vec<String> {
    let count = fit.count();
    let Some((center, spread)) = fit.center().zip(fit.spread()).filter(|_| count >= FEWEST_VALUES) else {
        return Vec::new();
    };
    let (range, candidate) = range_and_majority_candidate(values);
    let suspects = [range.least, range.greatest].map(|x| looks_like_sentinel(x).then_some(x));

    let mut others = Range::EMPTY;
    let mut candidate_count = 0;
    let mut tails = [0_u64; 2];
    values.scan(&mut |run| {
        for &x in run {
            candidate_count += u64::from(x == candidate);
            if !suspects.contains(&Some(x.hi)) {
                others.include(x.hi);
                tails[0] += u64::from(center - x.hi > TAIL_SPREADS * spread);
                tails[1] += u64::from(x.hi - center > TAIL_SPREADS * spread);
            }
        }
    });
    if candidate_count == count {
        return Vec::new();
    }

    let bulk = if candidate_count > count / 2 {
        Some(format!(
            "dominant value {} in {}% of values",
            text::float(candidate.hi + 0.0),
            100 * candidate_count / count
        ))
    } else {
        skew(tails, count).map(String::from)
    };
    let sentinels = suspects.into_iter().flatten().filter(|&x| others.is_far_from(x));
    bulk.into_iter().chain(sentinels.map(|x| format!("likely sentinel {}", text::float(x)))).collect()
}

/// If any value is in the majority it is the candidate (Boyer and Moore's vote).
fn range_and_majority_candidate(values: &mut dyn Values) -> (Range, Value) {
    let mut range = Range::EMPTY;
    let mut candidate = Value::NULL;
    let mut lead = 0_i64;
    values.scan(&mut |run| {
        for &x in run {
            range.include(x.hi);
            if lead == 0 {
                candidate = x;
            }
            lead += if x == candidate { 1 } else { -1 };
        }
    });
    (range, candidate)
}

fn skew([low, high]: [u64; 2], count: u64) -> Option<&'static str> {
    let long = low.max(high) as f64;
    let short = low.min(high) as f64;
    let is_skewed = long >= LONG_TAIL_SHARE * count as f64
        && long >= LONG_TAIL_RATIO * short
        && long - short > LONG_TAIL_ERRORS * (long + short).sqrt();
    is_skewed.then_some(if high > low { "skewed to the right" } else { "skewed to the left" })
}

/// Two or more nines before the point, and only nines after it: -99, 999.9, 999999.
fn looks_like_sentinel(x: f64) -> bool {
    let is_nines = || x.abs().to_string().chars().all(|digit| matches!(digit, '9' | '.'));
    x.abs() >= 99.0 && (INTEGER_LIMITS.contains(&x) || is_nines())
}

struct Range {
    least: f64,
    greatest: f64,
}

impl Range {
    const EMPTY: Self = Self { least: f64::INFINITY, greatest: f64::NEG_INFINITY };

    #[inline]
    fn include(&mut self, x: f64) {
        self.least = self.least.min(x);
        self.greatest = self.greatest.max(x);
    }

    /// Whether `x` is more than half the range's width outside it, or is negative where nothing else is.
    fn is_far_from(&self, x: f64) -> bool {
        let gap = (self.least - x).max(x - self.greatest);
        self.least <= self.greatest && (gap > (self.greatest - self.least) / 2.0 || (x < 0.0 && self.least >= 0.0))
    }
}
