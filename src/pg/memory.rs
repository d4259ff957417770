//! Memory contexts as Rust allocators.
//!
//! Whatever grows with the data lives here. PostgreSQL can then count it, frees it when a query
//! ends in any way, and reports exhaustion as an error, where Rust's heap would abort the process.

use std::alloc::Layout;
use std::cell::RefCell;
use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};
use pgrx::pg_sys::{self, MemoryContext, MemoryContextCallback};

use super::error::{Code, Report};
use super::guard::{self, import};
use super::settings;
use crate::stats::Host;

/// A vector in a memory context.
pub type Buffer<'m, T> = allocator_api2::vec::Vec<T, Memory<'m>>;

const ALIGNMENT: usize = pg_sys::MAXIMUM_ALIGNOF as usize;
/// As in PostgreSQL's default contexts.
const FIRST_BLOCK_BYTES: usize = 8 << 10;
/// An eighth of PostgreSQL's default, so that the unused end of a block is small beside `work_mem`.
const MAX_BLOCK_BYTES: usize = 1 << 20;

import! {
    fn MemoryContextAllocHuge(context: MemoryContext, size: usize) -> *mut u8;
    fn repalloc_huge(pointer: *mut u8, size: usize) -> *mut u8;
    fn pfree(pointer: *mut u8);
    fn MemoryContextReset(context: MemoryContext);
}

/// Names a value that all users of a memory context share.
pub trait PerContext: 'static {
    type In<'m>: 'm;
}

/// A handle on a memory context that is not reset during `'m`.
#[derive(Clone, Copy)]
pub struct Memory<'m> {
    context: MemoryContext,
    holds_frame: bool,
    lifetime: PhantomData<&'m ()>,
}

impl<'m> Memory<'m> {
    /// # Safety
    /// `context` must not be reset or deleted during `'m`.
    pub unsafe fn new(context: MemoryContext) -> Self {
        Self { context, holds_frame: false, lifetime: PhantomData }
    }

    /// A new context that ends with this one.
    pub fn child(self, name: &'static CStr) -> Self {
        // SAFETY: the parent is live and the name is static.
        unsafe {
            Self::new(pg_sys::AllocSetContextCreateInternal(
                self.context,
                name.as_ptr(),
                0,
                FIRST_BLOCK_BYTES,
                MAX_BLOCK_BYTES,
            ))
        }
    }

    /// The same context, refusing to grow past `zscore.max_frame_memory`.
    pub fn for_frame(self) -> Self {
        Self { holds_frame: true, ..self }
    }

    /// Moves `value` into the context. Its destructor never runs.
    pub fn keep<T>(self, value: T) -> &'m mut T {
        allocator_api2::boxed::Box::leak(allocator_api2::boxed::Box::new_in(value, self))
    }

    pub fn collect<T>(self, items: impl IntoIterator<Item = T>) -> Buffer<'m, T> {
        let mut buffer = Buffer::new_in(self);
        buffer.extend(items);
        buffer
    }

    /// Drops `value` when the context is reset. Child contexts are gone by then.
    pub fn keep_until_reset<T: 'static>(self, value: T) -> &'m mut T {
        let value: *mut T = self.keep(value);
        let callback = self.keep(MemoryContextCallback {
            func: Some(drop_kept::<T>),
            arg: value.cast(),
            next: std::ptr::null_mut(),
        });
        // SAFETY: the record and its argument live in the context that it is registered with.
        unsafe {
            pg_sys::MemoryContextRegisterResetCallback(self.context, callback);
            &mut *value
        }
    }

    /// The context's one value for `Key`, made on first use and gone with its next reset.
    ///
    /// # Safety
    /// The value lasts as long as the context, which may be longer than `'m`. Nothing that ends sooner may be put in it.
    pub unsafe fn shared<Key: PerContext>(self, make: impl FnOnce(Self) -> Key::In<'m>) -> &'m RefCell<Key::In<'m>> {
        #[repr(C)]
        struct Keyed<T>(std::any::TypeId, T);
        // The list of reset callbacks is the only per-context storage that PostgreSQL offers.
        unsafe extern "C-unwind" fn marker(tagged: *mut c_void) {
            std::hint::black_box(tagged);
        }
        let marker = marker as unsafe extern "C-unwind" fn(*mut c_void);
        let tag = std::any::TypeId::of::<Key>();
        // SAFETY: only this function registers `marker`, always with a `Keyed` in the same context.
        unsafe {
            let mut callback = (*self.context).reset_cbs;
            while let Some(record) = callback.as_ref() {
                let is_marker = record.func.is_some_and(|function| std::ptr::fn_addr_eq(function, marker));
                if is_marker && *record.arg.cast::<std::any::TypeId>() == tag {
                    return &(*record.arg.cast::<Keyed<_>>()).1;
                }
                callback = record.next;
            }
            let tagged: *mut _ = self.keep(Keyed(tag, RefCell::new(make(self))));
            let record = MemoryContextCallback { func: Some(marker), arg: tagged.cast(), next: std::ptr::null_mut() };
            pg_sys::MemoryContextRegisterResetCallback(self.context, self.keep(record));
            &(*tagged).1
        }
    }

    /// Runs `work` with this as the current context.
    #[inline(always)]
    pub fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        // An error must not leave this context current, because unwinding may go on to delete it.
        struct Restore(MemoryContext);
        impl Drop for Restore {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: the context was current before, and outlives the work.
                unsafe { pg_sys::CurrentMemoryContext = self.0 };
            }
        }
        // SAFETY: the context is live.
        let _restore = Restore(unsafe { std::ptr::replace(&raw mut pg_sys::CurrentMemoryContext, self.context) });
        work()
    }

    fn check_frame_limit(self, extra: usize) {
        // SAFETY: the context is live.
        if self.holds_frame && unsafe { (*self.context).mem_allocated } + extra > settings::max_frame_memory() {
            Report::new(Code::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED, "window frame is too large to hold in memory")
                .detail(format!("zscore.max_frame_memory allows {} kB.", settings::max_frame_memory() / 1024))
                .hint("Use a shorter frame or the whole partition, or raise zscore.max_frame_memory.")
                .raise();
        }
    }
}

