//! The memory and the barrier that the leader and its workers share while they run one plan node.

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

/// Followed by a message for each process.
#[repr(C)]
struct SharedArea<Message> {
    barrier: Barrier,
    processes: usize,
    reply: Message,
}

/// A `Message` is what one process tells the others. It holds no pointer, and is all zeros for one that took no part.
pub struct ParallelState<Message>(*mut SharedArea<Message>);

/// The leader or a worker, attached to the barrier.
///
/// It must detach before it returns a row, or others could wait for it while it waits for the leader to read its rows.
pub struct Participant<'a, Message>(&'a mut ParallelState<Message>);

impl<Message: NoUninit + Zeroable> ParallelState<Message> {
    pub fn shared_size(workers: usize) -> usize {
        const { assert!(align_of::<Message>() <= pg_sys::MAXIMUM_ALIGNOF as usize) };
        size_of::<SharedArea<Message>>() + (workers + 1) * size_of::<Message>()
    }

    /// # Safety
    /// `shared` must be [`shared_size`](Self::shared_size) bytes that no other process is using yet, and must stay
    /// mapped while the result is used.
    pub unsafe fn create(shared: *mut c_void, workers: usize) -> Self {
        let shared = shared.cast::<SharedArea<Message>>();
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
    pub fn attach(&mut self) -> Option<Participant<'_, Message>> {
        // SAFETY: the barrier is set up.
        let is_in_time = unsafe { BarrierAttach(&raw mut (*self.0).barrier) } == 0;
        let participant = Participant(self);
        if !is_in_time {
            participant.detach();
            return None;
        }
        Some(participant)
    }
}

impl<Message: NoUninit + Zeroable> Participant<'_, Message> {
    /// Every participant posts a message. The elected one runs `decide` on the others' messages, and all get its reply.
    pub fn exchange(&mut self, own: Message, decide: impl FnOnce(Vec<Message>) -> Message) -> Message {
        let shared = self.0.0;
        // SAFETY: participants wait at the barrier only here and in `broadcast`, twice each time. So messages are written before the first
        // wait and read between the two, and the reply is written between them, by one process, and read after both.
        unsafe {
            let messages = shared.add(1).cast::<Message>();
            let processes = (*shared).processes;
            assert!(own_index() < processes);
            messages.add(own_index()).write(own);
            if self.arrive_and_wait() {
                let others = (0..processes).filter(|&index| index != own_index());
                (*shared).reply = decide(others.map(|index| messages.add(index).read()).collect());
            }
            self.arrive_and_wait();
            (*shared).reply
        }
    }

    /// Every participant posts a message, and gets the others' in an order that all agree on, with its own rank in that.
    /// `is_posted` must be false of all zeros, and true of any message.
    pub fn broadcast(&mut self, own: Message, is_posted: impl Fn(&Message) -> bool) -> (usize, Vec<Message>) {
        let shared = self.0.0;
        // SAFETY: as in `exchange`, messages are written before the first wait and read between the two.
        unsafe {
            let messages = shared.add(1).cast::<Message>();
            let processes = (*shared).processes;
            assert!(own_index() < processes);
            messages.add(own_index()).write(own);
            self.arrive_and_wait();
            let posted =
                |range: std::ops::Range<usize>| range.map(|index| messages.add(index).read()).filter(&is_posted);
            let rank = posted(0..own_index()).count();
            let others = posted(0..own_index()).chain(posted(own_index() + 1..processes)).collect();
            self.arrive_and_wait();
            (rank, others)
        }
    }

    /// Waits until every participant has come this far.
    pub fn wait_for_all(&mut self) {
        self.exchange(Message::zeroed(), |_| Message::zeroed());
    }

    /// A participant that fails does not detach, so that the others cannot carry on without its rows.
    pub fn detach(self) {
        // SAFETY: this process is attached.
        unsafe { BarrierDetach(&raw mut (*self.0.0).barrier) };
    }

    /// Waits for all participants, and is true for the one that the barrier elects.
    fn arrive_and_wait(&mut self) -> bool {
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

/// This process's own, unless it is a worker.
pub fn leader_pid() -> c_int {
    // SAFETY: a backend has a PGPROC, and a worker's leader outlives it.
    unsafe { (*pg_sys::MyProc).lockGroupLeader.as_ref().map_or(pg_sys::MyProcPid, |leader| leader.pid) }
}

pub fn is_in_parallel_mode() -> bool {
    // SAFETY: it only reads the transaction's state.
    unsafe { pg_sys::IsInParallelMode() }
}
