//! Puts the rows of a bucket in order, partition by partition.

use super::scorer::PartitionScorer;
use crate::pg::groups::Groups;
use crate::pg::guard::allow_cancel;
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::order::OrderColumn;
use crate::pg::row::{ScanRow, ScanRowType};
use crate::spill::block::RowBlock;
use crate::spill::spool::RowSpool;

/// A row of the block. They compare as the window's ORDER BY has it, and ties as they came.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// -1 for a NULL that comes first, and 1 for one that comes last.
    null: i32,
    key: i64,
    index: u32,
}

impl Entry {
    pub const FIRST: Self = Self { null: -1, key: 0, index: 0 };

    #[inline(always)]
    pub fn new(order: Option<&OrderColumn>, row: &ScanRow, index: u32) -> Self {
        let (null, key) = order.map_or((0, 0), |order| match order.read(row) {
            Some(key) => (0, if order.is_descending { !key } else { key }),
            None => (if order.nulls_first { -1 } else { 1 }, 0),
        });
        Self { null, key, index }
    }
}

/// A bucket that fits in memory.
pub struct SortedBlock<'m> {
    rows: RowBlock<'m>,
    /// Each row's partition.
    partitions: Buffer<'m, u32>,
    /// The rows by partition, and where each partition ends among them.
    by_partition: Buffer<'m, u32>,
    ends: Buffer<'m, u32>,
    next_partition: usize,
    /// Of each row, and of the current partition in order.
    entries: Buffer<'m, Entry>,
    current: Buffer<'m, Entry>,
}

impl<'m> SortedBlock<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>) -> Self {
        Self {
            rows: RowBlock::new(memory, row_type),
            partitions: Buffer::new_in(memory),
            by_partition: Buffer::new_in(memory),
            ends: Buffer::new_in(memory),
            next_partition: 0,
            entries: Buffer::new_in(memory),
            current: Buffer::new_in(memory),
        }
    }

    pub fn load(&mut self, mut bucket: RowSpool, groups: &mut Groups, order: Option<&OrderColumn>, scratch: Scratch) {
        groups.clear();
        self.rows.clear_for(bucket.bytes());
        self.partitions.clear();
        self.entries.clear();
        self.ends.clear();
        self.next_partition = 0;
        while let Some((hash, row)) = bucket.next() {
            scratch.run(
                #[inline(always)]
                || {
                    let partition = groups.find_hashed(hash, row).unwrap_or_else(|| {
                        self.ends.push(0);
                        groups.add(row)
                    });
                    self.ends[partition as usize] += 1;
                    self.partitions.push(partition);
                    self.entries.push(Entry::new(order, row, self.rows.push(row)));
                },
            );
        }

        // A counting sort: the sizes become starts, which move on to the ends as the rows are placed.
        let mut start = 0;
        for size in &mut self.ends {
            start += std::mem::replace(size, start);
        }
        self.by_partition.resize(self.partitions.len(), 0);
        for (index, &partition) in (0..).zip(&self.partitions) {
            let place = &mut self.ends[partition as usize];
            self.by_partition[*place as usize] = index;
            *place += 1;
        }
    }

    /// Gives the next partition to `scorer`, if there is one.
    pub fn next_partition(&mut self, scorer: &mut PartitionScorer, scratch: Scratch) -> Option<()> {
        allow_cancel();
        let end = *self.ends.get(self.next_partition)? as usize;
        let start = self.next_partition.checked_sub(1).map_or(0, |previous| self.ends[previous] as usize);
        self.next_partition += 1;
        self.current.clear();
        self.current.extend(self.by_partition[start..end].iter().map(|&index| self.entries[index as usize]));
        // Rows in time order come as one run from each process, which this sort merges.
        self.current.sort();
        for entry in &self.current {
            scratch.run(
                #[inline(always)]
                || scorer.push(self.rows.get(entry.index)),
            );
        }
        Some(())
    }

    /// A row of the current partition.
    #[inline(always)]
    pub fn row(&mut self, position: u64) -> &ScanRow<'m> {
        self.rows.get(self.current[position as usize].index)
    }
}
