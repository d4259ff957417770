//! One group at a time, from a child whose rows come group by group.

use super::{RowSource, Run};
use crate::scan::layout::Grouping;
use crate::scan::setup::Setup;

/// The budget with which a batch takes its first group and no other.
pub(super) const ONE_GROUP: usize = 0;

impl<'m> Run<'m> {
    /// From here on, the child's current row has yet to be taken in.
    pub(super) fn start_presorted(&mut self, setup: &mut Setup<'m>) {
        setup.first_scan.next();
        self.source = RowSource::Spool;
    }

    /// Spools and fits the next of the sorted groups, moves to its first row, and returns its number in the batch.
    #[inline(never)]
    pub(super) fn next_group(&mut self, setup: &mut Setup<'m>) -> Option<u32> {
        if setup.layout.grouping != Grouping::Presorted {
            return None;
        }
        self.batch.clear();
        self.spool.clear();
        while let Some(row) = setup.first_scan.current() {
            if self.scratch.run(|| self.batch.take_in(row).map(|group| self.spool.push(group, row))).is_none() {
                break;
            }
            setup.first_scan.next();
        }
        self.fit(setup);
        self.groups += self.batch.len();
        self.spool.next().map(|(group, _)| group)
    }
}
