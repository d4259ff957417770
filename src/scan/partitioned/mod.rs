//! A run that takes one partition at a time, for moving frames and for more groups than can be held at once.
//!
//! Each process spools its share of the scan, and then takes from all the spools the partitions that hash to it, or
//! its slices of the only one. It sorts those a bucket at a time.

#![forbid(unsafe_code)]

mod bounds;
mod buckets;
mod merged;
mod order;
mod scorer;
mod slices;
mod sorted;

use std::ops::Range;

use buckets::{Bucket, Splitter};
use merged::MergedRuns;
use order::WindowOrder;
use scorer::PartitionScorer;
pub use slices::RankRange;
use sorted::SortedBlock;

use super::filter::EarlyFilter;
use super::message::SpoolMessage;
use super::output::Outcome;
use super::setup::Setup;
use crate::pg::budget::PartitionBudget;
use crate::pg::groups::Groups;
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::parallel::Participant;
use crate::pg::row::ScanRow;
use crate::spill::spool::RowSpool;
use crate::spill::tape::Readers;
use crate::stats::Rules;

pub struct PartitionedRun<'m> {
    memory: Memory<'m>,
    order: WindowOrder<'m>,
    /// Those that have yet to be sorted.
    buckets: Buffer<'m, Bucket<'m>>,
    /// That of the current bucket.
    wanted: Range<u64>,
    /// The key of the current partition.
    groups: Groups<'m>,
    /// Rows that have the hash of a partition and another key. They make a further bucket.
    collided: RowSpool<'m>,
    block: SortedBlock<'m>,
    /// A bucket that is too large for the block.
    large_bucket: MergedRuns<'m>,
    /// The rows of the current partition, unless they are in the block.
    spool: RowSpool<'m>,
    is_spooled: bool,
    scorer: PartitionScorer<'m>,
    rules: Buffer<'m, Rules>,
    /// Those of the current row.
    scores: Buffer<'m, Outcome>,
    filter: EarlyFilter<'m>,
    scratch: Scratch<'m>,
    pub partitions: usize,
}

impl<'m> PartitionedRun<'m> {
    pub fn new(memory: Memory<'m>, setup: &Setup<'m>) -> Self {
        let layout = setup.layout;
        let order = WindowOrder::new(memory, setup.row_type, &layout.order);
        Self {
            memory,
            order,
            buckets: Buffer::new_in(memory),
            wanted: 0..u64::MAX,
            groups: Groups::new(memory, setup.row_type, &layout.keys),
            collided: new_spool(memory, setup, Readers::ThisProcess),
            block: SortedBlock::new(memory, setup.row_type, order),
            large_bucket: MergedRuns::new(memory, setup.row_type, order),
            spool: new_spool(memory, setup, Readers::ThisProcess),
            is_spooled: false,
            scorer: PartitionScorer::new(memory, setup, order),
            rules: Buffer::new_in(memory),
            scores: memory.collect(layout.scores.iter().map(|_| Outcome::NULL)),
            filter: EarlyFilter::new(memory, layout),
            scratch: Scratch::new(memory),
            partitions: 0,
        }
    }

    /// Reads the child to its end, unless another run has left its rows in `spooled`.
    pub fn start(
        &mut self,
        setup: &mut Setup<'m>,
        participant: Option<&mut Participant<SpoolMessage>>,
        spooled: Option<RowSpool<'m>>,
    ) {
        let mut ranks = RankRange::EMPTY;
        let rows = if participant.is_none() && spooled.is_none() && setup.layout.keys.is_empty() {
            let Some(unsorted) = self.read_only_partition(setup, &mut ranks) else { return };
            unsorted
        } else {
            let readers = if participant.is_some() { Readers::WholeQuery } else { Readers::ThisProcess };
            self.hash_rows(setup, spooled, readers, &mut ranks)
        };
        let Self { memory, scratch, order, .. } = *self;
        let reach = setup.layout.reach();
        let can_divide = reach.is_some() || !setup.layout.keys.is_empty();
        let splitter = Splitter { memory, row_type: setup.row_type, scratch, order, can_divide, reach };
        self.buckets = splitter.split(participant, rows, ranks);
    }

