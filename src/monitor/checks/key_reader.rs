//! SQL that compares group keys as `GROUP BY` compared their values.

use super::definitions::Check;
use crate::pg::catalog::quote_literal;
use crate::pg::guard;
use crate::pg::query::parameters;
use crate::source::{Grouping, LooseColumn};

/// Each `key` that its methods take is SQL for a `jsonb`.
pub struct KeyReader<'a> {
    grouping: &'a Grouping,
    /// The columns that are read back. The others are compared as JSON.
    loose: Vec<LooseColumn<'a>>,
}

impl<'a> KeyReader<'a> {
    pub fn of(check: &'a Check) -> Self {
        let grouping = check.subject.grouping();
        let loose = grouping.0.iter().filter_map(|column| LooseColumn::of(&check.source, column)).collect();
        Self { grouping, loose }
    }

    /// Whether each group has only one key.
    pub fn is_exact(&self) -> bool {
        self.loose.is_empty()
    }

    /// Expressions that are all equal for two keys of one group.
    pub fn identity(&self, key: &str) -> String {
        let values = self.loose.iter().map(|loose| format!(", {} {}", self.value(loose, key), loose.collate_clause));
        self.exact_part(key) + &values.collect::<String>()
    }

    /// Whether all of `keys` are values of the columns' present types. Those may have changed since a key was stored.
    pub fn can_read(&self, keys: &Vec<String>) -> bool {
        let sql = format!("SELECT {} FROM unnest($1) AS known(key)", self.identity("known.key::jsonb"));
        guard::in_subtransaction(|| parameters![keys].execute(&sql, |_| {})).is_ok()
    }

    /// A condition for the source's rows that are in the group of `stored`, which `key` must evaluate to.
    pub fn rows_of(mut self, stored: &str, key: &str) -> String {
        if !self.is_exact() && !self.can_read(&vec![stored.into()]) {
            self.loose.clear();
        }
        let own = self.exact_part(&self.grouping.key(|_, column| column.quoted()));
        let mut condition = format!("{own} OPERATOR(pg_catalog.=) (SELECT {})", self.exact_part(key));
        for loose in &self.loose {
            let own = format!("{}::{}", loose.column.quoted(), loose.type_name);
            let value = self.value(loose, key);
            // Arrays compare by their elements' own equality, as `GROUP BY` does, and take two NULLs for equal.
            // But the constructor makes the same of an empty array and a NULL one.
            condition += &format!(
                " AND ARRAY[{own}] OPERATOR(pg_catalog.=) (SELECT ARRAY[{value}])
                  AND pg_catalog.num_nulls({own}) OPERATOR(pg_catalog.=) (SELECT pg_catalog.num_nulls({value}))"
            );
        }
        condition
    }

    /// The key without its loose columns.
    fn exact_part(&self, key: &str) -> String {
        let fields =
            self.loose.iter().flat_map(|loose| [loose.column.name.clone(), self.grouping.text_field(loose.column)]);
        let fields: Vec<_> = fields.map(|field| quote_literal(&field)).collect();
        format!("({key} OPERATOR(pg_catalog.-) ARRAY[{}]::pg_catalog.text[])", fields.join(", "))
    }

    fn value(&self, LooseColumn { column, type_name, .. }: &LooseColumn, key: &str) -> String {
        let name = column.quoted();
        let text = format!("({key} OPERATOR(pg_catalog.->>) {})", quote_literal(&self.grouping.text_field(column)));
        format!(
            "(CASE WHEN {text} IS NOT NULL THEN {text}::{type_name}
                   ELSE (SELECT typed.{name} FROM pg_catalog.jsonb_to_record({key}) AS typed({name} {type_name})) END)"
        )
    }
}
