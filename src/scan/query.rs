//! Decides whether the node wholly understands a query's windows, and what it would compute.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, List, Node, NodeTag, PathTarget, PlannerInfo, WindowClause, WindowFunc};

use super::layout::{Layout, Score};
use super::volatility::may_be_volatile;
use crate::pg::call;
use crate::pg::guard;
use crate::pg::input::Input;
use crate::pg::nodes::{self, items};
use crate::pg::row::Key;
use crate::pg::window_api::FrameClause;
use crate::stats::Method;
use crate::window;

/// The expressions behind a [`Layout`].
#[derive(Default)]
pub struct Scores {
    pub layout: Layout,
    pub columns: Vec<*mut Node>,
    pub functions: Vec<*mut WindowFunc>,
    pub options: Vec<*mut Node>,
}

impl Scores {
    /// `None` leaves the query to the window node.
    ///
    /// # Safety
    /// The arguments must be the planner's, at its window stage.
    pub unsafe fn of(root: &PlannerInfo, input: &PathTarget, output: &PathTarget) -> Option<Self> {
        let mut scores = Self::default();
        // SAFETY: all of these are nodes of the query being planned.
        unsafe {
            let query = &*root.parse;
            if !only_reads(root) || query.hasTargetSRFs || !query.groupingSets.is_null() {
                return None;
            }
            for expression in items::<Node>(output.exprs) {
                let is_input = |node: *mut Node| pg_sys::list_member(input.exprs, node.cast());
                let whole =
                    pg_sys::PVC_INCLUDE_AGGREGATES | pg_sys::PVC_INCLUDE_WINDOWFUNCS | pg_sys::PVC_INCLUDE_PLACEHOLDERS;
                let parts = if is_input(expression) {
                    nodes::list([expression])
                } else {
                    pg_sys::pull_var_clause(expression, whole as _)
                };
                for part in items::<Node>(parts) {
                    match nodes::downcast(part, NodeTag::T_WindowFunc) {
                        Some(function) => scores.add_score(function)?,
                        None => _ = is_input(part).then(|| scores.add_column(part))?,
                    }
                }
            }
            for clause in items::<pg_sys::SortGroupClause>(scores.partition_clause(query)?) {
                let expression = pg_sys::get_sortgroupclause_expr(clause, root.processed_tlist);
                let (clause, collation) = (&*clause, pg_sys::exprCollation(expression).into());
                let key = Key {
                    column: scores.add_column(expression),
                    equality: clause.eqop.into(),
                    ordering: clause.sortop.into(),
                    collation,
                };
                scores.layout.keys.push(clause.hashable.then_some(key)?);
            }
            // A volatile expression could tell the two nodes apart by the order in which it sees rows.
            let is_volatile = may_be_volatile(root, output.exprs.cast());
            (!is_volatile && scores.columns.iter().all(|&column| can_be_column(column))).then_some(scores)
        }
    }

    /// Whether workers may compute `output`. The planner's own test refuses any window function.
    ///
    /// # Safety
    /// As for [`of`](Self::of).
    pub unsafe fn is_parallel_safe(&self, root: *mut PlannerInfo, output: &PathTarget) -> bool {
        // SAFETY: as promised.
        unsafe { pg_sys::is_parallel_safe(root, without_windows(output.exprs.cast(), null_mut())) }
    }

    unsafe fn add_column(&mut self, expression: *mut Node) -> usize {
        // SAFETY: both are expressions.
        let known = self.columns.iter().position(|&column| unsafe { pg_sys::equal(column.cast(), expression.cast()) });
        known.unwrap_or_else(|| {
            let column = self.columns.len();
            self.layout.columns.push(column);
            self.columns.push(expression);
            column
        })
    }

