//! Turns a bound on the ORDER BY column of a windowed subquery into one on the rows that the subquery reads.
//!
//! The outer query keeps its own qual. The inner bound only has to keep every row that an asked-for row depends on.

#![forbid(unsafe_code)]

use pgrx::pg_sys::{Oid, TIMESTAMPTZOID};

use super::output::Output;
use super::volatility::may_be_volatile;
use crate::pg::bounds::{Bound, MICROSECONDS_PER_DAY, Side, Span};
use crate::pg::nodes::{Expr, ExprKind, WindowCall};
use crate::pg::subquery::{Edge, InnerBound, Subquery, WindowExtent};
use crate::pg::{call, order, settings};

/// More than any time zone's offsets differ by. Some zones have skipped or repeated a whole day.
const CLOCK_SLACK: i64 = MICROSECONDS_PER_DAY / 24 * 26;
/// Adding a month takes up to four days to the same one, and so can swap the order of times that far apart.
const MONTH_END_SLACK: i64 = 4 * MICROSECONDS_PER_DAY;

pub fn inner_bounds<'p>(subquery: &Subquery<'p>) -> Vec<InnerBound<'p>> {
    let quals = subquery.outer_quals();
    // A volatile qual can be tested before the bound, and must still run for every row.
    if !settings::scan_is_enabled() || may_be_volatile(subquery.planned, &quals) {
        return Vec::new();
    }
    let Some(windows) = windows_of(subquery) else { return Vec::new() };
    let bounds = quals.into_iter().flat_map(Bound::all_in);
    bounds.filter_map(|bound| inner_bound(bound, subquery.written_output(bound.column)?.type_id(), &windows)).collect()
}

/// The window of each call, if one call is a score and all depend on their frames alone.
fn windows_of<'p>(subquery: &Subquery<'p>) -> Option<Vec<WindowExtent<'p>>> {
    let mut windows = Vec::new();
    let mut has_score = false;
    for part in subquery.planned.outputs().into_iter().flat_map(Expr::inputs) {
        let ExprKind::WindowCall(call) = part.kind() else { continue };
        let window = subquery.window_extent(call.window)?;
        if is_score(&call) {
            has_score = true;
        } else if call.is_aggregate {
            // PostgreSQL may have made a qual on such a count into a run condition, which a new plan would lack.
            let is_unbounded = matches!(window.start, Edge::Unbounded) || matches!(window.end, Edge::Unbounded);
            if is_unbounded && call::has_support(call.function) {
                return None;
            }
        } else {
            return None;
        }
        windows.push(window);
    }
    has_score.then_some(windows)
}

/// Whether it is one of our window functions or aggregates, with the same options for every row.
fn is_score(call: &WindowCall) -> bool {
    Output::of_call(call).is_some() && !call.arguments.iter().skip(1).any(|option| option.reads_row())
}

fn inner_bound<'p>(bound: Bound<'p>, key_type: Oid, windows: &[WindowExtent]) -> Option<InnerBound<'p>> {
    let mut distance = 0;
    let mut passes_nulls = false;
    for window in windows {
        if window.column != bound.column {
            return None;
        }
        let cuts_start = (bound.side == Side::Lower) != order::is_descending(key_type, window.ordering)?;
        let (near, far) = if cuts_start { (window.start, window.end) } else { (window.end, window.start) };
        let slack = calendar_slack(near, key_type)?.max(calendar_slack(far, key_type)?);
        let reach = reach(near)?;
        // A frame's ends never move back, so where the calendar is uneven they also depend on the rows just before.
        let slack = if cuts_start || reach > 0 { slack } else { 0 };
        distance = distance.max(reach.checked_add(slack)?);
        let nulls_are_far = window.nulls_first != cuts_start;
        passes_nulls |= nulls_are_far && matches!(far, Edge::Unbounded | Edge::Steps { is_outwards: true });
    }
    if (key_type == TIMESTAMPTZOID) != (bound.type_id() == TIMESTAMPTZOID) {
        distance = distance.checked_add(CLOCK_SLACK)?;
    }
    Some(InnerBound { bound: bound.widened(distance)?, passes_nulls })
}

/// How far past the current row's key a frame can extend, with even days. `None` if there is no limit.
fn reach(edge: Edge) -> Option<i64> {
    match edge {
        Edge::Unbounded | Edge::Steps { is_outwards: true } => None,
        Edge::Range { offset, is_outwards: true } => {
            let span = forward_span(offset)?;
            (span.months * 31 + span.days).checked_mul(MICROSECONDS_PER_DAY)?.checked_add(span.units)
        }
        Edge::CurrentRow | Edge::Steps { .. } | Edge::Range { .. } => Some(0),
    }
}

/// How far clock changes and the ends of months can displace an edge.
fn calendar_slack(edge: Edge, key_type: Oid) -> Option<i64> {
    let Edge::Range { offset, .. } = edge else { return Some(0) };
    let span = forward_span(offset)?;
    let for_clocks = if key_type == TIMESTAMPTZOID && span.months + span.days > 0 { CLOCK_SLACK } else { 0 };
    let for_months = if span.months > 0 { MONTH_END_SLACK } else { 0 };
    Some(for_clocks + for_months)
}

/// An offset such as '1 month -29 days' can point either way.
fn forward_span(offset: Expr) -> Option<Span> {
    Span::of(offset).filter(|span| span.months >= 0 && span.days >= 0 && span.units >= 0)
}