unsafe extern "C-unwind" fn drop_kept<T>(value: *mut c_void) {
    // SAFETY: `keep_until_reset` passes its `T`, and a callback runs once.
    guard::entry(|| unsafe { value.cast::<T>().drop_in_place() });
}

// SAFETY: blocks stay valid until they are freed or the context is reset, which `Memory::new` rules
// out. A block with a large alignment is padded, and the byte before it holds the padding's length.
unsafe impl Allocator for Memory<'_> {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        self.check_frame_limit(layout.size());
        let padding = if layout.align() > ALIGNMENT { layout.align() } else { 0 };
        // SAFETY: the allocation has room for the padding, and is never NULL.
        unsafe {
            let mut block = MemoryContextAllocHuge(self.context, layout.size() + padding);
            if padding > 0 {
                let shift = padding - block.addr() % padding;
                block = block.add(shift);
                *block.sub(1) = u8::try_from(shift).expect("a modest alignment");
            }
            Ok(NonNull::slice_from_raw_parts(NonNull::new_unchecked(block), layout.size()))
        }
    }

    #[inline]
    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: the block came from `allocate` with this layout.
        unsafe {
            let shift = if layout.align() > ALIGNMENT { *block.as_ptr().sub(1) } else { 0 };
            pfree(block.as_ptr().sub(shift.into()));
        }
    }

    unsafe fn grow(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Result<NonNull<[u8]>, AllocError> {
        assert!(new.align() <= ALIGNMENT, "padded blocks cannot grow");
        self.check_frame_limit(new.size() - old.size());
        // SAFETY: the block came from `allocate` unpadded, and the result is never NULL.
        let grown = unsafe { NonNull::new_unchecked(repalloc_huge(block.as_ptr(), new.size())) };
        Ok(NonNull::slice_from_raw_parts(grown, new.size()))
    }
}

impl Host for Memory<'_> {
    #[inline(always)]
    fn allow_cancel(&self) {
        guard::allow_cancel();
    }
}

/// A context that is deleted when this is dropped.
pub struct OwnedMemory<'parent>(Memory<'parent>);

impl<'parent> OwnedMemory<'parent> {
    pub fn new(parent: Memory<'parent>, name: &'static CStr) -> Self {
        Self(parent.child(name))
    }

    pub fn get(&self) -> Memory<'_> {
        self.0
    }

    #[inline(always)]
    pub fn reset(&mut self) {
        // SAFETY: every handle on the context borrows `self`, so none is left.
        unsafe {
            if !(*self.0.context).isReset || !(*self.0.context).firstchild.is_null() {
                MemoryContextReset(self.0.context)
            }
        }
    }
}

impl Drop for OwnedMemory<'_> {
    fn drop(&mut self) {
        // SAFETY: the context is live, and every handle on it borrows `self`.
        unsafe { pg_sys::MemoryContextDelete(self.0.context) }
    }
}

/// A context for the garbage of one row.
#[derive(Clone, Copy)]
pub struct Scratch<'parent>(Memory<'parent>);

impl<'parent> Scratch<'parent> {
    pub fn new(parent: Memory<'parent>) -> Self {
        Self(parent.child(c"zscore scratch"))
    }

    /// Frees what the previous call left, then runs `work` in the context.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is live, and no allocator handle on it is ever given out.
        unsafe {
            if !(*self.0.context).isReset {
                MemoryContextReset(self.0.context);
            }
        }
        self.0.enter(work)
    }
}
