//! What the planner knows of a query, and what it asks of a function's support function.

use std::marker::PhantomData;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, List, Node, NodeTag, Oid, PlannerInfo};

use super::call::{Argument, Call, Returned};
use super::frame::ConstantFrame;
use super::nodes::{self, Expr, ExprKind, items};
use super::window_api::FrameClause;

/// One level of a query whose planning lasts for `'p`.
#[derive(Clone, Copy)]
pub struct Planner<'p>(*mut PlannerInfo, PhantomData<&'p PlannerInfo>);

/// What follows `OVER`.
pub struct WindowDefinition<'p> {
    pub partition_by: Vec<SortKey<'p>>,
    pub order_by: Vec<SortKey<'p>>,
    pub frame: FrameClause,
    /// `None` if an offset is not a plain constant.
    pub constant_frame: Option<ConstantFrame>,
}

/// An item of PARTITION BY or ORDER BY, with its operators.
#[derive(PartialEq)]
pub struct SortKey<'p> {
    pub expression: Expr<'p>,
    pub equality: Oid,
    pub ordering: Oid,
    pub nulls_first: bool,
    pub is_hashable: bool,
}

/// The settings of the same names.
pub struct CostSettings {
    pub cpu_operator_cost: f64,
    pub cpu_tuple_cost: f64,
    pub seq_page_cost: f64,
}

impl CostSettings {
    pub fn current() -> Self {
        // SAFETY: plain reads.
        unsafe {
            Self {
                cpu_operator_cost: pg_sys::cpu_operator_cost,
                cpu_tuple_cost: pg_sys::cpu_tuple_cost,
                seq_page_cost: pg_sys::seq_page_cost,
            }
        }
    }
}

impl<'p> Planner<'p> {
    /// # Safety
    /// `root` must be NULL, or have had its target list preprocessed. It and the current memory context must last
    /// for `'p`.
    pub(super) unsafe fn new(root: *mut PlannerInfo) -> Option<Self> {
        (!root.is_null()).then_some(Self(root, PhantomData))
    }

    pub(super) fn as_ptr(self) -> *mut PlannerInfo {
        self.0
    }

    fn root(&self) -> &PlannerInfo {
        // SAFETY: by `new`.
        unsafe { &*self.0 }
    }

    fn query(&self) -> &pg_sys::Query {
        // SAFETY: each level has a query.
        unsafe { &*self.root().parse }
    }

    /// This level's query, and then each that encloses it.
    fn enclosing_queries(&self) -> impl Iterator<Item = &pg_sys::Query> {
        // SAFETY: each level has a parent or NULL.
        let levels = std::iter::successors(Some(self.root()), |root| unsafe { root.parent_root.as_ref() });
        // SAFETY: each level has a query.
        levels.map(|root| unsafe { &*root.parse })
    }

    /// Whether this level or one around it may change rows that a table already has.
    pub fn changes_rows(self) -> bool {
        let only_adds = [pg_sys::CmdType::CMD_SELECT, pg_sys::CmdType::CMD_INSERT];
        self.enclosing_queries().any(|query| {
            !only_adds.contains(&query.commandType) || !query.onConflict.is_null() || query.hasModifyingCTE
        })
    }

    /// Whether this level or one around it has FOR UPDATE or the like.
    pub fn locks_rows(self) -> bool {
        self.enclosing_queries().any(|query| !query.rowMarks.is_null())
    }

    pub fn has_set_returning_outputs(self) -> bool {
        self.query().hasTargetSRFs
    }

    pub fn has_grouping_sets(self) -> bool {
        !self.query().groupingSets.is_null()
    }

    pub fn has_window_calls(self) -> bool {
        self.query().hasWindowFuncs
    }

    /// Whether the first window needs its rows in some order.
    pub fn sorts_for_windows(self) -> bool {
        !self.root().window_pathkeys.is_null()
    }

    /// Whether its rows are those of one relation, neither joined, grouped, multiplied, scored nor locked.
    pub fn reads_one_relation(self) -> bool {
        let query = self.query();
        let is_grouped = query.hasAggs || !query.groupClause.is_null() || self.root().hasHavingQual;
        let changes_rows = self.has_grouping_sets() || query.hasTargetSRFs || query.hasWindowFuncs;
        // SAFETY: the set is made before any relation has paths.
        let relations = unsafe { pg_sys::bms_num_members(self.root().all_baserels) };
        relations == 1 && !is_grouped && !changes_rows && !self.locks_rows()
    }

    /// The first key of ORDER BY and the sum of a constant LIMIT and OFFSET, unless there is a DISTINCT.
    pub fn sort_limit(self) -> Option<(SortKey<'p>, i64)> {
        let query = self.query();
        let constant = |clause: *mut Node| {
            // SAFETY: it is called with an expression.
            let ExprKind::Constant(count) = unsafe { Expr::new(clause) }.kind() else { return None };
            count.get::<i64>(|| "LIMIT or OFFSET".into()).filter(|&count| count >= 0)
        };
        if query.limitCount.is_null() || !query.distinctClause.is_null() {
            return None;
        }
        let offset = if query.limitOffset.is_null() { 0 } else { constant(query.limitOffset)? };
        // SAFETY: it is a list of this level's keys.
        let key = unsafe { self.sort_keys(query.sortClause) }.into_iter().next()?;
        Some((key, constant(query.limitCount)?.checked_add(offset)?))
    }

