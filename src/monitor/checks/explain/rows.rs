//! The one query that reads the rows of an incident and of its usual periods.

use std::ops::Range;

use pgrx::pg_sys::{BYTEAOID, FLOAT4OID, FLOAT8OID, INTERVALOID, JSONBOID, JSONOID};

use super::ranking::Measure;
use super::tally::{MAX_VALUE_LENGTH, Observation, Tallies};
use crate::monitor::calendar::{Calendar, Width};
use crate::monitor::checks::definitions::Check;
use crate::monitor::checks::key_reader::KeyReader;
use crate::monitor::checks::recorded::RecordedIncident;
use crate::monitor::metric::Metric;
use crate::monitor::watch::{SeriesSubject, TIME, Watch};
use crate::pg::query::Parameters;
use crate::pg::time::Clock;
use crate::pg::time_zone::TimeZone;
use crate::source::{Column, Grouping, ONLY_GROUP};
use crate::stats::Direction;

/// The period and the measured number come before the columns.
const FIRST_COLUMN: usize = 2;

/// What an incident measured, and on which rows.
pub struct Comparison<'a> {
    check: &'a Check,
    incident: &'a RecordedIncident<'a>,
    pub watch: Watch,
    pub measure: Measure,
}

impl<'a> Comparison<'a> {
    pub fn of(check: &'a Check, incident: &'a RecordedIncident<'a>) -> Self {
        let source = &check.source;
        let saved = &incident.check;
        let metric = if incident.category.is_some() { Metric::Count } else { Metric::read(&incident.fields) };
        let time = source.required_column(saved, "time_column", TIME);
        let calendar = Calendar {
            clock: Clock::of(time.type_id).expect("a time column"),
            width: Width::new(saved.required("bucket")),
            zone: TimeZone::named(Some(&saved.required::<String>("time_zone"))),
        };
        let value = incident.column.as_ref().map(|name| source.column("column_name", name, metric.role()));
        let grouping = Grouping::read(source, saved);
        let subject = SeriesSubject { time, metric, value, calendar, grouping, direction: Direction::Both };
        Self { check, incident, watch: Watch::read(subject, saved), measure: measure(metric, incident) }
    }

    /// The first of `periods` is the incident's.
    pub fn tally(&self, periods: &[Range<i64>]) -> Tallies {
        let columns: Vec<_> = self.check.source.columns.iter().filter(|column| self.may_explain(column)).collect();
        let names = columns.iter().map(|column| column.name.clone()).collect();
        let mut tallies = Tallies::new(names, matches!(self.measure, Measure::Quantile(_)));
        let mut parameters = Parameters::default();
        let sql = self.query(periods, &columns, &mut parameters);
        let effect = self.effect();
        self.check.reading(|| {
            self.check.source.read(&sql, &parameters, |row| {
                let x = row.get::<f64>(1);
                let observation = x.and_then(|x| Some(Observation { x, effect: effect(x)? }));
                tallies.add(row.or_default::<i64>(0) as usize, observation, |index| row.get(FIRST_COLUMN + index));
            });
        });
        tallies
    }

    /// What a row's number adds to the change, or `None` if it takes no part.
    ///
    /// A quantile or an extreme is no sum of its rows. It leaves its band when the share of rows beyond the band's
    /// edge changes, and that share is one.
    fn effect(&self) -> impl Fn(f64) -> Option<f64> {
        let [value, expected, low, high] =
            ["value", "expected", "low", "high"].map(|name| self.incident.fields.get::<f64>(name));
        let is_about_non_finite = value.is_some_and(|value| !value.is_finite());
        let has_risen = has_risen(self.incident);
        let edge = if has_risen { high } else { low }.or(expected);
        let edge = edge.filter(|_| !matches!(self.measure, Measure::Total | Measure::Mean));
        move |x| match edge {
            _ if is_about_non_finite => Some(f64::from(!x.is_finite())),
            _ if !x.is_finite() => None,
            Some(edge) => Some(f64::from(if has_risen { x > edge } else { x < edge })),
            None => Some(x),
        }
    }

