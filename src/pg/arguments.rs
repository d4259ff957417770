//! The arguments of functions that have many, read in the order of their declaration.

use pgrx::pg_sys::{self, Datum, Oid};

use super::call::{Call, as_boolean, as_float, as_integer};
use super::error::{Code, Report};
use super::{options, text};

/// The typed accessors trust the function's declaration.
pub struct Arguments(std::vec::IntoIter<Option<Datum>>);

/// Arguments that were saved in a table.
impl From<Vec<Option<Datum>>> for Arguments {
    fn from(values: Vec<Option<Datum>>) -> Self {
        Self(values.into_iter())
    }
}

impl Arguments {
    pub fn new(call: Call) -> Self {
        (0..call.argument_count()).map(|index| call.datum(index)).collect::<Vec<_>>().into()
    }

    pub fn datum(&mut self) -> Option<Datum> {
        self.0.next().expect("a declared argument")
    }

    pub fn float(&mut self) -> Option<f64> {
        self.datum().map(as_float)
    }

    pub fn integer(&mut self) -> Option<i64> {
        self.datum().map(as_integer)
    }

    pub fn boolean(&mut self) -> Option<bool> {
        self.datum().map(as_boolean)
    }

    pub fn bytes<'a>(&mut self) -> Option<&'a [u8]> {
        // SAFETY: the declaration says that the argument has variable length.
        self.datum().map(|datum| unsafe { text::varlena_bytes(datum) })
    }

    pub fn text(&mut self) -> Option<String> {
        self.bytes().map(text::from_server)
    }

    /// A `text[]` argument of at most `limit` elements.
    pub fn texts(&mut self, name: &str, limit: usize) -> Option<Vec<String>> {
        // SAFETY: the declaration says that the elements are text.
        self.array(name, limit, |element| text::from_server(unsafe { text::varlena_bytes(element) }))
    }

    /// A `float8[]` argument of at most `limit` elements.
    pub fn floats(&mut self, name: &str, limit: usize) -> Option<Vec<f64>> {
        self.array(name, limit, as_float)
    }

    fn array<T>(&mut self, name: &str, limit: usize, read: impl Fn(Datum) -> T) -> Option<Vec<T>> {
        let mut items = Vec::new();
        // SAFETY: the declaration says that the argument is an array.
        unsafe { Array::new(self.datum()?) }.for_each(|element| {
            if items.len() == limit {
                Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, format!("{name} can have at most {limit} elements"))
                    .raise();
            }
            items.push(read(element.unwrap_or_else(|| options::required(&format!("an element of {name}"), None))));
        });
        Some(items)
    }
}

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
                super::guard::allow_cancel();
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
