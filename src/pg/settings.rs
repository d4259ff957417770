//! Configuration parameters: our own, and changing PostgreSQL's for a while.

use std::ffi::CStr;
use std::time::Duration;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_sys};

use super::text;

static MAX_FRAME_KILOBYTES: GucSetting<i32> = GucSetting::<i32>::new(1024 * 1024);
static ENABLE_SCAN: GucSetting<bool> = GucSetting::<bool>::new(true);
static PROGRESS_MILLISECONDS: GucSetting<i32> = GucSetting::<i32>::new(5000);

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
}

/// In bytes.
pub fn max_frame_memory() -> usize {
    MAX_FRAME_KILOBYTES.get() as usize * 1024
}

/// In bytes.
pub fn work_mem() -> usize {
    // SAFETY: a plain read of a setting.
    unsafe { pg_sys::work_mem as usize * 1024 }
}

pub fn scan_is_enabled() -> bool {
    ENABLE_SCAN.get()
}

pub fn progress_interval() -> Option<Duration> {
    Some(Duration::from_millis(PROGRESS_MILLISECONDS.get() as u64)).filter(|interval| !interval.is_zero())
}

/// Runs `work` with only the system's names visible. It is for our own SQL; users' views may need their path.
pub fn with_system_path<T>(work: impl FnOnce() -> T) -> T {
    with(&[(c"search_path", "pg_catalog, pg_temp")], work)
}

/// Runs `work` with some settings changed, and then undoes those and any that it changed itself.
pub fn with<T>(settings: &[(&CStr, &str)], work: impl FnOnce() -> T) -> T {
    use pg_sys::{GucAction::GUC_ACTION_SAVE, GucContext::PGC_USERSET, GucSource::PGC_S_SESSION};
    // SAFETY: this is how maintenance commands do it. An error restores the settings with the transaction.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        for (name, value) in settings {
            pg_sys::set_config_option(
                name.as_ptr(),
                text::to_server(value).as_ptr(),
                PGC_USERSET,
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
