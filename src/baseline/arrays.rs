//! Scores of the elements of an array against each other.

use pgrx::pg_sys::Datum;

use crate::pg::array::Array;
use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::{Fields, float_datum};
use crate::pg::error::Report;
use crate::pg::input::Input;
use crate::pg::memory::{Buffer, Scratch};
use crate::pg::{options, settings};
use crate::spill::sequence::Sequence;
use crate::stats::{Method, Rules};

sql_functions!(
    /// `zscore(x[], population)`
    fn zscore_array(call: Call) -> Option<Datum> {
        score_array(call, Method::Standard, options::required("population", call.boolean(1)))
    }

    /// `modified_zscore(x[])`
    fn modified_zscore_array(call: Call) -> Option<Datum> {
        score_array(call, Method::Modified, false)
    }
);

fn score_array(call: Call, method: Method, population: bool) -> Option<Datum> {
    let unused = if method == Method::Standard { 2 } else { 1 };
    if unused < call.argument_count() && call.datum(unused).is_some() {
        Report::bad_argument(format!("too many arguments for the array form of {}", method.name()))
            .hint("min_rows and min_spread need the window form: unnest the array and add OVER ().")
            .raise();
    }
    // SAFETY: the argument is an array.
    let array = unsafe { Array::new(call.datum(0)?) };
    let (input, memory) = (Input::require(array.element_type()), call.result_memory());
    let scratch = *call.cached(|| Scratch::new(call.site_memory()));
    let (mut values, mut count) = (Sequence::new(memory, method, settings::work_mem()), 0);
    array.for_each(|element| {
        // SAFETY: `input` is the type of the elements.
        values.push(scratch.run(|| unsafe { input.read(element) }));
        count += 1;
    });

    let fit = *values.fit().get(population);
    let (mut scores, mut nulls) = (Buffer::with_capacity_in(count, memory), Buffer::with_capacity_in(count, memory));
    for _ in 0..count {
        let score = fit.score(values.next(), &Rules::default());
        scores.push(float_datum(score.unwrap_or_default()));
        nulls.push(score.is_none());
    }
    // SAFETY: there is one score for each element.
    Some(unsafe { array.with_floats(&mut scores, &mut nulls) })
}
