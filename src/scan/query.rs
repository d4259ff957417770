//! Decides whether the node wholly understands a query's windows, and what it would compute.

#![forbid(unsafe_code)]

use pgrx::pg_sys::RECORDOID;

use super::layout::{Layout, Score};
use super::output::Output;
use super::volatility::may_be_volatile;
use crate::pg::input::Input;
use crate::pg::nodes::{Expr, ExprKind, WindowCall};
use crate::pg::order;
use crate::pg::planner::{Planner, SortKey, WindowDefinition};
use crate::pg::row::Key;
use crate::stats::Basis;

/// A [`Layout`], and the expressions behind it.
#[derive(Clone, Default)]
pub struct Scores<'p> {
    pub layout: Layout,
    pub columns: Vec<Expr<'p>>,
    /// The window call for each of the layout's scores.
    pub calls: Vec<Expr<'p>>,
    pub options: Vec<Expr<'p>>,
}

impl<'p> Scores<'p> {
    /// What it takes to compute `outputs` from `inputs`. `None` leaves the query to the window node.
    pub fn of(planner: Planner<'p>, inputs: &[Expr<'p>], outputs: &[Expr<'p>]) -> Option<Self> {
        // Updates and row locks recheck rows one at a time, which the node cannot take part in.
        let may_recheck_rows = planner.changes_rows() || planner.locks_rows();
        if may_recheck_rows || planner.has_set_returning_outputs() || planner.has_grouping_sets() {
            return None;
        }
        let mut scores = Self::default();
        let mut windows = Vec::new();
        for &output in outputs {
            let parts = if inputs.contains(&output) { vec![output] } else { output.inputs() };
            for part in parts {
                match part.kind() {
                    ExprKind::WindowCall(call) => {
                        let window = planner.window(call.window)?;
                        if windows.iter().all(|other| can_share_node(other, &window)) {
                            scores.add_score(part, &call, &window)?;
                            windows.push(window);
                        } else {
                            scores.add_column(part);
                        }
                    }
                    _ if inputs.contains(&part) => _ = scores.add_column(part),
                    _ => return None,
                }
            }
        }
        for key in &windows.first()?.partition_by {
            let key = key.is_hashable.then(|| scores.add_key(key))?;
            scores.layout.keys.push(key);
        }
        scores.add_order(&windows)?;
        // A volatile expression could tell the two nodes apart by the order in which it sees rows.
        let is_volatile = may_be_volatile(planner, outputs);
        (!is_volatile && scores.columns.iter().all(|&column| can_be_column(column))).then_some(scores)
    }

    /// Whether some columns are scores of other windows, for another node to compute below this one.
    pub fn needs_lower_node(&self) -> bool {
        self.columns.iter().any(|&column| is_window_call(column))
    }

    pub fn keys(&self) -> Vec<Expr<'p>> {
        self.layout.keys.iter().map(|key| self.columns[key.column]).collect()
    }

    fn add_column(&mut self, expression: Expr<'p>) -> usize {
        self.columns.iter().position(|&known| known == expression).unwrap_or_else(|| {
            let column = self.columns.len();
            self.layout.columns.push(column);
            self.columns.push(expression);
            column
        })
    }

    /// Whether the first ORDER BY key takes a function call to compare, which makes the sort slower.
    pub fn sorts_by_calls(&self) -> bool {
        let is_number =
            |key: &Key| order::is_descending_number(self.columns[key.column].type_id(), key.ordering.into()).is_some();
        self.layout.order.first().is_some_and(|key| !is_number(key))
    }

    fn add_order(&mut self, windows: &[WindowDefinition<'p>]) -> Option<()> {
        let keys = windows.iter().map(|window| &window.order_by[..]).find(|keys| !keys.is_empty()).unwrap_or_default();
        let Some(first) = keys.first() else { return Some(()) };
        let mut frames = self.layout.scores.iter().filter_map(|score| score.frame);
        let is_whole_number = order::is_descending(first.expression.type_id(), first.ordering).is_some();
        // An order that no frame needs could still raise an error, which is left to the window node.
        if !self.layout.has_moving_frames() || (!is_whole_number && frames.any(|frame| frame.has_range_offset())) {
            return None;
        }
        self.layout.order = keys.iter().map(|key| self.add_key(key)).collect();
        Some(())
    }

    fn add_key(&mut self, key: &SortKey<'p>) -> Key {
        Key {
            column: self.add_column(key.expression),
            equality: key.equality.into(),
            ordering: key.ordering.into(),
            collation: key.expression.collation().into(),
            nulls_first: key.nulls_first,
        }
    }

    fn add_score(&mut self, expression: Expr<'p>, call: &WindowCall<'p>, window: &WindowDefinition) -> Option<()> {
        if self.calls.contains(&expression) {
            return Some(());
        }
        let (method, output) = Output::of_call(call)?;
        // The aggregates ignore NULL, which is what this makes of the rows that a FILTER leaves out.
        let ExprKind::Call { arguments, .. } = expression.without_windows().kind() else { return None };
        let (&x, options) = arguments.split_first()?;
        let varies = |option: &Expr| option.reads_row() || option.has_subplans();
        if options.iter().any(varies) || Input::of(x.type_id()).is_none() {
            return None;
        }
        let frame = match method.definition().basis {
            _ if window.frame.is_whole_partition() => None,
            // With no ORDER BY, a count of rows takes them as they come. The window node keeps that order, and streams.
            Basis::Moments | Basis::Median => {
                Some(window.constant_frame.filter(|frame| !(window.order_by.is_empty() && frame.counts_rows()))?)
            }
            Basis::Ranks => return None,
        };
        let column = self.add_column(x);
        self.layout.scores.push(Score {
            column,
            method,
            output,
            function: call.function.into(),
            frame,
            options: self.options.len(),
        });
        self.options.extend(options);
        self.calls.push(expression);
        Some(())
    }
}

/// Whether one node can serve both: they have one PARTITION BY, and no more than one ORDER BY.
fn can_share_node<'p>(a: &WindowDefinition<'p>, b: &WindowDefinition<'p>) -> bool {
    let takes_any_order = |window: &WindowDefinition| window.order_by.is_empty() && window.frame.is_whole_partition();
    a.partition_by == b.partition_by && (a.order_by == b.order_by || takes_any_order(a) || takes_any_order(b))
}

/// Whether an expression can stand in the scan tuple.
fn can_be_column(expression: Expr) -> bool {
    let inputs = expression.inputs();
    // The planner would rewrite an option that repeats a column to read it, but options are given no row.
    let could_be_in_option = inputs.is_empty() && !matches!(expression.kind(), ExprKind::Constant(_));
    // EXPLAIN finds the fields of an anonymous record through a child plan, and does not look under a custom scan.
    let reads_record = inputs.iter().any(|input| input.type_id() == RECORDOID);
    !could_be_in_option && !reads_record && !expression.has_subplans()
}

pub fn is_window_call(expression: Expr) -> bool {
    matches!(expression.kind(), ExprKind::WindowCall(_))
}
