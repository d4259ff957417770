//! Commits from within a procedure.

use pgrx::pg_sys;

use super::call::Call;
use super::guard::import;
use super::nodes;

import! {
    fn EnsurePortalSnapshotExists();
}

/// Runs `plan`, and then `step` on each item that it returns, with a commit after each of those.
///
/// Returns false, having done nothing, unless `call` is a `CALL` that may end transactions. An item must own its
/// data, because a commit frees the transaction's memory.
#[must_use]
pub fn commit_each(call: &Call, plan: impl FnOnce() -> Vec<String>, mut step: impl FnMut(&str)) -> bool {
    // SAFETY: the context is a node or NULL.
    let context = unsafe { nodes::downcast::<pg_sys::CallContext, _>(call.context(), pg_sys::NodeTag::T_CallContext) };
    if context.is_none_or(|context| context.atomic) {
        return false;
    }
    // SAFETY: this is PL/pgSQL's COMMIT. The call's own memory belongs to its portal, which outlives the transaction.
    let commit = || unsafe {
        pg_sys::SPI_connect_ext(pg_sys::SPI_OPT_NONATOMIC as _);
        pg_sys::SPI_commit();
        // Early minor releases of PostgreSQL 14 leave this to the caller.
        pg_sys::SPI_start_transaction();
        pg_sys::SPI_finish();
        EnsurePortalSnapshotExists();
    };
    let items = plan();
    commit();
    for item in items {
        step(&item);
        commit();
    }
    true
}
