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

const TIME: Role =
    Role { description: "timestamptz, timestamp or date", accepts: |column| Clock::of(column.type_id).is_some() };

const SEASONS: [(&str, Option<i64>); 3] = [("none", None), ("day", Some(DAY)), ("week", Some(7 * DAY))];
/// A week of minutes.
const MAX_SLOTS: i64 = 10_080;
/// A week of five minutes. With finer buckets, three weeks of warm-up would be too many points.
const MAX_DEFAULT_SLOTS: i64 = 2016;
const MAX_POINTS: i64 = 200_000;
/// Every day of the longest series.
const MAX_HOLIDAYS: usize = 100_000;
/// A group may be silent for one part in this many of its history before a second query is needed.
const SILENCE_ALLOWED: i64 = 16;

/// What to measure: the options from `time_column` to `time_zone`.
pub struct Subject {
    pub time: Column,
    pub metric: Metric,
    pub value: Option<Column>,
    pub calendar: Calendar,
    pub grouping: Grouping,
    pub direction: Direction,
}

/// A subject and how to judge it.
pub struct Watch {
    pub subject: Subject,
    pub settings: Settings,
    pub policy: Policy,
    pub merge_gap: u64,
}

impl Subject {
    pub fn read(source: &Source, arguments: &Arguments) -> Self {
        let time = time_column(source, arguments);
        let metric = Metric::read(arguments);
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
        let (width, clock) =
            (Width::new(arguments.required("bucket")), Clock::of(time.type_id).expect("a time column"));
        if clock == Clock::Date && matches!(width, Width::Microseconds(length) if length % DAY != 0) {
            Report::bad_argument(format!("bucket must be whole days, because \"{}\" is a date", time.name)).raise();
        }
        let (grouping, direction) = (Grouping::read(source, arguments), arguments.direction());
        // Rows cannot be too fresh.
        let direction = if metric == Metric::Freshness { Direction::High } else { direction };
        let calendar =
            Calendar { clock, width, zone: TimeZone::named(arguments.get::<String>("time_zone").as_deref()) };
        Self { time, metric, value, calendar, grouping, direction }
    }
}

impl Watch {
    /// Reads the options from `threshold` to `merge_gap`.
    pub fn read(subject: Subject, arguments: &Arguments) -> Self {
        let limit = arguments.get("threshold").map(|limit| options::non_negative("threshold", Some(limit)));
        let history = arguments.get("history").map(|history| point_count("history", history, 2));
        let season = arguments.choice("season", &SEASONS);
        let min_rows = arguments.get("min_rows").map(|min_rows| point_count("min_rows", min_rows, 2));
        let min_spread = options::non_negative("min_spread", arguments.get("min_spread").or(Some(0.0)));
        let merge_gap = arguments.get("merge_gap").map(|gap| point_count("merge_gap", gap, 0));

        let quantity = subject.metric.quantity();
        let slot_length = if quantity.is_some() { subject.calendar.width.length() } else { HOUR };
        let is_even = quantity.is_none() || matches!(subject.calendar.width, Width::Microseconds(_));
        let slots_in = |period: i64| (is_even && period % slot_length == 0).then_some(period / slot_length);
        let slots = match (season, quantity) {
            (Some(None), _) => 1,
            (Some(Some(period)), _) => slots_in(period).filter(|&slots| slots <= MAX_SLOTS).unwrap_or_else(|| {
                Report::bad_argument(format!("season must divide into at most {MAX_SLOTS} whole buckets"))
                    .hint("Change bucket, or use season => 'none'.")
                    .raise()
            }),
            (None, None) => DAY / HOUR,
            (None, Some(_)) => {
                let most = history.map_or(MAX_DEFAULT_SLOTS, |history| MAX_DEFAULT_SLOTS.min(history as i64 / 3));
                [7 * DAY, DAY].into_iter().filter_map(slots_in).find(|&slots| slots <= most).unwrap_or(1)
            }
        } as usize;

        let (usual_limit, usual_history, usual_min_rows, usual_gap) = match quantity {
            None => (3.0, 4032, 30, 24),
            Some(_) => (3.5, (8 * slots).max(56), (3 * slots).max(12), 2),
        };
        let history = history.unwrap_or(usual_history.max(min_rows.unwrap_or(0)));
        let min_rows = min_rows.unwrap_or(usual_min_rows.min(history));
        if min_rows > history {
            Report::bad_argument(format!("min_rows is {min_rows}, but history keeps only {history} points")).raise();
        }
        let threshold = Threshold { limit: limit.unwrap_or(usual_limit), direction: subject.direction };
        let settings = Settings {
            threshold,
            history,
            season: Season { slot_length, slots },
            min_rows,
            min_spread,
            min_change: 0.0,
        };
        Self { subject, settings, policy: Policy::NONE, merge_gap: merge_gap.unwrap_or(usual_gap) as u64 }
    }

    /// Adds the options from `min_value` to `holidays`.
    pub fn with_policy(self, arguments: &Arguments) -> Self {
        let min_value = limit(arguments, "min_value").unwrap_or(f64::NEG_INFINITY);
        let max_value = limit(arguments, "max_value").unwrap_or(f64::INFINITY);
        if min_value > max_value {
            let [min_value, max_value] = [min_value, max_value].map(text::float);
            Report::bad_argument(format!("min_value is {min_value}, which is above max_value, {max_value}"))
                .hint("Swap them, or leave one out.")
                .raise();
        }
        let min_change = options::non_negative("min_change", arguments.get("min_change").or(Some(0.0)));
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
        let (calendar, length) = (self.subject.calendar, self.subject.calendar.width.length());
        // Aiming at the middle of a bucket allows for uneven ones.
        let slack = if self.subject.metric == Metric::Value { 0 } else { length / 2 };
        self.start_of_point_at(
            instant.saturating_sub(count.saturating_mul(length) - slack).max(calendar.earliest(instant)),
        )
    }
}

fn time_column(source: &Source, arguments: &Arguments) -> Column {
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

fn holidays(arguments: &Arguments) -> Vec<i64> {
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

fn point_count(name: &str, count: i64, least: i64) -> usize {
    if !(least..=MAX_POINTS).contains(&count) {
        Report::bad_argument(format!("{name} must be from {least} to {MAX_POINTS} points, but is {count}")).raise();
    }
    count as usize
}
