//! Functions that SQL calls, and their arguments.

use pgrx::pg_sys::{self, Datum, FunctionCallInfo, Oid};

use super::datum::Fields;
use super::memory::Memory;

/// Exports Rust functions under the names that the `CREATE FUNCTION` statements in `sql/` link to.
///
/// Each takes a [`Call`] and returns `None` for NULL. Use parentheses, because rustfmt leaves braces alone.
macro_rules! sql_functions {
    ($($(#[$attribute:meta])* fn $name:ident($call:ident: $call_type:ty) -> $result:ty $body:block)*) => {$(
        $(#[$attribute])*
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $name(info: pgrx::pg_sys::FunctionCallInfo) -> pgrx::pg_sys::Datum {
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn calling_convention() -> &'static pgrx::pg_sys::Pg_finfo_record {
                &pgrx::pg_sys::Pg_finfo_record { api_version: 1 }
            }
            #[inline(always)]
            fn body($call: $call_type) -> $result $body
            // SAFETY: PostgreSQL passes a live call whose arguments match the SQL declaration.
            let call = unsafe { $crate::pg::call::Call::new(info) };
            $crate::pg::guard::entry(|| call.finish(body(call)))
        }
    )*};
}
pub(crate) use sql_functions;

/// The type of the functions that [`sql_functions`] exports.
pub type EntryPoint = unsafe extern "C-unwind" fn(FunctionCallInfo) -> Datum;

/// Knows one of our functions by its code, so that another of the same name is not mistaken for it.
pub fn runs(function: Oid, code: EntryPoint) -> bool {
    let mut info = pg_sys::FmgrInfo::default();
    // SAFETY: a catalog lookup.
    unsafe { pg_sys::fmgr_info(function, &mut info) };
    info.fn_addr.is_some_and(|found| std::ptr::fn_addr_eq(found, code))
}

/// One call from SQL.
#[derive(Clone, Copy)]
pub struct Call(FunctionCallInfo);

impl Call {
    /// # Safety
    /// `info` must be the call in progress.
    #[inline]
    pub unsafe fn new(info: FunctionCallInfo) -> Self {
        Self(info)
    }

    #[inline]
    pub fn raw(self) -> FunctionCallInfo {
        self.0
    }

    #[inline]
    pub fn finish(self, result: Option<Datum>) -> Datum {
        // SAFETY: the call is live.
        unsafe { (*self.0).isnull = result.is_none() };
        result.unwrap_or(Datum::null())
    }

    #[inline]
    pub fn argument_count(self) -> usize {
        // SAFETY: the call is live.
        unsafe { (*self.0).nargs as usize }
    }

    pub fn function(self) -> Oid {
        // SAFETY: the call is live.
        unsafe { (*(*self.0).flinfo).fn_oid }
    }

    /// The type of the expression given for an argument.
    pub fn argument_type(self, index: usize) -> Oid {
        // SAFETY: it returns InvalidOid when the caller gave no expression.
        unsafe { pg_sys::get_fn_expr_argtype((*self.0).flinfo, index as i32) }
    }

    /// The executor state or other node that the caller attached.
    #[inline]
    pub fn context(self) -> *mut pg_sys::Node {
        // SAFETY: the call is live.
        unsafe { (*self.0).context }
    }

    /// Memory that lasts as long as this place in the query.
    pub fn site_memory(self) -> Memory<'static> {
        // SAFETY: what is allocated here is reached through `cached`, which ends with the same context.
        unsafe { Memory::new((*(*self.0).flinfo).fn_mcxt) }
    }

    /// Memory for the result and for temporaries. The caller may reset it once the call returns.
    pub fn result_memory(self) -> Memory<'static> {
        // SAFETY: the current context outlives the call, and only a result outlives the call.
        unsafe { Memory::new(pg_sys::CurrentMemoryContext) }
    }

    /// State kept between the calls from one place in a query. A function must always ask for the same `T`.
    #[inline]
    pub fn cached<'a, T>(self, make: impl FnOnce() -> T) -> &'a mut T {
        #[cold]
        fn keep<T>(call: Call, make: impl FnOnce() -> T) -> *mut T {
            unsafe { Memory::new((*(*call.0).flinfo).fn_mcxt) }.keep(make())
        }
        // SAFETY: `fn_extra` is the called function's to use, and only this method sets it.
        unsafe {
            let function = (*self.0).flinfo;
            if (*function).fn_extra.is_null() {
                (*function).fn_extra = keep(self, make).cast();
            }
            &mut *(*function).fn_extra.cast()
        }
    }
}

impl Fields for Call {
    #[inline]
    fn datum(self, index: usize) -> Option<Datum> {
        assert!(index < self.argument_count());
        // SAFETY: the index is within the arguments.
        let argument = unsafe { *(*self.0).args.as_ptr().add(index) };
        (!argument.isnull).then_some(argument.value)
    }
}
