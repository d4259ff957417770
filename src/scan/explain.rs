//! What EXPLAIN shows of the node.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use pgrx::pg_sys::{self, CustomScan, ExplainState, List, NodeTag, TargetEntry};

use super::query::without_windows;
use super::run::Run;
use super::setup::Setup;
use crate::pg::guard::import;
use crate::pg::memory::Memory;
use crate::pg::nodes::{self, items};
use crate::pg::text;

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

/// # Safety
/// `plan` must be the one that `setup` was made for, and `ancestors` and `output` must be EXPLAIN's.
pub unsafe fn describe(
    plan: *mut CustomScan,
    setup: &Setup,
    run: Option<&Run>,
    ancestors: *mut List,
    output: *mut ExplainState,
) {
    let layout = setup.layout;
    // SAFETY: as promised. The scan tuple is the layout's columns followed by its scores.
    unsafe {
        let context = pg_sys::set_deparse_context_plan((*output).deparse_cxt, plan.cast(), ancestors);
        let deparse = |entry: *mut TargetEntry| {
            pg_sys::deparse_expression((*entry).expr.cast(), context, (*output).verbose, false)
        };
        let scanned: Vec<_> = items((*plan).custom_scan_tlist).map(deparse).collect();
        let scores = &scanned[layout.columns.len()..];
        let show =
            |label: &CStr, value: &str| ExplainPropertyText(label.as_ptr(), text::to_server(value).as_ptr(), output);

        ExplainPropertyList(c"Scores".as_ptr(), nodes::list(scores.iter().copied()), output);
        if !layout.keys.is_empty() {
            let keys = nodes::list(layout.keys.iter().map(|key| scanned[key.column]));
            ExplainPropertyList(c"Partition Key".as_ptr(), keys, output);
            let grouping = match run {
                _ if layout.is_presorted => "presorted",
                Some(run) if run.has_overflowed => "sorted, too many to hash",
                _ => "hashed",
            };
            show(c"Grouping", grouping);
        }
        show(c"Scores From", if setup.scans_twice() { "second scan" } else { "spooled rows" });
        if !layout.sieve.is_empty() {
            let flags = layout.sieve.iter().map(|flag| {
                let score = text::from_server(CStr::from_ptr(scores[flag.score]).to_bytes());
                format!(
                    "is_outlier({score}, {}, '{}')",
                    text::float(flag.threshold.limit),
                    flag.threshold.direction.name()
                )
            });
            show(c"Early Filter", &flags.collect::<Vec<_>>().join(" OR "));
        }
        if let Some(run) = run.filter(|run| run.groups > 0) {
            ExplainPropertyInteger(c"Groups".as_ptr(), null(), run.groups as i64, output);
        }
    }
}
