//! `zscore_run_checks` and `zscore_run`.

use pgrx::pg_sys::{INT8OID, TEXTOID};

use super::alerts;
use super::judge::{RunOutcome, run_check};
use super::status;
use super::tables::Tables;
use crate::monitor::calendar::checked_instant;
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::memory::OwnedMemory;
use crate::pg::query::parameters;
use crate::pg::record::ResultSet;
use crate::pg::time::Timestamptz;
use crate::pg::{guard, locks, settings, text, transaction};

/// The names are copied to Rust's own heap, which must stay small.
const MAX_NAMES: usize = 10_000;

const LOG: &str = "
    WITH expired AS (DELETE FROM @.zscore_runs WHERE check_name = $1 AND as_of < $2 - interval '90 days')
    INSERT INTO @.zscore_runs (check_name, as_of, status, points, new_incidents, message, series, warming_up)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";

/// Whatever cuts a run short, the next one starts with the checks that it did not reach.
const LONGEST_WAITING_FIRST: &str =
    "ORDER BY (SELECT id FROM @.zscore_runs WHERE check_name = c.name ORDER BY id DESC LIMIT 1) NULLS FIRST, name";

/// `zscore_run_checks(names, as_of)`
pub fn run_checks<'call>(call: &'call Call) -> ResultSet<'call> {
    let (names, as_of) = read_arguments(call);
    let mut result = ResultSet::new(call, &[TEXTOID, TEXTOID, INT8OID, INT8OID, TEXTOID]);
    Tables::with(|tables| {
        for name in tables.lock(names.as_deref()) {
            let (status, outcome) = in_own_memory(call, || run_and_announce(call, tables, &name, as_of));
            result.push([&name, &status, &outcome.points, &outcome.new_incidents, &outcome.remark]);
        }
    });
    result
}

/// `CALL zscore_run(names, as_of)`
pub fn run_and_commit(call: &Call) {
    let (names, as_of) = read_arguments(call);
    let list = || Tables::with(|tables| tables.select_names(LONGEST_WAITING_FIRST, names.as_deref()));
    let run_if_still_saved = |tables: &Tables, name: &str| {
        let mut is_saved = false;
        tables.query("SELECT FROM @.zscore_checks WHERE name = $1 FOR UPDATE", &parameters![name], |_| is_saved = true);
        if is_saved {
            run_and_announce(call, tables, name, as_of);
        }
    };
    let step = |name: &str| in_own_memory(call, || Tables::with(|tables| run_if_still_saved(tables, name)));
    if !transaction::commit_each(call, list, step) {
        Report::new(Code::ERRCODE_INVALID_TRANSACTION_TERMINATION, "zscore_run cannot commit here")
            .hint("Send the CALL on its own, outside a transaction block. Or use SELECT * FROM zscore_run_checks().")
            .raise();
    }
}

fn read_arguments(call: &Call) -> (Option<Vec<String>>, i64) {
    let arguments = Arguments::of_call(call);
    (arguments.list("names", MAX_NAMES), checked_instant("as_of", arguments.required::<Timestamptz>("as_of").0))
}

fn in_own_memory<T>(call: &Call, work: impl FnOnce() -> T) -> T {
    OwnedMemory::new(call.result_memory(), c"zscore check").get().enter(work)
}

/// The check must be locked. Returns its status, and an outcome whose remark is the run's message.
fn run_and_announce(call: &Call, tables: &Tables, name: &str, as_of: i64) -> (&'static str, RunOutcome) {
    status::announcing_change(tables, name, || run_and_log(call, tables, name, as_of))
}

fn run_and_log(call: &Call, tables: &Tables, name: &str, as_of: i64) -> (&'static str, RunOutcome) {
    // Whatever writes keeps its own locks, so these are only those on the source.
    let run_and_unlock = || locks::released_after(|| run_check(call, tables, name, as_of), || false);
    let (status, mut outcome) = match guard::in_subtransaction(|| settings::with_bounded_lock_waits(run_and_unlock)) {
        Ok(outcome) => match alerts::summary(tables, name) {
            None => {
                let past = (outcome.new_incidents > 0).then(|| "the new incidents are already over".into());
                ("ok", RunOutcome { remark: outcome.remark.or(past), ..outcome })
            }
            Some(summary) => {
                let remark = outcome.remark.map(|remark| format!("; {remark}")).unwrap_or_default();
                ("alert", RunOutcome { remark: Some(summary + &remark), ..outcome })
            }
        },
        Err(error) => {
            Report::new(Code::ERRCODE_WARNING, format!("check \"{name}\" failed: {error}")).warning();
            ("error", RunOutcome { remark: Some(error), ..RunOutcome::default() })
        }
    };
    outcome.remark = outcome.remark.as_deref().map(text::readable);
    let mut parameters =
        parameters![name, Timestamptz(as_of), status, outcome.points, outcome.new_incidents, outcome.remark.clone()];
    for count in [outcome.series, outcome.warming_up] {
        parameters.bind((status != "error").then_some(count));
    }
    tables.execute(LOG, &parameters);
    (status, outcome)
}
