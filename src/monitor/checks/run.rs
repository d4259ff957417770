//! `zscore_run_checks`.

use pgrx::pg_sys::{INT8OID, TEXTOID};

use super::alerts;
use super::judge::{RunOutcome, run_check};
use super::tables::Tables;
use crate::monitor::calendar::checked_instant;
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::memory::OwnedMemory;
use crate::pg::query::parameters;
use crate::pg::record::ResultSet;
use crate::pg::time::Timestamptz;
use crate::pg::{guard, text};

/// The names are copied to Rust's own heap, which must stay small.
const MAX_NAMES: usize = 10_000;

const LOG: &str = "
    WITH expired AS (DELETE FROM @.zscore_runs WHERE check_name = $1 AND as_of < $2 - interval '90 days')
    INSERT INTO @.zscore_runs (check_name, as_of, status, points, new_incidents, message, series, warming_up)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";

/// `zscore_run_checks(names, as_of)`
pub fn run_checks<'call>(call: &'call Call) -> ResultSet<'call> {
    let arguments = Arguments::of_call(call);
    let names = arguments.list("names", MAX_NAMES);
    let as_of = checked_instant("as_of", arguments.required::<Timestamptz>("as_of").0);
    let mut result = ResultSet::new(call, &[TEXTOID, TEXTOID, INT8OID, INT8OID, TEXTOID]);
    Tables::with(|tables| {
        for name in tables.lock(names.as_deref()) {
            let memory = OwnedMemory::new(call.result_memory(), c"zscore check");
            memory.get().enter(|| run_and_log(call, tables, &name, as_of, &mut result));
        }
    });
    result
}

fn run_and_log(call: &Call, tables: &Tables, name: &str, as_of: i64, result: &mut ResultSet) {
    let (status, outcome) = match guard::in_subtransaction(|| run_check(call, tables, name, as_of)) {
        Ok(outcome) => match alerts::open_incidents(tables, Some(name), 1).join(", ") {
            open if open.is_empty() => ("ok", outcome),
            open => ("alert", RunOutcome { remark: Some(open), ..outcome }),
        },
        Err(error) => {
            Report::new(Code::ERRCODE_WARNING, format!("check \"{name}\" failed: {error}")).warning();
            ("error", RunOutcome { remark: Some(error), ..RunOutcome::default() })
        }
    };
    let RunOutcome { points, new_incidents, series, warming_up, remark } = outcome;
    let message = remark.as_deref().map(text::readable);
    tables.execute(
        LOG,
        &parameters![name, Timestamptz(as_of), status, points, new_incidents, message.as_ref(), series, warming_up],
    );
    result.push([&name, &status, &points, &new_incidents, &message]);
}
