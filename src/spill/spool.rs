//! Rows on a tape.

use bytemuck::{NoUninit, Zeroable};

use crate::pg::memory::Memory;
use crate::pg::row::{ScanRow, ScanRowType};
use crate::pg::row_codec::{self, Encoder, RecordHeader, Words};
use crate::spill::tape::{Readers, Tape, TapeHandle, TapeReader};

/// Nothing else can write to its tape or move its reader, so what it reads are whole records of its type.
pub struct RowSpool<'m> {
    tape: Tape<'m>,
    encoder: Encoder<'m>,
    reader: TapeReader<'m>,
    row: ScanRow<'m>,
    has_row: bool,
    is_shared: bool,
}

/// What another process needs to read a spool. All zeros stands for an empty one.
#[derive(Clone, Copy, Default, NoUninit, Zeroable)]
#[repr(C)]
pub struct SpoolHandle {
    tape: TapeHandle,
    row_type: u64,
}

impl<'m> RowSpool<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>, budget_bytes: usize, readers: Readers) -> Self {
        Self::on(Tape::new(memory, budget_bytes, readers), memory, row_type)
    }

    /// A spool that another process has shared, for reading.
    pub fn open(memory: Memory<'m>, row_type: &'m ScanRowType<'m>, handle: SpoolHandle) -> Self {
        assert!(handle.tape.len == 0 || handle.row_type == row_type.fingerprint(), "rows of another type");
        Self { is_shared: true, ..Self::on(Tape::open(memory, handle.tape), memory, row_type) }
    }

    fn on(tape: Tape<'m>, memory: Memory<'m>, row_type: &'m ScanRowType<'m>) -> Self {
        Self {
            tape,
            encoder: Encoder::new(memory),
            reader: TapeReader::new(memory),
            row: ScanRow::new(memory, row_type),
            has_row: false,
            is_shared: false,
        }
    }

    /// Other processes can read it until it is dropped.
    pub fn share(&mut self) -> SpoolHandle {
        self.is_shared = true;
        SpoolHandle { tape: self.tape.share(), row_type: self.row.row_type().fingerprint() }
    }

    pub fn bytes(&self) -> usize {
        self.tape.len() as usize * size_of::<u64>()
    }

    /// Makes it hold no memory until it is read, and little then.
    pub fn put_away(&mut self) {
        self.tape.put_away();
        self.reader.read_by_pages();
    }

    /// Its records, which must be of `row_type`.
    pub(super) fn tape(&self, row_type: &ScanRowType) -> &Tape<'m> {
        self.row.assert_type(row_type);
        &self.tape
    }

    /// Copies each row that is left to the one of `targets` that `choose` picks by its number, if it picks any.
    pub fn distribute(&mut self, targets: &mut [Self], choose: impl Fn(u32) -> Option<usize>) {
        targets.iter().for_each(|target| self.row.assert_type(target.row.row_type()));
        self.has_row = false;
        while !self.reader.is_at_end(&self.tape) {
            let header = RecordHeader(self.reader.read(&self.tape));
            let record = self.reader.take(&self.tape, header.words());
            if let Some(target) = choose(header.tag()) {
                targets[target].tape.push(header.0);
                targets[target].tape.extend(record);
            }
        }
    }

    /// Makes its rows readable again.
    pub fn rewind(&mut self) {
        self.has_row = false;
        self.reader.rewind();
    }

    pub fn clear(&mut self) {
        assert!(!self.is_shared, "another process may be reading");
        self.rewind();
        self.tape.clear();
    }

    /// Appends a row and a number. It may leave garbage in the current memory context.
    #[inline(always)]
    pub fn push(&mut self, tag: u32, row: &ScanRow) {
        row.assert_type(self.row.row_type());
        self.encoder.write(&mut self.tape, tag, row, &[]);
    }

    /// The next of the rows that [`push`](Self::push) wrote, with its number.
    #[inline(always)]
    pub fn next(&mut self) -> Option<(u32, &ScanRow<'m>)> {
        self.next_record().map(|(header, row, _)| (header.tag(), row))
    }

    /// Appends a row and some words that go with it.
    pub fn push_with_words(&mut self, row: &ScanRow, words: &[u64]) {
        row.assert_type(self.row.row_type());
        self.encoder.write(&mut self.tape, u32::try_from(words.len()).expect("under 32 GB"), row, words);
    }

    /// The next of the rows that [`push_with_words`](Self::push_with_words) wrote.
    pub fn next_with_words(&mut self) -> Option<(&ScanRow<'m>, &[u64])> {
        self.next_record().map(|(header, row, record)| (row, &record[record.len() - header.tag() as usize..]))
    }

    /// The row that was last read.
    #[inline(always)]
    pub fn current(&self) -> Option<&ScanRow<'m>> {
        self.has_row.then_some(&self.row)
    }

    #[inline(always)]
    fn next_record(&mut self) -> Option<(RecordHeader, &ScanRow<'m>, &[u64])> {
        self.has_row = false;
        if self.reader.is_at_end(&self.tape) {
            return None;
        }
        let header = RecordHeader(self.reader.read(&self.tape));
        let record = self.reader.take(&self.tape, header.words());
        // SAFETY: the record was made from a row of this type, and `has_row` is cleared before the reader moves.
        row_codec::decode(header, record, unsafe { self.row.fields_mut() });
        self.has_row = true;
        Some((header, &self.row, record))
    }
}

impl Words for Tape<'_> {
    #[inline(always)]
    fn push_word(&mut self, word: u64) {
        self.push(word);
    }

    #[inline(always)]
    fn push_words(&mut self, words: &[u64]) {
        self.extend(words);
    }
}
