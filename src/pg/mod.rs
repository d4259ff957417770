//! Safe wrappers around the parts of PostgreSQL that the rest of the extension stands on.

pub mod aggregate;
pub mod arguments;
pub mod array;
pub mod bounds;
pub mod budget;
pub mod call;
pub mod catalog;
pub mod comparator;
pub mod datum;
pub mod error;
pub mod executor;
mod failure;
pub mod field;
pub mod frame;
pub mod groups;
pub mod guard;
pub mod input;
pub mod locks;
pub mod memory;
pub mod nodes;
mod numeric;
pub mod options;
pub mod order;
pub mod parallel;
pub mod paths;
pub mod planner;
pub mod progress;
pub mod query;
pub mod record;
mod reserve;
pub mod row;
pub mod row_codec;
pub mod settings;
pub mod staged;
pub mod statement;
pub mod subquery;
pub mod text;
pub mod time;
pub mod time_zone;
pub mod transaction;
pub mod trust;
pub mod types;
pub mod varlena;
pub mod window_api;

/// Registers what the library needs once per process.
pub fn init() {
    reserve::init();
    settings::init();
    trust::init();
}
