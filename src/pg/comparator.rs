//! Compares rows as a sort would, whatever the types and collations of its keys.

use std::cmp::Ordering;

use pgrx::pg_sys::{self, SortSupportData};

use super::guard::{allow_cancel, guarded};
use super::memory::{Memory, Scratch};
use super::row::{Key, ScanRow, ScanRowType};

#[derive(Clone, Copy)]
pub struct RowComparator<'m> {
    row_type: &'m ScanRowType<'m>,
    /// Each key's column, and what compares it. That keeps a cache, so it is written to.
    keys: &'m [(usize, *mut SortSupportData)],
    scratch: Scratch<'m>,
}

impl<'m> RowComparator<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>, keys: &[Key]) -> Self {
        let keys = keys.iter().map(|key| {
            row_type.require_operator(key.column, key.ordering.into());
            let support: *mut _ = memory.keep(SortSupportData {
                ssup_collation: key.collation.into(),
                ssup_nulls_first: key.nulls_first,
                ..Default::default()
            });
            // SAFETY: it is set up as a sort does it, in memory that lasts for `'m`.
            memory.enter(|| unsafe {
                (*support).ssup_cxt = pg_sys::CurrentMemoryContext;
                pg_sys::PrepareSortSupportFromOrderingOp(key.ordering.into(), support);
            });
            (key.column, support)
        });
        Self { row_type, keys: memory.collect(keys).leak(), scratch: Scratch::new(memory) }
    }

    #[inline(always)]
    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// This is ApplySortComparator, for each key in turn.
    pub fn compare(&self, left: &ScanRow, right: &ScanRow) -> Ordering {
        left.assert_type(self.row_type);
        right.assert_type(self.row_type);
        allow_cancel();
        let of_key = |&(column, support): &(usize, *mut SortSupportData)| {
            // SAFETY: `new` has prepared it.
            let SortSupportData { comparator, ssup_reverse, ssup_nulls_first, .. } = unsafe { *support };
            let comparator = comparator.expect("a prepared key");
            let (order, is_reversed) = match (left.fields()[column].get(), right.fields()[column].get()) {
                // SAFETY: `new` has checked that the operator takes the column's type.
                (Some(a), Some(b)) => (unsafe { guarded(|| comparator(a, b, support)) }.cmp(&0), ssup_reverse),
                (a, b) => (a.is_none().cmp(&b.is_none()), ssup_nulls_first),
            };
            if is_reversed { order.reverse() } else { order }
        };
        self.scratch.run(|| self.keys.iter().map(of_key).find(|order| order.is_ne()).unwrap_or(Ordering::Equal))
    }
}
