//! Divides rows between processes, and then into buckets that fit in memory: by the hash of their partition key, or
//! by slices of the one partition.

use std::ops::Range;

use super::order::WindowOrder;
use super::slices::{RankHistogram, RankRange};
use crate::pg::budget::PartitionBudget;
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::parallel::Participant;
use crate::pg::row::ScanRowType;
use crate::scan::message::SpoolMessage;
use crate::spill::spool::RowSpool;
use crate::spill::tape::{MIN_BUDGET_BYTES, Readers};

/// Each has a temporary file. Beyond this many they are too large for memory, and are sorted on disk.
const MOST_BUCKETS: usize = 512;
/// Buckets are meant to be this much smaller than they may be, as they are not all of one size.
const HEADROOM: usize = 2;
/// The golden ratio in 32 bits, which makes the high bits of a hash differ from those that the table of groups uses.
const MIXER: u32 = 0x9E37_79B1;

pub struct Bucket<'m> {
    /// Their tags are the hashes of their keys.
    pub rows: RowSpool<'m>,
    /// The positions, in each of its partitions, of the rows to hand over.
    pub wanted: Range<u64>,
}

impl<'m> Bucket<'m> {
    pub fn whole(rows: RowSpool<'m>) -> Self {
        Self { rows, wanted: 0..u64::MAX }
    }
}

pub struct Splitter<'m> {
    pub memory: Memory<'m>,
    pub row_type: &'m ScanRowType<'m>,
    pub scratch: Scratch<'m>,
    pub order: WindowOrder<'m>,
    /// Whether the rows have partition keys, or a reach.
    pub can_divide: bool,
    /// Set if the rows are one series that can be cut into slices.
    pub reach: Option<[u64; 2]>,
}

/// One process's place among those that take part.
#[derive(Clone, Copy)]
struct Share {
    rank: usize,
    processes: usize,
    buckets: usize,
}

impl<'m> Splitter<'m> {
    /// Takes this process's share of everyone's rows. `ranks` are those of its own.
    pub fn split(
        &self,
        participant: Option<&mut Participant<SpoolMessage>>,
        mut own: RowSpool<'m>,
        ranks: RankRange,
    ) -> Buffer<'m, Bucket<'m>> {
        let Some(participant) = participant else {
            if own.bytes() <= PartitionBudget::get().bucket || !self.can_divide {
                return self.memory.collect([Bucket::whole(own)]);
            }
            return self.take_share(&mut [own], 0, ranks);
        };
        let message = SpoolMessage::new(Some(&mut own)).with_ranks(ranks);
        let (rank, others) = participant.broadcast(message, SpoolMessage::is_posted);
        let ranks = others.iter().map(SpoolMessage::ranks).fold(ranks, RankRange::joined);
        let handles = others.into_iter().filter_map(SpoolMessage::spool);
        let mut spools = self.memory.collect(handles.map(|handle| RowSpool::open(self.memory, self.row_type, handle)));
        spools.insert(rank, own);
        let buckets = self.take_share(&mut spools, rank, ranks);
        // A spool is deleted when its writer drops it, so all must have finished reading.
        participant.wait_for_all();
        buckets
    }

    fn take_share(&self, spools: &mut [RowSpool<'m>], rank: usize, ranks: RankRange) -> Buffer<'m, Bucket<'m>> {
        let budget = PartitionBudget::get();
        let processes = spools.len();
        let bytes = spools.iter().map(RowSpool::bytes).sum::<usize>() / processes;
        let most = MOST_BUCKETS.min(budget.buffers / MIN_BUDGET_BYTES).max(1);
        let share = Share { rank, processes, buckets: (HEADROOM * bytes).div_ceil(budget.bucket).clamp(1, most) };
        match self.reach {
            Some(reach) => self.by_slices(spools, share, ranks, reach),
            None => self.by_hash(spools, share),
        }
    }

    fn new_spool(&self, share: Share) -> RowSpool<'m> {
        RowSpool::new(self.memory, self.row_type, PartitionBudget::get().buffers / share.buckets, Readers::ThisProcess)
    }

    fn by_hash(&self, spools: &mut [RowSpool<'m>], share: Share) -> Buffer<'m, Bucket<'m>> {
        let mut buckets = self.memory.collect((0..share.buckets).map(|_| self.new_spool(share)));
        let all = (share.processes * share.buckets) as u64;
        let own = share.rank * share.buckets..(share.rank + 1) * share.buckets;
        for spool in spools {
            spool.distribute(&mut buckets, |hash| {
                let bucket = ((u64::from(hash.wrapping_mul(MIXER)) * all) >> u32::BITS) as usize;
                own.contains(&bucket).then(|| bucket - own.start)
            });
        }
        self.memory.collect(buckets.into_iter().map(Bucket::whole))
    }

    /// Every process counts all the rows, and so cuts the same slices.
    fn by_slices(
        &self,
        spools: &mut [RowSpool<'m>],
        share: Share,
        ranks: RankRange,
        reach: [u64; 2],
    ) -> Buffer<'m, Bucket<'m>> {
        let mut histogram = RankHistogram::new(self.memory, ranks);
        for spool in spools.iter_mut() {
            while let Some((_, row)) = spool.next() {
                histogram.count(self.order.rank(row));
            }
            spool.rewind();
        }
        let slices = histogram.slices(share.processes * share.buckets, reach);
        let mut buckets = Buffer::new_in(self.memory);
        // A cell is in a run of this process's slices, which is often empty.
        let mut buckets_of_cell = self.memory.collect((0..histogram.cells()).map(|_| 0..0u16));
        for (index, slice) in (0..).zip(slices.into_iter().skip(share.rank).step_by(share.processes)) {
            for run in &mut buckets_of_cell[slice.cells] {
                *run = if run.start == run.end { index } else { run.start }..index + 1;
            }
            buckets.push(Bucket { rows: self.new_spool(share), wanted: slice.own_rows });
        }
        for spool in spools {
            while let Some((hash, row)) = spool.next() {
                for index in buckets_of_cell[histogram.cell(self.order.rank(row))].clone() {
                    self.scratch.run(
                        #[inline(always)]
                        || buckets[usize::from(index)].rows.push(hash, row),
                    );
                }
            }
        }
        // The last is taken first, and one process alone might as well keep the order.
        buckets.reverse();
        buckets
    }
}
