//! Sorts a bucket that is too large for memory: each block of it becomes a sorted run on disk, and the runs are merged.

use super::order::{SortEntry, WindowOrder};
use super::sorted::SortedBlock;
use crate::pg::budget::PartitionBudget;
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::row::{ScanRow, ScanRowType};
use crate::spill::spool::RowSpool;
use crate::spill::tape::{MIN_BUDGET_BYTES, Readers};

/// How many runs are merged at once. Fewer would take many passes, and each one is an open file.
const RUNS_AT_ONCE: std::ops::RangeInclusive<usize> = 6..=512;

pub struct MergedRuns<'m> {
    memory: Memory<'m>,
    row_type: &'m ScanRowType<'m>,
    order: WindowOrder<'m>,
    scratch: Scratch<'m>,
    /// Each with the number of merges that its rows have been through. That never rises from one to the next.
    runs: Buffer<'m, (u32, RowSpool<'m>)>,
    /// A binary heap of the current rows of the runs that are being merged.
    heads: Buffer<'m, SortEntry>,
}

impl<'m> MergedRuns<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>, order: WindowOrder<'m>) -> Self {
        let scratch = Scratch::new(memory);
        Self { memory, row_type, order, scratch, runs: Buffer::new_in(memory), heads: Buffer::new_in(memory) }
    }

    /// Takes all the rows of the bucket that `block` has opened.
    pub fn sort(&mut self, block: &mut SortedBlock) {
        let most =
            (PartitionBudget::get().buffers / MIN_BUDGET_BYTES).clamp(*RUNS_AT_ONCE.start(), *RUNS_AT_ONCE.end());
        loop {
            self.add_run(block);
            while let Some(first) = self.runs.len().checked_sub(most)
                && self.runs[first].0 == self.runs[first + most - 1].0
            {
                self.combine_from(first);
            }
            if !block.has_more() {
                break;
            }
            block.load_more();
        }
        while self.runs.len() > most {
            self.combine_from((self.runs.len() - most).max(most - 1));
        }
        self.start_merge(0);
    }

    /// Offers the rows of the next hash to `take` in order, if any are left.
    #[inline]
    pub fn next_stretch(&mut self, mut take: impl FnMut(u32, &ScanRow)) -> Option<()> {
        let Some(hash) = self.heads.first().map(|head| head.hash()) else {
            self.runs.clear();
            return None;
        };
        while let Some(head) = self.heads.first().filter(|head| head.hash() == hash) {
            let index = head.index();
            take(hash, self.current(index));
            match self.advance(index) {
                Some(next) => self.heads[0] = next,
                None => _ = self.heads.swap_remove(0),
            }
            self.sift_down(0);
        }
        Some(())
    }

    fn new_run(&self) -> RowSpool<'m> {
        RowSpool::new(self.memory, self.row_type, PartitionBudget::get().spool, Readers::ThisProcess)
    }

    fn add_run(&mut self, block: &mut SortedBlock) {
        let mut run = self.new_run();
        let mut take = |hash, row: &ScanRow| {
            self.scratch.run(|| run.push(hash, row));
            true
        };
        block.sort_hashes();
        while block.next_stretch(&mut take).is_some() {}
        run.put_away();
        self.runs.push((0, run));
    }

    /// Makes one run of those from `first` on.
    fn combine_from(&mut self, first: usize) {
        let merges = self.runs[first].0 + 1;
        let mut run = self.new_run();
        let scratch = self.scratch;
        self.start_merge(first);
        while !self.heads.is_empty() {
            self.next_stretch(|hash, row| scratch.run(|| run.push(hash, row)));
        }
        run.put_away();
        self.runs.truncate(first);
        self.runs.push((merges, run));
    }

    fn start_merge(&mut self, first: usize) {
        for index in first..self.runs.len() {
            let head = self.advance(index as u32);
            self.heads.extend(head);
        }
        (0..self.heads.len() / 2).rev().for_each(|place| self.sift_down(place));
    }

    #[inline(always)]
    fn advance(&mut self, index: u32) -> Option<SortEntry> {
        let (hash, row) = self.runs[index as usize].1.next()?;
        Some(self.order.entry(hash, row, index))
    }

    #[inline(always)]
    fn current(&self, index: u32) -> &ScanRow<'m> {
        self.runs[index as usize].1.current().expect("a run in the heap has a row")
    }

    #[inline(always)]
    fn precedes(&self, a: SortEntry, b: SortEntry) -> bool {
        if self.order.rest.has_keys() && a.ties(b) {
            return self.order.rest.compare(self.current(a.index()), self.current(b.index())).then(a.cmp(&b)).is_lt();
        }
        a < b
    }

    #[inline(always)]
    fn sift_down(&mut self, mut place: usize) {
        while let Some(&left) = self.heads.get(2 * place + 1) {
            let goes_right = self.heads.get(2 * place + 2).is_some_and(|&right| self.precedes(right, left));
            let child = 2 * place + 1 + usize::from(goes_right);
            if !self.precedes(self.heads[child], self.heads[place]) {
                break;
            }
            self.heads.swap(place, child);
            place = child;
        }
    }
}
