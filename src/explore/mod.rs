//! One-call reports on any table: profile, outliers, sweep, assert and charts.
#![forbid(unsafe_code)]

mod chart;
mod outliers;
mod plots;
mod profile;
mod request;

pub use outliers::{assert, outliers, sweep};
pub use plots::{histogram, plot};
pub use profile::profile;
