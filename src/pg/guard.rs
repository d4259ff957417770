//! Carries PostgreSQL's errors, which are `longjmp`s, across Rust frames.
//!
//! pgrx's own guard copies an error and raises it afresh, which drops its context, its table and
//! constraint names, and any SQLSTATE that pgrx does not know. That is fine for catalog lookups. Calls that run
//! users' code go through [`guarded`], which leaves the error on PostgreSQL's stack and rethrows it whole.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pgrx::pg_sys;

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
        let (handler, context) = (pg_sys::PG_exception_stack, pg_sys::error_context_stack);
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
