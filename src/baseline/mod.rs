//! Baselines as values: fitting them, and scoring against them or against known parameters.

mod arrays;
mod outlier;
mod scoring;
