//! Reading the executor's rows.

use pgrx::pg_sys::{Datum, TupleTableSlot};

/// A slot that holds a row.
#[derive(Clone, Copy)]
pub struct Slot(*mut TupleTableSlot);

/// The columns of a row, valid until its slot changes.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub values: &'a [Datum],
    pub nulls: &'a [bool],
}

impl Slot {
    /// # Safety
    /// `slot` must hold a row for as long as the result is used.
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
