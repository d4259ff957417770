//! Exact median and MAD of unsorted values, in bounded memory.

use allocator_api2::vec::Vec;

use super::Host;
use super::exact_sum::ExactSum;
use super::fit::Fit;
use super::median::Median;
use super::scale::Scaled;
use super::value::Value;

/// Enough for a sample to narrow the search on every pass.
const MIN_CAPACITY: usize = 2048;
/// Selecting in memory cannot be cancelled, and this much takes milliseconds.
const MAX_CAPACITY: usize = 1 << 20;
/// The first pass only samples, and a larger sample would cost more than it saves.
const FIRST_SAMPLE: u64 = 16_384;

/// Values that can be read any number of times.
pub trait Values {
    /// How many of the values are finite.
    fn count(&self) -> u64;

    /// Passes every value to `visit`, in runs. Those that are not finite may be among them.
    fn scan(&mut self, visit: &mut dyn FnMut(&[Value]));
}

/// Finds order statistics with one reusable buffer.
///
/// When the values do not fit, a sample brackets the wanted rank, and the next pass counts what lies
/// below the bracket and keeps what lies inside it. Sampling affects the number of passes, never the result.
pub struct Selector<H: Host> {
    kept: Vec<Value, H>,
    capacity: usize,
}

/// The search has narrowed to `low..=high`, which holds about `expected` values.
#[derive(Clone, Copy)]
struct Bracket {
    low: Value,
    high: Value,
    expected: u64,
}

/// What one pass found. Values equal to an end are only counted, so that ties cannot stall the search.
#[derive(Default)]
struct Tally {
    below: u64,
    at_low: u64,
    inside: u64,
    at_high: u64,
}

const LOWEST: Value = Value { hi: f64::NEG_INFINITY, lo: 0.0 };
const HIGHEST: Value = Value { hi: f64::INFINITY, lo: 0.0 };

impl<H: Host> Selector<H> {
    pub fn new(host: H, bytes: usize) -> Self {
        Self { kept: Vec::new_in(host), capacity: (bytes / size_of::<Value>()).clamp(MIN_CAPACITY, MAX_CAPACITY) }
    }

    pub fn median(&mut self, values: &mut dyn Values) -> Option<Median> {
        let count = values.count();
        if count == 0 {
            return None;
        }
        let [lower, upper] = if count <= self.capacity as u64 {
            self.kept.clear();
            self.kept.reserve(count as usize);
            values.scan(&mut |run| self.kept.extend(run.iter().copied().filter(|x| x.is_finite())));
            self.select(Median::ranks(count))
        } else {
            self.search(values, |x| x)
        };
        Some(Median { lower, upper })
    }

    pub fn mad(&mut self, values: &mut dyn Values) -> Option<f64> {
        self.median_and_mad(values).map(|(_, mad)| mad.get())
    }

    pub fn fit(&mut self, values: &mut dyn Values) -> Fit {
        let Some((median, mad)) = self.median_and_mad(values) else { return Fit::default() };
        median.fit(values.count(), mad, || {
            let mut sum = ExactSum::new();
            values.scan(&mut |run| {
                run.iter().filter(|x| x.is_finite()).for_each(|&x| sum.add_distance(x, median.lower, 1.0));
            });
            sum.total()
        })
    }

    fn median_and_mad(&mut self, values: &mut dyn Values) -> Option<(Median, Scaled)> {
        let median = self.median(values)?;
        let excess = |x| Value::from(median.excess(x).min(f64::MAX));
        let middle = if values.count() <= self.capacity as u64 {
            self.kept.iter_mut().for_each(|x| *x = excess(*x));
            self.select(Median::ranks(values.count()))
        } else {
            self.search(values, excess)
        };
        Some((median, median.mad(middle.map(|excess| excess.hi))))
    }

    /// The kept values at two ranks, the second of which is not before the first.
    fn select(&mut self, [first, second]: [u64; 2]) -> [Value; 2] {
        let (before, &mut upper, _) = self.kept.select_nth_unstable_by(second as usize, Value::order);
        let lower =
            if first == second { upper } else { *before.select_nth_unstable_by(first as usize, Value::order).1 };
        [lower, upper]
    }

