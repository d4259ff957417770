//! The values at given ranks among unsorted ones, exactly and in bounded memory.
//!
//! When the values do not fit, a sample brackets each wanted rank, and the next pass counts what lies between the
//! brackets and keeps what lies inside them (Floyd and Rivest, 1975). Sampling affects the passes, never the result.

use allocator_api2::vec::Vec;

use super::Host;
use super::value::Value;

/// Enough for a sample to narrow the search on every pass.
const MIN_CAPACITY: usize = 2048;
/// Selecting in memory cannot be cancelled, and this much takes milliseconds.
const MAX_CAPACITY: usize = 1 << 20;
/// A pass that cannot keep all that it wants only samples, and a larger sample would cost more than it saves.
const SAMPLE_SIZE: usize = 16_384;
/// A bracket reaches this many standard errors to each side of a sample's quantile.
const BRACKET_ERRORS: f64 = 4.0;
/// Knuth's, for a linear congruential generator of 64 bits.
const LCG_MULTIPLIER: u64 = 6_364_136_223_846_793_005;

/// Values that can be read any number of times.
pub trait Values {
    /// How many of the values are finite.
    fn count(&self) -> u64;

    /// Passes every value to `visit`, in runs. Those that are not finite may be among them.
    fn scan(&mut self, visit: &mut dyn FnMut(&[Value]));
}

/// The one reusable buffer that selection needs.
pub struct Selector<H: Host> {
    kept: Vec<Value, H>,
    capacity: usize,
}

/// The finite values of a set, ready to be asked for by rank.
pub struct Selection<'a, H: Host> {
    selector: &'a mut Selector<H>,
    /// `None` if the selector holds them all.
    spilled: Option<&'a mut dyn Values>,
}

impl<H: Host> Selector<H> {
    pub fn new(host: H, bytes: usize) -> Self {
        Self { kept: Vec::new_in(host), capacity: (bytes / size_of::<Value>()).clamp(MIN_CAPACITY, MAX_CAPACITY) }
    }

    #[inline]
    pub fn load<'a>(&'a mut self, values: &'a mut dyn Values) -> Selection<'a, H> {
        if values.count() > self.capacity as u64 {
            return Selection { selector: self, spilled: Some(values) };
        }
        self.kept.clear();
        self.kept.reserve(values.count() as usize);
        values.scan(&mut |run| self.kept.extend(run.iter().copied().filter(|x| x.is_finite())));
        Selection { selector: self, spilled: None }
    }
}

impl<H: Host> Selection<'_, H> {
    /// The values that have the given numbers of others before them. The ranks must be in order, and below the count.
    #[inline]
    pub fn at_ranks<const N: usize>(&mut self, ranks: [u64; N]) -> [Value; N] {
        self.find(|x| x, ranks)
    }

    /// As [`at_ranks`](Self::at_ranks), among the finite results of `key`.
    #[inline]
    pub fn at_ranks_of<const N: usize>(mut self, key: impl Fn(Value) -> Value, ranks: [u64; N]) -> [Value; N] {
        if self.spilled.is_none() {
            self.selector.kept.iter_mut().for_each(|x| *x = key(*x));
        }
        self.find(key, ranks)
    }

    #[inline]
    fn find<const N: usize>(&mut self, key: impl Fn(Value) -> Value, ranks: [u64; N]) -> [Value; N] {
        let mut found = [Value::NULL; N];
        match &mut self.spilled {
            None => select(&mut self.selector.kept, 0, &ranks, &mut found),
            Some(values) => self.selector.search(*values, key, &ranks, &mut found),
        }
        found
    }
}

/// `values` are those from rank `first` on.
fn select(values: &mut [Value], first: u64, ranks: &[u64], found: &mut [Value]) {
    let Some(&middle) = ranks.get(ranks.len() / 2) else { return };
    let (before, &mut value, after) = values.select_nth_unstable_by((middle - first) as usize, Value::order);
    let start = ranks.partition_point(|&rank| rank < middle);
    let end = ranks.partition_point(|&rank| rank <= middle);
    found[start..end].fill(value);
    select(before, first, &ranks[..start], &mut found[..start]);
    select(after, middle + 1, &ranks[end..], &mut found[end..]);
}

const LOWEST: Value = Value { hi: f64::NEG_INFINITY, lo: 0.0 };
const HIGHEST: Value = Value { hi: f64::INFINITY, lo: 0.0 };

/// The values above the previous cell's end, and up to this one's.
#[derive(Clone, Copy)]
struct Cell {
    end: Value,
    is_wanted: bool,
    /// Values equal to the end are only counted, so that ties cannot stall the search.
    at_end: u64,
    inside: u64,
}

impl Cell {
    fn new(end: Value) -> Self {
        Self { end, is_wanted: false, at_end: 0, inside: 0 }
    }
}

/// A rank is known to lie from `outer[0]` to `outer[1]`, and most likely lies in `inner`, with about `expected` others.
#[derive(Clone, Copy)]
struct Bracket {
    outer: [Value; 2],
    inner: [Value; 2],
    expected: u64,
}

