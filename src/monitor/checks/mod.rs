//! Saved checks: series that run on a schedule and record their incidents.

mod alerts;
mod definitions;
mod incidents;
mod review;
mod run;
mod tables;
mod trust;
