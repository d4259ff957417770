//! Reads and writes `zscore_points`.

use std::collections::HashMap;

use bytemuck::{cast_slice, cast_slice_mut};
use serde_json::json;

use super::format::{stored_instant, unusable};
use super::heap::Allowance;
use super::subject::{Measurement, SeriesId};
use super::tables::Tables;
use crate::monitor::detect::TOO_MANY_VALUES;
use crate::monitor::detect::Verdict;
use crate::monitor::extract::MAX_POINTS;
use crate::pg::budget;
use crate::pg::error::{Code, Report};
use crate::pg::memory::{Memory, Scratch};
use crate::pg::query::{Row, parameters};
use crate::pg::time::Timestamptz;
use crate::source::read_key;
use crate::spill::tape::{Readers, Tape, TapeReader};

/// How much JSON one statement inserts.
const BATCH_BYTES: usize = 256 << 10;
/// A series is held whole while it is judged. No history that the options allow is this long.
const MAX_SERIES_POINTS: usize = 2_000_000;

/// `$3` gives the spelling of each group key that has another, and nothing before `$4` is inserted.
/// The time comes in two parts, because an interval is multiplied as a float.
const INSERT: &str = "
    INSERT INTO @.zscore_points (check_name, group_key, metric, column_name, ts, value, n, sample, counts,
                                 expected, low, high, score, status, reason)
    SELECT $1, coalesce($3::jsonb ->> k, k)::jsonb, m, c, ts, v, n, s, counts, e, l, h, z, status, reason
    FROM json_to_recordset($2::json) AS p(k text, m text, c text, seconds bigint, micros int, v float8, n bigint,
             s bigint, counts jsonb, e float8, l float8, h float8, z float8, status text, reason text),
         LATERAL (SELECT timestamptz '2000-01-01 00:00+00' + seconds * interval '1 second'
                         + micros * interval '1 microsecond') AS t(ts)
    WHERE ts >= $4";

const READ: &str = "
    SELECT group_key::text COLLATE \"C\", metric COLLATE \"C\", column_name COLLATE \"C\", ts, value, n, sample,
           counts::text
    FROM @.zscore_points WHERE check_name = $1 AND ts >= $2 AND ts < $3 AND n > 0 ORDER BY 1, 2, 3, 4";

/// Points on their way to the table. They cannot be written while a query is running, which may be a parallel one.
pub struct PointSpool<'m> {
    memory: Memory<'m>,
    batches: Tape<'m>,
    batch: String,
    count: i64,
}

impl<'m> PointSpool<'m> {
    pub fn new(memory: Memory<'m>) -> Self {
        let batches = Tape::new(memory, budget::for_points(), Readers::ThisProcess);
        Self { memory, batches, batch: String::new(), count: 0 }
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
        let [e, l, h] = verdict.map_or([None; 3], Verdict::band).map(number);
        let row = InsertedPoint {
            k: &series.group_key,
            m: &series.metric,
            c: series.column.as_deref(),
            seconds: point.time.div_euclid(1_000_000),
            micros: point.time.rem_euclid(1_000_000),
            v: number(point.value),
            n: point.rows,
            s: point.sample,
            counts: (!point.counts.is_empty()).then(|| point.counts.iter().map(|(value, n)| (&**value, *n)).collect()),
            e,
            l,
            h,
            z: number(verdict.and_then(|verdict| verdict.score)),
            status: verdict.map(|verdict| verdict.status.name()),
            reason: verdict.and_then(|verdict| verdict.reason),
        };
        self.batch.push(if self.batch.is_empty() { '[' } else { ',' });
        self.batch += &serde_json::to_string(&row).expect("text keys only");
        if self.batch.len() > BATCH_BYTES {
            self.end_batch();
        }
    }

