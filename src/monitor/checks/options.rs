//! The options that a check saves.
//!
//! Each has one name, as an argument of `zscore_add_check` and as a column of `zscore_checks`. [`Watch`] reads it by
//! that name from either, and the statement that saves a check is written from the list here.

use super::tables::Tables;
use crate::monitor::watch::Watch;
use crate::pg::arguments::Arguments;
use crate::pg::query::parameters;
use crate::pg::types::ToSql;
use crate::source::Source;

/// What becomes of a check when a replacement changes an option.
#[derive(Clone, Copy, PartialEq)]
pub enum OnChange {
    /// It measures something else. The old incidents stay, but say nothing about the new series.
    StartAfresh,
    /// It judges the same series in another way.
    CarryOn,
}

pub struct SavedOption<'a> {
    name: &'static str,
    on_change: OnChange,
    value: Box<dyn ToSql + 'a>,
}

pub fn option<'a>(name: &'static str, on_change: OnChange, value: impl ToSql + 'a) -> SavedOption<'a> {
    SavedOption { name, on_change, value: Box::new(value) }
}

/// A name is saved as what it was found to mean, so that another spelling is no change. `watch` has checked them all.
pub fn of<'a>(source: &'a Source, watch: &'a Watch, arguments: &Arguments<'a>) -> Vec<SavedOption<'a>> {
    use OnChange::{CarryOn, StartAfresh};
    let subject = &watch.subject;
    let group_by: Vec<_> = subject.grouping.0.iter().map(|column| column.name.clone()).collect();
    let as_given = |name, on_change| option(name, on_change, arguments.field(name));
    let in_lower_case = |name, on_change| {
        option(name, on_change, arguments.get::<String>(name).map(|word| word.trim().to_ascii_lowercase()))
    };
    vec![
        option("source", StartAfresh, &source.quoted),
        option("time_column", StartAfresh, &subject.time.name),
        option("metric", StartAfresh, subject.metric.name()),
        option("value_column", StartAfresh, subject.value.as_ref().map(|column| &column.name)),
        as_given("bucket", StartAfresh),
        option("group_by", StartAfresh, group_by),
        option("time_zone", StartAfresh, subject.calendar.zone.name()),
        option("direction", CarryOn, subject.direction.name()),
        as_given("threshold", CarryOn),
        as_given("history", CarryOn),
        in_lower_case("season", CarryOn),
        as_given("min_rows", CarryOn),
        as_given("min_spread", CarryOn),
        as_given("merge_gap", CarryOn),
        as_given("delay", CarryOn),
        as_given("min_value", CarryOn),
        as_given("max_value", CarryOn),
        as_given("min_change", CarryOn),
        as_given("holidays", CarryOn),
        option("columns", StartAfresh, None::<Vec<String>>),
    ]
}

/// The options that a watch does not have, and must not inherit from a check that it replaces.
pub fn unset_for_watch<'a>() -> impl Iterator<Item = SavedOption<'a>> {
    let words = ["value_column", "season"].map(|name| option(name, OnChange::CarryOn, None::<String>));
    let numbers =
        ["threshold", "history", "min_rows", "min_spread", "merge_gap", "min_value", "max_value", "min_change"];
    words.into_iter().chain(numbers.map(|name| option(name, OnChange::CarryOn, None::<i64>)))
}

/// Adds a check or replaces it. One that was run with a time in the future starts afresh too.
pub fn save(tables: &Tables, check: &str, options: Vec<SavedOption>) {
    let columns = column_list("", options.iter());
    let new_values = column_list("excluded.", options.iter());
    let defining = options.iter().filter(|option| option.on_change == OnChange::StartAfresh);
    let old_series = column_list("c.", defining.clone());
    let new_series = column_list("excluded.", defining);

    let mut parameters = parameters![check];
    parameters.0.extend(options.into_iter().map(|option| option.value));
    let placeholders = (1..=parameters.0.len()).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ");
    let sql = format!(
        "INSERT INTO @.zscore_checks AS c (name, {columns}) VALUES ({placeholders})
         ON CONFLICT (name) DO UPDATE
         SET ({columns}) = ({new_values}),
             (revision, watched_from, judged_until, stored_until) = (
                 SELECT c.revision + (NOT carries_on)::int, CASE WHEN carries_on THEN c.watched_from END,
                        CASE WHEN carries_on THEN c.judged_until END, CASE WHEN carries_on THEN c.stored_until END
                 FROM (SELECT ({old_series}) IS NOT DISTINCT FROM ({new_series})
                              AND (c.judged_until > clock_timestamp()) IS NOT TRUE) AS s(carries_on))"
    );
    tables.execute(&sql, &parameters);
}

fn column_list<'a>(prefix: &str, options: impl Iterator<Item = &'a SavedOption<'a>>) -> String {
    options.map(|option| format!("{prefix}{}", option.name)).collect::<Vec<_>>().join(", ")
}
