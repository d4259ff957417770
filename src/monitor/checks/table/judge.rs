//! The rule that each of a watch's metrics is judged by.
//!
//! A table has dozens of series and its owner one pager, so their bars are far higher than that of a single check.

use std::ops::Range;

use super::retention::Census;
use super::{TableWatch, VALUES};
use crate::monitor::checks::subject::{Measurement, Retention, SeriesId, Verdicts, Window, judge_stored};
use crate::monitor::detect::{
    Categories, CategoryListener, Envelope, Feedback, Growth, Settings, Statistic, Status, Tally, Verdict, is_date_part,
};
use crate::monitor::metric::Metric;
use crate::monitor::policy::{Policy, Standing};
use crate::monitor::walk::JudgedPoint;
use crate::monitor::watch::{MERGE_GAP, SeriesSubject, Watch};
use crate::pg::guard;
use crate::pg::memory::{Buffer, Memory};
use crate::pg::time::SECOND;
use crate::source::Grouping;
use crate::stats::{Direction, Threshold};

/// A count must be off by this share of the expected one.
const LEAST_CHANGE_OF_COUNT: f64 = 0.15;
const FRESHNESS_THRESHOLD: f64 = 6.0;
/// The newest row must be this share of a bucket older than expected.
const LEAST_STALENESS: f64 = 0.1;
const NULL_RATE_THRESHOLD: f64 = 6.0;
/// The share of NULLs must be off by this much.
const LEAST_CHANGE_OF_NULL_RATE: f64 = 0.1;

const DATE_PART: Verdict = Verdict::unjudged(Status::NoData, "the column repeats a part of the date");
const UNIQUE: Verdict = Verdict::unjudged(Status::NoData, "most rows have a value of their own");

/// One stored series, and what judging it takes.
pub struct Judge<'a> {
    pub watch: &'a TableWatch,
    pub memory: Memory<'a>,
    pub series: &'a SeriesId,
    pub points: &'a [Measurement],
    pub window: &'a Window,
}

