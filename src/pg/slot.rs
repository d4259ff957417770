//! The executor's slots, as bare datums. [`Row`](super::row::Row) is the typed view.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, TupleTableSlot};

use super::guard::guarded;

/// A slot whose row stays as it is during `'a`.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a>(*mut TupleTableSlot, PhantomData<&'a TupleTableSlot>);

/// The leading columns of a slot's row.
#[derive(Clone, Copy)]
pub(super) struct Columns<'a> {
    values: &'a [Datum],
    nulls: &'a [bool],
}

impl<'a> Slot<'a> {
    /// # Safety
    /// `slot` must hold one row throughout `'a`.
    #[inline(always)]
    pub unsafe fn new(slot: *mut TupleTableSlot) -> Self {
        Self(slot, PhantomData)
    }

    /// The first `count` columns.
    #[inline(always)]
    pub fn leading(self, count: usize) -> Columns<'a> {
        // SAFETY: the slot holds a row, and `deform` fails unless that has so many columns.
        unsafe {
            if ((*self.0).tts_nvalid as usize) < count {
                guarded(|| deform(self.0, count));
            }
            Columns {
                values: std::slice::from_raw_parts((*self.0).tts_values, count),
                nulls: std::slice::from_raw_parts((*self.0).tts_isnull, count),
            }
        }
    }
}

impl Columns<'_> {
    pub fn count(self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> Option<Datum> {
        (!self.nulls[index]).then_some(self.values[index])
    }
}

/// Whether a plan node returned a row: the opposite of TupIsNull.
///
/// # Safety
/// `slot` must be NULL or a slot.
#[inline(always)]
pub(super) unsafe fn has_row(slot: *mut TupleTableSlot) -> bool {
    // SAFETY: as promised.
    unsafe { slot.as_ref() }.is_some_and(|slot| u32::from(slot.tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0)
}

/// slot_getsomeattrs, for a caller that has a guard up already.
///
/// # Safety
/// `slot` must hold a row, and the call must be inside [`guarded`].
#[inline(always)]
pub(super) unsafe fn deform(slot: *mut TupleTableSlot, count: usize) {
    unsafe extern "C-unwind" {
        fn slot_getsomeattrs_int(slot: *mut TupleTableSlot, count: i32);
    }
    // SAFETY: as promised.
    unsafe {
        if ((*slot).tts_nvalid as usize) < count {
            slot_getsomeattrs_int(slot, count.min(i32::MAX as usize) as i32);
        }
    }
}

/// Makes a virtual slot hold a row whose columns come from `column`.
///
/// # Safety
/// The slot must be virtual, and each value must have its column's type and last as long as the row is used.
#[inline(always)]
pub(super) unsafe fn fill(slot: *mut TupleTableSlot, mut column: impl FnMut(usize) -> Option<Datum>) {
    // SAFETY: as promised. The arrays have room for all columns.
    unsafe {
        let count = mark_filled(slot);
        let values = (*slot).tts_values;
        let nulls = (*slot).tts_isnull;
        for index in 0..count {
            let value = column(index);
            values.add(index).write(value.unwrap_or(Datum::null()));
            nulls.add(index).write(value.is_none());
        }
    }
}

/// ExecClearTuple and ExecStoreVirtualTuple. Returns the number of columns.
///
/// # Safety
/// The slot must be virtual, and every column must be set before anything reads it.
#[inline(always)]
pub(super) unsafe fn mark_filled(slot: *mut TupleTableSlot) -> usize {
    // SAFETY: as promised. Clearing has work to do only if another node has materialized the slot.
    unsafe {
        if u32::from((*slot).tts_flags) & pg_sys::TTS_FLAG_SHOULDFREE != 0 {
            pg_sys::ExecClearTuple(slot);
        }
        let count = (*(*slot).tts_tupleDescriptor).natts;
        (*slot).tts_flags &= !(pg_sys::TTS_FLAG_EMPTY as u16);
        (*slot).tts_nvalid = count as i16;
        count as usize
    }
}
