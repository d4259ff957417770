//! The executor's callbacks.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, CustomScan, CustomScanState, EState, NodeTag, ParallelContext, TupleTableSlot};

use super::execution::Execution;
use super::layout::Layout;
use super::message::SpoolMessage;
use super::output::{Outcome, Output};
use super::setup::Setup;
use super::{NAME, explain};
use crate::baseline::BaselineWriter;
use crate::pg::catalog;
use crate::pg::executor::{ChildPlan, CompiledExpr, Computed, Explain, Projection};
use crate::pg::guard::entry;
use crate::pg::memory::{Buffer, Memory, OwnedMemory};
use crate::pg::nodes::{self, Static, items};
use crate::pg::parallel::ParallelState;
use crate::pg::record::RowType;
use crate::pg::row::ScanRowType;
use crate::spill::shared_files;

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
    InitializeDSMCustomScan: Some(initialize_shared),
    ReInitializeDSMCustomScan: Some(initialize_shared),
    InitializeWorkerCustomScan: Some(open_shared),
    ShutdownCustomScan: Some(forget_shared),
    ExplainCustomScan: Some(describe),
});

pub fn init() {
    // SAFETY: the table is static.
    unsafe { pg_sys::RegisterCustomScanMethods(&PLAN_METHODS.0) }
}

/// PostgreSQL's state for the node, followed by a pointer to ours.
#[repr(C)]
struct ExtendedScanState {
    base: CustomScanState,
    state: *mut c_void,
}

struct NodeState<'m> {
    setup: Setup<'m>,
    projection: Projection<'m>,
    /// For each score whose result is a baseline.
    writers: Buffer<'m, Option<BaselineWriter<'m>>>,
    run: Option<Execution<'m>>,
    /// Holds the run, and is reset only once that has ended.
    run_memory: OwnedMemory<'m>,
    shared: Option<ParallelState<SpoolMessage>>,
}

impl NodeState<'_> {
    fn end_run(&mut self) {
        if let Some(run) = self.run.take() {
            drop(run);
            self.run_memory.reset();
        }
    }
}

/// # Safety
/// `node` must be one of ours that has begun and not ended.
unsafe fn state<'a>(node: *mut CustomScanState) -> &'a mut NodeState<'a> {
    // SAFETY: as promised.
    unsafe { &mut *(*node.cast::<ExtendedScanState>()).state.cast() }
}

unsafe extern "C-unwind" fn create(_plan: *mut CustomScan) -> *mut pg_sys::Node {
    let mut node = ExtendedScanState {
        base: CustomScanState { methods: &EXECUTOR_METHODS.0, ..Default::default() },
        state: null_mut(),
    };
    node.base.ss.ps.type_ = NodeTag::T_CustomScanState;
    entry(|| nodes::allocate(node).cast())
}

unsafe extern "C-unwind" fn begin(node: *mut CustomScanState, executor: *mut EState, flags: c_int) {
    // SAFETY: the node came from `create` and its plan from our path. The state ends with the query's memory.
    entry(|| unsafe {
        let memory = Memory::new((*executor).es_query_cxt);
        let setup = set_up(memory, node, executor, flags);
        let projection = Projection::new(memory, node.cast(), setup.row_type, setup.layout.scores.len());
        let writers = setup.layout.scores.iter().zip(projection.computed_types()).map(|(score, &type_id)| {
            let writer = || BaselineWriter::new(memory, RowType::of_type(type_id, memory), score.method);
            (score.output == Output::Baseline).then(writer)
        });
        let writers = memory.collect(writers);
        let run_memory = OwnedMemory::new(memory, c"zscore scan");
        let state = memory.keep(NodeState { setup, projection, writers, run: None, run_memory, shared: None });
        (*node.cast::<ExtendedScanState>()).state = std::ptr::from_mut(state).cast();
    });
}

