//! Offers the node to the planner, with its costs.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Node, NodeTag, Path, PathTarget, PlannerInfo, RelOptInfo, UpperRelationKind, WindowAggPath};

use super::batch;
use super::layout::Layout;
use super::plan::Payload;
use super::query::Scores;
use crate::pg::nodes::{self, items};
use crate::pg::{guard, settings};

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
        let can_hash =
            groups <= 1.0 || groups * batch::bytes_per_group(&scores.layout) as f64 <= batch::group_budget() as f64;
        (*output).consider_parallel = (*input).consider_parallel && scores.is_parallel_safe(root, &*target);
        let builder = Builder { root, output, target, scores, groups };

        // Adding a path may free others, so all are made first.
        let windows = items::<Path>((*output).pathlist).filter_map(as_window);
        let is_sorted = !(*root).window_pathkeys.is_null();
        let mut paths: Vec<_> = windows.clone().filter(|_| is_sorted).map(|window| builder.presorted(window)).collect();
        if can_hash {
            let serial = builder.hashed(cheapest, false);
            // Before PostgreSQL 17, the window node is not charged for reading a whole partition before its first row.
            for WindowAggPath { path, .. } in windows.filter(|_| keys.is_null()) {
                path.startup_cost = path.startup_cost.max((*serial).startup_cost).min(path.total_cost);
            }
            paths.push(serial);
        }
        let partial =
            items::<Path>((*input).partial_pathlist).next().filter(|_| can_hash && (*output).consider_parallel);
        if let Some(partial) = partial {
            let (path, mut rows) = (builder.hashed(partial, true), (*cheapest).rows);
            paths.push(pg_sys::create_gather_path(root, output, path, target, null_mut(), &mut rows).cast());
            // This lets a filter or aggregate in an outer query run in the workers too.
            pg_sys::add_partial_path(output, builder.hashed(partial, true));
        }
        paths.into_iter().for_each(|path| pg_sys::add_path(output, path));
    }
}

fn as_window<'a>(path: *mut Path) -> Option<&'a mut WindowAggPath> {
    // SAFETY: the callers pass the planner's paths.
    unsafe { nodes::downcast(path, NodeTag::T_WindowAggPath) }
}

struct Builder {
    root: *mut PlannerInfo,
    output: *mut RelOptInfo,
    target: *mut PathTarget,
    scores: Scores,
    groups: f64,
}

impl Builder {
    /// Reads `source` in any order, and holds all groups at once.
    unsafe fn hashed(&self, source: *mut Path, is_parallel: bool) -> *mut Path {
        // SAFETY: everything here belongs to the query being planned.
        unsafe {
            let child = self.projected(source);
            let scans_twice = is_repeatable(self.root, child) && (*child).total_cost < spool_cost(&*child);
            let processes = if is_parallel { (*child).parallel_workers + 1 } else { 1 };
            let path = Path {
                parallel_aware: is_parallel,
                // Too many groups would be sorted, and workers may share out a second scan differently.
                pathkeys: if self.scores.layout.keys.is_empty() && !is_parallel {
                    (*child).pathkeys
                } else {
                    null_mut()
                },
                ..self.costed(&*child, self.groups * f64::from(processes))
            };
            let children = nodes::list(std::iter::repeat_n(child, 1 + usize::from(scans_twice)));
            Payload::new(self.scores.layout.clone(), &self.scores).into_path(path, children)
        }
    }

    /// Takes the place of window nodes on their sorted input, and holds one group at a time.
    unsafe fn presorted(&self, window: &WindowAggPath) -> *mut Path {
        let mut source = window.subpath;
        while let Some(lower) = as_window(source) {
            source = lower.subpath;
        }
        // SAFETY: everything here belongs to the query being planned.
        unsafe {
            // A sort cannot project, so its columns are used where they stand if they are all there.
            let place = |&column: &*mut Node| {
                items::<c_void>((*(*source).pathtarget).exprs).position(|other| pg_sys::equal(other, column.cast()))
            };
            let mut layout = Layout { is_presorted: true, ..self.scores.layout.clone() };
            match self.scores.columns.iter().map(place).collect::<Option<Vec<_>>>() {
                Some(places) => layout.columns = places,
                None => source = self.projected(source),
            }
            let mut path = self.costed(&*source, 1.0);
            path.startup_cost = path.startup_cost.min(window.path.startup_cost);
            Payload::new(layout, &self.scores).into_path(path, nodes::list([source]))
        }
    }

    /// `source`, giving just the node's columns.
    unsafe fn projected(&self, source: *mut Path) -> *mut Path {
        // SAFETY: everything here belongs to the query being planned.
        unsafe {
            let wanted = pg_sys::create_empty_pathtarget();
            self.scores.columns.iter().for_each(|&column| pg_sys::add_column_to_pathtarget(wanted, column.cast(), 0));
            pg_sys::set_pathtarget_cost_width(self.root, wanted);
            pg_sys::create_projection_path(self.root, (*source).parent, source, wanted).cast()
        }
    }

    /// Neither this nor the window node is charged for spilling rows. The window node writes them once and reads
    /// them twice; this one reads them once, or scans again if that costs less.
    unsafe fn costed(&self, child: &Path, groups_held: f64) -> Path {
        let (keys, scores) = (self.scores.layout.keys.len() as f64, self.scores.functions.len() as f64);
        // SAFETY: the relation is the planner's, and the rest are settings.
        unsafe {
            let fitting = child.rows * (keys + scores) * pg_sys::cpu_operator_cost
                + groups_held * scores * pg_sys::cpu_tuple_cost;
            Path {
                parent: self.output,
                pathtarget: self.target,
                parallel_aware: false,
                parallel_safe: child.parallel_safe && (*self.output).consider_parallel,
                startup_cost: child.total_cost + fitting,
                total_cost: child.total_cost + fitting + child.rows * pg_sys::cpu_tuple_cost / 4.0,
                ..*child
            }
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
