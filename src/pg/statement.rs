//! Plans and runs a SELECT in the order that a client's own statement takes: locks first, then the snapshot.
//!
//! SPI cannot. Read-only, it keeps a snapshot from before the wait for a lock, under which a table that was truncated
//! and refilled meanwhile is empty. Otherwise it shows the calling statement its own changes.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, DestReceiver, Oid, ParamListInfo};

use super::guard::guarded;
use super::nodes;

/// `when_locked` runs once every relation has been looked up and locked.
///
/// # Safety
/// `parameters` must have the given `types`, `dest` must be a receiver, and the current memory context must be one
/// that an aborted transaction cleans up.
pub(super) unsafe fn select(
    sql: &CStr,
    parameters: ParamListInfo,
    types: &mut [Oid],
    dest: *mut DestReceiver,
    when_locked: impl FnOnce(),
) {
    // SAFETY: as promised. These are the steps of COPY (query). An error pops the snapshot with the transaction.
    unsafe {
        let _context = ErrorContext::push(sql);
        let plan = plan(sql, parameters, types);
        when_locked();
        push_snapshot();
        guarded(|| run(plan, sql, parameters, dest));
        pg_sys::PopActiveSnapshot();
    }
}

/// Runs `work` so that its SELECTs see what this transaction has written so far, as a new statement would.
pub fn with_own_changes<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: an error pops the snapshot with the transaction.
    unsafe {
        pg_sys::CommandCounterIncrement();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

unsafe fn plan(sql: &CStr, parameters: ParamListInfo, types: &mut [Oid]) -> *mut pg_sys::PlannedStmt {
    unsafe extern "C-unwind" {
        fn pg_parse_query(sql: *const c_char) -> *mut pg_sys::List;
        #[cfg_attr(feature = "pg14", link_name = "pg_analyze_and_rewrite")]
        fn pg_analyze_and_rewrite_fixedparams(
            parsed: *mut pg_sys::RawStmt,
            sql: *const c_char,
            types: *mut Oid,
            count: c_int,
            environment: *mut pg_sys::QueryEnvironment,
        ) -> *mut pg_sys::List;
        fn pg_plan_query(
            query: *mut pg_sys::Query,
            sql: *const c_char,
            options: c_int,
            parameters: ParamListInfo,
        ) -> *mut pg_sys::PlannedStmt;
    }
    let sql = sql.as_ptr();
    // SAFETY: each step is given the result of the one before.
    unsafe {
        let parsed = nodes::items(guarded(|| pg_parse_query(sql))).next().expect("a statement");
        let queries = guarded(|| {
            pg_analyze_and_rewrite_fixedparams(parsed, sql, types.as_mut_ptr(), types.len() as c_int, null_mut())
        });
        let query = nodes::items::<pg_sys::Query>(queries).next().expect("a query");
        assert_eq!((*query).commandType, pg_sys::CmdType::CMD_SELECT);
        guarded(|| pg_plan_query(query, sql, pg_sys::CURSOR_OPT_PARALLEL_OK as c_int, parameters))
    }
}

/// Others' changes as of now, if the isolation level allows, and this transaction's as the calling statement sees them.
unsafe fn push_snapshot() {
    // SAFETY: a function is called with an active snapshot, and the copy is ours to change.
    unsafe {
        let calling = pg_sys::GetActiveSnapshot();
        let is_fixed = pg_sys::XactIsoLevel >= pg_sys::XACT_REPEATABLE_READ as c_int || pg_sys::IsInParallelMode();
        pg_sys::PushCopiedSnapshot(if is_fixed { calling } else { pg_sys::GetTransactionSnapshot() });
        (*pg_sys::GetActiveSnapshot()).curcid = (*calling).curcid;
    }
}

/// It must be [`guarded`].
unsafe fn run(plan: *mut pg_sys::PlannedStmt, sql: &CStr, parameters: ParamListInfo, dest: *mut DestReceiver) {
    unsafe extern "C-unwind" {
        fn ExecutorStart(query: *mut pg_sys::QueryDesc, flags: c_int);
        #[cfg(feature = "pg18")]
        fn ExecutorRun(query: *mut pg_sys::QueryDesc, direction: c_int, count: u64);
        #[cfg(not(feature = "pg18"))]
        fn ExecutorRun(query: *mut pg_sys::QueryDesc, direction: c_int, count: u64, is_only_run: bool);
        fn ExecutorFinish(query: *mut pg_sys::QueryDesc);
        fn ExecutorEnd(query: *mut pg_sys::QueryDesc);
        fn FreeQueryDesc(query: *mut pg_sys::QueryDesc);
        fn GetActiveSnapshot() -> pg_sys::Snapshot;
        fn CreateQueryDesc(
            plan: *mut pg_sys::PlannedStmt,
            sql: *const c_char,
            snapshot: pg_sys::Snapshot,
            crosscheck: pg_sys::Snapshot,
            dest: *mut DestReceiver,
            parameters: ParamListInfo,
            environment: *mut pg_sys::QueryEnvironment,
            instrumentation: c_int,
        ) -> *mut pg_sys::QueryDesc;
    }
    let forward = pg_sys::ScanDirection::ForwardScanDirection;
    // SAFETY: this is the executor's documented sequence.
    unsafe {
        let query =
            CreateQueryDesc(plan, sql.as_ptr(), GetActiveSnapshot(), null_mut(), dest, parameters, null_mut(), 0);
        ExecutorStart(query, 0);
        #[cfg(feature = "pg18")]
        ExecutorRun(query, forward, 0);
        #[cfg(not(feature = "pg18"))]
        ExecutorRun(query, forward, 0, true);
        ExecutorFinish(query);
        ExecutorEnd(query);
        FreeQueryDesc(query);
    }
}

/// While it lives, an error's position refers to our SQL and not to the client's.
struct ErrorContext(Box<pg_sys::ErrorContextCallback>);

impl ErrorContext {
    /// # Safety
    /// `sql` must outlive the result.
    unsafe fn push(sql: &CStr) -> Self {
        unsafe extern "C-unwind" fn move_position(sql: *mut c_void) {
            unsafe extern "C-unwind" {
                fn geterrposition() -> c_int;
                fn errposition(position: c_int) -> c_int;
                fn internalerrposition(position: c_int) -> c_int;
                fn internalerrquery(sql: *const c_char) -> c_int;
            }
            // SAFETY: an error is being reported, and the argument is the query's text.
            unsafe {
                if let position @ 1.. = geterrposition() {
                    errposition(0);
                    internalerrposition(position);
                    internalerrquery(sql.cast());
                }
            }
        }
        // SAFETY: the record stays where it is until `drop` has unlinked it.
        unsafe {
            let mut record = Box::new(pg_sys::ErrorContextCallback {
                previous: pg_sys::error_context_stack,
                callback: Some(move_position),
                arg: sql.as_ptr().cast_mut().cast(),
            });
            pg_sys::error_context_stack = &raw mut *record;
            Self(record)
        }
    }
}

impl Drop for ErrorContext {
    fn drop(&mut self) {
        // SAFETY: that record was on top before ours.
        unsafe { pg_sys::error_context_stack = self.0.previous };
    }
}
