//! A check's status: reporting it, and announcing its changes.

use pgrx::pg_sys::{INT8OID, TEXTOID, TIMESTAMPTZOID};

use super::access::Access;
use super::alerts;
use super::format::Format;
use super::tables::Tables;
use crate::pg::call::Call;
use crate::pg::query::{Parameters, parameters};
use crate::pg::record::ResultSet;
use crate::pg::text;
use crate::pg::time::Timestamptz;

/// Each check `c`, with its last run `r` and its status `s`.
const CHECKS: &str = "
    @.zscore_checks c
    LEFT JOIN LATERAL (SELECT * FROM @.zscore_runs WHERE check_name = c.name ORDER BY id DESC LIMIT 1) r ON true
    CROSS JOIN LATERAL (
        SELECT count(*) AS open_incidents,
               CASE WHEN r.status = 'error' THEN 'error' WHEN count(*) > 0 THEN 'alert'
                    WHEN r.status IS NULL THEN 'pending' ELSE 'ok' END AS status
        FROM @.zscore_incidents WHERE check_name = c.name AND state = 'open'
    ) s";

/// A run that failed, or that had nothing new to judge, has counted no series.
const LAST_COUNTS: &str = "
    LEFT JOIN LATERAL (
        SELECT series, warming_up FROM @.zscore_runs WHERE check_name = c.name AND series > 0 ORDER BY id DESC LIMIT 1
    ) counted ON true";

/// The payload is open to every role that listens, so it holds none of the data.
const NOTIFY: &str =
    "SELECT pg_notify('zscore_status', json_build_object('schema', $1, 'check', $2, 'status', $3)::text)";

/// `zscore_status()`
pub fn status<'call>(call: &'call Call) -> ResultSet<'call> {
    let mut result = ResultSet::new(call, &[TEXTOID, TEXTOID, TIMESTAMPTZOID, INT8OID, INT8OID, INT8OID, TEXTOID]);
    Tables::with_access(Access::Read, Format::One, |tables| {
        let (counts, join) = match tables.format {
            Format::One => ("NULL::bigint, NULL::bigint", ""),
            Format::Two => {
                ("coalesce(counted.series, r.series), coalesce(counted.warming_up, r.warming_up)", LAST_COUNTS)
            }
        };
        // The message of an alert describes an incident, which may have been answered since.
        let sql = format!(
            "SELECT c.name, s.status, r.ran_at, s.open_incidents, {counts}, CASE WHEN r.status <> 'alert' THEN r.message END
             FROM {CHECKS} {join} ORDER BY c.name"
        );
        tables.query(&sql, &Parameters::default(), |row| {
            let [name, status] = [0, 1].map(|index| row.or_default::<String>(index));
            let [open_incidents, series, warming_up] = [3, 4, 5].map(|index| row.get::<i64>(index));
            let message = if status == "alert" { alerts::summary(tables, &name) } else { row.get(6) };
            let message = message.as_deref().map(text::readable);
            result.push([&name, &status, &row.get::<Timestamptz>(2), &open_incidents, &series, &warming_up, &message]);
        });
    });
    result
}

/// Runs `work`, and notifies listeners if that changed the status of a check. The check must be locked.
pub fn announcing_change<T>(tables: &Tables, check: &str, work: impl FnOnce() -> T) -> T {
    let before = status_of(tables, check);
    let result = work();
    if let Some((before, after)) = before.zip(status_of(tables, check))
        && before != after
    {
        tables.execute(NOTIFY, &parameters![&tables.schema, check, after]);
    }
    result
}

/// `None` if there is no such check.
fn status_of(tables: &Tables, check: &str) -> Option<String> {
    let mut status = None;
    tables.query(&format!("SELECT s.status FROM {CHECKS} WHERE c.name = $1"), &parameters![check], |row| {
        status = row.get(0)
    });
    status
}
