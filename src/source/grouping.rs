//! The `group_by` option.

use super::column::{Column, Role};
use super::relation::Source;
use crate::pg::arguments::Arguments;
use crate::pg::options;

const MAX_COLUMNS: usize = 32;

/// The columns whose values split a source into groups.
pub struct Grouping(pub Vec<Column>);

impl Grouping {
    pub fn read(source: &Source, arguments: &mut Arguments) -> Self {
        let names = options::required("group_by", arguments.texts("group_by", MAX_COLUMNS));
        Self(source.columns("group_by", &names, Role::ANY))
    }

    /// `clause` followed by the keys, or nothing if there are none. `spell` gives the SQL for a key.
    pub fn clause(&self, clause: &str, spell: impl Fn(usize, &Column) -> String) -> String {
        let keys: Vec<_> = self.0.iter().enumerate().map(|(index, column)| spell(index, column)).collect();
        if keys.is_empty() { String::new() } else { format!("{clause} {}", keys.join(", ")) }
    }

    /// A query that returns the rows of `from` group by group. Its first column is the group's key as
    /// `jsonb` on a group's first row, and NULL on its others and when there is no grouping.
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
            return format!("SELECT NULL::pg_catalog.jsonb, {select} FROM {from} {order_by}");
        }
        let key = json_object(self.0.iter().enumerate().map(|(index, column)| (column, spell(index, column))));
        let (partition, keys) = (self.clause("PARTITION BY", &spell), self.clause("ORDER BY", &spell));
        format!(
            "SELECT CASE WHEN pg_catalog.row_number() OVER ({partition} {order_by} ROWS CURRENT ROW)
                              OPERATOR(pg_catalog.=) 1
                         THEN {key} END, {select}
             FROM {from} {keys}{}",
            order.map(|order| format!(", {order}")).unwrap_or_default()
        )
    }
}

/// SQL for a `jsonb` object with the columns' names as keys. Unlike `jsonb_build_object`, it takes any number.
pub fn json_object<'a>(fields: impl IntoIterator<Item = (&'a Column, String)>) -> String {
    let fields: Vec<_> = fields.into_iter().map(|(column, value)| format!("{value} AS {}", column.quoted())).collect();
    format!("(SELECT pg_catalog.to_jsonb(fields.*) FROM (SELECT {}) fields)", fields.join(", "))
}
