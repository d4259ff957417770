//! Keeps Rust's heap from aborting the process when memory has run out.
//!
//! The heap holds only small things, but unwinding from PostgreSQL's own out-of-memory error needs
//! a little of it. So some memory is held back, and given up when an allocation fails.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use pgrx::pg_sys;

/// It is never touched, so it takes address space and nothing more.
const RESERVE: Layout = Layout::new::<[u8; 4 << 20]>();

static HELD_BACK: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());

#[global_allocator]
static HEAP: WithReserve = WithReserve;

struct WithReserve;

// SAFETY: every block comes from the system's allocator and goes back to it.
unsafe impl GlobalAlloc for WithReserve {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout, and the reserve's own.
        unsafe {
            let block = System.alloc(layout);
            if !block.is_null() {
                return block;
            }
            let reserve = HELD_BACK.swap(std::ptr::null_mut(), Relaxed);
            if !reserve.is_null() {
                System.dealloc(reserve, RESERVE);
            }
            System.alloc(layout)
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's block and layout.
        unsafe { System.dealloc(block, layout) }
    }
}

pub(super) fn init() {
    unsafe extern "C-unwind" fn transaction_event(_: pg_sys::XactEvent::Type, _: *mut c_void) {
        replenish();
    }
    replenish();
    // SAFETY: the callback is static and needs no argument.
    unsafe { pg_sys::RegisterXactCallback(Some(transaction_event), std::ptr::null_mut()) }
}

fn replenish() {
    if HELD_BACK.load(Relaxed).is_null() {
        // SAFETY: the layout is not empty.
        HELD_BACK.store(unsafe { System.alloc(RESERVE) }, Relaxed);
    }
}
