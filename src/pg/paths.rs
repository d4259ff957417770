//! The planner's relations and paths, and the hooks that show them to an extension.

use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;

use pgrx::pg_sys::UpperRelationKind::{self, UPPERREL_WINDOW};
use pgrx::pg_sys::{self, NodeTag, PathTarget, PlannerInfo, RelOptInfo};

use super::guard;
use super::nodes::{Expr, items};
use super::planner::Planner;
use super::subquery::{InnerBound, Subquery};

/// A table, a subquery or a step of a query, with the ways to compute it.
#[derive(Clone, Copy)]
pub struct Relation<'p> {
    raw: *mut RelOptInfo,
    planner: Planner<'p>,
}

/// One way to compute a relation.
#[derive(Clone, Copy)]
pub struct Path<'p> {
    raw: *mut pg_sys::Path,
    planner: Planner<'p>,
}

/// What a [`Path`] does, and to which input.
pub enum PathKind<'p> {
    /// A sequential, index or bitmap scan.
    TableScan(Relation<'p>),
    SubqueryScan(Path<'p>),
    Append(Vec<Path<'p>>),
    Projection(Path<'p>),
    /// Whole or incremental.
    Sort(Path<'p>),
    /// With or without a merge.
    Gather(Path<'p>),
    Window(Path<'p>),
    Other,
}

/// The step at which the planner has made its paths for a query's windows.
pub struct WindowStage<'p> {
    pub planner: Planner<'p>,
    pub input: Relation<'p>,
    pub output: Relation<'p>,
    target: *mut PathTarget,
}

/// What the planner needs to know of a new path that returns a row for each of its child's.
pub struct PathProperties {
    pub startup_cost: f64,
    pub total_cost: f64,
    pub is_parallel_aware: bool,
    pub keeps_order: bool,
}

/// A path that nothing else refers to, so that the planner may free it.
pub struct NewPath<'p>(*mut pg_sys::Path, PhantomData<Path<'p>>);

/// Adding a path may free others, so these are added only when the hook has returned and holds no [`Path`].
#[derive(Default)]
pub struct NewPaths<'p> {
    pub complete: Vec<NewPath<'p>>,
    /// Each gives one process's share of the rows.
    pub partial: Vec<NewPath<'p>>,
}

impl<'p> Relation<'p> {
    fn info(&self) -> &RelOptInfo {
        // SAFETY: relations last as long as the planning.
        unsafe { &*self.raw }
    }

    pub fn paths(self) -> Vec<Path<'p>> {
        // SAFETY: it is a list of this level's paths.
        unsafe { Path::from_list(self.info().pathlist, self.planner) }
    }

    /// The cheapest comes first.
    pub fn partial_paths(self) -> Vec<Path<'p>> {
        // SAFETY: it is a list of this level's paths.
        unsafe { Path::from_list(self.info().partial_pathlist, self.planner) }
    }

    /// `None` until all its paths have been added.
    pub fn cheapest_path(self) -> Option<Path<'p>> {
        let raw = self.info().cheapest_total_path;
        (!raw.is_null()).then_some(Path { raw, planner: self.planner })
    }

    /// The conditions that concern this relation alone.
    pub fn quals(self) -> Vec<Expr<'p>> {
        // SAFETY: each item wraps an expression.
        unsafe {
            items::<pg_sys::RestrictInfo>(self.info().baserestrictinfo).map(|it| Expr::new((*it).clause)).collect()
        }
    }

    /// The query that has it in FROM. `None` if it is only a part of such a relation, as a partition is.
    pub fn query(self) -> Option<Planner<'p>> {
        (self.info().reloptkind == pg_sys::RelOptKind::RELOPT_BASEREL).then_some(self.planner)
    }

    pub fn subquery(self) -> Option<Planner<'p>> {
        // SAFETY: it is NULL until the subquery has been planned.
        unsafe { Planner::new(self.info().subroot) }
    }

    pub fn is_heap_table(self) -> bool {
        let info = self.info();
        // SAFETY: a table has a range table entry, and is locked.
        info.relid != 0
            && info.rtekind == pg_sys::RTEKind::RTE_RELATION
            && unsafe {
                let entry = *(*self.planner.as_ptr()).simple_rte_array.add(info.relid as usize);
                pgrx::PgRelation::open((*entry).relid).rd_tableam == pg_sys::GetHeapamTableAmRoutine()
            }
    }

    /// Whether workers may compute it.
    pub fn considers_parallel(self) -> bool {
        self.info().consider_parallel
    }

    pub fn set_considers_parallel(self, is_allowed: bool) {
        // SAFETY: a plain write.
        unsafe { (*self.raw).consider_parallel = is_allowed }
    }
}

impl<'p> Path<'p> {
    /// # Safety
    /// `list` must be NIL or a list of the paths of `planner`.
    unsafe fn from_list(list: *const pg_sys::List, planner: Planner<'p>) -> Vec<Self> {
        // SAFETY: as promised.
        unsafe { items(list) }.map(|raw| Self { raw, planner }).collect()
    }

