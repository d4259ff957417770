//! Feeds the frame engine from PostgreSQL's window node.

use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::window_api::{FirstArgument, FrameClause, Window};
use crate::stats::{FrameEngine, Method, Rules};

/// PostgreSQL is told which rows it may discard once in this many.
const RELEASE_INTERVAL: u64 = 64;
/// How far past the frame to read when the partition is on disk.
const READ_AHEAD: u64 = 1024;

pub struct MovingFrame<'m> {
    engine: FrameEngine<Memory<'m>>,
    has_spilled: bool,
}

impl<'m> MovingFrame<'m> {
    pub fn new(memory: Memory<'m>, method: Method, clause: FrameClause) -> Self {
        let engine =
            FrameEngine::new(memory, method, clause.exclusion(), clause.starts_at_first_row()).unwrap_or_else(|| {
                Report::new(
                    Code::ERRCODE_FEATURE_NOT_SUPPORTED,
                    format!("{} needs the whole partition as its frame", method.name()),
                )
                .hint("Leave ORDER BY and the frame out of its window, or use modified_zscore for a moving frame.")
                .raise()
            });
        Self { engine, has_spilled: false }
    }

    #[inline]
    pub fn score_row(&mut self, window: Window<'_, 'm>, x: &FirstArgument<'m>, rules: &Rules) -> Option<f64> {
        let current = window.position();
        if current == 0 {
            self.engine.clear();
            self.has_spilled = false;
        }
        let frame = window.frame();
        self.read_through(window, x, frame.span.end.max(current + 1));
        if current % RELEASE_INTERVAL == RELEASE_INTERVAL - 1 && !self.has_spilled {
            self.has_spilled = window.has_spilled();
            if !self.has_spilled {
                window.release_before(self.engine.rows_read() - 1);
            }
        }
        self.engine.score(current, frame, rules)
    }

    #[inline]
    fn read_through(&mut self, window: Window<'_, 'm>, x: &FirstArgument<'m>, mut end: u64) {
        if self.has_spilled && end > self.engine.rows_read().max(window.position() + 1) {
            end = end.saturating_add(READ_AHEAD);
        }
        while self.engine.rows_read() < end {
            let Some(x) = x.at(window, self.engine.rows_read()) else { break };
            self.engine.push(x);
        }
    }
}
