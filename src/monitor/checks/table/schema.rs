//! `zscore_watch_schema`.

use pgrx::pg_sys::TEXTOID;

use super::saving::{Choices, default_name, save_watch};
use crate::monitor::calendar::{Width, before};
use crate::monitor::checks::tables::{Tables, find_schema};
use crate::monitor::watch::holidays;
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::memory::OwnedMemory;
use crate::pg::query::parameters;
use crate::pg::record::ResultSet;
use crate::pg::time::{Clock, Timestamptz};
use crate::pg::time_zone::TimeZone;
use crate::pg::{guard, locks, settings, text};
use crate::source::{Column, Source};

/// The tables of schema `$1`, each with the column that it is partitioned by and a watch that it already has.
const TABLES: &str = "
    SELECT DISTINCT ON (c.relname) format('%I.%I', n.nspname, c.relname), a.attname::text, w.name, w.time_column
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_partitioned_table p ON p.partrelid = c.oid
    LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = p.partattrs[0]
    LEFT JOIN @.zscore_checks w ON w.metric = 'table' AND w.source = format('%I.%I', n.nspname, c.relname)
    WHERE n.nspname = $1 AND c.relkind IN ('r', 'p', 'm') AND NOT c.relispartition
      AND c.relname NOT IN ('zscore_checks', 'zscore_runs', 'zscore_incidents', 'zscore_findings', 'zscore_points')
    ORDER BY c.relname, w.name";

/// Names that say when a row came to be, the plainest first.
const ARRIVAL_NAMES: [&str; 16] = [
    "created_at",
    "created",
    "created_on",
    "inserted_at",
    "loaded_at",
    "ingested_at",
    "event_time",
    "occurred_at",
    "recorded_at",
    "ts",
    "timestamp",
    "time",
    "at",
    "date",
    "day",
    "dt",
];
/// The starts of words for a time that moves, or that is not of the row's arrival.
const OTHER_WORDS: [&str; 15] = [
    "updat", "modif", "chang", "last", "delet", "expir", "valid", "due", "end", "until", "next", "birth", "born",
    "dob", "cancel",
];

/// What is said of a table.
#[derive(Default)]
struct Outcome {
    check: Option<String>,
    time_column: Option<String>,
    message: String,
}

/// `zscore_watch_schema(schema, bucket, time_zone, delay, holidays)`
pub fn watch_schema<'call>(call: &'call Call) -> ResultSet<'call> {
    let arguments = Arguments::of_call(call);
    let schema = find_schema(&arguments.required::<String>("schema"));
    // A bad option is an error of the call, and not of each table.
    Width::new(arguments.required("bucket"));
    TimeZone::named(arguments.get::<String>("time_zone").as_deref());
    before(Timestamptz::now().0, "delay", arguments.required("delay"));
    holidays(&arguments);

    let mut result = ResultSet::new(call, &[TEXTOID; 4]);
    Tables::with(|tables| {
        let mut found: Vec<(String, Option<String>, Outcome)> = Vec::new();
        tables.query(TABLES, &parameters![&schema], |row| {
            let old = Outcome { check: row.get(2), time_column: row.get(3), message: "already watched".into() };
            found.push((row.or_default(0), row.get(1), old));
        });
        for (name, partition_key, mut outcome) in found {
            guard::allow_cancel();
            if outcome.check.is_none() {
                let memory = OwnedMemory::new(call.result_memory(), c"zscore watched table");
                let watch = || watch_table(call, tables, &arguments, &name, partition_key.as_deref());
                outcome = memory.get().enter(|| guard::in_subtransaction(watch)).unwrap_or_else(|error| Outcome {
                    message: format!("not watched: {}", text::readable(&error)),
                    ..Outcome::default()
                });
            }
            result.push([&name, &outcome.check, &outcome.time_column, &outcome.message]);
        }
    });
    result
}

fn watch_table(
    call: &Call,
    tables: &Tables,
    arguments: &Arguments,
    name: &str,
    partition_key: Option<&str>,
) -> Outcome {
    // Only its description is needed, and the locks of a whole schema could fill the lock table.
    let source = locks::released_after(|| settings::with_bounded_lock_waits(|| Source::named(call, name)), || false);
    let times: Vec<_> =
        source.columns.iter().filter(|column| column.is_readable && Clock::of(column.type_id).is_some()).collect();
    let (time, message) = match plain_time_column(&times, partition_key) {
        Some((time, why)) => (Some(time), format!("watched by {}, {why}", time.quoted())),
        None if times.is_empty() => (None, "watched as a whole at each run: it has no time column".into()),
        None => {
            let names: Vec<_> = times.iter().map(|column| column.quoted()).collect();
            let why = format!("none of {} plainly says when a row arrived", names.join(", "));
            (None, format!("watched as a whole at each run: {why}"))
        }
    };
    let check = default_name(tables, &source);
    let time_column = time.map(|time| time.name.clone());
    let choices = Choices { time_column: time_column.clone(), columns: None, group_by: Vec::new() };
    save_watch(call, tables, &check, source, choices, arguments);
    Outcome { check: Some(check), time_column, message }
}

/// The one of some time columns that says when a row arrived, and how that is known.
fn plain_time_column<'a>(times: &[&'a Column], partition_key: Option<&str>) -> Option<(&'a Column, &'static str)> {
    let named = |name: &str| times.iter().copied().find(|column| column.name.eq_ignore_ascii_case(name));
    let could_be_arrival = |column: &&&Column| {
        let name = column.name.to_lowercase();
        !name.split(['_', ' ']).any(|word| OTHER_WORDS.iter().any(|other| word.starts_with(other)))
    };
    let candidates: Vec<_> = times.iter().filter(could_be_arrival).collect();
    let only = (candidates.len() == 1).then(|| (*candidates[0], "the only time that can be a row's arrival"));
    let by_key = partition_key.and_then(named).map(|column| (column, "its partition key"));
    by_key.or(only).or_else(|| ARRIVAL_NAMES.into_iter().find_map(named).map(|column| (column, "going by its name")))
}
