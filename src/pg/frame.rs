//! A window's frame, with offsets that are known when the query is planned.

use pgrx::pg_sys::{self, Node, Oid, WindowClause};
use serde::{Deserialize, Serialize};

use super::nodes::{Expr, ExprKind};
use super::order::{self, Offset};
use super::window_api::FrameClause;
use crate::stats::Exclusion;

/// Where a frame starts or ends.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum FrameEnd {
    Unbounded,
    /// So many after the current row, or before it if negative.
    Rows(i64),
    /// The same in groups of peers.
    Groups(i64),
    Range {
        offset: Offset,
        is_preceding: bool,
        in_range: u32,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ConstantFrame {
    pub start: FrameEnd,
    pub end: FrameEnd,
    pub exclusion: Exclusion,
    pub starts_at_first_row: bool,
}

/// A larger count of rows or groups could overflow a position.
const MOST_STEPS: i64 = 1 << 60;

impl ConstantFrame {
    /// # Safety
    /// The clause must be of a query whose expressions have been preprocessed.
    pub(super) unsafe fn of(window: &WindowClause, clause: FrameClause) -> Option<Self> {
        use pg_sys::{
            FRAMEOPTION_END_CURRENT_ROW, FRAMEOPTION_END_OFFSET_PRECEDING, FRAMEOPTION_END_UNBOUNDED_FOLLOWING,
            FRAMEOPTION_START_CURRENT_ROW, FRAMEOPTION_START_OFFSET_PRECEDING, FRAMEOPTION_START_UNBOUNDED_PRECEDING,
        };
        let has = |option: u32| window.frameOptions as u32 & option != 0;
        let steps = if has(pg_sys::FRAMEOPTION_ROWS) { FrameEnd::Rows } else { FrameEnd::Groups };
        let end =
            |[unbounded, current_row, preceding]: [u32; 3], offset: *mut Node, in_range: Oid| {
                if has(unbounded) {
                    return Some(FrameEnd::Unbounded);
                }
                if has(current_row) {
                    return Some(steps(0));
                }
                // SAFETY: an end of any other kind has an expression.
                let offset = unsafe { Expr::new(offset) };
                let ExprKind::Constant(constant) = offset.kind() else { return None };
                match Offset::of(constant, offset.type_id())? {
                    offset if has(pg_sys::FRAMEOPTION_RANGE) => order::is_built_in(in_range)
                        .then_some(FrameEnd::Range { offset, is_preceding: has(preceding), in_range: in_range.into() }),
                    Offset::Number(count @ ..=MOST_STEPS) => Some(steps(if has(preceding) { -count } else { count })),
                    _ => None,
                }
            };
        let start_options =
            [FRAMEOPTION_START_UNBOUNDED_PRECEDING, FRAMEOPTION_START_CURRENT_ROW, FRAMEOPTION_START_OFFSET_PRECEDING];
        let end_options =
            [FRAMEOPTION_END_UNBOUNDED_FOLLOWING, FRAMEOPTION_END_CURRENT_ROW, FRAMEOPTION_END_OFFSET_PRECEDING];
        Some(Self {
            start: end(start_options, window.startOffset, window.startInRangeFunc)?,
            end: end(end_options, window.endOffset, window.endInRangeFunc)?,
            exclusion: clause.exclusion(),
            starts_at_first_row: clause.starts_at_first_row(),
        })
    }

    pub fn counts_rows(&self) -> bool {
        [self.start, self.end].iter().any(|end| matches!(end, FrameEnd::Rows(_)))
    }

    /// How many rows before and after the current one decide it, if a count of rows does.
    pub fn reach(&self) -> Option<[u64; 2]> {
        let (FrameEnd::Rows(start), FrameEnd::Rows(end)) = (self.start, self.end) else { return None };
        (!self.needs_peers()).then(|| [-start.min(end), start.max(end)].map(|rows| rows.max(0) as u64))
    }

    pub fn has_range_offset(&self) -> bool {
        [self.start, self.end].iter().any(|end| matches!(end, FrameEnd::Range { .. }))
    }

    /// Whether finding it takes the rows' sort keys, and not only their positions.
    pub fn needs_peers(&self) -> bool {
        let by_peers = |end| matches!(end, FrameEnd::Groups(_) | FrameEnd::Range { .. });
        by_peers(self.start) || by_peers(self.end) || matches!(self.exclusion, Exclusion::Group | Exclusion::Ties)
    }
}
