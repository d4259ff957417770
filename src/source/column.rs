//! A column of a source, and what an argument may require of one.

use pgrx::pg_sys::Oid;

use crate::pg::catalog::quote;
use crate::pg::input::Input;

#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: String,
    /// The type itself, or a domain's base type.
    pub type_id: Oid,
    pub type_name: String,
    pub input: Option<Input>,
    pub is_readable: bool,
    pub is_in_primary_key: bool,
    /// A key or a generated number: it names things rather than measuring them.
    pub is_identifier: bool,
}

impl Column {
    pub fn quoted(&self) -> String {
        quote(&self.name)
    }

    /// `expression` cast to this column's base type, so that it matches one of our overloads exactly.
    pub fn as_input(&self, expression: &str) -> String {
        format!("{expression}::pg_catalog.{}", self.input.expect("a scorable column").type_name())
    }
}

/// What an argument's column has to be.
#[derive(Clone, Copy)]
pub struct Role {
    pub description: &'static str,
    pub accepts: fn(&Column) -> bool,
}

impl Role {
    pub const ANY: Self = Self { description: "any type", accepts: |_| true };
    pub const MEASURE: Self = Self { description: "a number or an interval", accepts: |column| column.input.is_some() };
}