    /// Types that measure or hold documents are not worth turning into text. The measured column would explain itself.
    fn may_explain(&self, column: &Column) -> bool {
        column.is_readable
            && Some(column) != self.watch.subject.value.as_ref()
            && Clock::of(column.type_id).is_none()
            && !matches!(column.type_id, FLOAT4OID | FLOAT8OID | INTERVALOID | JSONOID | JSONBOID | BYTEAOID)
    }

    fn query(&self, periods: &[Range<i64>], columns: &[&Column], parameters: &mut Parameters) -> String {
        let ranges: Vec<_> =
            periods.iter().map(|times| self.watch.subject.between(Some(times.start), times.end, parameters)).collect();
        let cases: String =
            ranges.iter().enumerate().map(|(index, range)| format!(" WHEN {range} THEN {index}")).collect();
        let kept = MAX_VALUE_LENGTH + 1;
        let values: String = columns
            .iter()
            .map(|column| format!(", pg_catalog.left({}::pg_catalog.text, {kept})", column.quoted()))
            .collect();
        format!(
            "SELECT (CASE{cases} END)::pg_catalog.int8, ({})::pg_catalog.float8{values} FROM {} WHERE ({}){}",
            self.number(parameters),
            self.check.source.quoted,
            ranges.join(" OR "),
            self.in_group(parameters),
        )
    }

    /// SQL for the number that a row gives the metric. It is NULL if the metric passes the row over.
    fn number(&self, parameters: &mut Parameters) -> String {
        let subject = &self.watch.subject;
        let Some(column) = &subject.value else { return "1".into() };
        let x = column.quoted();
        if let Some(category) = self.incident.category.clone() {
            let category = parameters.bind(category);
            return format!("CASE WHEN {x}::pg_catalog.text OPERATOR(pg_catalog.=) {category} THEN 1 END");
        }
        match subject.metric {
            Metric::Count | Metric::DistinctCount | Metric::Duplicates | Metric::Freshness => {
                format!("CASE WHEN {x} IS DISTINCT FROM NULL THEN 1 END")
            }
            Metric::NullRate => format!("pg_catalog.num_nulls({x})"),
            _ if column.is_number() => column.as_input(&x),
            Metric::Rate => format!("{x}::pg_catalog.int4"),
            _ => format!("pg_catalog.date_part('epoch', {x})"),
        }
    }

    /// Further conditions, for the rows of the incident's group.
    fn in_group(&self, parameters: &mut Parameters) -> String {
        let stored: String = self.incident.fields.required("group_key");
        if stored == ONLY_GROUP {
            return String::new();
        }
        let key = format!("{}::pg_catalog.jsonb", parameters.bind(stored.clone()));
        format!(" AND {}", self.check.reading(|| KeyReader::of(self.check).rows_of(&stored, &key)))
    }
}

fn has_risen(incident: &RecordedIncident) -> bool {
    let [value, low, high] = ["value", "low", "high"].map(|name| incident.fields.get::<f64>(name));
    match (value, low, high) {
        (Some(value), Some(low), _) => value >= low,
        (Some(value), None, Some(high)) => value > high,
        _ => true,
    }
}

/// Distinct values, duplicates and freshness cannot be divided among values, so their rows stand in for them.
fn measure(metric: Metric, incident: &RecordedIncident) -> Measure {
    match metric {
        Metric::Count | Metric::Sum | Metric::DistinctCount | Metric::Duplicates | Metric::Freshness => Measure::Total,
        Metric::Avg | Metric::Rate | Metric::NullRate => Measure::Mean,
        Metric::Median => Measure::Quantile(0.5),
        Metric::Percentile(percent) => Measure::Quantile(f64::from(percent) / 100.0),
        Metric::Max => Measure::Max,
        Metric::Value if has_risen(incident) => Measure::Max,
        Metric::Min | Metric::Value => Measure::Min,
    }
}
