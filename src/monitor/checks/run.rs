//! `zscore_run_checks`.

use pgrx::pg_sys::{Datum, INT8OID, TEXTOID};

use super::alerts;
use super::definitions::Check;
use super::incidents::IncidentLog;
use super::review::Review;
use super::tables::Tables;
use crate::monitor::calendar::checked_instant;
use crate::pg::arguments::Arguments;
use crate::pg::call::{Call, sql_functions};
use crate::pg::error::{Code, Report};
use crate::pg::memory::OwnedMemory;
use crate::pg::query::Parameters;
use crate::pg::record::ResultSet;
use crate::pg::{options, subtransaction, text, time_zone};

const MAX_NAMES: usize = 10_000;

const LOG: &str = "
    WITH expired AS (DELETE FROM @.zscore_runs WHERE check_name = $1 AND as_of < $2 - interval '90 days')
    INSERT INTO @.zscore_runs (check_name, as_of, status, points, new_incidents, message)
    VALUES ($1, $2, $3, $4, $5, $6)";

#[derive(Default)]
struct Outcome {
    points: i64,
    new_incidents: i64,
    remark: Option<String>,
}

sql_functions!(
    /// `zscore_run_checks(names, as_of)`
    fn zscore_run_checks(call: Call) -> Option<Datum> {
        let mut arguments = Arguments::new(call);
        let names = arguments.texts("names", MAX_NAMES);
        let as_of = checked_instant("as_of", options::required("as_of", arguments.integer()));
        let result = ResultSet::new(call, [TEXTOID, TEXTOID, INT8OID, INT8OID, TEXTOID]);
        Tables::with(|tables| {
            for name in tables.lock(names.as_deref()) {
                let memory = OwnedMemory::new(call.result_memory(), c"zscore check");
                // SAFETY: the fields have the types that the result was made with.
                memory.get().enter(|| unsafe { result.push(run_and_log(call, tables, &name, as_of)) });
            }
        });
        None
    }
);

fn run_and_log(call: Call, tables: &Tables, name: &str, as_of: i64) -> [Option<Datum>; 5] {
    let (status, outcome) = match subtransaction::attempt(|| run(call, tables, name, as_of)) {
        Ok(outcome) => match alerts::open_incidents(tables, Some(name), 1).join(", ") {
            open if open.is_empty() => ("ok", outcome),
            open => ("alert", Outcome { remark: Some(open), ..outcome }),
        },
        Err(error) => {
            Report::new(Code::ERRCODE_WARNING, format!("check \"{name}\" failed: {error}")).warning();
            ("error", Outcome { remark: Some(error), ..Outcome::default() })
        }
    };
    let (mut parameters, message) = (Parameters::default(), outcome.remark.as_deref().map(text::datum));
    parameters.text(name);
    parameters.instant(as_of);
    parameters.text(status);
    parameters.integer(outcome.points);
    parameters.integer(outcome.new_incidents);
    parameters.bind(TEXTOID, message);
    tables.execute(LOG, &parameters);
    [
        Some(text::datum(name)),
        Some(text::datum(status)),
        Some(outcome.points.into()),
        Some(outcome.new_incidents.into()),
        message,
    ]
}

fn run(call: Call, tables: &Tables, name: &str, as_of: i64) -> Outcome {
    let (mut parameters, mut saved, memory) = (Parameters::default(), Vec::new(), call.result_memory());
    parameters.text(name);
    let sql = format!(
        "SELECT revision, watched_from, judged_until, judged_until > clock_timestamp(), {}
         FROM @.zscore_checks WHERE name = $1",
        Check::COLUMNS
    );
    tables.query(&sql, &parameters, |row| saved = row.copy_to(memory));
    let mut saved = Arguments::from(saved);
    let (revision, watched_from, judged_until) =
        (saved.integer().unwrap_or_default(), saved.integer(), saved.integer());
    let is_ahead_of_time = saved.boolean() == Some(true);
    let check = Check::read(call, &mut saved, as_of);

    // What is settled is not judged again, so a runner that waited for a later one has nothing to do.
    if let Some(judged_until) = judged_until.filter(|&judged_until| check.until < judged_until) {
        let remark = format!("already judged up to {}", time_zone::format(judged_until));
        if is_ahead_of_time {
            Report::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, format!("{remark}, which is in the future"))
                .hint("Add the check again to start afresh.")
                .raise();
        }
        return Outcome { remark: Some(remark), ..Outcome::default() };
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
        return Outcome { remark: Some("no rows to judge yet".into()), ..Outcome::default() };
    }
    let new_incidents = review.record(&log);
    parameters.instant(watched_from.unwrap_or(review.record_from));
    parameters.instant(check.until);
    tables.execute("UPDATE @.zscore_checks SET watched_from = $2, judged_until = $3 WHERE name = $1", &parameters);
    let remark = (new_incidents > 0).then(|| "the new incidents are already over".into());
    Outcome { points: review.new_points, new_incidents, remark }
}
