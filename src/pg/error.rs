//! Errors in PostgreSQL's form: SQLSTATE, message, detail and hint.

#![forbid(unsafe_code)]

use std::ffi::CString;

pub use pgrx::PgSqlErrorCode as Code;
use pgrx::pg_sys;

use super::{guard, text};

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
        guard::ereport(level, self.code, &self.message, self.detail.as_deref(), self.hint.as_deref());
    }
}

fn for_client(words: &str) -> CString {
    text::to_server(&text::readable(words))
}
