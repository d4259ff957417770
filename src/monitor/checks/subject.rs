//! What a check follows, and what a run needs of it.

use std::ops::Range;

use crate::monitor::detect::Quantity;
use crate::monitor::extract::{Extract, Filled};
use crate::monitor::metric::Metric;
use crate::monitor::walk::{BucketWalk, Listener};
use crate::monitor::watch::Watch;
use crate::pg::memory::Memory;
use crate::pg::time::SECOND;
use crate::source::{Grouping, Source};
use crate::stats::Value;

/// How many buckets before the last run are judged again, for late rows.
const REJUDGED_BUCKETS: i64 = 3;
/// How long a metric without buckets keeps its flagged points, in its `bucket` option.
const VALUE_LOOKBACK: i64 = 90;
/// Keeps arithmetic on a stored freshness from overflowing, whatever has been written there.
const MOST_AGE: i64 = 1 << 60;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SeriesId {
    /// The text of a `jsonb` object.
    pub group_key: String,
    pub metric: String,
    pub column: Option<String>,
    /// The value that is new or has vanished.
    pub category: Option<String>,
}

/// A bucket with rows.
pub struct Measurement {
    pub time: i64,
    /// Freshness is in seconds before the bucket's end.
    pub value: Option<f64>,
    pub rows: u64,
    pub sample: u64,
    /// The rows of each value, for metric `values`.
    pub counts: Vec<(String, u64)>,
}

/// What may be stored of those points of a series that hold a column's values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retention {
    Whole,
    WithoutValues,
    Nothing,
}

/// The times that one run deals with.
#[derive(Clone, Copy)]
pub struct Window {
    /// Earlier points cannot bear on a verdict, and are deleted.
    pub history_from: i64,
    /// Verdicts before here are final.
    pub rejudge_from: i64,
    pub new_from: i64,
    pub until: i64,
}

impl Window {
    /// Up to the end of the last whole bucket. Only that one is new to a first run.
    pub fn of(watch: &Watch, as_of: i64, judged_until: Option<i64>) -> Self {
        let until = watch.start_of_point_at(as_of);
        let new_from = judged_until.unwrap_or_else(|| watch.buckets_before(until, 1));
        let rejudge_from = watch.buckets_before(new_from, REJUDGED_BUCKETS);
        let history = if watch.subject.metric == Metric::Value {
            VALUE_LOOKBACK
        } else {
            let mut calendar = watch.subject.calendar;
            let first = calendar.number_at(rejudge_from);
            first - watch.horizon(first)
        };
        let earliest = watch.buckets_before(until, i64::MAX) + 2 * watch.subject.calendar.width.length();
        let history_from = watch.buckets_before(rejudge_from, history).max(watch.start_of_point_at(earliest));
        Self { history_from: history_from.min(rejudge_from), rejudge_from, new_from, until }
    }
}

/// The run's side of judging.
pub trait Verdicts: Listener {
    /// A stored series may start others beside itself. Their points are not stored.
    fn start_series(&mut self, series: SeriesId, merge_gap: u64);
}

pub trait Subject {
    /// `as_of` has the check's delay taken off.
    fn window(&self, as_of: i64, judged_until: Option<i64>) -> Window;
    fn grouping(&self) -> &Grouping;
    fn time_zone(&self) -> String;

    /// Reads the buckets in `times` that have rows, in one query and any order.
    fn measure(&self, source: &Source, times: Range<i64>, sink: &mut dyn FnMut(&SeriesId, Measurement));

    /// The start of the last bucket in `times` that has rows.
    fn last_filled(&self, source: &Source, times: Range<i64>) -> Option<i64>;

    /// `points` is a stored series, in order of time.
    fn judge(
        &self,
        memory: Memory,
        series: &SeriesId,
        points: &[Measurement],
        window: &Window,
        verdicts: &mut dyn Verdicts,
    ) -> Retention;

    /// Some if every row is a point. Those are judged as they are read, because storing them would copy the source.
    fn raw_values(&self) -> Option<&Watch> {
        None
    }
}

impl Subject for Watch {
    fn window(&self, as_of: i64, judged_until: Option<i64>) -> Window {
        Window::of(self, as_of, judged_until)
    }

    fn grouping(&self) -> &Grouping {
        &self.subject.grouping
    }

    fn time_zone(&self) -> String {
        self.subject.calendar.zone.name()
    }

    fn measure(&self, source: &Source, times: Range<i64>, sink: &mut dyn FnMut(&SeriesId, Measurement)) {
        let mut calendar = self.subject.calendar;
        let mut series = series_of(self, "");
        let extract = Extract { source, watch: self, since: None, until: times.end };
        extract.filled_buckets(Some(times.start), |key, Filled { number, value, newest, rows, sample }| {
            if let Some(key) = key {
                series.group_key = key;
            }
            let value = if self.subject.metric == Metric::Freshness {
                Some((calendar.start(number + 1) - newest) as f64 / SECOND as f64)
            } else {
                value.rounded()
            };
            sink(&series, Measurement { time: calendar.start(number), value, rows, sample, counts: Vec::new() });
        });
    }

    fn last_filled(&self, source: &Source, times: Range<i64>) -> Option<i64> {
        let mut calendar = self.subject.calendar;
        let extract = Extract { source, watch: self, since: None, until: times.end };
        extract.last_filled_between(times).map(|number| calendar.start(number))
    }

    fn judge(
        &self,
        memory: Memory,
        series: &SeriesId,
        points: &[Measurement],
        window: &Window,
        verdicts: &mut dyn Verdicts,
    ) -> Retention {
        judge_stored(self, memory, series, points, window.until, verdicts);
        Retention::Whole
    }

    fn raw_values(&self) -> Option<&Watch> {
        (self.subject.metric == Metric::Value).then_some(self)
    }
}

pub fn series_of(watch: &Watch, group_key: &str) -> SeriesId {
    SeriesId {
        group_key: group_key.into(),
        metric: watch.subject.metric.name(),
        column: watch.subject.value.as_ref().map(|column| column.name.clone()),
        category: None,
    }
}

/// Judges stored buckets, and the empty ones between and after them.
pub fn judge_stored(
    watch: &Watch,
    memory: Memory,
    series: &SeriesId,
    points: &[Measurement],
    until: i64,
    verdicts: &mut dyn Verdicts,
) {
    let quantity = watch.subject.metric.quantity().expect("a metric with buckets");
    let mut calendar = watch.subject.calendar;
    let mut walk = BucketWalk::new(watch, memory, quantity, calendar.number_at(until));
    let mut filled_buckets = points.iter().map(|&Measurement { time, value, rows, sample, .. }| {
        let number = calendar.number_at(time);
        let newest = match value.filter(|_| quantity == Quantity::Freshness) {
            Some(age) => calendar.start(number + 1) - ((age * SECOND as f64).round() as i64).clamp(-MOST_AGE, MOST_AGE),
            None => time,
        };
        Filled { number, value: value.map_or(Value::NULL, Into::into), newest, rows, sample }
    });
    verdicts.start_series(series.clone(), watch.merge_gap);
    walk.judge_group(&mut filled_buckets, verdicts);
}
