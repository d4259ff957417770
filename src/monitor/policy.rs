//! Hard limits and holidays: what the user knows of a series, which overrules what a detector has learned.

use std::ops::Range;

use super::detect::{Expectation, Status, Verdict};
use crate::pg::time::DAY;
use crate::stats::Threshold;

const HOLIDAY: &str = "the day is listed in holidays, so it is not judged";
const TOO_LOW: &str = "below min_value, the lowest value allowed";
const TOO_HIGH: &str = "above max_value, the highest value allowed";

pub struct Policy {
    /// Infinite where there is no limit. The first is not above the second.
    pub min_value: f64,
    pub max_value: f64,
    /// Their starts on the local clock, in order and each once.
    pub holidays: Vec<i64>,
}

/// How a point is to be treated. Only an ordinary one may be learned.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Ordinary,
    BeyondLimit,
    Holiday,
}

impl Policy {
    pub const NONE: Self = Self { min_value: f64::NEG_INFINITY, max_value: f64::INFINITY, holidays: Vec::new() };

    /// The share of a span of local time that lies in holidays.
    #[inline]
    pub fn holiday_share(&self, span: Range<i64>) -> f64 {
        if self.holidays.is_empty() {
            return 0.0;
        }
        let first = self.holidays.partition_point(|&day| day + DAY <= span.start);
        let days = self.holidays[first..].iter().take_while(|&&day| day < span.end);
        let covered: i64 = days.map(|&day| span.end.min(day + DAY) - span.start.max(day)).sum();
        covered as f64 / (span.end - span.start) as f64
    }

    /// A bucket is a holiday only if all of it is, or months would hardly ever be judged.
    #[inline]
    pub fn standing(&self, value: Option<f64>, holiday_share: f64) -> Standing {
        if holiday_share == 1.0 {
            Standing::Holiday
        } else if value.is_some_and(|value| value < self.min_value || value > self.max_value) {
            Standing::BeyondLimit
        } else {
            Standing::Ordinary
        }
    }

    #[inline]
    pub fn standing_at(&self, value: Option<f64>, local: i64) -> Standing {
        self.standing(value, self.holiday_share(local..local + 1))
    }

    /// Whether a raw value adds to the history of later ones.
    pub fn lets_learn(&self, value: f64, local: i64) -> bool {
        value.is_finite() && self.standing_at(Some(value), local) == Standing::Ordinary
    }

    /// The last word on a point. `detected` is the detector's verdict, which an ordinary point must have.
    #[inline]
    pub fn verdict(
        &self,
        standing: Standing,
        value: Option<f64>,
        detected: Option<Verdict>,
        threshold: Threshold,
    ) -> Verdict {
        match standing {
            Standing::Holiday => Verdict::unjudged(Status::NoData, HOLIDAY),
            Standing::BeyondLimit => {
                self.breach(value.is_some_and(|value| value > self.max_value), detected, threshold)
            }
            Standing::Ordinary => self.within_limits(value, detected.expect("an ordinary point is judged")),
        }
    }

    /// The score is the detector's if that is beyond the threshold on the same side, and otherwise infinite.
    fn breach(&self, is_high: bool, detected: Option<Verdict>, threshold: Threshold) -> Verdict {
        let (sign, reason) = if is_high { (1.0, TOO_HIGH) } else { (-1.0, TOO_LOW) };
        let score = detected.and_then(|verdict| verdict.score).filter(|score| sign * score > threshold.limit);
        Verdict {
            expectation: detected.and_then(|verdict| verdict.expectation).map(|band| self.narrow(band)),
            score: Some(score.unwrap_or(sign * f64::INFINITY)),
            is_inconclusive: false,
            ..Verdict::unjudged(Status::Outlier, reason)
        }
    }

    #[inline]
    fn within_limits(&self, value: Option<f64>, detected: Verdict) -> Verdict {
        let Some(band) = detected.expectation else { return detected };
        let narrowed = self.narrow(band);
        let verdict = Verdict { expectation: Some(narrowed), ..detected };
        // A band that lies wholly beyond a limit shrinks to that limit, and a value there is as near as it may be.
        let is_beyond = band.low > self.max_value || band.high < self.min_value;
        if is_beyond && value == Some(narrowed.expected) {
            return Verdict { status: Status::Ok, score: Some(0.0), reason: None, ..verdict };
        }
        verdict
    }

    #[inline]
    fn narrow(&self, band: Expectation) -> Expectation {
        let clamp = |x: f64| x.clamp(self.min_value, self.max_value);
        Expectation { expected: clamp(band.expected), low: clamp(band.low), high: clamp(band.high) }
    }
}

/// Whether a verdict's reason is that the value lies beyond a limit.
pub fn is_breach(reason: &str) -> bool {
    [TOO_LOW, TOO_HIGH].contains(&reason)
}
