//! One execution of the node, of whichever kind its plan calls for.

#![forbid(unsafe_code)]

use super::layout::Grouping;
use super::message::SpoolMessage;
use super::output::Outcome;
use super::partitioned::PartitionedRun;
use super::run::Run;
use super::setup::Setup;
use crate::pg::memory::Memory;
use crate::pg::parallel::{ParallelState, Participant};
use crate::pg::row::ScanRow;

#[expect(clippy::large_enum_variant, reason = "a node has one")]
pub enum Execution<'m> {
    Fitted(Run<'m>),
    Partitioned(PartitionedRun<'m>),
    /// A worker for which the others have left no rows.
    Latecomer,
}

impl<'m> Execution<'m> {
    /// Groups that turn out not to fit in memory are partitioned instead.
    pub fn start(memory: Memory<'m>, setup: &mut Setup<'m>, shared: Option<&mut ParallelState<SpoolMessage>>) -> Self {
        let is_parallel = shared.is_some();
        let mut participant = shared.and_then(ParallelState::attach);
        if is_parallel && participant.is_none() {
            return Self::Latecomer;
        }
        let execution = Self::start_with(memory, setup, participant.as_mut());
        participant.into_iter().for_each(Participant::detach);
        execution
    }

    fn start_with(
        memory: Memory<'m>,
        setup: &mut Setup<'m>,
        mut participant: Option<&mut Participant<SpoolMessage>>,
    ) -> Self {
        let mut spooled = None;
        if setup.layout.grouping != Grouping::Partitioned {
            let mut run = Run::new(memory, setup, participant.is_some());
            if run.start(setup, participant.as_deref_mut()) {
                return Self::Fitted(run);
            }
            spooled = Some(run.into_rows(setup));
        }
        let mut run = PartitionedRun::new(memory, setup);
        run.start(setup, participant, spooled);
        Self::Partitioned(run)
    }

    /// The next row that is wanted, and its scores.
    #[inline(always)]
    pub fn next<'a>(&'a mut self, setup: &'a mut Setup<'m>) -> Option<(&'a ScanRow<'m>, &'a [Outcome])> {
        match self {
            Self::Fitted(run) => run.next(setup),
            Self::Partitioned(run) => run.next(setup),
            Self::Latecomer => None,
        }
    }

    /// How many this process has met.
    pub fn groups(&self) -> usize {
        match self {
            Self::Fitted(run) => run.groups,
            Self::Partitioned(run) => run.partitions,
            Self::Latecomer => 0,
        }
    }

    pub fn is_partitioned(&self) -> bool {
        matches!(self, Self::Partitioned(_))
    }
}
