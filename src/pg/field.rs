//! A datum that knows its type.

use pgrx::pg_sys::{self, Datum, Oid};

use super::catalog;
use super::error::{Code, Report};
use super::guard::import;
use super::memory::Memory;
use super::types::{FromSql, ToSql};

/// For an error that a library newer than its SQL declarations would cause.
pub const UPDATE_HINT: &str = "If a new release has been installed, run ALTER EXTENSION zscore UPDATE.";

/// An argument, a column of a row or an element of an array.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    type_id: Oid,
    datum: Option<Datum>,
    /// Where it is detoasted.
    memory: Memory<'a>,
}

impl<'a> Field<'a> {
    /// # Safety
    /// `datum` must be NULL or a value of the base type `type_id` that lasts for `'a`.
    #[inline(always)]
    pub unsafe fn new(type_id: Oid, datum: Option<Datum>, memory: Memory<'a>) -> Self {
        Self { type_id, datum, memory }
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.datum.is_none()
    }

    /// `None` is NULL. `name` says which field this is, if it turns out to have another type.
    #[inline(always)]
    pub fn get<T: FromSql<'a>>(self, name: impl FnOnce() -> String) -> Option<T> {
        if !T::accepts(self.type_id) {
            refuse_type(&name(), self.type_id, T::EXPECTED);
        }
        // SAFETY: the type has been checked.
        self.datum.map(|datum| unsafe { T::from_datum(datum, self.type_id, self.memory) })
    }

    pub fn copy_to<'m>(self, memory: Memory<'m>) -> Field<'m> {
        import! { fn datumCopy(value: Datum, by_value: bool, length: std::ffi::c_int) -> Datum; }
        let mut length = 0;
        let mut by_value = false;
        // SAFETY: the value is copied as its own type.
        let datum = memory.enter(|| unsafe {
            pg_sys::get_typlenbyval(self.type_id, &mut length, &mut by_value);
            self.datum.map(|datum| datumCopy(datum, by_value, length.into()))
        });
        Field { type_id: self.type_id, datum, memory }
    }
}

// SAFETY: by `Field::new`.
unsafe impl ToSql for Field<'_> {
    #[inline]
    fn encode(&self) -> (Oid, Option<Datum>) {
        (self.type_id, self.datum)
    }
}

#[cold]
pub fn refuse_type(name: &str, found: Oid, expected: &str) -> ! {
    let message = format!("{name} has type {}, but must be {expected}", catalog::type_name(found));
    Report::new(Code::ERRCODE_DATATYPE_MISMATCH, message).hint(UPDATE_HINT).raise()
}
