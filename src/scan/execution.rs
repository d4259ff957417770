//! One execution of the node, of whichever kind its plan calls for.

#![forbid(unsafe_code)]

use super::layout::Grouping;
use super::output::Outcome;
use super::partitioned::PartitionedRun;
use super::run::{Run, SpoolMessage};
use super::setup::Setup;
use crate::pg::memory::Memory;
use crate::pg::parallel::ParallelState;
use crate::pg::row::ScanRow;

#[expect(clippy::large_enum_variant, reason = "a node has one")]
pub enum Execution<'m> {
    Fitted(Run<'m>),
    Partitioned(PartitionedRun<'m>),
}

impl<'m> Execution<'m> {
    pub fn new(memory: Memory<'m>, setup: &Setup<'m>, is_parallel: bool) -> Self {
        match setup.layout.grouping {
            Grouping::Hashed | Grouping::Presorted => Self::Fitted(Run::new(memory, setup, is_parallel)),
            Grouping::Partitioned => Self::Partitioned(PartitionedRun::new(memory, setup)),
        }
    }

    pub fn start(&mut self, setup: &mut Setup<'m>, shared: Option<&mut ParallelState<SpoolMessage>>) {
        match self {
            Self::Fitted(run) => run.start(setup, shared),
            Self::Partitioned(run) => run.start(setup, shared),
        }
    }

    /// The next row that is wanted, and its scores.
    #[inline(always)]
    pub fn next<'a>(&'a mut self, setup: &'a mut Setup<'m>) -> Option<(&'a ScanRow<'m>, &'a [Outcome])> {
        match self {
            Self::Fitted(run) => run.next(setup),
            Self::Partitioned(run) => run.next(setup),
        }
    }

    pub fn end(self) {
        if let Self::Fitted(run) = self {
            run.end();
        }
    }

    /// How many this process has met.
    pub fn groups(&self) -> usize {
        match self {
            Self::Fitted(run) => run.groups,
            Self::Partitioned(run) => run.partitions,
        }
    }

    pub fn has_overflowed(&self) -> bool {
        matches!(self, Self::Fitted(run) if run.has_overflowed)
    }
}
