//! `zscore_sweep`: how many values each threshold would flag.

use pgrx::pg_sys::{FLOAT8OID, INT8OID};

use super::request::{Scoring, flag_test};
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::Report;
use crate::pg::options;
use crate::pg::query::Parameters;
use crate::pg::record::ResultSet;
use crate::source::{Role, Source};
use crate::stats::{Method, Threshold};

/// Each costs a comparison for every flagged row.
const MAX_THRESHOLDS: usize = 100;

/// `zscore_sweep(source, column_name, thresholds, ...)`
pub fn sweep<'call>(call: &'call Call) -> ResultSet<'call> {
    let arguments = Arguments::of_call(call);
    let source = Source::of_argument(call, &arguments);
    let column = source.required_column(&arguments, "column_name", Role::MEASURE);
    let limits: Vec<f64> = arguments.required_list("thresholds", MAX_THRESHOLDS);
    let direction = arguments.direction();
    let scoring = Scoring::read(&source, &arguments);
    let thresholds: Vec<_> = limits
        .iter()
        .map(|&limit| Threshold { limit: options::non_negative("threshold", Some(limit)), direction })
        .collect();
    let Some(&lowest) = thresholds.iter().min_by(|a, b| a.limit.total_cmp(&b.limit)) else {
        Report::bad_argument("thresholds is empty").hint("Give one or more, as in '{2,3,4}'.").raise()
    };

    // This comes first, to ask for the update where the declarations are older than the scores that the query calls.
    let mut result = ResultSet::new(call, &[FLOAT8OID, INT8OID, INT8OID, INT8OID]);
    let mut parameters = Parameters::default();
    let scored = scoring.scored(&source, &[], Method::ALL.map(|method| (method, &column)), &mut parameters);
    let tests: Vec<_> =
        (0..Method::ALL.len()).map(|index| flag_test(&source, index, lowest, &mut parameters)).collect();
    let mut counts = vec![[0i64; Method::ALL.len()]; thresholds.len()];
    source.read(&format!("SELECT * FROM {scored} WHERE {}", tests.join(" OR ")), &parameters, |row| {
        for (threshold, counts) in thresholds.iter().zip(&mut counts) {
            for (index, count) in counts.iter_mut().enumerate() {
                *count += i64::from(row.get(index).is_some_and(|score| threshold.flags(score)));
            }
        }
    });
    for (limit, [plain, modified, adjusted]) in limits.into_iter().zip(counts) {
        result.push([&limit, &plain, &modified, &adjusted]);
    }
    result
}
