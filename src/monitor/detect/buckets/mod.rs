//! A metric of each time bucket, judged by a [`Model`] of the buckets before it.
//!
//! What a model learns depends on its own verdicts, and so on every bucket that it has seen. To bound that, time is cut
//! into fixed epochs, and each is judged by a model that started a fixed distance before it.

mod almanac;
mod forecast;
mod freshness;
mod lasting;
mod model;
mod noise;
mod precedents;
mod spread;
mod streak;
mod warm_up;

use allocator_api2::vec::Vec;

use super::band::Transform;
use super::season::DAY;
use super::{Settings, Verdict};
use crate::stats::Host;
use freshness::Freshness;
use model::Model;

/// Enough to have seen a holiday twice, even one that moves with Easter.
const DAYS_OF_MEMORY: i64 = 800;
/// For hours that is enough to have seen it once. Finer buckets learn the months only.
const MOST_BUCKETS_FOR_HOLIDAYS: i64 = 10_000;

/// More would read less before a given bucket, and compute each bucket more often.
const EPOCHS_OF_MEMORY: i64 = 2;
/// A model has seen at least this many times `history` after its warm-up, which is as far back as its slowest part looks.
const HISTORIES_OF_MEMORY: usize = 3;
/// The default `history` is eight weeks.
const DAYS_IN_HISTORY: usize = 56;
/// A share times its count of values is a whole number, but for this much rounding.
const WHOLE_HITS_TOLERANCE: f64 = 1e-6;

/// What kind of number a metric is.
#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Count,
    Sum,
    Share,
    /// A level, or a share if the column holds only 0 and 1.
    Average,
    /// An extreme.
    Level,
    /// A level that moves in steps when its values are whole numbers.
    Median,
    /// Seconds from the newest row to the end of the bucket.
    Freshness,
}

impl Quantity {
    /// Whether it adds up over time: an empty bucket is 0, and a longer one has more.
    pub fn is_additive(self) -> bool {
        matches!(self, Self::Count | Self::Sum)
    }

    /// The scale to try first. It goes by the values and not by the metric's name, so equal facts get equal verdicts.
    fn transform(self) -> Transform {
        match self {
            Self::Count | Self::Sum => Transform::Root,
            Self::Share | Self::Average => Transform::Arcsine,
            Self::Level | Self::Median | Self::Freshness => Transform::Linear,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Bucket {
    pub number: i64,
    /// Its start on the local clock.
    pub local: i64,
    pub value: Option<f64>,
    pub rows: u64,
    /// How many values are behind an average or a share.
    pub sample: u64,
    /// The share by which the bucket may be longer or shorter than most.
    pub slack: f64,
}

impl Bucket {
    fn suits(&self, transform: Transform) -> bool {
        let Some(value) = self.value.filter(|value| value.is_finite()) else { return true };
        let hits = value * self.sample as f64;
        transform.clamp(value) == value
            && (transform != Transform::Arcsine || (hits - hits.round()).abs() < WHOLE_HITS_TOLERANCE)
    }
}

/// What an operator has said about a bucket.
#[derive(Clone, Copy, PartialEq)]
pub enum Feedback {
    None,
    /// It was part of an incident.
    Ignore,
    /// It shows a new level.
    Accept,
}

impl Settings {
    /// The first bucket that can affect a verdict, given the last one with rows at or before it.
    pub fn first_bucket_needed(&self, last_filled: i64) -> i64 {
        let length = self.epoch_length();
        (last_filled.div_euclid(length) - EPOCHS_OF_MEMORY) * length
    }

    /// The buckets in a 56th of `history`, which by default is a day. Changes are timed in these.
    fn unit(&self) -> usize {
        (self.history / DAYS_IN_HISTORY).max(1)
    }

    fn epoch_length(&self) -> i64 {
        let for_holidays = (DAYS_OF_MEMORY * DAY / self.season.slot_length).min(MOST_BUCKETS_FOR_HOLIDAYS);
        for_holidays.max((HISTORIES_OF_MEMORY * self.history + self.min_rows) as i64) / EPOCHS_OF_MEMORY
    }
}

/// Judges one group after another.
pub struct BucketDetector<H: Host> {
    settings: Settings,
    quantity: Quantity,
    /// The epoch of the last bucket that will be judged.
    last_epoch: i64,
    /// The one that gives the verdicts, and then its successors.
    judges: Vec<Judge<H>, H>,
}

struct Judge<H: Host> {
    last_epoch: i64,
    model: Model<H>,
    /// For [`Quantity::Freshness`], whose `model` is that of the rows' arrival.
    freshness: Option<Freshness<H>>,
    /// What it has seen, for as long as a value could show that it needs the linear scale.
    seen: Option<Vec<(Bucket, Feedback), H>>,
}

impl<H: Host> BucketDetector<H> {
    /// `end` is the number after that of the last bucket.
    pub fn new(host: H, settings: Settings, quantity: Quantity, end: i64) -> Self {
        let last_epoch = (end - 1).div_euclid(settings.epoch_length());
        Self { settings, quantity, last_epoch, judges: Vec::new_in(host) }
    }

    pub fn start_group(&mut self) {
        self.judges.clear();
    }

    /// A group's buckets must come in order, from one that has rows, and with the empty ones among them.
    pub fn judge(&mut self, bucket: Bucket, feedback: Feedback) -> Verdict {
        // Only rows move the epoch on, so the model that knew a feed alive is the one that judges it dead.
        if bucket.rows > 0 || self.judges.is_empty() {
            self.enter_epoch(bucket.number.div_euclid(self.settings.epoch_length()));
        }
        let (current, successors) = self.judges.split_first_mut().expect("a judge for the epoch");
        for successor in successors {
            successor.judge(bucket, feedback);
        }
        current.judge(bucket, feedback)
    }

    fn enter_epoch(&mut self, epoch: i64) {
        if self.judges.first().is_some_and(|judge| judge.last_epoch < epoch) {
            self.judges.retain(|judge| judge.last_epoch >= epoch);
        }
        let last_epoch = (epoch + EPOCHS_OF_MEMORY).min(self.last_epoch).max(epoch);
        if self.judges.last().is_none_or(|judge| judge.last_epoch < last_epoch) {
            self.judges.push(Judge::new(*self.judges.allocator(), self.settings, self.quantity, last_epoch));
        }
    }
}

impl<H: Host> Judge<H> {
    fn new(host: H, settings: Settings, quantity: Quantity, last_epoch: i64) -> Self {
        let freshness = (quantity == Quantity::Freshness).then(|| Freshness::new(host, settings));
        let model = match freshness {
            Some(_) => Freshness::arrivals_model(host, settings),
            None => Model::new(host, settings, quantity, quantity.transform()),
        };
        let seen = matches!(quantity, Quantity::Sum | Quantity::Average).then(|| Vec::new_in(host));
        Self { last_epoch, model, freshness, seen }
    }

    fn judge(&mut self, bucket: Bucket, feedback: Feedback) -> Verdict {
        if let Some(freshness) = &mut self.freshness {
            return freshness.judge(&mut self.model, bucket, feedback);
        }
        if let Some(seen) = self.seen.take_if(|_| !bucket.suits(self.model.transform)) {
            let host = *seen.allocator();
            self.model = Model::new(host, self.model.settings, self.model.quantity, Transform::Linear);
            for (bucket, feedback) in seen {
                host.allow_cancel();
                self.model.judge(bucket, feedback);
            }
        }
        if let Some(seen) = &mut self.seen {
            seen.push((bucket, feedback));
        }
        self.model.judge(bucket, feedback)
    }
}
