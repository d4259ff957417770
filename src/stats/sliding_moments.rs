//! Mean and standard deviation of a range that only moves forward.

use std::ops::Range;

use allocator_api2::vec::Vec;

use super::Host;
use super::moments::Moments;
use super::rows::Rows;
use super::value::Value;

/// Suffix moments are kept for one block of rows at a time, so a long frame costs little beyond its values.
const BLOCK: u64 = 256;

/// What a frame is made of: single values, or the moments of whole groups.
pub trait Term: Copy {
    /// A value to measure from, or `None` if the term adds nothing.
    fn pivot(self) -> Option<Value>;
    fn add_to(self, moments: &mut Moments);
}

impl Term for Value {
    #[inline]
    fn pivot(self) -> Option<Value> {
        self.is_finite().then_some(self)
    }

    #[inline(always)]
    fn add_to(self, moments: &mut Moments) {
        moments.add(self);
    }
}

impl Term for Moments {
    fn pivot(self) -> Option<Value> {
        self.fit(false).center().map(Value::from)
    }

    fn add_to(self, moments: &mut Moments) {
        moments.merge(self);
    }
}

/// Moments of a first-in, first-out window.
///
/// Nothing is ever subtracted, so a huge value that has left leaves no rounding error behind. The
/// window is an older part, with moments ready for each of its suffixes, and a newer part that only
/// grows. Both measure from the newest value of the older part, which is the last of it to leave;
/// when it does, the whole window becomes the older part. This is the two-stack queue of Tangwongsan, Hirzel and
/// Schneider (2017).
pub struct SlidingMoments<H: Host> {
    host: H,
    /// The older part ends here, and the newer part runs from here to `end`.
    split: u64,
    end: u64,
    pivot_position: Option<u64>,
    newer: Moments,
    /// Entry `k` covers the last `k * BLOCK` rows of the older part.
    checkpoints: Vec<Moments, H>,
    /// Entry `i` covers `i + 1` more rows than the last checkpoint.
    suffixes: Vec<Moments, H>,
}

impl<H: Host> SlidingMoments<H> {
    pub fn new(host: H) -> Self {
        let (checkpoints, suffixes) = (Vec::new_in(host), Vec::new_in(host));
        Self { host, split: 0, end: 0, pivot_position: None, newer: Moments::default(), checkpoints, suffixes }
    }

    pub fn clear(&mut self) {
        (self.split, self.end, self.pivot_position) = (0, 0, None);
    }

    /// The moments of `range`, neither end of which may lie before that of the previous call.
    ///
    /// A range whose start stays put never reads a row twice.
    #[inline(always)]
    pub fn slide(&mut self, range: Range<u64>, rows: &Rows<H, impl Term>) -> Moments {
        if range.is_empty() {
            return Moments::default();
        }
        if self.pivot_position.is_some_and(|pivot| pivot < range.start) {
            self.restart(range.clone(), rows);
        }
        for position in self.end.max(range.start)..range.end {
            let x = rows.get(position);
            if let (None, Some(pivot)) = (self.pivot_position, x.pivot()) {
                (self.pivot_position, self.newer) = (Some(position), Moments::around(pivot));
            }
            x.add_to(&mut self.newer);
            self.host.allow_cancel();
        }
        self.end = range.end;
        if self.pivot_position.is_none() {
            return Moments::default();
        }
        let mut moments = self.newer;
        if range.start < self.split {
            moments.merge(self.suffix(self.split - range.start, rows));
        }
        moments
    }

    fn restart(&mut self, range: Range<u64>, rows: &Rows<H, impl Term>) {
        self.end = range.end;
        let newest = range.clone().rev().find_map(|position| Some((position, rows.get(position).pivot()?)));
        self.pivot_position = newest.map(|(position, _)| position);
        let Some((position, pivot)) = newest else { return };
        self.split = position + 1;
        self.newer = Moments::around(pivot);
        self.suffixes.clear();
        self.checkpoints.clear();
        let mut suffix = self.newer;
        self.checkpoints.push(suffix);
        for block in rows.slice(range.start + 1..self.split).rchunks_exact(BLOCK as usize) {
            block.iter().for_each(|&x| x.add_to(&mut suffix));
            self.checkpoints.push(suffix);
            self.host.allow_cancel();
        }
    }

    /// The moments of the last `length` rows of the older part.
    #[inline]
    fn suffix(&mut self, length: u64, rows: &Rows<H, impl Term>) -> Moments {
        let block = ((length - 1) / BLOCK) as usize;
        if self.suffixes.is_empty() || block + 1 < self.checkpoints.len() {
            self.checkpoints.truncate(block + 1);
            self.suffixes.clear();
            let mut suffix = self.checkpoints[block];
            for &x in rows.slice(self.split - length..self.split - block as u64 * BLOCK).iter().rev() {
                x.add_to(&mut suffix);
                self.suffixes.push(suffix);
            }
        }
        self.suffixes[((length - 1) % BLOCK) as usize]
    }
}
