//! The queries that read a series from its source.

mod buckets;
mod recording;
mod rows;

pub use buckets::{Filled, MAX_POINTS};
pub use rows::Reading;

use super::watch::{SeriesSubject, Watch};
use crate::pg::query::Parameters;
use crate::pg::time::{Clock, Timestamp, Timestamptz};
use crate::source::{Source, group_key};

/// A stretch of a series, with the history that its verdicts need.
pub struct Extract<'a> {
    pub source: &'a Source,
    pub watch: &'a Watch,
    /// The first instant whose verdict matters.
    pub since: Option<i64>,
    pub until: i64,
}

impl SeriesSubject {
    /// SQL for the number of a row's bucket. Its time must be before `until`.
    pub fn bucket_number(&self, source: &Source, until: i64, parameters: &mut Parameters) -> String {
        format!(
            "{}.zscore_bucket_number({}::pg_catalog.{}, {}, {}, {})",
            source.extension,
            self.time.quoted(),
            self.calendar.clock.type_name(),
            parameters.bind(self.calendar.width.interval()),
            parameters.bind(self.calendar.zone.name()),
            parameters.bind(Timestamptz(until)),
        )
    }

    /// A condition on the bare time column, which an index can serve. It leaves out NULL times.
    pub fn between(&self, from: Option<i64>, to: i64, parameters: &mut Parameters) -> String {
        let time = self.time.quoted();
        let mut calendar = self.calendar;
        let mut bound = |operator: &str, instant: i64| {
            let value = match calendar.clock {
                Clock::Instant => parameters.bind(Timestamptz(instant)),
                // A clock that is about to jump forward still shows the earlier time.
                _ => parameters.bind(Timestamp(instant + calendar.zone.offset_at(instant - 1))),
            };
            format!("{time} OPERATOR(pg_catalog.{operator}) {value}")
        };
        [from.map(|from| bound(">=", from)), Some(bound("<", to))]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" AND ")
    }
}
