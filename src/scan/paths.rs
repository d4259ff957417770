//! Offers the node to the planner, with its costs.

#![forbid(unsafe_code)]

use pgrx::pg_sys::BLCKSZ;

use super::layout::Grouping;
use super::query::Scores;
use super::{batch, plan, quals};
use crate::pg::nodes::Expr;
use crate::pg::paths::{NewPath, NewPaths, Path, PathKind, PathProperties, WindowStage};
use crate::pg::planner::CostSettings;
use crate::pg::row_codec::RecordHeader;
use crate::pg::settings;

/// The share of `cpu_tuple_cost` for returning a row. The window node is charged all of it, but forms and stores a
/// tuple, where this node only points at values.
const ROW_COST_SHARE: f64 = 0.25;
/// What it costs to put a row in its bucket and sort it there, in `cpu_operator_cost`.
const SORT_OPERATORS: f64 = 4.0;
/// Fewer rows sort in less time than it takes to set the buckets up.
const LEAST_PARTITIONED_ROWS: f64 = 500.0;
/// PostgreSQL's sort abbreviates keys such as text and numeric, so it gains as partitions grow. Up to here it is slower.
const MOST_ROWS_SORTED_BY_CALLS: f64 = 5000.0;

pub fn window_paths<'p>(stage: &WindowStage<'p>) -> NewPaths<'p> {
    let Some(mut builder) = PathBuilder::new(stage) else { return NewPaths::default() };
    let Scores { layout, calls, .. } = &mut builder.scores;
    layout.top = quals::top_rows(stage.planner, &|key| calls.iter().position(|&call| call == key));
    builder.paths()
}

struct PathBuilder<'a, 'p> {
    stage: &'a WindowStage<'p>,
    cheapest_input: Path<'p>,
    scores: Scores<'p>,
    groups: f64,
}

impl<'a, 'p> PathBuilder<'a, 'p> {
    fn new(stage: &'a WindowStage<'p>) -> Option<Self> {
        if !settings::scan_is_enabled() {
            return None;
        }
        let cheapest_input = stage.input.cheapest_path()?;
        let scores = Scores::of(stage.planner, &cheapest_input.outputs(), &stage.outputs())?;
        let groups = stage.planner.estimate_groups(&scores.keys(), cheapest_input.rows());
        Some(Self { stage, cheapest_input, scores, groups })
    }

    fn paths(&self) -> NewPaths<'p> {
        let stage = self.stage;
        // The planner has ruled workers out, as it does for any window call.
        let is_safe = |output: &Expr<'p>| stage.planner.is_parallel_safe(output.without_windows());
        let allows_workers = stage.input.considers_parallel() && stage.outputs().iter().all(is_safe);
        stage.output.set_considers_parallel(allows_workers);

