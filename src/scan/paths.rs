//! Offers the node to the planner, with its costs, and turns the chosen path into a plan.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_sys::{
    self, CustomPath, List, Node, NodeTag, Path, PathTarget, Plan, PlannerInfo, RelOptInfo, UpperRelationKind,
};

use super::layout::Layout;
use super::query::Scores;
use super::{NAME, batch, node};
use crate::pg::nodes::{self, Static, items};
use crate::pg::{guard, settings};

static METHODS: Static<pg_sys::CustomPathMethods> = Static(pg_sys::CustomPathMethods {
    CustomName: NAME.as_ptr(),
    PlanCustomPath: Some(make_plan),
    ReparameterizeCustomPathByChild: None,
});

thread_local! {
    static PREVIOUS_HOOK: Cell<pg_sys::create_upper_paths_hook_type> = const { Cell::new(None) };
}

pub fn init() {
    // SAFETY: hooks are set while a library loads, and the one before ours is still called.
    PREVIOUS_HOOK.set(unsafe { std::ptr::replace(&raw mut pg_sys::create_upper_paths_hook, Some(upper_paths)) });
}

unsafe extern "C-unwind" fn upper_paths(
    root: *mut PlannerInfo,
    stage: UpperRelationKind::Type,
    input: *mut RelOptInfo,
    output: *mut RelOptInfo,
    extra: *mut c_void,
) {
    // SAFETY: these are the planner's arguments. This frame has no destructors for an error to skip.
    unsafe {
        if let Some(previous) = PREVIOUS_HOOK.get() {
            previous(root, stage, input, output, extra);
        }
        if stage == UpperRelationKind::UPPERREL_WINDOW && settings::scan_is_enabled() {
            guard::entry(|| add_paths(root, input, output));
        }
    }
}

unsafe fn add_paths(root: *mut PlannerInfo, input: *mut RelOptInfo, output: *mut RelOptInfo) {
    // SAFETY: everything here belongs to the query being planned.
    unsafe {
        let (target, cheapest) =
            ((*root).upper_targets[UpperRelationKind::UPPERREL_WINDOW as usize], (*input).cheapest_total_path);
        let Some(scores) = Scores::of(&*root, &*(*cheapest).pathtarget, &*target) else { return };
        let keys = nodes::list(scores.layout.keys.iter().map(|key| scores.columns[key.column]));
        let groups = pg_sys::estimate_num_groups(root, keys, (*cheapest).rows, null_mut(), null_mut());
        // With more groups than that the node would have to sort, which is what the window node does.
        if groups > 1.0 && groups * batch::bytes_per_group(&scores.layout) as f64 > batch::group_budget() as f64 {
            return;
        }
        (*output).consider_parallel = (*input).consider_parallel && scores.is_parallel_safe(root, &*target);
        let builder = Builder { root, output, target, scores, groups };
        let serial = builder.path(cheapest, false);
        if keys.is_null() {
            // The window node too reads its whole input before its first row, but before PostgreSQL 17 it is not charged for that.
            for window in items::<Path>((*output).pathlist)
                .map(|path| &mut *path)
                .filter(|path| path.type_ == NodeTag::T_WindowAggPath)
            {
                window.startup_cost = window.startup_cost.max((*serial).startup_cost).min(window.total_cost);
            }
        }
        pg_sys::add_path(output, serial);

        if let Some(partial) = items::<Path>((*input).partial_pathlist).next().filter(|_| (*output).consider_parallel) {
            let (path, mut rows) = (builder.path(partial, true), (*cheapest).rows);
            pg_sys::add_path(
                output,
                pg_sys::create_gather_path(root, output, path, target, null_mut(), &mut rows).cast(),
            );
            // This lets a filter or aggregate in an outer query run in the workers too.
            pg_sys::add_partial_path(output, builder.path(partial, true));
        }
    }
}

struct Builder {
    root: *mut PlannerInfo,
    output: *mut RelOptInfo,
    target: *mut PathTarget,
    scores: Scores,
    groups: f64,
}

impl Builder {
    unsafe fn path(&self, source: *mut Path, is_parallel: bool) -> *mut Path {
        let Scores { layout, columns, functions, options } = &self.scores;
        // SAFETY: everything here belongs to the query being planned.
        unsafe {
            let wanted = pg_sys::create_empty_pathtarget();
            columns.iter().for_each(|&column| pg_sys::add_column_to_pathtarget(wanted, column.cast(), 0));
            pg_sys::set_pathtarget_cost_width(self.root, wanted);
            let child =
                &mut *pg_sys::create_projection_path(self.root, (*source).parent, source, wanted).cast::<Path>();
            let scans_twice = is_repeatable(self.root, child) && child.total_cost < spool_cost(child);

            // Neither this nor the window node is charged for spilling rows. The window node writes
            // them once and reads them twice; this one reads them once, or scans again if that costs less.
            let operators = (layout.keys.len() + functions.len()) as f64 * pg_sys::cpu_operator_cost;
            let sharers = if is_parallel { f64::from(child.parallel_workers + 1) } else { 1.0 };
            let fitting =
                child.rows * operators + self.groups * sharers * functions.len() as f64 * pg_sys::cpu_tuple_cost;
            let path = Path {
                type_: NodeTag::T_CustomPath,
                pathtype: NodeTag::T_CustomScan,
                parent: self.output,
                pathtarget: self.target,
                parallel_aware: is_parallel,
                parallel_safe: child.parallel_safe && (*self.output).consider_parallel,
                startup_cost: child.total_cost + fitting,
                total_cost: child.total_cost + fitting + child.rows * pg_sys::cpu_tuple_cost / 4.0,
                // Too many groups would be sorted, and workers may share out a second scan differently.
                pathkeys: if layout.keys.is_empty() && !is_parallel { child.pathkeys } else { null_mut() },
                ..*child
            };
            let scanned = columns.iter().copied().chain(functions.iter().map(|function| function.cast()));
            let path = CustomPath {
                path,
                // PostgreSQL 14 assumes that every custom scan can project.
                #[cfg(not(feature = "pg14"))]
                flags: pg_sys::CUSTOMPATH_SUPPORT_PROJECTION,
                custom_paths: nodes::list(std::iter::repeat_n(std::ptr::from_mut(child), 1 + usize::from(scans_twice))),
                custom_private: nodes::list([
                    layout.to_list(),
                    nodes::list(scanned),
                    nodes::list(options.iter().copied()),
                ]),
                methods: &METHODS.0,
                ..Default::default()
            };
            nodes::allocate(path).cast()
        }
    }
}

