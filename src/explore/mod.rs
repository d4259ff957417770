//! One-call reports on any table: profile, outliers, sweep, assert and charts.

mod chart;
mod outliers;
mod plots;
mod profile;
mod request;
