//! Statistics of the last so many numbers.

use allocator_api2::vec::Vec;

use crate::stats::{Fit, Host, Queue, Rows, SlidingMoments, Value, larger};

/// The mean and standard deviation of a queue of finite numbers.
pub struct Trailing<H: Host> {
    queue: Queue<H, SlidingMoments<H>>,
    limit: usize,
}

impl<H: Host> Trailing<H> {
    pub fn new(host: H, limit: usize) -> Self {
        Self { queue: Queue::new(host, false), limit }
    }

    pub fn len(&self) -> usize {
        self.queue.len() as usize
    }

    /// Adds a number, and drops the oldest if that makes too many.
    #[inline]
    pub fn push(&mut self, x: f64) {
        self.queue.push(x.into());
        if self.len() > self.limit {
            self.drop_oldest();
        }
    }

    pub fn drop_oldest(&mut self) {
        self.queue.drop_oldest();
    }

    pub fn fit(&mut self) -> Fit {
        self.queue.summary().fit(false)
    }
}

/// The mean of a queue of finite numbers, for a fraction of the cost of their moments.
///
/// Nothing is subtracted, so a huge number that has left leaves no rounding error behind.
pub struct TrailingMean<H: Host> {
    /// The sums of the older numbers' suffixes, the longest last.
    older_sums: Vec<Value, H>,
    newer: Vec<f64, H>,
    newer_sum: Value,
}

impl<H: Host> TrailingMean<H> {
    /// Numbers are summed in this unit, a power of two above the longest history, so that no sum overflows.
    const UNIT: f64 = (1 << 20) as f64;

    pub fn new(host: H) -> Self {
        Self { older_sums: Vec::new_in(host), newer: Vec::new_in(host), newer_sum: Value::default() }
    }

    #[inline]
    pub fn push(&mut self, x: f64) {
        self.newer.push(x / Self::UNIT);
        self.newer_sum.accumulate((x / Self::UNIT).into());
    }

    #[inline]
    pub fn drop_oldest(&mut self) {
        if self.older_sums.is_empty() {
            let mut sum = Value::default();
            while let Some(x) = self.newer.pop() {
                sum.accumulate(x.into());
                self.older_sums.push(sum);
            }
            self.newer_sum = Value::default();
        }
        self.older_sums.pop();
    }

    #[inline]
    pub fn get(&self) -> Option<f64> {
        let count = self.older_sums.len() + self.newer.len();
        let mut sum = self.newer_sum;
        sum.accumulate(self.older_sums.last().copied().unwrap_or_default());
        (count > 0).then(|| finite((sum.hi + sum.lo) / count as f64 * Self::UNIT))
    }
}

/// The nearest finite number.
pub fn finite(x: f64) -> f64 {
    x.clamp(f64::MIN, f64::MAX)
}

/// The largest of the last `limit` numbers, and of equal ones the latest.
///
/// They are the end of one block of `limit` numbers and the start of the next. No branch depends on the numbers,
/// which makes this quicker on noise than a monotonic queue.
pub struct TrailingMax<H: Host> {
    /// Before `next`, the current block. From there on, the largest of each suffix of the block before.
    ring: Vec<f64, H>,
    next: usize,
    largest_in_block: f64,
    limit: usize,
}

impl<H: Host> TrailingMax<H> {
    pub fn new(host: H, limit: usize) -> Self {
        Self { ring: Vec::new_in(host), next: 0, largest_in_block: f64::NEG_INFINITY, limit }
    }

    #[inline]
    pub fn push(&mut self, x: f64) {
        match self.ring.get_mut(self.next) {
            Some(place) => *place = x,
            None => self.ring.push(x),
        }
        self.largest_in_block = larger(self.largest_in_block, x);
        self.next += 1;
        if self.next == self.limit {
            self.end_block();
        }
    }

    #[cold]
    fn end_block(&mut self) {
        let mut largest = f64::NEG_INFINITY;
        for x in self.ring.iter_mut().rev() {
            largest = larger(*x, largest);
            *x = largest;
        }
        (self.next, self.largest_in_block) = (0, f64::NEG_INFINITY);
    }

    /// Minus infinity when there are no numbers.
    #[inline]
    pub fn get(&self) -> f64 {
        larger(self.ring.get(self.next).copied().unwrap_or(f64::NEG_INFINITY), self.largest_in_block)
    }
}

/// A queue of numbers that can be read by rank. A change moves them in memory, so it suits few or seldom changed ones.
pub struct TrailingRanks<H: Host> {
    /// Each number with the position of the point that it stands for, oldest first.
    queue: Rows<H, (u64, f64)>,
    ascending: Vec<f64, H>,
    /// No later than the position of the oldest number, to spare most points a look at the queue.
    earliest: u64,
}

impl<H: Host> TrailingRanks<H> {
    pub fn new(host: H) -> Self {
        Self { queue: Rows::new(host), ascending: Vec::new_in(host), earliest: u64::MAX }
    }

    pub fn len(&self) -> usize {
        self.ascending.len()
    }

    /// `x` must not be NaN.
    pub fn push(&mut self, position: u64, x: f64) {
        self.queue.push((position, x));
        self.earliest = self.earliest.min(position);
        self.ascending.insert(self.count_below(x), x);
    }

    /// Returns whether any number was dropped.
    #[inline]
    pub fn drop_before(&mut self, position: u64) -> bool {
        self.earliest < position && self.drop_some_before(position)
    }

    #[inline(never)]
    fn drop_some_before(&mut self, position: u64) -> bool {
        let len = self.len();
        self.earliest = u64::MAX;
        for oldest in self.queue.end() - len as u64..self.queue.end() {
            let (its_position, x) = self.queue.get(oldest);
            if its_position >= position {
                self.earliest = its_position;
                break;
            }
            self.ascending.remove(self.count_below(x));
            self.queue.release_before(oldest + 1);
        }
        self.len() < len
    }

    /// Rank 0 is the largest.
    pub fn largest(&self, rank: usize) -> Option<f64> {
        self.ascending.iter().rev().nth(rank).copied()
    }

    fn count_below(&self, x: f64) -> usize {
        self.ascending.partition_point(|&other| other < x)
    }
}

/// The median of the last `N` numbers, where `N` is small and odd. Zeros stand in for those before the first.
pub struct TrailingMedian<const N: usize> {
    ring: [f64; N],
    oldest: usize,
    ascending: [f64; N],
}

impl<const N: usize> TrailingMedian<N> {
    pub fn new() -> Self {
        Self { ring: [0.0; N], oldest: 0, ascending: [0.0; N] }
    }

    /// Adds `x`, which must not be NaN, and returns the median.
    #[inline]
    pub fn push(&mut self, x: f64) -> f64 {
        let leaving = std::mem::replace(&mut self.ring[self.oldest], x);
        self.oldest = (self.oldest + 1) % N;
        // Each place is chosen by comparisons alone, because a search among noisy numbers mispredicts most branches.
        let mut others = [f64::INFINITY; N];
        for (other, pair) in others.iter_mut().zip(self.ascending.windows(2)) {
            *other = if pair[0] < leaving { pair[0] } else { pair[1] };
        }
        self.ascending[0] = others[0].min(x);
        for (place, pair) in self.ascending[1..].iter_mut().zip(others.windows(2)) {
            let at_most = if x < pair[1] { x } else { pair[1] };
            *place = if at_most > pair[0] { at_most } else { pair[0] };
        }
        self.ascending[N / 2]
    }
}
