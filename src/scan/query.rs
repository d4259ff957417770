//! Decides whether the node wholly understands a query's windows, and what it would compute.

#![forbid(unsafe_code)]

use pgrx::pg_sys::RECORDOID;

use super::layout::{Layout, Score};
use super::volatility::may_be_volatile;
use crate::pg::input::Input;
use crate::pg::nodes::{Expr, ExprKind, WindowCall};
use crate::pg::planner::{Planner, SortKey, WindowDefinition};
use crate::pg::row::Key;
use crate::pg::{call, order};
use crate::stats::{Basis, Method};
use crate::window;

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
                        scores.add_score(part, &call, &window)?;
                        windows.push(window);
                    }
                    _ if inputs.contains(&part) => _ = scores.add_column(part),
                    _ => return None,
                }
            }
        }
        for key in shared(windows.iter().map(|window| &window.partition_by)).filter(|_| !windows.is_empty())? {
            let key = key.is_hashable.then(|| scores.add_key(key))?;
            scores.layout.keys.push(key);
        }
        scores.add_order(&windows)?;
        // A volatile expression could tell the two nodes apart by the order in which it sees rows.
        let is_volatile = may_be_volatile(planner, outputs);
        (!is_volatile && scores.columns.iter().all(|&column| can_be_column(column))).then_some(scores)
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

    /// The windows with moving frames must share their ORDER BY, which is at most one number, date or time.
    fn add_order(&mut self, windows: &[WindowDefinition<'p>]) -> Option<()> {
        let (whole, moving): (Vec<_>, Vec<_>) = windows.iter().partition(|window| window.frame.is_whole_partition());
        let keys = shared(moving.iter().map(|window| &window.order_by))?;
        // An order that nothing needs could still raise an error, which the window node would.
        if whole.iter().any(|window| !window.order_by.is_empty() && window.order_by != keys) {
            return None;
        }
        self.layout.order = match keys {
            [] => None,
            [key] if order::is_descending(key.expression.type_id(), key.ordering).is_some() => Some(self.add_key(key)),
            _ => return None,
        };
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
        let method = method_of(call)?;
        let (&x, options) = call.arguments.split_first()?;
        let varies = |option: &Expr| option.reads_row() || option.has_subplans();
        if options.iter().any(varies) || Input::of(x.type_id()).is_none() {
            return None;
        }
        let frame = match method.definition().basis {
            _ if window.frame.is_whole_partition() => None,
            Basis::Moments | Basis::Median => Some(window.constant_frame?),
            Basis::Ranks => return None,
        };
        let column = self.add_column(x);
        self.layout.scores.push(Score {
            column,
            method,
            function: call.function.into(),
            frame,
            options: self.options.len(),
        });
        self.options.extend(options);
        self.calls.push(expression);
        Some(())
    }
}

/// The one value that all of `lists` have, or an empty one if there are none.
fn shared<'a, 'p>(mut lists: impl Iterator<Item = &'a Vec<SortKey<'p>>>) -> Option<&'a [SortKey<'p>]> {
    let Some(first) = lists.next() else { return Some(&[]) };
    lists.all(|list| list == first).then_some(first)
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

fn method_of(call: &WindowCall) -> Option<Method> {
    Method::ALL.into_iter().find(|&method| !call.is_aggregate && call::runs(call.function, window::entry_point(method)))
}
