//! Reads and writes `zscore_points`.

use std::collections::BTreeMap;
use std::ffi::CStr;

use pgrx::pg_sys::{FLOAT8OID, INT8OID, Oid, TEXTOID, TIMESTAMPTZOID};

use super::format::{stored_instant, unusable};
use super::heap::Allowance;
use super::keys::Spellings;
use super::subject::{Measurement, SeriesId};
use super::tables::Tables;
use crate::monitor::detect::Verdict;
use crate::monitor::extract::MAX_POINTS;
use crate::pg::budget;
use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::query::{Row, parameters};
use crate::pg::staged::Staged;
use crate::pg::time::Timestamptz;
use crate::source::read_key;

/// A series is held whole while it is judged. No history that the options allow is this long.
const MAX_SERIES_POINTS: usize = 2_000_000;

/// Those of `zscore_points`, with JSON as text.
const STAGED_COLUMNS: [(&CStr, Oid); 14] = [
    (c"group_key", TEXTOID),
    (c"metric", TEXTOID),
    (c"column_name", TEXTOID),
    (c"ts", TIMESTAMPTZOID),
    (c"value", FLOAT8OID),
    (c"n", INT8OID),
    (c"sample", INT8OID),
    (c"counts", TEXTOID),
    (c"expected", FLOAT8OID),
    (c"low", FLOAT8OID),
    (c"high", FLOAT8OID),
    (c"score", FLOAT8OID),
    (c"status", TEXTOID),
    (c"reason", TEXTOID),
];

/// In this and the next, `$2` gives the spelling of each group key that has another.
const INSERT: &str = "
    INSERT INTO @.zscore_points (check_name, group_key, metric, column_name, ts, value, n, sample, counts,
                                 expected, low, high, score, status, reason)
    SELECT $1, coalesce($2::jsonb ->> group_key, group_key)::jsonb, metric, column_name, ts, value, n, sample,
           counts::jsonb, expected, low, high, score, status, reason
    FROM staged";

/// The stored points from `$3`, and from `$4` on the new ones.
const READ: &str = "
    SELECT group_key::text COLLATE \"C\", metric COLLATE \"C\", column_name COLLATE \"C\", ts, value, n, sample,
           counts::text
    FROM @.zscore_points WHERE check_name = $1 AND ts >= $3 AND ts < $4 AND n > 0
    UNION ALL
    SELECT coalesce($2::jsonb ->> group_key, group_key), metric, column_name, ts, value, n, sample, counts
    FROM staged WHERE ts >= $4
    ORDER BY 1, 2, 3, 4";

/// The stored points that hold a column's values, in the series of the staged ones.
const WITH_VALUES: &str = "
    check_name = $1 AND counts IS NOT NULL
    AND (group_key, metric, column_name) IN (SELECT group_key::jsonb, metric, column_name FROM staged)";

/// Points on their way to the table. They cannot be written while a query is running, which may be a parallel one.
pub struct PointSpool<'m> {
    rows: Staged<'m>,
    count: i64,
}

impl<'m> PointSpool<'m> {
    pub fn new(memory: Memory<'m>) -> Self {
        Self { rows: Staged::new(memory, &STAGED_COLUMNS, budget::for_points()), count: 0 }
    }

    pub fn push(&mut self, series: &SeriesId, point: &Measurement, verdict: Option<&Verdict>) {
        self.count += 1;
        if self.count > MAX_POINTS {
            Report::new(
                Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                format!("too many buckets: the groups come to over {MAX_POINTS} points"),
            )
            .hint("Use a wider bucket or fewer groups.")
            .raise();
        }
        let counts = (!point.counts.is_empty()).then(|| {
            let counts: BTreeMap<_, _> = point.counts.iter().map(|(value, rows)| (value, rows)).collect();
            serde_json::to_string(&counts).expect("text keys only")
        });
        let [expected, low, high] = verdict.map_or([None; 3], Verdict::band);
        self.rows.push([
            &series.group_key,
            &series.metric,
            &series.column,
            &Timestamptz(point.time),
            &point.value,
            &(point.rows as i64),
            &(point.sample as i64),
            &counts,
            &expected,
            &low,
            &high,
            &verdict.and_then(|verdict| verdict.score),
            &verdict.map(|verdict| verdict.status.name()),
            &verdict.and_then(|verdict| verdict.reason),
        ]);
    }
}

/// What a run has read from the source, and not yet stored.
pub struct NewPoints<'m> {
    pub spool: PointSpool<'m>,
    pub spellings: Spellings,
    /// From this time on, they stand in for the stored points.
    pub from: i64,
}

/// The stored points of one check.
pub struct PointStore<'a> {
    pub tables: &'a Tables,
    pub check: &'a str,
}

