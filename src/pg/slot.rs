//! Reading and filling the executor's rows.

use pgrx::pg_sys::{self, Datum, TupleTableSlot};

/// A slot that holds a row.
#[derive(Clone, Copy)]
pub struct Slot(*mut TupleTableSlot);

/// The columns of a row, valid until its slot changes.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub values: &'a [Datum],
    pub nulls: &'a [bool],
}

pub struct ColumnsMut<'a> {
    pub values: &'a mut [Datum],
    pub nulls: &'a mut [bool],
}

impl Slot {
    /// What a plan node returned, unless it is out of rows.
    ///
    /// # Safety
    /// `slot` must be NULL or a slot, whose row stays for as long as the result is used.
    #[inline(always)]
    pub unsafe fn filled(slot: *mut TupleTableSlot) -> Option<Self> {
        // SAFETY: as promised.
        unsafe { slot.as_ref() }
            .filter(|slot| u32::from(slot.tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0)
            .map(|_| Self(slot))
    }

    /// Clears a virtual slot and marks it as holding the columns that the caller is about to set.
    ///
    /// # Safety
    /// The slot must be virtual, and every column must be set before anything reads it.
    #[inline(always)]
    pub unsafe fn refill<'a>(self) -> ColumnsMut<'a> {
        // SAFETY: this is ExecClearTuple and ExecStoreVirtualTuple. Clearing has work to do only if
        // another node has materialized the slot.
        unsafe {
            let slot = self.0;
            if u32::from((*slot).tts_flags) & pg_sys::TTS_FLAG_SHOULDFREE != 0 {
                pg_sys::ExecClearTuple(slot);
            }
            let count = (*(*slot).tts_tupleDescriptor).natts as usize;
            (*slot).tts_flags &= !(pg_sys::TTS_FLAG_EMPTY as u16);
            (*slot).tts_nvalid = count as i16;
            let (values, nulls) = ((*slot).tts_values, (*slot).tts_isnull);
            ColumnsMut {
                values: std::slice::from_raw_parts_mut(values, count),
                nulls: std::slice::from_raw_parts_mut(nulls, count),
            }
        }
    }

    /// # Safety
    /// `slot` must outlive the result, and hold a row whenever it is read.
    #[inline(always)]
    pub unsafe fn new(slot: *mut TupleTableSlot) -> Self {
        Self(slot)
    }

    /// The first `count` columns.
    #[inline(always)]
    pub fn leading<'a>(self, count: usize) -> Columns<'a> {
        unsafe extern "C-unwind" {
            fn slot_getsomeattrs_int(slot: *mut TupleTableSlot, count: i32);
        }
        // SAFETY: the slot holds a row. The call needs no guard: its one error is ruled out by the assertion.
        unsafe {
            if ((*self.0).tts_nvalid as usize) < count {
                assert!(count <= (*(*self.0).tts_tupleDescriptor).natts as usize);
                slot_getsomeattrs_int(self.0, count as i32);
            }
            let (values, nulls) = ((*self.0).tts_values, (*self.0).tts_isnull);
            Columns {
                values: std::slice::from_raw_parts(values, count),
                nulls: std::slice::from_raw_parts(nulls, count),
            }
        }
    }
}

impl Columns<'_> {
    #[inline(always)]
    pub fn get(self, index: usize) -> Option<Datum> {
        (!self.nulls[index]).then_some(self.values[index])
    }
}

impl ColumnsMut<'_> {
    #[inline(always)]
    pub fn view(&self) -> Columns<'_> {
        Columns { values: self.values, nulls: self.nulls }
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize, value: Option<Datum>) {
        (self.values[index], self.nulls[index]) = (value.unwrap_or(Datum::null()), value.is_none());
    }

    /// Sets the leading columns.
    pub fn copy_from(&mut self, other: Columns) {
        (0..other.values.len()).for_each(|index| self.set(index, other.get(index)));
    }

    pub fn reborrow(&mut self) -> ColumnsMut<'_> {
        ColumnsMut { values: self.values, nulls: self.nulls }
    }

    #[inline(always)]
    pub fn split_at(&mut self, index: usize) -> (ColumnsMut<'_>, ColumnsMut<'_>) {
        let (values, nulls) = (self.values.split_at_mut(index), self.nulls.split_at_mut(index));
        (ColumnsMut { values: values.0, nulls: nulls.0 }, ColumnsMut { values: values.1, nulls: nulls.1 })
    }
}
