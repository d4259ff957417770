//! Numbers the distinct partition keys, by the equality that PARTITION BY uses.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use pgrx::pg_sys::{self, Datum, FmgrInfo, Oid};

use super::layout::{Column, Layout};
use crate::pg::guard::import;
use crate::pg::memory::{Buffer, Memory, OwnedMemory};
use crate::pg::slot::{Columns, ColumnsMut};
use crate::pg::varlena;

import! {
    fn FunctionCall1Coll(function: *mut FmgrInfo, collation: Oid, value: Datum) -> Datum;
    fn FunctionCall2Coll(function: *mut FmgrInfo, collation: Oid, left: Datum, right: Datum) -> Datum;
}

struct KeyColumn {
    index: usize,
    column: Column,
    comparison: Comparison,
}

enum Comparison {
    /// Equal when the bits under this mask are.
    Bits(u64),
    /// Equal when the contents are.
    Bytes,
    Operator {
        hash: *mut FmgrInfo,
        equal: *mut FmgrInfo,
        collation: Oid,
    },
}

pub struct Groups<'m> {
    keys: Buffer<'m, KeyColumn>,
    /// Each group's hash and number.
    table: HashTable<(u32, u32), Memory<'m>>,
    /// Each group's key, one column after another.
    values: Buffer<'m, Option<Datum>>,
    /// Holds the keys that are passed by reference.
    copies: OwnedMemory<'m>,
    copied_bytes: usize,
}

impl<'m> Groups<'m> {
    pub fn new(memory: Memory<'m>, layout: &Layout) -> Self {
        let keys = layout.keys.iter().map(|key| {
            let column = layout.columns[key.column];
            let comparison = Comparison::new(memory, key.equality.into(), key.collation.into(), column);
            KeyColumn { index: key.column, column, comparison }
        });
        Self {
            keys: memory.collect(keys),
            table: HashTable::new_in(memory),
            values: Buffer::new_in(memory),
            copies: OwnedMemory::new(memory, c"zscore keys"),
            copied_bytes: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn clear(&mut self) {
        self.table.clear();
        self.values.clear();
        if std::mem::take(&mut self.copied_bytes) > 0 {
            self.copies.reset();
        }
    }

    /// The memory held by keys that are passed by reference.
    pub fn copied_bytes(&self) -> usize {
        self.copied_bytes
    }

    /// The group of a row. It may leave garbage in the current memory context.
    #[inline(always)]
    pub fn find(&self, row: Columns) -> Option<u32> {
        if self.keys.is_empty() {
            return (!self.table.is_empty()).then_some(0);
        }
        let hash = self.hash(row);
        let found = self.table.find(spread(hash), |&(other, group)| {
            let stored = &self.values[group as usize * self.keys.len()..];
            other == hash
                && self.keys.iter().zip(stored).all(|(key, &stored)| match (row.get(key.index), stored) {
                    (Some(value), Some(stored)) => key.comparison.equal(value, stored),
                    (value, stored) => value.is_none() && stored.is_none(),
                })
        });
        found.map(|&(_, group)| group)
    }

    /// Adds the group of a row that has none.
    pub fn add(&mut self, row: Columns) -> u32 {
        let (hash, group, memory) = (self.hash(row), self.len() as u32, self.copies.get());
        for key in &self.keys {
            let copy = |value| {
                // SAFETY: the row holds values of the layout's columns.
                let bytes = unsafe { key.column.bytes(value) };
                self.copied_bytes += bytes.len().next_power_of_two() + 16;
                Datum::from(memory.collect(bytes.iter().copied()).leak().as_ptr())
            };
            self.values.push(if key.column.by_value { row.get(key.index) } else { row.get(key.index).map(copy) });
        }
        self.table.insert_unique(spread(hash), (hash, group), |&(hash, _)| spread(hash));
        group
    }

    /// Makes `row` a group's key, with NULL in its other columns.
    pub fn load_key(&self, group: usize, row: &mut ColumnsMut) {
        row.nulls.fill(true);
        for (key, &value) in self.keys.iter().zip(&self.values[group * self.keys.len()..]) {
            row.set(key.index, value);
        }
    }

    #[inline(always)]
    fn hash(&self, row: Columns) -> u32 {
        let mut hasher = FixedState::default().build_hasher();
        for key in &self.keys {
            match (row.get(key.index), &key.comparison) {
                (None, _) => hasher.write_u64(u64::MAX / 3),
                (Some(value), Comparison::Bits(mask)) => hasher.write_u64(value.value() as u64 & mask),
                // SAFETY: the value has the key's type, which is text.
                (Some(value), Comparison::Bytes) => hasher.write(unsafe { varlena::contents(value) }),
                (Some(value), &Comparison::Operator { hash, collation, .. }) => {
                    // SAFETY: the function is the hash function of the key's type.
                    hasher.write_u64(u64::from(unsafe { FunctionCall1Coll(hash, collation, value) }.value() as u32));
                }
            }
        }
        hasher.finish() as u32
    }
}

/// The table takes bits from both ends of a hash.
#[inline(always)]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Comparison {
    fn new(memory: Memory, operator: Oid, collation: Oid, column: Column) -> Self {
        use pg_sys::{F_BOOLEQ, F_DATE_EQ, F_INT2EQ, F_INT4EQ, F_INT8EQ, F_TEXTEQ, F_TIMESTAMP_EQ, F_TIMESTAMPTZ_EQ};
        // SAFETY: catalog lookups. The functions' caches go in the same memory as their descriptions.
        memory.enter(|| unsafe {
            let describe = |function| {
                let info: *mut _ = memory.keep(FmgrInfo::default());
                pg_sys::fmgr_info(function, info);
                info
            };
            let equal = pg_sys::get_opcode(operator);
            match equal.into() {
                F_BOOLEQ | F_INT2EQ | F_INT4EQ | F_INT8EQ | F_DATE_EQ | F_TIMESTAMP_EQ | F_TIMESTAMPTZ_EQ => {
                    Self::Bits(u64::MAX >> (64 - 8 * column.length))
                }
                F_TEXTEQ if collation != Oid::INVALID && pg_sys::get_collation_isdeterministic(collation) => {
                    Self::Bytes
                }
                _ => {
                    let (mut hash, mut right_hash) = (Oid::INVALID, Oid::INVALID);
                    assert!(pg_sys::get_op_hash_functions(operator, &mut hash, &mut right_hash), "a hashable key");
                    Self::Operator { hash: describe(hash), equal: describe(equal), collation }
                }
            }
        })
    }

    #[inline(always)]
    fn equal(&self, left: Datum, right: Datum) -> bool {
        // SAFETY: both values have the key's type.
        unsafe {
            match *self {
                Self::Bits(mask) => (left.value() ^ right.value()) as u64 & mask == 0,
                Self::Bytes => varlena::contents(left) == varlena::contents(right),
                Self::Operator { equal, collation, .. } => {
                    FunctionCall2Coll(equal, collation, left, right).value() != 0
                }
            }
        }
    }
}
