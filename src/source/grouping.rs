//! The `group_by` option.

use super::column::{Column, Role};
use super::key_form::{Ambiguity, KeyForm};
use super::relation::Source;
use crate::pg::arguments::Arguments;
use crate::pg::catalog::quote_literal;
use crate::pg::error::{Code, Report};
use crate::pg::query::Row;
use crate::pg::text;
use crate::pg::types::Text;

/// As many as PostgreSQL allows in an index or a partition key.
const MAX_COLUMNS: usize = 32;
/// A function takes at most 100 arguments.
const FIELDS_PER_CALL: usize = 50;
/// A key is copied to Rust's own heap, which must stay small.
const MAX_KEY_MEGABYTES: usize = 1;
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

    /// SQL for a group's key, a `jsonb` object. Where JSON alone would give two groups one key, it has the value's text too.
    pub fn key(&self, spell: impl Fn(usize, &Column) -> String) -> String {
        let fields = self.0.iter().enumerate().map(|(index, column)| (column, spell(index, column)));
        let texts: String = fields.clone().filter_map(|(column, value)| self.added_text(column, &value)).collect();
        format!("({}{texts})", json_object(fields))
    }

    /// The field of a key that may hold the text of a column's value.
    pub fn text_field(&self, column: &Column) -> String {
        let mut field = format!("{}::text", column.name);
        while self.0.iter().any(|other| other.name == field) {
            field.push('_');
        }
        field
    }

    /// SQL that adds the [`text_field`](Self::text_field) to a key, for the values that need it.
    fn added_text(&self, column: &Column, value: &str) -> Option<String> {
        // This is the type's own output, whatever casts it has.
        let text = format!("pg_catalog.format('%s', {value}) COLLATE pg_catalog.\"C\"");
        let is_needed = match KeyForm::of(column.type_id).ambiguity {
            Ambiguity::None => return None,
            Ambiguity::JsonNull => format!("{text} OPERATOR(pg_catalog.=) 'null'"),
            Ambiguity::ArrayBounds => format!("{text} OPERATOR(pg_catalog.~) ':-?[0-9]+]=[{{]'"),
            Ambiguity::Any => format!("{value} IS DISTINCT FROM NULL"),
        };
        let field = quote_literal(&self.text_field(column));
        Some(format!(
            " OPERATOR(pg_catalog.||) CASE WHEN {is_needed} THEN pg_catalog.jsonb_build_object({field}, {text}) ELSE '{{}}' END"
        ))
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
        let key = self.key(&spell);
        let partition = self.clause("PARTITION BY", &spell);
        let keys = self.clause("ORDER BY", &spell);
        // The key is sorted on last, because a sort above the window, as Citus makes, may reorder ties.
        format!(
            "SELECT CASE WHEN pg_catalog.row_number() OVER ({partition} {order_by} ROWS CURRENT ROW)
                              OPERATOR(pg_catalog.=) 1
                         THEN {key}::pg_catalog.text END, {select}
             FROM {from} {keys}{}, 1 NULLS LAST",
            order.map(|order| format!(", {order}")).unwrap_or_default()
        )
    }
}

/// A column that holds a group's key as text.
#[inline]
pub fn read_key(row: Row, index: usize) -> Option<String> {
    let key: Text = row.get(index)?;
    if key.len() > MAX_KEY_MEGABYTES << 20 {
        let message = format!("a group's key has {} bytes, and the limit is {MAX_KEY_MEGABYTES} MB", key.len());
        Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message)
            .hint("Use columns with shorter values in group_by, or a view that hashes them.")
            .raise();
    }
    Some(text::from_server(&key))
}

/// SQL for a `jsonb` object with the columns' names as keys. It has no subquery, which Citus could not distribute.
pub fn json_object<'a>(fields: impl IntoIterator<Item = (&'a Column, String)>) -> String {
    let fields: Vec<_> =
        fields.into_iter().map(|(column, value)| format!("{}, {value}", quote_literal(&column.name))).collect();
    let parts =
        fields.chunks(FIELDS_PER_CALL).map(|part| format!("pg_catalog.jsonb_build_object({})", part.join(", ")));
    format!("({})", parts.collect::<Vec<_>>().join(" OPERATOR(pg_catalog.||) "))
}