    fn end_batch(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        self.batch.push(']');
        let mut words = vec![0; self.batch.len().div_ceil(size_of::<u64>())];
        cast_slice_mut(&mut words)[..self.batch.len()].copy_from_slice(self.batch.as_bytes());
        self.batches.push(self.batch.len() as u64);
        self.batches.extend(&words);
        self.batch.clear();
    }
}

/// The fields of [`INSERT`]. Their names are short because each point repeats them.
#[derive(serde::Serialize)]
struct InsertedPoint<'a> {
    k: &'a str,
    m: &'a str,
    c: Option<&'a str>,
    seconds: i64,
    micros: i64,
    v: serde_json::Value,
    n: u64,
    s: u64,
    counts: Option<HashMap<&'a str, u64>>,
    e: serde_json::Value,
    l: serde_json::Value,
    h: serde_json::Value,
    z: serde_json::Value,
    status: Option<&'a str>,
    reason: Option<&'a str>,
}

/// JSON has no NaN or Infinity, so they go as text.
fn number(x: Option<f64>) -> serde_json::Value {
    match x {
        Some(x) if !x.is_finite() => x.to_string().into(),
        _ => json!(x),
    }
}

/// The stored points of one check.
pub struct PointStore<'a> {
    pub tables: &'a Tables,
    pub check: &'a str,
}

impl PointStore<'_> {
    /// Replaces the points from `from` on. `spellings` maps a group key to the one that stands for it.
    pub fn replace(&self, from: i64, mut spool: PointSpool, spellings: &HashMap<String, String>) {
        let sql = "DELETE FROM @.zscore_points WHERE check_name = $1 AND ts >= $2";
        self.tables.execute(sql, &parameters![self.check, Timestamptz(from)]);
        spool.end_batch();
        let spellings = serde_json::to_string(spellings).expect("text keys only");
        let scratch = Scratch::new(spool.memory);
        let mut reader = TapeReader::new(spool.memory);
        while !reader.is_at_end(&spool.batches) {
            let length = reader.read::<u64>(&spool.batches) as usize;
            let bytes = &cast_slice(reader.take(&spool.batches, length.div_ceil(size_of::<u64>())))[..length];
            let batch = str::from_utf8(bytes).expect("the text that was written");
            scratch.run(|| self.tables.execute(INSERT, &parameters![self.check, batch, &spellings, Timestamptz(from)]));
        }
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

    /// Erases the values of each column that has had too many to follow. They may be names, addresses or secrets.
    ///
    /// A point that has a number of values and no counts shows that this was done before, so it goes on being done.
    pub fn forget_identifiers(&self) {
        let sql = "
            UPDATE @.zscore_points SET counts = NULL
            WHERE check_name = $1 AND metric = 'values' AND counts IS NOT NULL AND (group_key, column_name) IN (
                SELECT DISTINCT group_key, column_name FROM @.zscore_points
                WHERE check_name = $1 AND metric = 'values' AND value > 0 AND (counts IS NULL OR reason = $2))";
        self.tables.execute(sql, &parameters![self.check, TOO_MANY_VALUES]);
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
    pub fn read(&self, from: i64, until: i64, mut visit: impl FnMut(&SeriesId, &[Measurement])) {
        let mut current: Option<SeriesId> = None;
        let mut points = Vec::new();
        let mut allowance = Allowance::for_counted_values();
        self.tables.query(READ, &parameters![self.check, Timestamptz(from), Timestamptz(until)], |row| {
            let series = SeriesId {
                group_key: read_key(row, 0).unwrap_or_default(),
                metric: row.or_default(1),
                column: row.get(2),
                category: None,
            };
            if let Some(finished) = current.replace(series).filter(|finished| Some(finished) != current.as_ref()) {
                visit(&finished, &points);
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
            visit(&last, &points);
        }
    }
}

/// `row` is from [`READ`], whose condition leaves only real times.
fn measurement(row: Row) -> Measurement {
    let counts = row.get::<String>(7).map_or_else(Vec::new, |counts| {
        let counts: std::collections::BTreeMap<String, u64> = serde_json::from_str(&counts)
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
