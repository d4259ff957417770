//! What a path of the node carries, and how it becomes a plan.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, CustomPath, List, NodeTag, Path, Plan, PlannerInfo, RelOptInfo};

use super::layout::Layout;
use super::query::Scores;
use super::{NAME, node};
use crate::pg::nodes::{self, Static, items};
use crate::pg::{guard, varlena};

static METHODS: Static<pg_sys::CustomPathMethods> = Static(pg_sys::CustomPathMethods {
    CustomName: NAME.as_ptr(),
    PlanCustomPath: Some(make_plan),
    ReparameterizeCustomPathByChild: None,
});

/// A path's `custom_private`, which may hold only nodes and lists.
pub struct Payload {
    pub layout: Layout,
    /// The expressions of the scan tuple.
    pub scanned: *mut List,
    options: *mut List,
}

impl Payload {
    pub fn new(layout: Layout, scores: &Scores) -> Self {
        let scanned = scores.columns.iter().copied().chain(scores.functions.iter().map(|function| function.cast()));
        Self { layout, scanned: nodes::list(scanned), options: nodes::list(scores.options.iter().copied()) }
    }

    /// `None` if the path is another extension's.
    pub fn of(path: &CustomPath) -> Option<Self> {
        // SAFETY: a path with our methods holds what `to_list` made.
        std::ptr::eq(path.methods, &METHODS.0).then(|| unsafe {
            let parts: Vec<_> = items::<List>(path.custom_private).collect();
            Self { layout: Layout::from_list(parts[0]), scanned: parts[1], options: parts[2] }
        })
    }

    pub fn to_list(&self) -> *mut List {
        nodes::list([self.layout.to_list(), self.scanned, self.options])
    }

    /// The node's path, with the costs and properties in `path`.
    pub fn into_path(self, path: Path, children: *mut List) -> *mut Path {
        let path = CustomPath {
            path: Path { type_: NodeTag::T_CustomPath, pathtype: NodeTag::T_CustomScan, ..path },
            // PostgreSQL 14 assumes that every custom scan can project.
            #[cfg(not(feature = "pg14"))]
            flags: pg_sys::CUSTOMPATH_SUPPORT_PROJECTION,
            custom_paths: children,
            custom_private: self.to_list(),
            methods: &METHODS.0,
            ..Default::default()
        };
        nodes::allocate(path).cast()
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
        let Payload { mut layout, scanned, options } = Payload::of(&*path).expect("our own path");
        items(children).for_each(|child| skip_projection(root, child, &mut layout));

        let scanned = (1..)
            .zip(items(scanned))
            .map(|(number, expression)| pg_sys::makeTargetEntry(expression, number, null_mut(), false));
        let mut plan = pg_sys::CustomScan {
            flags: (*path).flags,
            custom_exprs: options,
            custom_private: layout.to_list(),
            custom_scan_tlist: nodes::list(scanned),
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
