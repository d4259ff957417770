//! Text between Rust's UTF-8 and the database's encoding.
//!
//! Not all of a database's text has a UTF-8 form: SQL_ASCII holds any bytes, and other encodings have gaps. Such bytes
//! travel as private-use characters, so that they come back as they were.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};

use pgrx::pg_sys::{self, Oid};

use super::guard::import;

const UTF8: c_int = pg_sys::pg_enc::PG_UTF8 as c_int;
const SQL_ASCII: c_int = pg_sys::pg_enc::PG_SQL_ASCII as c_int;
/// A byte without a UTF-8 form is this code point plus its value.
const FIRST_STAND_IN: u32 = 0x10_FE00;

import! {
    fn pg_do_encoding_conversion_buf(
        conversion: Oid, from: c_int, to: c_int, source: *const u8, source_length: c_int,
        target: *mut u8, target_length: c_int, stops_at_error: bool,
    ) -> c_int;
}

pub fn from_server(bytes: &[u8]) -> String {
    if bytes.is_ascii() || database_encoding() == UTF8 {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let converted = convert(bytes, database_encoding(), UTF8).and_then(|utf8| String::from_utf8(utf8).ok());
    converted.filter(|text| encode_parts(text).as_deref() == Some(bytes)).unwrap_or_else(|| {
        let stand_in = |byte| char::from_u32(FIRST_STAND_IN + u32::from(byte)).expect("a private-use character");
        bytes.iter().map(|&byte| if byte.is_ascii() { byte.into() } else { stand_in(byte) }).collect()
    })
}

/// # Safety
/// `text` must be a C string.
pub unsafe fn from_c_string(text: *const c_char) -> String {
    // SAFETY: as promised.
    from_server(unsafe { CStr::from_ptr(text) }.to_bytes())
}

pub fn to_server(text: &str) -> CString {
    CString::new(encode(text)).expect("PostgreSQL text holds no NUL")
}

/// Bytes that are valid in the database's encoding.
#[inline]
pub fn encode(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() || database_encoding() == UTF8 {
        return text.as_bytes().into();
    }
    // SAFETY: it reads the given bytes.
    let is_valid = |bytes: &Vec<u8>| unsafe { pg_sys::pg_verifymbstr(bytes.as_ptr().cast(), bytes.len() as _, true) };
    encode_parts(text).filter(is_valid).unwrap_or_else(|| text.escape_default().to_string().into()).into()
}

/// For a message, which any client must be able to receive: a byte without a UTF-8 form is spelled out, as `\xF6`.
pub fn readable(text: &str) -> String {
    let spell = |c: char| stood_for(c).map_or_else(|| c.to_string(), |byte| format!("\\x{byte:02X}"));
    if text.is_ascii() || database_encoding() == UTF8 { text.into() } else { text.chars().map(spell).collect() }
}

fn stood_for(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(FIRST_STAND_IN)?).ok()
}

fn encode_parts(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for part in text.split_inclusive(|character| stood_for(character).is_some()) {
        let plain = part.trim_end_matches(|character| stood_for(character).is_some());
        bytes.extend(convert(plain.as_bytes(), UTF8, database_encoding())?);
        bytes.extend(part[plain.len()..].chars().filter_map(stood_for));
    }
    Some(bytes)
}

fn convert(bytes: &[u8], from: c_int, to: c_int) -> Option<Vec<u8>> {
    if bytes.is_ascii() || database_encoding() == SQL_ASCII {
        return Some(bytes.to_vec());
    }
    let mut target = vec![0; bytes.len() * pg_sys::MAX_CONVERSION_GROWTH as usize + 1];
    let length = c_int::try_from(bytes.len()).ok()?;
    let room = c_int::try_from(target.len()).ok()?;
    // SAFETY: the lengths are those of the two buffers.
    let converted = unsafe {
        let conversion = Some(pg_sys::FindDefaultConversionProc(from, to)).filter(|&found| found != Oid::INVALID)?;
        pg_do_encoding_conversion_buf(conversion, from, to, bytes.as_ptr(), length, target.as_mut_ptr(), room, true)
    };
    target.truncate(target.iter().position(|&byte| byte == 0)?);
    (converted == length).then_some(target)
}

fn database_encoding() -> c_int {
    // SAFETY: a plain read.
    unsafe { pg_sys::GetDatabaseEncoding() }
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
