//! The executor's callbacks.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{
    self, CustomScan, CustomScanState, Datum, EState, ExprState, NodeTag, Oid, ParallelContext, PlanState,
    TupleTableSlot,
};

use super::layout::Layout;
use super::run::{Plan, Run};
use super::sorter::Sorter;
use super::team::Team;
use super::{NAME, explain};
use crate::pg::guard::{entry, guarded, import};
use crate::pg::memory::{Buffer, Memory};
use crate::pg::nodes::{self, Static, items};
use crate::pg::progress;
use crate::pg::slot::{ColumnsMut, Slot};
use crate::spill::shared_files;
use crate::stats::Rules;
use crate::window;

import! {
    fn ExecInitNode(plan: *mut pg_sys::Plan, state: *mut EState, flags: c_int) -> *mut PlanState;
    fn ExecReScan(node: *mut PlanState);
    fn ExecEndNode(node: *mut PlanState);
    fn MemoryContextReset(context: pg_sys::MemoryContext);
}

pub static PLAN_METHODS: Static<pg_sys::CustomScanMethods> =
    Static(pg_sys::CustomScanMethods { CustomName: NAME.as_ptr(), CreateCustomScanState: Some(create) });

static EXECUTOR_METHODS: Static<pg_sys::CustomExecMethods> = Static(pg_sys::CustomExecMethods {
    CustomName: NAME.as_ptr(),
    BeginCustomScan: Some(begin),
    ExecCustomScan: Some(next_row),
    EndCustomScan: Some(end),
    ReScanCustomScan: Some(rescan),
    MarkPosCustomScan: None,
    RestrPosCustomScan: None,
    EstimateDSMCustomScan: Some(shared_size),
    InitializeDSMCustomScan: Some(create_team),
    ReInitializeDSMCustomScan: Some(create_team),
    InitializeWorkerCustomScan: Some(open_team),
    ShutdownCustomScan: Some(forget_team),
    ExplainCustomScan: Some(explain::describe),
});

pub fn init() {
    // SAFETY: the table is static.
    unsafe { pg_sys::RegisterCustomScanMethods(&PLAN_METHODS.0) }
}

/// PostgreSQL's state for the node, followed by a pointer to ours.
#[repr(C)]
struct Node {
    base: CustomScanState,
    state: *mut State,
}

pub struct State {
    pub setup: Setup,
    pub run: Option<Run>,
    team: Option<Team>,
}

/// What stays the same from one run to the next.
pub struct Setup {
    node: *mut CustomScanState,
    memory: Memory,
    /// On Rust's heap, and dropped with the query's memory.
    layout: &'static Layout,
    children: Buffer<*mut PlanState>,
    /// How many of a child's columns have to be read.
    child_width: usize,
    options: Buffer<*mut ExprState>,
    /// Each result column's place in the scan tuple, or `None` for a NULL constant, when copying is all there is to do.
    copies: Option<Buffer<Option<usize>>>,
}

/// # Safety
/// `node` must be one of ours that has begun.
pub unsafe fn state<'a>(node: *mut CustomScanState) -> &'a mut State {
    // SAFETY: as promised.
    unsafe { &mut *(*node.cast::<Node>()).state }
}

unsafe extern "C-unwind" fn create(_plan: *mut CustomScan) -> *mut pg_sys::Node {
    let mut node =
        Node { base: CustomScanState { methods: &EXECUTOR_METHODS.0, ..Default::default() }, state: null_mut() };
    node.base.ss.ps.type_ = NodeTag::T_CustomScanState;
    entry(|| nodes::allocate(node).cast())
}

