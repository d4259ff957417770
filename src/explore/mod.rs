//! One-call reports on any table: profile, outliers, sweep, assert and charts.
#![forbid(unsafe_code)]

pub mod chart;
mod columns;
mod joint;
mod outliers;
mod plots;
mod profile;
mod request;
mod shape;
mod sweep;

pub use joint::{JointRows, JointScorer};
pub use outliers::{assert, outliers};
pub use plots::{histogram, plot, read_format};
pub use profile::profile;
pub use sweep::sweep;
