//! Configuration parameters.

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_sys};

static MAX_FRAME_KILOBYTES: GucSetting<i32> = GucSetting::<i32>::new(1024 * 1024);

pub(super) fn init() {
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
