//! Buffers that all users of a memory context share, so that many aggregates need no more memory than one.

use std::cell::RefCell;

use super::bag::Store;
use super::tape::Readers;
use crate::pg::budget::FitBudget;
use crate::pg::memory::{Memory, PerContext};
use crate::stats::Selector;

struct SharedStore;

impl PerContext for SharedStore {
    type In<'m> = Store<'m>;
}

struct SharedSelector;

impl PerContext for SharedSelector {
    type In<'m> = Selector<Memory<'m>>;
}

/// For the groups and aggregates of one plan node.
pub fn store(memory: Memory<'_>, readers: Readers) -> &RefCell<Store<'_>> {
    // SAFETY: a store only ever allocates from its own memory.
    unsafe { memory.shared::<SharedStore>(|memory| Store::new(memory, FitBudget::whole().values, readers)) }
}

/// For the aggregates of one query, which finish one at a time.
pub fn selector(memory: Memory<'_>) -> &RefCell<Selector<Memory<'_>>> {
    // SAFETY: a selector only ever allocates from its own memory.
    unsafe { memory.shared::<SharedSelector>(|memory| Selector::new(memory, FitBudget::whole().selection)) }
}