unsafe extern "C-unwind" fn begin(node: *mut CustomScanState, executor: *mut EState, flags: c_int) {
    // SAFETY: the node came from `create` and its plan from our path. The state ends with the query's memory.
    entry(|| unsafe {
        let (plan, memory) = ((*node).ss.ps.plan.cast::<CustomScan>(), Memory::new((*executor).es_query_cxt));
        let layout = &*memory.keep_until_reset(Layout::from_list((*plan).custom_private));
        layout.scores.iter().for_each(|score| check_execute_privilege(score.function.into()));
        explain::prepare(plan);

        let flags =
            flags & !((pg_sys::EXEC_FLAG_REWIND | pg_sys::EXEC_FLAG_BACKWARD | pg_sys::EXEC_FLAG_MARK) as c_int);
        let children = memory.collect(items((*plan).custom_plans).map(|child| ExecInitNode(child, executor, flags)));
        (*node).custom_ps = nodes::list(children.iter().copied());
        let copies = items::<pg_sys::TargetEntry>((*plan).scan.plan.targetlist).map(|entry| {
            let variable = nodes::downcast::<pg_sys::Var, _>((*entry).expr, NodeTag::T_Var);
            let constant = nodes::downcast::<pg_sys::Const, _>((*entry).expr, NodeTag::T_Const);
            variable
                .map(|variable| Some(variable.varattno as usize - 1))
                .or(constant.filter(|c| c.constisnull).map(|_| None))
        });
        let setup = Setup {
            node,
            memory,
            layout,
            children,
            child_width: layout.columns.iter().map(|column| column.source + 1).max().unwrap_or(0),
            options: memory
                .collect(items((*plan).custom_exprs).map(|option| pg_sys::ExecInitExpr(option, node.cast()))),
            copies: copies.clone().all(|copy| copy.is_some()).then(|| memory.collect(copies.flatten())),
        };
        (*node.cast::<Node>()).state = memory.keep(State { setup, run: None, team: None });
    });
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

unsafe extern "C-unwind" fn next_row(node: *mut CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: the scan slot is virtual, and has the layout's columns and scores.
    entry(
        #[inline(always)]
        || unsafe {
            let State { setup, run, team } = state(node);
            let mut scanned = Slot::new((*node).ss.ss_ScanTupleSlot).refill();
            let (mut row, mut scores) = scanned.split_at(setup.layout.columns.len());
            let run = match run {
                Some(run) => run,
                None => start(run, setup, *team, &mut row),
            };
            if run.next(setup, &mut row, &mut scores).is_none() {
                return null_mut();
            }
            let Some(copies) = &setup.copies else { return project(node) };
            let slot = (*node).ss.ps.ps_ResultTupleSlot;
            let mut result = Slot::new(slot).refill();
            for (index, copy) in copies.iter().enumerate() {
                result.set(index, copy.and_then(|source| scanned.view().get(source)));
            }
            slot
        },
    )
}

#[inline(never)]
fn start<'a>(run: &'a mut Option<Run>, setup: &Setup, team: Option<Team>, row: &mut ColumnsMut) -> &'a mut Run {
    let run = run.insert(Run::new(setup.memory, setup.layout, team));
    run.start(setup, team, row);
    run
}

/// Computes the target list from the scan tuple.
unsafe fn project(node: *mut CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: this is ExecScan's last step. A target list that is not just copies has a projection.
    unsafe {
        let (context, projection) = ((*node).ss.ps.ps_ExprContext, (*node).ss.ps.ps_ProjInfo);
        MemoryContextReset((*context).ecxt_per_tuple_memory);
        (*context).ecxt_scantuple = (*node).ss.ss_ScanTupleSlot;
        let slot = (*projection).pi_state.resultslot;
        Slot::new(slot).refill();
        evaluate(&raw mut (*projection).pi_state, context);
        slot
    }
}

/// ExecEvalExprSwitchContext.
unsafe fn evaluate(expression: *mut ExprState, context: *mut pg_sys::ExprContext) -> Option<Datum> {
    let mut is_null = false;
    // SAFETY: the expression is ready to run in this context.
    unsafe {
        let code = (*expression).evalfunc.expect("a compiled expression");
        let value =
            Memory::new((*context).ecxt_per_tuple_memory).enter(|| guarded(|| code(expression, context, &mut is_null)));
        (!is_null).then_some(value)
    }
}

