//! Composite values, and sets of them as a function's result.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum, HeapTuple, HeapTupleData, HeapTupleHeader, Oid, TupleDesc};

use super::call::{Call, Returned};
use super::error::{Code, Report};
use super::field::{Field, UPDATE_HINT, refuse_type};
use super::guard::import;
use super::memory::{Memory, OwnedMemory};
use super::types::{FromSql, ToSql};
use super::{catalog, nodes, varlena};

import! {
    fn heap_form_tuple(shape: TupleDesc, values: *const Datum, nulls: *const bool) -> HeapTuple;
    fn heap_deform_tuple(tuple: HeapTuple, shape: TupleDesc, values: *mut Datum, nulls: *mut bool);
    fn tuplestore_putvalues(
        rows: *mut pg_sys::Tuplestorestate, shape: TupleDesc, values: *const Datum, nulls: *const bool,
    );
    fn HeapTupleHeaderGetDatum(tuple: HeapTupleHeader) -> Datum;
    fn pg_detoast_datum(datum: Datum) -> HeapTupleHeader;
}

/// A composite argument.
#[derive(Clone, Copy)]
pub struct Composite<'a> {
    datum: Datum,
    type_id: Oid,
    memory: Memory<'a>,
}

impl<'a> FromSql<'a> for Composite<'a> {
    const EXPECTED: &'static str = "a composite type";

    fn accepts(type_id: Oid) -> bool {
        // SAFETY: a catalog lookup.
        unsafe { pg_sys::get_typtype(type_id) as u8 == pg_sys::TYPTYPE_COMPOSITE }
    }

    #[inline(always)]
    unsafe fn from_datum(datum: Datum, type_id: Oid, memory: Memory<'a>) -> Self {
        Self { datum, type_id, memory }
    }
}

impl<'a> Composite<'a> {
    /// As it is stored. Values of one type with the same bytes are equal.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: a composite has variable length.
        self.memory.enter(|| unsafe { varlena::contents(self.datum) })
    }
}

/// A composite result.
pub struct ResultRow<'call>(Datum, std::marker::PhantomData<Memory<'call>>);

impl ResultRow<'_> {
    /// Its type, and the row itself.
    #[inline(always)]
    pub(super) fn typed(self) -> (Oid, Datum) {
        // SAFETY: it was formed in memory, and so is not toasted.
        (unsafe { (*self.0.cast_mut_ptr::<pg_sys::HeapTupleHeaderData>()).t_choice.t_datum.datum_typeid }, self.0)
    }
}

// SAFETY: a `RowType` made it, in memory that outlasts the call and with the call's own descriptor.
unsafe impl Returned for ResultRow<'_> {
    fn accepts(type_id: Oid) -> bool {
        type_id == pg_sys::RECORDOID || Composite::accepts(type_id)
    }

    #[inline(always)]
    fn into_datum(self) -> Option<Datum> {
        Some(self.0)
    }
}

/// A row type, as its descriptor gives it.
#[derive(Clone, Copy)]
pub struct RowType<'site> {
    pub(super) shape: TupleDesc,
    types: &'site [Oid],
}

impl<'site> RowType<'site> {
    /// The type that the called function returns. It is found by OID, so `search_path` plays no part.
    pub fn of_result(call: &Call<'site>) -> Self {
        Self::result_in(call, call.site_memory())
    }

    pub fn of_value(value: Composite, memory: Memory<'site>) -> Self {
        Self::of_type(value.type_id, memory)
    }

    pub fn of_type(type_id: Oid, memory: Memory<'site>) -> Self {
        // SAFETY: a catalog lookup, whose result is copied to `memory`.
        memory.enter(|| unsafe { Self::new(pg_sys::lookup_rowtype_tupdesc_copy(type_id, -1), memory) })
    }

