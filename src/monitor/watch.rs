//! The options of a series, checked and with their defaults filled in.

use super::calendar::{Calendar, REAL_DATES, Width};
use super::detect::{Season, Settings};
use super::metric::Metric;
use super::policy::Policy;
use crate::pg::arguments::Arguments;
use crate::pg::error::Report;
use crate::pg::time::{AnyTime, Clock, DAY, HOUR};
use crate::pg::time_zone::TimeZone;
use crate::pg::{catalog, options, text};
use crate::source::{Column, Grouping, Role, Source};
use crate::stats::{Direction, Threshold};

pub const TIME: Role =
    Role { description: "timestamptz, timestamp or date", accepts: |column| Clock::of(column.type_id).is_some() };

const WEEK: i64 = 7 * DAY;
const SEASONS: [(&str, Option<i64>); 3] = [("none", None), ("day", Some(DAY)), ("week", Some(WEEK))];
/// A week of minutes.
const MAX_SLOTS: i64 = 10_080;
/// A week of five minutes. With finer buckets, three weeks of warm-up would be too many points.
const MAX_DEFAULT_SLOTS: i64 = 2016;
/// By default a baseline holds this many seasons, and at least as many buckets as eight weeks have days.
const HISTORY_SEASONS: usize = 8;
pub const LEAST_DEFAULT_HISTORY: usize = 56;
/// By default, flagged buckets up to this far apart are one incident.
pub const MERGE_GAP: u64 = 2;
/// By default the warm-up sees each slot this often, so that one fault is outvoted, and at least a year of months.
const WARM_UP_SEASONS: usize = 3;
const LEAST_DEFAULT_WARM_UP: usize = 12;
/// It takes two points to have a spread.
const LEAST_POINTS: i64 = 2;
/// A detector keeps its history in memory.
const MAX_POINTS: i64 = 200_000;
/// Every day of the longest series.
const MAX_HOLIDAYS: usize = 100_000;
/// A group may be silent for one part in this many of its history before a second query is needed.
const SILENCE_ALLOWED: i64 = 16;

/// What stands in for an option that is left out.
struct Defaults {
    threshold: f64,
    history: usize,
    min_rows: usize,
    merge_gap: usize,
}

impl Defaults {
    /// For a reading every five minutes, the history is two weeks and the gap two hours.
    const FOR_VALUES: Self = Self { threshold: 3.0, history: 4032, min_rows: 30, merge_gap: 24 };

    /// The threshold is that of Iglewicz and Hoaglin (1993). A short season is no reason to learn from few buckets.
    fn for_buckets(season: Season) -> Self {
        Self {
            threshold: 3.5,
            history: (HISTORY_SEASONS * season.slots).max(LEAST_DEFAULT_HISTORY),
            min_rows: (WARM_UP_SEASONS * season.slots).max(LEAST_DEFAULT_WARM_UP),
            merge_gap: MERGE_GAP as usize,
        }
    }
}

/// What to measure.
pub struct SeriesSubject {
    pub time: Column,
    pub metric: Metric,
    pub value: Option<Column>,
    pub calendar: Calendar,
    pub grouping: Grouping,
    pub direction: Direction,
}

/// A subject and how to judge it.
pub struct Watch {
    pub subject: SeriesSubject,
    pub settings: Settings,
    pub policy: Policy,
    pub merge_gap: u64,
}

impl SeriesSubject {
    pub fn read(source: &Source, arguments: &Arguments) -> Self {
        Self::of_metric(source, arguments, Metric::read(arguments))
    }

