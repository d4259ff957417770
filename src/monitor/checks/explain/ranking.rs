//! Divides a change among the values of each column, and picks those in which it is concentrated.

use super::tally::{Sums, Tallies, Tally};

const MAX_CAUSES: usize = 10;
/// A value stands out if it has this much of the change that an even spread would leave to the other values.
const STANDING_OUT: f64 = 0.25;
/// Shares that differ by less are equal but for rounding.
const ROUNDING: f64 = 1e-9;

/// How rows make up a metric.
#[derive(Clone, Copy)]
pub enum Measure {
    Total,
    Mean,
    Quantile(f64),
    Min,
    Max,
}

pub struct Cause {
    pub column: String,
    pub value: Option<String>,
    pub expected: Option<f64>,
    pub actual: Option<f64>,
    pub share: f64,
    pub stands_out: bool,
}

struct Candidate<'a> {
    column: &'a str,
    value: &'a Option<String>,
    tally: &'a Tally,
    share: f64,
    /// Its share if the change were spread evenly.
    even_share: f64,
    concentration: f64,
}

impl Measure {
    /// The metric over a tally's rows in a usual period, and in the incident's.
    pub fn before_and_during(self, tally: &Tally, tallies: &Tallies) -> [Option<f64>; 2] {
        [self.of(&tally.usual, tallies.usual_periods()), self.of(&tally.incident, 1)]
    }

    fn of(self, sums: &Sums, periods: u32) -> Option<f64> {
        match self {
            Self::Total => Some(sums.x / f64::from(periods)),
            Self::Mean => (sums.rows > 0.0).then(|| sums.x / sums.rows),
            Self::Quantile(fraction) => quantile(sums.sample.clone(), fraction),
            Self::Min => sums.min,
            Self::Max => sums.max,
        }
    }

    /// A value's part of the change, and the share of it that an even spread would give the value.
    /// The parts of a column's values add up to the whole change.
    fn part(self, tally: &Tally, tallies: &Tallies) -> (f64, f64) {
        let whole = &tallies.whole;
        // Rows that have all gone have no mean to compare.
        if matches!(self, Self::Total) || whole.incident.rows == 0.0 {
            let change = tally.incident.effect - tally.usual.effect / f64::from(tallies.usual_periods());
            let even_share = if whole.usual.absolute_effect > 0.0 {
                tally.usual.absolute_effect / whole.usual.absolute_effect
            } else {
                ratio(tally.usual.rows, whole.usual.rows)
            };
            return (change, even_share);
        }
        // Measured from the usual mean, more rows of an ordinary value change nothing.
        let usual_mean = ratio(whole.usual.effect, whole.usual.rows);
        let pull = |sums: &Sums, all: &Sums| ratio(sums.effect - usual_mean * sums.rows, all.rows);
        let change = pull(&tally.incident, &whole.incident) - pull(&tally.usual, &whole.usual);
        (change, ratio(tally.usual.rows, whole.usual.rows))
    }
}

/// The values that have at least their even share of the change, with the largest share first.
pub fn causes(tallies: &Tallies, measure: Measure) -> Vec<Cause> {
    let mut candidates = candidates(tallies, measure);
    candidates.sort_by(|a, b| b.concentration.total_cmp(&a.concentration));
    // A value of another column with a larger share has it only because it takes in more rows.
    if let Some(best_column) = candidates.first().map(|best| best.column) {
        let own = candidates.iter().filter(|candidate| candidate.column == best_column);
        let largest = own.map(|candidate| candidate.share).fold(0.0, f64::max);
        candidates.retain(|candidate| candidate.share <= largest);
    }
    candidates.truncate(MAX_CAUSES);
    candidates.sort_by(|a, b| b.share.total_cmp(&a.share));
    let cause = |Candidate { column, value, tally, share, even_share, .. }| {
        let [expected, actual] = measure.before_and_during(tally, tallies);
        let stands_out = share - even_share > STANDING_OUT * (1.0 - even_share);
        Cause { column: column.into(), value: value.clone(), expected, actual, share, stands_out }
    };
    candidates.into_iter().map(cause).collect()
}

fn candidates(tallies: &Tallies, measure: Measure) -> Vec<Candidate<'_>> {
    let (whole_change, _) = measure.part(&tallies.whole, tallies);
    let rows = |tally: &Tally| tally.incident.rows + tally.usual.rows / f64::from(tallies.usual_periods());
    let mut candidates = Vec::new();
    for column in tallies.telling_columns() {
        for (value, tally) in column.values() {
            let (change, even_share) = measure.part(tally, tallies);
            let share = change / whole_change;
            // A value that changes by more than the whole leaves the excess to be explained.
            let explained = if share > 1.0 { share.recip() } else { share };
            // This is, but for a constant, the correlation between having the value and having changed.
            let size = rows(tally) / rows(&tallies.whole);
            let concentration = (explained - even_share) / (size * (1.0 - size)).sqrt();
            if explained > ROUNDING && explained > even_share - ROUNDING && concentration.is_finite() {
                let share = share.min(1.0);
                candidates.push(Candidate { column: &column.name, value, tally, share, even_share, concentration });
            }
        }
    }
    candidates
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// Interpolates as `percentile_cont` does.
fn quantile(mut sample: Vec<f64>, fraction: f64) -> Option<f64> {
    let position = fraction * sample.len().checked_sub(1)? as f64;
    sample.sort_unstable_by(f64::total_cmp);
    let [below, above] = [position.floor(), position.ceil()].map(|rank| sample[rank as usize]);
    Some(if below == above { below } else { below + position.fract() * (above - below) })
}