        let mut paths = NewPaths::default();
        let mut windows = stage.output.paths();
        windows.retain(|path| matches!(path.kind(), PathKind::Window(_)));
        let is_plain = !self.scores.layout.has_moving_frames() && !self.scores.needs_lower_node();
        if stage.planner.sorts_for_windows() && is_plain {
            paths.complete.extend(windows.iter().map(|&window| self.presorted(window)));
        }
        let Some(serial) = self.unordered(self.cheapest_input, false) else { return paths };
        if is_plain && self.scores.layout.keys.is_empty() {
            // Before PostgreSQL 17, the window node is not charged for reading a whole partition before its first row.
            let startup_cost = self.costed(self.cheapest_input.projected(&self.scores.columns), 1.0).startup_cost;
            windows.iter().for_each(|window| window.raise_startup_cost(startup_cost));
        }
        paths.complete.push(serial);
        if allows_workers && let Some(&input) = stage.input.partial_paths().first() {
            let partial = || self.unordered(input, true);
            paths.complete.extend(partial().map(|partial| stage.gather(partial, self.cheapest_input.rows())));
            // This lets a filter or aggregate in an outer query run in the workers too.
            paths.partial.extend(partial());
        }
        paths
    }

    /// Reads `input` in any order, through a lower node if some windows need one of their own.
    fn unordered(&self, input: Path<'p>, is_parallel: bool) -> Option<NewPath<'p>> {
        let child = if self.scores.needs_lower_node() {
            let step = self.stage.step_to(&self.scores.columns);
            step.as_input(PathBuilder::new(&step)?.unordered(input, is_parallel)?)
        } else {
            input.projected(&self.scores.columns)
        };
        if !self.scores.layout.has_moving_frames() && self.groups_fit() {
            return Some(self.hashed(child, is_parallel));
        }
        let rows = self.cheapest_input.rows();
        let sorts_slowly = self.scores.sorts_by_calls() && rows / self.groups > MOST_ROWS_SORTED_BY_CALLS;
        let can_be_shared =
            self.groups >= 2.0 || (self.scores.layout.reach().is_some() && !self.scores.sorts_by_calls());
        let is_worthwhile = rows >= LEAST_PARTITIONED_ROWS && !sorts_slowly && (!is_parallel || can_be_shared);
        is_worthwhile.then(|| self.partitioned(child, is_parallel))
    }

    /// Sorts the rows a bucket at a time.
    fn partitioned(&self, child: Path<'p>, is_parallel: bool) -> NewPath<'p> {
        let mut scores = self.scores.clone();
        scores.layout.grouping = Grouping::Partitioned;
        let costed = self.costed(child, 1.0);
        let sorting = if scores.layout.keys.is_empty() {
            0.0
        } else {
            child.rows() * SORT_OPERATORS * CostSettings::current().cpu_operator_cost
        };
        let properties = PathProperties {
            startup_cost: costed.startup_cost + sorting,
            total_cost: costed.total_cost + sorting,
            is_parallel_aware: is_parallel,
            keeps_order: false,
        };
        plan::new_path(self.stage, &scores, child, None, &properties)
    }

    fn groups_fit(&self) -> bool {
        let bytes = self.groups * batch::bytes_per_group(&self.scores.layout) as f64;
        self.groups <= 1.0 || bytes <= batch::group_budget() as f64
    }

    /// Holds all groups at once.
    fn hashed(&self, child: Path<'p>, is_parallel: bool) -> NewPath<'p> {
        let scans_twice = is_repeatable(child) && child.total_cost() < spool_cost(child);
        let processes = if is_parallel { child.workers() + 1 } else { 1 };
        let properties = PathProperties {
            is_parallel_aware: is_parallel,
            // Too many groups would be sorted, and workers may share out a second scan differently.
            keeps_order: self.scores.layout.keys.is_empty() && !is_parallel,
            ..self.costed(child, self.groups * f64::from(processes))
        };
        let second_scan = scans_twice.then_some(child);
        plan::new_path(self.stage, &self.scores, child, second_scan, &properties)
    }

    /// Takes the place of window nodes on their sorted input, and holds one group at a time.
    fn presorted(&self, window: Path<'p>) -> NewPath<'p> {
        let mut child = window;
        while let PathKind::Window(input) = child.kind() {
            child = input;
        }
        let mut scores = self.scores.clone();
        scores.layout.grouping = Grouping::Presorted;
        // A sort cannot project, so its columns are used where they stand if they are all there.
        let outputs = child.outputs();
        let place = |column| outputs.iter().position(|output| output == column);
        match self.scores.columns.iter().map(place).collect() {
            Some(places) => scores.layout.columns = places,
            None => child = child.projected(&scores.columns),
        }
        let mut properties = self.costed(child, 1.0);
        properties.startup_cost = properties.startup_cost.min(window.startup_cost());
        plan::new_path(self.stage, &scores, child, None, &properties)
    }

    /// Neither this nor the window node is charged for spilling rows. The window node writes them once and reads
    /// them twice; this one reads them once, or scans again if that costs less.
    fn costed(&self, child: Path, groups_held: f64) -> PathProperties {
        let CostSettings { cpu_operator_cost, cpu_tuple_cost, .. } = CostSettings::current();
        let keys = self.scores.layout.keys.len() as f64;
        let scores = self.scores.calls.len() as f64;
        let fitting = child.rows() * (keys + scores) * cpu_operator_cost + groups_held * scores * cpu_tuple_cost;
        let startup_cost = child.total_cost() + fitting;
        PathProperties {
            startup_cost,
            total_cost: startup_cost + child.rows() * cpu_tuple_cost * ROW_COST_SHARE,
            is_parallel_aware: false,
            keeps_order: true,
        }
    }
}

/// What it would cost to keep a child's rows and read them back.
fn spool_cost(child: Path) -> f64 {
    let CostSettings { cpu_operator_cost, seq_page_cost, .. } = CostSettings::current();
    let bytes = child.rows() * (f64::from(child.width()) + size_of::<RecordHeader>() as f64);
    let pages = if bytes > batch::spool_budget() as f64 { bytes / f64::from(BLCKSZ) } else { 0.0 };
    let written_and_read = 2.0 * pages;
    written_and_read * seq_page_cost + child.rows() * cpu_operator_cost
}

/// Whether a second run of `path` is sure to give the same rows. Even a STABLE function may not.
fn is_repeatable(path: Path) -> bool {
    let is_fixed = |expression: Expr| !expression.has_mutable_calls() && !expression.has_subplans();
    path.outputs().into_iter().all(is_fixed)
        && match path.kind() {
            PathKind::Projection(input) => is_repeatable(input),
            PathKind::Append(parts) => parts.into_iter().all(is_repeatable),
            PathKind::TableScan(table) => table.is_heap_table() && table.quals().into_iter().all(is_fixed),
            _ => false,
        }
}