    /// A type of no name, with these names and types of columns.
    pub(super) fn of_columns(columns: &[(&CStr, Oid)], memory: Memory<'site>) -> Self {
        // SAFETY: the descriptor is made in `memory`, and each of its columns is filled in.
        memory.enter(|| unsafe {
            let shape = pg_sys::CreateTemplateTupleDesc(columns.len() as _);
            for (number, (name, type_id)) in (1..).zip(columns) {
                pg_sys::TupleDescInitEntry(shape, number, name.as_ptr(), *type_id, -1, 0);
            }
            Self::new(shape, memory)
        })
    }

    fn result_in(call: &Call, memory: Memory<'site>) -> Self {
        let mut shape = std::ptr::null_mut();
        // SAFETY: the call is live, and the descriptor is made in `memory`.
        memory.enter(|| unsafe {
            pg_sys::get_call_result_type(call.raw(), std::ptr::null_mut(), &mut shape);
            if shape.is_null() {
                refuse_shape();
            }
            Self::new(pg_sys::BlessTupleDesc(shape), memory)
        })
    }

    /// # Safety
    /// `shape` must be a descriptor in `memory`.
    unsafe fn new(shape: TupleDesc, memory: Memory<'site>) -> Self {
        // SAFETY: as promised. Field numbers start at 1.
        let types = unsafe { memory.collect((1..=(*shape).natts).map(|number| pg_sys::SPI_gettypeid(shape, number))) };
        Self { shape, types: types.leak() }
    }

    #[inline]
    pub fn form<'call, const N: usize>(self, memory: Memory<'call>, fields: [&dyn ToSql; N]) -> ResultRow<'call> {
        ResultRow(memory.enter(|| self.form_datum(fields)), Default::default())
    }

    #[inline]
    pub fn fields<'a, const N: usize>(self, row: Composite<'a>) -> [Field<'a>; N] {
        let (mut values, mut nulls) = ([Datum::null(); N], [true; N]);
        // SAFETY: the row has this type, with `N` fields. Deforming reads only the tuple's data.
        unsafe {
            if self.types.len() != N || (*self.shape).tdtypeid != row.type_id {
                refuse_shape();
            }
            let t_data = row.memory.enter(|| pg_detoast_datum(row.datum));
            let mut tuple = HeapTupleData { t_data, ..Default::default() };
            heap_deform_tuple(&mut tuple, self.shape, values.as_mut_ptr(), nulls.as_mut_ptr());
            std::array::from_fn(|i| Field::new(self.types[i], (!nulls[i]).then_some(values[i]), row.memory))
        }
    }

    fn form_datum<const N: usize>(self, fields: [&dyn ToSql; N]) -> Datum {
        let (values, nulls) = self.encode(fields);
        // SAFETY: the fields have the descriptor's types.
        unsafe { HeapTupleHeaderGetDatum((*heap_form_tuple(self.shape, values.as_ptr(), nulls.as_ptr())).t_data) }
    }

    #[inline(always)]
    fn encode<const N: usize>(self, fields: [&dyn ToSql; N]) -> ([Datum; N], [bool; N]) {
        if self.types.len() != N {
            refuse_shape();
        }
        let (mut values, mut nulls) = ([Datum::null(); N], [true; N]);
        for (index, (field, &declared)) in fields.into_iter().zip(self.types).enumerate() {
            let (type_id, datum) = field.encode();
            if type_id != declared {
                refuse_type(&format!("result column {}", index + 1), declared, &catalog::type_name(type_id));
            }
            (values[index], nulls[index]) = (datum.unwrap_or(Datum::null()), datum.is_none());
        }
        (values, nulls)
    }
}

#[cold]
fn refuse_shape() -> ! {
    Report::new(Code::ERRCODE_DATATYPE_MISMATCH, "a row type of the zscore extension has been altered")
        .hint(UPDATE_HINT)
        .raise()
}

/// Makes rows that end in `NUMBERS` 8-byte numbers and are otherwise alike. Copying one is quicker than forming it.
pub struct RowTemplate<'site, const NUMBERS: usize> {
    start: &'site [u8],
}

