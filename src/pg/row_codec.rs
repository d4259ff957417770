//! Rows as runs of words.
//!
//! A record is a header word, a bitmap if it has NULLs, a word for each column, the bytes of the columns that are
//! passed by reference, whose words hold their offsets, and then any words that the caller attaches.

#![forbid(unsafe_code)]

use bytemuck::cast_slice_mut;
use pgrx::pg_sys::Datum;

use super::memory::{Buffer, Memory};
use super::row::{ScanField, ScanRow};

/// Where records are written.
pub trait Words {
    fn push_word(&mut self, word: u64);
    fn push_words(&mut self, words: &[u64]);
}

/// A record's first word. Its low half is the caller's tag, and the rest is the number of words that follow.
#[derive(Clone, Copy)]
pub struct RecordHeader(pub u64);

/// The header's top bit says that a bitmap follows.
const HAS_NULLS: u64 = 1 << 63;
const LENGTH_SHIFT: u32 = u32::BITS;
const BITS_PER_WORD: usize = u64::BITS as usize;

impl RecordHeader {
    #[inline(always)]
    pub fn tag(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn words(self) -> usize {
        ((self.0 & !HAS_NULLS) >> LENGTH_SHIFT) as usize
    }
}

pub struct Encoder<'m> {
    record: Buffer<'m, u64>,
}

impl<'m> Encoder<'m> {
    pub fn new(memory: Memory<'m>) -> Self {
        Self { record: Buffer::new_in(memory) }
    }

    /// It may leave garbage in the current memory context.
    #[inline(always)]
    pub fn write(&mut self, output: &mut impl Words, tag: u32, row: &ScanRow, attached: &[u64]) {
        let fields = row.fields();
        let has_nulls = fields.iter().any(|field| field.get().is_none());
        if row.row_type().is_all_by_value && !has_nulls && attached.is_empty() {
            output.push_word(u64::from(tag) | (fields.len() as u64) << LENGTH_SHIFT);
            fields.iter().filter_map(|field| field.get()).for_each(|value| output.push_word(value.value() as u64));
        } else {
            self.write_any(output, tag, row, has_nulls, attached);
        }
    }

    fn write_any(&mut self, output: &mut impl Words, tag: u32, row: &ScanRow, has_nulls: bool, attached: &[u64]) {
        let fields = row.fields();
        let bitmap_len = if has_nulls { fields.len().div_ceil(BITS_PER_WORD) } else { 0 };
        let record = &mut self.record;
        record.clear();
        record.resize(bitmap_len + fields.len(), 0);
        for (index, field) in fields.iter().enumerate() {
            match (field.get(), field.referenced_bytes()) {
                (None, _) => record[index / BITS_PER_WORD] |= 1 << (index % BITS_PER_WORD),
                (Some(value), None) => record[bitmap_len + index] = value.value() as u64,
                (Some(_), Some(bytes)) => {
                    let start = record.len();
                    record[bitmap_len + index] = start as u64;
                    record.resize(start + bytes.len().div_ceil(size_of::<u64>()), 0);
                    cast_slice_mut(&mut record[start..])[..bytes.len()].copy_from_slice(bytes);
                }
            }
        }
        let length = i32::try_from(record.len() + attached.len()).expect("a row under 16 GB") as u64;
        output.push_word(u64::from(tag) | length << LENGTH_SHIFT | if has_nulls { HAS_NULLS } else { 0 });
        output.push_words(record);
        if !attached.is_empty() {
            output.push_words(attached);
        }
    }
}

/// Fills a row's fields from the words that follow a header. Those passed by reference then point into `record`.
#[inline(always)]
pub fn decode(header: RecordHeader, record: &[u64], fields: &mut [ScanField]) {
    let (bitmap, words) =
        record.split_at(if header.0 & HAS_NULLS == 0 { 0 } else { fields.len().div_ceil(BITS_PER_WORD) });
    for (field, &word) in fields.iter_mut().zip(words) {
        let address = record.as_ptr().wrapping_add(word as usize);
        field.set(Some(if field.is_by_value() { Datum::from(word) } else { address.into() }));
    }
    if !bitmap.is_empty() {
        for (index, field) in fields.iter_mut().enumerate() {
            if bitmap[index / BITS_PER_WORD] >> (index % BITS_PER_WORD) & 1 == 1 {
                field.set(None);
            }
        }
    }
}
