//! Cuts one long series into slices of its order, which can be sorted and scored apart.
//!
//! A slice also gets the rows on each side that its frames reach. Rows that tie are in the same slices, and sort there
//! as they came, so all slices agree on one order.

use std::ops::Range;

use crate::pg::memory::{Buffer, Memory};

/// Rows are counted in so many equal steps of their sort key. A slice is made of whole steps.
const CELLS: u64 = 1 << 14;
/// A slice has at least this many rows for each one that it only borrows.
const OWN_PER_BORROWED: u64 = 4;

/// The lowest and the highest rank of a sort key. NULL and infinite times, which rank at the very ends, are left out.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct RankRange {
    low: u64,
    high: u64,
}

impl RankRange {
    pub const EMPTY: Self = Self { low: u64::MAX, high: 0 };

    #[inline(always)]
    pub fn add(&mut self, rank: u64) {
        if rank != 0 && rank != u64::MAX {
            *self = self.joined(Self { low: rank, high: rank });
        }
    }

    #[inline(always)]
    pub fn joined(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }
}

pub struct Slice {
    /// Those whose rows it holds.
    pub cells: Range<usize>,
    /// The positions among those rows of the ones that are its own.
    pub own_rows: Range<u64>,
}

pub struct RankHistogram<'m> {
    low: u64,
    shift: u32,
    counts: Buffer<'m, u64>,
}

impl<'m> RankHistogram<'m> {
    pub fn new(memory: Memory<'m>, range: RankRange) -> Self {
        let shift = u64::BITS - (range.high.saturating_sub(range.low) / CELLS).leading_zeros();
        Self { low: range.low, shift, counts: memory.collect((0..CELLS).map(|_| 0)) }
    }

    pub fn cells(&self) -> usize {
        self.counts.len()
    }

    #[inline(always)]
    pub fn cell(&self, rank: u64) -> usize {
        (rank.saturating_sub(self.low) >> self.shift).min(CELLS - 1) as usize
    }

    #[inline(always)]
    pub fn count(&mut self, rank: u64) {
        let cell = self.cell(rank);
        self.counts[cell] += 1;
    }

    /// At most `count` slices, for frames that reach so many rows before and after their own.
    pub fn slices(&self, count: usize, [before, after]: [u64; 2]) -> Vec<Slice> {
        let total: u64 = self.counts.iter().sum();
        let least = total.div_ceil(count as u64).max((before + after).saturating_mul(OWN_PER_BORROWED));
        let mut slices = Vec::new();
        let mut start = 0;
        while let (cells, own @ 1..) = take_cells(self.counts[start..].iter(), least.max(1)) {
            let (cells_before, rows_before) = take_cells(self.counts[..start].iter().rev(), before);
            let (cells_after, _) = take_cells(self.counts[start + cells..].iter(), after);
            let cells_held = start - cells_before..start + cells + cells_after;
            slices.push(Slice { cells: cells_held, own_rows: rows_before..rows_before + own });
            start += cells;
        }
        slices
    }
}

/// How many cells it takes to have `wanted` rows, or all that there are, and the rows in those.
fn take_cells<'a>(mut counts: impl Iterator<Item = &'a u64>, wanted: u64) -> (usize, u64) {
    let (mut cells, mut rows) = (0, 0);
    while rows < wanted
        && let Some(count) = counts.next()
    {
        cells += 1;
        rows += count;
    }
    (cells, rows)
}
