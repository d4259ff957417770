//! Changes to a watched table's columns.

use std::collections::BTreeMap;

use crate::monitor::checks::tables::Tables;
use crate::pg::arguments::Arguments;
use crate::pg::query::parameters;
use crate::pg::time::Timestamptz;
use crate::source::Source;

/// An incident's reason names this many changes.
const MOST_NAMED: usize = 10;

const LAST_SEEN: &str = "
    SELECT key, value FROM @.zscore_checks, jsonb_each_text(source_columns) WHERE name = $1";
const REMEMBER: &str = "UPDATE @.zscore_checks SET source_columns = $2::jsonb WHERE name = $1";
const END_ANSWERED: &str = "
    UPDATE @.zscore_incidents SET is_ongoing = false
    WHERE check_name = $1 AND metric = 'columns' AND is_ongoing AND state <> 'open'";
const END_UNDONE: &str = "
    UPDATE @.zscore_incidents SET is_ongoing = false, state = 'closed'
    WHERE check_name = $1 AND metric = 'columns' AND state = 'open' AND reason = $2
    RETURNING id";
const INSERT: &str = "
    INSERT INTO @.zscore_incidents (check_name, revision, group_key, state, is_ongoing, started_at, last_at, metric,
                                    column_name, reason)
    VALUES ($1, $2, '{}', 'open', true, $3, $3, 'columns', $4, $5)
    RETURNING id";

/// The names of the types, by those of the columns.
type Layout = BTreeMap<String, String>;

/// Opens one incident if the columns differ from those last seen, and returns whether it did. A change that undoes
/// that of an open incident closes it instead.
pub fn review_columns(tables: &Tables, check: &str, saved: &Arguments, source: &Source, as_of: i64) -> bool {
    tables.execute(END_ANSWERED, &parameters![check]);
    let mut before = Layout::new();
    tables.query(LAST_SEEN, &parameters![check], |row| {
        before.insert(row.or_default(0), row.or_default(1));
    });
    let now = layout(source);
    let Some((column, reason)) = describe(&before, &now) else { return false };
    remember_columns(tables, check, source);
    if saved.field("source_columns").is_null() {
        return false;
    }

    let mut is_undoing = false;
    let opposite = describe(&now, &before).map(|(_, reason)| reason);
    tables.query(END_UNDONE, &parameters![check, opposite], |_| is_undoing = true);
    if is_undoing {
        return false;
    }
    let revision: i64 = saved.required("revision");
    let mut id = 0;
    tables
        .query(INSERT, &parameters![check, revision, Timestamptz(as_of), column, reason], |row| id = row.or_default(0));
    tables.notify_incident(check, id);
    true
}

pub fn remember_columns(tables: &Tables, check: &str, source: &Source) {
    let json = serde_json::to_string(&layout(source)).expect("strings");
    tables.execute(REMEMBER, &parameters![check, json]);
}

fn layout(source: &Source) -> Layout {
    source.columns.iter().map(|column| (column.name.clone(), column.type_name.clone())).collect()
}

/// The first column that differs, and all the changes in words. What breaks queries comes first.
fn describe<'a>(before: &'a Layout, after: &'a Layout) -> Option<(&'a str, String)> {
    let lost = before.iter().filter_map(|(name, old)| match after.get(name) {
        None => Some((name, format!("column \"{name}\" ({old}) was dropped"))),
        Some(new) => (new != old).then(|| (name, format!("column \"{name}\" changed from {old} to {new}"))),
    });
    let added = after.iter().filter(|(name, _)| !before.contains_key(*name));
    let added = added.map(|(name, new)| (name, format!("column \"{name}\" ({new}) was added")));
    let (names, mut changes): (Vec<_>, Vec<_>) = lost.chain(added).unzip();
    if changes.len() > MOST_NAMED {
        changes.truncate(MOST_NAMED);
        changes.push(format!("and {} more", names.len() - MOST_NAMED));
    }
    Some((names.first()?, changes.join("; ")))
}
