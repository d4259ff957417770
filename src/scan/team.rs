//! The processes that run one node in parallel, and the memory that they share.

use std::ffi::{c_int, c_void};

use bytemuck::Zeroable;
use pgrx::pg_sys;

use crate::pg::guard::import;
use crate::spill::tape::TapeHandle;

/// Room for storage/barrier.h's `Barrier`, which takes 36 bytes in every supported version.
#[repr(C)]
struct Barrier([u64; 16]);

import! {
    fn BarrierInit(barrier: *mut Barrier, participants: c_int);
    fn BarrierAttach(barrier: *mut Barrier) -> c_int;
    fn BarrierArriveAndWait(barrier: *mut Barrier, wait_event: u32) -> bool;
    fn BarrierDetach(barrier: *mut Barrier) -> bool;
}

/// What one process tells the others. A process that took no part leaves an empty tape.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Notice {
    pub tape: TapeHandle,
    pub has_too_many_groups: bool,
}

/// Followed by a notice for each process, and one for the team's verdict.
#[repr(C)]
struct Header {
    barrier: Barrier,
    processes: usize,
}

/// A notice is written before a [`meet`](Self::meet) and read after it, never both at once.
#[derive(Clone, Copy)]
pub struct Team(*mut Header);

impl Team {
    pub fn shared_size(workers: usize) -> usize {
        size_of::<Header>() + (workers + 2) * size_of::<Notice>()
    }

    /// # Safety
    /// `shared` must be [`shared_size`](Self::shared_size) bytes that no other process is using yet.
    pub unsafe fn create(shared: *mut c_void, workers: usize) -> Self {
        let header = shared.cast::<Header>();
        // SAFETY: as promised.
        unsafe {
            shared.cast::<u8>().write_bytes(0, Self::shared_size(workers));
            BarrierInit(&raw mut (*header).barrier, 0);
            (*header).processes = workers + 1;
        }
        Self(header)
    }

    /// # Safety
    /// `shared` must have been set up by [`create`](Self::create), and must stay mapped.
    pub unsafe fn open(shared: *mut c_void) -> Self {
        Self(shared.cast())
    }

    /// False for a latecomer, for whom the others have left no rows.
    pub fn join(self) -> bool {
        // SAFETY: the barrier is set up.
        let is_in_time = unsafe { BarrierAttach(self.barrier()) } == 0;
        if !is_in_time {
            self.leave();
        }
        is_in_time
    }

    /// Waits for all members, and is true for one of them.
    ///
    /// No member returns a row before it leaves, so nobody waits here for a process that is itself
    /// waiting for the leader to read its rows.
    pub fn meet(self) -> bool {
        // SAFETY: this process has joined.
        unsafe { BarrierArriveAndWait(self.barrier(), pg_sys::PG_WAIT_EXTENSION) }
    }

    pub fn leave(self) {
        // SAFETY: this process has joined.
        unsafe { BarrierDetach(self.barrier()) };
    }

    pub fn post(self, notice: Notice) {
        // SAFETY: the slot is this process's own.
        unsafe { self.slot(own_index()).write(notice) }
    }

    /// What the other processes posted.
    pub fn others(self) -> impl Iterator<Item = Notice> {
        // SAFETY: the slots exist, and nobody is writing to them.
        (0..self.processes()).filter(|&index| index != own_index()).map(move |index| unsafe { self.slot(index).read() })
    }

    /// For the one member that the last meeting chose.
    pub fn post_verdict(self, notice: Notice) {
        // SAFETY: only one process writes it.
        unsafe { self.slot(self.processes()).write(notice) }
    }

    pub fn verdict(self) -> Notice {
        // SAFETY: nobody is writing to it.
        unsafe { self.slot(self.processes()).read() }
    }

    fn barrier(self) -> *mut Barrier {
        self.0.cast()
    }

    fn processes(self) -> usize {
        // SAFETY: the header is set up.
        unsafe { (*self.0).processes }
    }

    fn slot(self, index: usize) -> *mut Notice {
        assert!(index <= self.processes());
        // SAFETY: the slots follow the header.
        unsafe { self.0.add(1).cast::<Notice>().add(index) }
    }
}

fn own_index() -> usize {
    unsafe extern "C" {
        static ParallelWorkerNumber: c_int;
    }
    // SAFETY: it is set once, as a worker starts, and is -1 in the leader.
    (unsafe { ParallelWorkerNumber } + 1) as usize
}
