//! The state of `zscore_value_counts`, which counts a column's rows by value for as long as it has few.

use pgrx::pg_sys::{INT8OID, Oid};

use super::detect::MOST_VALUES;
use crate::pg::field::Field;
use crate::pg::memory::{Buffer, Memory};
use crate::pg::text;
use crate::pg::types::Text;

/// A longer value is prose, not a category.
const MOST_BYTES: usize = 100;
/// The whole of a packed state that has given up.
const GAVE_UP: u8 = u8::MAX;

pub struct ValueCounts<'group> {
    /// An integer is kept as its bytes.
    is_integer: bool,
    has_given_up: bool,
    entries: Buffer<'group, Entry<'group>>,
}

struct Entry<'group> {
    /// Tells most values apart in one comparison.
    digest: u64,
    value: &'group [u8],
    rows: u64,
}

impl<'group> ValueCounts<'group> {
    pub fn new(memory: Memory<'group>) -> Self {
        Self { is_integer: false, has_given_up: false, entries: Buffer::new_in(memory) }
    }

    /// `x` is text or a bigint. Once there are too many values it is not read, and so not detoasted.
    #[inline]
    pub fn add(&mut self, x: Field, type_id: Oid) {
        if self.has_given_up {
            return;
        }
        self.is_integer = type_id == INT8OID;
        let name = || "the argument of zscore_value_counts".into();
        if self.is_integer {
            x.get::<i64>(name).inspect(|x| self.count(&x.to_ne_bytes(), 1));
        } else {
            x.get::<Text>(name).inspect(|x| self.count(x, 1));
        }
    }

    #[inline]
    fn count(&mut self, value: &[u8], rows: u64) {
        let digest = value.iter().fold(0, |digest: u64, &byte| digest.rotate_left(7) ^ u64::from(byte));
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.digest == digest && entry.value == value) {
            entry.rows += rows;
        } else if self.entries.len() == MOST_VALUES || value.len() > MOST_BYTES {
            self.has_given_up = true;
        } else {
            let value = self.entries.allocator().collect(value.iter().copied()).leak();
            self.entries.push(Entry { digest, value, rows });
        }
    }

    /// A worker's state: whether it is of integers, and then each value's length, bytes and rows.
    pub fn pack<'m>(&self, memory: Memory<'m>) -> &'m [u8] {
        if self.has_given_up {
            return &[GAVE_UP];
        }
        let mut packed = memory.collect([u8::from(self.is_integer)]);
        for entry in &self.entries {
            packed.push(entry.value.len() as u8);
            packed.extend_from_slice(entry.value);
            packed.extend_from_slice(&entry.rows.to_ne_bytes());
        }
        packed.leak()
    }

    pub fn merge_packed(&mut self, packed: &[u8]) {
        let (&kind, mut rest) = packed.split_first().expect("a packed state");
        self.has_given_up |= kind == GAVE_UP;
        self.is_integer |= kind == 1;
        while let Some((&length, entry)) = rest.split_first() {
            let (value, after) = entry.split_at(length.into());
            let (rows, after) = after.split_first_chunk().expect("a packed count");
            self.count(value, u64::from_ne_bytes(*rows));
            rest = after;
        }
    }

    /// A JSON array of `[value, rows]` in the order of the values' text, or `None` if there are too many.
    pub fn to_json(&self) -> Option<String> {
        if self.has_given_up {
            return None;
        }
        let spell = |value: &[u8]| match value.try_into() {
            Ok(bytes) if self.is_integer => i64::from_ne_bytes(bytes).to_string(),
            _ => text::from_server(value),
        };
        let mut counts: Vec<_> = self.entries.iter().map(|entry| (spell(entry.value), entry.rows)).collect();
        counts.sort_unstable();
        Some(serde_json::to_string(&counts).expect("strings and numbers"))
    }
}
