//! Statistics of the last so many numbers.

use allocator_api2::vec::Vec;

use crate::stats::{Fit, Host, Rows, SlidingMoments};

/// The mean and standard deviation of a queue of finite numbers.
pub struct Trailing<H: Host> {
    rows: Rows<H>,
    start: u64,
    limit: u64,
    moments: SlidingMoments<H>,
}

impl<H: Host> Trailing<H> {
    pub fn new(host: H, limit: usize) -> Self {
        Self { rows: Rows::new(host), start: 0, limit: limit as u64, moments: SlidingMoments::new(host) }
    }

    pub fn len(&self) -> usize {
        (self.rows.end() - self.start) as usize
    }

    /// Adds a number, and drops the oldest if that makes too many.
    pub fn push(&mut self, x: f64) {
        self.rows.push(x.into());
        if self.rows.end() - self.start > self.limit {
            self.drop_oldest();
        }
    }

    pub fn drop_oldest(&mut self) {
        self.start += 1;
        self.rows.release_before(self.start);
    }

    pub fn fit(&mut self) -> Fit {
        self.moments.slide(self.start..self.rows.end(), &self.rows).fit(false)
    }

    /// 0 when there are no numbers.
    pub fn mean(&mut self) -> f64 {
        self.fit().center().unwrap_or(0.0)
    }

    /// The typical distance from 0.
    pub fn root_mean_square(&mut self) -> f64 {
        let fit = self.fit();
        fit.center().unwrap_or(0.0).hypot(fit.spread().unwrap_or(0.0))
    }
}

/// The largest of the last `limit` numbers.
pub struct TrailingMax<H: Host> {
    /// From `first` on: the numbers that no later one has matched, with their positions.
    candidates: Vec<(u64, f64), H>,
    first: usize,
    count: u64,
    limit: u64,
}

impl<H: Host> TrailingMax<H> {
    pub fn new(host: H, limit: usize) -> Self {
        Self { candidates: Vec::new_in(host), first: 0, count: 0, limit: limit as u64 }
    }

    pub fn push(&mut self, x: f64) {
        while self.candidates[self.first..].last().is_some_and(|&(_, other)| other <= x) {
            self.candidates.pop();
        }
        self.candidates.push((self.count, x));
        self.count += 1;
        self.first += usize::from(self.count - self.candidates[self.first].0 > self.limit);
        if self.first > self.candidates.len() / 2 {
            self.candidates.drain(..std::mem::take(&mut self.first));
        }
    }

    /// There must be a number.
    pub fn get(&self) -> f64 {
        self.candidates[self.first].1
    }
}
