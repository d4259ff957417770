//! What the system caches say of types, functions and relations.

use std::ffi::{c_int, c_void};

use pgrx::pg_catalog::pg_proc::PgProc;
use pgrx::pg_sys::{self, Oid, RangeVar};

use super::guard::import;
use super::text;
use super::types::SqlType;

import! {
    fn RangeVarGetRelidExtended(
        name: *const RangeVar, mode: c_int, flags: u32, callback: *const c_void, argument: *mut c_void,
    ) -> Oid;
}

/// The type itself, or a domain's base type.
pub fn base_type(type_id: Oid) -> Oid {
    // No built-in type is a domain.
    if u32::from(type_id) < pg_sys::FirstGenbkiObjectId {
        return type_id;
    }
    // SAFETY: a catalog lookup.
    unsafe { pg_sys::getBaseType(type_id) }
}

pub fn type_name(type_id: Oid) -> String {
    // SAFETY: it returns a C string.
    unsafe { text::from_c_string(pg_sys::format_type_extended(type_id, -1, pg_sys::FORMAT_TYPE_ALLOW_INVALID as _)) }
}

/// With its argument types.
pub fn function_signature(function: Oid) -> String {
    // SAFETY: it returns a C string.
    unsafe { text::from_c_string(pg_sys::format_procedure(function)) }
}

/// The names of a function's arguments, and how many of the last have defaults.
pub fn argument_names(function: Oid) -> (Vec<String>, usize) {
    let entry = PgProc::new(function).expect("a function that is being called");
    (entry.proargnames().into_iter().map(Option::unwrap_or_default).collect(), entry.pronargdefaults())
}

/// The transition and final functions of an aggregate, if it has both and its state starts as NULL.
pub fn aggregate_functions(aggregate: Oid) -> Option<[Oid; 2]> {
    // Columns of pg_aggregate, which are the same in every supported version.
    const TRANSITION_FUNCTION: i16 = 4;
    const FINAL_FUNCTION: i16 = 5;
    const INITIAL_STATE: i16 = 21;
    let cache = pg_sys::SysCacheIdentifier::AGGFNOID as c_int;
    // SAFETY: a catalog lookup, whose row is released once its columns have been read. Both functions are OIDs.
    unsafe {
        let row = std::ptr::NonNull::new(pg_sys::SearchSysCache1(cache, aggregate.into()))?.as_ptr();
        let [transition, last, initial] = [TRANSITION_FUNCTION, FINAL_FUNCTION, INITIAL_STATE].map(|column| {
            let mut is_null = false;
            let value = pg_sys::SysCacheGetAttr(cache, row, column, &mut is_null);
            (!is_null).then_some(Oid::from(value.value() as u32))
        });
        pg_sys::ReleaseSysCache(row);
        Some([transition?, last?]).filter(|functions| initial.is_none() && !functions.contains(&Oid::INVALID))
    }
}

/// A name as SQL must spell it.
pub fn quote(name: &str) -> String {
    let name = text::to_server(name);
    // SAFETY: it takes a C string and returns that or another.
    unsafe { text::from_c_string(pg_sys::quote_identifier(name.as_ptr())) }
}

/// Text as SQL must spell it, for where a parameter would be in the way.
pub fn quote_literal(value: &str) -> String {
    // SAFETY: it takes a C string and returns another.
    unsafe { text::from_c_string(pg_sys::quote_literal_cstr(text::to_server(value).as_ptr())) }
}

/// With its schema, as SQL must spell it. `None` if the relation has been dropped.
pub fn relation_name(relation: Oid) -> Option<String> {
    // SAFETY: catalog lookups, which return a C string or NULL.
    unsafe {
        let name = pg_sys::get_rel_name(relation);
        let schema = pg_sys::get_namespace_name(pg_sys::get_rel_namespace(relation));
        (!name.is_null() && !schema.is_null())
            .then(|| text::from_c_string(pg_sys::quote_qualified_identifier(schema, name)))
    }
}

/// Locks a relation as a query that reads it would: if the name passes to another during the wait, so does the lock.
pub fn lock_relation(name: &str) -> Oid {
    // SAFETY: it is given a text datum. The lock lasts until the transaction ends.
    unsafe {
        let name = pg_sys::makeRangeVarFromNameList(pg_sys::textToQualifiedNameList(name.to_datum().cast_mut_ptr()));
        RangeVarGetRelidExtended(name, pg_sys::AccessShareLock as _, 0, std::ptr::null(), std::ptr::null_mut())
    }
}

/// What the executor does for each function that it is about to call.
pub fn check_execute_privilege(function: Oid) {
    // SAFETY: catalog lookups, and the hook's documented arguments.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let access = pg_sys::pg_proc_aclcheck(function, pg_sys::GetUserId(), pg_sys::ACL_EXECUTE);
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let access = pg_sys::object_aclcheck(
            pg_sys::ProcedureRelationId,
            function,
            pg_sys::GetUserId(),
            pg_sys::ACL_EXECUTE.into(),
        );
        if access != pg_sys::AclResult::ACLCHECK_OK {
            pg_sys::aclcheck_error(access, pg_sys::ObjectType::OBJECT_FUNCTION, pg_sys::get_func_name(function));
        }
        if (&raw const pg_sys::object_access_hook).read().is_some() {
            pg_sys::RunFunctionExecuteHook(function);
        }
    }
}
