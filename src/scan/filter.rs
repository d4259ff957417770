//! Drops the rows that the rest of the query is sure to drop, before they are handed over.

#![forbid(unsafe_code)]

use super::layout::{Layout, OutlierTest, TopRows};
use super::output::Outcome;
use crate::pg::memory::{Buffer, Memory};
use crate::stats::Threshold;

pub struct EarlyFilter<'m> {
    tests: &'m [OutlierTest],
    top: Option<TopRows>,
    /// Of the rows that have passed, at least the `top.count` most severe.
    severities: Buffer<'m, f64>,
    /// So many rows are known to be this severe or more.
    floor: f64,
}

impl<'m> EarlyFilter<'m> {
    pub fn new(memory: Memory<'m>, layout: &'m Layout) -> Self {
        Self {
            tests: &layout.early_qual,
            top: layout.top,
            severities: Buffer::new_in(memory),
            floor: f64::NEG_INFINITY,
        }
    }

    /// A row that passes must be handed over.
    #[inline(always)]
    pub fn passes(&mut self, outcomes: &[Outcome]) -> bool {
        let passes = |test: &OutlierTest| outcomes[test.score].number().is_some_and(|z| test.threshold.flags(z));
        (self.tests.is_empty() || self.tests.iter().any(passes))
            && self.top.is_none_or(|top| self.may_be_among(top, outcomes[top.score].number()))
    }

    /// NULL and NaN pass and do not count, wherever they sort. So do ties pass, for further keys to decide between.
    #[inline(always)]
    fn may_be_among(&mut self, top: TopRows, score: Option<f64>) -> bool {
        let Some(score) = score.filter(|score| !score.is_nan()) else { return true };
        let severity = Threshold { limit: self.floor, direction: top.direction }.severity(score);
        if severity > self.floor {
            self.count(top, severity);
        }
        severity >= self.floor
    }

    #[cold]
    fn count(&mut self, top: TopRows, severity: f64) {
        self.severities.push(severity);
        if self.severities.len() == 2 * top.count {
            self.floor = *self.severities.select_nth_unstable_by(top.count - 1, |a, b| b.total_cmp(a)).1;
            self.severities.truncate(top.count);
        }
    }
}
