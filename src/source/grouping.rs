//! The `group_by` option.

use super::column::{Column, Role};
use super::relation::Source;
use crate::pg::arguments::Arguments;
use crate::pg::catalog::quote_literal;

/// As many as PostgreSQL allows in an index or a partition key.
const MAX_COLUMNS: usize = 32;
/// A function takes at most 100 arguments.
const FIELDS_PER_CALL: usize = 50;
/// The key of the one group that there is without `group_by`.
pub const ONLY_GROUP: &str = "{}";

/// The columns whose values split a source into groups.
pub struct Grouping(pub Vec<Column>);

impl Grouping {
    pub fn read(source: &Source, arguments: &Arguments) -> Self {
        let names = arguments.required_list("group_by", MAX_COLUMNS);
        Self(source.columns("group_by", &names, Role::ANY))
    }

    /// `clause` followed by the keys, or nothing if there are none. `spell` gives the SQL for a key.
    pub fn clause(&self, clause: &str, spell: impl Fn(usize, &Column) -> String) -> String {
        let keys: Vec<_> = self.0.iter().enumerate().map(|(index, column)| spell(index, column)).collect();
        if keys.is_empty() { String::new() } else { format!("{clause} {}", keys.join(", ")) }
    }

    /// A query that returns the rows of `from` group by group. Its first column is the group's key as
    /// JSON text on a group's first row, and NULL on its others and when there is no grouping.
    ///
    /// `order` sorts the rows within a group.
    pub fn in_order(
        &self,
        select: &str,
        from: &str,
        order: Option<&str>,
        spell: impl Fn(usize, &Column) -> String,
    ) -> String {
        let order_by = order.map(|order| format!("ORDER BY {order}")).unwrap_or_default();
        if self.0.is_empty() {
            return format!("SELECT NULL::pg_catalog.text, {select} FROM {from} {order_by}");
        }
        let key = json_object(self.0.iter().enumerate().map(|(index, column)| (column, spell(index, column))));
        let partition = self.clause("PARTITION BY", &spell);
        let keys = self.clause("ORDER BY", &spell);
        format!(
            "SELECT CASE WHEN pg_catalog.row_number() OVER ({partition} {order_by} ROWS CURRENT ROW)
                              OPERATOR(pg_catalog.=) 1
                         THEN {key}::pg_catalog.text END, {select}
             FROM {from} {keys}{}",
            order.map(|order| format!(", {order}")).unwrap_or_default()
        )
    }
}

/// SQL for a `jsonb` object with the columns' names as keys. It has no subquery, which Citus could not distribute.
pub fn json_object<'a>(fields: impl IntoIterator<Item = (&'a Column, String)>) -> String {
    let fields: Vec<_> =
        fields.into_iter().map(|(column, value)| format!("{}, {value}", quote_literal(&column.name))).collect();
    let parts =
        fields.chunks(FIELDS_PER_CALL).map(|part| format!("pg_catalog.jsonb_build_object({})", part.join(", ")));
    format!("({})", parts.collect::<Vec<_>>().join(" OPERATOR(pg_catalog.||) "))
}
