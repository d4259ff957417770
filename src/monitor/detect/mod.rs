//! Judges each point of a series against the points before it. Nothing here knows of PostgreSQL.
//!
//! `docs/series.md` states the rules, and `make detection` measures them.
#![forbid(unsafe_code)]

mod band;
mod buckets;
mod categories;
mod date_parts;
mod departure;
mod envelope;
mod fences;
mod growth;
mod meter;
mod points;
mod records;
mod season;
mod steps;
mod trailing;

pub use buckets::{Bucket, BucketDetector, Feedback, Quantity};
pub use categories::{Categories, CategoryListener, MOST_VALUES, MOST_VALUES_EVER, Tally};
pub use date_parts::is_date_part;
pub use envelope::{Envelope, Statistic};
pub use growth::Growth;
pub use points::PointDetector;
pub use season::{EPOCH_DAY, FIRST_MONDAY, Season};

use crate::stats::Threshold;
use band::Band;

#[derive(Clone, Copy)]
pub struct Settings {
    pub threshold: Threshold,
    /// How many earlier points a baseline holds.
    pub history: usize,
    pub season: Season,
    pub min_rows: usize,
    /// In the units of the values.
    pub min_spread: f64,
    /// A share of the expected value. A smaller departure is never flagged.
    pub min_change: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Ok,
    Outlier,
    WarmingUp,
    NoData,
}

impl Status {
    pub fn name(self) -> &'static str {
        ["ok", "outlier", "warming_up", "no_data"][self as usize]
    }
}

/// What a point was expected to be. A finite value is flagged when it lies beyond a watched end.
#[derive(Clone, Copy)]
pub struct Expectation {
    pub expected: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy)]
pub struct Verdict {
    pub status: Status,
    pub expectation: Option<Expectation>,
    pub score: Option<f64>,
    pub reason: Option<&'static str>,
    /// The point is not flagged, but cannot show that a fault is over, as on the day off of a feed that has died.
    pub is_inconclusive: bool,
}

impl Verdict {
    const NO_DATA: Self = Self::unjudged(Status::NoData, "no value to measure");
    const WARMING_UP: Self = Self::unjudged(Status::WarmingUp, "too few earlier points");

    /// The expected value, and the low and high end of its range.
    pub fn band(&self) -> [Option<f64>; 3] {
        self.expectation.map_or([None; 3], |band| [band.expected, band.low, band.high].map(Some))
    }

    pub fn is_flagged(&self) -> bool {
        self.status == Status::Outlier
    }

    /// The same verdict on a point that is not a fault after all.
    fn excused(self) -> Self {
        Self { status: Status::Ok, reason: None, ..self }
    }

    pub const fn unjudged(status: Status, reason: &'static str) -> Self {
        Self { status, expectation: None, score: None, reason: Some(reason), is_inconclusive: true }
    }

    /// `reasons` are for a low and for a high outlier.
    fn judged(expectation: Option<Expectation>, score: f64, threshold: Threshold, reasons: [&'static str; 2]) -> Self {
        let reason = threshold.flags(score).then(|| reasons[usize::from(score > 0.0)]);
        Self {
            status: if reason.is_some() { Status::Outlier } else { Status::Ok },
            expectation,
            score: Some(score),
            reason,
            is_inconclusive: false,
        }
    }

    fn in_band(band: Band, value: f64, settings: &Settings, reasons: [&'static str; 2]) -> Self {
        Self::judged(Some(band.expectation(settings)), band.score(value, settings), settings.threshold, reasons)
    }

    /// For a value that no baseline can judge or learn from.
    fn without_baseline(value: Option<f64>, threshold: Threshold) -> Self {
        value.map_or(Self::NO_DATA, |value| Self::judged(None, value, threshold, ["not a finite number"; 2]))
    }
}

/// Numbers a group's incidents from 1.
pub struct Incidents {
    merge_gap: u64,
    count: i64,
    points_since_flag: u64,
}

impl Incidents {
    pub fn new(merge_gap: u64) -> Self {
        Self { merge_gap, count: 0, points_since_flag: u64::MAX }
    }

    /// The incident of the next point, if it is flagged.
    pub fn next(&mut self, verdict: &Verdict) -> Option<i64> {
        self.points_since_flag = self.points_since_flag.saturating_add(u64::from(!verdict.is_inconclusive));
        (verdict.status == Status::Outlier).then(|| {
            self.count += i64::from(std::mem::take(&mut self.points_since_flag) > self.merge_gap);
            self.count
        })
    }
}
