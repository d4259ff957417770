//! Raising an alert, and answering one.

use super::access::Access;
use super::format::Format;
use super::status;
use super::tables::Tables;
use crate::monitor::calendar;
use crate::monitor::policy::is_breach;
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::query::{Row, parameters};
use crate::pg::time::Timestamptz;
use crate::pg::{text, trust};

/// How many problems of each kind an alert spells out.
const LISTED: i64 = 20;

/// The metrics whose values are whole numbers.
const COUNTS: [&str; 3] = ["count", "distinct_count", "duplicates"];
/// Those that report an event, and have no value to compare with a band.
const EVENTS: [&str; 3] = ["columns", "new_value", "missing_value"];

const UNHEALTHY: &str = "
    SELECT CASE WHEN r.status = 'error' THEN format('check \"%s\" failed: %s', c.name, r.message)
                WHEN r.ran_at IS NULL THEN format('check \"%s\" has never run', c.name)
                ELSE format('check \"%s\" has not run since %s', c.name, date_trunc('second', r.ran_at)) END
    FROM @.zscore_checks c
    LEFT JOIN LATERAL (SELECT * FROM @.zscore_runs WHERE check_name = c.name ORDER BY id DESC LIMIT 1) r ON true
    WHERE r.status = 'error' OR coalesce(r.ran_at, '-infinity') < clock_timestamp() - $1
    UNION ALL
    SELECT 'no check has been added' WHERE $1 IS NOT NULL AND NOT EXISTS (TABLE @.zscore_checks)
    ORDER BY 1 LIMIT $2";

/// Keeps a run that is under way from overwriting the answer to incident `$1`.
const LOCK_CHECK: &str = "SELECT name FROM @.zscore_checks WHERE name = (SELECT check_name FROM @.zscore_incidents WHERE id = $1) FOR UPDATE";

const SIGNATURE: &str = ", answered_by = pg_get_userbyid($3), answered_at = now(), note = $4";

/// `zscore_assert_checks(max_age)`
pub fn assert_checks(call: &Call) {
    let max_age = Arguments::of_call(call).get("max_age");
    max_age.map(|max_age| calendar::before(0, "max_age", max_age));
    let problems = Tables::with_access(Access::Read, Format::One, |tables| {
        let mut problems = open_incidents(tables, None, LISTED);
        tables.query(UNHEALTHY, &parameters![max_age, LISTED], |row| problems.push(row.or_default(0)));
        problems
    });
    let Some((first, others)) = problems.split_first() else { return };
    let report = Report::new(Code::ERRCODE_CHECK_VIOLATION, first).hint(
        "Answer an incident with zscore_dismiss(id) or zscore_accept(id). \
             A failed check passes again once it has run.",
    );
    if others.is_empty() { report } else { report.detail(others.join("\n")) }.raise()
}

/// `zscore_dismiss(incident_id, note)`
pub fn dismiss(call: &Call) {
    answer(call, "dismissed")
}

/// `zscore_accept(incident_id, note)`
pub fn accept(call: &Call) {
    answer(call, "accepted")
}

/// Describes the oldest open incident of a check, if it has any.
pub fn summary(tables: &Tables, check: &str) -> Option<String> {
    Some(open_incidents(tables, Some(check), 1).join(", ")).filter(|summary| !summary.is_empty())
}

/// A line for each open incident of one check or of all, and one more if there are over `most`.
fn open_incidents(tables: &Tables, check: Option<&str>, most: i64) -> Vec<String> {
    let subject = match tables.format {
        Format::One => "NULL::text, NULL::text, NULL::text, NULL::text",
        Format::Two => "metric, column_name, category, detail",
    };
    let sql = format!(
        "SELECT count(*) OVER (), id, check_name, nullif(group_key, '{{}}')::text, started_at, value, low, high, reason,
                {subject}
         FROM @.zscore_incidents WHERE state = 'open' AND (check_name = $1 OR $1 IS NULL) ORDER BY id LIMIT $2"
    );
    let mut lines = Vec::new();
    let mut count = 0;
    tables.query(&sql, &parameters![check, most], |row| {
        lines.push(describe(row));
        count = row.or_default(0);
    });
    lines.extend((count > most).then(|| format!("and {} more open", count - most)));
    lines
}

/// `row` is one of [`open_incidents`].
fn describe(row: Row) -> String {
    let id: i64 = row.or_default(1);
    let name: String = row.or_default(2);
    let time: Timestamptz = row.or_default(4);
    let metric: String = row.or_default(9);
    let phrase = |index, before: &str, after: &str| {
        row.get::<String>(index).map(|words| format!("{before}{words}{after}")).unwrap_or_default()
    };
    let subject = [phrase(9, ": ", ""), phrase(10, " of ", ""), phrase(11, " '", "'"), phrase(3, " for ", "")].concat();
    let is_count = COUNTS.contains(&metric.as_str());
    let value = row.get(5).filter(|_| !EVENTS.contains(&metric.as_str()));
    let value = value.map(|value| if is_count { whole(value) } else { text::float(value) });
    // A limit cuts the band short, so that it would not say what is wrong.
    let is_beyond_limit = row.get::<String>(8).is_some_and(|reason| is_breach(&reason));
    let band = row.get(6).zip(row.get(7)).filter(|_| !is_beyond_limit);
    let reason = phrase(8, ": ", "");
    let finding = match (value, band) {
        (Some(value), Some(band)) => format!("was {value} at {time}, expected {}", expectation(band, is_count)),
        (Some(value), None) => format!("was {value} at {time}{reason}"),
        (None, _) => format!("at {time}{reason}"),
    };
    format!("check \"{name}\"{subject} {finding}{} (incident {id})", phrase(12, ", ", ""))
}

fn expectation((low, high): (f64, f64), is_count: bool) -> String {
    let (low, high) = if is_count {
        // Rounding inwards leaves just the counts that would have passed.
        (whole(low.ceil().min(high.floor()).max(0.0)), whole(high.floor()))
    } else {
        (text::rounded(low), text::rounded(high))
    };
    format!("{low} to {high}")
}

fn whole(count: f64) -> String {
    if count.is_finite() { format!("{count:.0}") } else { text::float(count) }
}

fn answer(call: &Call, state: &str) {
    let arguments = Arguments::of_call(call);
    let id: i64 = arguments.required("incident_id");
    let note: Option<String> = arguments.get("note");
    let parameters = parameters![id, state, trust::current_role(), note.as_ref()];
    let oldest = if note.is_some() { Format::Two } else { Format::One };
    Tables::with_access(Access::Answer, oldest, |tables| {
        let mut check = String::new();
        tables.query(LOCK_CHECK, &parameters, |row| check = row.or_default(0));
        let signature = if tables.format == Format::One { "" } else { SIGNATURE };
        let sql = format!(
            "UPDATE @.zscore_incidents SET state = $2{signature} WHERE id = $1 AND state <> 'retracted' RETURNING id"
        );
        let mut is_found = false;
        status::announcing_change(tables, &check, || tables.query(&sql, &parameters, |_| is_found = true));
        if !is_found {
            Report::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("incident {id} does not exist, or has been retracted"))
                .hint("zscore_incidents lists them.")
                .raise();
        }
    });
}
