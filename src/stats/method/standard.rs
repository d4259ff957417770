//! `zscore`: standard deviations from the mean.

use super::{Basis, Definition, Fitted};
use crate::stats::{Moments, Rules, Values};

pub const DEFINITION: Definition = Definition { name: "zscore", label: "z", basis: Basis::Moments, rows_to_pass };

pub fn fit(values: &mut dyn Values) -> Fitted {
    let mut moments = Moments::default();
    values.scan(&mut |run| run.iter().for_each(|&x| moments.push(x)));
    moments.into()
}

/// Among `n` values no score passes `(n - 1) / sqrt(n)`, or `sqrt(n - 1)` for a population (Samuelson, 1968).
fn rows_to_pass(limit: f64, rules: &Rules) -> f64 {
    let at_limit = if rules.population { limit * limit + 1.0 } else { ((limit + limit.hypot(2.0)) / 2.0).powi(2) };
    at_limit.floor() + 1.0
}
