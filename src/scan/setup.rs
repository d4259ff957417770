//! What stays the same from one run of the node to the next: its children, the type of their rows, and its options.

use std::ffi::c_int;

use pgrx::pg_sys::{self, CustomScan, CustomScanState, EState, Oid};

use super::layout::Layout;
use crate::pg::executor::{Child, Expression};
use crate::pg::memory::{Buffer, Memory};
use crate::pg::nodes::items;
use crate::pg::row::RowType;
use crate::pg::types::FromSql;
use crate::stats::Rules;
use crate::window::Options;

pub struct Setup<'m> {
    pub layout: &'m Layout,
    pub row_type: &'m RowType<'m>,
    pub first_scan: Child<'m>,
    /// Gives the first scan's rows again.
    pub second_scan: Option<Child<'m>>,
    options: Buffer<'m, Expression<'m>>,
}

impl<'m> Setup<'m> {
    /// # Safety
    /// `memory` must be the query's, and the rest the arguments of `BeginCustomScan` for a plan of our node.
    pub unsafe fn new(memory: Memory<'m>, node: *mut CustomScanState, executor: *mut EState, flags: c_int) -> Self {
        // SAFETY: as promised. The scan tuple starts with the layout's columns, and options refer to no row.
        unsafe {
            let plan = &*(*node).ss.ps.plan.cast::<CustomScan>();
            let layout = &*memory.keep_until_reset(Layout::from_list(plan.custom_private));
            layout.scores.iter().for_each(|score| check_execute_privilege(score.function.into()));

            let scanned = (*(*node).ss.ss_ScanTupleSlot).tts_tupleDescriptor;
            let row_type = &*memory.keep(RowType::new(memory, scanned, layout.columns.len()));
            let begin = |child| Child::begin(memory, child, executor, flags, row_type, &layout.columns);
            let first_scan = begin(plan.scan.plan.lefttree);
            let second_scan = (!plan.scan.plan.righttree.is_null()).then(|| begin(plan.scan.plan.righttree));
            (*node).ss.ps.lefttree = first_scan.state();
            (*node).ss.ps.righttree = second_scan.as_ref().map(Child::state).unwrap_or_default();

            let options = memory.collect(items(plan.custom_exprs).map(|option| Expression::new(option, node.cast())));
            Self { layout, row_type, first_scan, second_scan, options }
        }
    }

    pub fn scans_twice(&self) -> bool {
        self.second_scan.is_some()
    }

    /// Evaluates each score's options.
    pub fn rules<'r>(&self, memory: Memory<'r>) -> Buffer<'r, Rules> {
        memory.collect(self.layout.scores.iter().map(|score| self.options[score.options..].rules(score.method)))
    }

    pub fn rescan_children(&mut self) {
        self.first_scan.rescan();
        self.second_scan.iter_mut().for_each(Child::rescan);
    }

    pub fn end_children(self) {
        self.first_scan.end();
        self.second_scan.into_iter().for_each(Child::end);
    }
}

/// What the window node does for each of its functions.
unsafe fn check_execute_privilege(function: Oid) {
    // SAFETY: catalog lookups, and the hook's documented arguments.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let access = pg_sys::pg_proc_aclcheck(function, pg_sys::GetUserId(), pg_sys::ACL_EXECUTE);
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let access = pg_sys::object_aclcheck(
            pg_sys::ProcedureRelationId,
            function,
            pg_sys::GetUserId(),
            pg_sys::ACL_EXECUTE.into(),
        );
        if access != pg_sys::AclResult::ACLCHECK_OK {
            pg_sys::aclcheck_error(access, pg_sys::ObjectType::OBJECT_FUNCTION, pg_sys::get_func_name(function));
        }
        if (&raw const pg_sys::object_access_hook).read().is_some() {
            pg_sys::RunFunctionExecuteHook(function);
        }
    }
}

/// A score's options, followed by those of later scores.
impl Options for [Expression<'_>] {
    fn option<T: for<'a> FromSql<'a>>(&self, index: usize) -> Option<T> {
        self[index - 1].evaluate()
    }
}
