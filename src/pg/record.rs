//! Composite values, and sets of them as a function's result.

use pgrx::pg_sys::{self, Datum, HeapTuple, HeapTupleData, HeapTupleHeader, Oid, TupleDesc};

use super::call::Call;
use super::error::{Code, Report};
use super::guard::import;
use super::memory::Memory;
use super::{nodes, varlena};

import! {
    fn heap_form_tuple(shape: TupleDesc, values: *const Datum, nulls: *const bool) -> HeapTuple;
    fn heap_deform_tuple(tuple: HeapTuple, shape: TupleDesc, values: *mut Datum, nulls: *mut bool);
    fn tuplestore_putvalues(
        rows: *mut pg_sys::Tuplestorestate, shape: TupleDesc, values: *const Datum, nulls: *const bool,
    );
    fn HeapTupleHeaderGetDatum(tuple: HeapTupleHeader) -> Datum;
    fn pg_detoast_datum(datum: Datum) -> HeapTupleHeader;
}

/// A row type with `N` fields, whose types have been checked.
#[derive(Clone, Copy)]
pub struct RowType<const N: usize>(TupleDesc);

impl<const N: usize> RowType<N> {
    /// The type that the called function returns. It is found by OID, so `search_path` plays no part.
    pub fn of_result(call: Call, fields: [Oid; N]) -> Self {
        let mut shape = std::ptr::null_mut();
        // SAFETY: the call is live, and the descriptor is made in memory that lasts as long as its site.
        call.site_memory().enter(|| unsafe {
            pg_sys::get_call_result_type(call.raw(), std::ptr::null_mut(), &mut shape);
            Self::checked(if shape.is_null() { shape } else { pg_sys::BlessTupleDesc(shape) }, fields)
        })
    }

    pub fn of_argument(call: Call, index: usize, fields: [Oid; N]) -> Self {
        // SAFETY: catalog lookups, whose result is copied to memory that lasts as long as the call's site.
        call.site_memory().enter(|| unsafe {
            let type_id = pg_sys::getBaseType(call.argument_type(index));
            Self::checked(pg_sys::lookup_rowtype_tupdesc_copy(type_id, -1), fields)
        })
    }

    unsafe fn checked(shape: TupleDesc, fields: [Oid; N]) -> Self {
        // SAFETY: the descriptor is NULL or valid, and field numbers start at 1.
        let matches = unsafe {
            !shape.is_null()
                && (*shape).natts as usize == N
                && (1..).zip(fields).all(|(number, field)| pg_sys::SPI_gettypeid(shape, number) == field)
        };
        if !matches {
            Report::new(Code::ERRCODE_DATATYPE_MISMATCH, "a row type of the zscore extension has been altered").raise();
        }
        Self(shape)
    }

    /// # Safety
    /// Each field must be a value of its declared type, held in memory.
    #[inline]
    pub unsafe fn form(self, fields: [Option<Datum>; N]) -> Datum {
        let (values, nulls) = split_nulls(fields);
        // SAFETY: as promised.
        unsafe { HeapTupleHeaderGetDatum((*heap_form_tuple(self.0, values.as_ptr(), nulls.as_ptr())).t_data) }
    }

    /// # Safety
    /// `row` must be a value of this type.
    #[inline]
    pub unsafe fn fields(self, row: Datum) -> [Option<Datum>; N] {
        let (mut values, mut nulls) = ([Datum::null(); N], [true; N]);
        // SAFETY: as promised. Deforming reads only the tuple's data.
        unsafe {
            let mut tuple = HeapTupleData { t_data: pg_detoast_datum(row), ..Default::default() };
            heap_deform_tuple(&mut tuple, self.0, values.as_mut_ptr(), nulls.as_mut_ptr());
        }
        std::array::from_fn(|index| (!nulls[index]).then_some(values[index]))
    }
}

/// Makes rows that end in 8-byte numbers and are otherwise alike. Copying one is quicker than forming it.
pub struct RowTemplate(&'static [u8]);

impl RowTemplate {
    /// # Safety
    /// `row` must be a composite value without NULLs that outlives the template.
    pub unsafe fn new(row: Datum) -> Self {
        // SAFETY: as promised.
        Self(unsafe { varlena::contents(row) })
    }

    /// # Safety
    /// The row's last `N` fields must be 8-byte numbers.
    #[inline]
    pub unsafe fn ending_in<const N: usize>(&self, numbers: [u64; N]) -> Datum {
        varlena::datum_of(&[&self.0[..self.0.len() - size_of_val(&numbers)], bytemuck::cast_slice(&numbers)])
    }
}

/// The rows that a set-returning function returns. They go to disk past `work_mem`.
pub struct ResultSet<const N: usize> {
    rows: *mut pg_sys::Tuplestorestate,
    shape: TupleDesc,
}

impl<const N: usize> ResultSet<N> {
    pub fn new(call: Call, fields: [Oid; N]) -> Self {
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
            let shape = call.cached(|| RowType::of_result(call, fields)).0;
            Memory::new((*request.econtext).ecxt_per_query_memory).enter(|| {
                let is_random_access = request.allowedModes as u32 & SFRM_Materialize_Random != 0;
                request.returnMode = SFRM_Materialize;
                request.setResult = pg_sys::tuplestore_begin_heap(is_random_access, false, pg_sys::work_mem);
                request.setDesc = pg_sys::CreateTupleDescCopy(shape);
            });
            Self { rows: request.setResult, shape }
        }
    }

    /// # Safety
    /// Each field must be a value of its declared type.
    #[inline]
    pub unsafe fn push(&self, fields: [Option<Datum>; N]) {
        let (values, nulls) = split_nulls(fields);
        // SAFETY: as promised.
        unsafe { tuplestore_putvalues(self.rows, self.shape, values.as_ptr(), nulls.as_ptr()) }
    }
}

#[inline]
fn split_nulls<const N: usize>(fields: [Option<Datum>; N]) -> ([Datum; N], [bool; N]) {
    (fields.map(|field| field.unwrap_or(Datum::null())), fields.map(|field| field.is_none()))
}
