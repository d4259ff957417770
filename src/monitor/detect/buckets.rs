//! A metric of each time bucket. Flagged buckets are never learned, so an outage cannot become normal.

use super::band::{Band, Side, Transform};
use super::forecast::{self, Forecast, Noise};
use super::trailing::Trailing;
use super::{Settings, Status, Verdict};
use crate::stats::{Direction, Host, Threshold};

/// The root of a random count varies by a half at any level. The rest allows for the forecast's own error, and
/// makes an empty bucket an outlier from about 6 expected rows, where chance gives two in a thousand.
const COUNT_NOISE: f64 = 0.7;
/// The same for the root of a sum, in roots of the average amount. Amounts vary too.
const SUM_NOISE: f64 = 1.15;
/// The error of rounding to a whole number.
const WHOLE_NUMBER_NOISE: f64 = 0.3;
/// A median of this many rows is about as likely to stray down as up.
const STEADY_MEDIAN_ROWS: u64 = 20;
/// With this many values in a slot, one bad one cannot spoil it.
const VALUES_PER_SLOT: usize = 3;
/// A bucket whose length is more doubtful than this is not learned.
const MOST_SLACK_LEARNED: f64 = 0.1;

/// What kind of number a metric is, which decides how it varies by chance.
#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Count,
    Sum,
    Share,
    /// A level, or a share if the column holds only 0 and 1.
    Average,
    /// An extreme.
    Level,
    /// Seconds from the newest row to the end of the bucket.
    Freshness,
    /// A level that moves in steps when its values are whole numbers.
    Median,
}