    pub fn of_metric(source: &Source, arguments: &Arguments, metric: Metric) -> Self {
        let time = time_column(source, arguments);
        let value =
            arguments.get::<String>("value_column").map(|name| source.column("value_column", &name, metric.role()));
        if value.is_some() && metric == Metric::Freshness {
            Report::bad_argument("metric 'freshness' takes no value_column")
                .hint("It measures time_column. To follow only some rows, use a view as the source.")
                .raise();
        }
        if value.is_none() && !matches!(metric, Metric::Count | Metric::Freshness) {
            Report::bad_argument(format!("metric '{}' needs a value_column", metric.name()))
                .hint(source.usable(metric.role()))
                .raise();
        }
        let width = Width::new(arguments.required("bucket"));
        let clock = Clock::of(time.type_id).expect("a time column");
        if clock == Clock::Date && matches!(width, Width::Microseconds(length) if length % DAY != 0) {
            Report::bad_argument(format!("bucket must be whole days, because \"{}\" is a date", time.name)).raise();
        }
        let grouping = Grouping::read(source, arguments);
        let direction = arguments.direction();
        // Rows cannot be too fresh.
        let direction = if metric == Metric::Freshness { Direction::High } else { direction };
        let calendar =
            Calendar { clock, width, zone: TimeZone::named(arguments.get::<String>("time_zone").as_deref()) };
        Self { time, metric, value, calendar, grouping, direction }
    }

    /// `period` is one of the [`SEASONS`]. Without it, buckets take the longest that `history` has room to learn.
    fn season(&self, period: Option<Option<i64>>, history: Option<usize>) -> Season {
        let has_buckets = self.metric != Metric::Value;
        let slot_length = if has_buckets { self.calendar.width.length() } else { HOUR };
        let is_even = !has_buckets || matches!(self.calendar.width, Width::Microseconds(_));
        let slots_in = |period: i64| (is_even && period % slot_length == 0).then_some(period / slot_length);
        let slots = match period {
            Some(None) => 1,
            Some(Some(period)) => slots_in(period).filter(|&slots| slots <= MAX_SLOTS).unwrap_or_else(|| {
                Report::bad_argument(format!("season must divide into at most {MAX_SLOTS} whole buckets"))
                    .hint("Change bucket, or use season => 'none'.")
                    .raise()
            }),
            None if has_buckets => {
                let room = history.map_or(i64::MAX, |history| (history / WARM_UP_SEASONS) as i64);
                let most = room.min(MAX_DEFAULT_SLOTS);
                [WEEK, DAY].into_iter().filter_map(slots_in).find(|&slots| slots <= most).unwrap_or(1)
            }
            None => DAY / HOUR,
        };
        Season { slot_length, slots: slots as usize }
    }
}

impl Watch {
    /// Reads the options of the detector.
    pub fn read(subject: SeriesSubject, arguments: &Arguments) -> Self {
        let limit = arguments.get("threshold").map(|limit| options::non_negative("threshold", Some(limit)));
        let history = point_count(arguments, "history", LEAST_POINTS);
        let period = arguments.choice("season", &SEASONS);
        let min_rows = point_count(arguments, "min_rows", LEAST_POINTS);
        let min_spread = floor(arguments, "min_spread");
        let merge_gap = point_count(arguments, "merge_gap", 0);

        let season = subject.season(period, history);
        let defaults =
            if subject.metric == Metric::Value { Defaults::FOR_VALUES } else { Defaults::for_buckets(season) };
        let history = history.unwrap_or(defaults.history.max(min_rows.unwrap_or(0)));
        let min_rows = min_rows.unwrap_or(defaults.min_rows.min(history));
        if min_rows > history {
            Report::bad_argument(format!("min_rows is {min_rows}, but history keeps only {history} points")).raise();
        }
        let threshold = Threshold { limit: limit.unwrap_or(defaults.threshold), direction: subject.direction };
        let settings = Settings { threshold, history, season, min_rows, min_spread, min_change: 0.0 };
        Self { subject, settings, policy: Policy::NONE, merge_gap: merge_gap.unwrap_or(defaults.merge_gap) as u64 }
    }

