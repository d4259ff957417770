//! Scores one partition at a time. It is given all the rows in order, and then scores them in turn.

use bytemuck::Zeroable;

use super::bounds::{FrameBounds, Place};
use super::order::WindowOrder;
use crate::pg::budget::PartitionBudget;
use crate::pg::memory::{Buffer, Memory};
use crate::pg::row::ScanRow;
use crate::scan::output::{Outcome, Output};
use crate::scan::setup::Setup;
use crate::spill::bag::Store;
use crate::spill::block::RowCopy;
use crate::spill::summary::Summary;
use crate::spill::tape::{Readers, Tape, TapeReader};
use crate::stats::{Fit, FrameEngine, Rules, Selector};

#[expect(clippy::large_enum_variant, reason = "there is one for each function in a query")]
enum Baseline<'m> {
    Whole(Summary<'m>, Fit),
    Moving(FrameEngine<Memory<'m>>, FrameBounds<'m>),
}

struct ScoreState<'m> {
    column: usize,
    output: Output,
    values: Tape<'m>,
    reader: TapeReader<'m>,
    baseline: Baseline<'m>,
}

pub struct PartitionScorer<'m> {
    scores: Buffer<'m, ScoreState<'m>>,
    order: WindowOrder<'m>,
    /// Kept only if it takes more than a number to tell peers.
    previous: RowCopy<'m>,
    /// Empty unless a frame needs them.
    places: Tape<'m>,
    needs_places: bool,
    last_place: Option<Place>,
    place_reader: TapeReader<'m>,
    store: Store<'m>,
    selector: Selector<Memory<'m>>,
    rows: u64,
    scored: u64,
}

impl<'m> PartitionScorer<'m> {
    pub fn new(memory: Memory<'m>, setup: &Setup<'m>, order: WindowOrder<'m>) -> Self {
        let layout = setup.layout;
        let budget = PartitionBudget::get();
        let tape = || Tape::new(memory, budget.values / (layout.scores.len() + 1), Readers::ThisProcess);
        let store = Store::new(memory, budget.fit.values, Readers::ThisProcess);
        let scores = layout.scores.iter().map(|score| {
            let baseline = match &score.frame {
                None => Baseline::Whole(Summary::new(score.method, &store), Fit::default()),
                Some(frame) => {
                    let own_memory = memory.child(c"zscore frame").for_frame();
                    let engine = FrameEngine::new(own_memory, score.method, frame.exclusion, frame.starts_at_first_row);
                    Baseline::Moving(
                        engine.expect("a method that slides"),
                        FrameBounds::new(memory, frame, order.number.as_ref()),
                    )
                }
            };
            ScoreState {
                column: score.column,
                output: score.output,
                values: tape(),
                reader: TapeReader::new(memory),
                baseline,
            }
        });
        Self {
            scores: memory.collect(scores),
            order,
            previous: RowCopy::new(memory, setup.row_type),
            places: tape(),
            needs_places: layout.scores.iter().any(|score| score.frame.is_some_and(|frame| frame.needs_peers())),
            last_place: None,
            place_reader: TapeReader::new(memory),
            store,
            selector: Selector::new(memory, budget.fit.selection),
            rows: 0,
            scored: 0,
        }
    }

    pub fn clear(&mut self) {
        self.rows = 0;
        self.scored = 0;
        self.places.clear();
        self.place_reader.rewind();
        self.last_place = None;
        self.store.clear();
        for score in &mut self.scores {
            score.values.clear();
            score.reader.rewind();
            match &mut score.baseline {
                Baseline::Whole(summary, _) => summary.clear(),
                Baseline::Moving(engine, bounds) => {
                    engine.clear();
                    bounds.rewind();
                }
            }
        }
    }

    /// It may leave garbage in the current memory context.
    #[inline(always)]
    pub fn push(&mut self, row: &ScanRow) {
        self.rows += 1;
        if self.needs_places {
            let differs = self.order.rest.has_keys() && self.differs_from_previous(row);
            let place = Place::after(self.last_place, self.order.number.and_then(|column| column.read(row)), differs);
            self.places.push(place);
            self.last_place = Some(place);
        }
        for score in &mut self.scores {
            let x = row.number(score.column);
            score.values.push(x);
            if let Baseline::Whole(summary, _) = &mut score.baseline {
                summary.push(&mut self.store, x);
            }
        }
    }

    fn differs_from_previous(&mut self, row: &ScanRow) -> bool {
        let differs = self.previous.get().is_none_or(|previous| self.order.rest.compare(previous, row).is_ne());
        if differs {
            self.previous.set(row);
        }
        differs
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Once it has all the rows.
    pub fn fit(&mut self, rules: &[Rules]) {
        for (score, rules) in self.scores.iter_mut().zip(rules) {
            if let Baseline::Whole(summary, fit) = &mut score.baseline {
                *fit = score.output.fit(summary, &mut self.store, &mut self.selector, rules);
            }
        }
    }

    /// Sets the scores of the next row, and returns its position.
    #[inline(always)]
    pub fn score_next(&mut self, rules: &[Rules], results: &mut [Outcome]) -> Option<u64> {
        let current = self.scored;
        if current == self.rows {
            return None;
        }
        self.scored += 1;
        let own = if self.needs_places { self.place_reader.read(&self.places) } else { Place::zeroed() };
        for ((score, rules), result) in self.scores.iter_mut().zip(rules).zip(results) {
            match &mut score.baseline {
                Baseline::Whole(_, fit) => score.output.set(result, fit, || score.reader.read(&score.values), rules),
                Baseline::Moving(engine, bounds) => {
                    let frame = bounds.of(&self.places, current, own);
                    let end = frame.span.end.min(self.rows);
                    if score.output != Output::Score && engine.only_grows() {
                        (engine.rows_read()..end).for_each(|_| engine.absorb(score.reader.read(&score.values)));
                    } else {
                        for _ in engine.rows_read()..end.max(current + 1) {
                            engine.push(score.reader.read(&score.values));
                        }
                    }
                    score.output.set_from_frame(result, engine, current, frame, rules);
                }
            }
        }
        Some(current)
    }
}
