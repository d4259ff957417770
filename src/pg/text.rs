//! Text between Rust's UTF-8 and the database's encoding.

use std::ffi::{CStr, CString, c_char};

use pgrx::pg_sys::{self, Datum};

use super::varlena;

const UTF8: i32 = pg_sys::pg_enc::PG_UTF8 as i32;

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
    varlena::datum(to_server(text).as_bytes())
}
