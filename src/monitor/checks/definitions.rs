//! Adding, replacing, loading and dropping checks.

use std::ops::Range;

use super::keys::Keys;
use super::options::{self, SavedOption};
use super::points::PointStore;
use super::status;
use super::subject::{Measurement, SeriesId, Subject};
use super::table::{self, TableWatch};
use super::tables::Tables;
use crate::monitor::calendar::before;
use crate::monitor::extract::Extract;
use crate::monitor::watch::{SeriesSubject, Watch};
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::query::parameters;
use crate::pg::time::Timestamptz;
use crate::pg::time_zone::TimeZone;
use crate::pg::{settings, statement, trust};
use crate::source::Source;

/// A name goes into each notification, whose size PostgreSQL limits.
const MAX_NAME_BYTES: usize = 200;

const CLOSE_SUPERSEDED: &str = "
    UPDATE @.zscore_incidents i SET state = CASE state WHEN 'open' THEN 'closed' ELSE state END, is_ongoing = false
    FROM @.zscore_checks c WHERE c.name = $1 AND i.check_name = $1 AND i.revision < c.revision AND i.is_ongoing";

/// `zscore_add_check(name, source, time_column, ..., delay)`
pub fn add_check(call: &Call) {
    let arguments = Arguments::of_call(call);
    let name = checked_name(&arguments.required::<String>("name"));
    Tables::with(|tables| {
        let source = Source::of_argument(call, &arguments);
        let watch = in_saved_zone(tables, &name, &source, || watch_of(&source, &arguments));
        let as_of = before(Timestamptz::now().0, "delay", arguments.required("delay"));
        save(tables, &name, &source, options::of(&source, &watch, &arguments));
        Check { source, subject: Box::new(watch) }.try_out(call, &PointStore { tables, check: &name }, as_of);
    });
}

/// Runs `read` so that the default time zone is that of the check which is being replaced, if there is one.
///
/// Otherwise the same call from another connection would close the check's incidents and drop its history.
pub fn in_saved_zone<T>(tables: &Tables, name: &str, source: &Source, read: impl FnOnce() -> T) -> T {
    let sql = "SELECT time_zone FROM @.zscore_checks WHERE name = $1 AND source = $2";
    let mut zone: Option<String> = None;
    tables.query(sql, &parameters![name, &source.quoted], |row| zone = row.get(0));
    // Adding the check again is how a zone that no longer exists is mended.
    match zone.filter(|zone| TimeZone::exists(zone)) {
        Some(zone) => settings::with(&[(c"timezone", &zone)], read),
        None => read(),
    }
}

pub fn checked_name(given: &str) -> String {
    let name = given.trim();
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        Report::bad_argument(format!("name must have 1 to {MAX_NAME_BYTES} bytes, but has {}", name.len())).raise();
    }
    name.into()
}

/// Saves a check in place of any that has its name.
pub fn save(tables: &Tables, name: &str, source: &Source, options: Vec<SavedOption>) {
    if source.is_temporary {
        let message = format!("source {} is temporary, so a later run would not find it", source.name);
        Report::new(Code::ERRCODE_WRONG_OBJECT_TYPE, message).raise();
    }
    options::save(tables, name, options);
    status::announcing_change(tables, name, || tables.execute(CLOSE_SUPERSEDED, &parameters![name]));
}

/// `zscore_drop_check(name)`
pub fn drop_check(call: &Call) {
    let name = Arguments::of_call(call).required("name");
    Tables::with(|tables| {
        let parameters = parameters![tables.lock(Some(&[name]))];
        tables.execute("DELETE FROM @.zscore_points WHERE check_name = ANY ($1)", &parameters);
        tables.execute("DELETE FROM @.zscore_checks WHERE name = ANY ($1)", &parameters);
    });
}

/// The row of `zscore_checks` of a check that is locked, and whether it was last run with a time in the future.
pub fn load<'m>(tables: &Tables, name: &str, memory: Memory<'m>) -> Arguments<'m> {
    let mut saved = None;
    let sql = "SELECT judged_until > clock_timestamp() AS is_ahead_of_time, * FROM @.zscore_checks WHERE name = $1";
    tables.query(sql, &parameters![name], |row| saved = Some(Arguments::of_row(row, memory)));
    let saved = saved.expect("a locked check");
    // The connection's zone may not stand in for the one that was saved.
    saved.required::<String>("time_zone");
    saved
}

/// A source, and what a check follows in it.
pub struct Check {
    pub source: Source,
    pub subject: Box<dyn Subject>,
}

impl Check {
    /// `saved` is a row of `zscore_checks`.
    pub fn read(source: Source, saved: &Arguments) -> Self {
        let subject: Box<dyn Subject> = if table::is_watch(saved) {
            Box::new(TableWatch::read(&source, saved))
        } else {
            Box::new(watch_of(&source, saved))
        };
        Self { source, subject }
    }

    /// Runs `work`, which may read the source.
    pub fn reading<T>(&self, work: impl FnOnce() -> T) -> T {
        // Group keys are compared from run to run, so they must not depend on the connection that runs the check.
        let zone = self.subject.time_zone();
        let fixed = [
            (c"timezone", zone.as_str()),
            (c"datestyle", "ISO"),
            (c"intervalstyle", "postgres"),
            (c"extra_float_digits", "1"),
            (c"bytea_output", "hex"),
        ];
        trust::refusing_others_code(|| settings::with(&fixed, || statement::with_own_changes(work)))
    }

    pub fn measure(&self, times: Range<i64>, sink: &mut dyn FnMut(&SeriesId, Measurement)) {
        self.reading(|| self.subject.measure(&self.source, times, sink));
    }

    pub fn last_filled(&self, times: Range<i64>) -> Option<i64> {
        self.reading(|| self.subject.last_filled(&self.source, times))
    }

    /// Reads what a first run would, so that whatever would go wrong tonight goes wrong now.
    fn try_out(&self, call: &Call, store: &PointStore, as_of: i64) {
        let window = self.subject.window(as_of, None);
        let memory = call.result_memory();
        let mut keys = Keys::default();
        if let Some(watch) = self.subject.raw_values() {
            let since = Some(window.rejudge_from);
            let extract = Extract { source: &self.source, watch, since, until: window.until };
            self.reading(|| extract.rows(memory, |key, _| key.into_iter().for_each(|key| keys.add(key))));
        } else {
            self.measure(window.history_from..window.until, &mut |series, _| keys.add(&series.group_key));
        }
        keys.spellings(self, store, memory);
    }
}

/// `arguments` are those of `zscore_add_check`, or a row of `zscore_checks`.
fn watch_of(source: &Source, arguments: &Arguments) -> Watch {
    Watch::read(SeriesSubject::read(source, arguments), arguments).with_policy(arguments)
}
