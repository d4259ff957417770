//! What an aggregate's support functions need from the executor.

use pgrx::pg_sys::{self, NodeTag};

use super::call::Call;
use super::datum::Fields;
use super::error::{Code, Report};
use super::memory::Memory;
use super::nodes;

impl Call {
    /// Whether an aggregate node is the caller, and so owns the state and lets it be changed in place.
    #[inline]
    pub fn is_in_aggregate(self) -> bool {
        // SAFETY: the context is NULL or a node. This is AggCheckCallContext's test, without a call per row.
        let caller = unsafe { self.context().as_ref() };
        caller.is_some_and(|node| matches!(node.type_, NodeTag::T_AggState | NodeTag::T_WindowAggState))
    }

    /// Memory that lasts as long as the current group, and that hash aggregation counts.
    pub fn group_memory(self) -> Memory<'static> {
        let mut context = std::ptr::null_mut();
        // SAFETY: the call is live. The executor forgets a group's states when it resets their context.
        unsafe {
            if pg_sys::AggCheckCallContext(self.raw(), &mut context) == 0 {
                Report::new(Code::ERRCODE_WRONG_OBJECT_TYPE, "this function can only run as part of an aggregate")
                    .raise();
            }
            Memory::new(context)
        }
    }

    /// Whether the states will be serialized for another node to combine.
    pub fn is_partial_aggregate(self) -> bool {
        // SAFETY: the context is NULL or a node.
        let state = unsafe { nodes::downcast::<pg_sys::AggState, _>(self.context(), NodeTag::T_AggState) };
        state.is_some_and(|state| state.aggsplit & pg_sys::AGGSPLITOP_SERIALIZE != 0)
    }

    /// The `internal` state in an argument.
    ///
    /// # Safety
    /// The aggregate's state must be a `T`.
    #[inline]
    pub unsafe fn state<'a, T>(self, index: usize) -> Option<&'a mut T> {
        // SAFETY: as promised.
        self.datum(index).map(|state| unsafe { &mut *state.cast_mut_ptr() })
    }

    /// The `internal` state in the first argument, made in the group's memory if this is its first row.
    ///
    /// # Safety
    /// The aggregate's state must be a `T`.
    #[inline]
    pub unsafe fn state_or_new<'a, T: 'static>(self, make: impl FnOnce(Memory<'static>) -> T) -> &'a mut T {
        #[cold]
        fn keep<T: 'static>(call: Call, make: impl FnOnce(Memory<'static>) -> T) -> *mut T {
            let memory = call.group_memory();
            memory.keep(make(memory))
        }
        // SAFETY: as promised.
        unsafe { self.state(0).unwrap_or_else(|| &mut *keep(self, make)) }
    }
}
