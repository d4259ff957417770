//! One execution of the node: fit the groups, alone or with a team, then hand out scored rows.

#![forbid(unsafe_code)]

use bytemuck::{NoUninit, Zeroable};

use super::batch::{self, Batch};
use super::layout::Flag;
use super::setup::Setup;
use super::spool::{Spool, SpoolHandle};
use crate::pg::error::{Code, Report};
use crate::pg::executor::Child;
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::row::Row;
use crate::pg::sorter::{SortedRows, Sorter};
use crate::pg::team::{Member, Team};
use crate::spill::tape::Readers;
use crate::stats::Rules;

/// Where the rows to score come from.
#[derive(Clone, Copy, PartialEq)]
enum Supply {
    Spool,
    SecondScan,
    Nowhere,
}

/// Rows that come group by group. The current one has yet to be taken in.
enum Sorted<'m> {
    ByChild,
    BySorter(SortedRows<'m>),
}

impl<'m> Sorted<'m> {
    #[inline]
    fn current<'a>(&'a self, child: &'a Child<'m>) -> Option<&'a Row<'m>> {
        match self {
            Self::ByChild => child.current(),
            Self::BySorter(rows) => rows.current(),
        }
    }

    #[inline]
    fn advance(&mut self, child: &mut Child) {
        match self {
            Self::ByChild => _ = child.next(),
            Self::BySorter(rows) => rows.advance(),
        }
    }
}

/// What one process of a parallel plan tells the others.
#[derive(Clone, Copy, NoUninit, Zeroable)]
#[repr(C)]
pub struct Notice {
    spool: SpoolHandle,
    has_too_many_groups: bool,
    padding: [u8; 7],
}

impl Notice {
    /// No spool means that the groups did not fit.
    fn new(spool: Option<&mut Spool>) -> Self {
        let has_too_many_groups = spool.is_none();
        Self { spool: spool.map(Spool::share).unwrap_or_default(), has_too_many_groups, padding: [0; 7] }
    }

    fn spool(self) -> Option<SpoolHandle> {
        (!self.has_too_many_groups).then_some(self.spool)
    }
}

pub struct Run<'m> {
    memory: Memory<'m>,
    supply: Supply,
    batch: Batch<'m>,
    rules: Buffer<'m, Rules>,
    spool: Spool<'m>,
    /// The rows of later groups, when they are taken one at a time.
    sorted: Option<Sorted<'m>>,
    /// Those of the current row.
    scores: Buffer<'m, Option<f64>>,
    scratch: Scratch<'m>,
    pub groups: usize,
    pub has_overflowed: bool,
}

impl<'m> Run<'m> {
    pub fn new(memory: Memory<'m>, setup: &Setup<'m>, is_parallel: bool) -> Self {
        let layout = setup.layout;
        let budget = if layout.is_presorted { 0 } else { batch::group_budget() };
        let readers = if is_parallel { Readers::WholeQuery } else { Readers::ThisProcess };
        Self {
            memory,
            supply: Supply::Nowhere,
            batch: Batch::new(memory, layout, setup.row_type, budget, readers),
            rules: Buffer::new_in(memory),
            spool: Spool::new(memory, setup.row_type, batch::spool_budget(), readers),
            sorted: None,
            scores: memory.collect(layout.scores.iter().map(|_| None)),
            scratch: Scratch::new(memory),
            groups: 0,
            has_overflowed: false,
        }
    }

    /// Unless the child is sorted, reads it to its end and fits the groups.
    pub fn start(&mut self, setup: &mut Setup<'m>, team: Option<&mut Team<Notice>>) {
        if setup.layout.is_presorted {
            setup.first_scan.next();
            self.supply = Supply::Spool;
            self.sorted = Some(Sorted::ByChild);
            return;
        }
        let mut member = match team.map(Team::join) {
            Some(None) => return,
            joined => joined.flatten(),
        };
        let mut all_fit = self.first_pass(setup);
        match &mut member {
            Some(member) => all_fit = self.fit_together(setup, member, all_fit),
            None if all_fit => self.fit(setup),
            None => {}
        }
        if !all_fit {
            self.sort(setup, member.as_mut());
        } else if self.batch.len() > 0 {
            self.supply = if setup.scans_twice() { Supply::SecondScan } else { Supply::Spool };
            self.groups = self.batch.len();
        }
        if let Some(member) = member {
            member.leave();
        }
    }

