//! As many groups as fit in memory, with their baselines.

#![forbid(unsafe_code)]

use bytemuck::cast_slice;

use super::layout::{Layout, Score};
use super::output::Outcome;
use crate::pg::budget::ScanBudget;
use crate::pg::groups::Groups;
use crate::pg::guard::allow_cancel;
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::row::{ScanRow, ScanRowType};
use crate::spill::bag::Store;
use crate::spill::spool::RowSpool;
use crate::spill::summary::Summary;
use crate::spill::tape::Readers;
use crate::stats::{Fit, Rules, Selector};

pub fn group_budget() -> usize {
    ScanBudget::get().groups
}

pub fn spool_budget() -> usize {
    ScanBudget::get().rows
}

/// A group's place in the hash table takes about this much, and so does each column of its key.
const BYTES_PER_KEY_PART: usize = 16;

pub fn bytes_per_group(layout: &Layout) -> usize {
    let scores = layout.scores.iter().map(|score| Summary::bytes(score.method) + size_of::<Fit>());
    BYTES_PER_KEY_PART * (1 + layout.keys.len()) + scores.sum::<usize>()
}

pub struct Batch<'m> {
    groups: Groups<'m>,
    bytes_per_group: usize,
    /// The first group is let in whatever the budget, so 0 means one group at a time.
    budget: usize,
    scores: Buffer<'m, (Score, Buffer<'m, Summary<'m>>)>,
    /// By group, then by score.
    fits: Buffer<'m, Fit>,
    store: Store<'m>,
    selector: Selector<Memory<'m>>,
    memory: Memory<'m>,
}

impl<'m> Batch<'m> {
    pub fn new(
        memory: Memory<'m>,
        layout: &Layout,
        row_type: &'m ScanRowType<'m>,
        budget: usize,
        readers: Readers,
    ) -> Self {
        let scores = layout.scores.iter().map(|&score| (score, Buffer::new_in(memory)));
        let fit_budget = ScanBudget::get().fit;
        Self {
            groups: Groups::new(memory, row_type, &layout.keys),
            bytes_per_group: bytes_per_group(layout),
            budget,
            scores: memory.collect(scores),
            fits: Buffer::new_in(memory),
            store: Store::new(memory, fit_budget.values, readers),
            selector: Selector::new(memory, fit_budget.selection),
            memory,
        }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// Forgets all groups, and keeps their buffers for the next.
    pub fn clear(&mut self) {
        self.groups.clear();
        self.fits.clear();
        self.store.clear();
        for (_, summaries) in &mut self.scores {
            summaries.iter_mut().for_each(Summary::clear);
        }
    }

    #[inline(always)]
    pub fn find(&self, row: &ScanRow) -> Option<u32> {
        self.groups.find(row)
    }

    /// Adds a row's values to its group, which it returns; `None` if that is a new group and there is no room.
    #[inline(always)]
    pub fn take_in(&mut self, row: &ScanRow) -> Option<u32> {
        let group = self.find(row).or_else(|| self.add_group(row))?;
        for (score, summaries) in &mut self.scores {
            let x = row.number(score.column);
            summaries[group as usize].push(&mut self.store, x);
        }
        Some(group)
    }

    pub fn fit(&mut self, rules: &[Rules]) {
        self.fits.reserve_exact(self.len() * self.scores.len());
        for group in 0..self.len() {
            allow_cancel();
            for ((score, summaries), rules) in self.scores.iter().zip(rules) {
                self.fits.push(score.output.fit(&summaries[group], &mut self.store, &mut self.selector, rules));
            }
        }
    }

    /// Sets the outcomes of one of a group's rows.
    #[inline(always)]
    pub fn score(&self, group: u32, row: &ScanRow, rules: &[Rules], outcomes: &mut [Outcome]) {
        let fits = &self.fits[group as usize * self.scores.len()..];
        for ((((score, _), fit), rules), outcome) in self.scores.iter().zip(fits).zip(rules).zip(outcomes) {
            score.output.set(outcome, fit, || row.number(score.column), rules);
        }
    }

    #[cold]
    fn add_group(&mut self, row: &ScanRow) -> Option<u32> {
        if self.len() * self.bytes_per_group + self.groups.copied_bytes() > self.budget {
            return None;
        }
        let count = self.len() + 1;
        for (score, summaries) in &mut self.scores {
            summaries.resize_with(count, || Summary::new(score.method, &self.store));
        }
        Some(self.groups.add(row))
    }
}

/// Passing groups from one process to another. Each goes as its key, with words that describe it.
impl Batch<'_> {
    pub fn write_summaries(&mut self, spool: &mut RowSpool) {
        let mut words = Buffer::new_in(self.memory);
        for group in 0..self.len() {
            allow_cancel();
            words.clear();
            for (_, summaries) in &mut self.scores {
                // Each summary follows its length.
                let start = words.len();
                words.push(0);
                summaries[group].pack(&mut self.store, &mut words);
                words[start] = (words.len() - start - 1) as u64;
            }
            spool.push_with_words(self.groups.key(group), &words);
        }
    }

    /// `None` if the groups do not fit.
    pub fn merge_summaries(&mut self, spool: &mut RowSpool, scratch: Scratch) -> Option<()> {
        while let Some((key, mut words)) = spool.next_with_words() {
            let group = scratch.run(|| self.find(key).or_else(|| self.add_group(key)))? as usize;
            for (_, summaries) in &mut self.scores {
                let (summary, rest) = words[1..].split_at(words[0] as usize);
                summaries[group].merge_packed(&mut self.store, summary);
                words = rest;
            }
        }
        Some(())
    }

    pub fn write_fits(&mut self, spool: &mut RowSpool) {
        for (group, fits) in self.fits.chunks(self.scores.len()).enumerate() {
            allow_cancel();
            spool.push_with_words(self.groups.key(group), cast_slice(fits));
        }
    }

    /// Takes the fits of all groups from the process that merged them.
    pub fn read_fits(&mut self, spool: &mut RowSpool, scratch: Scratch) {
        let width = self.scores.len();
        while let Some((key, words)) = spool.next_with_words() {
            let group = scratch.run(|| self.find(key).unwrap_or_else(|| self.groups.add(key))) as usize;
            self.fits.resize(self.groups.len() * width, Fit::default());
            self.fits[group * width..][..width].copy_from_slice(cast_slice(words));
        }
    }
}
