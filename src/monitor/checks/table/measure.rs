//! The one query that measures all of a watch's metrics.

use std::ops::Range;

use super::{MAX_COLUMNS, TableWatch, VALUES, WatchedColumn};
use crate::monitor::checks::subject::{Measurement, SeriesId};
use crate::monitor::metric::Metric;
use crate::pg::array::Array;
use crate::pg::query::{Parameters, Row};
use crate::pg::settings;
use crate::pg::time::{AnyTime, Clock, SECOND};
use crate::pg::types::FromSql;
use crate::source::{ONLY_GROUP, Source, read_key};

/// What is followed of a measure.
const STATISTICS: [Metric; 3] = [Metric::Median, Metric::Min, Metric::Max];
/// A partial aggregate has a column for each aggregate, and a row has room for only so many.
const WITHOUT_PARTIAL_AGGREGATES: [(&std::ffi::CStr, &str); 2] =
    [(c"max_parallel_workers_per_gather", "0"), (c"enable_partitionwise_aggregate", "off")];

/// The aggregates of the columns, which the query returns as arrays.
#[derive(Default)]
struct Aggregates {
    /// For each column, its count of values, and then its [`STATISTICS`] if it is a measure.
    numbers: Vec<String>,
    /// For each column whose values are counted.
    counts: Vec<String>,
}

impl Aggregates {
    fn add(&mut self, source: &Source, watched: &WatchedColumn, x: &str) {
        self.numbers.push(format!("pg_catalog.count({x})"));
        if watched.is_measure {
            let input = watched.column.as_input(x);
            self.numbers.extend(STATISTICS.map(|metric| metric.aggregate_of(source, &watched.column, &input)));
        }
        if let Some(type_name) = watched.counted_as {
            self.counts.push(format!("{}.zscore_value_counts({x}::pg_catalog.{type_name})", source.extension));
        }
    }
}

pub fn measure(watch: &TableWatch, source: &Source, times: Range<i64>, sink: &mut dyn FnMut(&SeriesId, Measurement)) {
    let mut aggregates = Aggregates::default();
    for (index, watched) in watch.columns.iter().enumerate() {
        aggregates.add(source, watched, &format!("s.c{index}"));
    }
    let mut parameters = Parameters::default();
    let sql = query(watch, source, &times, &aggregates, &mut parameters);
    let is_too_wide = aggregates.numbers.len() + aggregates.counts.len() > MAX_COLUMNS;
    let mut group_key = String::from(ONLY_GROUP);
    settings::with(if is_too_wide { &WITHOUT_PARTIAL_AGGREGATES } else { &[] }, || {
        source.read(&sql, &parameters, |row| {
            if let Some(key) = read_key(row, 0) {
                group_key = key;
            }
            read_bucket(watch, &times, &group_key, row, sink);
        });
    });
}

/// Its columns are the group's key, the bucket's number, its newest time, its rows, and the two arrays.
fn query(
    watch: &TableWatch,
    source: &Source,
    times: &Range<i64>,
    aggregates: &Aggregates,
    parameters: &mut Parameters,
) -> String {
    let keys = watch.grouping.0.iter().enumerate();
    let mut inputs: Vec<_> = keys.clone().map(|(index, key)| format!("{} AS k{index}", key.quoted())).collect();
    let columns = watch.columns.iter().enumerate();
    inputs.extend(columns.map(|(index, watched)| format!("{} AS c{index}", watched.column.quoted())));
    let mut groups: Vec<_> = keys.map(|(index, _)| format!("k{index}")).collect();
    let mut outputs = groups.clone();
    let filter = match &watch.volume {
        Some(volume) => {
            let subject = &volume.subject;
            inputs.push(format!("{} AS number", subject.bucket_number(source, times.end, parameters)));
            inputs.push(format!("{} AS t", subject.time.quoted()));
            groups.push("number".into());
            outputs.push("number, pg_catalog.max(s.t) AS newest".into());
            subject.between(Some(times.start), times.end, parameters)
        }
        None => {
            outputs.push("NULL::pg_catalog.int8 AS number, NULL::pg_catalog.timestamptz AS newest".into());
            (!times.is_empty()).to_string()
        }
    };
    // Citus refuses `GROUP BY ()`.
    let group_by = if groups.is_empty() { String::new() } else { format!("GROUP BY {}", groups.join(", ")) };
    let from = format!(
        "(SELECT {}, pg_catalog.count(*) AS n, ARRAY[{}]::pg_catalog.float8[] AS numbers,
                 ARRAY[{}]::pg_catalog.text[] AS counts
          FROM (SELECT {} FROM {} WHERE {filter}) s {group_by}) s",
        outputs.join(", "),
        aggregates.numbers.join(", "),
        aggregates.counts.join(", "),
        inputs.join(", "),
        source.quoted,
    );
    watch
        .grouping
        .in_order("s.number, s.newest, s.n, s.numbers, s.counts", &from, None, |index, _| format!("s.k{index}"))
}

fn read_bucket(
    watch: &TableWatch,
    times: &Range<i64>,
    group_key: &str,
    row: Row,
    sink: &mut dyn FnMut(&SeriesId, Measurement),
) {
    let mut calendar = watch.calendar;
    let number: Option<i64> = row.get(1);
    let time = number.map_or(times.end - 1, |number| calendar.start(number));
    let rows = row.or_default::<i64>(3) as u64;
    if rows == 0 || !times.contains(&time) {
        return;
    }
    let mut send = |metric: String, column: Option<&String>, value, sample, counts| {
        let series = SeriesId { group_key: group_key.into(), metric, column: column.cloned(), category: None };
        sink(&series, Measurement { time, value, rows, sample, counts });
    };
    send(Metric::Count.name(), None, Some(rows as f64), rows, Vec::new());
    if let Some((number, AnyTime(newest))) = number.zip(row.get(2)) {
        let newest = if calendar.clock == Clock::Instant { newest } else { calendar.zone.instant_of(newest) };
        let age = (calendar.start(number + 1) - newest).max(0) as f64 / SECOND as f64;
        send(Metric::Freshness.name(), None, Some(age), rows, Vec::new());
    }

    let mut numbers = elements::<f64>(row, 4);
    let mut all_counts = elements::<String>(row, 5);
    for watched in &watch.columns {
        let name = Some(&watched.column.name);
        let sample = numbers.next().flatten().expect("a count for each column") as u64;
        send(Metric::NullRate.name(), name, Some((rows - sample) as f64 / rows as f64), rows, Vec::new());
        if watched.is_measure {
            for metric in STATISTICS {
                send(metric.name(), name, numbers.next().flatten(), sample, Vec::new());
            }
        }
        if watched.counted_as.is_some() {
            let json = all_counts.next().flatten();
            let counts: Option<Vec<_>> = json.map(|json| serde_json::from_str(&json).expect("our aggregate's JSON"));
            let distinct = counts.as_ref().map(|counts| counts.len() as f64);
            send(VALUES.into(), name, distinct, sample, counts.unwrap_or_default());
        }
    }
}

fn elements<'a, T: FromSql<'a>>(row: Row<'a>, index: usize) -> impl Iterator<Item = Option<T>> {
    let mut elements = Vec::new();
    let array: Array = row.get(index).expect("an array constructor is never NULL");
    array.for_each(|element| elements.push(element.get(|| "a metric".into())));
    elements.into_iter()
}