/// # Safety
/// `memory` must be the query's, and the rest the arguments of [`begin`].
unsafe fn set_up(memory: Memory<'_>, node: *mut CustomScanState, executor: *mut EState, flags: c_int) -> Setup<'_> {
    // SAFETY: as promised. The scan tuple starts with the layout's columns, and options refer to no row.
    unsafe {
        let plan = &*(*node).ss.ps.plan.cast::<CustomScan>();
        let layout = &*memory.keep_until_reset(Layout::from_list(plan.custom_private));
        layout.scores.iter().for_each(|score| catalog::check_execute_privilege(score.function.into()));

        let scanned = (*(*node).ss.ss_ScanTupleSlot).tts_tupleDescriptor;
        let row_type = &*memory.keep(ScanRowType::new(memory, scanned, layout.columns.len()));
        let begin = |child| ChildPlan::begin(memory, child, executor, flags, row_type, &layout.columns);
        let first_scan = begin(plan.scan.plan.lefttree);
        let second_scan = (!plan.scan.plan.righttree.is_null()).then(|| begin(plan.scan.plan.righttree));
        (*node).ss.ps.lefttree = first_scan.state();
        (*node).ss.ps.righttree = second_scan.as_ref().map(ChildPlan::state).unwrap_or_default();

        let options = memory.collect(items(plan.custom_exprs).map(|option| CompiledExpr::new(option, node.cast())));
        Setup { layout, row_type, first_scan, second_scan, options }
    }
}

/// The result points into a row that stays until the node is next called, which is what the executor expects.
unsafe extern "C-unwind" fn next_row(node: *mut CustomScanState) -> *mut TupleTableSlot {
    entry(
        #[inline(always)]
        || {
            // SAFETY: the node has begun.
            let NodeState { setup, projection, writers, run, run_memory, shared } = unsafe { state(node) };
            let run = match run {
                Some(run) => run,
                None => start(run, run_memory.get(), setup, shared.as_mut()),
            };
            match run.next(setup) {
                Some((row, scores)) => {
                    projection.project(row, |index, memory| match (&scores[index], &writers[index]) {
                        (Outcome::Baseline(fit), Some(writer)) => Computed::Row(writer.write(memory, fit)),
                        (outcome, _) => Computed::Float(outcome.number()),
                    })
                }
                None => null_mut(),
            }
        },
    )
}

#[inline(never)]
fn start<'a, 'm>(
    run: &'a mut Option<Execution<'m>>,
    memory: Memory<'m>,
    setup: &mut Setup<'m>,
    shared: Option<&mut ParallelState<SpoolMessage>>,
) -> &'a mut Execution<'m> {
    run.insert(Execution::start(memory, setup, shared))
}

unsafe extern "C-unwind" fn rescan(node: *mut CustomScanState) {
    // SAFETY: the node has begun.
    let state = unsafe { state(node) };
    entry(|| {
        state.end_run();
        state.setup.rescan_children();
    });
}

unsafe extern "C-unwind" fn end(node: *mut CustomScanState) {
    // SAFETY: the node has begun, and its state is neither used again nor dropped.
    entry(|| unsafe {
        let state = state(node);
        state.end_run();
        std::ptr::read(&state.setup).end_children();
    });
}

unsafe extern "C-unwind" fn describe(
    node: *mut CustomScanState,
    ancestors: *mut pg_sys::List,
    output: *mut pg_sys::ExplainState,
) {
    // SAFETY: the node has begun, and the rest are EXPLAIN's own arguments.
    entry(|| unsafe {
        let NodeState { setup, run, .. } = state(node);
        explain::describe(setup, run.as_ref(), &mut Explain::new((*node).ss.ps.plan.cast(), ancestors, output));
    });
}

unsafe extern "C-unwind" fn shared_size(_node: *mut CustomScanState, parallel: *mut ParallelContext) -> usize {
    // SAFETY: the context is live.
    ParallelState::<SpoolMessage>::shared_size(unsafe { (*parallel).nworkers } as usize)
}

unsafe extern "C-unwind" fn initialize_shared(
    node: *mut CustomScanState,
    parallel: *mut ParallelContext,
    shared_memory: *mut c_void,
) {
    shared_files::expect_strays();
    // SAFETY: no worker is running, and there are no more of them than `shared_size` was told.
    entry(|| unsafe { state(node).shared = Some(ParallelState::create(shared_memory, (*parallel).nworkers as usize)) });
}

unsafe extern "C-unwind" fn open_shared(
    node: *mut CustomScanState,
    _contents: *mut pg_sys::shm_toc,
    shared_memory: *mut c_void,
) {
    // SAFETY: the leader set it up, and `forget_shared` runs before it is unmapped.
    unsafe { state(node).shared = Some(ParallelState::open(shared_memory)) }
}

unsafe extern "C-unwind" fn forget_shared(node: *mut CustomScanState) {
    // SAFETY: the node has begun.
    unsafe { state(node).shared = None }
}
