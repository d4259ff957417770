//! What stays the same from one run of the node to the next: its children, options and result.

use std::ffi::c_int;

use pgrx::pg_sys::{
    self, CustomScan, CustomScanState, Datum, EState, ExprState, NodeTag, Oid, PlanState, TupleTableSlot,
};

use super::layout::Layout;
use super::sorter::Sorter;
use crate::pg::guard::{guarded, import};
use crate::pg::memory::{Buffer, Memory};
use crate::pg::nodes::{self, items};
use crate::pg::progress;
use crate::pg::slot::{Columns, ColumnsMut, Slot};
use crate::stats::Rules;
use crate::window;

import! {
    fn ExecInitNode(plan: *mut pg_sys::Plan, state: *mut EState, flags: c_int) -> *mut PlanState;
    fn ExecReScan(node: *mut PlanState);
    fn ExecEndNode(node: *mut PlanState);
    fn MemoryContextReset(context: pg_sys::MemoryContext);
}

pub struct Setup<'m> {
    node: *mut CustomScanState,
    /// It lasts as long as the query.
    pub memory: Memory<'m>,
    /// On Rust's heap, and dropped with the query's memory.
    pub layout: &'m Layout,
    children: Buffer<'m, *mut PlanState>,
    /// How many of a child's columns have to be read.
    child_width: usize,
    options: Buffer<'m, *mut ExprState>,
    /// When the result needs no computing: each column's place in the scan tuple, or `None` for a NULL constant.
    copies: Option<Buffer<'m, Option<usize>>>,
}

impl<'m> Setup<'m> {
    /// # Safety
    /// The arguments must be those of `BeginCustomScan`, for a plan of our node.
    pub unsafe fn new(node: *mut CustomScanState, executor: *mut EState, flags: c_int) -> Self {
        // SAFETY: as promised.
        unsafe {
            let (plan, memory) = (&*(*node).ss.ps.plan.cast::<CustomScan>(), Memory::new((*executor).es_query_cxt));
            let layout = &*memory.keep_until_reset(Layout::from_list(plan.custom_private));
            layout.scores.iter().for_each(|score| check_execute_privilege(score.function.into()));

            let unneeded = (pg_sys::EXEC_FLAG_REWIND | pg_sys::EXEC_FLAG_BACKWARD | pg_sys::EXEC_FLAG_MARK) as c_int;
            let children = items(plan.custom_plans).map(|child| ExecInitNode(child, executor, flags & !unneeded));
            let children = memory.collect(children);
            (*node).custom_ps = nodes::list(children.iter().copied());
            let options = items(plan.custom_exprs).map(|option| pg_sys::ExecInitExpr(option, node.cast()));
            let copies = items::<pg_sys::TargetEntry>(plan.scan.plan.targetlist).map(|entry| {
                let variable = nodes::downcast::<pg_sys::Var, _>((*entry).expr, NodeTag::T_Var);
                let constant = nodes::downcast::<pg_sys::Const, _>((*entry).expr, NodeTag::T_Const);
                let null = constant.filter(|constant| constant.constisnull).map(|_| None);
                variable.map(|variable| Some(variable.varattno as usize - 1)).or(null)
            });
            Self {
                node,
                memory,
                layout,
                children,
                child_width: layout.columns.iter().map(|column| column.source + 1).max().unwrap_or(0),
                options: memory.collect(options),
                copies: copies.clone().all(|copy| copy.is_some()).then(|| memory.collect(copies.flatten())),
            }
        }
    }

    /// Whether there is a second child, which gives the first one's rows again.
    pub fn scans_twice(&self) -> bool {
        self.children.len() > 1
    }

    /// The next row of a child. It stays until that child is asked again.
    #[inline(always)]
    pub fn next_of(&self, child: usize) -> Option<Slot> {
        let child = self.children[child];
        progress::count_row();
        // SAFETY: this is ExecProcNode.
        unsafe {
            if !(*child).chgParam.is_null() {
                ExecReScan(child);
            }
            let code = (*child).ExecProcNode.expect("an initialized node");
            Slot::filled(guarded(|| code(child)))
        }
    }

    /// Picks the layout's columns from a child's row.
    #[inline(always)]
    pub fn load(&self, fetched: Slot, row: &mut ColumnsMut) {
        let fetched = fetched.leading(self.child_width);
        for (index, column) in self.layout.columns.iter().enumerate() {
            row.set(index, fetched.get(column.source));
        }
    }

