//! Functions that SQL calls. Each one's Rust signature is checked against its declaration on its first call.

use pgrx::pg_sys::{self, Datum, FunctionCallInfo, Oid};

use super::catalog;
use super::error::{Code, Report};
use super::field::{Field, UPDATE_HINT, refuse_type};
use super::memory::Memory;
use super::types::{FromSql, SqlType};

/// Exports Rust functions under the names that the `CREATE FUNCTION` statements in `sql/` link to.
///
/// Each takes a `&Call`, then a `#[cache]` if it keeps one between calls, then any leading SQL arguments. Its types may
/// use three lifetimes: `'call`, `'site` for its place in the query, and `'group` for an aggregate's group.
/// Use parentheses, because rustfmt leaves braces alone.
macro_rules! sql_functions {
    ($(
        $(#[doc = $doc:literal])*
        fn $name:ident(
            $call:ident: $call_type:ty
            $(, #[cache] $cache:ident: &mut Option<$cache_type:ty>)?
            $(, $argument:ident: $argument_type:ty)* $(,)?
        ) $(-> $result:ty)? $body:block
    )*) => {$(
        $(#[doc = $doc])*
        #[unsafe(no_mangle)]
        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes, clippy::unused_unit, unused_parens)]
        pub unsafe extern "C-unwind" fn $name(info: pgrx::pg_sys::FunctionCallInfo) -> pgrx::pg_sys::Datum {
            #[allow(unused_imports)]
            use $crate::pg::call::{Argument, Call, Declared, Returned};

            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn calling_convention() -> &'static pgrx::pg_sys::Pg_finfo_record {
                &pgrx::pg_sys::Pg_finfo_record { api_version: 1 }
            }

            // Only `'site` is in scope here, so nothing that ends sooner can be cached.
            type Cache<'site> = (std::marker::PhantomData<&'site ()>, ($(Option<$cache_type>)?));

            #[cold]
            fn check<'call, 'site, 'group>(declared: &mut Declared) {
                $(declared.check_argument::<$argument_type>();)*
                declared.check_result::<($($result)?)>();
            }

            #[inline(always)]
            fn body<'call, 'site, 'group>(call: &'call Call<'site>, _cache: &mut Cache<'site>) -> ($($result)?) {
                let $call: $call_type = call;
                $(let $cache = &mut _cache.1;)?
                let mut _indexes = 0..;
                // SAFETY: `check` has passed the argument.
                $(let $argument = unsafe {
                    <$argument_type as Argument<'call, 'group>>::read(call, _indexes.next().unwrap_or_default())
                };)*
                $body
            }

            $crate::pg::guard::entry(#[inline(always)] || {
                // SAFETY: PostgreSQL passes a live call, and only this function is called through its `FmgrInfo`.
                let (call, cache) = unsafe { Call::start::<Cache>(info, check) };
                call.finish(Returned::into_datum(body(&call, cache)))
            })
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

/// Whether `function` has a planner support function.
pub fn has_support(function: Oid) -> bool {
    // SAFETY: a catalog lookup.
    unsafe { pg_sys::get_func_support(function) != Oid::INVALID }
}

/// The type of an argument in [`sql_functions`].
pub trait Argument<'call, 'group> {
    const EXPECTED: &'static str;

    fn accepts(type_id: Oid) -> bool;

    /// # Safety
    /// The call must have an argument of an accepted type at `index`, and `'group` must end with its group.
    unsafe fn read(call: &'call Call, index: usize) -> Self;
}

impl<'call, T: FromSql<'call>> Argument<'call, '_> for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn accepts(type_id: Oid) -> bool {
        T::accepts(type_id)
    }

    #[inline(always)]
    unsafe fn read(call: &'call Call, index: usize) -> Self {
        // SAFETY: as promised.
        unsafe { Some(T::from_datum(call.datum(index)?, *call.types.get_unchecked(index), call.result_memory())) }
    }
}

/// The type of a result in [`sql_functions`].
///
/// # Safety
/// The datum must be a value of any accepted type that the function can be declared with, and outlast the call.
pub unsafe trait Returned {
    fn accepts(type_id: Oid) -> bool;

    fn into_datum(self) -> Option<Datum>;
}

// SAFETY: by `SqlType`. None of those that hand out memory of their own frees it when dropped.
unsafe impl<T: SqlType> Returned for T {
    fn accepts(type_id: Oid) -> bool {
        type_id == T::TYPE_ID
    }

    #[inline(always)]
    fn into_datum(self) -> Option<Datum> {
        Some(self.to_datum())
    }
}

// SAFETY: by `T`.
unsafe impl<T: Returned> Returned for Option<T> {
    fn accepts(type_id: Oid) -> bool {
        T::accepts(type_id)
    }

    #[inline(always)]
    fn into_datum(self) -> Option<Datum> {
        self?.into_datum()
    }
}

// SAFETY: a void datum is never read.
unsafe impl SqlType for () {
    const TYPE_ID: Oid = pg_sys::VOIDOID;

    fn to_datum(&self) -> Datum {
        Datum::null()
    }
}

/// The types of a function at one call site.
pub struct Declared<'a> {
    function: Oid,
    arguments: &'a [Oid],
    checked: usize,
    result: Oid,
}

