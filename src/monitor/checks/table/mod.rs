//! A check that follows a whole table: `zscore_watch`.

mod columns;
mod judge;
mod measure;
mod retention;
mod saving;
mod schema;

use std::ops::Range;

use pgrx::pg_sys::{INT2OID, INT4OID, INT8OID};

pub use columns::review_columns;
pub use saving::watch;
pub use schema::watch_schema;

use super::format::stored_instant;
use super::subject::{Measurement, Retention, SeriesId, Subject, Verdicts, Window};
use crate::monitor::calendar::{Calendar, Width};
use crate::monitor::detect::{Season, Settings};
use crate::monitor::metric::Metric;
use crate::monitor::policy::Policy;
use crate::monitor::watch::{LEAST_DEFAULT_HISTORY, SeriesSubject, Watch, holidays};
use crate::pg::arguments::Arguments;
use crate::pg::memory::Memory;
use crate::pg::query::parameters;
use crate::pg::time::Clock;
use crate::pg::time_zone::TimeZone;
use crate::source::{Column, Grouping, Source};
use crate::stats::{Direction, Threshold};

/// The metric of a watch in `zscore_checks`.
const METRIC: &str = "table";
/// The metric of a column's rows by value.
const VALUES: &str = "values";
/// As many as a table can have.
const MAX_COLUMNS: usize = 1600;
/// Without a time column, the runs of this many times `bucket` are kept.
const BUCKETS_OF_RUNS: i64 = 365;
/// The first runs that are not judged. Nightly, they see each day's change once.
const RUNS_OF_WARM_UP: usize = 8;
/// The score at which a point is flagged, unless its metric has a higher bar.
const THRESHOLD: f64 = 4.0;

/// The types whose text may be a category: strings, booleans, enums, addresses and UUIDs.
const IS_LABEL_TYPE: &str =
    "SELECT FROM pg_type WHERE oid = $1 AND (typcategory IN ('S', 'B', 'E', 'I') OR oid = 'uuid'::regtype)";

/// Whether a row of `zscore_checks` is that of a watch.
pub fn is_watch(saved: &Arguments) -> bool {
    saved.required::<String>("metric") == METRIC
}

pub struct TableWatch {
    /// The count of rows in each bucket, from which the other metrics' watches are made. Without a time column there is
    /// none: each run measures the whole table, and is a point.
    volume: Option<Watch>,
    calendar: Calendar,
    grouping: Grouping,
    settings: Settings,
    policy: Policy,
    columns: Vec<WatchedColumn>,
    /// Whether the user named them.
    lists_columns: bool,
    /// The end of what the last run judged.
    judged_until: Option<i64>,
}

struct WatchedColumn {
    column: Column,
    /// Whether its typical value and its extremes are followed.
    is_measure: bool,
    /// The type that its values are counted as, if they are.
    counted_as: Option<&'static str>,
}

impl TableWatch {
    /// `saved` is a row of `zscore_checks`.
    pub fn read(source: &Source, saved: &Arguments) -> Self {
        let has_time = !saved.field("time_column").is_null();
        let volume = has_time.then(|| Watch::read(SeriesSubject::of_metric(source, saved, Metric::Count), saved));
        let calendar = volume.as_ref().map_or_else(|| calendar_of_runs(saved), |volume| volume.subject.calendar);
        let settings = volume.as_ref().map_or_else(|| settings_of_runs(calendar), |volume| volume.settings);
        let settings = Settings { threshold: Threshold { limit: THRESHOLD, direction: Direction::Both }, ..settings };
        let grouping = Grouping::read(source, saved);
        let policy = Policy { holidays: holidays(saved), ..Policy::NONE };

        // A listed column that has been dropped is reported as such, and must not stop the others from being watched.
        let listed: Option<Vec<String>> = saved.list("columns", MAX_COLUMNS);
        let time = volume.as_ref().map(|volume| &volume.subject.time);
        let is_wanted = |column: &&Column| match &listed {
            Some(names) => names.contains(&column.name),
            None => column.is_readable && !grouping.0.contains(column) && Some(*column) != time,
        };
        let columns = source.columns.iter().filter(is_wanted);
        let columns = columns.map(|column| WatchedColumn::new(column, listed.is_some())).collect();
        let judged_until = saved.get("judged_until").map(|time| stored_instant("judged_until", time));
        Self { volume, calendar, grouping, settings, policy, columns, lists_columns: listed.is_some(), judged_until }
    }
}

fn calendar_of_runs(saved: &Arguments) -> Calendar {
    let zone = TimeZone::named(saved.get::<String>("time_zone").as_deref());
    Calendar { clock: Clock::Instant, width: Width::new(saved.required("bucket")), zone }
}

fn settings_of_runs(calendar: Calendar) -> Settings {
    Settings {
        threshold: Threshold { limit: THRESHOLD, direction: Direction::Both },
        history: LEAST_DEFAULT_HISTORY,
        season: Season { slot_length: calendar.width.length(), slots: 1 },
        min_rows: RUNS_OF_WARM_UP,
        min_spread: 0.0,
        min_change: 0.0,
    }
}

impl WatchedColumn {
    fn new(column: &Column, is_listed: bool) -> Self {
        let name = column.name.to_lowercase();
        let is_identifier = column.is_identifier || name == "id" || name.ends_with("_id");
        let mut counted_as = matches!(column.type_id, INT2OID | INT4OID | INT8OID).then_some("int8");
        if column.input.is_none() {
            parameters![column.type_id].look_up(IS_LABEL_TYPE, |_| counted_as = Some("text"));
        }
        Self { column: column.clone(), is_measure: column.input.is_some() && (is_listed || !is_identifier), counted_as }
    }
}

impl Subject for TableWatch {
    fn window(&self, as_of: i64, judged_until: Option<i64>) -> Window {
        match &self.volume {
            Some(volume) => Window::of(volume, as_of, judged_until),
            None => {
                let oldest = as_of.saturating_sub(BUCKETS_OF_RUNS * self.calendar.width.length());
                let history_from = oldest.max(self.calendar.earliest(as_of));
                Window { history_from, rejudge_from: as_of, new_from: as_of, until: as_of + 1 }
            }
        }
    }

    fn grouping(&self) -> &Grouping {
        &self.grouping
    }

    fn time_zone(&self) -> String {
        self.calendar.zone.name()
    }

    fn last_filled(&self, source: &Source, times: Range<i64>) -> Option<i64> {
        self.volume.as_ref()?.last_filled(source, times)
    }

    fn measure(&self, source: &Source, times: Range<i64>, sink: &mut dyn FnMut(&SeriesId, Measurement)) {
        measure::measure(self, source, times, sink);
    }

    fn judge(
        &self,
        memory: Memory,
        series: &SeriesId,
        points: &[Measurement],
        window: &Window,
        verdicts: &mut dyn Verdicts,
    ) -> Retention {
        judge::Judge { watch: self, memory, series, points, window }.judge(verdicts)
    }
}