impl<H: Host> Selector<H> {
    /// `found` starts as NULLs.
    fn search(&mut self, values: &mut dyn Values, key: impl Fn(Value) -> Value, ranks: &[u64], found: &mut [Value]) {
        let everything = [LOWEST, HIGHEST];
        let mut brackets = vec![Bracket { outer: everything, inner: everything, expected: values.count() }];
        while !brackets.is_empty() {
            let mut cells = cells_of(&brackets);
            let kept_all = self.pass(values, &key, &mut cells, expected_in(&mut brackets));
            brackets.clear();
            let mut first = 0;
            let mut start = LOWEST;
            let mut first_kept = 0;
            for cell in cells {
                let [from, at_end, to] = [first, first + cell.inside, first + cell.inside + cell.at_end]
                    .map(|bound| ranks.partition_point(|&rank| rank < bound));
                found[at_end..to].fill(cell.end);
                let outer = [start, cell.end];
                let kept = self.take_up_to(&mut first_kept, cell);
                let (ranks, found) = (&ranks[from..at_end], &mut found[from..at_end]);
                if cell.is_wanted && kept_all {
                    select(kept, first, ranks, found);
                }
                for (&rank, _) in ranks.iter().zip(found).filter(|(_, found)| found.is_null()) {
                    brackets.push(narrow(outer, kept, rank - first, cell.inside));
                }
                first += cell.inside + cell.at_end;
                start = cell.end;
            }
        }
    }

    /// Counts the values in each cell, and keeps those inside the wanted ones, or a sample. Says whether it kept all.
    fn pass(
        &mut self,
        values: &mut dyn Values,
        key: &impl Fn(Value) -> Value,
        cells: &mut [Cell],
        expected: u64,
    ) -> bool {
        let capacity = self.capacity;
        let stride = if expected <= capacity as u64 { 1 } else { expected / SAMPLE_SIZE.min(capacity / 2) as u64 };
        let mut sampler = Sampler::every(stride);
        let ends: std::vec::Vec<f64> = cells[..cells.len() - 1].iter().map(|cell| cell.end.hi).collect();
        let kept = &mut self.kept;
        kept.clear();
        values.scan(&mut |run| {
            for x in run.iter().filter(|x| x.is_finite()).map(|&x| key(x)) {
                // There are few cells, and counting has no branch to mispredict.
                let mut index = ends.iter().map(|&end| usize::from(end < x.hi)).sum::<usize>();
                if cells[index].end.hi == x.hi {
                    index += cells[index..].iter().take_while(|cell| cell.end.below(x)).count();
                    if cells[index].end == x {
                        cells[index].at_end += 1;
                        continue;
                    }
                }
                cells[index].inside += 1;
                if cells[index].is_wanted && sampler.takes_next() {
                    if kept.len() == capacity {
                        sampler.halve(kept);
                    }
                    kept.push(x);
                }
            }
        });
        sampler.stride == 1
    }

    /// Moves the kept values of a cell to `first`, which is past those of the cells before it, and returns them.
    fn take_up_to(&mut self, first: &mut usize, cell: Cell) -> &mut [Value] {
        let start = *first;
        for index in (start..self.kept.len()).filter(|_| cell.is_wanted) {
            if self.kept[index].below(cell.end) {
                self.kept.swap(index, *first);
                *first += 1;
            }
        }
        &mut self.kept[start..*first]
    }
}

fn cells_of(brackets: &[Bracket]) -> std::vec::Vec<Cell> {
    // An outer end is needed only to keep what is known if the inner guess turns out wrong.
    let ends = brackets.iter().flat_map(|bracket| bracket.outer.into_iter().chain(bracket.inner));
    let mut cells: std::vec::Vec<_> = ends.filter(|end| end.is_finite()).chain([HIGHEST]).map(Cell::new).collect();
    cells.sort_by(|a, b| a.end.order(&b.end));
    cells.dedup_by_key(|cell| cell.end);
    for cell in &mut cells {
        cell.is_wanted =
            brackets.iter().any(|&Bracket { inner: [low, high], .. }| low.below(cell.end) && !high.below(cell.end));
    }
    cells
}

/// Brackets that overlap, as those of neighbouring ranks do, count as one.
fn expected_in(brackets: &mut std::vec::Vec<Bracket>) -> u64 {
    brackets.dedup_by(|later, earlier| later.inner[0].below(earlier.inner[1]));
    brackets.iter().map(|bracket| bracket.expected).sum()
}

/// The part of `outer` that, by a sample of its `count` values, almost surely holds the one at `rank`.
fn narrow(outer: [Value; 2], sample: &mut [Value], rank: u64, count: u64) -> Bracket {
    if sample.is_empty() {
        return Bracket { outer, inner: outer, expected: count };
    }
    let size = sample.len() as f64;
    let quantile = rank as f64 / count as f64;
    let margin = BRACKET_ERRORS * (size * quantile * (1.0 - quantile) + 1.0).sqrt();
    let (first, last) = (quantile * size - margin, quantile * size + margin);
    let mut ends = [Value::NULL; 2];
    select(sample, 0, &[first.max(0.0) as u64, last.min(size - 1.0) as u64], &mut ends);
    // A sample too small for its margin still splits the range, so every pass makes progress.
    let low = if first < 0.0 && last < size { outer[0] } else { ends[0] };
    let high = if last >= size && first >= 0.0 { outer[1] } else { ends[1] };
    Bracket { outer, inner: [low, high], expected: (count as f64 * (2.0 * margin / size).min(1.0)) as u64 }
}

/// Takes one value in `stride` on average, at uneven gaps so that periodic data cannot fool it.
struct Sampler {
    stride: u64,
    skip: u64,
    state: u64,
}

impl Sampler {
    fn every(stride: u64) -> Self {
        Self { stride, skip: 0, state: 1 }
    }

    #[inline]
    fn takes_next(&mut self) -> bool {
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        if self.stride > 1 {
            self.state = self.state.wrapping_mul(LCG_MULTIPLIER).wrapping_add(1);
            self.skip = (self.state >> 24) % (2 * self.stride - 1);
        }
        true
    }

    fn halve<H: Host>(&mut self, sample: &mut Vec<Value, H>) {
        let mut keep = false;
        sample.retain(|_| {
            keep = !keep;
            keep
        });
        self.stride *= 2;
    }
}