/// What it would cost to keep a child's rows and read them back.
unsafe fn spool_cost(child: &Path) -> f64 {
    // SAFETY: a path has a target, and the rest are settings.
    unsafe {
        let bytes = child.rows * f64::from((*child.pathtarget).width + 8);
        let pages = if bytes > batch::spool_budget() as f64 { bytes / f64::from(pg_sys::BLCKSZ) } else { 0.0 };
        2.0 * pages * pg_sys::seq_page_cost + child.rows * pg_sys::cpu_operator_cost
    }
}

/// Whether a second run of `path` is sure to give the same rows. Even a STABLE function may not.
unsafe fn is_repeatable(root: *mut PlannerInfo, path: *mut Path) -> bool {
    // SAFETY: each cast follows the node's tag, and a scan's relation has a range table entry and is locked.
    unsafe {
        let is_fixed = |node: *mut Node| !pg_sys::contain_mutable_functions(node) && !pg_sys::contain_subplans(node);
        if !is_fixed((*(*path).pathtarget).exprs.cast()) {
            return false;
        }
        match ((*path).type_, (*path).pathtype) {
            (NodeTag::T_ProjectionPath, _) => is_repeatable(root, (*path.cast::<pg_sys::ProjectionPath>()).subpath),
            (NodeTag::T_AppendPath, _) => {
                items((*path.cast::<pg_sys::AppendPath>()).subpaths).all(|part| is_repeatable(root, part))
            }
            (_, NodeTag::T_SeqScan | NodeTag::T_IndexScan | NodeTag::T_IndexOnlyScan | NodeTag::T_BitmapHeapScan) => {
                let relation = &*(*path).parent;
                let table = pgrx::PgRelation::open((**(*root).simple_rte_array.add(relation.relid as usize)).relid);
                table.rd_tableam == pg_sys::GetHeapamTableAmRoutine()
                    && items::<pg_sys::RestrictInfo>(relation.baserestrictinfo)
                        .all(|qual| is_fixed((*qual).clause.cast()))
            }
            _ => false,
        }
    }
}

unsafe extern "C-unwind" fn make_plan(
    root: *mut PlannerInfo,
    _relation: *mut RelOptInfo,
    path: *mut CustomPath,
    target_list: *mut List,
    _clauses: *mut List,
    children: *mut List,
) -> *mut Plan {
    // SAFETY: `custom_private` is what `Builder::path` stored, and the children were planned from its paths.
    guard::entry(|| unsafe {
        let private: Vec<_> = items::<List>((*path).custom_private).collect();
        let mut layout = Layout::from_list(private[0]);
        items(children).for_each(|child| skip_projection(root, child, &mut layout));

        let scanned = (1..)
            .zip(items(private[1]))
            .map(|(number, expression)| pg_sys::makeTargetEntry(expression, number, null_mut(), false));
        let mut plan = pg_sys::CustomScan {
            flags: (*path).flags,
            custom_plans: children,
            custom_exprs: private[2],
            custom_private: layout.to_list(),
            custom_scan_tlist: nodes::list(scanned),
            methods: &node::PLAN_METHODS.0,
            ..Default::default()
        };
        plan.scan.plan.type_ = NodeTag::T_CustomScan;
        plan.scan.plan.targetlist = target_list;
        nodes::allocate(plan).cast()
    })
}

/// Lets a sequential scan hand over its rows as they are stored, when the node wants only plain columns.
unsafe fn skip_projection(root: *mut PlannerInfo, child: *mut Plan, layout: &mut Layout) {
    // SAFETY: the cast follows the node's tag, and a plan's target list holds target entries.
    unsafe {
        let Some(scan) = nodes::downcast::<pg_sys::Scan, _>(child, NodeTag::T_SeqScan) else { return };
        let numbers = items::<pg_sys::TargetEntry>(scan.plan.targetlist).map(|entry| {
            nodes::downcast::<pg_sys::Var, _>((*entry).expr, NodeTag::T_Var)
                .map(|var| var.varattno)
                .filter(|&number| number > 0)
        });
        let stored = pg_sys::build_physical_tlist(root, pg_sys::find_base_rel(root, scan.scanrelid as i32));
        if let (Some(numbers), false) = (numbers.collect::<Option<Vec<_>>>(), stored.is_null()) {
            layout.columns.iter_mut().zip(numbers).for_each(|(column, number)| column.source = number as usize - 1);
            scan.plan.targetlist = stored;
        }
    }
}
