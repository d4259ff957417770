//! Finds volatile calls, including those that the planner has moved out of an expression.

use pgrx::pg_sys::{self, Node, NodeTag, PlannerInfo};

use crate::pg::nodes::{self, items};

/// Whether evaluating `expression` may call a volatile function.
///
/// A subquery has by now become a SubPlan, or a parameter that an InitPlan sets on first use, and PostgreSQL's own
/// test looks into neither. Either may run further subqueries and read CTEs, so all those of the statement count.
///
/// # Safety
/// `expression` must be NULL, or an expression or a list of them from the query that `root` plans.
pub unsafe fn may_be_volatile(root: &PlannerInfo, expression: *mut Node) -> bool {
    // SAFETY: as promised. The planner keeps a root for each subquery and CTE that it has planned.
    unsafe {
        let runs_subquery = |node: *mut Node| match (*node).type_ {
            NodeTag::T_SubPlan => true,
            NodeTag::T_Param => (*node.cast::<pg_sys::Param>()).paramkind == pg_sys::ParamKind::PARAM_EXEC,
            _ => false,
        };
        let mut subqueries = items::<PlannerInfo>((*root.glob).subroots).filter_map(|subquery| subquery.as_ref());
        pg_sys::contain_volatile_functions(expression)
            || (nodes::contains(expression, &runs_subquery)
                && subqueries.any(|subquery| pg_sys::contain_volatile_functions(subquery.parse.cast())))
    }
}
