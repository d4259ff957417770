//! As many groups as fit in memory, with their baselines.

use super::groups::Groups;
use super::layout::{Layout, Score};
use super::records::Codec;
use crate::pg::guard::allow_cancel;
use crate::pg::memory::{Buffer, Memory, Scratch};
use crate::pg::settings;
use crate::pg::slot::{Columns, ColumnsMut};
use crate::spill::bag::{self, Bag, Store};
use crate::spill::tape::{Readers, Tape, TapeReader};
use crate::stats::{Fit, Method, Moments, Rules, Selector};

/// Half of `work_mem` is for groups. The rest is shared by rows, values for medians, and finding those medians.
pub fn group_budget() -> usize {
    settings::work_mem() / 2
}

pub fn spool_budget() -> usize {
    settings::work_mem() / 8
}

pub fn bytes_per_group(layout: &Layout) -> usize {
    let summary =
        |score: &Score| if score.method == Method::Standard { size_of::<Moments>() } else { bag::BYTES_OUTSIDE_BUDGET };
    16 * (1 + layout.keys.len()) + layout.scores.iter().map(|score| summary(score) + size_of::<Fit>()).sum::<usize>()
}

/// What has been seen of each group, for one score.
enum Summaries<'m> {
    Moments(Buffer<'m, Moments>),
    Bags(Buffer<'m, Bag<'m>>),
}

pub struct Batch<'m> {
    groups: Groups<'m>,
    bytes_per_group: usize,
    /// The first group is let in whatever the budget, so 0 means one group at a time.
    budget: usize,
    scores: Buffer<'m, (Score, Summaries<'m>)>,
    /// By group, then by score.
    fits: Buffer<'m, Fit>,
    store: Store<'m>,
    selector: Selector<Memory<'m>>,
    memory: Memory<'m>,
}

impl<'m> Batch<'m> {
    pub fn new(memory: Memory<'m>, layout: &Layout, budget: usize, readers: Readers) -> Self {
        let scores = layout.scores.iter().map(|&score| match score.method {
            Method::Standard => (score, Summaries::Moments(Buffer::new_in(memory))),
            Method::Modified => (score, Summaries::Bags(Buffer::new_in(memory))),
        });
        Self {
            groups: Groups::new(memory, layout),
            bytes_per_group: bytes_per_group(layout),
            budget,
            scores: memory.collect(scores),
            fits: Buffer::new_in(memory),
            store: Store::new(memory, settings::work_mem() / 4, readers),
            selector: Selector::new(memory, settings::work_mem() / 8),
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
            match summaries {
                Summaries::Moments(moments) => moments.clear(),
                Summaries::Bags(bags) => bags.iter_mut().for_each(Bag::clear),
            }
        }
    }

    #[inline(always)]
    pub fn find(&self, row: Columns) -> Option<u32> {
        self.groups.find(row)
    }

    /// Adds a row's values to its group, which it returns; `None` if that is a new group and there is no room.
    #[inline(always)]
    pub fn take_in(&mut self, row: Columns) -> Option<u32> {
        let group = self.find(row).or_else(|| self.add_group(row))?;
        for (score, summaries) in &mut self.scores {
            // SAFETY: `input` is the column's type.
            let x = unsafe { score.input.read(row.get(score.column)) };
            match summaries {
                Summaries::Moments(moments) => moments[group as usize].push(x),
                Summaries::Bags(bags) => bags[group as usize].push(&mut self.store, x),
            }
        }
        Some(group)
    }

    pub fn fit(&mut self, rules: &[Rules]) {
        self.fits.reserve_exact(self.len() * self.scores.len());
        for group in 0..self.len() {
            allow_cancel();
            for ((_, summaries), rules) in self.scores.iter().zip(rules) {
                self.fits.push(match summaries {
                    Summaries::Moments(moments) => moments[group].fit(rules.population),
                    Summaries::Bags(bags) => self.selector.fit(&mut bags[group].contents(&mut self.store)),
                });
            }
        }
    }

