//! Frames that differ from row to row. Each is updated by what entered and left it.

use std::ops::Range;

use crate::pg::guard;
use crate::pg::memory::Memory;
use crate::pg::window_api::{Exclusion, FirstArgument, FrameClause, FrameRows, Window};
use crate::stats::{Fit, Method, Rows, Rules, SlidingMedian, SlidingMoments, Value};

/// PostgreSQL is told which rows it may discard once in this many.
const RELEASE_INTERVAL: u64 = 64;
/// How far past the frame to read when the partition is on disk.
const READ_AHEAD: u64 = 1024;

/// The state of a sliding, growing or shrinking frame.
pub struct MovingFrame<'m> {
    exclusion: Exclusion,
    starts_at_first_row: bool,
    rows: Rows<Memory<'m>>,
    has_spilled: bool,
    baseline: Baseline<'m>,
}

/// A frame is the rows before its exclusion and the rows after it, and both ranges only move forward.
type Sides = [Range<u64>; 2];

#[expect(clippy::large_enum_variant, reason = "there is one for each function in a query")]
enum Baseline<'m> {
    Moments { span: SlidingMoments<Memory<'m>>, sides: [SlidingMoments<Memory<'m>>; 2] },
    Median { values: SlidingMedian<Memory<'m>>, holds: Sides },
}

impl<'m> MovingFrame<'m> {
    pub fn new(memory: Memory<'m>, method: Method, clause: FrameClause) -> Self {
        Self {
            exclusion: clause.exclusion(),
            starts_at_first_row: clause.starts_at_first_row(),
            rows: Rows::new(memory),
            has_spilled: false,
            baseline: match method {
                Method::Standard => {
                    Baseline::Moments { span: SlidingMoments::new(memory), sides: [memory; 2].map(SlidingMoments::new) }
                }
                Method::Modified => Baseline::Median { values: SlidingMedian::new(memory), holds: [0..0, 0..0] },
            },
        }
    }

    #[inline]
    pub fn score_row(&mut self, window: Window<'_, 'm>, x: &FirstArgument<'m>, rules: &Rules) -> Option<f64> {
        let current = window.position();
        if current == 0 {
            self.clear();
        }
        let mut frame = window.frame();
        self.read_through(window, x, frame.span.end.max(current + 1));
        frame.span.end = frame.span.end.min(self.rows.end());
        let x = self.rows.get(current);
        let fit = self.fit(&frame, if frame.span.contains(&current) { x } else { Value::NULL }, rules);

        // Rows that can never leave the frame are not needed once they are in the baseline.
        let needed_from =
            if self.starts_at_first_row { frame.span.end.min(frame.peers.start) } else { frame.span.start };
        self.rows.release_before(needed_from.min(current));
        if current % RELEASE_INTERVAL == RELEASE_INTERVAL - 1 && !self.has_spilled {
            self.has_spilled = window.has_spilled();
            if !self.has_spilled {
                window.release_before(self.rows.end() - 1);
            }
        }
        fit.score(x, rules)
    }

    fn clear(&mut self) {
        self.rows.clear();
        self.has_spilled = false;
        match &mut self.baseline {
            Baseline::Moments { span, sides } => sides.iter_mut().chain([span]).for_each(SlidingMoments::clear),
            Baseline::Median { values, holds } => {
                values.clear();
                *holds = [0..0, 0..0];
            }
        }
    }

    #[inline]
    fn read_through(&mut self, window: Window<'_, 'm>, x: &FirstArgument<'m>, mut end: u64) {
        if self.has_spilled && end > self.rows.end().max(window.position() + 1) {
            end = end.saturating_add(READ_AHEAD);
        }
        while self.rows.end() < end {
            let Some(x) = x.at(window, self.rows.end()) else { break };
            self.rows.push(x);
        }
    }

    /// `own` is the current row's value if the frame spans it, and NULL otherwise.
    #[inline(always)]
    fn fit(&mut self, frame: &FrameRows, own: Value, rules: &Rules) -> Fit {
        let span = frame.span.clone();
        let whole = [span.clone(), span.end..span.end];
        let around_peers = [span.start..span.end.min(frame.peers.start), span.start.max(frame.peers.end)..span.end];
        match &mut self.baseline {
            Baseline::Moments { span: all, sides: [before, after] } => {
                // One range is quicker than two. The two are then slid only when needed, which takes rows
                // that a growing frame does not keep.
                let quick = match self.exclusion {
                    Exclusion::Nothing => Some(Value::NULL),
                    Exclusion::CurrentRow if !self.starts_at_first_row => Some(own),
                    _ => None,
                };
                let moments = quick
                    .and_then(
                        #[inline(always)]
                        |own| all.slide(span, &self.rows).without(own),
                    )
                    .unwrap_or_else(|| {
                        let [first, second] = around_peers;
                        let mut moments = before.slide(first, &self.rows);
                        moments.merge(after.slide(second, &self.rows));
                        if self.exclusion == Exclusion::Ties {
                            moments.push(own);
                        }
                        moments
                    });
                moments.fit(rules.population)
            }
            Baseline::Median { values, holds } => {
                let excludes_peers = matches!(self.exclusion, Exclusion::Group | Exclusion::Ties);
                for (held, wanted) in holds.iter_mut().zip(if excludes_peers { around_peers } else { whole }) {
                    slide(values, &self.rows, held, wanted);
                }
                match self.exclusion {
                    Exclusion::Nothing | Exclusion::Group => values.fit(),
                    Exclusion::CurrentRow => values.fit_without(own),
                    Exclusion::Ties => {
                        values.insert(own);
                        let fit = values.fit();
                        values.remove(own);
                        fit
                    }
                }
            }
        }
    }
}

/// Moves the range of rows that `values` holds forward.
#[inline]
fn slide(values: &mut SlidingMedian<Memory>, rows: &Rows<Memory>, held: &mut Range<u64>, wanted: Range<u64>) {
    let leaving = rows.slice(held.start..held.end.min(wanted.start));
    let entering = rows.slice(held.end.max(wanted.start)..wanted.end);
    for index in 0..leaving.len().max(entering.len()) {
        let [old, new] = [leaving, entering].map(|rows| rows.get(index).copied().unwrap_or(Value::NULL));
        values.replace(old, new);
        guard::allow_cancel();
    }
    *held = wanted;
}
