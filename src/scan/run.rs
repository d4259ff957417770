//! One execution of the node: fit the groups, alone or with a team, then hand out scored rows.

use super::batch::{self, Batch, Exchange};
use super::layout::Flag;
use super::records::Codec;
use super::setup::Setup;
use super::sorter::Sorter;
use super::team::{Notice, Team};
use crate::pg::datum::{as_float, float_datum};
use crate::pg::error::{Code, Report};
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::slot::{ColumnsMut, Slot};
use crate::spill::tape::{Readers, Tape, TapeReader};
use crate::stats::Rules;

/// Where the rows to score come from.
#[derive(Clone, Copy, PartialEq)]
enum Supply {
    Spool,
    SecondScan,
    Nowhere,
}

/// Rows that come group by group, and the one that is next.
enum Sorted {
    ByChild(Option<Slot>),
    BySorter(Sorter),
}

impl Sorted {
    /// Loads the next row, if there is one, without moving past it.
    #[inline]
    fn peek(&self, setup: &Setup, row: &mut ColumnsMut) -> bool {
        match self {
            Self::ByChild(next) => next.map(|next| setup.load(next, row)).is_some(),
            Self::BySorter(sorter) => sorter.current().map(|next| row.copy_from(next)).is_some(),
        }
    }

    #[inline]
    fn advance(&mut self, setup: &Setup) {
        match self {
            Self::ByChild(next) => *next = setup.next_of(0),
            Self::BySorter(sorter) => sorter.advance(),
        }
    }
}

pub struct Run<'m> {
    supply: Supply,
    batch: Batch<'m>,
    rules: Buffer<'m, Rules>,
    codec: Codec<'m>,
    spool: Tape<'m>,
    reader: TapeReader<'m>,
    /// The rows of later groups, when they are taken one at a time.
    sorted: Option<Sorted>,
    scratch: Scratch<'m>,
    pub groups: usize,
    pub has_overflowed: bool,
    memory: Memory<'m>,
}

impl<'m> Run<'m> {
    pub fn new(memory: Memory<'m>, setup: &Setup, team: Option<Team>) -> Self {
        let layout = setup.layout;
        let budget = if layout.is_presorted { 0 } else { batch::group_budget() };
        let readers = if team.is_some() { Readers::WholeQuery } else { Readers::ThisProcess };
        Self {
            supply: Supply::Nowhere,
            batch: Batch::new(memory, layout, budget, readers),
            rules: Buffer::new_in(memory),
            codec: Codec::new(memory, layout.columns.iter().copied()),
            spool: Tape::new(memory, batch::spool_budget(), readers),
            reader: TapeReader::new(memory),
            sorted: None,
            scratch: Scratch::new(memory),
            groups: 0,
            has_overflowed: false,
            memory,
        }
    }

    /// Unless the child is sorted, reads it to its end and fits the groups. `row` is working space.
    pub fn start(&mut self, setup: &Setup, team: Option<Team>, row: &mut ColumnsMut) {
        if setup.layout.is_presorted {
            (self.supply, self.sorted) = (Supply::Spool, Some(Sorted::ByChild(setup.next_of(0))));
            return;
        }
        if team.is_some_and(|team| !team.join()) {
            return;
        }
        let mut all_fit = self.first_pass(setup, row);
        match team {
            Some(team) => all_fit = self.fit_together(setup, team, all_fit, row),
            None if all_fit => self.fit(setup),
            None => {}
        }
        if !all_fit {
            self.sort(setup, team, row);
        } else if self.batch.len() > 0 {
            self.supply = if setup.scans_twice() { Supply::SecondScan } else { Supply::Spool };
            self.groups = self.batch.len();
        }
        team.inspect(|team| team.leave());
    }

    /// Loads the next row that is wanted, and its scores.
    #[inline(always)]
    pub fn next(&mut self, setup: &Setup, row: &mut ColumnsMut, scores: &mut ColumnsMut) -> Option<()> {
        let sieve = &setup.layout.sieve;
        loop {
            self.score_next(setup, row, scores)?;
            let flags = |flag: &Flag| scores.view().get(flag.score).is_some_and(|z| flag.threshold.flags(as_float(z)));
            if sieve.is_empty() || sieve.iter().any(flags) {
                return Some(());
            }
        }
    }

