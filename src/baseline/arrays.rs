//! Scores of the elements of an array against each other.

use crate::pg::array::{Array, FloatArray};
use crate::pg::budget::FitBudget;
use crate::pg::call::{Call, sql_functions};
use crate::pg::error::Report;
use crate::pg::input::Input;
use crate::pg::memory::Scratch;
use crate::pg::options;
use crate::spill::sequence::Sequence;
use crate::stats::{Method, Rules, Value};

sql_functions!(
    /// `zscore(x[], population)`
    fn zscore_array(
        call: &Call<'site>,
        #[cache] scratch: &mut Option<Scratch<'site>>,
        x: Option<Array<'call>>,
        population: Option<bool>,
    ) -> Option<FloatArray<'call>> {
        score_array(call, scratch, x, Method::Standard, options::required("population", population))
    }

    /// `modified_zscore(x[])`
    fn modified_zscore_array(
        call: &Call<'site>,
        #[cache] scratch: &mut Option<Scratch<'site>>,
        x: Option<Array<'call>>,
    ) -> Option<FloatArray<'call>> {
        score_array(call, scratch, x, Method::Modified, false)
    }
);

fn score_array<'call, 'site>(
    call: &Call<'site>,
    scratch: &mut Option<Scratch<'site>>,
    array: Option<Array<'call>>,
    method: Method,
    population: bool,
) -> Option<FloatArray<'call>> {
    let unused = if method.has_population() { 2 } else { 1 };
    if call.fields().skip(unused).any(|field| !field.is_null()) {
        Report::bad_argument(format!("too many arguments for the array form of {}", method.name()))
            .hint("min_rows and min_spread need the window form: unnest the array and add OVER ().")
            .raise();
    }
    let array = array?;
    Input::require(array.element_type());
    let scratch = scratch.get_or_insert_with(|| Scratch::new(call.site_memory()));
    let mut values = Sequence::new(call.result_memory(), FitBudget::whole());
    array.for_each(|element| values.push(scratch.run(|| element.get(|| "x".into())).unwrap_or(Value::NULL)));

    let fit = *values.fit(method).get(population);
    Some(array.with_floats(|| fit.score(values.next(), &Rules::default())))
}