    unsafe fn add_score(&mut self, function: &mut WindowFunc) -> Option<()> {
        let pointer = std::ptr::from_mut(function);
        // SAFETY: the function and its arguments are expressions.
        unsafe {
            if self.functions.iter().any(|&known| pg_sys::equal(known.cast(), pointer.cast())) {
                return Some(());
            }
            let method = method_of(function)?;
            let mut arguments = items::<Node>(function.args);
            let x = arguments.next()?;
            let varies = |option| {
                pg_sys::contain_var_clause(option)
                    || pg_sys::contain_agg_clause(option)
                    || pg_sys::contain_subplans(option)
            };
            if arguments.clone().any(varies) || Input::of(pg_sys::exprType(x)).is_none() {
                return None;
            }
            let column = self.add_column(x);
            self.layout.scores.push(Score {
                column,
                method,
                function: function.winfnoid.into(),
                options: self.options.len(),
            });
            self.options.extend(arguments);
        }
        self.functions.push(pointer);
        Some(())
    }

    /// The one PARTITION BY list of all the scores, if each takes its whole partition in no order.
    unsafe fn partition_clause(&self, query: &pg_sys::Query) -> Option<*mut List> {
        // SAFETY: the list holds window clauses, and `functions` window functions.
        unsafe {
            let windows = items::<WindowClause>(query.windowClause).map(|window| &*window);
            let mut used =
                windows.filter(|window| self.functions.iter().any(|&function| (*function).winref == window.winref));
            let partition = used.clone().next()?.partitionClause;
            used.all(|window| {
                window.orderClause.is_null()
                    && FrameClause::new(window.frameOptions, false).is_whole_partition()
                    && pg_sys::equal(window.partitionClause.cast(), partition.cast())
            })
            .then_some(partition)
        }
    }
}

/// Whether an expression can stand in the scan tuple.
unsafe fn can_be_column(expression: *mut Node) -> bool {
    // SAFETY: it is an expression.
    unsafe {
        let flags = pg_sys::PVC_INCLUDE_AGGREGATES | pg_sys::PVC_INCLUDE_PLACEHOLDERS;
        let mut inputs = items::<Node>(pg_sys::pull_var_clause(expression, flags as _));
        // The planner would rewrite an option that repeats a column to read it, but options are given no row.
        let could_be_in_option = inputs.len() == 0 && (*expression).type_ != NodeTag::T_Const;
        // EXPLAIN finds the fields of an anonymous record through a child plan, and does not look under a custom scan.
        !could_be_in_option
            && !pg_sys::contain_subplans(expression)
            && inputs.all(|input| pg_sys::exprType(input) != pg_sys::RECORDOID)
    }
}

/// Updates and row locks recheck rows one at a time, which the node cannot take part in.
unsafe fn only_reads(root: &PlannerInfo) -> bool {
    // SAFETY: each level of the planner has a query, and a parent or NULL.
    unsafe {
        std::iter::successors(Some(root), |root| root.parent_root.as_ref()).map(|root| &*root.parse).all(|query| {
            query.commandType == pg_sys::CmdType::CMD_SELECT && query.rowMarks.is_null() && !query.hasModifyingCTE
        })
    }
}

fn method_of(function: &WindowFunc) -> Option<Method> {
    Method::ALL
        .into_iter()
        .find(|&method| !function.winagg && call::runs(function.winfnoid, window::entry_point(method)))
}

/// A copy of an expression with each window function as a plain call. It is for inspection, not for running.
///
/// # Safety
/// `node` must be NULL or an expression.
pub unsafe extern "C-unwind" fn without_windows(node: *mut Node, context: *mut std::ffi::c_void) -> *mut Node {
    // SAFETY: as promised.
    guard::entry(|| unsafe {
        match nodes::downcast::<WindowFunc, _>(node, NodeTag::T_WindowFunc) {
            Some(call) => {
                let (arguments, form) =
                    (pg_sys::copyObjectImpl(call.args.cast()), pg_sys::CoercionForm::COERCE_EXPLICIT_CALL);
                pg_sys::makeFuncExpr(
                    call.winfnoid,
                    call.wintype,
                    arguments.cast(),
                    call.wincollid,
                    call.inputcollid,
                    form,
                )
                .cast()
            }
            None => nodes::mutate(node, without_windows, context),
        }
    })
}