    pub fn end(mut self) {
        if let Some(Sorted::BySorter(sorter)) = self.sorted.take() {
            sorter.end();
        }
    }

    #[inline(always)]
    fn score_next(&mut self, setup: &Setup, row: &mut ColumnsMut, scores: &mut ColumnsMut) -> Option<()> {
        let known_group = match self.supply {
            Supply::Spool => Some(self.read_spool(row).or_else(|| self.next_group(setup, row))?),
            Supply::SecondScan if setup.fetch(1, row) => None,
            _ => {
                self.supply = Supply::Nowhere;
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

    /// Returns whether all groups fitted.
    fn first_pass(&mut self, setup: &Setup, row: &mut ColumnsMut) -> bool {
        let keeps_rows = !setup.scans_twice();
        while setup.fetch(0, row) {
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
                    self.spool_rest(setup, 0, row);
                }
                return false;
            }
        }
        true
    }

    fn spool_rest(&mut self, setup: &Setup, child: usize, row: &mut ColumnsMut) {
        while setup.fetch(child, row) {
            self.scratch.run(|| self.codec.write(&mut self.spool, 0, row.view()));
        }
    }

    #[inline(always)]
    fn read_spool(&mut self, row: &mut ColumnsMut) -> Option<u32> {
        self.codec.read(&self.spool, &mut self.reader, row)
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

    /// One member merges everyone's groups and fits them. Returns whether there was room.
    fn fit_together(&mut self, setup: &Setup, team: Team, own_fit: bool, row: &mut ColumnsMut) -> bool {
        let memory = self.memory;
        let mut summaries = own_fit.then(|| self.exchange(row).write_summaries());
        team.post(notice(summaries.as_mut()));

        let mut fits = None;
        if team.meet() {
            let mut exchange = self.exchange(row);
            let mut merge = |other: Notice| exchange.merge_summaries(&Tape::open(memory, other.tape)).is_some();
            if own_fit && team.others().all(|other| !other.has_too_many_groups && merge(other)) {
                self.fit(setup);
                fits = Some(self.exchange(row).write_fits());
            }
            team.post_verdict(notice(fits.as_mut()));
        }
        team.meet();

        let verdict = team.verdict();
        if !verdict.has_too_many_groups && fits.is_none() {
            self.exchange(row).read_fits(&Tape::open(memory, verdict.tape));
            self.load_rules(setup);
        }
        // A tape is deleted when its writer drops it, so all must have finished reading.
        team.meet();
        !verdict.has_too_many_groups
    }

    fn exchange<'a>(&'a mut self, row: &'a mut ColumnsMut) -> Exchange<'a, 'm> {
        Exchange { batch: &mut self.batch, codec: &mut self.codec, row: row.reborrow(), scratch: self.scratch }
    }

    /// One member sorts everyone's rows, to score them a group at a time.
    fn sort(&mut self, setup: &Setup, team: Option<Team>, row: &mut ColumnsMut) {
        let memory = self.memory;
        self.has_overflowed = true;
        self.batch = Batch::new(memory, setup.layout, 0, Readers::ThisProcess);
        if setup.scans_twice() {
            self.spool_rest(setup, 1, row);
        }
        if let Some(team) = team {
            team.post(notice(Some(&mut self.spool)));
        }
        if team.is_none_or(Team::meet) {
            let mut sorter = setup.sorter(memory);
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
            (self.supply, self.sorted) = (Supply::Spool, Some(Sorted::BySorter(sorter)));
        }
        team.map(Team::meet);
    }

    /// Spools and fits the next of the sorted groups, and reads its first row.
    #[inline(never)]
    fn next_group(&mut self, setup: &Setup, row: &mut ColumnsMut) -> Option<u32> {
        let sorted = self.sorted.as_mut()?;
        self.batch.clear();
        self.spool.clear();
        self.reader.rewind();
        while sorted.peek(setup, row) {
            let take_in =
                || self.batch.take_in(row.view()).map(|group| self.codec.write(&mut self.spool, group, row.view()));
            if self.scratch.run(take_in).is_none() {
                break;
            }
            sorted.advance(setup);
        }
        self.fit(setup);
        self.groups += self.batch.len();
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
