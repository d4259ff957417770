//! Watching a metric over time, on demand and as saved checks.

mod calendar;
mod checks;
mod detect;
mod extract;
mod metric;
mod series;
mod walk;
mod watch;
