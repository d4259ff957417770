//! What the node computes for a window call: a score, or the result of one of the aggregates.

#![forbid(unsafe_code)]

use serde::{Deserialize, Serialize};

use crate::baseline::{
    modified_zscore_agg_final, zscore_agg_final, zscore_agg_step, zscore_mad_final, zscore_median_final,
    zscore_median_step,
};
use crate::pg::call::{self, EntryPoint};
use crate::pg::catalog;
use crate::pg::memory::Memory;
use crate::pg::nodes::WindowCall;
use crate::spill::bag::Store;
use crate::spill::summary::Summary;
use crate::stats::{Fit, FrameEngine, FrameRows, Method, Rules, Selector, SlidingMedian, Value, method};
use crate::window;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Output {
    Score,
    Baseline,
    Median,
    Mad,
}

/// An [`Output`] for one row.
#[derive(Clone, Copy)]
pub enum Outcome {
    Number(Option<f64>),
    Baseline(Fit),
}

impl Outcome {
    pub const NULL: Self = Self::Number(None);

    #[inline(always)]
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => *number,
            Self::Baseline(_) => None,
        }
    }
}

/// Each with its transition function and its final one.
const AGGREGATES: [(EntryPoint, EntryPoint, Method, Output); 4] = [
    (zscore_agg_step, zscore_agg_final, Method::Standard, Output::Baseline),
    (zscore_median_step, modified_zscore_agg_final, Method::Modified, Output::Baseline),
    (zscore_median_step, zscore_median_final, Method::Modified, Output::Median),
    (zscore_median_step, zscore_mad_final, Method::Modified, Output::Mad),
];

impl Output {
    /// `None` unless the node can compute the call. It goes by the code that would run, and not by a name.
    pub fn of_call(call: &WindowCall) -> Option<(Method, Self)> {
        if !call.is_aggregate {
            let method = Method::ALL.into_iter().find(|&method| call::runs(call.function, window::entry_point(method)));
            return Some((method?, Self::Score));
        }
        let [step, last] = catalog::aggregate_functions(call.function)?;
        let known = AGGREGATES.into_iter().find(|known| call::runs(step, known.0) && call::runs(last, known.1));
        known.map(|(_, _, method, output)| (method, output))
    }

    /// What is kept of a whole partition. A median or a MAD is kept as a center.
    pub fn fit<'m>(
        self,
        summary: &Summary<'m>,
        store: &mut Store<'m>,
        selector: &mut Selector<Memory>,
        rules: &Rules,
    ) -> Fit {
        let statistic = match self {
            Self::Score | Self::Baseline => return summary.fit(store, selector, rules.population),
            Self::Median => summary.statistic(store, |values| method::median(values, selector)),
            Self::Mad => summary.statistic(store, |values| method::mad(values, selector)),
        };
        statistic.map_or_else(Fit::default, |statistic| Fit::known(1, statistic, 0.0))
    }

    /// For a row of a whole partition, from what [`fit`](Self::fit) gave.
    #[inline(always)]
    pub fn set(self, outcome: &mut Outcome, fit: &Fit, x: impl FnOnce() -> Value, rules: &Rules) {
        match self {
            Self::Score => *outcome = Outcome::Number(fit.score(x(), rules)),
            Self::Baseline => *outcome = Outcome::Baseline(*fit),
            Self::Median | Self::Mad => *outcome = Outcome::Number(fit.center()),
        }
    }

    /// For the row at `current`, from its own frame.
    #[inline(always)]
    pub fn set_from_frame(
        self,
        outcome: &mut Outcome,
        engine: &mut FrameEngine<Memory>,
        current: u64,
        frame: FrameRows,
        rules: &Rules,
    ) {
        match self {
            Self::Score | Self::Baseline => {
                let fit = engine.fit(current, frame, rules);
                self.set(outcome, &fit, || engine.value_at(current), rules);
            }
            Self::Median => {
                *outcome = Outcome::Number(engine.statistic(current, frame, |values| Some(values.median()?.get())));
            }
            Self::Mad => *outcome = Outcome::Number(engine.statistic(current, frame, SlidingMedian::mad)),
        }
    }
}
