//! Whether an expression can be computed for any row without an error.

use pgrx::pg_sys::{self, AppendRelInfo, NodeTag, RTEKind};

use super::nodes::{Expr, ExprKind, downcast, items};
use super::planner::Planner;

/// The usual ways to make a bucket of a time. They are not marked leakproof, but they take any real time.
const BUCKET_FUNCTIONS: [u32; 5] = [
    pg_sys::F_DATE_TRUNC_TEXT_TIMESTAMP,
    pg_sys::F_DATE_TRUNC_TEXT_TIMESTAMPTZ,
    pg_sys::F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT,
    pg_sys::F_DATE_TIMESTAMP,
    pg_sys::F_DATE_TIMESTAMPTZ,
];

/// `query` must have been planned. It follows a column into subqueries, as a condition on that column would go.
pub(super) fn cannot_fail<'p>(query: Planner<'p>, expression: Expr<'p>) -> bool {
    match expression.kind() {
        ExprKind::Column(number) => column_cannot_fail(query, expression, number),
        ExprKind::Call { function, arguments } if BUCKET_FUNCTIONS.contains(&function.into()) => {
            let is_unit_or_zone = |argument: &Expr| argument.type_id() == pg_sys::TEXTOID;
            arguments.iter().all(|argument| match is_unit_or_zone(argument) {
                true => matches!(argument.kind(), ExprKind::Constant(_)),
                false => cannot_fail(query, *argument),
            })
        }
        _ => {
            let is_safe_column =
                |input: Expr<'p>| matches!(input.kind(), ExprKind::Column(_)) && cannot_fail(query, input);
            // SAFETY: it is an expression.
            let may_fail = unsafe { pg_sys::contain_leaked_vars(expression.as_ptr().cast()) };
            !may_fail && expression.inputs().into_iter().all(is_safe_column)
        }
    }
}

fn column_cannot_fail<'p>(query: Planner<'p>, column: Expr<'p>, number: i16) -> bool {
    // SAFETY: the casts follow the tags, and the index is checked against the planner's arrays.
    unsafe {
        let root = &*query.as_ptr();
        let Some(variable) = downcast::<pg_sys::Var, _>(column.as_ptr(), NodeTag::T_Var) else { return false };
        let index = variable.varno as usize;
        if number < 1 || !(1..root.simple_rel_array_size as usize).contains(&index) {
            return false;
        }
        let entry = &**root.simple_rte_array.add(index);
        if entry.rtekind != RTEKind::RTE_SUBQUERY {
            return true;
        }
        if entry.inh {
            // The branches of a UNION ALL.
            let mut branches = items::<AppendRelInfo>(root.append_rel_list).map(|branch| &*branch);
            return branches.all(|branch| {
                let output = items::<pg_sys::Node>(branch.translated_vars).nth(number as usize - 1);
                branch.parent_relid as usize != index
                    || output.is_some_and(|output| !output.is_null() && cannot_fail(query, Expr::new(output)))
            });
        }
        let inner = (*root.simple_rel_array.add(index)).as_ref().and_then(|relation| Planner::new(relation.subroot));
        let inner = inner.filter(|inner| (*(*inner.as_ptr()).parse).setOperations.is_null());
        inner.is_some_and(|inner| inner.output(number).is_some_and(|output| cannot_fail(inner, output)))
    }
}
