//! A run that takes one partition at a time, for moving frames and for more groups than can be held at once.
//!
//! Each process spools its share of the scan, and then takes from all the spools the partitions that hash to it. It
//! sorts those a bucket at a time.

#![forbid(unsafe_code)]

mod bounds;
mod buckets;
mod scorer;
mod sorted;

use buckets::Splitter;
use scorer::PartitionScorer;
use sorted::{Entry, SortedBlock};

use super::run::SpoolMessage;
use super::setup::Setup;
use crate::pg::budget::PartitionBudget;
use crate::pg::groups::Groups;
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::order::OrderColumn;
use crate::pg::parallel::ParallelState;
use crate::pg::row::ScanRow;
use crate::pg::sorter::{SortedRows, Sorter};
use crate::spill::spool::RowSpool;
use crate::spill::tape::Readers;
use crate::stats::Rules;

pub struct PartitionedRun<'m> {
    memory: Memory<'m>,
    order: Option<OrderColumn<'m>>,
    /// Those that have yet to be sorted.
    buckets: Buffer<'m, RowSpool<'m>>,
    groups: Groups<'m>,
    block: SortedBlock<'m>,
    /// A bucket that is too large for the block.
    large_bucket: Option<SortedRows<'m>>,
    /// The rows of the current partition, unless they are in the block.
    spool: RowSpool<'m>,
    is_spooled: bool,
    scorer: PartitionScorer<'m>,
    rules: Buffer<'m, Rules>,
    /// Those of the current row.
    scores: Buffer<'m, Option<f64>>,
    scratch: Scratch<'m>,
    pub partitions: usize,
}

impl<'m> PartitionedRun<'m> {
    pub fn new(memory: Memory<'m>, setup: &Setup<'m>) -> Self {
        let layout = setup.layout;
        let order = layout.order.as_ref().map(|key| OrderColumn::new(setup.row_type, key));
        Self {
            memory,
            order,
            buckets: Buffer::new_in(memory),
            groups: Groups::new(memory, setup.row_type, &layout.keys),
            block: SortedBlock::new(memory, setup.row_type),
            large_bucket: None,
            spool: new_spool(memory, setup, Readers::ThisProcess),
            is_spooled: false,
            scorer: PartitionScorer::new(memory, layout, order),
            rules: Buffer::new_in(memory),
            scores: memory.collect(layout.scores.iter().map(|_| None)),
            scratch: Scratch::new(memory),
            partitions: 0,
        }
    }

    /// Reads the child to its end.
    pub fn start(&mut self, setup: &mut Setup<'m>, shared: Option<&mut ParallelState<SpoolMessage>>) {
        let splitter = Splitter { memory: self.memory, row_type: setup.row_type, scratch: self.scratch };
        match shared {
            Some(shared) => {
                let Some(mut participant) = shared.attach() else { return };
                let rows = self.hash_rows(setup, Readers::WholeQuery);
                self.buckets = splitter.split_with(&mut participant, rows);
                participant.detach();
            }
            None if setup.layout.keys.is_empty() => self.read_only_partition(setup),
            None => self.buckets = splitter.split_alone(self.hash_rows(setup, Readers::ThisProcess)),
        }
    }

    fn hash_rows(&self, setup: &mut Setup<'m>, readers: Readers) -> RowSpool<'m> {
        let mut spool = new_spool(self.memory, setup, readers);
        while let Some(row) = setup.first_scan.next() {
            self.scratch.run(
                #[inline(always)]
                || spool.push(self.groups.hash(row), row),
            );
        }
        spool
    }

    /// One series is often stored in order, and then needs no sort.
    fn read_only_partition(&mut self, setup: &mut Setup<'m>) {
        let mut previous = Entry::FIRST;
        let mut is_in_order = true;
        while let Some(row) = setup.first_scan.next() {
            let entry = Entry::new(self.order.as_ref(), row, 0);
            is_in_order &= std::mem::replace(&mut previous, entry) <= entry;
            self.scratch.run(
                #[inline(always)]
                || {
                    self.spool.push(0, row);
                    if is_in_order {
                        self.scorer.push(row);
                    }
                },
            );
        }
        if !is_in_order {
            self.scorer.clear();
            self.buckets.push(std::mem::replace(&mut self.spool, new_spool(self.memory, setup, Readers::ThisProcess)));
        } else if self.spool.bytes() > 0 {
            self.is_spooled = true;
            self.fit(setup);
        }
    }

    /// The next row that is wanted, and its scores.
    #[inline(always)]
    pub fn next<'a>(&'a mut self, setup: &Setup<'m>) -> Option<(&'a ScanRow<'m>, &'a [Option<f64>])> {
        let position = loop {
            let Some(position) = self.scorer.score_next(&self.rules, &mut self.scores) else {
                self.next_partition(setup)?;
                continue;
            };
            if self.is_spooled {
                self.spool.next();
            }
            if setup.layout.wants(&self.scores) {
                break position;
            }
        };
        Some((if self.is_spooled { self.spool.current()? } else { self.block.row(position) }, &self.scores))
    }

    pub fn end(self) {
        self.large_bucket.into_iter().for_each(SortedRows::end);
    }

    #[inline(never)]
    fn next_partition(&mut self, setup: &Setup<'m>) -> Option<()> {
        self.scorer.clear();
        loop {
            self.is_spooled = self.next_of_large_bucket().is_some();
            if self.is_spooled || self.block.next_partition(&mut self.scorer, self.scratch).is_some() {
                self.fit(setup);
                return Some(());
            }
            let bucket = self.buckets.pop()?;
            if bucket.bytes() <= PartitionBudget::get().bucket {
                self.block.load(bucket, &mut self.groups, self.order.as_ref(), self.scratch);
            } else {
                self.sort_large_bucket(setup, bucket);
            }
        }
    }

    fn sort_large_bucket(&mut self, setup: &Setup<'m>, mut bucket: RowSpool) {
        // The sort gets the block's memory.
        self.block = SortedBlock::new(self.memory, setup.row_type);
        let keys: Vec<_> = setup.layout.keys.iter().copied().chain(setup.layout.order).collect();
        let mut sorter = Sorter::new(self.memory, setup.row_type, &keys);
        while let Some((_, row)) = bucket.next() {
            self.scratch.run(|| sorter.push(row));
        }
        drop(bucket);
        self.large_bucket = Some(sorter.sort());
    }

    fn next_of_large_bucket(&mut self) -> Option<()> {
        self.large_bucket.take_if(|rows| rows.current().is_none()).into_iter().for_each(SortedRows::end);
        let rows = self.large_bucket.as_mut()?;
        self.groups.clear();
        self.spool.clear();
        let first = rows.current()?;
        self.scratch.run(|| self.groups.add(first));
        while let Some(row) = rows.current().filter(|row| self.scratch.run(|| self.groups.find(row)).is_some()) {
            self.scratch.run(|| {
                self.scorer.push(row);
                self.spool.push(0, row);
            });
            rows.advance();
        }
        Some(())
    }

    /// Like the window functions, it finds fault with an option only if there is a row to score.
    fn fit(&mut self, setup: &Setup) {
        if self.rules.is_empty() {
            self.rules = setup.rules(self.memory);
        }
        self.scorer.fit(&self.rules);
        self.partitions += 1;
    }
}

fn new_spool<'m>(memory: Memory<'m>, setup: &Setup<'m>, readers: Readers) -> RowSpool<'m> {
    RowSpool::new(memory, setup.row_type, PartitionBudget::get().spool, readers)
}
