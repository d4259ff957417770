//! Tells the node when the query around it wants only outliers or only the most extreme rows, so that it need not hand
//! over the others.
//!
//! The query keeps its own qual, sort and limit. The node only drops, earlier, rows that those would drop.

#![forbid(unsafe_code)]

use pgrx::pg_sys::{F_ABS_FLOAT8, F_FLOAT8ABS, F_FLOAT8GE, F_FLOAT8GT, F_FLOAT8LE, F_FLOAT8LT};

use super::layout::{OutlierTest, TopRows};
use super::plan::NodePath;
use super::volatility::may_be_volatile;
use crate::baseline::zscore_is_outlier;
use crate::pg::nodes::{Expr, ExprKind};
use crate::pg::paths::{Path, PathKind, Relation};
use crate::pg::planner::Planner;
use crate::pg::types::Text;
use crate::pg::{call, options, order};
use crate::stats::{Direction, Threshold};

/// The node keeps twice this many scores, to know which rows can no longer be among the first.
const MOST_TOP_ROWS: i64 = 10_000;

/// Changes paths in place, which is safe because those of a subquery serve only its own relation.
pub fn push_down(relation: Relation) {
    let Some(subquery) = relation.subquery().filter(|subquery| subquery.has_window_calls()) else { return };
    let paths = relation.paths().into_iter().chain(relation.partial_paths());
    let nodes: Vec<_> = paths.filter_map(node_in_subquery).collect();
    let quals = relation.quals();
    // A volatile output can be left for after a sort, and a volatile qual can be tested before ours.
    // Both must still run for every row.
    if nodes.is_empty() || may_be_volatile(subquery, &subquery.outputs()) || may_be_volatile(subquery, &quals) {
        return;
    }
    for node in nodes {
        let mut scores = node.scores();
        let score_of = |expression: Expr| {
            let ExprKind::Column(column) = expression.kind() else { return None };
            let output = subquery.output(column)?;
            scores.calls.iter().position(|&call| call == output)
        };
        if let Some(tests) = quals.iter().find_map(|&qual| outlier_tests(qual, &score_of)) {
            scores.layout.early_qual = tests;
        } else if let Some(outer) = relation.query().filter(|outer| outer.reads_one_relation()) {
            // A row counts towards the limit only if it is sure to reach the sort.
            let passes_quals = |top: &TopRows| {
                let is_about_nulls = |qual: &Expr| matches!(qual.kind(), ExprKind::IsNotNull(tested) if score_of(tested) == Some(top.score));
                quals.iter().all(is_about_nulls)
            };
            scores.layout.top = top_rows(outer, &score_of).filter(passes_quals);
        }
        node.set_scores(&scores);
    }
}

/// Recognises a LIMIT after an ORDER BY that starts with a score, or with its `abs` in descending order.
pub fn top_rows<'p>(query: Planner<'p>, score_of: &impl Fn(Expr<'p>) -> Option<usize>) -> Option<TopRows> {
    let (key, count) = query.sort_limit().filter(|(_, count)| (1..=MOST_TOP_ROWS).contains(count))?;
    let is_descending = order::is_descending_number(key.expression.type_id(), key.ordering)?;
    let (score, direction) = severity(key.expression, is_descending, score_of)?;
    (!may_be_volatile(query, &query.outputs())).then_some(TopRows { score, direction, count: count as usize })
}

/// The score in `operand`, and the way that it goes when `operand` is high, or else when it is low.
fn severity<'p>(
    operand: Expr<'p>,
    is_high: bool,
    score_of: &impl Fn(Expr<'p>) -> Option<usize>,
) -> Option<(usize, Direction)> {
    match operand.kind() {
        ExprKind::Call { function, arguments } if is_high && [F_ABS_FLOAT8, F_FLOAT8ABS].contains(&function.into()) => {
            Some((score_of(*arguments.first()?)?, Direction::Both))
        }
        _ => Some((score_of(operand)?, if is_high { Direction::High } else { Direction::Low })),
    }
}

/// Looks only through steps that treat each row on its own. A limit or DISTINCT must see all of the rows.
fn node_in_subquery(scan: Path<'_>) -> Option<NodePath<'_>> {
    let PathKind::SubqueryScan(mut path) = scan.kind() else { return None };
    while let PathKind::Projection(input) | PathKind::Sort(input) | PathKind::Gather(input) = path.kind() {
        path = input;
    }
    NodePath::of(path)
}

/// The parts of a qual that is an [`outlier_test`], a [`comparison`], or an OR of them.
fn outlier_tests(qual: Expr, score_of: &impl Fn(Expr) -> Option<usize>) -> Option<Vec<OutlierTest>> {
    let alternatives = match qual.kind() {
        ExprKind::Or(alternatives) => alternatives,
        _ => vec![qual],
    };
    alternatives.into_iter().map(|test| outlier_test(test, score_of).or_else(|| comparison(test, score_of))).collect()
}

/// Recognises a score, or its `abs`, compared with a constant. The test that results also passes NaN.
fn comparison(test: Expr, score_of: &impl Fn(Expr) -> Option<usize>) -> Option<OutlierTest> {
    let ExprKind::Call { function, arguments } = test.kind() else { return None };
    let (is_above, or_equal) = match function.into() {
        F_FLOAT8GT => (true, false),
        F_FLOAT8GE => (true, true),
        F_FLOAT8LT => (false, false),
        F_FLOAT8LE => (false, true),
        _ => return None,
    };
    let [left, right] = arguments[..] else { return None };
    let (operand, bound, is_above) = match (left.kind(), right.kind()) {
        (_, ExprKind::Constant(bound)) => (left, bound, is_above),
        (ExprKind::Constant(bound), _) => (right, bound, !is_above),
        _ => return None,
    };
    let (score, direction) = severity(operand, is_above, score_of)?;
    let bound = bound.get::<f64>(|| "a bound".into())?;
    let limit = if is_above { bound } else { -bound };
    let limit = if or_equal { limit.next_down() } else { limit };
    // The layout travels as JSON, which has only finite numbers.
    limit.is_finite().then_some(OutlierTest { score, threshold: Threshold { limit, direction } })
}

/// Recognises `is_outlier` of a score, with constant options.
fn outlier_test(test: Expr, score_of: &impl Fn(Expr) -> Option<usize>) -> Option<OutlierTest> {
    let ExprKind::Call { function, arguments } = test.kind() else { return None };
    let [operand, limit, direction] = arguments[..] else { return None };
    let (ExprKind::Constant(limit), ExprKind::Constant(direction)) = (limit.kind(), direction.kind()) else {
        return None;
    };
    let score = score_of(operand).filter(|_| call::runs(function, zscore_is_outlier))?;
    let limit = limit.get(|| "threshold".into())?;
    let direction: Text = direction.get(|| "direction".into())?;
    let threshold = options::valid_threshold(limit, &direction).filter(|threshold| threshold.limit.is_finite())?;
    Some(OutlierTest { score, threshold })
}