impl Plan for Setup {
    fn layout(&self) -> &Layout {
        self.layout
    }

    fn scans_twice(&self) -> bool {
        self.children.len() > 1
    }

    #[inline(always)]
    fn fetch(&self, child: usize, row: &mut ColumnsMut) -> bool {
        let child = self.children[child];
        // SAFETY: this is ExecProcNode, on a child whose rows have the layout's columns.
        unsafe {
            if !(*child).chgParam.is_null() {
                ExecReScan(child);
            }
            let code = (*child).ExecProcNode.expect("an initialized node");
            let Some(slot) = Slot::filled(guarded(|| code(child))) else { return false };
            progress::count_row();
            let fetched = slot.leading(self.child_width);
            for (index, column) in self.layout.columns.iter().enumerate() {
                row.set(index, fetched.get(column.source));
            }
        }
        true
    }

    fn rules(&self, memory: Memory) -> Buffer<Rules> {
        // SAFETY: options refer to no row.
        let option = |index: usize| unsafe { evaluate(self.options[index], (*self.node).ss.ps.ps_ExprContext) };
        let scores = self.layout.scores.iter();
        memory.collect(
            scores.map(|score| window::read_rules(score.method, |argument| option(score.options + argument - 1))),
        )
    }

    fn sorter(&self) -> Sorter {
        // SAFETY: the scan slot has the layout's shape, and a run calls this in its own memory.
        unsafe { Sorter::new((*(*self.node).ss.ss_ScanTupleSlot).tts_tupleDescriptor, self.layout) }
    }
}

/// Ends the current run, then visits each child.
unsafe fn stop(node: *mut CustomScanState, visit: impl Fn(*mut PlanState)) {
    // SAFETY: the node has begun.
    let state = unsafe { state(node) };
    if let Some(run) = state.run.take() {
        run.end();
    }
    state.setup.children.iter().copied().for_each(visit);
}

unsafe extern "C-unwind" fn rescan(node: *mut CustomScanState) {
    // SAFETY: the node has begun. A child whose parameters changed rescans itself when it is next read.
    entry(|| unsafe {
        stop(node, |child| {
            if !(*node).ss.ps.chgParam.is_null() {
                pg_sys::UpdateChangedParamSet(child, (*node).ss.ps.chgParam);
            }
            if (*child).chgParam.is_null() {
                ExecReScan(child);
            }
        });
    });
}

unsafe extern "C-unwind" fn end(node: *mut CustomScanState) {
    // SAFETY: the node has begun.
    entry(|| unsafe { stop(node, |child| ExecEndNode(child)) });
}

unsafe extern "C-unwind" fn shared_size(_node: *mut CustomScanState, parallel: *mut ParallelContext) -> usize {
    // SAFETY: the context is live.
    Team::shared_size(unsafe { (*parallel).nworkers } as usize)
}

unsafe extern "C-unwind" fn create_team(
    node: *mut CustomScanState,
    parallel: *mut ParallelContext,
    shared: *mut c_void,
) {
    shared_files::expect_strays();
    // SAFETY: no worker is running, and there are no more of them than `shared_size` was told.
    entry(|| unsafe { state(node).team = Some(Team::create(shared, (*parallel).nworkers as usize)) });
}

unsafe extern "C-unwind" fn open_team(
    node: *mut CustomScanState,
    _contents: *mut pg_sys::shm_toc,
    shared: *mut c_void,
) {
    // SAFETY: the leader set it up, and `forget_team` runs before it is unmapped.
    unsafe { state(node).team = Some(Team::open(shared)) }
}

unsafe extern "C-unwind" fn forget_team(node: *mut CustomScanState) {
    // SAFETY: the node has begun.
    unsafe { state(node).team = None }
}
