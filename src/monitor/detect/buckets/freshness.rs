//! The age of the newest row. It is too high if the rows of a bucket stop early, or if rows that were due did not come.

use super::model::Model;
use super::{Bucket, Feedback, Quantity};
use crate::monitor::detect::band::{Band, Transform};
use crate::monitor::detect::season::SECOND;
use crate::monitor::detect::{Settings, Status, Verdict};
use crate::stats::{Direction, Host, Threshold};

const STALE: &str = "stale: the newest row is older than usual at this time";
/// However punctual a feed has been, a spread is at least this share of a bucket.
const LEAST_SPREAD: f64 = 0.01;

pub struct Freshness<H: Host> {
    /// Of the age at the end of a bucket that has rows.
    lag: Model<H>,
    /// The last age that was not flagged.
    tolerated: f64,
    /// The score of the present silence, once it has been flagged.
    overdue: Option<f64>,
}

impl<H: Host> Freshness<H> {
    pub fn new(host: H, settings: Settings) -> Self {
        let min_spread = settings.min_spread.max(LEAST_SPREAD * seconds_in_bucket(&settings));
        let lag = Model::new(host, Settings { min_spread, ..settings }, Quantity::Level, Transform::Linear);
        Self { lag, tolerated: 0.0, overdue: None }
    }

    /// The model that says when rows are due.
    pub fn arrivals_model(host: H, settings: Settings) -> Model<H> {
        let threshold = Threshold { direction: Direction::Low, ..settings.threshold };
        let settings = Settings { threshold, min_spread: 0.0, min_change: 0.0, ..settings };
        Model::new(host, settings, Quantity::Count, Transform::Root)
    }

    pub fn judge(&mut self, arrivals: &mut Model<H>, bucket: Bucket, feedback: Feedback) -> Verdict {
        let settings = self.lag.settings;
        let arrival = arrivals.judge(Bucket { value: bucket.value.map(|_| bucket.rows as f64), ..bucket }, feedback);
        let lag = Bucket { value: bucket.value.filter(|_| bucket.rows > 0), sample: 1, ..bucket };
        let lag = self.lag.judge(lag, feedback);
        let Some(age) = bucket.value else { return lag };
        self.overdue = match arrival.status {
            _ if bucket.rows > 0 || feedback == Feedback::Accept => None,
            Status::Outlier => arrival.score.map(f64::abs),
            _ => self.overdue,
        };

        let mut verdict = match lag.status {
            _ if arrival.status == Status::WarmingUp => arrival,
            Status::Ok => lag,
            Status::Outlier => Verdict { reason: Some(STALE), ..lag },
            Status::WarmingUp | Status::NoData => {
                let band = match self.overdue {
                    Some(spreads) => Band::implied(Transform::Linear, self.tolerated, age, spreads),
                    None => Band::linear(age, [0.0; 2]),
                };
                let score = band.score(age, &settings);
                Verdict::judged(Some(band.expectation(&settings)), score, settings.threshold, [STALE; 2])
            }
        };
        if let Some(expectation) = &mut verdict.expectation {
            expectation.low = expectation.low.max(0.0);
        }
        if self.overdue.is_none() {
            self.tolerated = age;
        }
        verdict
    }
}

fn seconds_in_bucket(settings: &Settings) -> f64 {
    settings.season.slot_length as f64 / SECOND as f64
}