    pub fn as_ptr(self) -> *mut pg_sys::Path {
        self.raw
    }

    fn header(&self) -> &pg_sys::Path {
        // SAFETY: no path is freed while a hook runs.
        unsafe { &*self.raw }
    }

    pub fn kind(self) -> PathKind<'p> {
        let input = |raw| Self { raw, ..self };
        let relation = Relation { raw: self.header().parent, planner: self.planner };
        // SAFETY: each cast follows the node's tag.
        unsafe {
            match (self.header().type_, self.header().pathtype) {
                (NodeTag::T_SubqueryScanPath, _) => relation.subquery().map_or(PathKind::Other, |planner| {
                    PathKind::SubqueryScan(Self {
                        raw: (*self.raw.cast::<pg_sys::SubqueryScanPath>()).subpath,
                        planner,
                    })
                }),
                (NodeTag::T_AppendPath, _) => {
                    PathKind::Append(Self::from_list((*self.raw.cast::<pg_sys::AppendPath>()).subpaths, self.planner))
                }
                (NodeTag::T_ProjectionPath, _) => {
                    PathKind::Projection(input((*self.raw.cast::<pg_sys::ProjectionPath>()).subpath))
                }
                (NodeTag::T_SortPath | NodeTag::T_IncrementalSortPath, _) => {
                    PathKind::Sort(input((*self.raw.cast::<pg_sys::SortPath>()).subpath))
                }
                (NodeTag::T_GatherPath, _) => PathKind::Gather(input((*self.raw.cast::<pg_sys::GatherPath>()).subpath)),
                (NodeTag::T_GatherMergePath, _) => {
                    PathKind::Gather(input((*self.raw.cast::<pg_sys::GatherMergePath>()).subpath))
                }
                (NodeTag::T_WindowAggPath, _) => {
                    PathKind::Window(input((*self.raw.cast::<pg_sys::WindowAggPath>()).subpath))
                }
                (
                    _,
                    NodeTag::T_SeqScan | NodeTag::T_IndexScan | NodeTag::T_IndexOnlyScan | NodeTag::T_BitmapHeapScan,
                ) => PathKind::TableScan(relation),
                _ => PathKind::Other,
            }
        }
    }

    pub fn rows(self) -> f64 {
        self.header().rows
    }

    pub fn workers(self) -> i32 {
        self.header().parallel_workers
    }

    pub fn startup_cost(self) -> f64 {
        self.header().startup_cost
    }

    pub fn total_cost(self) -> f64 {
        self.header().total_cost
    }

    /// Makes the startup cost at least `cost`, as far as the total allows.
    pub fn raise_startup_cost(self, cost: f64) {
        // SAFETY: a plain write.
        unsafe { (*self.raw).startup_cost = self.startup_cost().max(cost).min(self.total_cost()) }
    }

    /// The bytes in an average row.
    pub fn width(self) -> i32 {
        // SAFETY: a path has a target.
        unsafe { (*self.header().pathtarget).width }
    }

    pub fn outputs(self) -> Vec<Expr<'p>> {
        // SAFETY: a path has a target, which lists expressions.
        unsafe { Expr::from_list((*self.header().pathtarget).exprs) }
    }

    /// The same rows, giving just `outputs`.
    pub fn projected(self, outputs: &[Expr<'p>]) -> Self {
        let root = self.planner.as_ptr();
        let target = target_of(self.planner, outputs);
        // SAFETY: everything here belongs to the query being planned.
        let raw = unsafe { pg_sys::create_projection_path(root, self.header().parent, self.raw, target) }.cast();
        Self { raw, ..self }
    }
}

fn target_of<'p>(planner: Planner<'p>, outputs: &[Expr<'p>]) -> *mut PathTarget {
    // SAFETY: everything here belongs to the query being planned.
    unsafe {
        let target = pg_sys::create_empty_pathtarget();
        outputs.iter().for_each(|output| pg_sys::add_column_to_pathtarget(target, output.as_ptr(), 0));
        pg_sys::set_pathtarget_cost_width(planner.as_ptr(), target)
    }
}

