//! Numbers the distinct partition keys, by the equality that PARTITION BY uses.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use pgrx::pg_sys::{self, Datum, FmgrInfo, Oid};

use super::guard::import;
use super::memory::{Buffer, Memory, OwnedMemory};
use super::row::{Key, ScanRow, ScanRowType};
use super::varlena;

import! {
    fn FunctionCall1Coll(function: *mut FmgrInfo, collation: Oid, value: Datum) -> Datum;
    fn FunctionCall2Coll(function: *mut FmgrInfo, collation: Oid, left: Datum, right: Datum) -> Datum;
}

/// AllocSet rounds a small allocation up to a power of two, and puts at most so many bytes before it.
const CHUNK_HEADER_BYTES: usize = 16;
/// What a NULL key hashes as: alternating bits, which few real keys have.
const NULL_BITS: u64 = 0x5555_5555_5555_5555;

struct KeyColumn {
    index: usize,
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
    /// What [`key`](Self::key) last gave.
    key_row: ScanRow<'m>,
}

impl<'m> Groups<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>, keys: &[Key]) -> Self {
        let key_row = ScanRow::new(memory, row_type);
        let keys = keys.iter().map(|key| {
            row_type.require_operator(key.column, key.equality.into());
            let length = key_row.fields()[key.column].length();
            let comparison = Comparison::new(memory, key.equality.into(), key.collation.into(), length);
            KeyColumn { index: key.column, comparison }
        });
        Self {
            keys: memory.collect(keys),
            table: HashTable::new_in(memory),
            values: Buffer::new_in(memory),
            copies: OwnedMemory::new(memory, c"zscore keys"),
            copied_bytes: 0,
            key_row,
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
    pub fn find(&self, row: &ScanRow) -> Option<u32> {
        if self.keys.is_empty() {
            return (!self.table.is_empty()).then_some(0);
        }
        let hash = self.hash(row);
        let found = self.table.find(spread(hash), |&(other, group)| other == hash && self.holds(group, row));
        found.map(|&(_, group)| group)
    }

    /// Whether a row has a group's key. It may leave garbage in the current memory context.
    #[inline(always)]
    pub fn holds(&self, group: u32, row: &ScanRow) -> bool {
        row.assert_type(self.key_row.row_type());
        let stored = &self.values[group as usize * self.keys.len()..][..self.keys.len()];
        self.keys.iter().zip(stored).all(|(key, &stored)| match (row.fields()[key.index].get(), stored) {
            // SAFETY: both are values of the key's column.
            (Some(value), Some(stored)) => unsafe { key.comparison.equal(value, stored) },
            (value, stored) => value.is_none() && stored.is_none(),
        })
    }

    /// Adds the group of a row that has none.
    pub fn add(&mut self, row: &ScanRow) -> u32 {
        let hash = self.hash(row);
        let group = self.len() as u32;
        for key in &self.keys {
            let field = &row.fields()[key.index];
            let copy = field.referenced_bytes().map(|bytes| {
                self.copied_bytes += bytes.len().next_power_of_two() + CHUNK_HEADER_BYTES;
                Datum::from(self.copies.get().collect(bytes.iter().copied()).leak().as_ptr())
            });
            self.values.push(copy.or(field.get()));
        }
        self.table.insert_unique(spread(hash), (hash, group), |&(hash, _)| spread(hash));
        group
    }

    /// A group's key, with NULL in the other columns.
    pub fn key(&mut self, group: usize) -> &ScanRow<'m> {
        let values = &self.values[group * self.keys.len()..][..self.keys.len()];
        // SAFETY: the values came from these columns, and their copies stay while the row is lent.
        let fields = unsafe { self.key_row.fields_mut() };
        for (key, &value) in self.keys.iter().zip(values) {
            fields[key.index].set(value);
        }
        &self.key_row
    }

    /// It is the same in every process. It may leave garbage in the current memory context.
    #[inline(always)]
    pub fn hash(&self, row: &ScanRow) -> u32 {
        row.assert_type(self.key_row.row_type());
        let mut hasher = FixedState::default().build_hasher();
        for key in &self.keys {
            match (row.fields()[key.index].get(), &key.comparison) {
                (None, _) => hasher.write_u64(NULL_BITS),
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

/// A hash table takes bits from both ends of a hash.
#[inline(always)]
pub fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Comparison {
    fn new(memory: Memory, operator: Oid, collation: Oid, length: i16) -> Self {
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
                    Self::Bits(u64::MAX >> (64 - 8 * length))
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

    /// # Safety
    /// Both values must have the key's type.
    #[inline(always)]
    unsafe fn equal(&self, left: Datum, right: Datum) -> bool {
        // SAFETY: as promised.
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
