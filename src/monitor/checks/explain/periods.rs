//! The stretches of time that an explanation compares.

use std::ops::Range;

use crate::monitor::calendar::Width;
use crate::monitor::checks::recorded::RecordedIncident;
use crate::monitor::checks::tables::Tables;
use crate::monitor::metric::Metric;
use crate::monitor::watch::Watch;
use crate::pg::query::parameters;
use crate::pg::time::Timestamptz;

/// Recent enough to have today's mix of values, and enough to average out most of their noise.
const USUAL_PERIODS: usize = 4;
/// How many periods back to look for them.
const MAX_PERIODS_BACK: i64 = 12;
/// A long incident is explained by its first season, or by this many buckets if that is more.
const LEAST_SPAN_LIMIT: i64 = 7;

/// Whether anything from `$2` to `$3` was unusual for the series of incident `$1`, or for the rows behind it.
const IS_UNUSUAL: &str = "
    SELECT EXISTS (SELECT FROM @.zscore_points p
                   WHERE p.check_name = i.check_name AND p.ts >= $2 AND p.ts < $3 AND p.status = 'outlier'
                     AND p.group_key = i.group_key
                     AND (p.metric = 'count' OR (p.metric, p.column_name) = (i.metric, i.column_name)))
        OR EXISTS (SELECT FROM @.zscore_incidents o
                   WHERE (o.check_name, o.revision) = (i.check_name, i.revision) AND o.last_at >= $2
                     AND o.started_at < $3 AND o.state NOT IN ('retracted', 'accepted')
                     AND o.group_key IN (i.group_key, '{}')
                     AND (o.metric = 'count' OR (o.metric, o.column_name) = (i.metric, i.column_name)))
        OR EXISTS (SELECT FROM @.zscore_checks c, unnest(c.holidays) AS day
                   WHERE c.name = i.check_name AND timezone(c.time_zone, day::timestamp) < $3
                     AND timezone(c.time_zone, day + interval '1 day') > $2)
    FROM @.zscore_incidents i WHERE i.id = $1";

/// The incident's period, and then the usual ones: the same slots of earlier seasons.
pub fn of(tables: &Tables, incident: &RecordedIncident, watch: &Watch) -> Vec<Range<i64>> {
    let season = watch.settings.season;
    let mut calendar = watch.subject.calendar;
    if watch.subject.metric == Metric::Value {
        calendar.width = Width::Microseconds(season.slot_length);
    }
    let slots = season.slots as i64;
    let first = calendar.number_at(incident.started_at);
    let span = (calendar.number_at(incident.last_at) - first + 1).clamp(1, slots.max(LEAST_SPAN_LIMIT));
    let step = (span + slots - 1) / slots * slots;
    let mut period = |back: i64| calendar.start(first - back * step)..calendar.start(first - back * step + span);

    let is_usual = |times: &Range<i64>| {
        let mut is_unusual = false;
        let parameters = parameters![incident.id, Timestamptz(times.start), Timestamptz(times.end)];
        tables.query(IS_UNUSUAL, &parameters, |row| is_unusual = row.or_default(0));
        !is_unusual
    };
    let mut periods: Vec<_> = (1..=MAX_PERIODS_BACK).map(&mut period).filter(is_usual).take(USUAL_PERIODS).collect();
    if periods.is_empty() {
        periods.extend((1..=USUAL_PERIODS as i64).map(&mut period));
    }
    periods.insert(0, period(0));
    periods
}
