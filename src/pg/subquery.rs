//! A subquery in FROM that has been planned, and planning it again with more conditions.

use std::ptr::null_mut;

use pgrx::pg_sys::UpperRelationKind::UPPERREL_FINAL;
use pgrx::pg_sys::{self, Query, RangeTblEntry, RelOptInfo, SortGroupClause, TargetEntry, WindowClause};

use super::bounds::Bound;
use super::failure::cannot_fail;
use super::nodes::{Expr, ExprKind, items};
use super::planner::Planner;

pub struct Subquery<'p> {
    outer: Planner<'p>,
    relation: &'p mut RelOptInfo,
    /// As the parser left it. PostgreSQL plans a copy.
    written: &'p Query,
    is_security_barrier: bool,
    pub planned: Planner<'p>,
}

/// A bound on an output, to be tested before the windows.
pub struct InnerBound<'p> {
    pub bound: Bound<'p>,
    pub passes_nulls: bool,
}

/// The first key of a window's ORDER BY, and its frame.
pub struct WindowExtent<'p> {
    /// The key's number among the subquery's outputs.
    pub column: i16,
    pub ordering: pg_sys::Oid,
    pub nulls_first: bool,
    pub start: Edge<'p>,
    pub end: Edge<'p>,
}

/// One end of a frame. An offset points outwards if it is PRECEDING at the start, or FOLLOWING at the end.
#[derive(Clone, Copy)]
pub enum Edge<'p> {
    Unbounded,
    CurrentRow,
    /// Rows or groups.
    Steps {
        is_outwards: bool,
    },
    Range {
        offset: Expr<'p>,
        is_outwards: bool,
    },
}

impl<'p> Subquery<'p> {
    /// `None` unless it is a subquery with windows, in which nothing after them sees more than a row at a time.
    ///
    /// # Safety
    /// The arguments must be those of `set_rel_pathlist_hook`, and nothing may hold the relation's paths.
    pub(super) unsafe fn windowed(
        outer: Planner<'p>,
        relation: *mut RelOptInfo,
        entry: *mut RangeTblEntry,
    ) -> Option<Self> {
        // SAFETY: as promised.
        unsafe {
            let planned = Planner::new((*relation).subroot)?;
            let written = (*entry).subquery.as_ref().filter(|query| query.hasWindowFuncs)?;
            let is_understood = written.limitCount.is_null()
                && written.limitOffset.is_null()
                && written.distinctClause.is_null()
                && written.setOperations.is_null()
                && written.groupingSets.is_null()
                // An aggregate with no GROUP BY has a row when its WHERE is false, but none when its HAVING is.
                && !(is_grouped(written) && written.groupClause.is_null())
                && written.rowMarks.is_null()
                && !written.hasTargetSRFs
                // The planner turns these into joins, and buries the WHERE under them.
                && !written.hasSubLinks
                && (*relation).lateral_relids.is_null()
                && (*relation).subplan_params.is_null()
                && !pg_sys::is_dummy_rel(relation)
                && !pg_sys::contain_volatile_functions((*entry).subquery.cast());
            let is_security_barrier = (*entry).security_barrier;
            is_understood.then(|| Self { outer, relation: &mut *relation, written, is_security_barrier, planned })
        }
    }

