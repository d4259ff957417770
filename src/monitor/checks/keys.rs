//! Gives group keys that are equal in SQL one spelling, as `'DE'` and `'de'` are in `citext`.

use std::collections::{HashMap, HashSet};

use pgrx::pg_sys::{BOOLOID, DATEOID, INT2OID, INT4OID, INT8OID, Oid, TEXTOID, UUIDOID, VARCHAROID};

use super::tables::Tables;
use crate::pg::catalog;
use crate::pg::error::{Code, Report};
use crate::pg::query::parameters;
use crate::source::{Column, Grouping, Source};

/// Their keys are held on Rust's own heap, which must stay small.
const MAX_GROUPS: usize = 500_000;
/// Equal values of these have the same JSON, unless a collation says otherwise.
const SPELT_ONE_WAY: [Oid; 8] = [BOOLOID, INT2OID, INT4OID, INT8OID, TEXTOID, VARCHAROID, UUIDOID, DATEOID];

/// The type `$3` as SQL, and the collation of column `$2` of `$1` if it can make different bytes equal.
const TYPE_AND_COLLATION: &str = "
    SELECT format_type($3, -1), (
        SELECT ' COLLATE ' || c.oid::regcollation FROM pg_attribute a JOIN pg_collation c ON c.oid = a.attcollation
        WHERE a.attrelid = $1::regclass AND a.attname = $2::name AND NOT c.collisdeterministic)";

/// The keys that one query of the source returned.
#[derive(Default)]
pub struct Keys(pub HashSet<String>);

impl Keys {
    pub fn add(&mut self, key: &str) {
        if !self.0.contains(key) && self.0.insert(key.into()) && self.0.len() > MAX_GROUPS {
            Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, format!("the check has over {MAX_GROUPS} groups"))
                .hint("Use fewer columns in group_by, or ones with fewer values.")
                .raise();
        }
    }

    /// Maps each key, of these or of the check's findings, that is not the first spelling of its group to that one.
    pub fn spellings(
        &self,
        tables: &Tables,
        check: &str,
        source: &Source,
        grouping: &Grouping,
    ) -> HashMap<String, String> {
        let mut spellings = HashMap::new();
        let definitions: Vec<_> = grouping.0.iter().map(|column| definition(source, column)).collect();
        if definitions.iter().all(|(_, is_spelt_one_way)| *is_spelt_one_way) {
            return spellings;
        }
        // `Tables::query` would replace an `@.` in a column's name.
        let columns = definitions.into_iter().map(|(definition, _)| definition).collect::<Vec<_>>().join(", ");
        let partition = grouping.clause("PARTITION BY", |_, column| format!("typed.{}", column.quoted()));
        let schema = catalog::quote(&tables.schema);
        let sql = format!(
            "SELECT key, first FROM (
                 SELECT known.key, first_value(known.key) OVER ({partition} ORDER BY known.age, known.key) AS first
                 FROM (SELECT DISTINCT group_key::text, 1 FROM {schema}.zscore_points WHERE check_name = $1
                       UNION ALL
                       SELECT DISTINCT f.group_key::text, 2
                       FROM {schema}.zscore_findings f JOIN {schema}.zscore_incidents i ON i.id = f.incident_id
                       JOIN {schema}.zscore_checks c ON (c.name, c.revision) = (i.check_name, i.revision)
                       WHERE c.name = $1
                       UNION ALL
                       SELECT unnest($2), 3) AS known(key, age),
                      jsonb_to_record(known.key::jsonb) AS typed({columns})) s
             WHERE key <> first"
        );
        let keys: Vec<_> = self.0.iter().cloned().collect();
        parameters![check, keys].execute(&sql, |row| {
            spellings.insert(row.or_default(0), row.or_default(1));
        });
        spellings
    }
}

/// The column's entry in a column definition list, and whether its equal values have the same JSON.
fn definition(source: &Source, column: &Column) -> (String, bool) {
    let mut type_name = String::new();
    let mut collation = String::new();
    parameters![&source.quoted, &column.name, column.type_id]
        .look_up(TYPE_AND_COLLATION, |row| (type_name, collation) = (row.or_default(0), row.or_default(1)));
    let is_spelt_one_way = collation.is_empty() && SPELT_ONE_WAY.contains(&column.type_id);
    (format!("{} {type_name}{collation}", column.quoted()), is_spelt_one_way)
}
