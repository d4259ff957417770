//! Scores each row of a partition against a frame that differs from row to row. It is fed values and positions.

use std::ops::Range;

use super::Host;
use super::fit::{Fit, Rules};
use super::method::{Basis, Method};
use super::rows::Rows;
use super::sliding::{Sliding, SlidingOrder};
use super::sliding_median::SlidingMedian;
use super::sliding_moments::SlidingMoments;
use super::value::Value;

/// What a frame leaves out around the current row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Exclusion {
    Nothing,
    CurrentRow,
    Group,
    Ties,
}

/// The rows of a frame, as positions in the partition. No end of either range ever moves back.
pub struct FrameRows {
    /// From the frame's head to its tail, before any exclusion. It is empty when `end <= start`, and may
    /// run past the end of the partition.
    pub span: Range<u64>,
    /// The current row's peers, when the frame excludes its group or ties; else the current row.
    pub peers: Range<u64>,
}

impl FrameRows {
    #[inline(always)]
    fn around_peers(&self) -> [Range<u64>; 2] {
        let Range { start, end } = self.span;
        [start..end.min(self.peers.start), start.max(self.peers.end)..end]
    }
}

/// The state of a sliding, growing or shrinking frame.
pub struct FrameEngine<H: Host> {
    exclusion: Exclusion,
    starts_at_first_row: bool,
    rows: Rows<H>,
    summaries: Summaries<H>,
}

/// A frame is the rows before its exclusion and the rows after it.
#[expect(clippy::large_enum_variant, reason = "there is one for each function in a query")]
enum Summaries<H: Host> {
    Moments { span: SlidingMoments<H>, sides: [SlidingMoments<H>; 2] },
    Median(SlidingOrder<H>),
}

impl<H: Host> FrameEngine<H> {
    /// `None` if the method cannot slide.
    pub fn new(host: H, method: Method, exclusion: Exclusion, starts_at_first_row: bool) -> Option<Self> {
        let summaries = match method.definition().basis {
            Basis::Moments => {
                Summaries::Moments { span: SlidingMoments::new(host), sides: [host; 2].map(SlidingMoments::new) }
            }
            Basis::Median => Summaries::Median(SlidingOrder::new(host)),
            Basis::Ranks => return None,
        };
        Some(Self { exclusion, starts_at_first_row, rows: Rows::new(host), summaries })
    }

    /// Starts a partition.
    pub fn clear(&mut self) {
        self.rows.clear();
        match &mut self.summaries {
            Summaries::Moments { span, sides } => sides.iter_mut().chain([span]).for_each(SlidingMoments::clear),
            Summaries::Median(order) => order.clear(),
        }
    }

    /// How many of the partition's values it has been given.
    #[inline(always)]
    pub fn rows_read(&self) -> u64 {
        self.rows.end()
    }

    #[inline(always)]
    pub fn push(&mut self, x: Value) {
        self.rows.push(x);
    }

    /// Whether a row that has entered the frame is in every later one.
    pub fn only_grows(&self) -> bool {
        self.starts_at_first_row && self.exclusion == Exclusion::Nothing
    }

    /// Takes a row of a frame that [only grows](Self::only_grows), and does not keep it: it cannot then be scored.
    #[inline(always)]
    pub fn absorb(&mut self, x: Value) {
        self.rows.push(x);
        let all = 0..self.rows.end();
        self.rows.release_before(all.end);
        match &mut self.summaries {
            Summaries::Moments { span, .. } => _ = span.summary_of(all, &self.rows),
            Summaries::Median(order) => _ = order.summary_of(all, &self.rows),
        }
    }

    /// That of the current row, or of a later one that it has been given.
    #[inline(always)]
    pub fn value_at(&self, position: u64) -> Value {
        self.rows.get(position)
    }

    /// Scores the row at `current`. It must have been given that row, and those of the frame that there are.
    #[inline(always)]
    pub fn score(&mut self, current: u64, frame: FrameRows, rules: &Rules) -> Option<f64> {
        let x = self.value_at(current);
        self.fit(current, frame, rules).score(x, rules)
    }

    /// The baseline of the row at `current`, on the terms of [`score`](Self::score).
    #[inline(always)]
    pub fn fit(&mut self, current: u64, mut frame: FrameRows, rules: &Rules) -> Fit {
        let own = self.move_to(current, &mut frame);
        self.fit_of(&frame, own, rules)
    }

    /// What `ask` finds in the frame's values, on the same terms. `None` unless the method keeps them in order.
    pub fn statistic(
        &mut self,
        current: u64,
        mut frame: FrameRows,
        ask: impl FnOnce(&mut SlidingMedian<H>) -> Option<f64>,
    ) -> Option<f64> {
        let own = self.move_to(current, &mut frame);
        let Summaries::Median(order) = &mut self.summaries else { return None };
        match self.exclusion {
            Exclusion::Nothing => ask(order.summary_of(frame.span, &self.rows)),
            exclusion => ask_around_peers(order, &self.rows, &frame, exclusion, own, ask),
        }
    }

    /// Returns the current row's value if the frame spans it and has an exclusion, and NULL otherwise.
    #[inline(always)]
    fn move_to(&mut self, current: u64, frame: &mut FrameRows) -> Value {
        frame.span.end = frame.span.end.min(self.rows.end());
        // Rows that can never leave the frame are not needed once they are in the summary. None goes before a `push`.
        let needed_from =
            if self.starts_at_first_row { frame.span.end.min(frame.peers.start) } else { frame.span.start };
        self.rows.release_before(needed_from.min(current));
        let needs_own = self.exclusion != Exclusion::Nothing && frame.span.contains(&current);
        if needs_own { self.rows.get(current) } else { Value::NULL }
    }

    #[inline(always)]
    fn fit_of(&mut self, frame: &FrameRows, own: Value, rules: &Rules) -> Fit {
        let span = frame.span.clone();
        match &mut self.summaries {
            Summaries::Moments { span: all, sides: [before, after] } => {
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
                        |own| all.summary_of(span, &self.rows).without(own),
                    )
                    .unwrap_or_else(|| {
                        let [first, second] = frame.around_peers();
                        let mut moments = before.summary_of(first, &self.rows);
                        moments.merge(after.summary_of(second, &self.rows));
                        if self.exclusion == Exclusion::Ties {
                            moments.push(own);
                        }
                        moments
                    });
                moments.fit(rules.population)
            }
            Summaries::Median(order) => match self.exclusion {
                Exclusion::Nothing => order.summary_of(span, &self.rows).fit(),
                Exclusion::CurrentRow => order.summary_of(span, &self.rows).fit_without(own),
                exclusion => ask_around_peers(order, &self.rows, frame, exclusion, own, SlidingMedian::fit),
            },
        }
    }
}

fn ask_around_peers<H: Host, T>(
    order: &mut SlidingOrder<H>,
    rows: &Rows<H>,
    frame: &FrameRows,
    exclusion: Exclusion,
    own: Value,
    ask: impl FnOnce(&mut SlidingMedian<H>) -> T,
) -> T {
    let values = order.summary_of_both(frame.around_peers(), rows);
    let own = if exclusion == Exclusion::Ties { own } else { Value::NULL };
    values.insert(own);
    let answer = ask(values);
    values.remove(own);
    answer
}
