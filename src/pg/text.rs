//! Text between Rust's UTF-8 and the database's encoding.

use std::ffi::{CStr, CString, c_char};

use pgrx::pg_sys::{self, Datum};

use super::guard::import;
use super::memory::{Buffer, Memory};

/// The contents of the `jsonb` value `{}`: a header word, and no entries.
pub static EMPTY_JSON_OBJECT: [u8; 4] = pg_sys::JB_FOBJECT.to_ne_bytes();
const UTF8: i32 = pg_sys::pg_enc::PG_UTF8 as i32;

/// The contents of a variable-length datum, valid until the current memory context is reset.
///
/// # Safety
/// `datum` must be a non-NULL value of a variable-length type.
#[inline]
pub unsafe fn varlena_bytes<'a>(datum: Datum) -> &'a [u8] {
    let mut pointer = datum.cast_mut_ptr::<pg_sys::varlena>();
    // SAFETY: as promised. Plain values, nearly all of them, skip the call.
    unsafe {
        if pgrx::varatt_is_1b_e(pointer) || !(pgrx::varatt_is_1b(pointer) || pgrx::varatt_is_4b_u(pointer)) {
            pointer = pg_sys::pg_detoast_datum_packed(pointer);
        }
        pgrx::varlena_to_byte_slice(pointer)
    }
}

/// A new `bytea` or `text` datum in the current memory context.
pub fn varlena_datum(bytes: &[u8]) -> Datum {
    varlena_datum_of(&[bytes])
}

/// As [`varlena_datum`], for contents that come in pieces.
#[inline]
pub fn varlena_datum_of(pieces: &[&[u8]]) -> Datum {
    import! { fn palloc(size: usize) -> *mut u8; }
    let size = pg_sys::VARHDRSZ + pieces.iter().map(|piece| piece.len()).sum::<usize>();
    // SAFETY: the block has room for the header and the pieces. palloc refuses a size that the header cannot hold.
    unsafe {
        let block = palloc(size);
        pgrx::set_varsize_4b(block.cast(), size as i32);
        pieces.iter().fold(block.add(pg_sys::VARHDRSZ), |next, piece| {
            next.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
            next.add(piece.len())
        });
        block.into()
    }
}

pub fn from_server(bytes: &[u8]) -> String {
    if bytes.is_ascii() {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let source: *const c_char = bytes.as_ptr().cast();
    // SAFETY: the result is `source` itself, or else a new C string that is ours to free.
    unsafe {
        let converted = pg_sys::pg_server_to_any(source, bytes.len() as i32, UTF8);
        if converted.cast_const() == source {
            return String::from_utf8_lossy(bytes).into_owned();
        }
        let text = CStr::from_ptr(converted).to_string_lossy().into_owned();
        pg_sys::pfree(converted.cast());
        text
    }
}

pub fn to_server(text: &str) -> CString {
    let utf8 = CString::new(text).expect("PostgreSQL text holds no NUL");
    if text.is_ascii() {
        return utf8;
    }
    // SAFETY: the result is a C string: the argument itself, or a copy in the current memory context.
    unsafe { CStr::from_ptr(pg_sys::pg_any_to_server(utf8.as_ptr(), text.len() as i32, UTF8)).to_owned() }
}

/// A float as PostgreSQL would print it.
pub fn float(x: f64) -> String {
    match x {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if x != 0.0 && x.is_finite() && !(1e-4..1e15).contains(&x.abs()) => format!("{x:e}"),
        _ => x.to_string(),
    }
}

/// A float to six significant digits, for a message.
pub fn rounded(x: f64) -> String {
    float(format!("{x:.5e}").parse().unwrap_or(x))
}

/// A new `text` datum.
pub fn datum(text: &str) -> Datum {
    varlena_datum(to_server(text).as_bytes())
}

/// The bytes of a whole variable-length datum with the given contents.
pub fn varlena_in(memory: Memory, contents: &[u8]) -> Buffer<u8> {
    let mut datum = memory.collect([0; pg_sys::VARHDRSZ]);
    datum.extend_from_slice(contents);
    // SAFETY: the buffer starts with room for the header, and is aligned as all of a context's blocks are.
    unsafe { pgrx::set_varsize_4b(datum.as_mut_ptr().cast(), datum.len() as i32) };
    datum
}

/// A new `text[]` datum.
pub fn array<'a>(texts: impl Iterator<Item = &'a str>) -> Datum {
    let mut elements: Vec<_> = texts.map(datum).collect();
    let (count, alignment) = (elements.len() as i32, pg_sys::TYPALIGN_INT as _);
    // SAFETY: the elements are text.
    unsafe { pg_sys::construct_array(elements.as_mut_ptr(), count, pg_sys::TEXTOID, -1, false, alignment) }.into()
}
