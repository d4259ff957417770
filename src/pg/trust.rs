//! Keeps a check from lending its owner's privileges to another role.
//!
//! Whoever owns a table or view can make a query on it run code: through the view's definition, a policy, an index
//! expression or a cast. A check runs unattended, so it refuses such code. Nothing here follows those paths. Hooks see
//! every function that is prepared and every relation that a query uses, whatever led to it, and apply two rules:
//!
//! - Another role's function may run only with that role's own privileges.
//! - A volatile function, which another role could call for its side effect, may not run in the same check as
//!   anything that another role defined.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use pgrx::pg_catalog::pg_proc::PgProc;
use pgrx::pg_sys::{self, List, ObjectAccessType, Oid};

use super::error::{Code, Report};
use super::query::parameters;
use super::{catalog, guard, nodes, settings, text};

/// A domain is the one thing that holds code and is neither a function nor part of a relation.
const IS_IN_ANOTHER_ROLES_DOMAIN: &str = "
    SELECT FROM pg_constraint c JOIN pg_type t ON t.oid = c.contypid
    WHERE c.contypid > 0 AND NOT pg_has_role(t.typowner, $2, 'USAGE') AND c.conbin ~ format('funcid %s ', $1)";

/// What the current check has used so far.
#[derive(Clone, Copy, Default)]
struct Used {
    another_roles_object: bool,
    volatile_function: Option<Oid>,
}

#[derive(Clone, Copy, Default)]
struct Hooks {
    lookup: pg_sys::needs_fmgr_hook_type,
    call: pg_sys::fmgr_hook_type,
    access: pg_sys::object_access_hook_type,
    permissions: pg_sys::ExecutorCheckPerms_hook_type,
}

thread_local! {
    static USED: Cell<Used> = Cell::default();
    /// The hooks that were there before ours.
    static PREVIOUS: Cell<Hooks> = Cell::default();
}

/// Parallel workers load the library too, and so apply the rules to their own part.
pub(super) fn init() {
    // SAFETY: hooks are set while a library loads, and the previous ones are still called.
    PREVIOUS.set(unsafe {
        Hooks {
            lookup: std::ptr::replace(&raw mut pg_sys::needs_fmgr_hook, Some(on_lookup)),
            call: std::ptr::replace(&raw mut pg_sys::fmgr_hook, Some(on_call)),
            access: std::ptr::replace(&raw mut pg_sys::object_access_hook, Some(on_access)),
            permissions: std::ptr::replace(&raw mut pg_sys::ExecutorCheckPerms_hook, Some(on_query)),
        }
    });
}

pub fn current_role() -> Oid {
    // SAFETY: a plain read.
    unsafe { pg_sys::GetUserId() }
}

/// Runs `work` so that nothing in it can return to the role that the connection started with.
pub fn without_changing_role<T>(work: impl FnOnce() -> T) -> T {
    as_role(current_role(), work)
}

/// Runs `work` with the privileges of `role` and no others. The caller must have checked that it is allowed.
pub fn as_role<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    let mut user = Oid::INVALID;
    let mut flags = 0;
    // SAFETY: this is what VACUUM does around a table's own code. An error restores both with the transaction.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut flags);
        pg_sys::SetUserIdAndSecContext(role, flags | pg_sys::SECURITY_RESTRICTED_OPERATION as c_int);
        let result = settings::with(&[], work);
        pg_sys::SetUserIdAndSecContext(user, flags);
        result
    }
}

/// Whether a check is reading its source.
pub fn is_in_check() -> bool {
    settings::check_owner().is_some()
}

/// Whether that check has called a function that can write.
pub fn has_called_volatile_function() -> bool {
    USED.get().volatile_function.is_some()
}

/// Runs `work` under the rules.
pub fn refusing_others_code<T>(work: impl FnOnce() -> T) -> T {
    if is_in_check() {
        return work();
    }
    USED.take();
    // SAFETY: this is DISCARD PLANS. A plan from before may hold functions that are already inlined or prepared.
    let owner = unsafe {
        pg_sys::ResetPlanCache();
        pg_sys::GetUserId()
    };
    settings::with_check_owner(owner, work)
}

/// A function that is not built in passes here before it is called or inlined, unless it has a SET clause.
unsafe extern "C-unwind" fn on_lookup(function: Oid) -> bool {
    during_check(|_| check_function_owner(function));
    // SAFETY: the hook's own argument.
    PREVIOUS.get().lookup.is_some_and(|previous| unsafe { previous(function) })
}

