//! Keeps a check from lending its owner's privileges to the role that owns its source.
//!
//! Whoever owns a table or view can make a query on it run code: through the view's definition, a
//! policy, an index expression or a cast. A check runs unattended, so it refuses such code.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};

use pgrx::pg_catalog::pg_proc::PgProc;
use pgrx::pg_sys::{self, ObjectAccessType, Oid};

use crate::pg::error::{Code, Report};
use crate::pg::query::Parameters;
use crate::pg::{guard, settings, text};
use crate::source::Source;

/// Whether the source, or anything that it is a view or parent of, belongs to a role with fewer privileges.
const HAS_UNTRUSTED_OWNER: &str = "
    WITH RECURSIVE used(oid) AS (
        SELECT $1::regclass::oid
        UNION
        SELECT part FROM used, LATERAL (
            SELECT d.refobjid
            FROM pg_rewrite r JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
            WHERE r.ev_class = used.oid AND d.refclassid = 'pg_class'::regclass
            UNION ALL
            SELECT inhrelid FROM pg_inherits WHERE inhparent = used.oid
        ) AS parts(part))
    SELECT bool_or(NOT pg_has_role(relowner, current_user, 'USAGE')) FROM used JOIN pg_class USING (oid)";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Refusing {
    Nothing,
    OthersFunctions,
    /// Another role's view could call a built-in function for its side effect.
    VolatileFunctionsToo,
}

thread_local! {
    static REFUSING: Cell<Refusing> = const { Cell::new(Refusing::Nothing) };
    /// The hooks that were there before ours, once ours are installed.
    static PREVIOUS: Cell<Option<Hooks>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Default)]
struct Hooks {
    lookup: pg_sys::needs_fmgr_hook_type,
    call: pg_sys::fmgr_hook_type,
    access: pg_sys::object_access_hook_type,
}

/// Runs `work` so that nothing in it can return to the role that the connection started with.
pub fn without_changing_role<T>(work: impl FnOnce() -> T) -> T {
    let (mut user, mut flags) = (Oid::INVALID, 0);
    // SAFETY: this is what VACUUM does around a table's own code. An error restores both with the transaction.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut flags);
        pg_sys::SetUserIdAndSecContext(user, flags | pg_sys::SECURITY_RESTRICTED_OPERATION as c_int);
        let result = settings::with(&[], work);
        pg_sys::SetUserIdAndSecContext(user, flags);
        result
    }
}

/// Runs `work`, which reads `source`, and refuses any code in it that another role controls.
pub fn reading<T>(source: &Source, work: impl FnOnce() -> T) -> T {
    struct Restore(Refusing);
    impl Drop for Restore {
        fn drop(&mut self) {
            REFUSING.set(self.0);
        }
    }
    install_hooks();
    let _restore = Restore(REFUSING.replace(Refusing::OthersFunctions));
    // This locks everything under a view, so that its definition cannot change once it has been looked at.
    Parameters::default().for_each(&format!("SELECT FROM {} LIMIT 0", source.quoted), |_| {});
    let (mut parameters, mut is_untrusted) = (Parameters::default(), false);
    parameters.text(&source.quoted);
    settings::with_system_path(|| parameters.write(HAS_UNTRUSTED_OWNER, |row| is_untrusted = row.is_true(0)));
    if !is_untrusted {
        return work();
    }
    REFUSING.set(Refusing::VolatileFunctionsToo);
    // The hooks are in this process only.
    settings::with(&[(c"max_parallel_workers_per_gather", "0")], work)
}

/// They stay installed, because another library may have chained its own to them meanwhile.
fn install_hooks() {
    if PREVIOUS.get().is_none() {
        // SAFETY: the previous hooks are still called.
        PREVIOUS.set(Some(unsafe {
            Hooks {
                lookup: std::ptr::replace(&raw mut pg_sys::needs_fmgr_hook, Some(on_lookup)),
                call: std::ptr::replace(&raw mut pg_sys::fmgr_hook, Some(on_call)),
                access: std::ptr::replace(&raw mut pg_sys::object_access_hook, Some(on_access)),
            }
        }));
    }
}

/// A function that is not built in passes here before it is called or inlined, unless it has a SET clause.
unsafe extern "C-unwind" fn on_lookup(function: Oid) -> bool {
    check_owner(function);
    // SAFETY: the hook's own argument.
    PREVIOUS.get().unwrap_or_default().lookup.is_some_and(|previous| unsafe { previous(function) })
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
            check_owner((*function).fn_oid);
        }
        if let Some(previous) = PREVIOUS.get().unwrap_or_default().call {
            previous(event, function, private);
        }
    }
}

unsafe extern "C-unwind" fn on_access(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: c_int,
    argument: *mut c_void,
) {
    if access == ObjectAccessType::OAT_FUNCTION_EXECUTE && REFUSING.get() == Refusing::VolatileFunctionsToo {
        // SAFETY: catalog lookups.
        guard::entry(|| unsafe {
            // Ours is volatile only to steer the planner, and only a superuser can declare a function in C.
            let is_ours = || {
                CStr::from_ptr(pg_sys::get_func_name(object)) == c"zscore_bucket_number"
                    && PgProc::new(object)
                        .is_some_and(|entry| entry.prolang() == pg_sys::get_language_oid(c"c".as_ptr(), false))
            };
            if pg_sys::func_volatile(object) as u8 == pg_sys::PROVOLATILE_VOLATILE && !is_ours() {
                refuse(object, "is volatile, and another role controls the source", "Declare it STABLE, if it is.");
            }
        });
    }
    if let Some(previous) = PREVIOUS.get().unwrap_or_default().access {
        // SAFETY: the hook's own arguments.
        unsafe { previous(access, class, object, part, argument) }
    }
}

fn check_owner(function: Oid) {
    if REFUSING.get() >= Refusing::OthersFunctions {
        // SAFETY: catalog lookups.
        guard::entry(|| unsafe {
            let Some(entry) = PgProc::new(function) else { return };
            if !entry.prosecdef() && !pg_sys::has_privs_of_role(entry.proowner(), pg_sys::GetUserId()) {
                refuse(function, "belongs to another role", "Its owner can make it SECURITY DEFINER.");
            }
        });
    }
}

fn refuse(function: Oid, why: &str, remedy: &str) -> ! {
    // SAFETY: it returns a C string.
    let name = text::from_server(unsafe { CStr::from_ptr(pg_sys::format_procedure(function)) }.to_bytes());
    Report::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, format!("a check may not call function {name}, which {why}"))
        .hint(format!("{remedy} Or let the source's owner run the check."))
        .raise()
}