    /// The target list, including what is there only to be sorted by.
    pub fn outputs(self) -> Vec<Expr<'p>> {
        // SAFETY: a target list holds target entries.
        unsafe { items::<pg_sys::TargetEntry>(self.root().processed_tlist).map(|it| Expr::new((*it).expr)).collect() }
    }

    /// What an outer query reads as its column `number`.
    pub fn output(self, number: i16) -> Option<Expr<'p>> {
        // SAFETY: it returns a target entry or NULL.
        unsafe { Some(Expr::new(pg_sys::get_tle_by_resno(self.root().processed_tlist, number).as_ref()?.expr)) }
    }

    /// The window that a [`WindowCall`](nodes::WindowCall) names.
    pub fn window(self, winref: u32) -> Option<WindowDefinition<'p>> {
        // SAFETY: the list holds this level's window clauses.
        unsafe {
            let mut windows = items::<pg_sys::WindowClause>(self.query().windowClause).map(|window| &*window);
            let window = windows.find(|window| window.winref == winref)?;
            let frame = FrameClause::new(window.frameOptions, !window.orderClause.is_null());
            Some(WindowDefinition {
                partition_by: self.sort_keys(window.partitionClause),
                order_by: self.sort_keys(window.orderClause),
                frame,
                constant_frame: ConstantFrame::of(window, frame),
            })
        }
    }

    /// # Safety
    /// `clauses` must be a list of this level's `SortGroupClause`s.
    unsafe fn sort_keys(self, clauses: *mut List) -> Vec<SortKey<'p>> {
        // SAFETY: as promised.
        unsafe {
            let keys = items::<pg_sys::SortGroupClause>(clauses).map(|clause| SortKey {
                expression: Expr::new(pg_sys::get_sortgroupclause_expr(clause, self.root().processed_tlist)),
                equality: (*clause).eqop,
                ordering: (*clause).sortop,
                nulls_first: (*clause).nulls_first,
                is_hashable: (*clause).hashable,
            });
            keys.collect()
        }
    }

    /// How many distinct values `keys` take in so many rows.
    pub fn estimate_groups(self, keys: &[Expr<'p>], rows: f64) -> f64 {
        // SAFETY: the keys are expressions of the query.
        unsafe { pg_sys::estimate_num_groups(self.0, Expr::to_list(keys), rows, null_mut(), null_mut()) }
    }

    /// Whether a worker may compute `expression`. It never may if that holds a window call.
    pub fn is_parallel_safe(self, expression: Expr<'p>) -> bool {
        // SAFETY: it is an expression of the query.
        unsafe { pg_sys::is_parallel_safe(self.0, expression.as_ptr().cast()) }
    }

    /// Whether any subplan or CTE that has been planned, at any level of the statement, calls a volatile function.
    pub fn has_volatile_subplans(self) -> bool {
        // SAFETY: the planner keeps a root, or NULL, for each of them.
        unsafe {
            let mut roots = items::<PlannerInfo>((*self.root().glob).subroots).filter_map(|root| root.as_ref());
            roots.any(|root| pg_sys::contain_volatile_functions(root.parse.cast()))
        }
    }
}

pub struct SupportRequest<'call>(*mut Node, PhantomData<&'call ()>);

/// A node for the planner, or a null pointer for no answer.
pub struct SupportAnswer(*mut Node);

impl SupportAnswer {
    pub const NONE: Self = Self(std::ptr::null_mut());
}

impl SupportRequest<'_> {
    /// Answers a request for the share of rows that pass.
    pub fn answer_selectivity(&self, share: f64) -> Option<SupportAnswer> {
        // SAFETY: the type matches the tag.
        let estimate: &mut pg_sys::SupportRequestSelectivity =
            unsafe { nodes::downcast(self.0, NodeTag::T_SupportRequestSelectivity) }?;
        estimate.selectivity = share;
        Some(SupportAnswer(self.0))
    }

    /// Answers a request to simplify a call that has a collation, with a copy that has none.
    pub fn answer_without_collation(&self) -> Option<SupportAnswer> {
        // SAFETY: the type matches the tag, and the request holds a call.
        unsafe {
            let simplify: &mut pg_sys::SupportRequestSimplify =
                nodes::downcast(self.0, NodeTag::T_SupportRequestSimplify)?;
            ((*simplify.fcall).inputcollid != Oid::INVALID).then(|| {
                let copy = pg_sys::copyObjectImpl(simplify.fcall.cast()).cast::<pg_sys::FuncExpr>();
                (*copy).inputcollid = Oid::INVALID;
                SupportAnswer(copy.cast())
            })
        }
    }
}

impl<'call> Argument<'call, '_> for SupportRequest<'call> {
    const EXPECTED: &'static str = "internal";

    fn accepts(type_id: Oid) -> bool {
        type_id == pg_sys::INTERNALOID
    }

    unsafe fn read(call: &'call Call, index: usize) -> Self {
        // SAFETY: as promised.
        Self(unsafe { call.datum(index) }.unwrap_or(Datum::null()).cast_mut_ptr(), PhantomData)
    }
}

// SAFETY: it is the request, a node in the planner's memory, or a null pointer.
unsafe impl Returned for SupportAnswer {
    fn accepts(type_id: Oid) -> bool {
        type_id == pg_sys::INTERNALOID
    }

    fn into_datum(self) -> Option<Datum> {
        Some(self.0.into())
    }
}