/// One that has a SET clause passes here, on every call.
unsafe extern "C-unwind" fn on_call(
    event: pg_sys::FmgrHookEventType::Type,
    function: *mut pg_sys::FmgrInfo,
    private: *mut pg_sys::Datum,
) {
    // SAFETY: the hook's own arguments.
    unsafe {
        if event == pg_sys::FmgrHookEventType::FHET_START {
            during_check(|_| check_function_owner((*function).fn_oid));
        }
        if let Some(previous) = PREVIOUS.get().call {
            previous(event, function, private);
        }
    }
}

/// Any function in an expression passes here, as the expression is prepared.
unsafe extern "C-unwind" fn on_access(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: c_int,
    argument: *mut c_void,
) {
    if access == ObjectAccessType::OAT_FUNCTION_EXECUTE {
        during_check(|owner| note_function(object, owner));
    }
    if let Some(previous) = PREVIOUS.get().access {
        // SAFETY: the hook's own arguments.
        unsafe { previous(access, class, object, part, argument) }
    }
}

/// Every query passes here before its expressions are prepared, with its views, partitions and policies' tables.
unsafe extern "C-unwind" fn on_query(
    range_table: *mut List,
    #[cfg(not(any(feature = "pg14", feature = "pg15")))] permissions: *mut List,
    raises_errors: bool,
) -> bool {
    // SAFETY: the hook's own arguments.
    unsafe {
        during_check(|owner| {
            nodes::items::<pg_sys::RangeTblEntry>(range_table).for_each(|entry| note_relation((*entry).relid, owner));
        });
        PREVIOUS.get().permissions.is_none_or(|previous| {
            previous(
                range_table,
                #[cfg(not(any(feature = "pg14", feature = "pg15")))]
                permissions,
                raises_errors,
            )
        })
    }
}

fn during_check(rule: impl FnOnce(Oid)) {
    if let Some(owner) = settings::check_owner() {
        guard::entry(|| rule(owner));
    }
}

fn check_function_owner(function: Oid) {
    let Some(entry) = PgProc::new(function) else { return };
    // SAFETY: a catalog lookup.
    if !entry.prosecdef() && !unsafe { pg_sys::has_privs_of_role(entry.proowner(), pg_sys::GetUserId()) } {
        refuse(function, "belongs to another role", "Its owner can make it SECURITY DEFINER.");
    }
}

fn note_relation(relation: Oid, check_owner: Oid) {
    // SAFETY: catalog lookups, and the entry is a row of pg_class.
    let is_trusted = unsafe {
        let entry = pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::RELOID as c_int, relation.into());
        if entry.is_null() {
            return;
        }
        let owner = (*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_class>(entry)).relowner;
        pg_sys::ReleaseSysCache(entry);
        pg_sys::has_privs_of_role(owner, check_owner)
    };
    if !is_trusted {
        record(Used { another_roles_object: true, ..USED.get() });
    }
}

fn note_function(function: Oid, check_owner: Oid) {
    // SAFETY: catalog lookups.
    let is_volatile = unsafe {
        // Ours is volatile only to steer the planner, and only a superuser can declare a function in C.
        let is_ours = || {
            text::from_c_string(pg_sys::get_func_name(function)) == "zscore_bucket_number"
                && PgProc::new(function)
                    .is_some_and(|entry| entry.prolang() == pg_sys::get_language_oid(c"c".as_ptr(), false))
        };
        pg_sys::func_volatile(function) as u8 == pg_sys::PROVOLATILE_VOLATILE && !is_ours()
    };
    if is_volatile && USED.get().volatile_function != Some(function) {
        let mut another_roles_object = USED.get().another_roles_object;
        parameters![function, check_owner].look_up(IS_IN_ANOTHER_ROLES_DOMAIN, |_| another_roles_object = true);
        record(Used { another_roles_object, volatile_function: Some(function) });
    }
}

/// Only what was allowed is kept, so catching the error and trying again gains nothing.
fn record(used: Used) {
    if let Used { another_roles_object: true, volatile_function: Some(function) } = used {
        refuse(function, "is volatile, and another role controls the source", "Declare it STABLE, if it is.");
    }
    USED.set(used);
}

fn refuse(function: Oid, why: &str, remedy: &str) -> ! {
    let name = catalog::function_signature(function);
    Report::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, format!("a check may not call function {name}, which {why}"))
        .hint(format!("{remedy} Or let the source's owner run the check."))
        .raise()
}
