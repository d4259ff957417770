//! Watching a metric over time, on demand and as saved checks.
#![forbid(unsafe_code)]

mod bucket_number;
mod calendar;
pub mod checks;
mod detect;
mod extract;
mod metric;
mod policy;
mod series;
mod value_counts;
mod walk;
mod watch;

pub use bucket_number::BucketNumbering;
pub use series::series;
pub use value_counts::ValueCounts;
