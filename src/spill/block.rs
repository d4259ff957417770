//! Rows in memory, to be read in any order.

use crate::pg::memory::{Buffer, Memory};
use crate::pg::row::{ScanRow, ScanRowType};
use crate::pg::row_codec::{self, Encoder, RecordHeader, Words};

pub struct RowBlock<'m> {
    words: Buffer<'m, u64>,
    /// Where each record starts.
    starts: Buffer<'m, u32>,
    encoder: Encoder<'m>,
    row: ScanRow<'m>,
}

impl<'m> RowBlock<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>) -> Self {
        Self {
            words: Buffer::new_in(memory),
            starts: Buffer::new_in(memory),
            encoder: Encoder::new(memory),
            row: ScanRow::new(memory, row_type),
        }
    }

    /// Empties it, and makes room for the rows of a spool of this size.
    pub fn clear_for(&mut self, bytes: usize) {
        self.words.clear();
        self.starts.clear();
        self.words.reserve_exact(bytes / size_of::<u64>());
    }

    /// Returns the row's index.
    #[inline(always)]
    pub fn push(&mut self, row: &ScanRow) -> u32 {
        row.assert_type(self.row.row_type());
        self.starts.push(u32::try_from(self.words.len()).expect("under 32 GB"));
        self.encoder.write(&mut self.words, 0, row, &[]);
        self.starts.len() as u32 - 1
    }

    #[inline(always)]
    pub fn get(&mut self, index: u32) -> &ScanRow<'m> {
        let (&header, rest) = self.words[self.starts[index as usize] as usize..].split_first().expect("a record");
        let header = RecordHeader(header);
        // SAFETY: the record was made from a row of this type, and stays while the row is lent.
        row_codec::decode(header, &rest[..header.words()], unsafe { self.row.fields_mut() });
        &self.row
    }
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
