//! The options of a series, checked and with their defaults filled in.

use super::calendar::{Calendar, Width};
use super::detect::{Quantity, Season, Settings};
use super::metric::Metric;
use crate::pg::arguments::Arguments;
use crate::pg::error::Report;
use crate::pg::options;
use crate::pg::time::{Clock, DAY, HOUR};
use crate::pg::time_zone::TimeZone;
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
    pub merge_gap: u64,
}

impl Subject {
    pub fn read(source: &Source, arguments: &Arguments) -> Self {
        let time = source.required_column(arguments, "time_column", TIME);
        let metric = Metric::read(arguments);
        let value =
            arguments.get::<String>("value_column").map(|name| source.column("value_column", &name, metric.role()));
        if value.is_none() && metric != Metric::Count {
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
            Some(quantity) => {
                // Counts and shares have light tails, and a noise that is known in advance.
                let limit = if matches!(quantity, Quantity::Count | Quantity::Share) { 3.5 } else { 4.0 };
                (limit, (8 * slots).max(56), (3 * slots).max(12), 2)
            }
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
        Self { subject, settings, merge_gap: merge_gap.unwrap_or(usual_gap) as u64 }
    }

    /// How many buckets of history a verdict needs. The margin is for those that were flagged or empty.
    pub fn history_buckets(&self) -> i64 {
        (self.settings.bucket_reach() * 5 / 4) as i64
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

fn point_count(name: &str, count: i64, least: i64) -> usize {
    if !(least..=MAX_POINTS).contains(&count) {
        Report::bad_argument(format!("{name} must be from {least} to {MAX_POINTS} points, but is {count}")).raise();
    }
    count as usize
}
