//! One execution of the node: a first pass fits the groups, and a second hands out scored rows.

#![forbid(unsafe_code)]

mod parallel;
mod presorted;

use super::batch::{self, Batch};
use super::filter::EarlyFilter;
use super::layout::Grouping;
use super::message::SpoolMessage;
use super::output::Outcome;
use super::setup::Setup;
use crate::pg::error::{Code, Report};
use crate::pg::executor::ChildPlan;
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::parallel::Participant;
use crate::pg::row::ScanRow;
use crate::spill::spool::RowSpool;
use crate::spill::tape::Readers;
use crate::stats::Rules;

/// Where the rows to score come from.
#[derive(Clone, Copy, PartialEq)]
enum RowSource {
    Spool,
    SecondScan,
    Nowhere,
}

pub struct Run<'m> {
    memory: Memory<'m>,
    source: RowSource,
    batch: Batch<'m>,
    rules: Buffer<'m, Rules>,
    spool: RowSpool<'m>,
    /// Those of the current row.
    scores: Buffer<'m, Outcome>,
    filter: EarlyFilter<'m>,
    scratch: Scratch<'m>,
    pub groups: usize,
}

impl<'m> Run<'m> {
    pub fn new(memory: Memory<'m>, setup: &Setup<'m>, is_parallel: bool) -> Self {
        let layout = setup.layout;
        let budget = if layout.grouping == Grouping::Presorted { presorted::ONE_GROUP } else { batch::group_budget() };
        let readers = if is_parallel { Readers::WholeQuery } else { Readers::ThisProcess };
        Self {
            memory,
            source: RowSource::Nowhere,
            batch: Batch::new(memory, layout, setup.row_type, budget, readers),
            rules: Buffer::new_in(memory),
            spool: RowSpool::new(memory, setup.row_type, batch::spool_budget(), Readers::ThisProcess),
            scores: memory.collect(layout.scores.iter().map(|_| Outcome::NULL)),
            filter: EarlyFilter::new(memory, layout),
            scratch: Scratch::new(memory),
            groups: 0,
        }
    }

    /// Unless the child is sorted, reads it to its end and fits the groups. Returns whether there was room for them.
    pub fn start(&mut self, setup: &mut Setup<'m>, participant: Option<&mut Participant<SpoolMessage>>) -> bool {
        if setup.layout.grouping == Grouping::Presorted {
            self.start_presorted(setup);
            return true;
        }
        let mut groups_fit = self.first_pass(setup);
        match participant {
            Some(participant) => groups_fit = self.fit_together(setup, participant, groups_fit),
            None if groups_fit => self.fit(setup),
            None => {}
        }
        if groups_fit {
            self.begin_second_pass(setup);
        }
        groups_fit
    }

    /// This process's share of the rows, for when there was no room for the groups.
    pub fn into_rows(mut self, setup: &mut Setup<'m>) -> RowSpool<'m> {
        if let Some(second_scan) = &mut setup.second_scan {
            self.spool_rest(second_scan);
        }
        self.spool
    }

    fn begin_second_pass(&mut self, setup: &Setup) {
        self.groups = self.batch.len();
        if self.groups > 0 {
            self.source = if setup.scans_twice() { RowSource::SecondScan } else { RowSource::Spool };
        }
    }

    /// The next row that is wanted, and its scores.
    #[inline(always)]
    pub fn next<'a>(&'a mut self, setup: &'a mut Setup<'m>) -> Option<(&'a ScanRow<'m>, &'a [Outcome])> {
        loop {
            self.score_next(setup)?;
            if self.filter.passes(&self.scores) {
                break;
            }
        }
        let row = match self.source {
            RowSource::Spool => self.spool.current(),
            _ => setup.second_scan.as_ref()?.current(),
        };
        Some((row?, &self.scores))
    }

    #[inline(always)]
    fn score_next(&mut self, setup: &mut Setup<'m>) -> Option<()> {
        let (known_group, row) = match self.source {
            RowSource::Spool => {
                let (group, row) = match self.spool.next() {
                    Some(next) => next,
                    None => {
                        let group = self.next_group(setup)?;
                        (group, self.spool.current()?)
                    }
                };
                (Some(group), row)
            }
            RowSource::SecondScan => {
                let Some(row) = setup.second_scan.as_mut()?.next() else {
                    self.source = RowSource::Nowhere;
                    return None;
                };
                (None, row)
            }
            RowSource::Nowhere => return None,
        };
        self.scratch.run(
            #[inline(always)]
            || {
                let group = known_group.or_else(|| self.batch.find(row)).unwrap_or_else(|| rows_changed());
                self.batch.score(group, row, &self.rules, &mut self.scores);
            },
        );
        Some(())
    }

    /// Returns whether all groups fitted.
    fn first_pass(&mut self, setup: &mut Setup) -> bool {
        let keeps_rows = !setup.scans_twice();
        while let Some(row) = setup.first_scan.next() {
            let group = self.scratch.run(
                #[inline(always)]
                || {
                    let group = self.batch.take_in(row);
                    if keeps_rows {
                        self.spool.push(group.unwrap_or_default(), row);
                    }
                    group
                },
            );
            if group.is_none() {
                if keeps_rows {
                    self.spool_rest(&mut setup.first_scan);
                }
                return false;
            }
        }
        true
    }

    fn spool_rest(&mut self, child: &mut ChildPlan) {
        while let Some(row) = child.next() {
            self.scratch.run(|| self.spool.push(0, row));
        }
    }

    /// Like the window functions, it finds fault with an option only if there is a row to score.
    fn load_rules(&mut self, setup: &Setup) {
        if self.rules.is_empty() && self.batch.len() > 0 {
            self.rules = setup.rules(self.memory);
        }
    }

    fn fit(&mut self, setup: &Setup) {
        self.load_rules(setup);
        self.batch.fit(&self.rules);
    }
}

#[cold]
fn rows_changed() -> ! {
    Report::new(Code::ERRCODE_DATA_EXCEPTION, "a second scan of the same rows found a new partition key")
        .hint("A function in the query is marked IMMUTABLE but is not.")
        .raise()
}
