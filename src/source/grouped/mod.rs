//! Reads a few numbers from each row of a source, group by group.
//!
//! PostgreSQL's sort takes several times as long as the scan, because it compares and copies whole tuples. So the rows
//! are read in any order, PostgreSQL sorts only the distinct keys, and the rows are sorted here as plain words.

mod keys;
mod sort;

use self::keys::Keys;
use self::sort::Sort;
use super::{Column, Grouping, ONLY_GROUP, Source, key_tape, read_key};
use crate::pg::memory::{Memory, OwnedMemory, Scratch};
use crate::pg::query::{Parameters, Row};
use crate::pg::{budget, progress};
use crate::spill::tape::{Readers, Tape, TapeReader};

/// How the rows within a group are ordered.
#[derive(Clone, Copy, PartialEq)]
pub enum RowOrder {
    Any,
    /// By the fields, which are two, and whose words compare as they do.
    Words,
    /// By the fields, as only PostgreSQL can compare them.
    Fields,
}

pub struct GroupedRows<'a> {
    pub source: &'a Source,
    pub grouping: &'a Grouping,
    /// SQL on the source, which is named `s`.
    pub fields: &'a [String],
    /// A WHERE clause, or nothing.
    pub filter: &'a str,
    pub parameters: &'a Parameters<'a>,
    pub order: RowOrder,
    /// How many words a row's fields become.
    pub width: usize,
}

impl GroupedRows<'_> {
    /// `encode` turns a row's fields, from column 1 on, into words. `visit` gets those in order, and with a group's
    /// first row its key as JSON text. Whatever it allocates in the current context is freed before the next row.
    pub fn read(&self, memory: Memory, encode: impl Fn(Row, &mut [u64]), mut visit: impl FnMut(Option<&str>, &[u64])) {
        if self.order == RowOrder::Fields || self.sort_here(memory, &encode, &mut visit).is_none() {
            self.sort_in_query(memory, encode, visit);
        }
    }

    /// `None`, with no row visited, if [`Keys`] cannot number the groups.
    fn sort_here(
        &self,
        parent: Memory,
        encode: impl Fn(Row, &mut [u64]),
        mut visit: impl FnMut(Option<&str>, &[u64]),
    ) -> Option<()> {
        let memory = OwnedMemory::new(parent, c"zscore grouped rows");
        let memory = memory.get();
        let mut keys = Keys::new(memory, self.grouping)?;
        let new_tape = |bytes| Tape::new(memory, bytes, Readers::ThisProcess);

        let list = [self.fields, &keys.expressions()].concat().join(", ");
        let sql = format!("SELECT NULL::pg_catalog.text, {list} FROM {}", self.from());
        let mut records = new_tape(sort::tape_budget());
        let mut record = memory.collect(std::iter::repeat_n(0, 1 + self.width));
        let mut keys_fit = true;
        self.source.read_while(&sql, self.parameters, |row| {
            let number = keys.number(row, 1 + self.fields.len());
            keys_fit = number.is_some();
            record[0] = number.unwrap_or_default().into();
            encode(row, &mut record[1..]);
            records.extend(&record);
            keys_fit
        });
        let mut names = new_tape(budget::for_group_keys());
        let ranks = keys_fit.then(|| keys.rank(self.source, |name| key_tape::push(&mut names, name)))??;

        let (mut name_reader, scratch) = (TapeReader::new(memory), Scratch::new(memory));
        let mut current = None;
        let sort = Sort { memory, width: record.len(), compares_words: self.order == RowOrder::Words };
        sort.run(records, &ranks, |record| {
            progress::count_row();
            let starts_group = current.replace(record[0]) != Some(record[0]);
            let key = starts_group.then(|| key_tape::read(&mut name_reader, &names));
            scratch.run(|| visit(key, &record[1..]));
        });
        Some(())
    }

    fn sort_in_query(
        &self,
        memory: Memory,
        encode: impl Fn(Row, &mut [u64]),
        mut visit: impl FnMut(Option<&str>, &[u64]),
    ) {
        let fields = self.fields.join(", ");
        let order = (self.order != RowOrder::Any).then_some(fields.as_str());
        let sql = self.grouping.in_order(&fields, &self.from(), order, |_, key| qualified(key));
        let mut words = memory.collect(std::iter::repeat_n(0, self.width));
        let mut is_first = true;
        self.source.read(&sql, self.parameters, |row| {
            encode(row, &mut words);
            visit(group_key(row, std::mem::take(&mut is_first)).as_deref(), &words);
        });
    }

    fn from(&self) -> String {
        format!("{} s {}", self.source.quoted, self.filter)
    }
}

/// The key, if this row of [`Grouping::in_order`] starts a group. Without `group_by`, the first row starts the one group.
#[inline]
pub fn group_key(row: Row, is_first: bool) -> Option<String> {
    read_key(row, 0).or_else(|| is_first.then(|| ONLY_GROUP.into()))
}

fn qualified(column: &Column) -> String {
    format!("s.{}", column.quoted())
}
