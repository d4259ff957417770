//! The processes that run one plan node in parallel, and the memory that they share.

use std::ffi::{c_int, c_void};

use bytemuck::{NoUninit, Zeroable};
use pgrx::pg_sys;

use super::guard::import;

/// Room for storage/barrier.h's `Barrier`, which takes 36 bytes in every supported version.
#[repr(C)]
struct Barrier([u64; 16]);

import! {
    fn BarrierInit(barrier: *mut Barrier, participants: c_int);
    fn BarrierAttach(barrier: *mut Barrier) -> c_int;
    fn BarrierArriveAndWait(barrier: *mut Barrier, wait_event: u32) -> bool;
    fn BarrierDetach(barrier: *mut Barrier) -> bool;
}

/// Followed by a notice for each process.
#[repr(C)]
struct Shared<Notice> {
    barrier: Barrier,
    processes: usize,
    verdict: Notice,
}

/// A `Notice` is what one process tells the others. It holds no pointer, and is all zeros for one that took no part.
pub struct Team<Notice>(*mut Shared<Notice>);

/// A process that has joined its team.
///
/// It must leave before it returns a row, or others could wait for it while it waits for the leader to read its rows.
pub struct Member<'a, Notice>(&'a mut Team<Notice>);

impl<Notice: NoUninit + Zeroable> Team<Notice> {
    pub fn shared_size(workers: usize) -> usize {
        const { assert!(align_of::<Notice>() <= pg_sys::MAXIMUM_ALIGNOF as usize) };
        size_of::<Shared<Notice>>() + (workers + 1) * size_of::<Notice>()
    }

    /// # Safety
    /// `shared` must be [`shared_size`](Self::shared_size) bytes that no other process is using yet, and must stay
    /// mapped while the result is used.
    pub unsafe fn create(shared: *mut c_void, workers: usize) -> Self {
        let shared = shared.cast::<Shared<Notice>>();
        // SAFETY: as promised.
        unsafe {
            shared.cast::<u8>().write_bytes(0, Self::shared_size(workers));
            BarrierInit(&raw mut (*shared).barrier, 0);
            (*shared).processes = workers + 1;
        }
        Self(shared)
    }

    /// # Safety
    /// The leader must have set up `shared` with [`create`](Self::create), and it must stay mapped while the result
    /// is used.
    pub unsafe fn open(shared: *mut c_void) -> Self {
        Self(shared.cast())
    }

    /// `None` for a latecomer, for whom the others have left no rows.
    pub fn join(&mut self) -> Option<Member<'_, Notice>> {
        // SAFETY: the barrier is set up.
        let is_in_time = unsafe { BarrierAttach(&raw mut (*self.0).barrier) } == 0;
        let member = Member(self);
        if !is_in_time {
            member.leave();
            return None;
        }
        Some(member)
    }
}

impl<Notice: NoUninit + Zeroable> Member<'_, Notice> {
    /// Every member posts a notice. One of them runs `decide` on the others' notices, and all get its verdict.
    pub fn confer(&mut self, own: Notice, decide: impl FnOnce(Vec<Notice>) -> Notice) -> Notice {
        let shared = self.0.0;
        // SAFETY: members meet only here, twice each time. So notices are written before the first meeting and read
        // between the two, and the verdict is written between them, by one member, and read after the second.
        unsafe {
            let notices = shared.add(1).cast::<Notice>();
            let processes = (*shared).processes;
            assert!(own_index() < processes);
            notices.add(own_index()).write(own);
            if self.meet() {
                let others = (0..processes).filter(|&index| index != own_index());
                (*shared).verdict = decide(others.map(|index| notices.add(index).read()).collect());
            }
            self.meet();
            (*shared).verdict
        }
    }

    /// Waits until every member has come this far.
    pub fn wait_for_all(&mut self) {
        self.confer(Notice::zeroed(), |_| Notice::zeroed());
    }

    /// A member that fails does not leave, so that the others cannot carry on without its rows.
    pub fn leave(self) {
        // SAFETY: this process is attached.
        unsafe { BarrierDetach(&raw mut (*self.0.0).barrier) };
    }

    /// Waits for all members, and is true for one of them.
    fn meet(&mut self) -> bool {
        // SAFETY: this process is attached.
        unsafe { BarrierArriveAndWait(&raw mut (*self.0.0).barrier, pg_sys::PG_WAIT_EXTENSION) }
    }
}

fn own_index() -> usize {
    unsafe extern "C" {
        static ParallelWorkerNumber: c_int;
    }
    // SAFETY: it is set once, as a worker starts, and is -1 in the leader.
    (unsafe { ParallelWorkerNumber } + 1) as usize
}
