//! `modified_zscore`: scaled median absolute deviations from the median (Iglewicz and Hoaglin, 1993).

use super::{Basis, Definition};
use crate::stats::exact_sum::ExactSum;
use crate::stats::median::{MAD_TO_STDDEV, Median};
use crate::stats::scale::Scaled;
use crate::stats::selection::Selection;
use crate::stats::{Fit, Host, Rules, Selector, Value, Values};

pub const DEFINITION: Definition =
    Definition { name: "modified_zscore", label: "modified z", basis: Basis::Median, rows_to_pass };

pub fn fit<H: Host>(values: &mut dyn Values, selector: &mut Selector<H>) -> Fit {
    let Some((median, mad)) = median_and_mad(values, selector) else { return Fit::default() };
    median.fit(values.count(), mad, || {
        let mut sum = ExactSum::new();
        values.scan(&mut |run| {
            run.iter().filter(|x| x.is_finite()).for_each(|&x| sum.add_distance(x, median.lower, 1.0));
        });
        sum.total()
    })
}

pub fn median<H: Host>(values: &mut dyn Values, selector: &mut Selector<H>) -> Option<f64> {
    let ranks = Median::ranks(Some(values.count()).filter(|&count| count > 0)?);
    let [lower, upper] = selector.load(values).at_ranks(ranks);
    Some(Median { lower, upper }.get())
}

pub fn mad<H: Host>(values: &mut dyn Values, selector: &mut Selector<H>) -> Option<f64> {
    median_and_mad(values, selector).map(|(_, mad)| mad.get())
}

fn median_and_mad<H: Host>(values: &mut dyn Values, selector: &mut Selector<H>) -> Option<(Median, Scaled)> {
    let ranks = Median::ranks(Some(values.count()).filter(|&count| count > 0)?);
    let mut selection = selector.load(values);
    let [lower, upper] = selection.at_ranks(ranks);
    let median = Median { lower, upper };
    Some((median, mad_around(median, selection, ranks)))
}

/// The scaled MAD of `count` values whose median is known.
pub(super) fn spread_around<H: Host>(median: Median, selection: Selection<H>, count: u64) -> f64 {
    mad_around(median, selection, Median::ranks(count)).times(MAD_TO_STDDEV).get().min(f64::MAX)
}

#[inline]
fn mad_around<H: Host>(median: Median, selection: Selection<H>, ranks: [u64; 2]) -> Scaled {
    let middle = selection.at_ranks_of(|x| Value::from(median.excess(x).min(f64::MAX)), ranks);
    median.mad(middle.map(|excess| excess.hi))
}

/// Two values are each one MAD from their median. A third can be any distance away.
fn rows_to_pass(limit: f64, _: &Rules) -> f64 {
    if limit * MAD_TO_STDDEV < 1.0 { 2.0 } else { 3.0 }
}
