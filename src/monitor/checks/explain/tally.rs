//! Sums for each value of each column, in bounded memory. Nothing here knows of PostgreSQL.

use std::collections::BTreeMap;

/// A column with more values than this, or with a longer one in characters, does not hold categories.
const MAX_VALUES: usize = 250;
pub const MAX_VALUE_LENGTH: usize = 100;
/// Over all columns, so that a very wide table lowers the limit of each.
const MAX_TALLIES: usize = 50_000;
/// The numbers kept for quantiles, over all values. Past that, the largest samples are halved.
const MAX_SAMPLED: usize = 1 << 20;
/// It takes this many usual periods to see that a column's values do not come back.
const PERIODS_TO_SEE_TURNOVER: u32 = 3;
/// The bit of the incident's period, which is number 0.
const INCIDENT: u32 = 1;

#[derive(Clone, Copy)]
pub struct Observation {
    /// The number that the metric takes from a row.
    pub x: f64,
    /// What that adds to the change.
    pub effect: f64,
}

/// Sums over some rows.
#[derive(Default)]
pub struct Sums {
    pub rows: f64,
    pub x: f64,
    pub effect: f64,
    pub absolute_effect: f64,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// A uniform sample of `x` in random order, so that its first part is one too.
    pub sample: Vec<f64>,
}

/// The rows with one value, or all rows.
#[derive(Default)]
pub struct Tally {
    pub usual: Sums,
    pub incident: Sums,
    /// A bit for each period that has any.
    periods: u32,
}

pub struct ColumnTallies {
    pub name: String,
    /// `None` once the column has proved not to hold categories.
    values: Option<BTreeMap<Option<String>, Tally>>,
}

pub struct Tallies {
    pub whole: Tally,
    columns: Vec<ColumnTallies>,
    values_per_column: usize,
    sampler: Sampler,
}

struct Sampler {
    /// The most that one sample may hold.
    size: usize,
    kept: usize,
    state: u64,
}

impl Sampler {
    /// Reservoir sampling. `seen` counts the numbers that the sample was offered, this one included.
    fn offer(&mut self, sample: &mut Vec<f64>, seen: f64, x: f64) {
        if self.size == 0 {
            return;
        }
        // Knuth's linear congruential generator. A fixed seed makes an explanation repeatable.
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let place = ((u128::from(self.state) * seen as u128) >> u64::BITS) as usize;
        if sample.len() < self.size {
            sample.push(x);
            let last = sample.len() - 1;
            sample.swap(place, last);
            self.kept += 1;
        } else if let Some(replaced) = sample.get_mut(place) {
            *replaced = x;
        }
    }
}

impl Tally {
    fn add(&mut self, period: usize, Observation { x, effect }: Observation) -> &mut Sums {
        self.periods |= 1 << period;
        let sums = if period == 0 { &mut self.incident } else { &mut self.usual };
        sums.rows += 1.0;
        sums.x += x;
        sums.effect += effect;
        sums.absolute_effect += effect.abs();
        sums.min = Some(sums.min.map_or(x, |min| min.min(x)));
        sums.max = Some(sums.max.map_or(x, |max| max.max(x)));
        sums
    }

    fn usual_periods(&self) -> u32 {
        (self.periods & !INCIDENT).count_ones()
    }
}

impl ColumnTallies {
    pub fn values(&self) -> impl Iterator<Item = (&Option<String>, &Tally)> {
        self.values.iter().flatten()
    }

    /// Whether the column says no more than when a row came, as a month or a batch number does, or a constant.
    fn only_tells_time(&self, whole: &Tally) -> bool {
        let mut seen = 0;
        let mut shares_a_period = false;
        let mut passing_rows = 0.0;
        for (_, tally) in self.values() {
            shares_a_period |= seen & tally.periods != 0;
            seen |= tally.periods;
            if tally.usual_periods() == 1 {
                passing_rows += tally.usual.rows;
            }
        }
        let turns_over =
            (seen & !INCIDENT).count_ones() >= PERIODS_TO_SEE_TURNOVER && passing_rows > whole.usual.rows / 2.0;
        !shares_a_period || turns_over
    }
}

impl Tallies {
    pub fn new(columns: Vec<String>, needs_samples: bool) -> Self {
        Self {
            whole: Tally::default(),
            values_per_column: MAX_VALUES.min(MAX_TALLIES / columns.len().max(1)),
            columns: columns.into_iter().map(|name| ColumnTallies { name, values: Some(BTreeMap::new()) }).collect(),
            sampler: Sampler { size: if needs_samples { MAX_SAMPLED } else { 0 }, kept: 0, state: 1 },
        }
    }

    /// Adds a row of a period, of which the incident's is 0. `value_of` gives its value in a column.
    pub fn add(&mut self, period: usize, observation: Option<Observation>, value_of: impl Fn(usize) -> Option<String>) {
        self.whole.periods |= 1 << period;
        let Some(observation) = observation else { return };
        self.whole.add(period, observation);
        for (index, column) in self.columns.iter_mut().enumerate() {
            let Some(values) = &mut column.values else { continue };
            let value = value_of(index);
            let is_long = value.as_ref().is_some_and(|value| value.chars().count() > MAX_VALUE_LENGTH);
            let sums = values.entry(value).or_default().add(period, observation);
            self.sampler.offer(&mut sums.sample, sums.rows, observation.x);
            if is_long || values.len() > self.values_per_column {
                column.values = None;
            }
        }
        while self.sampler.kept > MAX_SAMPLED {
            self.halve_samples();
        }
    }

    fn halve_samples(&mut self) {
        self.sampler.size /= 2;
        self.sampler.kept = 0;
        let tallies = self.columns.iter_mut().flat_map(|column| column.values.iter_mut().flatten());
        for sums in tallies.flat_map(|(_, tally)| [&mut tally.usual, &mut tally.incident]) {
            sums.sample.truncate(self.sampler.size);
            sums.sample.shrink_to_fit();
            self.sampler.kept += sums.sample.len();
        }
    }

    /// How many have rows. The others may have been purged, or lie before the source began.
    pub fn usual_periods(&self) -> u32 {
        self.whole.usual_periods()
    }

    /// The columns that can tell some of a period's rows from the others.
    pub fn telling_columns(&self) -> impl Iterator<Item = &ColumnTallies> {
        self.columns.iter().filter(|column| !column.only_tells_time(&self.whole))
    }
}
