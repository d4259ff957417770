//! The stretch of a sequence that a moving frame still needs.

use std::ops::Range;

use allocator_api2::vec::Vec;

use super::Host;
use super::value::Value;

/// Fewer are not worth moving the rest for.
const FEWEST_RECLAIMED: usize = 16;

/// A queue of values that are addressed by their position in the whole sequence.
pub struct Rows<H: Host, T = Value> {
    values: Vec<T, H>,
    /// The position of `values[0]`.
    first: u64,
    needed_from: u64,
}

impl<H: Host, T: Copy> Rows<H, T> {
    pub fn new(host: H) -> Self {
        Self { values: Vec::new_in(host), first: 0, needed_from: 0 }
    }

    pub fn clear(&mut self) {
        self.values.clear();
        (self.first, self.needed_from) = (0, 0);
    }

    /// The position that the next value will have.
    #[inline]
    pub fn end(&self) -> u64 {
        self.first + self.values.len() as u64
    }

    #[inline]
    pub fn push(&mut self, x: T) {
        if self.values.len() == self.values.capacity() {
            self.reclaim();
        }
        self.values.push(x);
    }

    /// Promises that no position before `position` will be read again.
    #[inline]
    pub fn release_before(&mut self, position: u64) {
        self.needed_from = self.needed_from.max(position);
    }

    #[inline]
    pub fn get(&self, position: u64) -> T {
        self.values[(position - self.first) as usize]
    }

    #[inline]
    pub fn slice(&self, positions: Range<u64>) -> &[T] {
        if positions.is_empty() {
            return &[];
        }
        &self.values[(positions.start - self.first) as usize..(positions.end - self.first) as usize]
    }

    /// Moves the values down only when that frees a fair share, so each is moved a few times at most.
    fn reclaim(&mut self) {
        let released = (self.needed_from.min(self.end()) - self.first) as usize;
        if released >= FEWEST_RECLAIMED.max(self.values.len() / 4) {
            self.values.drain(..released);
            self.first += released as u64;
        }
    }
}
