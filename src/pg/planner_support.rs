//! What the planner asks of a function's support function.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Node, NodeTag, Oid};

use super::call::{Argument, Call, Returned};
use super::nodes;

pub struct Request<'call>(*mut Node, PhantomData<&'call ()>);

/// A node for the planner, or a null pointer for no answer.
pub struct Answer(*mut Node);

impl Answer {
    pub const NONE: Self = Self(std::ptr::null_mut());
}

impl Request<'_> {
    /// Answers a request for the share of rows that pass.
    pub fn answer_selectivity(&self, share: f64) -> Option<Answer> {
        // SAFETY: the type matches the tag.
        let estimate: &mut pg_sys::SupportRequestSelectivity =
            unsafe { nodes::downcast(self.0, NodeTag::T_SupportRequestSelectivity) }?;
        estimate.selectivity = share;
        Some(Answer(self.0))
    }

    /// Answers a request to simplify a call that has a collation, with a copy that has none.
    pub fn answer_without_collation(&self) -> Option<Answer> {
        // SAFETY: the type matches the tag, and the request holds a call.
        unsafe {
            let simplify: &mut pg_sys::SupportRequestSimplify =
                nodes::downcast(self.0, NodeTag::T_SupportRequestSimplify)?;
            ((*simplify.fcall).inputcollid != Oid::INVALID).then(|| {
                let copy = pg_sys::copyObjectImpl(simplify.fcall.cast()).cast::<pg_sys::FuncExpr>();
                (*copy).inputcollid = Oid::INVALID;
                Answer(copy.cast())
            })
        }
    }
}

impl<'call> Argument<'call, '_> for Request<'call> {
    const EXPECTED: &'static str = "internal";

    fn accepts(type_id: Oid) -> bool {
        type_id == pg_sys::INTERNALOID
    }

    unsafe fn read(call: &'call Call, index: usize) -> Self {
        // SAFETY: as promised.
        Self(unsafe { call.datum(index) }.unwrap_or(Datum::null()).cast_mut_ptr(), PhantomData)
    }
}

// SAFETY: it is the request, a node in the planner's memory, or a null pointer.
unsafe impl Returned for Answer {
    fn accepts(type_id: Oid) -> bool {
        type_id == pg_sys::INTERNALOID
    }

    fn into_datum(self) -> Option<Datum> {
        Some(self.0.into())
    }
}
