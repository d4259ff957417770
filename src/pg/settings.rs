//! Configuration parameters: our own, and changing PostgreSQL's for a while.

use std::ffi::CStr;
use std::time::Duration;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_sys};

use super::guard::import;
use super::text;

static MAX_FRAME_KILOBYTES: GucSetting<i32> = GucSetting::<i32>::new(1024 * 1024);
static ENABLE_SCAN: GucSetting<bool> = GucSetting::<bool>::new(true);
static PROGRESS_MILLISECONDS: GucSetting<i32> = GucSetting::<i32>::new(5000);
static LOCK_MILLISECONDS: GucSetting<i32> = GucSetting::<i32>::new(2000);
static CHECK_OWNER: GucSetting<i32> = GucSetting::<i32>::new(0);
const CHECK_OWNER_NAME: &CStr = c"zscore.check_owner";

#[cfg(not(feature = "pg14"))]
import! { fn MarkGUCPrefixReserved(prefix: *const std::ffi::c_char); }
// PostgreSQL 14 can only warn of the misspelt settings that it has seen so far.
#[cfg(feature = "pg14")]
import! { fn EmitWarningsOnPlaceholders(prefix: *const std::ffi::c_char); }
#[cfg(feature = "pg14")]
use EmitWarningsOnPlaceholders as MarkGUCPrefixReserved;

pub(super) fn init() {
    GucRegistry::define_int_guc(
        c"zscore.progress_interval",
        c"Sets the time between progress notices from functions that read a table.",
        c"0 turns the notices off.",
        &PROGRESS_MILLISECONDS,
        0,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_MS,
    );
    GucRegistry::define_int_guc(
        c"zscore.lock_timeout",
        c"Sets the longest that a run of a check waits for any one lock.",
        c"A smaller lock_timeout applies instead. 0 leaves the wait to lock_timeout.",
        &LOCK_MILLISECONDS,
        0,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_MS,
    );
    GucRegistry::define_bool_guc(
        c"zscore.enable_scan",
        c"Enables the planner's use of the zscore node for whole-partition scores.",
        c"When it is off, PostgreSQL's window node computes the same scores.",
        &ENABLE_SCAN,
        GucContext::Userset,
        GucFlags::EXPLAIN,
    );
    GucRegistry::define_int_guc(
        c"zscore.max_frame_memory",
        c"Sets the most memory that one function may hold for a moving window frame.",
        c"A larger frame is an error. Whole partitions are not limited: they spill past work_mem.",
        &MAX_FRAME_KILOBYTES,
        64,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_KB,
    );
    GucRegistry::define_int_guc(
        CHECK_OWNER_NAME,
        c"Tells parallel workers which role's check they are reading for.",
        c"A check sets it itself.",
        &CHECK_OWNER,
        i32::MIN,
        i32::MAX,
        GucContext::Suset,
        GucFlags::NO_SHOW_ALL | GucFlags::NO_RESET_ALL | GucFlags::DISALLOW_IN_FILE,
    );
    // SAFETY: it takes a C string.
    unsafe { MarkGUCPrefixReserved(c"zscore".as_ptr()) };
}

/// In bytes.
pub fn max_frame_memory() -> usize {
    MAX_FRAME_KILOBYTES.get() as usize * 1024
}

/// In bytes.
pub(super) fn work_mem() -> usize {
    // SAFETY: a plain read of a setting.
    unsafe { pg_sys::work_mem as usize * 1024 }
}

pub fn scan_is_enabled() -> bool {
    ENABLE_SCAN.get()
}

pub fn progress_interval() -> Option<Duration> {
    Some(Duration::from_millis(PROGRESS_MILLISECONDS.get() as u64)).filter(|interval| !interval.is_zero())
}

/// Runs `work` under the smaller of `lock_timeout` and `zscore.lock_timeout`.
pub fn with_bounded_lock_waits<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a plain read of a setting.
    let limits = [unsafe { pg_sys::LockTimeout }, LOCK_MILLISECONDS.get()];
    let limit = limits.into_iter().filter(|&limit| limit > 0).min().unwrap_or(0);
    with(&[(c"lock_timeout", &limit.to_string())], work)
}

/// The role whose check is reading its source, in this process or in its leader.
pub(super) fn check_owner() -> Option<pg_sys::Oid> {
    Some((CHECK_OWNER.get() as u32).into()).filter(|&role| role != pg_sys::Oid::INVALID)
}

pub(super) fn with_check_owner<T>(role: pg_sys::Oid, work: impl FnOnce() -> T) -> T {
    with(&[(CHECK_OWNER_NAME, &(u32::from(role) as i32).to_string())], work)
}

/// Runs `work` with some settings changed, and then undoes those and any that it changed itself.
pub fn with<T>(settings: &[(&CStr, &str)], work: impl FnOnce() -> T) -> T {
    use pg_sys::{GucAction::GUC_ACTION_SAVE, GucContext::PGC_SUSET, GucSource::PGC_S_SESSION};
    // SAFETY: this is how maintenance commands do it. An error restores the settings with the transaction.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        for (name, value) in settings {
            pg_sys::set_config_option(
                name.as_ptr(),
                text::to_server(value).as_ptr(),
                PGC_SUSET,
                PGC_S_SESSION,
                GUC_ACTION_SAVE,
                true,
                0,
                false,
            );
        }
        let result = work();
        pg_sys::AtEOXact_GUC(false, level);
        result
    }
}
