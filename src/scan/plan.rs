//! The node as the planner holds it: a `CustomPath`, and then a `CustomScan`.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, CustomPath, List, NodeTag, Plan, PlannerInfo, RelOptInfo};

use super::layout::Layout;
use super::query::{Scores, is_window_call};
use super::{NAME, node};
use crate::pg::nodes::{self, Expr, Static, items};
use crate::pg::paths::{NewPath, Path, PathProperties, WindowStage};
use crate::pg::{guard, varlena};

static METHODS: Static<pg_sys::CustomPathMethods> = Static(pg_sys::CustomPathMethods {
    CustomName: NAME.as_ptr(),
    PlanCustomPath: Some(make_plan),
    ReparameterizeCustomPathByChild: None,
});

/// A path that computes `scores` from the rows of `child`. A second scan must give the same rows again.
pub fn new_path<'p>(
    stage: &WindowStage<'p>,
    scores: &Scores<'p>,
    child: Path<'p>,
    second_scan: Option<Path<'p>>,
    properties: &PathProperties,
) -> NewPath<'p> {
    let mut header = stage.path_header(child, properties);
    // Processes that each computed all the scores could break ties in the order differently, and so disagree.
    header.parallel_safe &= properties.is_parallel_aware || !scores.layout.counts_rows();
    let path = CustomPath {
        path: pg_sys::Path { type_: NodeTag::T_CustomPath, pathtype: NodeTag::T_CustomScan, ..header },
        // PostgreSQL 14 assumes that every custom scan can project.
        #[cfg(not(feature = "pg14"))]
        flags: pg_sys::CUSTOMPATH_SUPPORT_PROJECTION,
        custom_paths: nodes::list([child].into_iter().chain(second_scan).map(Path::as_ptr)),
        custom_private: scores.to_list(),
        methods: &METHODS.0,
        ..Default::default()
    };
    // SAFETY: it is whole and new.
    unsafe { NewPath::new(nodes::allocate(path).cast()) }
}

/// A path that [`new_path`] made.
pub struct NodePath<'p>(Path<'p>);

impl<'p> NodePath<'p> {
    pub fn of(path: Path<'p>) -> Option<Self> {
        // SAFETY: the type matches the tag.
        let custom: &CustomPath = unsafe { nodes::downcast(path.as_ptr(), NodeTag::T_CustomPath) }?;
        std::ptr::eq(custom.methods, &METHODS.0).then_some(Self(path))
    }

    pub fn scores(&self) -> Scores<'p> {
        // SAFETY: a path with our methods holds what `to_list` made.
        unsafe { Scores::from_list((*self.0.as_ptr().cast::<CustomPath>()).custom_private) }
    }

    pub fn set_scores(&self, scores: &Scores<'p>) {
        // SAFETY: it is a custom path.
        unsafe { (*self.0.as_ptr().cast::<CustomPath>()).custom_private = scores.to_list() }
    }
}

impl<'p> Scores<'p> {
    /// For a path's `custom_private`, which may hold only nodes and lists.
    fn to_list(&self) -> *mut List {
        let [columns, calls, options] = [&self.columns, &self.calls, &self.options].map(|part| Expr::to_list(part));
        nodes::list([self.layout.to_list(), columns, calls, options])
    }

    /// # Safety
    /// `list` must be what [`to_list`](Self::to_list) returned, in the planning that is under way.
    unsafe fn from_list(list: *mut List) -> Self {
        // SAFETY: as promised.
        unsafe {
            let parts: Vec<_> = items::<List>(list).collect();
            let [layout, columns, calls, options] = parts[..] else { unreachable!("four lists") };
            Self {
                layout: Layout::from_list(layout),
                columns: Expr::from_list(columns),
                calls: Expr::from_list(calls),
                options: Expr::from_list(options),
            }
        }
    }

    /// The plan's `custom_scan_tlist`: the columns, the scores as plain calls, and the scores again as window calls.
    ///
    /// `setrefs.c` needs the window calls, to turn each use of one into a reference to its entry's number. But
    /// PostgreSQL 18 cannot print a window call that has no window node. So each has the number of its plain call,
    /// which EXPLAIN finds first, and nothing reads the window calls' own columns.
    fn scan_target_list(&self) -> *mut List {
        let entries = (1..).zip(self.columns.iter().chain(&self.calls).copied());
        let plain = |entry: Expr<'p>| if is_window_call(entry) { entry.without_windows() } else { entry };
        let printed = entries.clone().map(|(number, entry)| (number, plain(entry)));
        let matched = entries.filter(|&(_, entry)| is_window_call(entry));
        nodes::list(printed.chain(matched).map(|(number, expression)| {
            // SAFETY: it is an expression.
            unsafe { pg_sys::makeTargetEntry(expression.as_ptr(), number, null_mut(), false) }
        }))
    }
}

impl Layout {
    /// As one constant, which survives the copying of cached plans and the journey to workers.
    fn to_list(&self) -> *mut List {
        let json = varlena::datum(&serde_json::to_vec(self).expect("plain data"));
        // SAFETY: the datum is a bytea.
        unsafe { nodes::list([pg_sys::makeConst(pg_sys::BYTEAOID, -1, pg_sys::Oid::INVALID, -1, json, false, false)]) }
    }

    /// # Safety
    /// `list` must be a copy of what [`to_list`](Self::to_list) returned.
    pub unsafe fn from_list(list: *mut List) -> Self {
        // SAFETY: as promised.
        let json = unsafe { items::<pg_sys::Const>(list).next().map(|json| varlena::contents((*json).constvalue)) };
        json.and_then(|json| serde_json::from_slice(json).ok()).expect("the planner's layout")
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
    // SAFETY: the path is ours, and the children were planned from its paths.
    guard::entry(|| unsafe {
        let mut scores = Scores::from_list((*path).custom_private);
        items(children).for_each(|child| skip_projection(root, child, &mut scores.layout));
        let mut plan = pg_sys::CustomScan {
            flags: (*path).flags,
            custom_exprs: Expr::to_list(&scores.options),
            custom_private: scores.layout.to_list(),
            custom_scan_tlist: scores.scan_target_list(),
            methods: &node::PLAN_METHODS.0,
            ..Default::default()
        };
        plan.scan.plan.type_ = NodeTag::T_CustomScan;
        plan.scan.plan.targetlist = target_list;
        // Not in `custom_plans`, because Citus looks only in these two for a scan that needs its subplans run.
        let mut children = items::<Plan>(children);
        plan.scan.plan.lefttree = children.next().unwrap_or_default();
        plan.scan.plan.righttree = children.next().unwrap_or_default();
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
            layout.columns = numbers.into_iter().map(|number| number as usize - 1).collect();
            scan.plan.targetlist = stored;
        }
    }
}
