//! Baselines as values: fitting them, and scoring against them or against known parameters.

mod arrays;
mod mean_aggregates;
mod median_aggregates;
mod outlier;
mod scoring;
mod stored;

pub use outlier::zscore_is_outlier;
