//! Sorts as many rows of a bucket as fit in memory.

use std::ops::Range;

use hashbrown::HashTable;

use super::order::{SortEntry, WindowOrder};
use crate::pg::budget::PartitionBudget;
use crate::pg::groups::spread;
use crate::pg::guard::allow_cancel;
use crate::pg::memory::{Buffer, Memory};
use crate::pg::row::{ScanRow, ScanRowType};
use crate::spill::block::RowBlock;
use crate::spill::spool::RowSpool;

/// The rows that have one hash, which nearly always means one partition.
#[derive(Clone, Copy)]
struct Stretch {
    hash: u32,
    /// Where they stand among the entries.
    start: u32,
    end: u32,
}

pub struct SortedBlock<'m> {
    rows: RowBlock<'m>,
    order: WindowOrder<'m>,
    /// Those that have yet to be taken.
    stretches: Buffer<'m, Stretch>,
    /// Each hash, and the index of its stretch.
    by_hash: HashTable<(u32, u32), Memory<'m>>,
    stretch_of_row: Buffer<'m, u32>,
    entries: Buffer<'m, SortEntry>,
    /// Where the entries of the stretch that was last taken start.
    current: usize,
}

impl<'m> SortedBlock<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>, order: WindowOrder<'m>) -> Self {
        Self {
            rows: RowBlock::new(memory, row_type),
            order,
            stretches: Buffer::new_in(memory),
            by_hash: HashTable::new_in(memory),
            stretch_of_row: Buffer::new_in(memory),
            entries: Buffer::new_in(memory),
            current: 0,
        }
    }

    /// Loads the first rows of a bucket.
    pub fn open(&mut self, bucket: RowSpool<'m>) {
        self.rows.open(bucket);
        self.load_more();
    }

    /// Whether the bucket has rows that have not been loaded.
    pub fn has_more(&self) -> bool {
        self.rows.has_more()
    }

    /// Loads the next rows, and brings those of each hash together by a counting sort.
    pub fn load_more(&mut self) {
        self.stretches.clear();
        self.by_hash.clear();
        self.stretch_of_row.clear();
        self.rows.load(
            PartitionBudget::get().bucket,
            #[inline(always)]
            |hash| {
                let found = self.by_hash.entry(spread(hash), |known| known.0 == hash, |known| spread(known.0));
                let found = found.or_insert_with(|| {
                    self.stretches.push(Stretch { hash, start: 0, end: 0 });
                    (hash, self.stretches.len() as u32 - 1)
                });
                let (_, stretch) = *found.get();
                self.stretches[stretch as usize].end += 1;
                self.stretch_of_row.push(stretch);
            },
        );

        // So far each end is a size. It now starts at the start, and moves on as the rows are placed.
        let mut placed = 0;
        for stretch in &mut self.stretches {
            stretch.start = placed;
            placed += std::mem::replace(&mut stretch.end, placed);
        }
        self.entries.resize(placed as usize, SortEntry::default());
        for (index, &stretch) in (0..).zip(&self.stretch_of_row) {
            let Stretch { hash, end, .. } = &mut self.stretches[stretch as usize];
            self.entries[*end as usize] = self.order.entry(*hash, self.rows.get(index), index);
            *end += 1;
        }
    }

    /// Makes [`next_stretch`](Self::next_stretch) take the hashes in ascending order.
    pub fn sort_hashes(&mut self) {
        self.stretches.sort_unstable_by_key(|stretch| std::cmp::Reverse(stretch.hash));
    }

    /// Offers the rows of one hash to `take` in order, if any are left.
    #[inline]
    pub fn next_stretch(&mut self, mut take: impl FnMut(u32, &ScanRow) -> bool) -> Option<()> {
        allow_cancel();
        let Stretch { hash, start, end } = self.stretches.pop()?;
        let places = start as usize..end as usize;
        self.sort(places.clone());
        self.current = places.start;
        let mut taken = places.start;
        for place in places {
            let entry = self.entries[place];
            self.entries[taken] = entry;
            taken += usize::from(take(hash, self.rows.get(entry.index())));
        }
        Some(())
    }

    /// One of the rows that were last taken.
    #[inline(always)]
    pub fn row(&mut self, position: u64) -> &ScanRow<'m> {
        self.rows.get(self.entries[self.current + position as usize].index())
    }

    fn sort(&mut self, places: Range<usize>) {
        let entries = &mut self.entries[places];
        // Rows in time order come as one run from each process, which this sort merges.
        entries.sort();
        if self.order.rest.has_keys() {
            for tied in entries.chunk_by_mut(|a, b| a.ties(*b)) {
                tied.sort_by(|a, b| {
                    let (a, b) = self.rows.pair(a.index(), b.index());
                    self.order.rest.compare(a, b)
                });
            }
        }
    }
}
