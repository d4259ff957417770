//! Saved checks: series that run on a schedule and record their incidents.

mod access;
mod alerts;
mod causes;
mod definitions;
mod episodes;
mod explain;
mod extent;
mod findings;
mod format;
mod heap;
mod history;
mod incidents;
mod judge;
mod key_reader;
mod keys;
mod migration;
mod options;
mod plot;
mod points;
mod recorded;
mod run;
mod status;
mod subject;
mod table;
mod tables;

pub use alerts::{accept, assert_checks, dismiss};
pub use definitions::{add_check, drop_check};
pub use explain::explain;
pub use plot::plot_incident;
pub use run::{run_and_commit, run_checks};
pub use status::status;
pub use table::{watch, watch_schema};
pub use tables::init;
