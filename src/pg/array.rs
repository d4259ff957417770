//! Reading and making arrays.

use pgrx::pg_sys::{self, Datum, Oid};

use super::{guard, text};

/// A detoasted array.
#[derive(Clone, Copy)]
pub struct Array(*mut pg_sys::ArrayType);

impl Array {
    /// # Safety
    /// `datum` must be an array, and the current memory context must outlive the result.
    pub unsafe fn new(datum: Datum) -> Self {
        // SAFETY: as promised.
        Self(unsafe { pg_sys::pg_detoast_datum(datum.cast_mut_ptr()) }.cast())
    }

    pub fn element_type(self) -> Oid {
        // SAFETY: the array is detoasted.
        unsafe { (*self.0).elemtype }
    }

    pub fn for_each(self, mut visit: impl FnMut(Option<Datum>)) {
        let (mut element, mut is_null) = (Datum::null(), false);
        // SAFETY: the array is detoasted.
        unsafe {
            let iterator = pg_sys::array_create_iterator(self.0, 0, std::ptr::null_mut());
            while pg_sys::array_iterate(iterator, &mut element, &mut is_null) {
                guard::allow_cancel();
                visit((!is_null).then_some(element));
            }
        }
    }

    /// A `float8[]` of the same shape.
    ///
    /// # Safety
    /// There must be a value and a flag for each element.
    pub unsafe fn with_floats(self, values: &mut [Datum], nulls: &mut [bool]) -> Datum {
        // SAFETY: an array's header is followed by its lengths and then its lower bounds.
        unsafe {
            let (dimensions, lengths) = ((*self.0).ndim, self.0.add(1).cast::<i32>());
            let (values, nulls, lower_bounds) =
                (values.as_mut_ptr(), nulls.as_mut_ptr(), lengths.add(dimensions as usize));
            let (float8, alignment) = (pg_sys::FLOAT8OID, pg_sys::TYPALIGN_DOUBLE as _);
            pg_sys::construct_md_array(values, nulls, dimensions, lengths, lower_bounds, float8, 8, true, alignment)
                .into()
        }
    }
}

/// A new `text[]` datum.
pub fn of_texts<'a>(texts: impl Iterator<Item = &'a str>) -> Datum {
    let mut elements: Vec<_> = texts.map(text::datum).collect();
    let (count, alignment) = (elements.len() as i32, pg_sys::TYPALIGN_INT as _);
    // SAFETY: the elements are text.
    unsafe { pg_sys::construct_array(elements.as_mut_ptr(), count, pg_sys::TEXTOID, -1, false, alignment) }.into()
}
