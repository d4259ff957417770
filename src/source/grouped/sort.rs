//! A merge sort, within `work_mem`, of records that have a fixed number of words.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use crate::pg::memory::{Buffer, Memory};
use crate::pg::{budget, guard, progress};
use crate::spill::tape::{BLOCK_WORDS, MIN_BUDGET_BYTES, Readers, Tape, WORD_BYTES};

/// A longer run would fall out of the processor's cache, and take long to sort with no way to cancel.
const MOST_RUN_BYTES: usize = 4 << 20;

/// For each of the two tapes that are in use at a time.
pub fn tape_budget() -> usize {
    budget::for_sort() / 8
}

/// For the run that is being sorted, and then for reading the runs that are being merged.
fn run_budget() -> usize {
    (budget::for_sort() / 2).min(MOST_RUN_BYTES)
}

/// A record's first word is its group.
pub struct Sort<'m> {
    pub memory: Memory<'m>,
    /// The words in a record.
    pub width: usize,
    /// Whether the next two words order the records of a group. Otherwise they stay as they came.
    pub compares_words: bool,
}

impl<'m> Sort<'m> {
    /// Replaces each record's group with its entry in `ranks`, and visits the records in order.
    pub fn run(&self, records: Tape<'m>, ranks: &[u32], mut visit: impl FnMut(&[u64])) {
        let record_bytes = self.width * WORD_BYTES;
        let mut run_words = ((run_budget() / (record_bytes + size_of::<u128>())).max(1) * self.width) as u64;
        // Merging more runs at once, with smaller reads, would cost more than another pass.
        let runs_at_once = (run_budget() / record_bytes.max(MIN_BUDGET_BYTES)).max(2) as u64;
        let mut runs = self.sorted_runs(records, ranks, run_words);
        while runs.len() > run_words * runs_at_once {
            let mut longer = self.new_tape();
            for words in pieces(0..runs.len(), run_words * runs_at_once) {
                self.merge(&runs, words, run_words, |record| longer.extend(record));
            }
            (runs, run_words) = (longer, run_words * runs_at_once);
        }
        self.merge(&runs, 0..runs.len(), run_words, &mut visit);
    }

    fn new_tape(&self) -> Tape<'m> {
        Tape::new(self.memory, tape_budget(), Readers::ThisProcess)
    }

    /// The group and the first word above a 32-bit `index`, which compare with no branch, and then the second word.
    #[inline(always)]
    fn key(&self, record: &[u64], index: usize) -> (u128, u64) {
        let [first, second] = if self.compares_words { [record[1], record[2]] } else { [0; 2] };
        (u128::from(record[0]) << 96 | u128::from(first) << 32 | index as u128, second)
    }

    fn sorted_runs(&self, records: Tape<'m>, ranks: &[u32], run_words: u64) -> Tape<'m> {
        let mut runs = self.new_tape();
        let mut run = Buffer::new_in(self.memory);
        let mut keys = Buffer::new_in(self.memory);
        for words in pieces(0..records.len(), run_words) {
            guard::allow_cancel();
            progress::report_if_due();
            read(&records, words, &mut run);
            keys.clear();
            keys.extend(run.chunks_exact_mut(self.width).enumerate().map(|(index, record)| {
                record[0] = ranks[record[0] as usize].into();
                self.key(record, index).0
            }));
            keys.sort_unstable();
            let record = |key: u128| &run[key as u32 as usize * self.width..][..self.width];
            if self.compares_words {
                for ties in keys.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
                    ties.sort_unstable_by_key(|&key| record(key)[2]);
                }
            }
            keys.iter().for_each(|&key| runs.extend(record(key)));
        }
        runs
    }

    /// Merges the runs that lie in `words`.
    fn merge(&self, tape: &Tape, words: Range<u64>, run_words: u64, mut visit: impl FnMut(&[u64])) {
        let count = (words.end - words.start).div_ceil(run_words).max(1) as usize;
        let read_words = ((run_budget() / WORD_BYTES / count).min(BLOCK_WORDS) / self.width).max(1) * self.width;
        let cursors =
            pieces(words, run_words).map(|unread| Cursor { unread, block: Buffer::new_in(self.memory), at: 0 });
        let mut cursors = self.memory.collect(cursors);
        let mut heads = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            cursor.refill(tape, read_words);
            heads.push(Reverse((self.key(&cursor.block, 0), index)));
        }
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((key, index)) = &mut *head;
            let cursor = &mut cursors[*index];
            visit(&cursor.block[cursor.at..][..self.width]);
            cursor.at += self.width;
            if cursor.at == cursor.block.len() {
                cursor.refill(tape, read_words);
            }
            if cursor.block.is_empty() {
                PeekMut::pop(head);
            } else {
                *key = self.key(&cursor.block[cursor.at..], 0);
            }
        }
    }
}

/// A place in a run.
struct Cursor<'m> {
    unread: Range<u64>,
    /// Empty at the end of the run.
    block: Buffer<'m, u64>,
    at: usize,
}

impl Cursor<'_> {
    #[cold]
    fn refill(&mut self, tape: &Tape, words: usize) {
        guard::allow_cancel();
        let end = self.unread.end.min(self.unread.start + words as u64);
        read(tape, self.unread.start..end, &mut self.block);
        (self.unread.start, self.at) = (end, 0);
    }
}

fn read(tape: &Tape, words: Range<u64>, buffer: &mut Buffer<u64>) {
    buffer.resize((words.end - words.start) as usize, 0);
    tape.read_at(words.start, buffer);
}

/// All but the last have the given `length`.
fn pieces(whole: Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> {
    let end = whole.end;
    whole.step_by(length as usize).map(move |start| start..end.min(start + length))
}
