//! Raises PostgreSQL's errors, which are `longjmp`s, carries them across Rust frames, and catches them.
//!
//! pgrx's own guard copies an error and raises it afresh, which drops its context, its table and
//! constraint names, and any SQLSTATE that pgrx does not know. That is fine for catalog lookups. Calls that run
//! users' code go through [`guarded`], which leaves the error on PostgreSQL's stack and rethrows it whole.

use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use pgrx::{PgSqlErrorCode, pg_sys};

use super::text;

/// The panic payload that stands for the error on top of PostgreSQL's error stack.
struct Thrown;

/// Calls into PostgreSQL, and turns its error into a panic so that destructors run.
///
/// # Safety
/// `call` must neither panic nor own anything with a destructor, because an error jumps out of it.
#[inline(always)]
pub unsafe fn guarded<T: Copy>(call: impl FnOnce() -> T) -> T {
    // SAFETY: this is PG_TRY. The globals belong to the backend's only thread, and all are restored.
    unsafe {
        let handler = pg_sys::PG_exception_stack;
        let context = pg_sys::error_context_stack;
        let memory = pg_sys::CurrentMemoryContext;
        let mut result = None;
        let jumped = cee_scape::call_with_sigsetjmp(false, |buffer| {
            pg_sys::PG_exception_stack = std::ptr::from_ref(buffer).cast_mut().cast();
            result = Some(call());
            0
        });
        pg_sys::PG_exception_stack = handler;
        match result {
            Some(result) if jumped == 0 => result,
            _ => {
                pg_sys::error_context_stack = context;
                pg_sys::CurrentMemoryContext = memory;
                resume_unwind(Box::new(Thrown))
            }
        }
    }
}

/// Runs the body of a function that PostgreSQL called, and turns a panic into a PostgreSQL error.
#[inline(always)]
pub fn entry<T>(body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| rethrow(payload))
}

#[cold]
fn rethrow(payload: Box<dyn std::any::Any + Send>) -> ! {
    unsafe extern "C-unwind" {
        fn pg_re_throw() -> !;
    }
    // SAFETY: the payload is consumed first, so the jump skips no destructor, and `Thrown` means
    // that an error is waiting on the stack.
    unsafe {
        match payload.downcast::<Thrown>().map(drop) {
            Ok(()) => pg_re_throw(),
            Err(other) => pg_sys::panic::pgrx_extern_c_guard(move || resume_unwind(other)),
        }
    }
}

/// Declares PostgreSQL functions, each wrapped in [`guarded`].
macro_rules! import {
    ($($visibility:vis fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        #[inline(always)]
        $visibility unsafe fn $name($($argument: $type),*) $(-> $result)? {
            #[allow(clashing_extern_declarations)]
            unsafe extern "C-unwind" {
                fn $name($($argument: $type),*) $(-> $result)?;
            }
            // SAFETY: the closure is one C call, whose own conditions are the caller's to meet.
            unsafe { $crate::pg::guard::guarded(|| $name($($argument),*)) }
        }
    )*};
}
pub(crate) use import;

import! {
    fn ProcessInterrupts();
    fn ReThrowError(error: *mut pg_sys::ErrorData);
}

/// Unwinds if the query has been cancelled or has timed out.
#[inline(always)]
pub fn allow_cancel() {
    // SAFETY: this is CHECK_FOR_INTERRUPTS. The read is volatile because a signal handler sets the flag.
    unsafe {
        if (&raw const pg_sys::InterruptPending).read_volatile() != 0 {
            process_interrupts();
        }
    }
}

#[cold]
#[inline(never)]
fn process_interrupts() {
    // SAFETY: it may be called at any time outside a critical section.
    unsafe { ProcessInterrupts() }
}

/// Sends a message whose text is in the database's encoding. At the level of an error, it unwinds.
#[track_caller]
pub(super) fn ereport(level: u32, code: PgSqlErrorCode, message: &CStr, detail: Option<&CStr>, hint: Option<&CStr>) {
    unsafe extern "C-unwind" {
        fn errstart(level: c_int, domain: *const c_char) -> bool;
        fn errcode(code: c_int) -> c_int;
        fn errmsg_internal(format: *const c_char, ...) -> c_int;
        fn errdetail_internal(format: *const c_char, ...) -> c_int;
        fn errhint(format: *const c_char, ...) -> c_int;
        fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
    }
    let caller = Location::caller();
    // SAFETY: the strings outlive the call, which copies them; the file name is static.
    unsafe {
        guarded(|| {
            if errstart(level as c_int, std::ptr::null()) {
                errcode(code as c_int);
                errmsg_internal(c"%s".as_ptr(), message.as_ptr());
                if let Some(detail) = detail {
                    errdetail_internal(c"%s".as_ptr(), detail.as_ptr());
                }
                if let Some(hint) = hint {
                    errhint(c"%s".as_ptr(), hint.as_ptr());
                }
                errfinish(caller.file_as_c_str().as_ptr(), caller.line() as c_int, std::ptr::null());
            }
        });
    }
}

/// Runs `work`, and if it fails undoes all that it did and returns the error's words. A cancel is not caught.
pub fn in_subtransaction<T>(mut work: impl FnMut() -> T) -> Result<T, String> {
    let mut result = None;
    // SAFETY: this is PL/pgSQL's exception block. `entry` puts any failure on PostgreSQL's error stack,
    // after the destructors have run, and the guarded closure only borrows.
    unsafe {
        let memory = pg_sys::CurrentMemoryContext;
        let owner = pg_sys::CurrentResourceOwner;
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
        pg_sys::CurrentMemoryContext = memory;
        pg_sys::CurrentResourceOwner = owner;
        if let Some(cancel) =
            error.filter(|&error| (*error).sqlerrcode == PgSqlErrorCode::ERRCODE_QUERY_CANCELED as i32)
        {
            ReThrowError(cancel);
        }
        result.ok_or_else(|| {
            let parts =
                error.into_iter().flat_map(|error| [(*error).message, (*error).hint]).filter(|part| !part.is_null());
            parts.map(|part| text::from_c_string(part)).collect::<Vec<_>>().join(". ")
        })
    }
}
