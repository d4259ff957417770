//! Raising an alert, and answering one.

use super::format::Format;
use super::tables::Tables;
use crate::monitor::calendar;
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::query::parameters;
use crate::pg::text;
use crate::pg::time::Timestamptz;

/// How many problems of each kind an alert spells out.
const LISTED: i64 = 20;

const OPEN: &str = "
    SELECT count(*) OVER (), id, check_name, nullif(group_key, '{}')::text, started_at, value, low, high
    FROM @.zscore_incidents WHERE state = 'open' AND check_name = coalesce($1, check_name) ORDER BY id LIMIT $2";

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
const LOCK_CHECK: &str =
    "SELECT FROM @.zscore_checks WHERE name = (SELECT check_name FROM @.zscore_incidents WHERE id = $1) FOR UPDATE";

/// `zscore_assert_checks(max_age)`
pub fn assert_checks(call: &Call) {
    let max_age = Arguments::of_call(call).get("max_age");
    max_age.map(|max_age| calendar::before(0, "max_age", max_age));
    let problems = Tables::with_at_least(Format::One, |tables| {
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

/// `zscore_dismiss(incident_id)`
pub fn dismiss(call: &Call) {
    answer(call, "dismissed")
}

/// `zscore_accept(incident_id)`
pub fn accept(call: &Call) {
    answer(call, "accepted")
}

/// A line for each open incident of one check or of all, and one more if there are over `most`.
pub fn open_incidents(tables: &Tables, check: Option<&str>, most: i64) -> Vec<String> {
    let mut lines = Vec::new();
    let mut count = 0;
    tables.query(OPEN, &parameters![check, most], |row| {
        let id: i64 = row.or_default(1);
        let name: String = row.or_default(2);
        let group = row.get::<String>(3).map(|key| format!(" for {key}")).unwrap_or_default();
        let time: Timestamptz = row.or_default(4);
        let value = text::float(row.get(5).unwrap_or(f64::NAN));
        let expected = row.get(6).zip(row.get(7)).map_or("a finite number".into(), |(low, high)| {
            format!("{} to {}", text::rounded(low), text::rounded(high))
        });
        lines.push(format!("check \"{name}\"{group} was {value} at {time}, expected {expected} (incident {id})"));
        count = row.or_default(0);
    });
    lines.extend((count > most).then(|| format!("and {} more open", count - most)));
    lines
}

fn answer(call: &Call, state: &str) {
    let id: i64 = Arguments::of_call(call).required("incident_id");
    let parameters = parameters![id, state];
    Tables::with_at_least(Format::One, |tables| {
        let mut is_found = false;
        tables.execute(LOCK_CHECK, &parameters);
        tables.query(
            "UPDATE @.zscore_incidents SET state = $2 WHERE id = $1 AND state <> 'retracted' RETURNING id",
            &parameters,
            |_| is_found = true,
        );
        if !is_found {
            Report::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("incident {id} does not exist, or has been retracted"))
                .hint("zscore_incidents lists them.")
                .raise();
        }
    });
}
