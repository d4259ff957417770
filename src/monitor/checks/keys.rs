//! Gives group keys that are equal in SQL one spelling, as `'DE'` and `'de'` are in `citext`.

use std::collections::{HashMap, HashSet};

use super::definitions::Check;
use super::heap::Allowance;
use super::key_reader::KeyReader;
use super::points::PointStore;
use crate::pg::error::{Code, Report};
use crate::pg::memory::{Buffer, Memory, OwnedMemory, Scratch};
use crate::pg::query::parameters;
use crate::pg::types::Bytea;
use crate::pg::{budget, catalog, guard};
use crate::source::{key_tape, read_key};
use crate::spill::tape::{Readers, Tape, TapeReader};

/// Their keys are held on Rust's own heap, which must stay small.
const MAX_GROUPS: usize = 500_000;
/// In the search for keys that cannot be read, at most this many are tried at once, and few more than these bytes.
const BATCH_KEYS: usize = 64;
const BATCH_BYTES: usize = 256 << 10;

pub type Spellings = HashMap<String, String>;

/// The keys that one query of the source returned.
pub struct Keys {
    keys: HashSet<String>,
    allowance: Allowance,
}

impl Default for Keys {
    fn default() -> Self {
        Self { keys: HashSet::new(), allowance: Allowance::for_keys("the check's group keys") }
    }
}

impl Keys {
    pub fn add(&mut self, key: &str) {
        if self.keys.contains(key) {
            return;
        }
        if self.keys.len() == MAX_GROUPS {
            Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, format!("the check has over {MAX_GROUPS} groups"))
                .hint("Use fewer columns in group_by, or ones with fewer values.")
                .raise();
        }
        self.allowance.take(key);
        self.keys.insert(key.into());
    }

    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.keys.iter()
    }

    /// Maps each key, of these or of the check's findings, that is not the first spelling of its group to that one.
    /// A key that the columns' types no longer take stands for itself.
    pub fn spellings(&self, check: &Check, store: &PointStore, memory: Memory) -> Spellings {
        check.reading(|| {
            let reader = KeyReader::of(check);
            if reader.is_exact() {
                return Spellings::new();
            }
            let known = KnownKeys { reader, store, new: self.iter().cloned().collect() };
            // An error that is not down to a key comes again from the second try.
            guard::in_subtransaction(|| known.spellings(&[])).unwrap_or_else(|_| {
                let memory = OwnedMemory::new(memory, c"zscore stored keys");
                known.spellings(&known.readable(memory.get()))
            })
        })
    }
}

/// The keys of a check's points and findings, and new ones. They stay the same while the check is locked.
struct KnownKeys<'a> {
    reader: KeyReader<'a>,
    store: &'a PointStore<'a>,
    new: Vec<String>,
}

impl KnownKeys<'_> {
    /// A subquery with each key once, and its place from 0. `$1` is the check and `$2` the new keys.
    fn subquery(&self) -> String {
        // `Tables::query` would replace an `@.` in a column's name.
        let schema = catalog::quote(&self.store.tables.schema);
        format!(
            "(SELECT key, min(age) AS age, max(age) > 1 AS is_in_use,
                     (row_number() OVER (ORDER BY key COLLATE \"C\"))::int - 1 AS place
              FROM (SELECT DISTINCT group_key::text, 1 FROM {schema}.zscore_points WHERE check_name = $1
                    UNION ALL
                    SELECT DISTINCT f.group_key::text, 2
                    FROM {schema}.zscore_findings f JOIN {schema}.zscore_incidents i ON i.id = f.incident_id
                    JOIN {schema}.zscore_checks c ON (c.name, c.revision) = (i.check_name, i.revision)
                    WHERE c.name = $1
                    UNION ALL
                    SELECT unnest($2), 3) AS seen(key, age)
              GROUP BY key) AS known"
        )
    }

    /// Passes over the keys at the places where `readable` has a 0.
    fn spellings(&self, readable: &[u8]) -> Spellings {
        let sql = format!(
            "SELECT key, first FROM (
                 SELECT key, is_in_use, first_value(key) OVER (PARTITION BY {} ORDER BY age, key) AS first
                 FROM {} WHERE CASE WHEN place < length($3) THEN get_byte($3, place) = 1 ELSE true END) s
             WHERE key <> first AND is_in_use",
            self.reader.identity("known.key::jsonb"),
            self.subquery(),
        );
        let mut spellings = Spellings::new();
        let mut allowance = Allowance::for_keys("the spellings of the check's group keys");
        parameters![self.store.check, &self.new, Bytea::new(readable)].execute(&sql, |row| {
            let [key, first] = [0, 1].map(|index| read_key(row, index).unwrap_or_default());
            allowance.take(&key);
            allowance.take(&first);
            spellings.insert(key, first);
        });
        spellings
    }

    /// For each place, whether its key can be read.
    fn readable<'m>(&self, memory: Memory<'m>) -> Buffer<'m, u8> {
        let mut keys = Tape::new(memory, budget::for_group_keys(), Readers::ThisProcess);
        let sql = format!("SELECT key FROM {} ORDER BY place", self.subquery());
        parameters![self.store.check, &self.new]
            .execute(&sql, |row| key_tape::push(&mut keys, &read_key(row, 0).unwrap_or_default()));

        let scratch = Scratch::new(memory);
        let can_read = |keys: &Vec<String>| scratch.run(|| self.reader.can_read(keys));
        let mut readable = Buffer::new_in(memory);
        let mut tape_reader = TapeReader::new(memory);
        while !tape_reader.is_at_end(&keys) {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while batch.len() < BATCH_KEYS && bytes < BATCH_BYTES && !tape_reader.is_at_end(&keys) {
                let key = key_tape::read(&mut tape_reader, &keys);
                bytes += key.len();
                batch.push(key.to_owned());
            }
            let are_all_readable = can_read(&batch);
            readable.extend(batch.into_iter().map(|key| u8::from(are_all_readable || can_read(&vec![key]))));
        }
        readable
    }
}
