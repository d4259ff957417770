//! What EXPLAIN shows of the node.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use pgrx::pg_sys::{self, CustomScan, CustomScanState, ExplainState, List, NodeTag, TargetEntry};

use super::node;
use super::query::without_windows;
use super::run::Plan;
use crate::pg::guard::{entry, import};
use crate::pg::memory::Memory;
use crate::pg::nodes::{self, items};

import! {
    fn ExplainPropertyList(label: *const c_char, items: *mut List, output: *mut ExplainState);
    fn ExplainPropertyText(label: *const c_char, text: *const c_char, output: *mut ExplainState);
    fn ExplainPropertyInteger(label: *const c_char, unit: *const c_char, value: i64, output: *mut ExplainState);
}

/// Rewrites the window functions in the scan tuple as plain calls.
///
/// The planner needs them until its last step, to match references to them. From then on they only
/// describe columns, and PostgreSQL 18 cannot print one that has no window node.
///
/// # Safety
/// `plan` must be a finished plan of our node.
pub unsafe fn prepare(plan: *mut CustomScan) {
    // SAFETY: the new expression goes in the plan's own memory, as the plan may be cached.
    unsafe {
        for entry in items::<TargetEntry>((*plan).custom_scan_tlist) {
            if (*(*entry).expr).type_ == NodeTag::T_WindowFunc {
                let memory = Memory::new(pg_sys::GetMemoryChunkContext(entry.cast()));
                (*entry).expr = memory.enter(|| without_windows((*entry).expr.cast(), null_mut())).cast();
            }
        }
    }
}

pub unsafe extern "C-unwind" fn describe(node: *mut CustomScanState, ancestors: *mut List, output: *mut ExplainState) {
    // SAFETY: the node has begun, and its scan tuple is the layout's columns followed by its scores.
    entry(|| unsafe {
        let (state, plan) = (node::state(node), (*node).ss.ps.plan);
        let layout = state.setup.layout();
        let scanned: Vec<_> = items::<TargetEntry>((*plan.cast::<CustomScan>()).custom_scan_tlist).collect();
        let context = pg_sys::set_deparse_context_plan((*output).deparse_cxt, plan, ancestors);
        let show = |label: &CStr, columns: Vec<usize>| {
            let deparse = |&index: &usize| {
                pg_sys::deparse_expression((*scanned[index]).expr.cast(), context, (*output).verbose, false)
            };
            if !columns.is_empty() {
                ExplainPropertyList(label.as_ptr(), nodes::list(columns.iter().map(deparse)), output);
            }
        };
        show(c"Scores", (layout.columns.len()..scanned.len()).collect());
        show(c"Partition Key", layout.keys.iter().map(|key| key.column).collect());
        let second_pass = if state.setup.scans_twice() { c"second scan" } else { c"spooled rows" };
        ExplainPropertyText(c"Scores From".as_ptr(), second_pass.as_ptr(), output);
        if let Some(run) = state.run.as_ref().filter(|run| run.batches > 0) {
            ExplainPropertyInteger(c"Groups".as_ptr(), null(), run.groups as i64, output);
            ExplainPropertyInteger(c"Batches".as_ptr(), null(), run.batches as i64, output);
        }
    });
}