    /// The two middle values of `key`.
    fn search(&mut self, values: &mut dyn Values, key: impl Fn(Value) -> Value) -> [Value; 2] {
        let ranks = Median::ranks(values.count());
        let everything = Bracket { low: LOWEST, high: HIGHEST, expected: values.count() };
        let mut found = [None; 2];
        // `certain` is known to hold the wanted rank; `bracket` is the guess that the next pass tests.
        let (mut certain, mut bracket) = (everything, everything);
        loop {
            let tally = self.pass(values, &key, &bracket);
            let inside_start = tally.below + tally.at_low;
            let inside_end = inside_start + tally.inside;
            let kept_all = tally.inside == self.kept.len() as u64;
            for (rank, found) in ranks.into_iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
                if (tally.below..inside_start).contains(&rank) {
                    *found = Some(bracket.low);
                } else if (inside_end..inside_end + tally.at_high).contains(&rank) {
                    *found = Some(bracket.high);
                } else if kept_all && (inside_start..inside_end).contains(&rank) {
                    *found = Some(self.select([rank - inside_start; 2])[0]);
                }
            }
            let rank = match found {
                [Some(lower), Some(upper)] => return [lower, upper],
                [None, _] => ranks[0],
                [Some(lower), None] => {
                    certain = Bracket { low: lower, ..everything };
                    ranks[1]
                }
            };
            if rank < tally.below {
                certain = Bracket { high: bracket.low, expected: tally.below, ..certain };
                bracket = certain;
            } else if rank >= inside_end {
                certain = Bracket { low: bracket.high, expected: values.count() - inside_end, ..certain };
                bracket = certain;
            } else {
                certain = Bracket { expected: tally.inside, ..bracket };
                bracket = self.narrow(&certain, (rank - inside_start) as f64 / tally.inside as f64);
            }
        }
    }

    /// Counts the values around `bracket`, and keeps those inside it, or an even sample of them.
    fn pass(&mut self, values: &mut dyn Values, key: &impl Fn(Value) -> Value, bracket: &Bracket) -> Tally {
        let (low, high, capacity) = (bracket.low, bracket.high, self.capacity);
        let fits = bracket.expected <= capacity as u64;
        let mut sampler =
            Sampler::every(if fits { 1 } else { bracket.expected / FIRST_SAMPLE.min(capacity as u64 / 2) });
        let mut tally = Tally::default();
        let kept = &mut self.kept;
        kept.clear();
        values.scan(&mut |run| {
            let mut below = 0;
            for x in run.iter().filter(|x| x.is_finite()).map(|&x| key(x)) {
                let is_below = x.below(low);
                below += u64::from(is_below);
                if is_below | high.below(x) {
                    continue;
                }
                if x == low {
                    tally.at_low += 1;
                } else if x == high {
                    tally.at_high += 1;
                } else {
                    tally.inside += 1;
                    if sampler.takes_next() {
                        if kept.len() == capacity {
                            sampler.halve(kept);
                        }
                        kept.push(x);
                    }
                }
            }
            tally.below += below;
        });
        tally
    }

    /// The part of `outer` that, by the kept sample, almost surely holds the value at `quantile`.
    fn narrow(&mut self, outer: &Bracket, quantile: f64) -> Bracket {
        let size = self.kept.len() as f64;
        // At least four standard errors of a sample quantile.
        let margin = 2.0 * size.sqrt();
        let (first, last) = (quantile * size - margin, quantile * size + margin);
        let [low, high] = self.select([first.max(0.0) as u64, last.min(size - 1.0) as u64]);
        Bracket {
            low: if first < 0.0 && last < size { outer.low } else { low },
            high: if last >= size && first >= 0.0 { outer.high } else { high },
            expected: (outer.expected as f64 * (2.0 * margin / size).min(1.0)) as u64,
        }
    }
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
            self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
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
