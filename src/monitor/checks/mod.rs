//! Saved checks: series that run on a schedule and record their incidents.

mod alerts;
mod definitions;
mod format;
mod incidents;
mod migration;
mod options;
mod review;
mod run;
mod tables;

pub use alerts::{accept, assert_checks, dismiss};
pub use definitions::{add_check, drop_check};
pub use run::run_checks;
pub use tables::init;