impl<'p> WindowStage<'p> {
    /// What each of the stage's paths must compute.
    pub fn outputs(&self) -> Vec<Expr<'p>> {
        // SAFETY: a target lists expressions.
        unsafe { Expr::from_list((*self.target).exprs) }
    }

    /// A step on the way to this stage, whose paths give just `outputs`.
    pub fn step_to(&self, outputs: &[Expr<'p>]) -> Self {
        Self { target: target_of(self.planner, outputs), ..*self }
    }

    /// A new path as the input of another. The planner is never given it to free.
    pub fn as_input(&self, path: NewPath<'p>) -> Path<'p> {
        Path { raw: path.0, planner: self.planner }
    }

    /// The part that all kinds of path share, for one of this stage that reads `child`.
    pub fn path_header(&self, child: Path<'p>, properties: &PathProperties) -> pg_sys::Path {
        let child = child.header();
        pg_sys::Path {
            parent: self.output.raw,
            pathtarget: self.target,
            parallel_aware: properties.is_parallel_aware,
            parallel_safe: child.parallel_safe && self.output.considers_parallel(),
            startup_cost: properties.startup_cost,
            total_cost: properties.total_cost,
            pathkeys: if properties.keeps_order { child.pathkeys } else { null_mut() },
            ..*child
        }
    }

    /// Collects in the leader the rows of a partial path, of which there are `rows` in all.
    pub fn gather(&self, partial: NewPath<'p>, mut rows: f64) -> NewPath<'p> {
        let root = self.planner.as_ptr();
        // SAFETY: everything here belongs to the query being planned, and the result is new.
        unsafe {
            let path = pg_sys::create_gather_path(root, self.output.raw, partial.0, self.target, null_mut(), &mut rows);
            NewPath::new(path.cast())
        }
    }
}

impl NewPath<'_> {
    /// # Safety
    /// `path` must be a whole path in the planner's memory, and nothing else may refer to it.
    pub unsafe fn new(path: *mut pg_sys::Path) -> Self {
        Self(path, PhantomData)
    }
}

/// What an extension does while a query is planned.
#[derive(Clone, Copy)]
pub struct PlannerHooks {
    /// Offers further ways to compute a query's windows.
    pub window_paths: for<'p> fn(&WindowStage<'p>) -> NewPaths<'p>,
    /// Names bounds on the rows that a windowed subquery needs. If there are any, it is planned again with them.
    pub inner_bounds: for<'p> fn(&Subquery<'p>) -> Vec<InnerBound<'p>>,
    /// Sees each table or subquery in FROM, once that has its paths.
    pub relation_planned: fn(Relation),
}

#[derive(Clone, Copy)]
struct InstalledHooks {
    own: PlannerHooks,
    previous_upper_paths: pg_sys::create_upper_paths_hook_type,
    previous_relation_paths: pg_sys::set_rel_pathlist_hook_type,
}

thread_local! {
    static INSTALLED: Cell<Option<InstalledHooks>> = const { Cell::new(None) };
}

impl PlannerHooks {
    pub fn install(self) {
        assert!(INSTALLED.get().is_none(), "hooks are installed once");
        // SAFETY: the hooks that were there before ours are still called.
        INSTALLED.set(Some(unsafe {
            InstalledHooks {
                own: self,
                previous_upper_paths: (&raw mut pg_sys::create_upper_paths_hook).replace(Some(upper_paths)),
                previous_relation_paths: (&raw mut pg_sys::set_rel_pathlist_hook).replace(Some(relation_paths)),
            }
        }));
    }
}

unsafe extern "C-unwind" fn upper_paths(
    root: *mut PlannerInfo,
    kind: UpperRelationKind::Type,
    input: *mut RelOptInfo,
    output: *mut RelOptInfo,
    extra: *mut c_void,
) {
    let Some(hooks) = INSTALLED.get() else { return };
    // SAFETY: these are the planner's arguments. This frame has no destructors for an error to skip.
    unsafe {
        if let Some(previous) = hooks.previous_upper_paths {
            previous(root, kind, input, output, extra);
        }
        let (UPPERREL_WINDOW, Some(planner)) = (kind, Planner::new(root)) else { return };
        guard::entry(|| {
            let paths = (hooks.own.window_paths)(&WindowStage {
                planner,
                input: Relation { raw: input, planner },
                output: Relation { raw: output, planner },
                target: (*root).upper_targets[UPPERREL_WINDOW as usize],
            });
            paths.partial.into_iter().for_each(|path| pg_sys::add_partial_path(output, path.0));
            paths.complete.into_iter().for_each(|path| pg_sys::add_path(output, path.0));
        });
    }
}

unsafe extern "C-unwind" fn relation_paths(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    index: pg_sys::Index,
    entry: *mut pg_sys::RangeTblEntry,
) {
    let Some(hooks) = INSTALLED.get() else { return };
    // SAFETY: these are the planner's arguments. This frame has no destructors for an error to skip.
    unsafe {
        // This comes first, because it discards the relation's paths.
        guard::entry(|| {
            if let Some(subquery) = Planner::new(root).and_then(|outer| Subquery::windowed(outer, relation, entry)) {
                let bounds = (hooks.own.inner_bounds)(&subquery);
                subquery.plan_again(&bounds);
            }
        });
        if let Some(previous) = hooks.previous_relation_paths {
            previous(root, relation, index, entry);
        }
        if let Some(planner) = Planner::new(root) {
            guard::entry(|| (hooks.own.relation_planned)(Relation { raw: relation, planner }));
        }
    }
}
