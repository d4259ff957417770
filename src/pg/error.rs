//! Errors in PostgreSQL's form: SQLSTATE, message, detail and hint.

use std::ffi::{CString, c_char, c_int};
use std::panic::Location;

pub use pgrx::PgSqlErrorCode as Code;
use pgrx::pg_sys;

use super::guard::guarded;
use super::text;

unsafe extern "C-unwind" {
    fn errstart(level: c_int, domain: *const c_char) -> bool;
    fn errcode(code: c_int) -> c_int;
    fn errmsg_internal(format: *const c_char, ...) -> c_int;
    fn errdetail_internal(format: *const c_char, ...) -> c_int;
    fn errhint(format: *const c_char, ...) -> c_int;
    fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
}

/// A message for the client.
#[must_use]
pub struct Report {
    code: Code,
    message: CString,
    detail: Option<CString>,
    hint: Option<CString>,
}

impl Report {
    pub fn new(code: Code, message: impl AsRef<str>) -> Self {
        Self { code, message: for_client(message.as_ref()), detail: None, hint: None }
    }

    /// Error 22023, for an argument whose value makes no sense.
    pub fn bad_argument(message: impl AsRef<str>) -> Self {
        Self::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message)
    }

    pub fn detail(self, detail: impl AsRef<str>) -> Self {
        Self { detail: Some(for_client(detail.as_ref())), ..self }
    }

    pub fn hint(self, hint: impl AsRef<str>) -> Self {
        Self { hint: Some(for_client(hint.as_ref())), ..self }
    }

    /// Ends the statement with this error.
    #[cold]
    #[track_caller]
    pub fn raise(self) -> ! {
        self.send(pg_sys::PGERROR);
        unreachable!("an error does not return")
    }

    #[track_caller]
    pub fn notice(self) {
        self.send(pg_sys::NOTICE);
    }

    #[track_caller]
    pub fn warning(self) {
        self.send(pg_sys::WARNING);
    }

    #[track_caller]
    fn send(&self, level: u32) {
        let caller = Location::caller();
        // SAFETY: this is ereport. The strings outlive the call, which copies them; the file name is static.
        unsafe {
            guarded(|| {
                if errstart(level as c_int, std::ptr::null()) {
                    errcode(self.code as c_int);
                    errmsg_internal(c"%s".as_ptr(), self.message.as_ptr());
                    if let Some(detail) = &self.detail {
                        errdetail_internal(c"%s".as_ptr(), detail.as_ptr());
                    }
                    if let Some(hint) = &self.hint {
                        errhint(c"%s".as_ptr(), hint.as_ptr());
                    }
                    errfinish(caller.file_as_c_str().as_ptr(), caller.line() as c_int, std::ptr::null());
                }
            });
        }
    }
}

fn for_client(words: &str) -> CString {
    text::to_server(&text::readable(words))
}
