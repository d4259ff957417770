//! Work that may fail without failing the statement.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pgrx::pg_sys;

use super::error::Code;
use super::guard::{entry, guarded, import};
use super::text;

import! {
    fn ReThrowError(error: *mut pg_sys::ErrorData);
}

/// Runs `work`, and if it fails undoes all that it did and returns the error's words. A cancel is not caught.
pub fn attempt<T>(mut work: impl FnMut() -> T) -> Result<T, String> {
    let mut result = None;
    // SAFETY: this is PL/pgSQL's exception block. `entry` puts any failure on PostgreSQL's error stack,
    // after the destructors have run, and the guarded closure only borrows.
    unsafe {
        let (memory, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = memory;
        let outcome = catch_unwind(AssertUnwindSafe(|| guarded(|| entry(|| result = Some(work())))));
        let error = outcome.err().map(|_| {
            let error = pg_sys::CopyErrorData();
            pg_sys::FlushErrorState();
            error
        });
        if error.is_some() {
            pg_sys::RollbackAndReleaseCurrentSubTransaction()
        } else {
            pg_sys::ReleaseCurrentSubTransaction()
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, owner);
        if let Some(cancel) = error.filter(|&error| (*error).sqlerrcode == Code::ERRCODE_QUERY_CANCELED as i32) {
            ReThrowError(cancel);
        }
        result.ok_or_else(|| {
            let parts =
                error.into_iter().flat_map(|error| [(*error).message, (*error).hint]).filter(|part| !part.is_null());
            parts.map(|part| text::from_c_string(part)).collect::<Vec<_>>().join(". ")
        })
    }
}
