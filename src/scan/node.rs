//! The executor's callbacks.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, CustomScan, CustomScanState, EState, NodeTag, ParallelContext, TupleTableSlot};

use super::run::{Notice, Run};
use super::setup::Setup;
use super::{NAME, explain};
use crate::pg::executor::Projection;
use crate::pg::guard::entry;
use crate::pg::memory::{Memory, OwnedMemory};
use crate::pg::nodes::{self, Static};
use crate::pg::team::Team;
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
    projection: Projection<'m>,
    run: Option<Run<'m>>,
    /// Holds the run, and is reset only once that has ended.
    run_memory: OwnedMemory<'m>,
    team: Option<Team<Notice>>,
}

impl State<'_> {
    fn end_run(&mut self) {
        if let Some(run) = self.run.take() {
            run.end();
            self.run_memory.reset();
        }
    }
}

/// # Safety
/// `node` must be one of ours that has begun and not ended.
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
        let memory = Memory::new((*executor).es_query_cxt);
        let setup = Setup::new(memory, node, executor, flags);
        let projection = Projection::new(memory, node.cast(), setup.row_type);
        let run_memory = OwnedMemory::new(memory, c"zscore scan");
        let state = memory.keep(State { setup, projection, run: None, run_memory, team: None });
        (*node.cast::<Node>()).state = std::ptr::from_mut(state).cast();
    });
}

/// The result points into a row that stays until the node is next called, which is what the executor expects.
unsafe extern "C-unwind" fn next_row(node: *mut CustomScanState) -> *mut TupleTableSlot {
    entry(
        #[inline(always)]
        || {
            // SAFETY: the node has begun.
            let State { setup, projection, run, run_memory, team } = unsafe { state(node) };
            let run = match run {
                Some(run) => run,
                None => start(run, run_memory.get(), setup, team.as_mut()),
            };
            match run.next(setup) {
                Some((row, scores)) => projection.project(row, scores),
                None => null_mut(),
            }
        },
    )
}

#[inline(never)]
fn start<'a, 'm>(
    run: &'a mut Option<Run<'m>>,
    memory: Memory<'m>,
    setup: &mut Setup<'m>,
    team: Option<&mut Team<Notice>>,
) -> &'a mut Run<'m> {
    let run = run.insert(Run::new(memory, setup, team.is_some()));
    run.start(setup, team);
    run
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
        let State { setup, run, .. } = state(node);
        explain::describe((*node).ss.ps.plan.cast(), setup, run.as_ref(), ancestors, output);
    });
}

unsafe extern "C-unwind" fn shared_size(_node: *mut CustomScanState, parallel: *mut ParallelContext) -> usize {
    // SAFETY: the context is live.
    Team::<Notice>::shared_size(unsafe { (*parallel).nworkers } as usize)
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
