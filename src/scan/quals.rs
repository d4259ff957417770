//! Tells the node when the query around it wants only outliers, so that it need not hand over the other rows.
//!
//! The outer query keeps its own qual. The node only drops, earlier, rows that the qual would drop.

#![forbid(unsafe_code)]

use pgrx::pg_sys::{F_ABS_FLOAT8, F_FLOAT8ABS, F_FLOAT8GE, F_FLOAT8GT, F_FLOAT8LE, F_FLOAT8LT};

use super::layout::OutlierTest;
use super::plan::NodePath;
use super::volatility::may_be_volatile;
use crate::baseline::zscore_is_outlier;
use crate::pg::nodes::{Expr, ExprKind};
use crate::pg::paths::{Path, PathKind, Relation};
use crate::pg::types::Text;
use crate::pg::{call, options};
use crate::stats::{Direction, Threshold};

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
        let score_of = |column| {
            let output = subquery.output(column)?;
            scores.calls.iter().position(|&call| call == output)
        };
        if let Some(tests) = quals.iter().find_map(|&qual| outlier_tests(qual, &score_of)) {
            scores.layout.early_qual = tests;
            node.set_scores(&scores);
        }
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
fn outlier_tests(qual: Expr, score_of: &impl Fn(i16) -> Option<usize>) -> Option<Vec<OutlierTest>> {
    let alternatives = match qual.kind() {
        ExprKind::Or(alternatives) => alternatives,
        _ => vec![qual],
    };
    alternatives.into_iter().map(|test| outlier_test(test, score_of).or_else(|| comparison(test, score_of))).collect()
}

/// Recognises a score, or its `abs`, compared with a constant. The test that results also passes NaN.
fn comparison(test: Expr, score_of: &impl Fn(i16) -> Option<usize>) -> Option<OutlierTest> {
    let ExprKind::Call { function, arguments } = test.kind() else { return None };
    let (is_above, or_equal) = match function.into() {
        F_FLOAT8GT => (true, false),
        F_FLOAT8GE => (true, true),
        F_FLOAT8LT => (false, false),
        F_FLOAT8LE => (false, true),
        _ => return None,
    };
    let (operand, bound, is_above) = match (arguments.first()?.kind(), arguments.get(1)?.kind()) {
        (operand, ExprKind::Constant(bound)) => (operand, bound, is_above),
        (ExprKind::Constant(bound), operand) => (operand, bound, !is_above),
        _ => return None,
    };
    let (operand, direction) = match operand {
        ExprKind::Call { function, arguments }
            if is_above && [F_ABS_FLOAT8, F_FLOAT8ABS].contains(&function.into()) =>
        {
            (arguments.first()?.kind(), Direction::Both)
        }
        operand => (operand, if is_above { Direction::High } else { Direction::Low }),
    };
    let ExprKind::Column(column) = operand else { return None };
    let bound = bound.get::<f64>(|| "a bound".into()).filter(|bound| bound.is_finite())?;
    let limit = if is_above { bound } else { -bound };
    let limit = if or_equal { limit.next_down() } else { limit };
    Some(OutlierTest { score: score_of(column)?, threshold: Threshold { limit, direction } })
}

/// Recognises `is_outlier` of a score, with constant options.
fn outlier_test(test: Expr, score_of: &impl Fn(i16) -> Option<usize>) -> Option<OutlierTest> {
    let ExprKind::Call { function, arguments } = test.kind() else { return None };
    let arguments: Vec<_> = arguments.into_iter().map(Expr::kind).collect();
    let [ExprKind::Column(column), ExprKind::Constant(limit), ExprKind::Constant(direction)] = arguments[..] else {
        return None;
    };
    let score = score_of(column).filter(|_| call::runs(function, zscore_is_outlier))?;
    let limit = limit.get(|| "threshold".into())?;
    let direction: Text = direction.get(|| "direction".into())?;
    Some(OutlierTest { score, threshold: options::valid_threshold(limit, &direction)? })
}
