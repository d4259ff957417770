//! Median and MAD of a set that changes a few values at a time.

use super::Host;
use super::exact_sum::ExactSum;
use super::fit::Fit;
use super::median::{Median, larger};
use super::rank_tree::RankTree;
use super::scale::Scaled;
use super::value::Value;

const LOW: usize = 0;
const MIDDLE: usize = 1;
const HIGH: usize = 2;

/// Answers in logarithmic time, and in constant time when the answer has barely moved.
pub struct SlidingMedian<H: Host> {
    host: H,
    tree: RankTree<H>,
    /// Where the half of the values nearest to the median began last time.
    nearest_start: usize,
    /// The sum of all distances from the median, which is the spread when the MAD is 0. It is kept
    /// up only while it is being asked for.
    total_deviation: Option<ExactSum>,
    changes_since_asked: usize,
}

impl<H: Host> SlidingMedian<H> {
    pub fn new(host: H) -> Self {
        Self { host, tree: RankTree::new(host), nearest_start: 0, total_deviation: None, changes_since_asked: 0 }
    }

    pub fn clear(&mut self) {
        self.tree.clear();
        (self.nearest_start, self.total_deviation) = (0, None);
    }

    /// Takes in `x` unless it is NULL, NaN or infinite.
    #[inline]
    pub fn insert(&mut self, x: Value) {
        if x.is_finite() {
            self.track_deviation(x, 1.0);
            self.tree.insert(x);
        }
    }

    /// Undoes [`insert`](Self::insert), and says whether `x` had been inserted.
    #[inline]
    pub fn remove(&mut self, x: Value) -> bool {
        if !x.is_finite() {
            return true;
        }
        let found = self.tree.remove(x);
        if found {
            self.track_deviation(x, -1.0);
        }
        found
    }

    /// Removes `old`, which was inserted, and inserts `new`. It is quicker than the two steps.
    #[inline]
    pub fn replace(&mut self, old: Value, new: Value) {
        let is_plain = new.is_finite() && old.is_finite() && self.total_deviation.is_none();
        if !(old == new || (is_plain && self.tree.try_replace(old, new))) {
            self.remove(old);
            self.insert(new);
        }
    }

    pub fn median(&mut self) -> Option<Median> {
        Ranked::all(&mut self.tree).median()
    }

    pub fn mad(&mut self) -> Option<f64> {
        let mut ranked = Ranked::all(&mut self.tree);
        ranked.median().map(|median| ranked.mad(&median, &mut self.nearest_start).get())
    }

    #[inline(always)]
    pub fn fit(&mut self) -> Fit {
        self.fit_skipping::<false>(Value::NULL)
    }

    /// The fit of all values but `left_out`, which was inserted. It is cheaper than removing it and putting it back.
    #[inline(always)]
    pub fn fit_without(&mut self, left_out: Value) -> Fit {
        if left_out.is_finite() { self.fit_skipping::<true>(left_out) } else { self.fit() }
    }

    #[inline(always)]
    fn fit_skipping<const SKIPS: bool>(&mut self, left_out: Value) -> Fit {
        let mut ranked = Ranked::<H, SKIPS>::new(&mut self.tree, left_out);
        let Some(median) = ranked.median() else { return Fit::default() };
        let (count, mad) = (ranked.len as u64, ranked.mad(&median, &mut self.nearest_start));
        median.fit(count, mad, || self.total_deviation(median.lower, left_out))
    }

    /// `center` is the median without `left_out`. The MAD is 0, so it is a median with it, too.
    fn total_deviation(&mut self, center: Value, left_out: Value) -> Scaled {
        self.changes_since_asked = 0;
        let sum = self.total_deviation.get_or_insert_with(|| {
            let mut sum = ExactSum::new();
            for run in self.tree.runs() {
                run.iter().for_each(|&x| sum.add_distance(x, center, 1.0));
                self.host.allow_cancel();
            }
            sum
        });
        if !left_out.is_finite() {
            return sum.total();
        }
        sum.add_distance(left_out, center, -1.0);
        let total = sum.total();
        sum.add_distance(left_out, center, 1.0);
        total
    }

    /// A value adds to the total its distance from the middle values of the others, wherever that moves the median.
    #[inline]
    fn track_deviation(&mut self, x: Value, sign: f64) {
        let Some(sum) = &mut self.total_deviation else { return };
        self.changes_since_asked += 1;
        if self.changes_since_asked > self.tree.len() {
            self.total_deviation = None;
        } else if let Some(median) = Ranked::all(&mut self.tree).median() {
            sum.add_distance(x, median.nearest(x), sign);
        }
    }
}

/// The values of a tree in order, less `left_out` if it `SKIPS`.
struct Ranked<'a, H: Host, const SKIPS: bool> {
    tree: &'a mut RankTree<H>,
    len: usize,
    left_out: Value,
}

impl<'a, H: Host> Ranked<'a, H, false> {
    #[inline]
    fn all(tree: &'a mut RankTree<H>) -> Self {
        Self::new(tree, Value::NULL)
    }
}

impl<'a, H: Host, const SKIPS: bool> Ranked<'a, H, SKIPS> {
    #[inline]
    fn new(tree: &'a mut RankTree<H>, left_out: Value) -> Self {
        Self { len: tree.len() - usize::from(SKIPS), tree, left_out }
    }

    #[inline(always)]
    fn get<const FINGER: usize>(&mut self, rank: usize) -> Value {
        let value = self.tree.get::<FINGER>(rank);
        if SKIPS { self.tree.get::<FINGER>(rank + usize::from(!value.below(self.left_out))) } else { value }
    }

    #[inline(always)]
    fn median(&mut self) -> Option<Median> {
        if self.len == 0 {
            return None;
        }
        let [lower, upper] = Median::ranks(self.len as u64);
        Some(Median { lower: self.get::<MIDDLE>(lower as usize), upper: self.get::<MIDDLE>(upper as usize) })
    }

    /// The half of the values nearest to the median is one run in sorted order, and its ends give the MAD.
    #[inline(always)]
    fn mad(&mut self, median: &Median, start: &mut usize) -> Scaled {
        let (run, last_start) = (self.len.div_ceil(2), self.len / 2);
        *start = partition_near(
            *start,
            last_start,
            #[inline(always)]
            |start| median.lower.minus(self.get::<LOW>(start)) > self.get::<HIGH>(start + run).minus(median.upper),
        );
        let start = *start;
        let farthest = larger(median.excess(self.get::<LOW>(start)), median.excess(self.get::<HIGH>(start + run - 1)));
        if self.len % 2 == 1 {
            return median.mad([farthest; 2]);
        }
        let before = if start > 0 { median.excess(self.get::<LOW>(start - 1)) } else { f64::INFINITY };
        let after = if start < last_start { median.excess(self.get::<HIGH>(start + run)) } else { f64::INFINITY };
        median.mad([farthest, -larger(-before, -after)])
    }
}

/// The first index in `0..=end` at which `holds` turns false, searching outward from `guess`.
#[inline(always)]
fn partition_near(guess: usize, end: usize, mut holds: impl FnMut(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, end);
    let (mut probe, mut step) = (guess.min(end.saturating_sub(1)), 1usize);
    while low < high {
        if holds(probe) {
            (low, probe) = (probe + 1, probe.saturating_add(step));
        } else {
            (high, probe) = (probe, probe.wrapping_sub(step));
        }
        step = step.saturating_mul(2);
        if probe < low || probe >= high {
            probe = low + (high - low) / 2;
        }
    }
    low
}
