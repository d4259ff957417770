//! The order in which a bucket's rows are scored: by the hash of their partition, and then by the window's ORDER BY.

use crate::pg::comparator::RowComparator;
use crate::pg::memory::Memory;
use crate::pg::order::OrderColumn;
use crate::pg::row::{Key, ScanRow, ScanRowType};

#[derive(Clone, Copy)]
pub struct WindowOrder<'m> {
    /// The first key, if it is a number, a date or a time.
    pub number: Option<OrderColumn<'m>>,
    /// The other keys, which decide between rows whose [`SortEntry`]s tie.
    pub rest: RowComparator<'m>,
}

impl<'m> WindowOrder<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>, keys: &[Key]) -> Self {
        let number = keys.first().and_then(|key| OrderColumn::new(row_type, key));
        Self { number, rest: RowComparator::new(memory, row_type, &keys[usize::from(number.is_some())..]) }
    }

    /// A number that never falls from one row of a partition to the next.
    #[inline(always)]
    pub fn rank(&self, row: &ScanRow) -> u64 {
        self.side_and_rank(row).1
    }

    /// `index` says where the row can be found again.
    #[inline(always)]
    pub fn entry(&self, hash: u32, row: &ScanRow, index: u32) -> SortEntry {
        assert!(index >> INDEX_BITS == 0);
        let (side, rank) = self.side_and_rank(row);
        let key = side << u64::BITS | u128::from(rank);
        SortEntry(u128::from(hash) << HASH_SHIFT | key << INDEX_BITS | u128::from(index))
    }

    #[inline(always)]
    fn side_and_rank(&self, row: &ScanRow) -> (u128, u64) {
        self.number.as_ref().map_or((0, 0), |column| match column.read(row) {
            Some(number) => (1, (if column.is_descending { !number } else { number } ^ i64::MIN) as u64),
            None if column.nulls_first => (0, 0),
            None => (2, u64::MAX),
        })
    }
}

/// From the highest bits down: a hash, two bits that place NULL, a number, and an index. One comparison does for all.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(8))]
pub struct SortEntry(u128);

const INDEX_BITS: u32 = 30;
const HASH_SHIFT: u32 = u128::BITS - u32::BITS;

impl SortEntry {
    #[inline(always)]
    pub fn hash(self) -> u32 {
        (self.0 >> HASH_SHIFT) as u32
    }

    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0 as u32 & ((1 << INDEX_BITS) - 1)
    }

    #[inline(always)]
    pub fn ties(self, other: Self) -> bool {
        (self.0 ^ other.0) >> INDEX_BITS == 0
    }
}
