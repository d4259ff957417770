//! Saved checks: series that run on a schedule and record their incidents.

mod alerts;
mod definitions;
mod incidents;
mod run;
mod tables;
mod trust;

use pgrx::pg_sys::Datum;

/// What a function that returns `void` returns.
fn void() -> Option<Datum> {
    Some(Datum::null())
}
