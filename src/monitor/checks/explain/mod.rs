//! `zscore_explain`: the values of a source's columns that account for an incident.

mod periods;
mod ranking;
mod rows;
mod tally;

use pgrx::pg_sys::{FLOAT8OID, TEXTOID};

use self::ranking::{Cause, Measure};
use self::rows::Comparison;
use super::definitions::Check;
use super::recorded::RecordedIncident;
use super::tables::Tables;
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::record::ResultSet;
use crate::source::Source;

/// `zscore_explain(incident_id)`
pub fn explain<'call>(call: &'call Call) -> ResultSet<'call> {
    let id: i64 = Arguments::of_call(call).required("incident_id");
    let mut result = ResultSet::new(call, &[TEXTOID, TEXTOID, FLOAT8OID, FLOAT8OID, FLOAT8OID]);
    let found = Tables::with(|tables| causes(call, tables, &RecordedIncident::load(tables, id, call.result_memory())));
    // An error would fail a query that explains every open incident.
    let notice = |message: String| Report::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, message);
    match found {
        Err(reason) => notice(format!("incident {id} cannot be explained by values")).detail(reason).notice(),
        Ok(causes) => {
            if !causes.iter().any(|cause| cause.stands_out) {
                notice(format!("no value stands out in incident {id}"))
                    .detail("The change is spread over the values about as their rows are.")
                    .notice();
            }
            for Cause { column, value, expected, actual, share, .. } in causes {
                result.push([&column, &value, &expected, &actual, &share]);
            }
        }
    }
    result
}

/// The error says why there is nothing to compare.
fn causes(call: &Call, tables: &Tables, incident: &RecordedIncident) -> Result<Vec<Cause>, &'static str> {
    if let Some(reason) = incident.lack_of_series() {
        return Err(reason);
    }
    if !incident.has_time_column() {
        return Err("Its check has no time column, so the rows of the incident cannot be told from the usual ones.");
    }
    let source = Source::named(call, &incident.check.required::<String>("source"));
    let check = Check::read(source, &incident.check);
    let comparison = Comparison::of(&check, incident);
    let tallies = comparison.tally(&periods::of(tables, incident, &comparison.watch));
    if tallies.usual_periods() == 0 {
        return Err("The source has no rows in the earlier buckets that it would be compared with.");
    }
    let mut causes = ranking::causes(&tallies, comparison.measure);
    if let (Some(column), Some(category)) = (&incident.column, &incident.category) {
        let [expected, actual] = Measure::Total.before_and_during(&tallies.whole, &tallies);
        let value = Some(category.clone());
        causes.insert(0, Cause { column: column.clone(), value, expected, actual, share: 1.0, stands_out: true });
    } else if tallies.telling_columns().next().is_none() {
        return Err("Among its rows, no other column has a few different values.");
    }
    Ok(causes)
}