    /// A row's score, by its index among the scores.
    #[inline(always)]
    pub fn score(&self, group: u32, index: usize, rules: &Rules, row: Columns) -> Option<f64> {
        let score = &self.scores[index].0;
        // SAFETY: `input` is the column's type.
        let x = unsafe { score.input.read(row.get(score.column)) };
        self.fits[group as usize * self.scores.len() + index].score(x, rules)
    }

    #[cold]
    fn add_group(&mut self, row: Columns) -> Option<u32> {
        if self.len() * self.bytes_per_group + self.groups.copied_bytes() > self.budget {
            return None;
        }
        let count = self.len() + 1;
        for (_, summaries) in &mut self.scores {
            match summaries {
                Summaries::Moments(moments) => moments.resize(count, Moments::default()),
                Summaries::Bags(bags) => bags.resize_with(count, || Bag::new(&self.store)),
            }
        }
        Some(self.groups.add(row))
    }
}

/// What it takes to put a batch's groups on a tape for another process, or to read them from one.
pub struct Exchange<'a, 'm> {
    pub batch: &'a mut Batch<'m>,
    pub codec: &'a mut Codec<'m>,
    pub row: ColumnsMut<'a>,
    pub scratch: Scratch<'m>,
}

impl<'m> Exchange<'_, 'm> {
    pub fn write_summaries(&mut self) -> Tape<'m> {
        let mut packed = Buffer::new_in(self.batch.memory);
        self.write(|batch, group, tape| {
            for (_, summaries) in &mut batch.scores {
                match summaries {
                    Summaries::Moments(moments) => tape.push(moments[group]),
                    Summaries::Bags(bags) => {
                        packed.clear();
                        bags[group].pack(&mut batch.store, &mut packed);
                        tape.push(packed.len() as u64);
                        tape.extend(&packed);
                    }
                }
            }
        })
    }

    /// `None` if the groups do not fit.
    pub fn merge_summaries(&mut self, tape: &Tape) -> Option<()> {
        self.read(tape, Batch::add_group, |batch, group, reader| {
            for (_, summaries) in &mut batch.scores {
                match summaries {
                    Summaries::Moments(moments) => moments[group].merge(reader.read(tape)),
                    Summaries::Bags(bags) => {
                        let length: u64 = reader.read(tape);
                        bags[group].merge_packed(&mut batch.store, reader.take(tape, length as usize));
                    }
                }
            }
        })
    }

    pub fn write_fits(&mut self) -> Tape<'m> {
        let width = self.batch.scores.len();
        self.write(|batch, group, tape| batch.fits[group * width..][..width].iter().for_each(|&fit| tape.push(fit)))
    }

    /// Takes the fits of all groups from the process that merged them.
    pub fn read_fits(&mut self, tape: &Tape) {
        let width = self.batch.scores.len();
        self.read(
            tape,
            |batch, key| Some(batch.groups.add(key)),
            |batch, group, reader| {
                batch.fits.resize(batch.groups.len() * width, Fit::default());
                batch.fits[group * width..][..width].fill_with(|| reader.read(tape));
            },
        );
    }

    fn write(&mut self, mut write_rest: impl FnMut(&mut Batch, usize, &mut Tape)) -> Tape<'m> {
        let mut tape = Tape::new(self.batch.memory, spool_budget(), Readers::WholeQuery);
        for group in 0..self.batch.len() {
            allow_cancel();
            self.batch.groups.load_key(group, &mut self.row);
            self.codec.write(&mut tape, 0, self.row.view());
            write_rest(self.batch, group, &mut tape);
        }
        tape
    }

    fn read(
        &mut self,
        tape: &Tape,
        add_group: impl Fn(&mut Batch<'m>, Columns) -> Option<u32>,
        mut read_rest: impl FnMut(&mut Batch, usize, &mut TapeReader),
    ) -> Option<()> {
        let mut reader = TapeReader::new(self.batch.memory);
        while self.codec.read(tape, &mut reader, &mut self.row).is_some() {
            let (batch, key) = (&mut *self.batch, self.row.view());
            let group = self.scratch.run(|| batch.find(key).or_else(|| add_group(batch, key)))?;
            read_rest(self.batch, group as usize, &mut reader);
        }
        Some(())
    }
}
