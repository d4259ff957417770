//! Keeps names, addresses and secrets out of the check tables: only the values of a category are stored.

use std::collections::HashMap;

use crate::monitor::checks::subject::Measurement;
use crate::monitor::detect::MOST_VALUES_EVER;

/// The rows of each value of a column, over its points.
pub struct Census<'a> {
    points: &'a [Measurement],
    totals: HashMap<&'a str, u64>,
}

impl<'a> Census<'a> {
    pub fn of(points: &'a [Measurement]) -> Self {
        let mut totals = HashMap::new();
        for point in points {
            // The answers are plain by then, and the table is on Rust's own heap.
            if totals.len() > MOST_VALUES_EVER {
                break;
            }
            for (value, rows) in &point.counts {
                let total: &mut u64 = totals.entry(value.as_str()).or_default();
                *total = total.saturating_add(*rows);
            }
        }
        Self { points, totals }
    }

    /// Whether it has had too many to follow. A point with a number of values and no counts shows that it did before.
    pub fn has_too_many(&self) -> bool {
        let was_erased =
            |point: &Measurement| point.counts.is_empty() && point.value.is_some_and(|values| values > 0.0);
        self.totals.len() > MOST_VALUES_EVER || self.points.iter().any(was_erased)
    }

    /// Whether most rows have a value of their own. With `is_recounted`, each point is of the same rows again.
    pub fn is_mostly_unique(&self, is_recounted: bool) -> bool {
        let mut unique = 0.0;
        let mut all = 0.0;
        for (value, rows) in self.points.iter().flat_map(|point| &point.counts) {
            let total = if is_recounted { Some(rows) } else { self.totals.get(value.as_str()) };
            unique += f64::from(total == Some(&1));
            all += *rows as f64;
        }
        2.0 * unique > all
    }
}
