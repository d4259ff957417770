//! One sequence of values, to be fitted as a whole and then scored in order.

use super::tape::{Readers, Tape, TapeReader};
use crate::pg::budget::FitBudget;
use crate::pg::memory::Memory;
use crate::stats::{Fitted, Method, Selector, Value, Values};

/// Holds its values within a budget, and spills the rest.
pub struct Sequence<'m> {
    stored: Stored<'m>,
    selector: Selector<Memory<'m>>,
}

struct Stored<'m> {
    tape: Tape<'m>,
    reader: TapeReader<'m>,
    finite: u64,
}

impl<'m> Sequence<'m> {
    pub fn new(memory: Memory<'m>, budget: FitBudget) -> Self {
        let tape = Tape::new(memory, budget.values, Readers::ThisProcess);
        let stored = Stored { tape, reader: TapeReader::new(memory), finite: 0 };
        Self { stored, selector: Selector::new(memory, budget.selection) }
    }

    pub fn clear(&mut self) {
        self.stored.tape.clear();
        self.stored.reader.rewind();
        self.stored.finite = 0;
    }

    #[inline]
    pub fn push(&mut self, x: Value) {
        self.stored.tape.push(x);
        self.stored.finite += u64::from(x.is_finite());
    }

    /// Call it after the last `push` and before the first `next`.
    pub fn fit(&mut self, method: Method) -> Fitted {
        method.fit(&mut self.stored, &mut self.selector)
    }

    /// The values again, in the order in which they were pushed.
    #[inline]
    pub fn next(&mut self) -> Value {
        self.stored.reader.read(&self.stored.tape)
    }
}

impl Values for Stored<'_> {
    fn count(&self) -> u64 {
        self.finite
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&[Value])) {
        self.reader.scan_values(&self.tape, visit);
    }
}
