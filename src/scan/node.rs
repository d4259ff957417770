//! The executor's callbacks.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, CustomScan, CustomScanState, EState, NodeTag, ParallelContext, TupleTableSlot};

use super::run::Run;
use super::setup::Setup;
use super::team::Team;
use super::{NAME, explain};
use crate::pg::guard::entry;
use crate::pg::memory::{Memory, OwnedMemory};
use crate::pg::nodes::{self, Static};
use crate::pg::slot::ColumnsMut;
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
    InitializeDSMCustomScan: Some(create_team),
    ReInitializeDSMCustomScan: Some(create_team),
    InitializeWorkerCustomScan: Some(open_team),
    ShutdownCustomScan: Some(forget_team),
    ExplainCustomScan: Some(describe),
});

pub fn init() {
    // SAFETY: the table is static.
    unsafe { pg_sys::RegisterCustomScanMethods(&PLAN_METHODS.0) }
}

/// PostgreSQL's state for the node, followed by a pointer to ours.
#[repr(C)]
struct Node {
    base: CustomScanState,
    state: *mut c_void,
}

struct State<'m> {
    setup: Setup<'m>,
    run: Option<Run<'m>>,
    /// Holds the run, and is reset when that ends.
    run_memory: OwnedMemory<'m>,
    team: Option<Team>,
}

/// # Safety
/// `node` must be one of ours that has begun.
unsafe fn state<'a>(node: *mut CustomScanState) -> &'a mut State<'a> {
    // SAFETY: as promised.
    unsafe { &mut *(*node.cast::<Node>()).state.cast() }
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
        explain::prepare((*node).ss.ps.plan.cast());
        let setup = Setup::new(node, executor, flags);
        let run_memory = OwnedMemory::new(setup.memory, c"zscore scan");
        (*node.cast::<Node>()).state =
            std::ptr::from_mut(setup.memory.keep(State { setup, run: None, run_memory, team: None })).cast();
    });
}

unsafe extern "C-unwind" fn next_row(node: *mut CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: the node has begun, and a run that finds a row sets all of the scan tuple.
    entry(
        #[inline(always)]
        || unsafe {
            let State { setup, run, run_memory, team } = state(node);
            let mut scanned = setup.scan_tuple();
            let (mut row, mut scores) = scanned.split_at(setup.layout.columns.len());
            let run = match run {
                Some(run) => run,
                None => start(run, run_memory.get(), setup, *team, &mut row),
            };
            match run.next(setup, &mut row, &mut scores) {
                Some(()) => setup.result(scanned.view()),
                None => null_mut(),
            }
        },
    )
}

#[inline(never)]
fn start<'a, 'm>(
    run: &'a mut Option<Run<'m>>,
    memory: Memory<'m>,
    setup: &Setup,
    team: Option<Team>,
    row: &mut ColumnsMut,
) -> &'a mut Run<'m> {
    let run = run.insert(Run::new(memory, setup, team));
    run.start(setup, team, row);
    run
}

/// Ends the current run, if there is one.
unsafe fn stop<'a>(node: *mut CustomScanState) -> &'a Setup<'a> {
    // SAFETY: the node has begun.
    let state = unsafe { state(node) };
    if let Some(run) = state.run.take() {
        run.end();
        state.run_memory.reset();
    }
    &state.setup
}

unsafe extern "C-unwind" fn rescan(node: *mut CustomScanState) {
    // SAFETY: the node has begun.
    entry(|| unsafe { stop(node) }.rescan_children());
}

unsafe extern "C-unwind" fn end(node: *mut CustomScanState) {
    // SAFETY: the node has begun, and is not run again.
    entry(|| unsafe { stop(node).end_children() });
}

unsafe extern "C-unwind" fn describe(
    node: *mut CustomScanState,
    ancestors: *mut pg_sys::List,
    output: *mut pg_sys::ExplainState,
) {
    // SAFETY: the node has begun, and the rest are EXPLAIN's own arguments.
    entry(|| unsafe {
        let State { setup, run, .. } = state(node);
        explain::describe((*node).ss.ps.plan.cast(), setup, run.as_ref(), ancestors, output);
    });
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