    /// The conditions that the outer query tests on its rows.
    pub fn outer_quals(&self) -> Vec<Expr<'p>> {
        // SAFETY: each item wraps an expression.
        unsafe {
            items::<pg_sys::RestrictInfo>(self.relation.baserestrictinfo).map(|it| Expr::new((*it).clause)).collect()
        }
    }

    /// An output as it was written, to build a condition on.
    pub fn written_output(&self, number: i16) -> Option<Expr<'p>> {
        // SAFETY: it returns a target entry or NULL.
        unsafe { Some(Expr::new(pg_sys::get_tle_by_resno(self.written.targetList, number).as_ref()?.expr)) }
    }

    fn windows(&self) -> impl Iterator<Item = &'p WindowClause> + Clone {
        // SAFETY: it is a list of window clauses.
        unsafe { items::<WindowClause>(self.written.windowClause).map(|window| &*window) }
    }

    /// `None` if the window has no ORDER BY.
    pub fn window_extent(&self, winref: u32) -> Option<WindowExtent<'p>> {
        use pg_sys::{
            FRAMEOPTION_END_CURRENT_ROW, FRAMEOPTION_END_OFFSET_FOLLOWING, FRAMEOPTION_END_UNBOUNDED_FOLLOWING,
            FRAMEOPTION_START_CURRENT_ROW, FRAMEOPTION_START_OFFSET_PRECEDING, FRAMEOPTION_START_UNBOUNDED_PRECEDING,
        };
        let window = self.windows().find(|window| window.winref == winref)?;
        let has = |option: u32| window.frameOptions as u32 & option != 0;
        let edge = |[unbounded, current_row, outwards]: [u32; 3], offset| {
            if has(unbounded) {
                Edge::Unbounded
            } else if has(current_row) {
                Edge::CurrentRow
            } else if has(pg_sys::FRAMEOPTION_RANGE) {
                // SAFETY: an end of this kind has an expression, of which the result is a simpler copy.
                let offset = unsafe { Expr::new(pg_sys::eval_const_expressions(self.planned.as_ptr(), offset)) };
                Edge::Range { offset, is_outwards: has(outwards) }
            } else {
                Edge::Steps { is_outwards: has(outwards) }
            }
        };
        let start =
            [FRAMEOPTION_START_UNBOUNDED_PRECEDING, FRAMEOPTION_START_CURRENT_ROW, FRAMEOPTION_START_OFFSET_PRECEDING];
        let end = [FRAMEOPTION_END_UNBOUNDED_FOLLOWING, FRAMEOPTION_END_CURRENT_ROW, FRAMEOPTION_END_OFFSET_FOLLOWING];
        // SAFETY: each key names an entry of the target list.
        unsafe {
            let key = items::<SortGroupClause>(window.orderClause).next()?;
            Some(WindowExtent {
                column: (*pg_sys::get_sortgroupclause_tle(key, self.written.targetList)).resno,
                ordering: (*key).sortop,
                nulls_first: (*key).nulls_first,
                start: edge(start, window.startOffset),
                end: edge(end, window.endOffset),
            })
        }
    }

    /// Conditions that include all that PostgreSQL has moved here from the outer query, in terms of `written`.
    ///
    /// It keeps no list of them. But they read only outputs that every window is partitioned by, so if those are
    /// plain columns, they are among the planned conditions that read nothing else.
    fn pushed_down_quals(&self) -> Option<Vec<Expr<'p>>> {
        // SAFETY: the lists hold what their names say, and planning has made each qual a list of its conjuncts.
        unsafe {
            let mut planned_and_written = Vec::new();
            for output in items::<TargetEntry>(self.written.targetList).map(|output| &*output) {
                let is_key_of = |window: &WindowClause| {
                    items::<SortGroupClause>(window.partitionClause)
                        .any(|key| (*key).tleSortGroupRef == output.ressortgroupref)
                };
                if !output.resjunk && self.windows().all(is_key_of) {
                    let planned = self.planned.output(output.resno)?;
                    // Not a whole row, whose fields the planner turns into columns of their own.
                    matches!(planned.kind(), ExprKind::Column(1..)).then_some(())?;
                    planned_and_written.push((planned, Expr::new(output.expr)));
                }
            }
            let is_key = |input: &Expr<'p>| planned_and_written.iter().any(|(planned, _)| planned == input);
            let root = &*self.planned.as_ptr();
            let mut quals = Expr::from_list((*(*root.parse).jointree).quals.cast());
            quals.extend(Expr::from_list((*root.parse).havingQual.cast()));
            quals.retain(|qual| !qual.has_subplans() && qual.inputs().iter().all(is_key));
            // The InitPlans of the first plan will not be there to set their parameters.
            let reads_parameter = |qual: &Expr| qual.contains(|part| matches!(part, ExprKind::ExecParam));
            if !root.init_plans.is_null() && quals.iter().any(reads_parameter) {
                return None;
            }
            Some(quals.into_iter().map(|qual| qual.with_replacements(&planned_and_written)).collect())
        }
    }

    /// A copy of `written` that tests `conditions` before its windows.
    fn query_with(&self, conditions: &[Expr<'p>]) -> *mut Query {
        // SAFETY: only the copy is changed, and it shares no node.
        unsafe {
            let query = &mut *pg_sys::copyObjectImpl(std::ptr::from_ref(self.written).cast()).cast::<Query>();
            let qual = if is_grouped(query) { &mut query.havingQual } else { &mut (*query.jointree).quals };
            for condition in conditions {
                *qual = pg_sys::make_and_qual(*qual, pg_sys::copyObjectImpl(condition.as_ptr().cast()).cast());
            }
            // PostgreSQL has put NULL in place of each output that nothing reads.
            for output in items::<TargetEntry>(query.targetList).filter(|&output| (*output).ressortgroupref == 0) {
                let planned = self.planned.output((*output).resno);
                if let Some(constant) = planned.filter(|planned| matches!(planned.kind(), ExprKind::Constant(_))) {
                    (*output).expr = pg_sys::copyObjectImpl(constant.as_ptr().cast()).cast();
                }
            }
            query
        }
    }

    /// Replaces the relation's paths by ones that test `bounds` before the windows, if that can be done.
    pub(super) fn plan_again(self, bounds: &[InnerBound<'p>]) {
        let condition = |inner: &InnerBound<'p>| {
            // A condition may be tested on rows that a join or another condition would have left out.
            self.planned.output(inner.bound.column).filter(|&key| cannot_fail(self.planned, key))?;
            inner.bound.condition(self.written_output(inner.bound.column)?, inner.passes_nulls)
        };
        let mut conditions: Vec<_> = bounds.iter().filter_map(condition).collect();
        // SAFETY: these are the steps of PostgreSQL's `set_subquery_pathlist`. The old paths go with their root.
        unsafe {
            if self.is_security_barrier {
                conditions.retain(|condition| !pg_sys::contain_leaked_vars(condition.as_ptr().cast()));
            }
            if conditions.is_empty() {
                return;
            }
            let Some(pushed_down) = self.pushed_down_quals() else { return };
            let query = self.query_with(&[pushed_down, conditions].concat());
            let outer = self.outer.as_ptr();
            let fraction = (*self.planned.as_ptr()).tuple_fraction;
            #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
            let root = pg_sys::subquery_planner((*outer).glob, query, outer, false, fraction);
            #[cfg(not(any(feature = "pg14", feature = "pg15", feature = "pg16")))]
            let root = pg_sys::subquery_planner((*outer).glob, query, outer, false, fraction, null_mut());
            let result = &*pg_sys::fetch_upper_rel(root, UPPERREL_FINAL, null_mut());

            let relation = std::ptr::from_mut(self.relation);
            (*relation).subroot = root;
            (*relation).pathlist = null_mut();
            (*relation).partial_pathlist = null_mut();
            (*relation).tuples = (*result.cheapest_total_path).rows;
            // As many rows pass as before. A new estimate would count the outer condition twice.
            let passing_share = ((*relation).rows / (*relation).tuples).min(1.0);
            let scan = |input: *mut pg_sys::Path| {
                let outputs = pg_sys::make_tlist_from_pathtarget((*input).pathtarget);
                let order = pg_sys::convert_subquery_pathkeys(outer, relation, (*input).pathkeys, outputs);
                #[cfg(any(feature = "pg14", feature = "pg15"))]
                let path = pg_sys::create_subqueryscan_path(outer, relation, input, order, null_mut());
                #[cfg(not(any(feature = "pg14", feature = "pg15")))]
                let path = pg_sys::create_subqueryscan_path(outer, relation, input, false, order, null_mut());
                (*path).path.rows = pg_sys::clamp_row_est((*input).rows * passing_share);
                path.cast()
            };
            items(result.pathlist).for_each(|input| pg_sys::add_path(relation, scan(input)));
            if (*relation).consider_parallel {
                items(result.partial_pathlist).for_each(|input| pg_sys::add_partial_path(relation, scan(input)));
            }
        }
    }
}

fn is_grouped(query: &Query) -> bool {
    query.hasAggs || !query.groupClause.is_null() || !query.havingQual.is_null()
}
