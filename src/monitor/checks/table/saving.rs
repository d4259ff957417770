//! `zscore_watch`.

use super::columns::remember_columns;
use super::{MAX_COLUMNS, METRIC};
use crate::monitor::calendar::{Width, before};
use crate::monitor::checks::definitions::{self, Check, checked_name};
use crate::monitor::checks::keys::Keys;
use crate::monitor::checks::options::OnChange::{CarryOn, StartAfresh};
use crate::monitor::checks::options::{self, option};
use crate::monitor::checks::points::PointStore;
use crate::monitor::checks::tables::Tables;
use crate::monitor::watch::holidays;
use crate::monitor::watch::time_column;
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::memory::OwnedMemory;
use crate::pg::query::parameters;
use crate::pg::time::Timestamptz;
use crate::pg::time_zone::TimeZone;
use crate::source::{Column, Grouping, Role, Source};

/// The first of the names `$1` that is a watch of source `$2`, or failing that the first that is free.
const OWN_OR_FREE_NAME: &str = "
    SELECT n.name FROM unnest($1) WITH ORDINALITY AS n(name, place) LEFT JOIN @.zscore_checks c USING (name)
    WHERE c.name IS NULL OR (c.source = $2 AND c.metric = 'table') ORDER BY c.name IS NULL, place LIMIT 1";

/// The columns that a watch is given, by their names in the catalog.
pub struct Choices {
    pub time_column: Option<String>,
    pub columns: Option<Vec<String>>,
    pub group_by: Vec<String>,
}

/// `zscore_watch(source, time_column, name, columns, ...)`. Returns the check's name.
pub fn watch(call: &Call) -> String {
    let arguments = Arguments::of_call(call);
    let name = arguments.get::<String>("name").map(|name| checked_name(&name));
    Tables::with(|tables| {
        let source = Source::of_argument(call, &arguments);
        let names_of = |columns: Vec<Column>| columns.into_iter().map(|column| column.name).collect();
        let listed = arguments.list("columns", MAX_COLUMNS);
        let choices = Choices {
            time_column: (!arguments.field("time_column").is_null()).then(|| time_column(&source, &arguments).name),
            columns: listed.map(|names| names_of(source.columns("columns", &names, Role::ANY))),
            group_by: names_of(Grouping::read(&source, &arguments).0),
        };
        let name = name.unwrap_or_else(|| default_name(tables, &source));
        let (check, until) = save_watch(call, tables, &name, source, choices, &arguments);
        // No rows are read, but whatever keeps the query from being run fails now and not tonight.
        check.measure(until..until, &mut |_, _| {});
        Keys::default().spellings(&check, &PointStore { tables, check: &name }, call.result_memory());
        name
    })
}

/// The table's name, with its schema if another check has the bare one.
pub fn default_name(tables: &Tables, source: &Source) -> String {
    let names = vec![source.bare_name.trim().to_owned(), source.quoted.clone()];
    let mut found: Option<String> = None;
    tables.query(OWN_OR_FREE_NAME, &parameters![names, &source.quoted], |row| found = row.get(0));
    checked_name(&found.unwrap_or_else(|| {
        Report::new(Code::ERRCODE_DUPLICATE_OBJECT, format!("other checks are named after {}", source.name))
            .hint("Pass name to zscore_watch.")
            .raise()
    }))
}

/// Returns the check as a run would read it, and the end of what it could judge now.
/// `arguments` has the options that `zscore_watch` and `zscore_watch_schema` share.
pub fn save_watch(
    call: &Call,
    tables: &Tables,
    name: &str,
    source: Source,
    choices: Choices,
    arguments: &Arguments,
) -> (Check, i64) {
    let as_of = before(Timestamptz::now().0, "delay", arguments.required("delay"));
    let given_zone = arguments.get::<String>("time_zone");
    let zone = definitions::in_saved_zone(tables, name, &source, || TimeZone::named(given_zone.as_deref()));
    Width::new(arguments.required("bucket"));
    let mut saved = vec![
        option("source", StartAfresh, &source.quoted),
        option("time_column", StartAfresh, choices.time_column),
        option("metric", StartAfresh, METRIC),
        option("bucket", StartAfresh, arguments.field("bucket")),
        option("group_by", StartAfresh, choices.group_by),
        option("time_zone", StartAfresh, zone.name()),
        option("columns", StartAfresh, choices.columns),
        option("direction", CarryOn, "both"),
        option("delay", CarryOn, arguments.field("delay")),
        option("holidays", CarryOn, arguments.field("holidays")),
    ];
    // A mistake in them must be named as one in an argument, not in the table that they are saved to.
    holidays(arguments);
    saved.extend(options::unset_for_watch());
    definitions::save(tables, name, &source, saved);

    let memory = OwnedMemory::new(call.result_memory(), c"zscore saved check");
    let saved = definitions::load(tables, name, memory.get());
    // Repeating the call must not hide a change that no run has seen yet.
    if saved.field("source_columns").is_null() || saved.field("judged_until").is_null() {
        remember_columns(tables, name, &source);
    }
    let check = Check::read(source, &saved);
    let until = check.subject.window(as_of, None).until;
    (check, until)
}
