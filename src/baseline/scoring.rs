//! Scores, bounds and clipping against a stored baseline or known parameters.

use super::stored::{BaselineReader, StoredBaseline};
use crate::pg::call::{Call, sql_functions};
use crate::pg::error::{Code, Report};
use crate::pg::input::Input;
use crate::pg::record::{Composite, ResultRow, RowTemplate, RowType};
use crate::pg::{options, text};
use crate::stats::{FIRST_INEXACT_INTEGER, Fit, Rules, Value};

/// A stored center has been rounded to float8. A score that this could move by more, or by a larger share, is refused.
const MOST_ROUNDING_ERROR: f64 = 1e-6;
/// Digits of `x` beyond float8 that move a score by less than this are dropped, so that 0.1 scores 0 against 0.1.
const NEGLIGIBLE_SCORE: f64 = 1e-10;

sql_functions!(
    /// `zscore(x, mean, stddev)`
    fn zscore_known(_call: &Call, x: Option<Value>, mean: Option<f64>, stddev: Option<f64>) -> Option<f64> {
        let stddev = stddev.map(|stddev| options::non_negative("stddev", Some(stddev)));
        let mean = mean?;
        if !mean.is_finite() {
            Report::bad_argument(format!("mean must be finite, but is {}", text::float(mean)))
                .hint("Unlike avg(), zscore_agg() leaves NaN and Infinity out.")
                .raise();
        }
        Fit::known(u64::MAX, mean, stddev?).score(significant_part(x?, stddev?), &Rules::default())
    }

    /// `zscore(x, baseline, min_rows, min_spread)`
    fn zscore_against_baseline(
        call: &Call<'site>,
        #[cache] reader: &mut Option<BaselineReader<'site>>,
        x: Option<Value>,
        baseline: Option<Composite>,
        min_rows: Option<i64>,
        min_spread: Option<f64>,
    ) -> Option<f64> {
        let rules = options::rules(Some(false), min_rows, min_spread);
        let baseline = reader.get_or_insert_default().read(call, baseline);
        let spread = baseline.spread.max(rules.min_spread);
        let score = baseline.fit().score(significant_part(x?, spread), &rules)?;
        // Half of this is the most that rounding can have moved the center.
        let resolution = baseline.center.abs() * f64::EPSILON;
        if resolution > MOST_ROUNDING_ERROR * spread && x?.is_finite() {
            check_rounding(call, baseline, spread, x?);
        }
        Some(score)
    }

    /// `zscore_clip(x, baseline, threshold, min_rows, min_spread)`
    fn zscore_clip(
        call: &Call<'site>,
        #[cache] reader: &mut Option<BaselineReader<'site>>,
        x: Option<Value>,
        baseline: Option<Composite>,
        threshold: Option<f64>,
        min_rows: Option<i64>,
        min_spread: Option<f64>,
    ) -> Option<f64> {
        let threshold = options::non_negative("threshold", threshold);
        let rules = options::rules(Some(false), min_rows, min_spread);
        let fit = reader.get_or_insert_default().read(call, baseline).fit();
        fit.clip(x?.hi, threshold, &rules)
    }

    /// `zscore_bounds(baseline, threshold, min_rows, min_spread)`
    fn zscore_bounds(
        call: &'call Call<'site>,
        #[cache] cache: &mut Option<(BaselineReader<'site>, RowType<'site>, RowTemplate<'site, 2>)>,
        baseline: Option<Composite>,
        threshold: Option<f64>,
        min_rows: Option<i64>,
        min_spread: Option<f64>,
    ) -> ResultRow<'call> {
        let (reader, row_type, template) = cache.get_or_insert_with(|| {
            let row_type = RowType::of_result(call);
            (BaselineReader::default(), row_type, RowTemplate::new(call.site_memory(), row_type, [&0.0, &0.0]))
        });
        let threshold = options::non_negative("threshold", threshold);
        let rules = options::rules(Some(false), min_rows, min_spread);
        match reader.read(call, baseline).fit().bounds(threshold, &rules) {
            Some((low, high)) => template.ending_in(call.result_memory(), [low, high].map(f64::to_bits)),
            None => row_type.form(call.result_memory(), [&None::<f64>; 2]),
        }
    }
);

/// With no spread, a decimal is taken to equal the float8 nearest to it, as its center was. A long integer is not.
#[inline]
fn significant_part(x: Value, spread: f64) -> Value {
    let matters =
        if spread > 0.0 { x.lo.abs() > NEGLIGIBLE_SCORE * spread } else { x.hi.abs() >= FIRST_INEXACT_INTEGER };
    if matters { x } else { x.hi.into() }
}

/// Refuses a score that depends on digits of the center which the baseline could not store.
#[cold]
fn check_rounding(call: &Call, baseline: &StoredBaseline, spread: f64, x: Value) {
    // A float has been rounded by as much as the center, so its score is as right as it is itself.
    if matches!(Input::of(call.argument_types()[0]), Some(Input::Real | Input::Double)) {
        return;
    }
    let rounding = rounding_of(baseline.center);
    let distance = x.minus(baseline.center.into()).abs();
    let is_sure = if spread > 0.0 {
        rounding <= MOST_ROUNDING_ERROR * spread.max(distance)
    } else {
        baseline.center.abs() < FIRST_INEXACT_INTEGER || distance > rounding
    };
    if !is_sure {
        refuse_coarse(
            baseline.center,
            spread,
            "score x against",
            "Subtract a constant from the values first, set min_spread, or score with OVER ().",
        );
    }
}

/// Refuses a merged center that has lost whole units, if those matter beside the spread.
#[inline]
pub(super) fn check_merged(center: f64, spread: f64) {
    if center.abs() >= FIRST_INEXACT_INTEGER && spread > 0.0 && rounding_of(center) > MOST_ROUNDING_ERROR * spread {
        refuse_coarse(
            center,
            spread,
            "merge",
            "Subtract a constant from the values first, or run zscore_agg over all the rows.",
        );
    }
}

/// The most that a center can have moved when it was stored.
fn rounding_of(center: f64) -> f64 {
    let center = center.abs();
    (center - center.next_down()).max(center.next_up().min(f64::MAX) - center) / 2.0
}

#[cold]
fn refuse_coarse(center: f64, spread: f64, purpose: &str, hint: &str) -> ! {
    Report::new(Code::ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, format!("the baseline's center is too coarse to {purpose}"))
        .detail(format!(
            "As double precision, center {} may be off by {}, and the spread is {}.",
            text::float(center),
            text::rounded(rounding_of(center)),
            text::rounded(spread)
        ))
        .hint(hint)
        .raise()
}
