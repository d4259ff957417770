//! The executor's rows and slots, with the types that their columns really have.

use std::ffi::CStr;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use pgrx::pg_sys::{self, Datum, Oid, TupleDesc, TupleTableSlot};
use serde::{Deserialize, Serialize};

use super::catalog;
use super::error::{Code, Report};
use super::input::Input;
use super::memory::{Buffer, Memory};
use crate::stats::Value;

// The values of `pg_type.typlen` that are not lengths.
const VARLENA_LENGTH: i16 = -1;
const C_STRING_LENGTH: i16 = -2;

/// The leading columns of a tuple descriptor.
pub struct ScanRowType<'m> {
    descriptor: TupleDesc,
    type_ids: Buffer<'m, Oid>,
    /// A row of NULLs, for new rows to start from.
    blank: Buffer<'m, ScanField>,
    pub(super) is_all_by_value: bool,
}

/// A column to group or sort by, with the OIDs of its operators and collation.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Key {
    pub column: usize,
    pub equality: u32,
    pub ordering: u32,
    pub collation: u32,
    pub nulls_first: bool,
}

/// Only what produces rows owns one, and lends it for as long as its values last.
pub struct ScanRow<'m> {
    row_type: &'m ScanRowType<'m>,
    fields: Buffer<'m, ScanField>,
}

/// A value, next to what reading it takes.
#[derive(Clone, Copy)]
pub struct ScanField {
    datum: Datum,
    is_null: bool,
    input: Option<Input>,
    /// As `pg_type.typlen`.
    length: i16,
    by_value: bool,
}

impl<'m> ScanRowType<'m> {
    /// # Safety
    /// `descriptor` must last for `'m`.
    pub unsafe fn new(memory: Memory<'m>, descriptor: TupleDesc, width: usize) -> Self {
        // SAFETY: as promised.
        let attributes = (0..width).map(|index| unsafe { attribute(descriptor, index) });
        let blank = memory.collect(attributes.clone().map(|attribute| ScanField {
            datum: Datum::null(),
            is_null: true,
            input: Input::of(attribute.atttypid),
            length: attribute.attlen,
            by_value: attribute.attbyval,
        }));
        Self {
            descriptor,
            type_ids: memory.collect(attributes.map(|attribute| attribute.atttypid)),
            is_all_by_value: blank.iter().all(|field| field.by_value),
            blank,
        }
    }

    pub fn width(&self) -> usize {
        self.blank.len()
    }

    /// The same in every process, for rows of the same types.
    pub fn fingerprint(&self) -> u64 {
        FixedState::default().hash_one(&self.type_ids[..])
    }

    /// It may have further columns.
    pub(super) fn descriptor(&self) -> TupleDesc {
        self.descriptor
    }

    pub(super) fn type_id(&self, column: usize) -> Oid {
        self.type_ids[column]
    }

    /// Fails unless `operator` can compare two values of a column.
    pub(super) fn require_operator(&self, column: usize, operator: Oid) {
        let (mut left, mut right) = (Oid::INVALID, Oid::INVALID);
        // SAFETY: a catalog lookup.
        unsafe { pg_sys::op_input_types(operator, &mut left, &mut right) };
        require_type(self.type_id(column), left);
        require_type(self.type_id(column), right);
    }
}

impl<'m> ScanRow<'m> {
    /// A row of NULLs.
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>) -> Self {
        Self { row_type, fields: memory.collect(row_type.blank.iter().copied()) }
    }

    pub fn row_type(&self) -> &'m ScanRowType<'m> {
        self.row_type
    }

    /// A column's value, to score. It may leave garbage in the current memory context.
    #[inline(always)]
    pub fn number(&self, column: usize) -> Value {
        let field = &self.fields[column];
        let Some(input) = field.input else { mismatch(self.row_type.type_id(column), "a number or an interval") };
        // SAFETY: `input` comes from the column's type.
        unsafe { input.read(field.get()) }
    }

    /// What was set up for one type of row must be given no other.
    #[inline(always)]
    pub fn assert_type(&self, row_type: &ScanRowType) {
        assert!(std::ptr::eq(self.row_type, row_type), "a row of another type");
    }

    #[inline(always)]
    pub(super) fn fields(&self) -> &[ScanField] {
        &self.fields
    }

    /// # Safety
    /// Each value that is set must have its column's type, and the row must not be read once one of them has gone.
    #[inline(always)]
    pub unsafe fn fields_mut(&mut self) -> &mut [ScanField] {
        &mut self.fields
    }

    /// Takes each column from its place in a slot.
    ///
    /// # Safety
    /// The slot must be deformed as far as those places, and its values must meet the terms of `fields_mut`.
    #[inline(always)]
    pub(super) unsafe fn load(&mut self, slot: &TupleTableSlot, places: impl Iterator<Item = usize>) {
        for (field, place) in self.fields.iter_mut().zip(places) {
            // SAFETY: as promised.
            field.set(unsafe { (!*slot.tts_isnull.add(place)).then_some(*slot.tts_values.add(place)) });
        }
    }
}

