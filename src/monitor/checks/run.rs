//! `zscore_run_checks`.

use pgrx::pg_sys::{INT8OID, TEXTOID};

use super::alerts;
use super::definitions::Check;
use super::format::stored_instant;
use super::incidents::IncidentLog;
use super::review::Review;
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
use crate::source::Source;

/// The names are copied to Rust's own heap, which must stay small.
const MAX_NAMES: usize = 10_000;

const LOG: &str = "
    WITH expired AS (DELETE FROM @.zscore_runs WHERE check_name = $1 AND as_of < $2 - interval '90 days')
    INSERT INTO @.zscore_runs (check_name, as_of, status, points, new_incidents, message)
    VALUES ($1, $2, $3, $4, $5, $6)";

#[derive(Default)]
struct RunOutcome {
    points: i64,
    new_incidents: i64,
    remark: Option<String>,
}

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
    let (status, outcome) = match guard::in_subtransaction(|| run(call, tables, name, as_of)) {
        Ok(outcome) => match alerts::open_incidents(tables, Some(name), 1).join(", ") {
            open if open.is_empty() => ("ok", outcome),
            open => ("alert", RunOutcome { remark: Some(open), ..outcome }),
        },
        Err(error) => {
            Report::new(Code::ERRCODE_WARNING, format!("check \"{name}\" failed: {error}")).warning();
            ("error", RunOutcome { remark: Some(error), ..RunOutcome::default() })
        }
    };
    let RunOutcome { points, new_incidents, remark } = outcome;
    let message = remark.as_deref().map(text::readable);
    tables.execute(LOG, &parameters![name, Timestamptz(as_of), status, points, new_incidents, message.as_ref()]);
    result.push([&name, &status, &points, &new_incidents, &message]);
}

fn run(call: &Call, tables: &Tables, name: &str, as_of: i64) -> RunOutcome {
    let memory = OwnedMemory::new(call.result_memory(), c"zscore saved check");
    let mut saved = None;
    let sql = "SELECT judged_until > clock_timestamp() AS is_ahead_of_time, * FROM @.zscore_checks WHERE name = $1";
    tables.query(sql, &parameters![name], |row| saved = Some(Arguments::of_row(row, memory.get())));
    let saved = saved.expect("a locked check");
    let revision = saved.required("revision");
    let [watched_from, judged_until] =
        ["watched_from", "judged_until"].map(|column| saved.get(column).map(|time| stored_instant(column, time)));
    let is_ahead_of_time = saved.get("is_ahead_of_time") == Some(true);
    // The connection's zone may not stand in for the one that was saved.
    saved.required::<String>("time_zone");
    let check = Check::read(Source::named(call, &saved.required::<String>("source")), &saved, as_of);

    // What is settled is not judged again, so a runner that waited for a later one has nothing to do.
    if let Some(judged_until) = judged_until.filter(|&judged_until| check.until < judged_until) {
        let remark = format!("already judged up to {}", Timestamptz(judged_until));
        if is_ahead_of_time {
            Report::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, format!("{remark}, which is in the future"))
                .hint("Add the check again to start afresh.")
                .raise();
        }
        return RunOutcome { remark: Some(remark), ..RunOutcome::default() };
    }

    let mut review = Review::new(&check.watch, check.until, watched_from, judged_until);
    let log = IncidentLog { tables, check: name, revision };
    review.load(&log);
    check.walk(call, &mut review);
    if !review.has_seen_rows {
        if judged_until.is_some() {
            Report::new(Code::ERRCODE_NO_DATA_FOUND, "the source has no rows in the history that the check reads")
                .raise();
        }
        return RunOutcome { remark: Some("no rows to judge yet".into()), ..RunOutcome::default() };
    }
    let new_incidents = review.record(&log);
    let parameters =
        parameters![name, Timestamptz(watched_from.unwrap_or(review.record_from)), Timestamptz(check.until)];
    tables.execute("UPDATE @.zscore_checks SET watched_from = $2, judged_until = $3 WHERE name = $1", &parameters);
    let remark = (new_incidents > 0).then(|| "the new incidents are already over".into());
    RunOutcome { points: review.new_points, new_incidents, remark }
}
