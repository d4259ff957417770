//! One sequence of values, to be fitted as a whole and then scored in order.

use super::tape::{Readers, Tape, TapeReader};
use crate::pg::memory::Memory;
use crate::stats::{Fit, Method, Moments, Selector, Value, Values};

/// Holds its values within a budget, and spills the rest.
pub struct Sequence<'m> {
    method: Method,
    moments: Moments,
    stored: Stored<'m>,
    selector: Selector<Memory<'m>>,
}

struct Stored<'m> {
    tape: Tape<'m>,
    reader: TapeReader<'m>,
    finite: u64,
}

impl<'m> Sequence<'m> {
    pub fn new(memory: Memory<'m>, method: Method, budget_bytes: usize) -> Self {
        let budget = budget_bytes / 2;
        let tape = Tape::new(memory, budget, Readers::ThisProcess);
        let stored = Stored { tape, reader: TapeReader::new(memory), finite: 0 };
        Self { method, moments: Moments::default(), stored, selector: Selector::new(memory, budget) }
    }

    pub fn clear(&mut self) {
        self.moments = Moments::default();
        self.stored.tape.clear();
        self.stored.reader.rewind();
        self.stored.finite = 0;
    }

    #[inline]
    pub fn push(&mut self, x: Value) {
        self.stored.tape.push(x);
        self.stored.finite += u64::from(x.is_finite());
        if self.method == Method::Standard {
            self.moments.push(x);
        }
    }

    /// Fits the values. Call it after the last `push` and before the first `next`.
    pub fn fit(&mut self) -> Fitted {
        match self.method {
            Method::Standard => Fitted { sample: self.moments.fit(false), population: self.moments.fit(true) },
            Method::Modified => {
                let fit = self.selector.fit(&mut self.stored);
                Fitted { sample: fit, population: fit }
            }
        }
    }

    /// The values again, in the order in which they were pushed.
    #[inline]
    pub fn next(&mut self) -> Value {
        self.stored.reader.read(&self.stored.tape)
    }
}

/// A sequence's fit for each value of the `population` option, which can change from row to row.
#[derive(Default)]
pub struct Fitted {
    sample: Fit,
    population: Fit,
}

impl Fitted {
    #[inline]
    pub fn get(&self, population: bool) -> &Fit {
        if population { &self.population } else { &self.sample }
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
