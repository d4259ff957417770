//! Finds volatile calls, including those that the planner has moved out of an expression.

#![forbid(unsafe_code)]

use crate::pg::nodes::{Expr, ExprKind};
use crate::pg::planner::Planner;

/// Whether evaluating any of `expressions` may call a volatile function.
///
/// A subquery has by now become a SubPlan, or a parameter that an InitPlan sets on first use, and PostgreSQL's own
/// test looks into neither. Either may run further subqueries and read CTEs, so all those of the statement count.
pub fn may_be_volatile(planner: Planner, expressions: &[Expr]) -> bool {
    let runs_subquery =
        |expression: &Expr| expression.contains(|part| matches!(part, ExprKind::SubPlan | ExprKind::ExecParam));
    expressions.iter().any(|expression| expression.has_volatile_calls())
        || (expressions.iter().any(runs_subquery) && planner.has_volatile_subplans())
}
