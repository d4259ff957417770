//! Divides rows, by the hash of their partition key, between processes and then into buckets that fit in memory.

use crate::pg::budget::PartitionBudget;
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::parallel::Participant;
use crate::pg::row::ScanRowType;
use crate::scan::run::SpoolMessage;
use crate::spill::spool::RowSpool;
use crate::spill::tape::{MIN_BUDGET_BYTES, Readers};

/// Each has a temporary file. Beyond this many they are too large for memory, and are sorted on disk.
const MOST_BUCKETS: usize = 512;
/// Buckets are meant to be this much smaller than they may be, as they are not all of one size.
const HEADROOM: usize = 2;
/// The golden ratio in 32 bits, which makes the high bits of a hash differ from those that the table of groups uses.
const MIXER: u32 = 0x9E37_79B1;

/// A spool of rows whose tags are the hashes of their keys.
pub type Hashed<'m> = RowSpool<'m>;

pub struct Splitter<'m> {
    pub memory: Memory<'m>,
    pub row_type: &'m ScanRowType<'m>,
    pub scratch: Scratch<'m>,
}

impl<'m> Splitter<'m> {
    pub fn split_alone(&self, own: Hashed<'m>) -> Buffer<'m, RowSpool<'m>> {
        if own.bytes() <= PartitionBudget::get().bucket {
            return self.memory.collect([own]);
        }
        let bytes = own.bytes();
        self.split([own].iter_mut(), bytes, 0, 1)
    }

    /// Takes this process's share of everyone's rows.
    pub fn split_with(
        &self,
        participant: &mut Participant<SpoolMessage>,
        mut own: Hashed<'m>,
    ) -> Buffer<'m, RowSpool<'m>> {
        let (rank, others) = participant.broadcast(SpoolMessage::new(Some(&mut own)), SpoolMessage::is_posted);
        let handles = others.into_iter().filter_map(SpoolMessage::spool);
        let mut spools = self.memory.collect(handles.map(|handle| RowSpool::open(self.memory, self.row_type, handle)));
        spools.insert(rank, own);
        let processes = spools.len();
        let bytes = spools.iter().map(RowSpool::bytes).sum::<usize>() / processes;
        let buckets = self.split(spools.iter_mut(), bytes, rank, processes);
        // A spool is deleted when its writer drops it, so all must have finished reading.
        participant.wait_for_all();
        buckets
    }

    fn split<'a>(
        &self,
        spools: impl Iterator<Item = &'a mut Hashed<'m>>,
        bytes: usize,
        rank: usize,
        processes: usize,
    ) -> Buffer<'m, RowSpool<'m>>
    where
        'm: 'a,
    {
        let budget = PartitionBudget::get();
        let most = MOST_BUCKETS.min(budget.buffers / MIN_BUDGET_BYTES).max(1);
        let count = (HEADROOM * bytes).div_ceil(budget.bucket).clamp(1, most);
        let new_bucket = |_| RowSpool::new(self.memory, self.row_type, budget.buffers / count, Readers::ThisProcess);
        let mut buckets = self.memory.collect((0..count).map(new_bucket));
        let shares = (processes * count) as u64;
        let own_shares = rank * count..(rank + 1) * count;
        let share_of = |hash: u32| ((u64::from(hash.wrapping_mul(MIXER)) * shares) >> u32::BITS) as usize;
        for spool in spools {
            self.scratch.run(|| {
                spool.distribute(&mut buckets, |hash| {
                    Some(share_of(hash))
                        .filter(|share| own_shares.contains(share))
                        .map(|share| share - own_shares.start)
                });
            });
        }
        buckets
    }
}
