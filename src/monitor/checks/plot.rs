//! `zscore_plot_incident`: the stored points around an incident.

use std::collections::HashSet;
use std::ops::Range;

use super::recorded::RecordedIncident;
use super::tables::Tables;
use crate::explore::chart::{Dimension, Legend, Point, Points, Scatter, Unit};
use crate::explore::read_format;
use crate::monitor::calendar::{Calendar, REAL_DATES, Width, checked_instant};
use crate::monitor::detect::Quantity;
use crate::monitor::metric::Metric;
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::query::parameters;
use crate::pg::time::{Clock, DAY, Timestamptz};
use crate::pg::time_zone::TimeZone;
use crate::source::ONLY_GROUP;

/// Eight weeks of days, and two weeks after.
const BUCKETS_BEFORE: i64 = 56;
const BUCKETS_AFTER: i64 = 14;
/// A longer incident is shown from its start.
const MAX_BUCKETS: i64 = 2000;
/// When the points are runs or rows, this many of the nearest are shown.
const NEAREST_POINTS: i64 = 100;
/// Charts count seconds from 1970, and PostgreSQL microseconds from 2000.
const UNIX_EPOCH: i64 = -10_957 * DAY;
const MICROSECONDS_PER_SECOND: f64 = 1e6;

/// A category has no verdicts of its own in the table, so the incident's span marks it.
const POINTS: &str = "
    SELECT ts, CASE WHEN $5 IS NULL THEN value ELSE coalesce((counts ->> $5)::float8, 0) END,
           CASE WHEN $5 IS NULL THEN low END, CASE WHEN $5 IS NULL THEN high END,
           CASE WHEN $5 IS NULL THEN status = 'outlier' ELSE ts BETWEEN $6 AND $7 END
    FROM @.zscore_points
    WHERE check_name = $1 AND group_key = $2::jsonb AND metric = $3 AND column_name IS NOT DISTINCT FROM $4
      AND ts >= $8 AND ts < $9
    ORDER BY abs(date_part('epoch', ts - $6)), ts LIMIT $10";

/// `zscore_plot_incident(incident_id, format)`
pub fn plot_incident(call: &Call) -> String {
    let arguments = Arguments::of_call(call);
    let id = arguments.required("incident_id");
    let format = read_format(&arguments);
    Tables::with(|tables| {
        let incident = RecordedIncident::load(tables, id, call.result_memory());
        if let Some(reason) = incident.lack_of_series() {
            Report::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, format!("incident {id} has no series to plot"))
                .detail(reason)
                .raise();
        }
        let mut points = Plotted::read(tables, &incident);
        let legend = legend(&incident, &points.0);
        let zone: String = incident.check.required("time_zone");
        let x = Dimension { name: format!("time in {zone}"), unit: Unit::Date };
        let y = Dimension { name: measured(&incident), unit: Unit::Number };
        points.0.retain(|point| !point.y.is_nan());
        Scatter::new(&mut points, legend, x, y, format).draw()
    })
}

fn legend(incident: &RecordedIncident, points: &[Point]) -> Legend {
    let check: String = incident.fields.required("check_name");
    let key: String = incident.fields.required("lead_group_key");
    let group = if key == ONLY_GROUP { String::new() } else { format!(" for {key}") };
    Legend {
        title: format!("incident {} of {check}{group}", incident.id),
        rule: "flagged by the check".into(),
        rows: points.len() as u64,
        outliers: points.iter().filter(|point| point.is_outlier()).count() as u64,
        unplaced: points.iter().filter(|point| point.y.is_nan()).count() as u64,
        ..Legend::default()
    }
}

fn measured(RecordedIncident { metric, column, category, .. }: &RecordedIncident) -> String {
    match (column, category) {
        (Some(column), Some(category)) => format!("rows with {column} = {category}"),
        (Some(column), None) => format!("{metric} of {column}"),
        (None, _) => metric.clone(),
    }
}

struct Plotted(Vec<Point>);

impl Plotted {
    fn read(tables: &Tables, incident: &RecordedIncident) -> Self {
        let zone = TimeZone::named(Some(&incident.check.required::<String>("time_zone")));
        let width = Width::new(incident.check.required("bucket"));
        let mut calendar = Calendar { clock: Clock::Instant, width, zone };
        let quantity =
            if incident.category.is_some() { Some(Quantity::Count) } else { Metric::read(&incident.fields).quantity() };
        let buckets =
            (incident.has_time_column() && quantity.is_some()).then(|| buckets_around(incident, &mut calendar));
        let (times, most) = match &buckets {
            Some(buckets) => (calendar.start(buckets.start)..calendar.start(buckets.end), MAX_BUCKETS),
            None => (REAL_DATES, NEAREST_POINTS),
        };
        let parameters = parameters![
            incident.fields.required::<String>("check_name"),
            incident.fields.required::<String>("lead_group_key"),
            if incident.category.is_some() { "values" } else { &incident.metric },
            incident.column.as_ref(),
            incident.category.as_ref(),
            Timestamptz(incident.started_at),
            Timestamptz(incident.last_at),
            Timestamptz(times.start),
            Timestamptz(times.end),
            most,
        ];
        let mut points = Vec::new();
        let mut stored = HashSet::new();
        tables.query(POINTS, &parameters, |row| {
            let Timestamptz(time) = row.or_default(0);
            let [value, low, high] = [1, 2, 3].map(|index| row.get(index).unwrap_or(f64::NAN));
            stored.insert(calendar.number_at(time));
            points.push(Point::new(across(time, &mut calendar), value, [low, high], row.or_default(4)));
        });

        // A bucket without rows is stored only if it is flagged.
        if let (Some(buckets), Some(Quantity::Count | Quantity::Sum)) = (buckets, quantity) {
            let first = stored.iter().copied().min().unwrap_or(buckets.end);
            for number in (first..buckets.end).filter(|number| !stored.contains(number)) {
                let start = calendar.start(number);
                if !calendar.is_skipped(number, start) {
                    points.push(Point::new(across(start, &mut calendar), 0.0, [f64::NAN; 2], false));
                }
            }
        }
        Self(points)
    }
}

impl Points for Plotted {
    fn for_each(&mut self, visit: &mut dyn FnMut(Point)) {
        self.0.iter().copied().for_each(visit);
    }
}

/// The numbers of the buckets to show. They end with the last that has been judged.
fn buckets_around(incident: &RecordedIncident, calendar: &mut Calendar) -> Range<i64> {
    let start = calendar.number_at(incident.started_at) - BUCKETS_BEFORE;
    let after_last = calendar.number_at(incident.last_at) + 1;
    let judged_until = incident.check.get("judged_until").map(|Timestamptz(time)| time);
    let unjudged = judged_until.map_or(after_last, |time| calendar.number_at(checked_instant("judged_until", time)));
    start..unjudged.min(after_last + BUCKETS_AFTER).min(start + MAX_BUCKETS)
}

/// An instant's place on the axis, which shows the check's local time.
fn across(instant: i64, calendar: &mut Calendar) -> f64 {
    (instant + calendar.zone.offset_at(instant) - UNIX_EPOCH) as f64 / MICROSECONDS_PER_SECOND
}