impl ScanField {
    #[inline(always)]
    pub(super) fn get(&self) -> Option<Datum> {
        (!self.is_null).then_some(self.datum)
    }

    #[inline(always)]
    pub(super) fn set(&mut self, value: Option<Datum>) {
        self.datum = value.unwrap_or(Datum::null());
        self.is_null = value.is_none();
    }

    #[inline(always)]
    pub fn is_by_value(&self) -> bool {
        self.by_value
    }

    pub fn length(&self) -> i16 {
        self.length
    }

    /// The bytes of a value that is passed by reference and is not NULL, to copy at once.
    /// A value stored out of line stays a pointer to it.
    #[inline]
    pub(super) fn referenced_bytes(&self) -> Option<&[u8]> {
        let mut pointer = self.get().filter(|_| !self.by_value)?.cast_mut_ptr::<pg_sys::varlena>();
        // SAFETY: the fields of a row that can be read hold live values of their types.
        unsafe {
            let length = match self.length {
                VARLENA_LENGTH => {
                    // Other external values point into memory that will not last.
                    let on_disk = pg_sys::vartag_external::VARTAG_ONDISK as u8;
                    if pgrx::varatt_is_1b_e(pointer) && pgrx::vartag_external(pointer) != on_disk {
                        pointer = pg_sys::pg_detoast_datum(pointer);
                    }
                    pgrx::varsize_any(pointer)
                }
                C_STRING_LENGTH => CStr::from_ptr(pointer.cast()).count_bytes() + 1,
                fixed => fixed as usize,
            };
            Some(std::slice::from_raw_parts(pointer.cast(), length))
        }
    }
}

/// A column of a tuple descriptor, or an error if it has too few.
///
/// # Safety
/// `descriptor` must be live.
pub(super) unsafe fn attribute(descriptor: TupleDesc, index: usize) -> pg_sys::FormData_pg_attribute {
    // SAFETY: as promised. An unchecked wrapper releases nothing when it is dropped.
    let descriptor = unsafe { pgrx::PgTupleDesc::from_pg_unchecked(descriptor) };
    descriptor.get(index).copied().unwrap_or_else(|| {
        Report::new(Code::ERRCODE_DATATYPE_MISMATCH, "rows of the zscore plan node have too few columns")
            .detail(format!("It needs column {}, and they have {}.", index + 1, descriptor.len()))
            .hint(WAY_AROUND)
            .raise()
    })
}

/// Fails unless a value of type `actual` is, as it stands, a value of type `expected`.
pub(super) fn require_type(actual: Oid, expected: Oid) {
    // SAFETY: a catalog lookup.
    if actual != expected && !unsafe { pg_sys::IsBinaryCoercible(actual, expected) } {
        mismatch(actual, &catalog::type_name(expected));
    }
}

const WAY_AROUND: &str = "Set zscore.enable_scan to off to run the query without the node.";

#[cold]
fn mismatch(actual: Oid, expected: &str) -> ! {
    Report::new(Code::ERRCODE_DATATYPE_MISMATCH, "a column of the zscore plan node has the wrong type")
        .detail(format!("It has type {}, and the plan expects {expected}.", catalog::type_name(actual)))
        .hint(WAY_AROUND)
        .raise()
}

/// Whether a plan node returned a row: the opposite of TupIsNull.
///
/// # Safety
/// `slot` must be NULL or a slot.
#[inline(always)]
pub(super) unsafe fn holds_row(slot: *mut TupleTableSlot) -> bool {
    // SAFETY: as promised.
    unsafe { slot.as_ref() }.is_some_and(|slot| u32::from(slot.tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0)
}

/// slot_getsomeattrs, for a caller that has a guard up already.
///
/// # Safety
/// `slot` must hold a row, and the call must be inside [`guarded`](super::guard::guarded).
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
pub(super) unsafe fn fill_slot(slot: *mut TupleTableSlot, mut column: impl FnMut(usize) -> Option<Datum>) {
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
