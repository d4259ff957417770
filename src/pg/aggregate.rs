//! An aggregate's states, and what its support functions need from the executor.

use std::any::TypeId;
use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, NodeTag, Oid};

use super::call::{Argument, Call, Returned};
use super::error::{Code, Report};
use super::memory::Memory;
use super::types::{Bytea, FromSql, SqlType};
use super::{nodes, varlena};

impl Call<'_> {
    /// Whether the states will be serialized for another node to combine.
    pub fn is_partial_aggregate(&self) -> bool {
        // SAFETY: the context is NULL or a node.
        let state = unsafe { nodes::downcast::<pg_sys::AggState, _>(self.context(), NodeTag::T_AggState) };
        state.is_some_and(|state| state.aggsplit & pg_sys::AGGSPLITOP_SERIALIZE != 0)
    }

    /// This is AggCheckCallContext's test, without a call per row.
    #[inline(always)]
    fn is_in_aggregate(&self) -> bool {
        // SAFETY: the context is NULL or a node.
        let caller = unsafe { self.context().as_ref() };
        caller.is_some_and(|node| matches!(node.type_, NodeTag::T_AggState | NodeTag::T_WindowAggState))
    }
}

/// SQL has one type for all such states, so each says what it is.
#[repr(C)]
struct TaggedState<T> {
    tag: TypeId,
    state: T,
}

/// A state of type `internal`, or NULL.
pub struct Internal<'group, T>(Option<&'group mut TaggedState<T>>, PhantomData<*mut &'group ()>);

impl<'group, T> Internal<'group, T> {
    pub fn new(memory: Memory<'group>, state: T) -> Self {
        Self(Some(memory.keep(TaggedState { tag: typeid::of::<T>(), state })), PhantomData)
    }

    #[inline(always)]
    pub fn get(&mut self) -> Option<&mut T> {
        self.0.as_mut().map(|tagged| &mut tagged.state)
    }

    /// A new state is given memory that lasts as long as the group, and that hash aggregation counts.
    #[inline(always)]
    pub fn get_or_insert_with(&mut self, call: &Call, make: impl FnOnce(Memory<'group>) -> T) -> &mut T {
        if self.0.is_none() {
            self.insert(call, make);
        }
        self.get().expect("it has just been made")
    }

    #[cold]
    fn insert(&mut self, call: &Call, make: impl FnOnce(Memory<'group>) -> T) {
        let mut context = std::ptr::null_mut();
        // SAFETY: the call is live. The executor forgets a group's states when it resets their context.
        let memory = unsafe {
            if pg_sys::AggCheckCallContext(call.raw(), &mut context) == 0 {
                Report::new(Code::ERRCODE_WRONG_OBJECT_TYPE, "this function can only run as part of an aggregate")
                    .raise();
            }
            Memory::new(context)
        };
        *self = Self::new(memory, make(memory));
    }
}

impl<'group, T> Argument<'_, 'group> for Internal<'group, T> {
    const EXPECTED: &'static str = "internal";

    fn accepts(type_id: Oid) -> bool {
        type_id == pg_sys::INTERNALOID
    }

    #[inline(always)]
    unsafe fn read(call: &Call, index: usize) -> Self {
        #[cold]
        fn refuse() -> ! {
            Report::new(Code::ERRCODE_DATATYPE_MISMATCH, "the state belongs to another aggregate").raise()
        }
        // SAFETY: as promised. A state is a pointer to memory, and the tag comes first in any of ours.
        let tagged = unsafe {
            call.datum(index).map(|state| match *state.cast_mut_ptr::<TypeId>() == typeid::of::<T>() {
                true => &mut *state.cast_mut_ptr(),
                false => refuse(),
            })
        };
        Self(tagged, PhantomData)
    }
}

// SAFETY: it is a pointer to memory that outlasts the call.
unsafe impl<T> Returned for Internal<'_, T> {
    fn accepts(type_id: Oid) -> bool {
        type_id == pg_sys::INTERNALOID
    }

    #[inline(always)]
    fn into_datum(self) -> Option<Datum> {
        self.0.map(|tagged| std::ptr::from_mut(tagged).into())
    }
}

/// The second argument of a combine function, which lasts for that call only.
pub struct Deserialized<'call, T>(pub Internal<'call, T>);

impl<'call, T> Argument<'call, '_> for Deserialized<'call, T> {
    const EXPECTED: &'static str = Internal::<T>::EXPECTED;

    fn accepts(type_id: Oid) -> bool {
        <Internal<T> as Argument>::accepts(type_id)
    }

    unsafe fn read(call: &'call Call, index: usize) -> Self {
        // SAFETY: as promised.
        Self(unsafe { Internal::read(call, index) })
    }
}

/// A step function's state of type `bytea`, or NULL.
pub struct PlainState<'call> {
    datum: Option<Datum>,
    /// An aggregate node owns it, and lets it be changed in place.
    is_own: bool,
    memory: Memory<'call>,
}

impl<'call> PlainState<'call> {
    pub fn bytes(&self) -> Option<Bytea<'_>> {
        // SAFETY: it is a bytea.
        self.datum.map(|datum| unsafe { Bytea::from_datum(datum, pg_sys::BYTEAOID, self.memory) })
    }

    /// `None` if the state cannot be changed in place.
    #[inline(always)]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        let state = self.datum.filter(|_| self.is_own)?.cast_mut_ptr::<pg_sys::varlena>();
        // SAFETY: it is the aggregate's own copy, and its contents follow a plain header.
        unsafe {
            pgrx::varatt_is_4b_u(state).then(|| {
                let contents = state.byte_add(pg_sys::VARHDRSZ).cast();
                std::slice::from_raw_parts_mut(contents, pgrx::varsize_4b(state) - pg_sys::VARHDRSZ)
            })
        }
    }

    pub fn replace(&mut self, bytes: &[u8]) {
        self.datum = Some(self.memory.enter(|| varlena::datum(bytes)));
    }
}

impl<'call> Argument<'call, '_> for PlainState<'call> {
    const EXPECTED: &'static str = Bytea::EXPECTED;

    fn accepts(type_id: Oid) -> bool {
        type_id == Bytea::TYPE_ID
    }

    #[inline(always)]
    unsafe fn read(call: &'call Call, index: usize) -> Self {
        // SAFETY: as promised.
        let datum = unsafe { call.datum(index) };
        Self { datum, is_own: index == 0 && call.is_in_aggregate(), memory: call.result_memory() }
    }
}

// SAFETY: it is the argument, or a bytea in the result's memory.
unsafe impl Returned for PlainState<'_> {
    fn accepts(type_id: Oid) -> bool {
        type_id == Bytea::TYPE_ID
    }

    #[inline(always)]
    fn into_datum(self) -> Option<Datum> {
        self.datum
    }
}
