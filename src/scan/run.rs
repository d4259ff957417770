//! One execution of the node: fit the groups, alone or with a team, then hand out scored rows.

use super::batch::{self, Batch, Exchange};
use super::layout::Layout;
use super::records::Codec;
use super::sorter::Sorter;
use super::team::{Notice, Team};
use crate::pg::datum::float_datum;
use crate::pg::error::{Code, Report};
use crate::pg::memory::{Buffer, Memory, OwnedMemory, Scratch};
use crate::pg::slot::ColumnsMut;
use crate::spill::tape::{Readers, Tape, TapeReader};
use crate::stats::Rules;

/// What a run needs from the plan node around it.
pub trait Plan {
    fn layout(&self) -> &Layout;
    /// Whether there is a second child, which gives the first one's rows again.
    fn scans_twice(&self) -> bool;
    /// Loads the next row of a child.
    fn fetch(&self, child: usize, row: &mut ColumnsMut) -> bool;
    /// Evaluates each score's options.
    fn rules(&self, memory: Memory) -> Buffer<Rules>;
    fn sorter(&self) -> Sorter;
}

/// Where the rows to score come from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Spool,
    SecondScan,
    Nowhere,
}

pub struct Run {
    source: Source,
    batch: Batch,
    rules: Buffer<Rules>,
    codec: Codec,
    spool: Tape,
    reader: TapeReader,
    /// The rows of later batches, when there are too many groups for one.
    sorter: Option<Sorter>,
    scratch: Scratch,
    pub groups: usize,
    pub batches: usize,
    /// Last, so that it outlives what is in it.
    memory: OwnedMemory,
}

impl Run {
    pub fn new(parent: Memory, layout: &Layout, team: Option<Team>) -> Self {
        let owned = OwnedMemory::new(parent, c"zscore scan");
        let (memory, readers) = (owned.get(), if team.is_some() { Readers::WholeQuery } else { Readers::ThisProcess });
        Self {
            source: Source::Nowhere,
            batch: Batch::new(memory, layout, readers),
            rules: Buffer::new_in(memory),
            codec: Codec::new(memory, layout.columns.iter().copied()),
            spool: Tape::new(memory, batch::spool_budget(), readers),
            reader: TapeReader::new(memory),
            sorter: None,
            scratch: Scratch::new(memory),
            groups: 0,
            batches: 0,
            memory: owned,
        }
    }

    /// Reads the first child to its end, and fits the groups. `row` is working space.
    pub fn start(&mut self, plan: &impl Plan, team: Option<Team>, row: &mut ColumnsMut) {
        if team.is_some_and(|team| !team.join()) {
            return;
        }
        let mut all_fit = self.first_pass(plan, row);
        match team {
            Some(team) => all_fit = self.fit_together(plan, team, all_fit, row),
            None if all_fit => self.fit(plan),
            None => {}
        }
        if !all_fit {
            self.sort(plan, team, row);
        } else if self.batch.len() > 0 {
            self.source = if plan.scans_twice() { Source::SecondScan } else { Source::Spool };
            (self.groups, self.batches) = (self.batch.len(), 1);
        }
        team.inspect(|team| team.leave());
    }

    /// Loads the next row and its scores.
    #[inline(always)]
    pub fn next(&mut self, plan: &impl Plan, row: &mut ColumnsMut, scores: &mut ColumnsMut) -> Option<()> {
        let known_group = match self.source {
            Source::Spool => Some(self.read_spool(row).or_else(|| self.next_batch(plan, row))?),
            Source::SecondScan if plan.fetch(1, row) => None,
            _ => {
                self.source = Source::Nowhere;
                return None;
            }
        };
        let row = row.view();
        self.scratch.run(
            #[inline(always)]
            || {
                let group = known_group.or_else(|| self.batch.find(row)).unwrap_or_else(|| rows_changed());
                for (index, rules) in self.rules.iter().enumerate() {
                    scores.set(index, self.batch.score(group, index, rules, row).map(float_datum));
                }
            },
        );
        Some(())
    }

    pub fn end(mut self) {
        if let Some(sorter) = self.sorter.take() {
            sorter.end();
        }
    }

    /// Returns whether all groups fitted.
    fn first_pass(&mut self, plan: &impl Plan, row: &mut ColumnsMut) -> bool {
        let keeps_rows = !plan.scans_twice();
        while plan.fetch(0, row) {
            let group = self.scratch.run(
                #[inline(always)]
                || {
                    let group = self.batch.take_in(row.view());
                    if keeps_rows {
                        self.codec.write(&mut self.spool, group.unwrap_or_default(), row.view());
                    }
                    group
                },
            );
            if group.is_none() {
                if keeps_rows {
                    self.spool_rest(plan, 0, row);
                }
                return false;
            }
        }
        true
    }

