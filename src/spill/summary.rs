//! What is kept of a group's values in order to fit them, whichever the method.

use bytemuck::cast_slice;

use super::bag::{self, Bag, Store};
use super::shared_files::SharedName;
use crate::pg::memory::{Buffer, Memory};
use crate::stats::{Basis, Fit, Method, Moments, Selector, Value, Values};

/// The summaries of one job share a [`Store`].
pub enum Summary<'m> {
    Moments(Moments),
    Values(Method, Bag<'m>),
}

impl<'m> Summary<'m> {
    pub fn new(method: Method, store: &Store<'m>) -> Self {
        match method.definition().basis {
            Basis::Moments => Self::Moments(Moments::default()),
            Basis::Median | Basis::Ranks => Self::Values(method, Bag::new(store)),
        }
    }

    /// The most that one holds once the store's budget is spent.
    pub fn bytes(method: Method) -> usize {
        size_of::<Self>() + if method.definition().basis == Basis::Moments { 0 } else { bag::BYTES_OUTSIDE_BUDGET }
    }

    /// Takes in `x` unless it is NULL, NaN or infinite.
    #[inline(always)]
    pub fn push(&mut self, store: &mut Store, x: Value) {
        match self {
            Self::Moments(moments) => moments.push(x),
            Self::Values(_, bag) => bag.push(store, x),
        }
    }

    /// Empties it, keeping its buffer.
    #[inline]
    pub fn clear(&mut self) {
        match self {
            Self::Moments(moments) => *moments = Moments::default(),
            Self::Values(_, bag) => bag.clear(),
        }
    }

    /// Appends to `packed` what [`merge_packed`](Self::merge_packed) needs in another process.
    pub fn pack(&mut self, store: &mut Store, packed: &mut Buffer<u64>) {
        match self {
            Self::Moments(moments) => packed.extend_from_slice(cast_slice(&[*moments])),
            Self::Values(_, bag) => bag.pack(store, packed),
        }
    }

    /// Returns the name of the file that spilled values have stayed in.
    pub fn merge_packed(&mut self, store: &mut Store, packed: &[u64]) -> Option<SharedName> {
        match self {
            Self::Moments(moments) => moments.merge(cast_slice(packed)[0]),
            Self::Values(_, bag) => return bag.merge_packed(store, packed),
        }
        None
    }

    /// What `ask` finds in the values, if they have been kept.
    pub fn statistic(&self, store: &mut Store<'m>, ask: impl FnOnce(&mut dyn Values) -> Option<f64>) -> Option<f64> {
        let Self::Values(_, bag) = self else { return None };
        ask(&mut bag.contents(store))
    }

    #[inline]
    pub fn fit(&self, store: &mut Store<'m>, selector: &mut Selector<Memory>, population: bool) -> Fit {
        match self {
            Self::Moments(moments) => moments.fit(population),
            Self::Values(method, bag) => *method.fit(&mut bag.contents(store), selector).get(population),
        }
    }
}
