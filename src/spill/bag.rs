//! The values of many groups, kept for their medians within one memory budget.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::shared_files::SharedName;
use super::tape::{BLOCK_WORDS, Readers, Tape, TapeHandle};
use crate::pg::guard;
use crate::pg::memory::{Buffer, Memory};
use crate::stats::{Value, Values};

/// Fewer values than this are not worth a read of their own, so they stay in memory whatever the budget.
const MIN_CHUNK: usize = 32;
const MAX_CHUNK: usize = BLOCK_WORDS / 2;
/// A bag larger than this goes to another process by file rather than by message.
const MAX_PACKED: usize = MAX_CHUNK;
/// The most values that a bag holds, in bytes, once the budget is spent.
pub const BYTES_OUTSIDE_BUDGET: usize = MIN_CHUNK * size_of::<Value>();

/// The budget and the tape that a set of bags share.
pub struct Store<'m> {
    memory: Memory<'m>,
    /// In values. Buffers only grow while this lasts.
    allowance: usize,
    tape: Tape<'m>,
    /// Tapes of other processes.
    foreign_tapes: Buffer<'m, Tape<'m>>,
    block: Buffer<'m, u64>,
}

impl<'m> Store<'m> {
    pub fn new(memory: Memory<'m>, budget_bytes: usize, readers: Readers) -> Self {
        Self {
            memory,
            allowance: budget_bytes / size_of::<Value>(),
            tape: Tape::new(memory, budget_bytes.min(BLOCK_WORDS * 8), readers),
            foreign_tapes: Buffer::new_in(memory),
            block: Buffer::new_in(memory),
        }
    }

    /// Forgets what was spilled. Every bag must have been cleared.
    pub fn clear(&mut self) {
        self.tape.clear();
    }

    /// The index of a tape that another process shared. It may have grown since it was last seen.
    fn foreign_tape(&mut self, handle: TapeHandle) -> usize {
        let index = self.foreign_tapes.iter().position(|tape| tape.is_named(handle.name)).unwrap_or_else(|| {
            self.foreign_tapes.push(Tape::open(self.memory, handle));
            self.foreign_tapes.len() - 1
        });
        self.foreign_tapes[index].catch_up(handle);
        index
    }
}

/// A chunk on a tape: the link to the chunk before it, then its values. All zeros ends the chain.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Link {
    position: u64,
    values: u64,
}

/// A bag on its way to another process; its unspilled values follow.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Packed {
    spilled: u64,
    tape: TapeHandle,
    last: Link,
}

/// The finite values of one group, in no order. Its memory does not grow with what it has spilled.
pub struct Bag<'m> {
    values: Buffer<'m, Value>,
    spilled: u64,
    last: Link,
    /// Chains on the tapes of other processes.
    adopted: Buffer<'m, (usize, Link)>,
}

impl<'m> Bag<'m> {
    pub fn new(store: &Store<'m>) -> Self {
        let (values, adopted) = (Buffer::new_in(store.memory), Buffer::new_in(store.memory));
        Self { values, spilled: 0, last: Link::default(), adopted }
    }

    #[inline]
    pub fn push(&mut self, store: &mut Store, x: Value) {
        if x.is_finite() {
            if self.values.len() == self.values.capacity() {
                self.make_room(store);
            }
            self.values.push(x);
        }
    }

    /// Empties the bag, keeping its buffer.
    pub fn clear(&mut self) {
        self.values.clear();
        self.adopted.clear();
        (self.spilled, self.last) = (0, Link::default());
    }

    /// Appends to `packed` what [`merge_packed`](Self::merge_packed) needs in another process.
    pub fn pack(&mut self, store: &mut Store, packed: &mut Buffer<u64>) {
        assert!(self.adopted.is_empty(), "a merged bag is not passed on");
        if self.values.len() > MAX_PACKED {
            self.spill(store);
        }
        let tape = if self.spilled > 0 { store.tape.share() } else { TapeHandle::default() };
        packed.extend_from_slice(cast_slice(&[Packed { spilled: self.spilled, tape, last: self.last }]));
        packed.extend_from_slice(cast_slice(&self.values));
    }

    /// Takes in a packed bag. Spilled values stay in their file, whose name is returned.
    pub fn merge_packed(&mut self, store: &mut Store, packed: &[u64]) -> Option<SharedName> {
        let (header, values) = packed.split_at(size_of::<Packed>() / 8);
        let Packed { spilled, tape, last } = cast_slice(header)[0];
        cast_slice(values).iter().for_each(|&x| self.push(store, x));
        (spilled > 0).then(|| {
            self.spilled += spilled;
            self.adopted.push((store.foreign_tape(tape), last));
            tape.name
        })
    }

    pub fn contents<'a>(&'a self, store: &'a mut Store<'m>) -> Contents<'a, 'm> {
        Contents { bag: self, store }
    }

    #[cold]
    fn make_room(&mut self, store: &mut Store) {
        let growth = self.values.len().max(4);
        if self.values.len() >= MIN_CHUNK && growth > store.allowance {
            self.spill(store);
        } else {
            store.allowance = store.allowance.saturating_sub(growth);
            self.values.reserve_exact(growth);
        }
    }

    fn spill(&mut self, store: &mut Store) {
        for chunk in self.values.chunks(MAX_CHUNK) {
            let link = Link { position: store.tape.len(), values: chunk.len() as u64 };
            store.tape.push(std::mem::replace(&mut self.last, link));
            store.tape.extend(cast_slice(chunk));
        }
        self.spilled += self.values.len() as u64;
        self.values.clear();
    }
}

/// A bag together with the store that holds its spilled part.
pub struct Contents<'a, 'm> {
    bag: &'a Bag<'m>,
    store: &'a mut Store<'m>,
}

impl Values for Contents<'_, '_> {
    fn count(&self) -> u64 {
        self.bag.spilled + self.bag.values.len() as u64
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&[Value])) {
        for run in self.bag.values.chunks(MAX_CHUNK) {
            guard::allow_cancel();
            visit(run);
        }
        let Store { tape, foreign_tapes, block, .. } = self.store;
        let adopted = self.bag.adopted.iter().map(|&(index, last)| (&foreign_tapes[index], last));
        for (tape, mut link) in adopted.chain([(&*tape, self.bag.last)]) {
            while link.values > 0 {
                // A link is as large as a value.
                let words = (1 + link.values as usize) * 2;
                if block.len() < words {
                    block.resize(words, 0);
                }
                tape.read_at(link.position, &mut block[..words]);
                let (header, values) = block[..words].split_at(2);
                visit(cast_slice(values));
                link = cast_slice(header)[0];
            }
        }
    }
}
