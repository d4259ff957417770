//! Scores of one value at a time.

use crate::pg::call::{Call, float_datum, sql_functions};
use crate::pg::error::Report;
use crate::pg::input::Input;
use crate::pg::{options, text};
use crate::stats::{Fit, Rules};

sql_functions! {
    /// `zscore(x, mean, stddev)`
    fn zscore_known(call) {
        let input = *call.cached(|| Input::require(call.argument_type(0)));
        let stddev = call.float(2).map(|stddev| options::non_negative("stddev", Some(stddev)));
        let mean = call.float(1)?;
        if !mean.is_finite() {
            Report::bad_argument(format!("mean must be finite, but is {}", text::float(mean)))
                .hint("Unlike avg(), zscore_agg() leaves NaN and Infinity out.")
                .raise();
        }
        Fit::known(u64::MAX, mean, stddev?).score(rounded_x(call, input)?.into(), &Rules::default()).map(float_datum)
    }
}

/// The first argument as a float8. The center is one too, so a constant numeric column still scores 0.
#[inline]
fn rounded_x(call: Call, input: Input) -> Option<f64> {
    // SAFETY: `input` is the type of the first argument.
    unsafe { input.read(call.datum(0)) }.rounded()
}
