//! Summaries of a range of rows that only moves forward, and a queue built on them.

use std::ops::Range;

use super::Host;
use super::moments::Moments;
use super::rows::Rows;
use super::sliding_median::SlidingMedian;
use super::sliding_moments::{SlidingMoments, Term};
use super::value::Value;

/// A summary that is updated by what enters and leaves its range.
pub trait Sliding<H: Host, T> {
    type Summary<'a>
    where
        Self: 'a;

    /// Whether it reads a row again when that leaves.
    const READS_LEAVING_ROWS: bool;

    fn new(host: H) -> Self;

    /// Neither end of `range` may lie before that of the previous call.
    fn summary_of(&mut self, range: Range<u64>, rows: &Rows<H, T>) -> Self::Summary<'_>;
}

impl<H: Host, T: Term> Sliding<H, T> for SlidingMoments<H> {
    type Summary<'a>
        = Moments
    where
        H: 'a;

    const READS_LEAVING_ROWS: bool = false;

    fn new(host: H) -> Self {
        Self::new(host)
    }

    #[inline(always)]
    fn summary_of(&mut self, range: Range<u64>, rows: &Rows<H, T>) -> Moments {
        self.slide(range, rows)
    }
}

/// The values of one range, or of the two around an exclusion, in order.
pub struct SlidingOrder<H: Host> {
    host: H,
    values: SlidingMedian<H>,
    held: [Range<u64>; 2],
}

impl<H: Host> SlidingOrder<H> {
    pub fn clear(&mut self) {
        self.values.clear();
        self.held = [0..0, 0..0];
    }

    #[inline(always)]
    pub fn summary_of_both(&mut self, ranges: [Range<u64>; 2], rows: &Rows<H>) -> &mut SlidingMedian<H> {
        for (side, range) in ranges.into_iter().enumerate() {
            self.slide(side, range, rows);
        }
        &mut self.values
    }

    #[inline(always)]
    fn slide(&mut self, side: usize, wanted: Range<u64>, rows: &Rows<H>) {
        let held = std::mem::replace(&mut self.held[side], wanted.clone());
        let leaving = rows.slice(held.start..held.end.min(wanted.start));
        let entering = rows.slice(held.end.max(wanted.start)..wanted.end);
        for index in 0..leaving.len().max(entering.len()) {
            let [old, new] = [leaving, entering].map(|rows| rows.get(index).copied().unwrap_or(Value::NULL));
            self.values.replace(old, new);
            self.host.allow_cancel();
        }
    }
}

impl<H: Host> Sliding<H, Value> for SlidingOrder<H> {
    type Summary<'a>
        = &'a mut SlidingMedian<H>
    where
        H: 'a;

    const READS_LEAVING_ROWS: bool = true;

    fn new(host: H) -> Self {
        Self { host, values: SlidingMedian::new(host), held: [0..0, 0..0] }
    }

    #[inline(always)]
    fn summary_of(&mut self, range: Range<u64>, rows: &Rows<H>) -> &mut SlidingMedian<H> {
        self.slide(0, range, rows);
        &mut self.values
    }
}

/// Terms that leave in the order in which they came, and their summary.
pub struct Queue<H: Host, S, T = Value> {
    rows: Rows<H, T>,
    start: u64,
    /// No term will leave, so none has to be kept.
    only_grows: bool,
    sliding: S,
}

impl<H: Host, S: Sliding<H, T>, T: Copy> Queue<H, S, T> {
    pub fn new(host: H, only_grows: bool) -> Self {
        Self { rows: Rows::new(host), start: 0, only_grows, sliding: S::new(host) }
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.rows.end() - self.start
    }

    #[inline(always)]
    pub fn push(&mut self, term: T) {
        self.rows.push(term);
        if self.only_grows {
            self.sliding.summary_of(0..self.rows.end(), &self.rows);
            self.rows.release_before(self.rows.end());
        }
    }

    #[inline]
    pub fn drop_oldest(&mut self) {
        self.start += 1;
        if !S::READS_LEAVING_ROWS {
            self.rows.release_before(self.start);
        }
    }

    #[inline(always)]
    pub fn summary(&mut self) -> S::Summary<'_> {
        // The rows stay until the next `push`.
        if S::READS_LEAVING_ROWS && !self.only_grows {
            self.rows.release_before(self.start);
        }
        self.sliding.summary_of(self.start..self.rows.end(), &self.rows)
    }
}
