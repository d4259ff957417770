//! Scores, bounds and clipping against a stored baseline or known parameters.
//!
//! `x` is rounded to float8 first. The center was too, so a constant numeric column still scores 0.

use pgrx::pg_sys::{Datum, FLOAT8OID};

use super::stored::Reader;
use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::{Fields, float_datum};
use crate::pg::error::Report;
use crate::pg::input::Input;
use crate::pg::record::{RowTemplate, RowType};
use crate::pg::{options, text};
use crate::stats::{Fit, Rules};

sql_functions!(
    /// `zscore(x, mean, stddev)`
    fn zscore_known(call: Call) -> Option<Datum> {
        let stddev = call.float(2).map(|stddev| options::non_negative("stddev", Some(stddev)));
        let mean = call.float(1)?;
        if !mean.is_finite() {
            Report::bad_argument(format!("mean must be finite, but is {}", text::float(mean)))
                .hint("Unlike avg(), zscore_agg() leaves NaN and Infinity out.")
                .raise();
        }
        Fit::known(u64::MAX, mean, stddev?).score(call.x(0).rounded()?.into(), &Rules::default()).map(float_datum)
    }

    /// `zscore(x, baseline, min_rows, min_spread)`
    fn zscore_against_baseline(call: Call) -> Option<Datum> {
        let (rules, (x, fit)) = (rules_from(call, 2), x_and_baseline(call));
        fit.score(x?.into(), &rules).map(float_datum)
    }

    /// `zscore_clip(x, baseline, threshold, min_rows, min_spread)`
    fn zscore_clip(call: Call) -> Option<Datum> {
        let threshold = options::non_negative("threshold", call.float(2));
        let (rules, (x, fit)) = (rules_from(call, 3), x_and_baseline(call));
        fit.clip(x?, threshold, &rules).map(float_datum)
    }

    /// `zscore_bounds(baseline, threshold, min_rows, min_spread)`
    fn zscore_bounds(call: Call) -> Option<Datum> {
        let (reader, row_type, template) = call.cached(|| {
            let (row_type, zero) = (RowType::of_result(call, [FLOAT8OID; 2]), Some(float_datum(0.0)));
            // SAFETY: both fields are float8, and the row lasts as long as the template.
            let template = call.site_memory().enter(|| unsafe { RowTemplate::new(row_type.form([zero; 2])) });
            (Reader::new(call, 0), row_type, template)
        });
        let threshold = options::non_negative("threshold", call.float(1));
        let bounds = reader.read(call).fit().bounds(threshold, &rules_from(call, 2));
        // SAFETY: both fields are float8.
        Some(unsafe {
            bounds.map_or_else(
                || row_type.form([None; 2]),
                |(low, high)| template.ending_in([low, high].map(f64::to_bits)),
            )
        })
    }
);

#[inline]
fn rules_from(call: Call, first: usize) -> Rules {
    options::rules(Some(false), call.integer(first), call.float(first + 1))
}

#[inline]
fn x_and_baseline(call: Call) -> (Option<f64>, Fit) {
    let (input, reader) = call.cached(|| (Input::require(call.argument_type(0)), Reader::new(call, 1)));
    // SAFETY: `input` is the type of the first argument.
    (unsafe { input.read(call.datum(0)) }.rounded(), reader.read(call).fit())
}
