//! Raising an alert, and answering one.

use pgrx::pg_sys::{Datum, INTERVALOID, TEXTOID};

use super::tables::Tables;
use crate::monitor::calendar;
use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::{Fields, void};
use crate::pg::error::{Code, Report};
use crate::pg::query::Parameters;
use crate::pg::{options, text, time_zone};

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

sql_functions!(
    /// `zscore_assert_checks(max_age)`
    fn zscore_assert_checks(call: Call) -> Option<Datum> {
        call.datum(0).map(|max_age| calendar::before(0, "max_age", max_age));
        let problems = Tables::with(|tables| {
            let (mut parameters, mut problems) = (Parameters::default(), open_incidents(tables, None, LISTED));
            parameters.bind(INTERVALOID, call.datum(0));
            parameters.integer(LISTED);
            tables.query(UNHEALTHY, &parameters, |row| problems.push(row.text(0)));
            problems
        });
        let Some((first, others)) = problems.split_first() else { return void() };
        let report = Report::new(Code::ERRCODE_CHECK_VIOLATION, first).hint(
            "Answer an incident with zscore_dismiss(id) or zscore_accept(id). \
             A failed check passes again once it has run.",
        );
        if others.is_empty() { report } else { report.detail(others.join("\n")) }.raise()
    }

    /// `zscore_dismiss(incident_id)`
    fn zscore_dismiss(call: Call) -> Option<Datum> {
        answer(call, "dismissed")
    }

    /// `zscore_accept(incident_id)`
    fn zscore_accept(call: Call) -> Option<Datum> {
        answer(call, "accepted")
    }
);

/// A line for each open incident of one check or of all, and one more if there are over `most`.
pub fn open_incidents(tables: &Tables, check: Option<&str>, most: i64) -> Vec<String> {
    let (mut parameters, mut lines, mut count) = (Parameters::default(), Vec::new(), 0);
    parameters.bind(TEXTOID, check.map(text::datum));
    parameters.integer(most);
    tables.query(OPEN, &parameters, |row| {
        let [total, id, time] = [0, 1, 4].map(|index| row.integer(index).unwrap_or_default());
        let group = row.datum(3).map(|_| format!(" for {}", row.text(3))).unwrap_or_default();
        let range = row.float(6).zip(row.float(7));
        let expected = range.map_or("a finite number".into(), |(low, high)| {
            format!("{} to {}", text::rounded(low), text::rounded(high))
        });
        let value = text::float(row.float(5).unwrap_or(f64::NAN));
        lines.push(format!(
            "check \"{}\"{group} was {value} at {}, expected {expected} (incident {id})",
            row.text(2),
            time_zone::format(time)
        ));
        count = total;
    });
    lines.extend((count > most).then(|| format!("and {} more open", count - most)));
    lines
}

fn answer(call: Call, state: &str) -> Option<Datum> {
    let (mut parameters, id) = (Parameters::default(), options::required("incident_id", call.integer(0)));
    parameters.integer(id);
    parameters.text(state);
    Tables::with(|tables| {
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
    void()
}
