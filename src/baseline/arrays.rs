//! Scores of the elements of an array against each other.

use pgrx::pg_sys::{self, Datum};

use crate::pg::call::{Call, float_datum, sql_functions};
use crate::pg::column::Column;
use crate::pg::error::Report;
use crate::pg::input::Input;
use crate::pg::memory::{Buffer, Scratch};
use crate::pg::{guard, options, settings};
use crate::stats::{Method, Rules};

sql_functions! {
    /// `zscore(x[], population)`
    fn zscore_array(call) {
        score_array(call, Method::Standard, options::required("population", call.boolean(1)))
    }

    /// `modified_zscore(x[])`
    fn modified_zscore_array(call) {
        score_array(call, Method::Modified, false)
    }
}

fn score_array(call: Call, method: Method, population: bool) -> Option<Datum> {
    let unused = if method == Method::Standard { 2 } else { 1 };
    if unused < call.argument_count() && call.datum(unused).is_some() {
        Report::bad_argument(format!("too many arguments for the array form of {}", method.name()))
            .hint("min_rows and min_spread need the window form: unnest the array and add OVER ().")
            .raise();
    }
    // SAFETY: the argument is an array.
    let array = unsafe { pg_sys::pg_detoast_datum(call.datum(0)?.cast_mut_ptr()) }.cast::<pg_sys::ArrayType>();
    let memory = call.result_memory();
    let (mut column, scratch) =
        (Column::new(memory, method, settings::work_mem()), *call.cached(|| Scratch::new(call.site_memory())));
    // SAFETY: the array is detoasted, and `input` is the type of its elements.
    let count = unsafe {
        let input = Input::require((*array).elemtype);
        let iterator = pg_sys::array_create_iterator(array, 0, std::ptr::null_mut());
        let (mut element, mut is_null, mut count) = (Datum::null(), false, 0);
        while pg_sys::array_iterate(iterator, &mut element, &mut is_null) {
            column.push(scratch.run(|| input.read((!is_null).then_some(element))));
            guard::allow_cancel();
            count += 1;
        }
        count
    };

    let fit = *column.fit().get(population);
    let (mut scores, mut nulls) = (Buffer::with_capacity_in(count, memory), Buffer::with_capacity_in(count, memory));
    for _ in 0..count {
        let score = fit.score(column.next(), &Rules::default());
        scores.push(float_datum(score.unwrap_or_default()));
        nulls.push(score.is_none());
    }
    // SAFETY: an array's header is followed by its lengths and then its lower bounds, and there is
    // one score for each element.
    unsafe {
        let (dimensions, lengths) = ((*array).ndim, array.add(1).cast::<i32>());
        let (scores, nulls, lower_bounds) = (scores.as_mut_ptr(), nulls.as_mut_ptr(), lengths.add(dimensions as usize));
        let (float8, alignment) = (pg_sys::FLOAT8OID, pg_sys::TYPALIGN_DOUBLE as _);
        Some(
            pg_sys::construct_md_array(scores, nulls, dimensions, lengths, lower_bounds, float8, 8, true, alignment)
                .into(),
        )
    }
}
