//! Datums as Rust values.

use pgrx::pg_sys::Datum;

use super::varlena;

/// A function's arguments or a row's columns. The typed accessors trust the declaration or the query behind them.
pub trait Fields: Copy {
    /// `None` is NULL.
    fn datum(self, index: usize) -> Option<Datum>;

    #[inline]
    fn float(self, index: usize) -> Option<f64> {
        self.datum(index).map(as_float)
    }

    #[inline]
    fn integer(self, index: usize) -> Option<i64> {
        self.datum(index).map(as_integer)
    }

    #[inline]
    fn boolean(self, index: usize) -> Option<bool> {
        self.datum(index).map(as_boolean)
    }

    /// The contents of a value of variable length.
    #[inline]
    fn bytes(&self, index: usize) -> Option<&[u8]> {
        // SAFETY: the field has such a type.
        self.datum(index).map(|datum| unsafe { varlena::contents(datum) })
    }
}

// Eight-byte types are passed by value on the 64-bit platforms that pgrx supports.
const _: () = assert!(size_of::<Datum>() == 8);

#[inline]
pub fn as_float(datum: Datum) -> f64 {
    f64::from_bits(datum.value() as u64)
}

#[inline]
pub fn as_integer(datum: Datum) -> i64 {
    datum.value() as i64
}

#[inline]
pub fn as_boolean(datum: Datum) -> bool {
    datum.value() != 0
}

#[inline]
pub fn float_datum(x: f64) -> Datum {
    x.to_bits().into()
}

/// What a function that returns `void` returns.
pub fn void() -> Option<Datum> {
    Some(Datum::null())
}