impl Declared<'_> {
    /// Checks the next argument.
    pub fn check_argument<'call, 'group, T: Argument<'call, 'group>>(&mut self) {
        self.checked += 1;
        let name = || format!("argument {} of {}", self.checked, catalog::function_signature(self.function));
        match self.arguments.get(self.checked - 1) {
            Some(&type_id) if T::accepts(type_id) => {}
            Some(&type_id) => refuse_type(&name(), type_id, T::EXPECTED),
            None => {
                Report::new(Code::ERRCODE_DATATYPE_MISMATCH, format!("{} is missing", name())).hint(UPDATE_HINT).raise()
            }
        }
    }

    pub fn check_result<T: Returned>(&self) {
        if !T::accepts(self.result) {
            let function = catalog::function_signature(self.function);
            let message = format!("{function} cannot return type {}", catalog::type_name(self.result));
            Report::new(Code::ERRCODE_DATATYPE_MISMATCH, message).hint(UPDATE_HINT).raise();
        }
    }
}

/// What is kept in `fn_extra`.
struct Site<'site, Cache> {
    types: &'site [Oid],
    cache: Cache,
}

/// One call from SQL.
pub struct Call<'site> {
    info: FunctionCallInfo,
    /// The base type of each argument.
    types: &'site [Oid],
    result_context: pg_sys::MemoryContext,
}

impl<'site> Call<'site> {
    /// # Safety
    /// `info` must be the call in progress, and every call through its `FmgrInfo` must use the same `Cache`.
    #[inline(always)]
    pub unsafe fn start<Cache: Default>(info: FunctionCallInfo, check: fn(&mut Declared)) -> (Self, &'site mut Cache) {
        // SAFETY: `fn_extra` is the called function's to use, and only `new_site` sets it.
        unsafe {
            let function = (*info).flinfo;
            if (*function).fn_extra.is_null() {
                (*function).fn_extra = new_site::<Cache>(info, check).cast();
            }
            let Site { types, cache } = &mut *(*function).fn_extra.cast();
            (Self { info, types, result_context: pg_sys::CurrentMemoryContext }, cache)
        }
    }

    #[inline(always)]
    pub fn finish(&self, result: Option<Datum>) -> Datum {
        // SAFETY: the call is live.
        unsafe { (*self.info).isnull = result.is_none() };
        result.unwrap_or(Datum::null())
    }

    #[inline(always)]
    pub(super) fn raw(&self) -> FunctionCallInfo {
        self.info
    }

    pub fn function(&self) -> Oid {
        // SAFETY: the call is live.
        unsafe { (*(*self.info).flinfo).fn_oid }
    }

    /// The base type of each argument.
    #[inline(always)]
    pub fn argument_types(&self) -> &'site [Oid] {
        self.types
    }

    /// All of the arguments.
    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        // SAFETY: each argument has its type, and lasts for the call.
        (0..).zip(self.types).map(|(index, &id)| unsafe { Field::new(id, self.datum(index), self.result_memory()) })
    }

    /// The executor state or other node that the caller attached.
    #[inline(always)]
    pub(super) fn context(&self) -> *mut pg_sys::Node {
        // SAFETY: the call is live.
        unsafe { (*self.info).context }
    }

    /// Memory that lasts as long as this place in the query.
    pub fn site_memory(&self) -> Memory<'site> {
        // SAFETY: that is what `'site` is.
        unsafe { Memory::new((*(*self.info).flinfo).fn_mcxt) }
    }

    /// Memory for the result and for temporaries. The caller may reset it once the call returns.
    #[inline(always)]
    pub fn result_memory(&self) -> Memory<'_> {
        // SAFETY: the context that was current at the start outlives the call.
        unsafe { Memory::new(self.result_context) }
    }

    /// # Safety
    /// `index` must be that of an argument.
    #[inline(always)]
    pub(super) unsafe fn datum(&self, index: usize) -> Option<Datum> {
        // SAFETY: as promised.
        let argument = unsafe { *(*self.info).args.as_ptr().add(index) };
        (!argument.isnull).then_some(argument.value)
    }
}

/// # Safety
/// `info` must be the call in progress.
#[cold]
unsafe fn new_site<'site, Cache: Default + 'site>(
    info: FunctionCallInfo,
    check: fn(&mut Declared),
) -> *mut Site<'site, Cache> {
    // SAFETY: as promised.
    unsafe {
        let memory = Memory::new((*(*info).flinfo).fn_mcxt);
        let types = checked_types(info, memory, check);
        memory.keep(Site { types, cache: Cache::default() })
    }
}

/// # Safety
/// `info` must be the call in progress.
unsafe fn checked_types<'site>(
    info: FunctionCallInfo,
    memory: Memory<'site>,
    check: fn(&mut Declared),
) -> &'site [Oid] {
    let (mut declared, mut count) = (std::ptr::null_mut(), 0);
    // SAFETY: catalog lookups, of which the first gives `count` types in a new array.
    unsafe {
        let function = (*info).flinfo;
        let result = pg_sys::get_func_signature((*function).fn_oid, &mut declared, &mut count);
        let types = (0..count.min((*info).nargs.into())).map(|index| {
            let declared = *declared.add(index as usize);
            // Citus gives a step function no expression, so that is asked only when the declaration leaves it open.
            match pg_sys::get_typtype(declared) as u8 == pg_sys::TYPTYPE_PSEUDO && declared != pg_sys::INTERNALOID {
                true => catalog::base_type(pg_sys::get_fn_expr_argtype(function, index)),
                false => catalog::base_type(declared),
            }
        });
        let arguments = memory.collect(types).leak();
        check(&mut Declared { function: (*function).fn_oid, arguments, checked: 0, result });
        arguments
    }
}
