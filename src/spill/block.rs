//! Rows in memory, to be read in any order.

use super::spool::RowSpool;
use crate::pg::memory::{Buffer, Memory};
use crate::pg::row::{ScanRow, ScanRowType};
use crate::pg::row_codec::{self, Encoder, RecordHeader, Words};

/// Holds the rows of a spool, as many at a time as fit.
pub struct RowBlock<'m> {
    /// `None` once its last rows have been loaded.
    source: Option<RowSpool<'m>>,
    /// The position on its tape of the first record that has yet to be loaded.
    position: u64,
    words: Buffer<'m, u64>,
    /// Where each record starts.
    starts: Buffer<'m, u32>,
    rows: [ScanRow<'m>; 2],
}

impl<'m> RowBlock<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>) -> Self {
        Self {
            source: None,
            position: 0,
            words: Buffer::new_in(memory),
            starts: Buffer::new_in(memory),
            rows: [(); 2].map(|()| ScanRow::new(memory, row_type)),
        }
    }

    pub fn open(&mut self, source: RowSpool<'m>) {
        self.source = Some(source).filter(|source| source.bytes() > 0);
        self.position = 0;
    }

    pub fn has_more(&self) -> bool {
        self.source.is_some()
    }

    /// Replaces its rows with the next that fit in `budget_bytes`, or with one that does not. It visits their tags.
    #[inline]
    pub fn load(&mut self, budget_bytes: usize, mut visit: impl FnMut(u32)) {
        self.starts.clear();
        let Some(source) = &self.source else { return };
        let tape = source.tape(self.rows[0].row_type());
        let mut first = [0];
        tape.read_at(self.position, &mut first);
        let wanted = (budget_bytes / size_of::<u64>()).max(1 + RecordHeader(first[0]).words());
        let count = wanted.min((tape.len() - self.position) as usize);
        self.words.reserve_exact(count.saturating_sub(self.words.len()));
        self.words.resize(count, 0);
        tape.read_at(self.position, &mut self.words);

        let mut start = 0;
        while let Some(header) = self.words.get(start).map(|&word| RecordHeader(word))
            && start + header.words() < count
        {
            self.starts.push(u32::try_from(start).expect("under 32 GB"));
            visit(header.tag());
            start += 1 + header.words();
        }
        self.position += start as u64;
        if self.position == tape.len() {
            self.source = None;
        }
    }

    #[inline(always)]
    pub fn get(&mut self, index: u32) -> &ScanRow<'m> {
        // SAFETY: the record was made from a row of this type, and stays while the row is lent.
        unsafe { decode(&self.words[self.starts[index as usize] as usize..], &mut self.rows[0]) }
    }

    #[inline(always)]
    pub fn pair(&mut self, left: u32, right: u32) -> (&ScanRow<'m>, &ScanRow<'m>) {
        let record = |index: u32| &self.words[self.starts[index as usize] as usize..];
        let [first, second] = &mut self.rows;
        // SAFETY: as in `get`.
        unsafe { (decode(record(left), first), decode(record(right), second)) }
    }
}

/// One row, which outlasts the one that it was made from.
pub struct RowCopy<'m> {
    words: Buffer<'m, u64>,
    encoder: Encoder<'m>,
    row: ScanRow<'m>,
}

impl<'m> RowCopy<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>) -> Self {
        Self { words: Buffer::new_in(memory), encoder: Encoder::new(memory), row: ScanRow::new(memory, row_type) }
    }

    /// It may leave garbage in the current memory context.
    pub fn set(&mut self, row: &ScanRow) {
        row.assert_type(self.row.row_type());
        self.words.clear();
        self.encoder.write(&mut self.words, 0, row, &[]);
    }

    pub fn get(&mut self) -> Option<&ScanRow<'m>> {
        // SAFETY: the record was made from a row of this type, and stays while the row is lent.
        (!self.words.is_empty()).then(|| unsafe { decode(&self.words, &mut self.row) })
    }
}

/// # Safety
/// `words` must start with a record of the row's type.
#[inline(always)]
unsafe fn decode<'a, 'm>(words: &'a [u64], row: &'a mut ScanRow<'m>) -> &'a ScanRow<'m> {
    let header = RecordHeader(words[0]);
    // SAFETY: as promised, and the result borrows the record.
    row_codec::decode(header, &words[1..=header.words()], unsafe { row.fields_mut() });
    row
}

impl Words for Buffer<'_, u64> {
    #[inline(always)]
    fn push_word(&mut self, word: u64) {
        self.push(word);
    }

    #[inline(always)]
    fn push_words(&mut self, words: &[u64]) {
        self.extend_from_slice(words);
    }
}
