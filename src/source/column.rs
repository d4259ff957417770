//! A column of a source, and what an argument may require of one.

use pgrx::pg_sys::Oid;

use crate::pg::catalog::quote;
use crate::pg::error::{Code, Report};
use crate::pg::input::Input;

#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: String,
    /// The type itself, or a domain's base type.
    pub type_id: Oid,
    pub type_name: String,
    /// What [`as_input`](Self::as_input) makes of it. That is `numeric` for `money`, which cannot be read as it is.
    pub input: Option<Input>,
    /// Empty for a type that has no collation. `None` if the user may not name it.
    pub collate_clause: Option<String>,
    pub is_readable: bool,
    pub is_in_primary_key: bool,
    /// A key or a generated number: it names things rather than measuring them.
    pub is_identifier: bool,
}

impl Column {
    pub fn quoted(&self) -> String {
        quote(&self.name)
    }

    pub fn is_number(&self) -> bool {
        self.input.is_some_and(|input| input != Input::Interval)
    }

    /// The error for an argument that names this column, though its role needs another type.
    pub fn unfit_for(&self, argument: &str, role: Role) -> Report {
        let Self { name, type_name, .. } = self;
        let message = format!("{argument}: column \"{name}\" has type {type_name}, but must be {}", role.description);
        Report::new(Code::ERRCODE_DATATYPE_MISMATCH, message)
    }

    /// `expression` cast to this column's input type, so that it matches one of our overloads exactly.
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