impl Judge<'_> {
    pub fn judge(&self, verdicts: &mut dyn Verdicts) -> Retention {
        let settings = self.watch.settings;
        let is_watched = |name: &String| self.watch.columns.iter().any(|watched| watched.column.name == *name);
        if !self.series.column.as_ref().is_none_or(is_watched) {
            return Retention::Whole;
        }
        match (self.series.metric.as_str(), &self.watch.volume) {
            ("count", Some(volume)) => {
                let settings = Settings { min_change: LEAST_CHANGE_OF_COUNT, ..settings };
                self.by_forecast(volume, Metric::Count, settings, verdicts);
            }
            ("freshness", Some(volume)) => {
                let seconds = LEAST_STALENESS * (self.watch.calendar.width.length() / SECOND) as f64;
                let settings = self.stricter(FRESHNESS_THRESHOLD, Direction::High, seconds);
                self.by_forecast(volume, Metric::Freshness, settings, verdicts);
            }
            ("null_rate", Some(volume)) => {
                let settings = self.stricter(NULL_RATE_THRESHOLD, Direction::Both, LEAST_CHANGE_OF_NULL_RATE);
                self.by_forecast(volume, Metric::NullRate, settings, verdicts);
            }
            ("count", None) => self.by_growth(verdicts),
            ("null_rate", None) => self.by_envelope(Statistic::Share, Direction::Both, verdicts),
            ("median", _) => self.by_envelope(Statistic::Typical, Direction::Both, verdicts),
            ("min", _) => self.by_envelope(Statistic::Extreme, Direction::Low, verdicts),
            ("max", _) => self.by_envelope(Statistic::Extreme, Direction::High, verdicts),
            (VALUES, _) => return self.by_values(verdicts),
            _ => {}
        }
        Retention::Whole
    }

    /// A column that looks like an identifier leaves no trace, so it is followed as soon as its values do repeat.
    fn by_values(&self, verdicts: &mut dyn Verdicts) -> Retention {
        let census = Census::of(self.points);
        let has_too_many = census.has_too_many();
        if !has_too_many && !self.watch.lists_columns && census.is_mostly_unique(self.watch.volume.is_none()) {
            self.each_point(self.points, verdicts, |_, _| UNIQUE);
            return Retention::Nothing;
        }
        self.by_category(verdicts);
        if has_too_many { Retention::WithoutValues } else { Retention::Whole }
    }

    /// Settings that flag no departure smaller than `least`.
    fn stricter(&self, limit: f64, direction: Direction, least: f64) -> Settings {
        Settings { threshold: Threshold { limit, direction }, min_spread: least / limit, ..self.watch.settings }
    }

    fn by_forecast(&self, volume: &Watch, metric: Metric, settings: Settings, verdicts: &mut dyn Verdicts) {
        let subject = SeriesSubject {
            time: volume.subject.time.clone(),
            metric,
            value: None,
            calendar: self.watch.calendar,
            grouping: Grouping(Vec::new()),
            direction: settings.threshold.direction,
        };
        let policy = Policy { holidays: self.watch.policy.holidays.clone(), ..Policy::NONE };
        let watch = Watch { subject, settings, policy, merge_gap: MERGE_GAP };
        judge_stored(&watch, self.memory, self.series, self.points, self.window.until, verdicts);
    }

    fn by_growth(&self, verdicts: &mut dyn Verdicts) {
        let mut growth = Growth::new(self.watch.settings);
        // A run that finds no rows stores no point. The last run's is made up too, which joins the two in one incident.
        let last_run = self.watch.judged_until.map(|until| until - 1).filter(|&time| time < self.window.new_from);
        let runs = last_run.into_iter().chain([self.window.new_from]);
        let empty_runs = runs.filter(|&time| self.points.last().is_none_or(|last| last.time < time));
        let empty: Vec<_> = empty_runs
            .map(|time| Measurement { time, value: Some(0.0), rows: 0, sample: 0, counts: Vec::new() })
            .collect();
        let points = self.points.iter().chain(&empty);
        self.each_point(points, verdicts, |point, feedback| growth.judge(point.time, point.rows as f64, feedback));
    }

    fn by_envelope(&self, statistic: Statistic, direction: Direction, verdicts: &mut dyn Verdicts) {
        let values = self.points.iter().filter_map(|point| Some((self.local_span(point), point.value?)));
        if statistic != Statistic::Share && is_date_part(values) {
            return self.each_point(self.points, verdicts, |_, _| DATE_PART);
        }
        let settings = self.stricter(self.watch.settings.threshold.limit, direction, 0.0);
        let mut envelope = Envelope::new(settings, statistic);
        self.each_point(self.points, verdicts, |point, feedback| envelope.judge(point.value, point.sample, feedback));
    }

    fn by_category(&self, verdicts: &mut dyn Verdicts) {
        let values = self.points.iter().flat_map(|point| {
            point.counts.iter().map(|(value, _)| (self.local_span(point), value.parse().unwrap_or(f64::NAN)))
        });
        if is_date_part(values) {
            return self.each_point(self.points, verdicts, |_, _| DATE_PART);
        }
        let settings = self.watch.settings;
        let tallies: Buffer<_> = self.memory.collect(self.points.iter().map(|point| {
            let slot = settings.season.slot(self.local_span(point).start);
            match self.holiday(point) {
                Some(_) => Tally { slot, sample: 0, counts: &[] },
                None => Tally { slot, sample: point.sample, counts: &point.counts },
            }
        }));
        let categories = Categories::new(settings, &tallies);
        let mut listener = Relay { judge: self, verdicts };
        listener.verdicts.start_series(self.series.clone(), MERGE_GAP);
        categories.judge_variety(&mut listener);
        for value in categories.values() {
            guard::allow_cancel();
            listener.start("new_value", value);
            categories.judge_arrival(value, &mut listener);
            listener.start("missing_value", value);
            categories.judge_absence(value, &mut listener);
        }
    }

    /// Gives the verdicts of the series. `judge` does not see holidays.
    fn each_point<'p>(
        &self,
        points: impl IntoIterator<Item = &'p Measurement>,
        verdicts: &mut dyn Verdicts,
        mut judge: impl FnMut(&Measurement, Feedback) -> Verdict,
    ) {
        verdicts.start_series(self.series.clone(), MERGE_GAP);
        for point in points {
            guard::allow_cancel();
            let verdict = self.holiday(point).unwrap_or_else(|| judge(point, verdicts.feedback(point.time)));
            verdicts.point(judged(point, point.value, verdict));
        }
    }

    /// The verdict on a point that lies in holidays.
    fn holiday(&self, point: &Measurement) -> Option<Verdict> {
        let policy = &self.watch.policy;
        if policy.holidays.is_empty() {
            return None;
        }
        let standing = policy.standing(None, policy.holiday_share(self.local_span(point)));
        (standing == Standing::Holiday).then(|| policy.verdict(standing, None, None, self.watch.settings.threshold))
    }

    /// A point's bucket, or the moment of its run, on the local clock.
    fn local_span(&self, point: &Measurement) -> Range<i64> {
        let mut calendar = self.watch.calendar;
        if self.watch.volume.is_none() {
            let local = point.time + calendar.zone.offset_at(point.time);
            return local..local + 1;
        }
        let number = calendar.number_at(point.time);
        let local = calendar.time_of_day(number, point.time);
        local..local + calendar.local_length(number)
    }
}

fn judged(point: &Measurement, value: Option<f64>, verdict: Verdict) -> JudgedPoint {
    JudgedPoint { time: point.time, value, rows: point.rows, sample: point.sample, verdict }
}

/// Passes on the verdicts on a column's values.
struct Relay<'a> {
    judge: &'a Judge<'a>,
    verdicts: &'a mut dyn Verdicts,
}

impl Relay<'_> {
    fn start(&mut self, metric: &str, category: &str) {
        let series = SeriesId { metric: metric.into(), category: Some(category.into()), ..self.judge.series.clone() };
        self.verdicts.start_series(series, MERGE_GAP);
    }
}

impl CategoryListener for Relay<'_> {
    fn feedback(&self, index: usize) -> Feedback {
        self.verdicts.feedback(self.judge.points[index].time)
    }

    fn verdict(&mut self, index: usize, value: Option<f64>, verdict: Verdict) {
        let point = &self.judge.points[index];
        self.verdicts.point(match self.judge.holiday(point) {
            Some(holiday) => judged(point, point.value, holiday),
            None => judged(point, value, verdict),
        });
    }
}