    fn spool_rest(&mut self, plan: &impl Plan, child: usize, row: &mut ColumnsMut) {
        while plan.fetch(child, row) {
            self.scratch.run(|| self.codec.write(&mut self.spool, 0, row.view()));
        }
    }

    #[inline(always)]
    fn read_spool(&mut self, row: &mut ColumnsMut) -> Option<u32> {
        self.codec.read(&self.spool, &mut self.reader, row)
    }

    /// Like the window functions, it finds fault with an option only if there is a row to score.
    fn load_rules(&mut self, plan: &impl Plan) {
        if self.rules.is_empty() && self.batch.len() > 0 {
            self.rules = plan.rules(self.memory.get());
        }
    }

    fn fit(&mut self, plan: &impl Plan) {
        self.load_rules(plan);
        self.batch.fit(&self.rules);
    }

    /// One member merges everyone's groups and fits them. Returns whether there was room.
    fn fit_together(&mut self, plan: &impl Plan, team: Team, own_fit: bool, row: &mut ColumnsMut) -> bool {
        let memory = self.memory.get();
        let mut summaries = own_fit.then(|| self.exchange(row).write_summaries());
        team.post(notice(summaries.as_mut()));

        let mut fits = None;
        if team.meet() {
            let mut exchange = self.exchange(row);
            let mut merge = |other: Notice| exchange.merge_summaries(&Tape::open(memory, other.tape)).is_some();
            if own_fit && team.others().all(|other| !other.has_too_many_groups && merge(other)) {
                self.fit(plan);
                fits = Some(self.exchange(row).write_fits());
            }
            team.post_verdict(notice(fits.as_mut()));
        }
        team.meet();

        let verdict = team.verdict();
        if !verdict.has_too_many_groups && fits.is_none() {
            self.exchange(row).read_fits(&Tape::open(memory, verdict.tape));
            self.load_rules(plan);
        }
        // A tape is deleted when its writer drops it, so all must have finished reading.
        team.meet();
        !verdict.has_too_many_groups
    }

    fn exchange<'a>(&'a mut self, row: &'a mut ColumnsMut) -> Exchange<'a> {
        Exchange { batch: &mut self.batch, codec: &mut self.codec, row: row.reborrow(), scratch: self.scratch }
    }

    /// One member sorts everyone's rows, to score them a batch of groups at a time.
    fn sort(&mut self, plan: &impl Plan, team: Option<Team>, row: &mut ColumnsMut) {
        let memory = self.memory.get();
        self.batch = Batch::new(memory, plan.layout(), Readers::ThisProcess);
        if plan.scans_twice() {
            self.spool_rest(plan, 1, row);
        }
        if let Some(team) = team {
            team.post(notice(Some(&mut self.spool)));
        }
        if team.is_none_or(Team::meet) {
            let sorter = self.sorter.insert(memory.enter(|| plan.sorter()));
            let others = team.into_iter().flat_map(Team::others).map(|other| Tape::open(memory, other.tape));
            let own =
                std::mem::replace(&mut self.spool, Tape::new(memory, batch::spool_budget(), Readers::ThisProcess));
            for tape in others.chain([own]) {
                while self.codec.read(&tape, &mut self.reader, row).is_some() {
                    self.scratch.run(|| sorter.push(row.view()));
                }
                self.reader.rewind();
            }
            sorter.sort();
            self.source = Source::Spool;
        }
        team.map(Team::meet);
    }

    /// Fits the next groups in sorted order, and reads their first row. No group is split, since only a new one is refused.
    #[cold]
    fn next_batch(&mut self, plan: &impl Plan, row: &mut ColumnsMut) -> Option<u32> {
        let sorter = self.sorter.as_mut().filter(|sorter| sorter.current().is_some())?;
        self.batch = Batch::new(self.memory.get(), plan.layout(), Readers::ThisProcess);
        self.spool.clear();
        self.reader.rewind();
        while let Some(next) = sorter.current() {
            let Some(group) = self.scratch.run(|| self.batch.take_in(next)) else { break };
            self.codec.write(&mut self.spool, group, next);
            sorter.advance();
        }
        self.fit(plan);
        (self.groups, self.batches) = (self.groups + self.batch.len(), self.batches + 1);
        self.read_spool(row)
    }
}

/// No tape means that the groups did not fit.
fn notice(tape: Option<&mut Tape>) -> Notice {
    Notice { has_too_many_groups: tape.is_none(), tape: tape.map(Tape::share).unwrap_or_default() }
}

#[cold]
fn rows_changed() -> ! {
    Report::new(Code::ERRCODE_DATA_EXCEPTION, "a second scan of the same rows found a new partition key")
        .hint("A function in the query is marked IMMUTABLE but is not.")
        .raise()
}
