//! Tells the node when the query around it wants only outliers, so that it need not hand over the other rows.
//!
//! The outer query keeps its own filter. The node only drops, earlier, rows that the filter would drop.

use std::cell::Cell;

use pgrx::pg_sys::{self, CustomPath, Node, NodeTag, Path, PlannerInfo, RangeTblEntry, RelOptInfo};

use super::layout::Flag;
use super::plan::Payload;
use super::volatility::may_be_volatile;
use crate::baseline::zscore_is_outlier;
use crate::pg::datum::as_float;
use crate::pg::nodes::{downcast, items};
use crate::pg::{call, guard, options, varlena};

thread_local! {
    static PREVIOUS_HOOK: Cell<pg_sys::set_rel_pathlist_hook_type> = const { Cell::new(None) };
}

pub fn init() {
    // SAFETY: hooks are set while a library loads, and the one before ours is still called.
    PREVIOUS_HOOK.set(unsafe { std::ptr::replace(&raw mut pg_sys::set_rel_pathlist_hook, Some(relation_paths)) });
}

unsafe extern "C-unwind" fn relation_paths(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    index: pg_sys::Index,
    entry: *mut RangeTblEntry,
) {
    // SAFETY: these are the planner's arguments. This frame has no destructors for an error to skip.
    unsafe {
        if let Some(previous) = PREVIOUS_HOOK.get() {
            previous(root, relation, index, entry);
        }
        if let Some(subquery) = (*relation).subroot.as_ref().filter(|subquery| (*subquery.parse).hasWindowFuncs) {
            guard::entry(|| add_sieves(&*relation, subquery));
        }
    }
}

unsafe fn add_sieves(relation: &RelOptInfo, subquery: &PlannerInfo) {
    // SAFETY: everything here belongs to the query being planned, and a subquery's paths serve only its relation.
    unsafe {
        for path in items(relation.pathlist).chain(items(relation.partial_pathlist)) {
            let scan = downcast::<pg_sys::SubqueryScanPath, Path>(path, NodeTag::T_SubqueryScanPath);
            let Some(node) = scan.and_then(|scan| node_under(scan.subpath)) else { continue };
            let Some(mut payload) = Payload::of(node) else { continue };
            let conditions = items::<pg_sys::RestrictInfo>(relation.baserestrictinfo);
            let mut conditions = conditions.map(|condition| (*condition).clause.cast::<Node>());
            // A volatile output can be left for after a sort, and a volatile condition can be tested before ours.
            // Both must still run for every row.
            if may_be_volatile(subquery, subquery.processed_tlist.cast())
                || conditions.clone().any(|condition| may_be_volatile(subquery, condition))
            {
                return;
            }
            let score_of = |variable: &pg_sys::Var| {
                let output = pg_sys::get_tle_by_resno(subquery.processed_tlist, variable.varattno).as_ref()?;
                let mut scores = items::<Node>(payload.scanned).skip(payload.layout.columns.len());
                scores.position(|score| pg_sys::equal(score.cast(), output.expr.cast()))
            };
            if let Some(sieve) = conditions.find_map(|condition| flags(condition, &score_of)) {
                payload.layout.sieve = sieve;
                node.custom_private = payload.to_list();
            }
        }
    }
}

/// Looks only through steps that treat each row on its own. A limit or DISTINCT must see all of the rows.
unsafe fn node_under<'a>(path: *mut Path) -> Option<&'a mut CustomPath> {
    // SAFETY: each cast follows the node's tag.
    unsafe {
        node_under(match (*path).type_ {
            NodeTag::T_ProjectionPath => (*path.cast::<pg_sys::ProjectionPath>()).subpath,
            NodeTag::T_SortPath | NodeTag::T_IncrementalSortPath => (*path.cast::<pg_sys::SortPath>()).subpath,
            NodeTag::T_GatherPath => (*path.cast::<pg_sys::GatherPath>()).subpath,
            NodeTag::T_GatherMergePath => (*path.cast::<pg_sys::GatherMergePath>()).subpath,
            _ => return downcast(path, NodeTag::T_CustomPath),
        })
    }
}

/// The parts of a condition that is `is_outlier` of a score with constant options, or an OR of such tests.
unsafe fn flags(condition: *mut Node, score_of: &impl Fn(&pg_sys::Var) -> Option<usize>) -> Option<Vec<Flag>> {
    // SAFETY: each cast follows the node's tag, and the constants have the types that `is_outlier` declares.
    unsafe {
        let flag = |test: *mut Node| {
            let test = downcast::<pg_sys::FuncExpr, _>(test, NodeTag::T_FuncExpr)?;
            let mut arguments = items::<Node>(test.args);
            let score = score_of(downcast(arguments.next()?, NodeTag::T_Var)?)?;
            let mut constant = || {
                let constant = downcast::<pg_sys::Const, _>(arguments.next()?, NodeTag::T_Const)?;
                (!constant.constisnull).then_some(constant.constvalue)
            };
            let (limit, direction) =
                constant().zip(constant()).filter(|_| call::runs(test.funcid, zscore_is_outlier))?;
            Some(Flag { score, threshold: options::valid_threshold(as_float(limit), varlena::contents(direction))? })
        };
        match downcast::<pg_sys::BoolExpr, _>(condition, NodeTag::T_BoolExpr) {
            Some(any) if any.boolop == pg_sys::BoolExprType::OR_EXPR => items(any.args).map(flag).collect(),
            _ => flag(condition).map(|flag| vec![flag]),
        }
    }
}