    /// Loads the next row of a child, if it has one.
    #[inline(always)]
    pub fn fetch(&self, child: usize, row: &mut ColumnsMut) -> bool {
        let Some(fetched) = self.next_of(child) else { return false };
        self.load(fetched, row);
        true
    }

    /// Evaluates each score's options.
    pub fn rules<'r>(&self, memory: Memory<'r>) -> Buffer<'r, Rules> {
        let option = |index: usize| {
            let mut is_null = false;
            // SAFETY: options refer to no row.
            let value = unsafe { evaluate(self.options[index], (*self.node).ss.ps.ps_ExprContext, &mut is_null) };
            (!is_null).then_some(value)
        };
        let scores = self.layout.scores.iter();
        memory.collect(
            scores.map(|score| window::read_rules(score.method, |argument| option(score.options + argument - 1))),
        )
    }

    pub fn sorter(&self, memory: Memory) -> Sorter {
        // SAFETY: the scan slot has the layout's shape, and a `Memory` outlives what is made in it.
        memory.enter(|| unsafe { Sorter::new((*(*self.node).ss.ss_ScanTupleSlot).tts_tupleDescriptor, self.layout) })
    }

    /// The layout's columns and then its scores, to be filled.
    ///
    /// # Safety
    /// All must be set before [`result`](Self::result) is called.
    #[inline(always)]
    pub unsafe fn scan_tuple<'a>(&self) -> ColumnsMut<'a> {
        // SAFETY: a custom scan's scan slot is virtual.
        unsafe { Slot::new((*self.node).ss.ss_ScanTupleSlot).refill() }
    }

    /// Computes the target list.
    ///
    /// # Safety
    /// `scanned` must be the filled scan tuple.
    #[inline(always)]
    pub unsafe fn result(&self, scanned: Columns) -> *mut TupleTableSlot {
        // SAFETY: the result slot is virtual, and there is a copy for each of its columns.
        unsafe {
            let Some(copies) = &self.copies else { return project(self.node) };
            let slot = (*self.node).ss.ps.ps_ResultTupleSlot;
            let mut result = Slot::new(slot).refill();
            for (index, copy) in copies.iter().enumerate() {
                result.set(index, copy.and_then(|source| scanned.get(source)));
            }
            slot
        }
    }

    pub fn rescan_children(&self) {
        for &child in &self.children {
            // SAFETY: both nodes have begun. A child whose parameters changed rescans itself when it is next read.
            unsafe {
                let changed = (*self.node).ss.ps.chgParam;
                if !changed.is_null() {
                    pg_sys::UpdateChangedParamSet(child, changed);
                }
                if (*child).chgParam.is_null() {
                    ExecReScan(child);
                }
            }
        }
    }

    /// # Safety
    /// No child may be read afterwards.
    pub unsafe fn end_children(&self) {
        // SAFETY: as promised.
        self.children.iter().for_each(|&child| unsafe { ExecEndNode(child) });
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

unsafe fn project(node: *mut CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: this is ExecScan's last step. A target list that is not just copies has a projection.
    unsafe {
        let (context, projection) = ((*node).ss.ps.ps_ExprContext, (*node).ss.ps.ps_ProjInfo);
        MemoryContextReset((*context).ecxt_per_tuple_memory);
        (*context).ecxt_scantuple = (*node).ss.ss_ScanTupleSlot;
        let slot = (*projection).pi_state.resultslot;
        Slot::new(slot).refill();
        // PostgreSQL 18 asserts that a projection has nowhere to put a result, and earlier versions write one.
        let mut is_null = false;
        let is_null = if cfg!(feature = "pg18") { std::ptr::null_mut() } else { &raw mut is_null };
        evaluate(&raw mut (*projection).pi_state, context, is_null);
        slot
    }
}

/// ExecEvalExprSwitchContext.
unsafe fn evaluate(expression: *mut ExprState, context: *mut pg_sys::ExprContext, is_null: *mut bool) -> Datum {
    // SAFETY: the expression is ready to run in this context.
    unsafe {
        let code = (*expression).evalfunc.expect("a compiled expression");
        Memory::new((*context).ecxt_per_tuple_memory).enter(|| guarded(|| code(expression, context, is_null)))
    }
}
