//! The arguments of functions that have many, read in the order of their declaration.

use pgrx::pg_sys::Datum;

use super::array::Array;
use super::call::Call;
use super::datum::{Fields, as_boolean, as_float, as_integer};
use super::error::{Code, Report};
use super::{options, text, varlena};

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
        self.datum().map(|datum| unsafe { varlena::contents(datum) })
    }

    pub fn text(&mut self) -> Option<String> {
        self.bytes().map(text::from_server)
    }

    /// A `text[]` argument of at most `limit` elements.
    pub fn texts(&mut self, name: &str, limit: usize) -> Option<Vec<String>> {
        // SAFETY: the declaration says that the elements are text.
        self.array(name, limit, |element| text::from_server(unsafe { varlena::contents(element) }))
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