    fn hash_rows(
        &self,
        setup: &mut Setup<'m>,
        mut spooled: Option<RowSpool<'m>>,
        readers: Readers,
        ranks: &mut RankRange,
    ) -> RowSpool<'m> {
        let mut hashed = new_spool(self.memory, setup, readers);
        let is_one_series = setup.layout.keys.is_empty();
        loop {
            let next = match &mut spooled {
                Some(spool) => spool.next().map(|(_, row)| row),
                None => setup.first_scan.next(),
            };
            let Some(row) = next else { return hashed };
            if is_one_series {
                ranks.add(self.order.rank(row));
            }
            self.scratch.run(
                #[inline(always)]
                || hashed.push(self.groups.hash(row), row),
            );
        }
    }

    /// One series is often stored in order, and then needs no sort. Otherwise it returns the rows.
    fn read_only_partition(&mut self, setup: &mut Setup<'m>, ranks: &mut RankRange) -> Option<RowSpool<'m>> {
        let mut previous = None;
        let mut is_in_order = true;
        while let Some(row) = setup.first_scan.next() {
            ranks.add(self.order.rank(row));
            let entry = self.order.entry(0, row, 0);
            let follows = |previous| previous < entry || (previous == entry && !self.order.rest.has_keys());
            is_in_order &= previous.replace(entry).is_none_or(follows);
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
            return Some(std::mem::replace(&mut self.spool, new_spool(self.memory, setup, Readers::ThisProcess)));
        }
        if self.spool.bytes() > 0 {
            self.is_spooled = true;
            self.fit(setup);
        }
        None
    }

    /// The next row that is wanted, and its scores.
    #[inline(always)]
    pub fn next<'a>(&'a mut self, setup: &Setup<'m>) -> Option<(&'a ScanRow<'m>, &'a [Outcome])> {
        let position = loop {
            let Some(position) = self.scorer.score_next(&self.rules, &mut self.scores) else {
                self.next_partition(setup)?;
                continue;
            };
            if self.is_spooled {
                self.spool.next();
            }
            if self.wanted.contains(&position) && self.filter.passes(&self.scores) {
                break position;
            }
        };
        Some((if self.is_spooled { self.spool.current()? } else { self.block.row(position) }, &self.scores))
    }

    #[inline(never)]
    fn next_partition(&mut self, setup: &Setup<'m>) -> Option<()> {
        self.scorer.clear();
        self.groups.clear();
        self.spool.clear();
        while self.next_stretch().is_none() {
            let bucket = match self.collided.bytes() {
                0 => self.buckets.pop()?,
                _ => Bucket::whole(std::mem::replace(
                    &mut self.collided,
                    new_spool(self.memory, setup, Readers::ThisProcess),
                )),
            };
            self.wanted = bucket.wanted;
            self.block.open(bucket.rows);
            self.is_spooled = self.block.has_more();
            if self.is_spooled {
                self.large_bucket.sort(&mut self.block);
            }
        }
        self.fit(setup);
        Some(())
    }

    /// Gives the scorer the first partition among the rows of the bucket's next hash, if there is one.
    fn next_stretch(&mut self) -> Option<()> {
        let Self { scorer, groups, collided, spool, scratch, is_spooled, .. } = self;
        let mut take = |hash, row: &ScanRow| {
            scratch.run(
                #[inline(always)]
                || {
                    if scorer.is_empty() {
                        groups.add(row);
                    } else if !groups.holds(0, row) {
                        collided.push(hash, row);
                        return false;
                    }
                    scorer.push(row);
                    if *is_spooled {
                        spool.push(0, row);
                    }
                    true
                },
            )
        };
        if *is_spooled {
            self.large_bucket.next_stretch(|hash, row| _ = take(hash, row))
        } else {
            self.block.next_stretch(take)
        }
    }

    /// Like the window functions, it finds fault with an option only if there is a row to score.
    fn fit(&mut self, setup: &Setup) {
        if self.rules.is_empty() {
            self.rules = setup.rules(self.memory);
        }
        self.scorer.fit(&self.rules);
        self.partitions = if setup.layout.keys.is_empty() { 1 } else { self.partitions + 1 };
    }
}

fn new_spool<'m>(memory: Memory<'m>, setup: &Setup<'m>, readers: Readers) -> RowSpool<'m> {
    RowSpool::new(memory, setup.row_type, PartitionBudget::get().spool, readers)
}
