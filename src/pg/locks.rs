//! Gives back a reader's locks before the transaction ends.
//!
//! PostgreSQL records each lock under the resource owner that was current when it was taken.

use pgrx::pg_sys::{self, ResourceOwner, ResourceReleasePhase};

/// Runs `work`, and then releases the locks that it took outside [`kept`], unless it `may_have_written`.
pub fn released_after<T>(work: impl FnOnce() -> T, may_have_written: impl FnOnce() -> bool) -> T {
    use ResourceReleasePhase::{RESOURCE_RELEASE_AFTER_LOCKS, RESOURCE_RELEASE_BEFORE_LOCKS, RESOURCE_RELEASE_LOCKS};
    // SAFETY: this is the life of a portal's owner. After an error, it is released and deleted with its parent.
    unsafe {
        let owner = pg_sys::ResourceOwnerCreate(pg_sys::CurTransactionResourceOwner, c"zscore reader".as_ptr());
        let result = under(owner, work);
        pg_sys::ResourceOwnerRelease(owner, RESOURCE_RELEASE_BEFORE_LOCKS, true, false);
        // As for a subtransaction: a commit passes the locks to the parent, and an abort releases them.
        pg_sys::ResourceOwnerRelease(owner, RESOURCE_RELEASE_LOCKS, may_have_written(), false);
        pg_sys::ResourceOwnerRelease(owner, RESOURCE_RELEASE_AFTER_LOCKS, true, false);
        pg_sys::ResourceOwnerDelete(owner);
        result
    }
}

/// Runs `work` so that its locks and files last until the transaction ends, as a writer's must.
pub fn kept<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a function is called within a transaction.
    unsafe { under(pg_sys::CurTransactionResourceOwner, work) }
}

/// # Safety
/// `owner` must belong to the current transaction.
unsafe fn under<T>(owner: ResourceOwner, work: impl FnOnce() -> T) -> T {
    // SAFETY: as promised. Whatever catches an error sets the current owner again.
    unsafe {
        let previous = std::ptr::replace(&raw mut pg_sys::CurrentResourceOwner, owner);
        let result = work();
        pg_sys::CurrentResourceOwner = previous;
        result
    }
}
