//! The table that a report reads: its columns, and SQL that names them safely.
//!
//! Generated SQL runs under the caller's `search_path`, which their views and policies may rely on.
//! So it gives every function, operator and type its schema.
#![forbid(unsafe_code)]

mod column;
mod grouped;
mod grouping;
mod key_form;
pub mod key_tape;
mod relation;

pub use column::{Column, Role};
pub use grouped::{GroupedRows, RowOrder, group_key};
pub use grouping::{Grouping, ONLY_GROUP, json_object, read_key};
pub use key_form::LooseColumn;
pub use relation::Source;
