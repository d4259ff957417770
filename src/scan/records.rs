//! Rows on a tape.
//!
//! A record is a header word, a bitmap if it has NULLs, a word for each column, and then the bytes
//! of the columns that are passed by reference, whose words hold their offsets.

use bytemuck::cast_slice_mut;
use pgrx::pg_sys::Datum;

use super::layout::Column;
use crate::pg::memory::{Buffer, Memory};
use crate::pg::slot::{Columns, ColumnsMut};
use crate::spill::tape::{Tape, TapeReader};

/// The header's low half is the caller's tag, and the rest is the record's length in words.
const HAS_NULLS: u64 = 1 << 63;

pub struct Codec<'m> {
    columns: Buffer<'m, Column>,
    all_by_value: bool,
    record: Buffer<'m, u64>,
}

impl<'m> Codec<'m> {
    pub fn new(memory: Memory<'m>, columns: impl Iterator<Item = Column>) -> Self {
        let columns = memory.collect(columns);
        Self { all_by_value: columns.iter().all(|column| column.by_value), columns, record: Buffer::new_in(memory) }
    }

    /// `row` must hold values of the codec's columns.
    #[inline(always)]
    pub fn write(&mut self, tape: &mut Tape, tag: u32, row: Columns) {
        if self.all_by_value && !row.nulls.contains(&true) {
            tape.push(u64::from(tag) | (row.values.len() as u64) << 32);
            row.values.iter().for_each(|value| tape.push(value.value() as u64));
        } else {
            self.write_any(tape, tag, row);
        }
    }

    fn write_any(&mut self, tape: &mut Tape, tag: u32, row: Columns) {
        let has_nulls = row.nulls.contains(&true);
        let bitmap_len = if has_nulls { self.columns.len().div_ceil(64) } else { 0 };
        let record = &mut self.record;
        record.clear();
        record.resize(bitmap_len + self.columns.len(), 0);
        for (index, column) in self.columns.iter().enumerate() {
            match row.get(index) {
                None => record[index / 64] |= 1 << (index % 64),
                Some(value) if column.by_value => record[bitmap_len + index] = value.value() as u64,
                Some(value) => {
                    // SAFETY: the row holds values of these columns.
                    let (bytes, start) = (unsafe { column.bytes(value) }, record.len());
                    record[bitmap_len + index] = start as u64;
                    record.resize(start + bytes.len().div_ceil(8), 0);
                    cast_slice_mut(&mut record[start..])[..bytes.len()].copy_from_slice(bytes);
                }
            }
        }
        let length = i32::try_from(record.len()).expect("a row under 16 GB") as u64;
        tape.push(u64::from(tag) | length << 32 | if has_nulls { HAS_NULLS } else { 0 });
        tape.extend(record);
    }

    /// Fills `row`, which stays valid until the reader is used again, and returns the record's tag.
    #[inline(always)]
    pub fn read(&self, tape: &Tape, reader: &mut TapeReader, row: &mut ColumnsMut) -> Option<u32> {
        if reader.is_at_end(tape) {
            return None;
        }
        let header: u64 = reader.read(tape);
        let record = reader.take(tape, ((header & !HAS_NULLS) >> 32) as usize);
        let (bitmap, words) =
            record.split_at(if header & HAS_NULLS == 0 { 0 } else { self.columns.len().div_ceil(64) });
        for (index, (column, &word)) in self.columns.iter().zip(words).enumerate() {
            row.nulls[index] = bitmap.get(index / 64).is_some_and(|bits| bits >> (index % 64) & 1 == 1);
            row.values[index] =
                if column.by_value { Datum::from(word) } else { record[word as usize..].as_ptr().into() };
        }
        Some(header as u32)
    }
}
