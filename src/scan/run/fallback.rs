//! One group at a time, for when they do not all fit in memory.
//!
//! If the planner expected that, the child's rows are sorted already. Otherwise one process sorts them here.

use super::{RowSource, Run};
use crate::pg::executor::ChildPlan;
use crate::pg::row::ScanRow;
use crate::pg::sorter::{SortedRows, Sorter};
use crate::scan::batch::{self, Batch};
use crate::scan::setup::Setup;
use crate::spill::spool::{RowSpool, SpoolHandle};
use crate::spill::tape::Readers;

/// The budget with which a batch takes its first group and no other.
pub(super) const ONE_GROUP: usize = 0;

/// Rows that come group by group. The current one has yet to be taken in.
pub(super) enum SortedInput<'m> {
    ByChild,
    BySorter(SortedRows<'m>),
}

impl<'m> SortedInput<'m> {
    #[inline]
    fn current<'a>(&'a self, child: &'a ChildPlan<'m>) -> Option<&'a ScanRow<'m>> {
        match self {
            Self::ByChild => child.current(),
            Self::BySorter(rows) => rows.current(),
        }
    }

    #[inline]
    fn advance(&mut self, child: &mut ChildPlan) {
        match self {
            Self::ByChild => _ = child.next(),
            Self::BySorter(rows) => rows.advance(),
        }
    }
}

impl<'m> Run<'m> {
    pub(super) fn start_presorted(&mut self, setup: &mut Setup<'m>) {
        setup.first_scan.next();
        self.source = RowSource::Spool;
        self.sorted = Some(SortedInput::ByChild);
    }

    /// Forgets the groups of the first pass, and leaves all of this process's rows in its spool.
    pub(super) fn abandon_hashing(&mut self, setup: &mut Setup<'m>) {
        self.has_overflowed = true;
        self.batch = Batch::new(self.memory, setup.layout, setup.row_type, ONE_GROUP, Readers::ThisProcess);
        if let Some(second_scan) = &mut setup.second_scan {
            self.spool_rest(second_scan);
        }
    }

    /// Sorts this process's rows together with those of `others`.
    pub(super) fn sort_spools(&mut self, setup: &Setup<'m>, others: impl Iterator<Item = SpoolHandle>) {
        let memory = self.memory;
        let mut sorter = Sorter::new(memory, setup.row_type, &setup.layout.keys);
        let empty = RowSpool::new(memory, setup.row_type, batch::spool_budget(), Readers::ThisProcess);
        let own = std::mem::replace(&mut self.spool, empty);
        let others = others.map(|other| RowSpool::open(memory, setup.row_type, other));
        for mut spool in others.chain([own]) {
            while let Some((_, row)) = spool.next() {
                self.scratch.run(|| sorter.push(row));
            }
        }
        self.source = RowSource::Spool;
        self.sorted = Some(SortedInput::BySorter(sorter.sort()));
    }

    /// Spools and fits the next of the sorted groups, moves to its first row, and returns its number in the batch.
    #[inline(never)]
    pub(super) fn next_group(&mut self, setup: &mut Setup<'m>) -> Option<u32> {
        let sorted = self.sorted.as_mut()?;
        self.batch.clear();
        self.spool.clear();
        while let Some(row) = sorted.current(&setup.first_scan) {
            if self.scratch.run(|| self.batch.take_in(row).map(|group| self.spool.push(group, row))).is_none() {
                break;
            }
            sorted.advance(&mut setup.first_scan);
        }
        self.fit(setup);
        self.groups += self.batch.len();
        self.spool.next().map(|(group, _)| group)
    }
}
