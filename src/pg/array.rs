//! Reading and making arrays.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

use super::field::Field;
use super::memory::{Buffer, Memory};
use super::types::{FromSql, SqlType};
use super::{catalog, guard};

/// An array of any type.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    array: *mut pg_sys::ArrayType,
    memory: Memory<'a>,
}

impl<'a> FromSql<'a> for Array<'a> {
    const EXPECTED: &'static str = "an array";

    fn accepts(type_id: Oid) -> bool {
        // SAFETY: a catalog lookup.
        unsafe { pg_sys::get_element_type(type_id) != Oid::INVALID }
    }

    unsafe fn from_datum(datum: Datum, _: Oid, memory: Memory<'a>) -> Self {
        // SAFETY: as promised.
        Self { array: memory.enter(|| unsafe { pg_sys::pg_detoast_datum(datum.cast_mut_ptr()) }).cast(), memory }
    }
}

impl<'a> Array<'a> {
    /// Not a domain, but its base type.
    pub fn element_type(self) -> Oid {
        // SAFETY: the array is detoasted.
        catalog::base_type(unsafe { (*self.array).elemtype })
    }

    pub fn len(self) -> usize {
        // SAFETY: the array is detoasted.
        unsafe { pg_sys::ArrayGetNItems((*self.array).ndim, self.lengths()) as usize }
    }

    pub fn for_each(self, mut visit: impl FnMut(Field<'a>)) {
        let type_id = self.element_type();
        let (mut element, mut is_null) = (Datum::null(), false);
        // SAFETY: the array is detoasted, and its elements lie within it.
        unsafe {
            let iterator = self.memory.enter(|| pg_sys::array_create_iterator(self.array, 0, std::ptr::null_mut()));
            while pg_sys::array_iterate(iterator, &mut element, &mut is_null) {
                guard::allow_cancel();
                visit(Field::new(type_id, (!is_null).then_some(element), self.memory));
            }
        }
    }

    /// An array of the same shape. `next` gives its elements in order.
    pub fn with_floats(self, mut next: impl FnMut() -> Option<f64>) -> FloatArray<'a> {
        let count = self.len();
        let mut values = Buffer::with_capacity_in(count, self.memory);
        let mut nulls = Buffer::with_capacity_in(count, self.memory);
        for _ in 0..count {
            let element = next();
            values.push(element.unwrap_or_default().to_datum());
            nulls.push(element.is_none());
        }
        // SAFETY: there is a value and a flag for each element, and the lower bounds follow the lengths.
        let array = self.memory.enter(|| unsafe {
            let dimensions = (*self.array).ndim;
            pg_sys::construct_md_array(
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
                dimensions,
                self.lengths(),
                self.lengths().add(dimensions as usize),
                pg_sys::FLOAT8OID,
                size_of::<f64>() as i32,
                true,
                pg_sys::TYPALIGN_DOUBLE as _,
            )
        });
        FloatArray(array.into(), PhantomData)
    }

    fn lengths(self) -> *mut i32 {
        // SAFETY: they follow the header.
        unsafe { self.array.add(1).cast() }
    }
}

pub struct FloatArray<'a>(Datum, PhantomData<Memory<'a>>);

// SAFETY: only `with_floats` makes one.
unsafe impl SqlType for FloatArray<'_> {
    const TYPE_ID: Oid = pg_sys::FLOAT8ARRAYOID;

    fn to_datum(&self) -> Datum {
        self.0
    }
}

// SAFETY: the elements are text.
unsafe impl SqlType for Vec<String> {
    const TYPE_ID: Oid = pg_sys::TEXTARRAYOID;

    fn to_datum(&self) -> Datum {
        let mut elements: Vec<_> = self.iter().map(String::to_datum).collect();
        let count = elements.len() as i32;
        let alignment = pg_sys::TYPALIGN_INT as _;
        // SAFETY: these are the length and alignment of text.
        unsafe { pg_sys::construct_array(elements.as_mut_ptr(), count, pg_sys::TEXTOID, -1, false, alignment) }.into()
    }
}
