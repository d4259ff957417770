//! What the directions of a series' steps show: that it is a meter, or that it has stopped moving.

use std::cmp::Ordering;

use super::season::DAY;
use super::trailing::TrailingRanks;
use crate::stats::{Host, Rows};

/// A meter has this many rises for each fall, and as many again. Noise does not come close.
const RISES_PER_FALL: usize = 10;
/// A meter may have fallen this often, and once more in each `POINTS_PER_FALL`, so one fault does not hide the next.
/// More falls than that are a habit, such as a daily reset.
const FORGIVEN_FALLS: usize = 2;
const POINTS_PER_FALL: usize = 500;

/// A series that has changed fewer times has not shown how long it may rest.
const CHANGES_BEFORE_STUCK: usize = 30;
/// It takes two nights to learn that a series rests at night.
const TIME_BEFORE_STUCK: u64 = 2 * DAY as u64;
/// Any reading may come twice in a row.
const LEAST_USUAL_RUN: f64 = 2.0;
/// The spread of a run's length, in usual runs. At the default threshold a run is stuck at six times the usual, which
/// passes a weekend of 60 hours after nights of 12.
const RUN_SPREAD: f64 = 2.0;

pub struct Steps<H: Host> {
    history: u64,
    directions: Rows<H, Ordering>,
    rises: usize,
    falls: usize,
    /// How many equal readings end the series, up to `history`.
    run: u64,
    /// The lengths of the earlier runs that were longer than the least usual one.
    long_runs: TrailingRanks<H>,
    first_time: Option<i64>,
}

impl<H: Host> Steps<H> {
    pub fn new(host: H, history: usize) -> Self {
        Self {
            history: history as u64,
            directions: Rows::new(host),
            rises: 0,
            falls: 0,
            run: 1,
            long_runs: TrailingRanks::new(host),
            first_time: None,
        }
    }

    #[inline]
    pub fn push(&mut self, step: f64, local: i64) {
        let direction = step.partial_cmp(&0.0).unwrap_or(Ordering::Equal);
        let position = self.directions.end();
        self.first_time.get_or_insert(local);
        self.directions.push(direction);
        self.rises += usize::from(direction.is_gt());
        self.falls += usize::from(direction.is_lt());
        if let Some(oldest) = position.checked_sub(self.history) {
            self.rises -= usize::from(self.directions.get(oldest).is_gt());
            self.falls -= usize::from(self.directions.get(oldest).is_lt());
            self.directions.release_before(oldest);
            self.long_runs.drop_before(oldest);
        }
        if direction.is_ne() && self.run as f64 > LEAST_USUAL_RUN {
            self.long_runs.push(position, self.run as f64);
        }
        self.run = if direction.is_eq() { self.history.min(self.run + 1) } else { 1 };
    }

    /// Whether the series only rises, but for rare faults.
    pub fn is_meter(&self) -> bool {
        let points = self.directions.end().min(self.history) as usize;
        self.falls <= FORGIVEN_FALLS + points / POINTS_PER_FALL && self.rises >= RISES_PER_FALL * (self.falls + 1)
    }

    /// The score of the run of equal readings that ends the series, if it is longer than usual.
    #[inline]
    pub fn stuck_score(&self, local: i64) -> Option<f64> {
        // The longest run is passed over, because it may have been a fault too.
        let usual_run = self.long_runs.largest(1).unwrap_or(LEAST_USUAL_RUN);
        let is_ready = || {
            let has_seen_nights = self.first_time.is_some_and(|first| local.abs_diff(first) >= TIME_BEFORE_STUCK);
            self.rises + self.falls >= CHANGES_BEFORE_STUCK && (has_seen_nights || self.directions.end() > self.history)
        };
        (self.run as f64 > usual_run && is_ready()).then(|| self.run as f64 / (RUN_SPREAD * usual_run))
    }
}