impl<'site, const NUMBERS: usize> RowTemplate<'site, NUMBERS> {
    pub fn new<const N: usize>(memory: Memory<'site>, row_type: RowType<'site>, example: [&dyn ToSql; N]) -> Self {
        let is_number = |field: &&dyn ToSql| matches!(field.encode(), (pg_sys::INT8OID | pg_sys::FLOAT8OID, Some(_)));
        assert!(example[N - NUMBERS..].iter().all(is_number));
        // SAFETY: a composite has variable length, and this one is in `memory`.
        let row = memory.enter(|| unsafe { varlena::contents(row_type.form_datum(example)) });
        Self { start: &row[..row.len() - NUMBERS * size_of::<u64>()] }
    }

    #[inline]
    pub fn ending_in<'call>(&self, memory: Memory<'call>, numbers: [u64; NUMBERS]) -> ResultRow<'call> {
        let datum = memory.enter(|| varlena::datum_of(&[self.start, bytemuck::cast_slice(&numbers)]));
        ResultRow(datum, Default::default())
    }
}

/// Adds rows to a tuple store, and checks the type of each field.
pub(super) struct RowStore<'m> {
    pub rows: *mut pg_sys::Tuplestorestate,
    pub row_type: RowType<'m>,
    row_memory: OwnedMemory<'m>,
}

impl<'m> RowStore<'m> {
    /// # Safety
    /// `rows` must be a store for rows of that type, which lasts for as long as they are pushed.
    pub unsafe fn new(rows: *mut pg_sys::Tuplestorestate, row_type: RowType<'m>, memory: Memory<'m>) -> Self {
        Self { rows, row_type, row_memory: OwnedMemory::new(memory, c"zscore stored row") }
    }

    #[inline(always)]
    pub fn push<const N: usize>(&mut self, fields: [&dyn ToSql; N]) {
        self.row_memory.reset();
        self.row_memory.get().enter(|| {
            let (values, nulls) = self.row_type.encode(fields);
            // SAFETY: the fields have the descriptor's types.
            unsafe { tuplestore_putvalues(self.rows, self.row_type.shape, values.as_ptr(), nulls.as_ptr()) }
        });
    }
}

/// The rows that a set-returning function returns. They go to disk past `work_mem`.
pub struct ResultSet<'call>(RowStore<'call>);

impl<'call> ResultSet<'call> {
    /// `columns` are checked against the declaration, and so is each row.
    pub fn new(call: &'call Call, columns: &[Oid]) -> Self {
        use pg_sys::SetFunctionReturnMode::{SFRM_Materialize, SFRM_Materialize_Random};
        // SAFETY: this is the documented protocol for materializing. The executor frees both the rows and their shape.
        unsafe {
            let request =
                nodes::downcast::<pg_sys::ReturnSetInfo, _>((*call.raw()).resultinfo, pg_sys::NodeTag::T_ReturnSetInfo);
            let Some(request) = request.filter(|request| request.allowedModes as u32 & SFRM_Materialize != 0) else {
                Report::new(
                    Code::ERRCODE_FEATURE_NOT_SUPPORTED,
                    "set-valued function called in context that cannot accept a set",
                )
                .raise()
            };
            let row_type = RowType::result_in(call, call.result_memory());
            if row_type.types != columns {
                refuse_shape();
            }
            Memory::new((*request.econtext).ecxt_per_query_memory).enter(|| {
                let is_random_access = request.allowedModes as u32 & SFRM_Materialize_Random != 0;
                request.returnMode = SFRM_Materialize;
                request.setResult = pg_sys::tuplestore_begin_heap(is_random_access, false, pg_sys::work_mem);
                request.setDesc = pg_sys::CreateTupleDescCopy(row_type.shape);
            });
            Self(RowStore::new(request.setResult, row_type, call.result_memory()))
        }
    }

    #[inline(always)]
    pub fn push<const N: usize>(&mut self, fields: [&dyn ToSql; N]) {
        self.0.push(fields);
    }
}

// SAFETY: the executor ignores the datum of a materialized set.
unsafe impl Returned for ResultSet<'_> {
    fn accepts(type_id: Oid) -> bool {
        ResultRow::accepts(type_id)
    }

    fn into_datum(self) -> Option<Datum> {
        None
    }
}
