//! Baselines as values: fitting them, and scoring against them or against known parameters.

mod arrays;
mod mean_aggregates;
mod median_aggregates;
mod outlier;
mod scoring;
mod stored;

pub use mean_aggregates::{zscore_agg_final, zscore_agg_step};
pub use median_aggregates::{modified_zscore_agg_final, zscore_mad_final, zscore_median_final, zscore_median_step};
pub use outlier::zscore_is_outlier;
pub use stored::BaselineWriter;