impl Quantity {
    /// Whether it adds up over time: an empty bucket is 0, and a longer one has more.
    pub fn is_additive(self) -> bool {
        matches!(self, Self::Count | Self::Sum)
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

/// What an operator has said about a bucket.
#[derive(Clone, Copy, PartialEq)]
pub enum Lesson {
    None,
    /// It was part of an incident.
    Ignore,
    /// It shows a new level.
    Accept,
}

impl Settings {
    /// The first bucket that can affect a verdict, given the last one with rows at or before it.
    pub fn first_bucket_needed(&self, last_filled: i64) -> i64 {
        last_filled - self.bucket_reach() as i64
    }

    /// The learned buckets before a given one that can affect its verdict.
    pub fn bucket_reach(&self) -> usize {
        (2 * self.history + forecast::recent_len(self)).max(self.min_rows)
    }
}

pub struct BucketDetector<H: Host> {
    settings: Settings,
    quantity: Quantity,
    forecast: Forecast<H>,
    learned: usize,
    /// For a sum: the average amount in each recent bucket that had rows.
    amounts: Trailing<H>,
    /// How many points were learned since the last negative one, and since the last that was not whole.
    non_negative_run: usize,
    whole_run: usize,
    /// How many buckets in a row have been accepted, and have been outliers on a side that is not watched.
    accepted_run: usize,
    unwatched_run: usize,
}

impl<H: Host> BucketDetector<H> {
    pub fn new(host: H, settings: Settings, quantity: Quantity, _end: i64) -> Self {
        Self {
            settings,
            quantity,
            forecast: Forecast::new(host, &settings, quantity.is_additive()),
            learned: 0,
            amounts: Trailing::new(host, settings.history),
            non_negative_run: 0,
            whole_run: 0,
            accepted_run: 0,
            unwatched_run: 0,
        }
    }

    pub fn judge(&mut self, bucket: Bucket, lesson: Lesson) -> Verdict {
        let settings = self.settings;
        let Some(value) = bucket.value.filter(|value| value.is_finite()) else {
            return Verdict::without_baseline(bucket.value, settings.threshold);
        };
        // Nobody is told of a change on the unwatched side, so one that lasts has to be accepted unasked.
        let is_accepted = lesson == Lesson::Accept || self.unwatched_run >= settings.min_rows;
        self.accepted_run = if is_accepted { self.accepted_run + 1 } else { 0 };
        if is_accepted {
            self.move_level(settings.season.slot(bucket.local), value);
        }

        let wanted = (settings.min_rows / settings.season.slots).min(VALUES_PER_SLOT);
        if self.learned < settings.min_rows || !self.forecast.is_ready(self.settings.season.slot(bucket.local), wanted)
        {
            if lesson != Lesson::Ignore {
                self.learn(bucket, value, self.learned < settings.min_rows + settings.season.slots && !is_accepted);
            }
            return Verdict::WARMING_UP;
        }
        self.forecast.end_warm_up();
        let band = self.band(bucket);
        let score = band.score(value, &settings);
        let is_unusual = Threshold { direction: Direction::Both, ..settings.threshold }.flags(score) && !is_accepted;
        self.unwatched_run = if is_unusual && !settings.threshold.flags(score) { self.unwatched_run + 1 } else { 0 };
        if !is_unusual && lesson != Lesson::Ignore {
            self.learn(bucket, value, !is_accepted);
        }

        let mut expectation = band.expectation(&settings);
        if matches!(self.quantity, Quantity::Count | Quantity::Share) {
            expectation.low = expectation.low.max(0.0);
        }
        let too_low = if bucket.rows == 0 { "no rows" } else { "lower than expected" };
        let verdict = Verdict::judged(Some(expectation), score, settings.threshold, [too_low, "higher than expected"]);
        if is_accepted { Verdict { status: Status::Ok, reason: None, ..verdict } } else { verdict }
    }

    fn transform(&self) -> Transform {
        match self.quantity {
            Quantity::Count | Quantity::Sum => Transform::Root,
            Quantity::Share => Transform::Arcsine,
            Quantity::Level | Quantity::Median | Quantity::Average | Quantity::Freshness => Transform::Linear,
        }
    }

    /// Whether a run covers all of the baseline.
    fn is_throughout(&self, run: usize) -> bool {
        run >= self.learned.min(self.settings.history)
    }

    fn band(&mut self, bucket: Bucket) -> Band {
        let transform = self.transform();
        let (center, is_non_negative) = (
            self.forecast.expected(self.settings.season.slot(bucket.local)).unwrap_or_default(),
            self.is_throughout(self.non_negative_run),
        );
        let center = if is_non_negative { center.max(0.0) } else { center };
        let (expected, noise) = (transform.undo(center), self.noise(bucket, center));
        let spread = self.forecast.spread(noise);
        let slack = if self.quantity.is_additive() { expected.abs() * bucket.slack } else { 0.0 };
        let [below, mut above] = [-slack, slack].map(|slack| Side { transform, start: expected + slack, spread });
        // Averages and maxima of positive amounts stray far upward and little downward.
        let is_skewed = matches!(self.quantity, Quantity::Level | Quantity::Average)
            || (self.quantity == Quantity::Median && bucket.rows < STEADY_MEDIAN_ROWS);
        if is_skewed && is_non_negative && expected > 0.0 {
            above = Side { transform: Transform::Logarithm, start: expected, spread: (spread / expected).ln_1p() };
        }
        Band { expected, sides: [below, above] }
    }

    /// `center` is the expected value on the transformed scale.
    fn noise(&mut self, bucket: Bucket, center: f64) -> Noise {
        let per_row = 1.0 / bucket.rows.max(1) as f64;
        match self.quantity {
            Quantity::Count => Noise { sampling: COUNT_NOISE.powi(2), weight: center * center },
            Quantity::Sum => Noise { sampling: SUM_NOISE.powi(2) * self.amounts.mean(), weight: center * center },
            Quantity::Share => Noise { sampling: COUNT_NOISE.powi(2) * per_row, weight: 1.0 },
            Quantity::Median if self.is_throughout(self.whole_run) => {
                Noise { sampling: WHOLE_NUMBER_NOISE.powi(2), weight: per_row }
            }
            Quantity::Level | Quantity::Median | Quantity::Average | Quantity::Freshness => {
                Noise { sampling: 0.0, weight: per_row }
            }
        }
    }

    fn learn(&mut self, bucket: Bucket, value: f64, with_error: bool) {
        if bucket.slack > MOST_SLACK_LEARNED && self.quantity.is_additive() {
            return;
        }
        if self.quantity == Quantity::Sum && bucket.rows > 0 {
            self.amounts.push(value.abs() / bucket.rows as f64);
        }
        self.learned += 1;
        self.non_negative_run = if value >= 0.0 { self.non_negative_run + 1 } else { 0 };
        self.whole_run = if (2.0 * value).fract() == 0.0 { self.whole_run + 1 } else { 0 };
        let center = self.forecast.expected(self.settings.season.slot(bucket.local)).unwrap_or_default();
        let noise = with_error.then(|| self.noise(bucket, center));
        self.forecast.learn(self.settings.season.slot(bucket.local), self.transform().apply(value), noise);
    }

    /// Moves the baseline to the average level of the accepted buckets so far, and keeps its seasonal shape.
    fn move_level(&mut self, slot: usize, value: f64) {
        let Some(expected) = self.forecast.expected(slot) else { return };
        let step = (self.transform().apply(value) - expected) / self.accepted_run as f64;
        if self.quantity.is_additive() && expected > 1.0 {
            self.forecast.rebase(|old| old * (1.0 + step / expected));
        } else {
            self.forecast.rebase(|old| old + step);
        }
    }
}