    /// Adds the limits, the least change and the holidays.
    pub fn with_policy(self, arguments: &Arguments) -> Self {
        let min_value = limit(arguments, "min_value").unwrap_or(f64::NEG_INFINITY);
        let max_value = limit(arguments, "max_value").unwrap_or(f64::INFINITY);
        if min_value > max_value {
            let [min_value, max_value] = [min_value, max_value].map(text::float);
            Report::bad_argument(format!("min_value is {min_value}, which is above max_value, {max_value}"))
                .hint("Swap them, or leave one out.")
                .raise();
        }
        let min_change = floor(arguments, "min_change");
        let policy = Policy { min_value, max_value, holidays: holidays(arguments) };
        Self { settings: Settings { min_change, ..self.settings }, policy, ..self }
    }

    /// The first bucket to read for verdicts from number `first_wanted` on, if no group has been silent for long.
    pub fn horizon(&self, first_wanted: i64) -> i64 {
        let history = first_wanted - self.settings.first_bucket_needed(first_wanted);
        self.settings.first_bucket_needed(first_wanted - history / SILENCE_ALLOWED)
    }

    /// The start of the bucket that holds an instant, or the instant itself when there are no buckets.
    pub fn start_of_point_at(&self, instant: i64) -> i64 {
        let mut calendar = self.subject.calendar;
        let number = calendar.number_at(instant);
        if self.subject.metric == Metric::Value { instant } else { calendar.start(number) }
    }

    /// The start of the point that lies `count` buckets before one that starts at `instant`.
    pub fn buckets_before(&self, instant: i64, count: i64) -> i64 {
        let calendar = self.subject.calendar;
        let length = self.subject.calendar.width.length();
        // Aiming at the middle of a bucket allows for uneven ones.
        let slack = if self.subject.metric == Metric::Value { 0 } else { length / 2 };
        self.start_of_point_at(
            instant.saturating_sub(count.saturating_mul(length) - slack).max(calendar.earliest(instant)),
        )
    }
}

pub fn time_column(source: &Source, arguments: &Arguments) -> Column {
    let given = arguments.get::<String>("time_column");
    if let Some(number) = given.and_then(|name| source.find(&name)).filter(|column| column.is_number()) {
        let mut name = String::from("ts");
        while source.columns.iter().any(|column| column.name == name) {
            name.push('_');
        }
        let view = format!(
            "CREATE VIEW {} AS SELECT *, to_timestamp({}) AS {name} FROM {};",
            catalog::quote(&format!("timed_{}", source.bare_name)),
            number.quoted(),
            source.quoted,
        );
        let hint = format!(
            "If it holds seconds since 1970, use column {name} of this view: {view} \
             For milliseconds, divide by 1000.0 first. {}",
            source.usable(TIME),
        );
        number.unfit_for("time_column", TIME).hint(hint).raise();
    }
    source.required_column(arguments, "time_column", TIME)
}

fn limit(arguments: &Arguments, name: &str) -> Option<f64> {
    arguments.get(name).inspect(|&limit: &f64| {
        if !limit.is_finite() {
            Report::bad_argument(format!("{name} must be finite, but is {}", text::float(limit)))
                .hint("Leave it out to set no limit.")
                .raise();
        }
    })
}

pub fn holidays(arguments: &Arguments) -> Vec<i64> {
    let dates = arguments.list("holidays", MAX_HOLIDAYS).unwrap_or_default();
    let mut days: Vec<_> = dates.into_iter().map(|AnyTime(day)| day).collect();
    if !days.iter().all(|day| REAL_DATES.contains(day)) {
        Report::bad_argument("holidays must be dates between the years 1 and 9999")
            .hint("List each day, as in '{2026-12-25, 2027-01-01}'.")
            .raise();
    }
    days.sort_unstable();
    days.dedup();
    days
}

/// An option that is 0 unless it is given.
fn floor(arguments: &Arguments, name: &str) -> f64 {
    options::non_negative(name, arguments.get(name).or(Some(0.0)))
}

fn point_count(arguments: &Arguments, name: &str, least: i64) -> Option<usize> {
    let count: i64 = arguments.get(name)?;
    if !(least..=MAX_POINTS).contains(&count) {
        Report::bad_argument(format!("{name} must be from {least} to {MAX_POINTS} points, but is {count}")).raise();
    }
    Some(count as usize)
}