impl PointStore<'_> {
    /// Replaces the points from `from` on. `spellings` maps a group key to the one that stands for it.
    pub fn replace(&self, from: i64, spool: PointSpool, spellings: &Spellings) {
        let sql = "DELETE FROM @.zscore_points WHERE check_name = $1 AND ts >= $2";
        self.tables.execute(sql, &parameters![self.check, Timestamptz(from)]);
        self.tables.query_on(Some(&spool.rows), INSERT, &parameters![self.check, as_json(spellings)], |_| {});
    }

    pub fn delete_before(&self, time: i64) {
        let sql = "DELETE FROM @.zscore_points WHERE check_name = $1 AND ts < $2";
        self.tables.execute(sql, &parameters![self.check, Timestamptz(time)]);
    }

    pub fn delete_all(&self) {
        self.tables.execute("DELETE FROM @.zscore_points WHERE check_name = $1", &parameters![self.check]);
    }

    pub fn delete_groups(&self, keys: Vec<String>) {
        let sql = "DELETE FROM @.zscore_points WHERE check_name = $1 AND group_key::text IN (SELECT unnest($2))";
        self.tables.execute(sql, &parameters![self.check, keys]);
    }

    /// Takes the values out of the points of each series that has one in `series`.
    pub fn erase_values(&self, series: PointSpool) {
        self.change_values("UPDATE @.zscore_points SET counts = NULL", series);
    }

    /// Deletes the points that hold values, in each series that has one in `series`.
    pub fn delete_values(&self, series: PointSpool) {
        self.change_values("DELETE FROM @.zscore_points", series);
    }

    fn change_values(&self, command: &str, series: PointSpool) {
        if series.count > 0 {
            let sql = format!("{command} WHERE {WITH_VALUES}");
            self.tables.query_on(Some(&series.rows), &sql, &parameters![self.check], |_| {});
        }
    }

    /// The rows behind the points from `from` to `last`, added over all series.
    pub fn rows_between(&self, from: i64, last: i64) -> f64 {
        let sql = "SELECT sum(n)::float8 FROM @.zscore_points WHERE check_name = $1 AND ts BETWEEN $2 AND $3";
        let mut rows = 0.0;
        let parameters = parameters![self.check, Timestamptz(from), Timestamptz(last)];
        self.tables.query(sql, &parameters, |row| rows = row.or_default(0));
        rows
    }

    /// The start of the last bucket that had rows.
    pub fn last_filled(&self) -> Option<i64> {
        let sql = "SELECT ts FROM @.zscore_points WHERE check_name = $1 AND n > 0 ORDER BY ts DESC LIMIT 1";
        let mut last = None;
        self.tables.query(sql, &parameters![self.check], |row| last = row.get(0));
        last.map(|time| stored_instant("ts of a point", time))
    }

    /// Visits each series with its buckets that had rows.
    pub fn read(&self, from: i64, new: &NewPoints, mut visit: impl FnMut(&SeriesId, &mut [Measurement])) {
        let mut current: Option<SeriesId> = None;
        let mut points = Vec::new();
        let mut allowance = Allowance::for_counted_values();
        let parameters = parameters![self.check, as_json(&new.spellings), Timestamptz(from), Timestamptz(new.from)];
        self.tables.query_on(Some(&new.spool.rows), READ, &parameters, |row| {
            let series = SeriesId {
                group_key: read_key(row, 0).unwrap_or_default(),
                metric: row.or_default(1),
                column: row.get(2),
                category: None,
            };
            if let Some(finished) = current.replace(series).filter(|finished| Some(finished) != current.as_ref()) {
                visit(&finished, &mut points);
                points.clear();
                allowance = Allowance::for_counted_values();
            }
            if points.len() == MAX_SERIES_POINTS {
                Report::new(
                    Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                    format!("too many buckets: a series has over {MAX_SERIES_POINTS} points to judge"),
                )
                .hint("Run the check with an earlier as_of first, or use a wider bucket.")
                .raise();
            }
            let point = measurement(row);
            point.counts.iter().for_each(|(value, _)| allowance.take(value));
            points.push(point);
        });
        if let Some(last) = current {
            visit(&last, &mut points);
        }
    }
}

fn as_json(spellings: &Spellings) -> String {
    serde_json::to_string(spellings).expect("text keys only")
}

/// `row` is from [`READ`], whose condition leaves only real times.
fn measurement(row: Row) -> Measurement {
    let counts = row.get::<String>(7).map_or_else(Vec::new, |counts| {
        let counts: BTreeMap<String, u64> = serde_json::from_str(&counts)
            .unwrap_or_else(|_| unusable("counts of a point must map values to numbers of rows".into()).raise());
        counts.into_iter().collect()
    });
    Measurement {
        time: row.or_default::<Timestamptz>(3).0,
        value: row.get(4),
        rows: row.or_default::<i64>(5) as u64,
        sample: row.or_default::<i64>(6).max(0) as u64,
        counts,
    }
}