    /// The next row that is wanted, and its scores.
    #[inline(always)]
    pub fn next<'a>(&'a mut self, setup: &'a mut Setup<'m>) -> Option<(&'a Row<'m>, &'a [Option<f64>])> {
        let sieve = &setup.layout.sieve;
        loop {
            self.score_next(setup)?;
            let flags = |flag: &Flag| self.scores[flag.score].is_some_and(|z| flag.threshold.flags(z));
            if sieve.is_empty() || sieve.iter().any(flags) {
                break;
            }
        }
        let row = match self.supply {
            Supply::Spool => self.spool.current(),
            _ => setup.second_scan.as_ref()?.current(),
        };
        Some((row?, &self.scores))
    }

    pub fn end(self) {
        if let Some(Sorted::BySorter(rows)) = self.sorted {
            rows.end();
        }
    }

    #[inline(always)]
    fn score_next(&mut self, setup: &mut Setup<'m>) -> Option<()> {
        let (known_group, row) = match self.supply {
            Supply::Spool => {
                let (group, row) = match self.spool.next() {
                    Some(next) => next,
                    None => {
                        let group = self.next_group(setup)?;
                        (group, self.spool.current()?)
                    }
                };
                (Some(group), row)
            }
            Supply::SecondScan => {
                let Some(row) = setup.second_scan.as_mut()?.next() else {
                    self.supply = Supply::Nowhere;
                    return None;
                };
                (None, row)
            }
            Supply::Nowhere => return None,
        };
        self.scratch.run(
            #[inline(always)]
            || {
                let group = known_group.or_else(|| self.batch.find(row)).unwrap_or_else(|| rows_changed());
                for (index, (score, rules)) in self.scores.iter_mut().zip(&self.rules).enumerate() {
                    *score = self.batch.score(group, index, rules, row);
                }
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

    fn spool_rest(&mut self, child: &mut Child) {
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

    /// One member merges everyone's groups and fits them. Returns whether there was room.
    fn fit_together(&mut self, setup: &Setup<'m>, member: &mut Member<Notice>, own_fit: bool) -> bool {
        let memory = self.memory;
        let open = |handle| Spool::open(memory, setup.row_type, handle);
        let new_spool = || Spool::new(memory, setup.row_type, batch::spool_budget(), Readers::WholeQuery);

        let mut summaries = own_fit.then(new_spool);
        if let Some(summaries) = &mut summaries {
            self.batch.write_summaries(summaries);
        }
        let mut fits = None;
        let verdict = member.confer(Notice::new(summaries.as_mut()), |others| {
            let merge = |other: Notice| self.batch.merge_summaries(&mut open(other.spool()?), self.scratch);
            if own_fit && others.into_iter().try_for_each(merge).is_some() {
                self.fit(setup);
                self.batch.write_fits(fits.insert(new_spool()));
            }
            Notice::new(fits.as_mut())
        });
        if let (Some(handle), None) = (verdict.spool(), &fits) {
            self.batch.read_fits(&mut open(handle), self.scratch);
            self.load_rules(setup);
        }
        // A spool is deleted when its writer drops it, so all must have finished reading.
        member.wait_for_all();
        verdict.spool().is_some()
    }

    /// One member sorts everyone's rows, to score them a group at a time.
    fn sort(&mut self, setup: &mut Setup<'m>, member: Option<&mut Member<Notice>>) {
        self.has_overflowed = true;
        self.batch = Batch::new(self.memory, setup.layout, setup.row_type, 0, Readers::ThisProcess);
        if let Some(second_scan) = &mut setup.second_scan {
            self.spool_rest(second_scan);
        }
        let Some(member) = member else { return self.sort_spools(setup, Vec::new()) };
        member.confer(Notice::new(Some(&mut self.spool)), |others| {
            self.sort_spools(setup, others);
            Notice::zeroed()
        });
    }

    fn sort_spools(&mut self, setup: &Setup<'m>, others: Vec<Notice>) {
        let memory = self.memory;
        let mut sorter = Sorter::new(memory, setup.row_type, &setup.layout.keys);
        let empty = Spool::new(memory, setup.row_type, batch::spool_budget(), Readers::ThisProcess);
        let own = std::mem::replace(&mut self.spool, empty);
        let others = others.into_iter().map(|other| Spool::open(memory, setup.row_type, other.spool));
        for mut spool in others.chain([own]) {
            while let Some((_, row)) = spool.next() {
                self.scratch.run(|| sorter.push(row));
            }
        }
        self.supply = Supply::Spool;
        self.sorted = Some(Sorted::BySorter(sorter.sort()));
    }

    /// Spools and fits the next of the sorted groups, moves to its first row, and returns its number in the batch.
    #[inline(never)]
    fn next_group(&mut self, setup: &mut Setup<'m>) -> Option<u32> {
        let sorted = self.sorted.as_mut()?;
        self.batch.clear();
        self.spool.clear();
        while let Some(row) = sorted.current(&setup.first_scan) {
            if self.scratch.run(|| self.batch.take_in(row).map(|group| self.spool.push(group, row))).is_none() {
                break;
            }
            sorted.advance(&mut setup.first_scan);
        }
        self.fit(setup);
        self.groups += self.batch.len();
        self.spool.next().map(|(group, _)| group)
    }
}

#[cold]
fn rows_changed() -> ! {
    Report::new(Code::ERRCODE_DATA_EXCEPTION, "a second scan of the same rows found a new partition key")
        .hint("A function in the query is marked IMMUTABLE but is not.")
        .raise()
}
