//! The executor's rows, with the types that their columns really have.

use std::ffi::CStr;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use pgrx::pg_sys::{self, Datum, Oid, TupleDesc};
use serde::{Deserialize, Serialize};

use super::error::{Code, Report};
use super::input::Input;
use super::memory::{Buffer, Memory};
use super::text;
use crate::stats::Value;

/// The leading columns of a tuple descriptor.
pub struct RowType<'m> {
    descriptor: TupleDesc,
    type_ids: Buffer<'m, Oid>,
    /// A row of NULLs, for new rows to start from.
    blank: Buffer<'m, Field>,
    pub(super) is_all_by_value: bool,
}

/// A column to group or sort by, with the OIDs of its operators and collation.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Key {
    pub column: usize,
    pub equality: u32,
    pub ordering: u32,
    pub collation: u32,
}

/// Only what produces rows owns one, and lends it for as long as its values last.
pub struct Row<'m> {
    row_type: &'m RowType<'m>,
    fields: Buffer<'m, Field>,
}

/// A value, next to what reading it takes.
#[derive(Clone, Copy)]
pub(super) struct Field {
    datum: Datum,
    is_null: bool,
    input: Option<Input>,
    /// As `pg_type.typlen`.
    length: i16,
    by_value: bool,
}

impl<'m> RowType<'m> {
    /// # Safety
    /// `descriptor` must last for `'m`.
    pub unsafe fn new(memory: Memory<'m>, descriptor: TupleDesc, width: usize) -> Self {
        // SAFETY: as promised.
        let attributes = (0..width).map(|index| unsafe { attribute(descriptor, index) });
        let blank = memory.collect(attributes.clone().map(|attribute| Field {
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

impl<'m> Row<'m> {
    /// A row of NULLs.
    pub fn new(memory: Memory<'m>, row_type: &'m RowType<'m>) -> Self {
        Self { row_type, fields: memory.collect(row_type.blank.iter().copied()) }
    }

    pub fn row_type(&self) -> &'m RowType<'m> {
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
    pub fn assert_type(&self, row_type: &RowType) {
        assert!(std::ptr::eq(self.row_type, row_type), "a row of another type");
    }

    #[inline(always)]
    pub(super) fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// # Safety
    /// Each value that is set must have its column's type, and the row must not be read once one of them has gone.
    #[inline(always)]
    pub(super) unsafe fn fields_mut(&mut self) -> &mut [Field] {
        &mut self.fields
    }
}

impl Field {
    #[inline(always)]
    pub fn get(&self) -> Option<Datum> {
        (!self.is_null).then_some(self.datum)
    }

    #[inline(always)]
    pub fn set(&mut self, value: Option<Datum>) {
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
    pub fn referenced_bytes(&self) -> Option<&[u8]> {
        let mut pointer = self.get().filter(|_| !self.by_value)?.cast_mut_ptr::<pg_sys::varlena>();
        // SAFETY: the fields of a row that can be read hold live values of their types.
        unsafe {
            let length = match self.length {
                -1 => {
                    // Other external values point into memory that will not last.
                    let on_disk = pg_sys::vartag_external::VARTAG_ONDISK as u8;
                    if pgrx::varatt_is_1b_e(pointer) && pgrx::vartag_external(pointer) != on_disk {
                        pointer = pg_sys::pg_detoast_datum(pointer);
                    }
                    pgrx::varsize_any(pointer)
                }
                -2 => CStr::from_ptr(pointer.cast()).count_bytes() + 1,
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
        mismatch(actual, &type_name(expected));
    }
}

const WAY_AROUND: &str = "Set zscore.enable_scan to off to run the query without the node.";

#[cold]
fn mismatch(actual: Oid, expected: &str) -> ! {
    Report::new(Code::ERRCODE_DATATYPE_MISMATCH, "a column of the zscore plan node has the wrong type")
        .detail(format!("It has type {}, and the plan expects {expected}.", type_name(actual)))
        .hint(WAY_AROUND)
        .raise()
}

fn type_name(type_id: Oid) -> String {
    // SAFETY: a catalog lookup, which gives a C string.
    text::from_server(unsafe { CStr::from_ptr(pg_sys::format_type_be(type_id)) }.to_bytes()).to_string()
}
