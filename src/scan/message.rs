//! What the processes of a parallel plan tell each other.

#![forbid(unsafe_code)]

use bytemuck::{NoUninit, Zeroable};

use super::partitioned::RankRange;
use crate::spill::spool::{RowSpool, SpoolHandle};

/// What one process passes to the others: summaries, fits or rows.
#[derive(Clone, Copy, NoUninit, Zeroable)]
#[repr(C)]
pub struct SpoolMessage {
    spool: SpoolHandle,
    ranks: RankRange,
    has_too_many_groups: bool,
    is_posted: bool,
    /// Fills the last word, as shared memory must be given no uninitialised byte.
    padding: [u8; 6],
}

impl SpoolMessage {
    /// No spool means that the groups did not fit.
    pub fn new(spool: Option<&mut RowSpool>) -> Self {
        let has_too_many_groups = spool.is_none();
        Self {
            spool: spool.map(RowSpool::share).unwrap_or_default(),
            has_too_many_groups,
            is_posted: true,
            ..Self::zeroed()
        }
    }

    /// With the range of the sort keys of the rows in its spool.
    pub fn with_ranks(self, ranks: RankRange) -> Self {
        Self { ranks, ..self }
    }

    pub fn ranks(&self) -> RankRange {
        self.ranks
    }

    pub fn is_posted(&self) -> bool {
        self.is_posted
    }

    pub fn spool(self) -> Option<SpoolHandle> {
        (!self.has_too_many_groups).then_some(self.spool)
    }
}
