//! Numbers the groups as their rows come, and then has PostgreSQL put them in order.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use pgrx::pg_sys;

use super::qualified;
use crate::pg::memory::{Buffer, Memory};
use crate::pg::query::{Parameters, Row};
use crate::pg::types::{Bytea, Text};
use crate::pg::{budget, guard};
use crate::source::{Column, Grouping, ONLY_GROUP, Source};

/// Even with every byte escaped, this many stay under PostgreSQL's limit for one value.
const MOST_BYTES: usize = 128 << 20;
/// A key's bytes are held here, with room to grow, and then as JSON.
const COPIES: usize = 3;
/// For its place in the hash table, its end and its rank.
const BYTES_PER_KEY: usize = 20;
/// A column of a key may have this many bytes.
const LONGEST_TEXT: usize = 4096;
/// Stands in a key's image for the length of a NULL.
const NULL_LENGTH: u32 = u32::MAX;

/// How a column travels here and back with its value, and its JSON, unchanged.
struct KeyColumn {
    is_integer: bool,
    /// SQL for a `bigint` or a `text`.
    expression: String,
    /// SQL that, put after the same as text, restores the type and collation.
    restoration: String,
}

impl KeyColumn {
    fn of(column: &Column) -> Option<Self> {
        let key = qualified(column);
        let as_text = format!("{key}::pg_catalog.text");
        let (type_name, expression) = match column.type_id {
            pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID => ("int8", format!("{key}::pg_catalog.int8")),
            pg_sys::TEXTOID | pg_sys::VARCHAROID => ("text", as_text),
            pg_sys::BOOLOID => ("bool", as_text),
            pg_sys::UUIDOID => ("uuid", as_text),
            pg_sys::NUMERICOID => ("numeric", as_text),
            // A cast would drop the padding.
            pg_sys::BPCHAROID => ("bpchar", format!("pg_catalog.textin(pg_catalog.bpcharout({key}))")),
            // Under some settings of DateStyle, a cast would come back as another day.
            pg_sys::DATEOID => ("date", format!("pg_catalog.btrim(pg_catalog.to_json({key})::pg_catalog.text, '\"')")),
            _ => return None,
        };
        let restoration = format!("::pg_catalog.{type_name} {}", column.collate_clause.as_ref()?);
        Some(Self { is_integer: type_name == "int8", expression, restoration })
    }
}

/// The distinct keys. Each is known by its image, which has the length and the bytes of each column.
pub struct Keys<'a> {
    grouping: &'a Grouping,
    columns: Vec<KeyColumn>,
    /// One after another, in the order of their numbers.
    images: Buffer<'a, u8>,
    /// Where each image starts, and where the last ends.
    starts: Buffer<'a, u32>,
    /// The image of the current row.
    sought: Vec<u8>,
    numbers: HashTable<u32, Memory<'a>>,
    hasher: RandomState,
    budget: usize,
}

impl<'a> Keys<'a> {
    /// `None` if a column has a type or collation that cannot make the trip.
    pub fn new(memory: Memory<'a>, grouping: &'a Grouping) -> Option<Self> {
        Some(Self {
            grouping,
            columns: grouping.0.iter().map(KeyColumn::of).collect::<Option<_>>()?,
            images: Buffer::new_in(memory),
            starts: memory.collect([0]),
            sought: Vec::new(),
            numbers: HashTable::new_in(memory),
            hasher: RandomState::default(),
            budget: budget::for_sort().min(MOST_BYTES),
        })
    }

    /// What [`number`](Self::number) reads from a row.
    pub fn expressions(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.expression.clone()).collect()
    }

    /// The number of the key that starts at column `first`. `None` if it is too long, or one too many.
    #[inline]
    pub fn number(&mut self, row: Row, first: usize) -> Option<u32> {
        if self.columns.is_empty() {
            return Some(0);
        }
        let Self { columns, images, starts, sought, numbers, hasher, .. } = self;
        sought.clear();
        for (index, column) in (first..).zip(&*columns) {
            if column.is_integer {
                append(sought, row.get(index).map(i64::to_ne_bytes).as_ref().map(|bytes| &bytes[..]))?;
            } else {
                append(sought, row.get::<Text>(index).as_deref())?;
            }
        }
        let hash = hasher.hash_one(&sought[..]);
        if let Some(&number) = numbers.find(hash, |&number| image(images, starts, number) == sought) {
            return Some(number);
        }
        images.extend_from_slice(sought);
        if COPIES * images.len() + BYTES_PER_KEY * starts.len() > self.budget {
            return None;
        }
        let number = numbers.len() as u32;
        starts.push(images.len() as u32);
        numbers.insert_unique(hash, number, |&number| hasher.hash_one(image(images, starts, number)));
        Some(number)
    }

    /// The rank of each number. `visit` gets the keys in order, as JSON text.
    ///
    /// `None` if two images turn out to be one key, as 1.0 and 1.00 are.
    pub fn rank(self, source: &Source, mut visit: impl FnMut(&str)) -> Option<Buffer<'a, u32>> {
        let memory = *self.images.allocator();
        if self.columns.is_empty() {
            visit(ONLY_GROUP);
            return Some(memory.collect([0]));
        }
        let lists = memory.collect((0..self.columns.len()).map(|column| self.json_list(column)));
        let mut parameters = Parameters::default();
        let sql = self.ranking_query(lists.iter().map(|list| parameters.bind(Bytea::new(list))).collect());

        let mut ranks = memory.collect(std::iter::repeat_n(0, self.numbers.len()));
        let mut count = 0;
        source.read_while(&sql, &parameters, |row| {
            let [number, rank] = [0, 1].map(|index| row.or_default::<i64>(index) as usize - 1);
            if rank != count {
                return false;
            }
            ranks[number] = rank as u32;
            visit(&row.or_default::<String>(2));
            count += 1;
            true
        });
        (count == ranks.len()).then_some(ranks)
    }

    /// Its columns are a key's number and its rank, both from 1, and its JSON. `lists` are the parameters.
    fn ranking_query(&self, lists: Vec<String>) -> String {
        let each = |part: &dyn Fn(usize) -> String| (0..lists.len()).map(part).collect::<Vec<_>>().join(", ");
        let names = each(&|index| format!("k{index}"));
        let restored = each(&|index| format!("k{index}{} AS k{index}", self.columns[index].restoration));
        let elements = each(&|index| {
            let text = format!("pg_catalog.convert_from({}, pg_catalog.getdatabaseencoding())", lists[index]);
            format!("pg_catalog.json_array_elements_text({text}::pg_catalog.json)")
        });
        let key = self.grouping.key(|index, _| format!("k{index}"));
        format!(
            "SELECT n, pg_catalog.rank() OVER (ORDER BY {names}), {key}::pg_catalog.text
             FROM (SELECT n, {restored} FROM ROWS FROM ({elements}) WITH ORDINALITY s({names}, n)) s ORDER BY {names}"
        )
    }

    /// One column of all the keys, as a JSON array in the database's encoding.
    fn json_list(&self, column: usize) -> Buffer<'a, u8> {
        let mut json = self.images.allocator().collect(*b"[");
        for number in 0..self.numbers.len() as u32 {
            guard::allow_cancel();
            if number > 0 {
                json.push(b',');
            }
            match part(image(&self.images, &self.starts, number), column) {
                None => json.extend_from_slice(b"null"),
                Some(bytes) if self.columns[column].is_integer => {
                    json.extend_from_slice(bytemuck::pod_read_unaligned::<i64>(bytes).to_string().as_bytes());
                }
                Some(text) => append_json_string(&mut json, text),
            }
        }
        json.push(b']');
        json
    }
}

#[inline(always)]
fn append(image: &mut Vec<u8>, part: Option<&[u8]>) -> Option<()> {
    let bytes = Some(part.unwrap_or_default()).filter(|bytes| bytes.len() <= LONGEST_TEXT)?;
    image.extend_from_slice(&part.map_or(NULL_LENGTH, |bytes| bytes.len() as u32).to_ne_bytes());
    image.extend_from_slice(bytes);
    Some(())
}

#[inline(always)]
fn image<'i>(images: &'i [u8], starts: &[u32], number: u32) -> &'i [u8] {
    &images[starts[number as usize] as usize..starts[number as usize + 1] as usize]
}

/// What [`append`] was given for a column.
fn part(mut image: &[u8], column: usize) -> Option<&[u8]> {
    let mut part = None;
    for _ in 0..=column {
        let (length, rest) = image.split_first_chunk().expect("a length for each column");
        part = Some(u32::from_ne_bytes(*length)).filter(|&length| length != NULL_LENGTH).map(|n| &rest[..n as usize]);
        image = &rest[part.map_or(0, <[u8]>::len)..];
    }
    part
}

/// In every encoding that a database can have, a byte below 128 is an ASCII character.
fn append_json_string(json: &mut Buffer<u8>, text: &[u8]) {
    json.push(b'"');
    for &byte in text {
        match byte {
            ..b' ' | b'"' | b'\\' => json.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
            _ => json.push(byte),
        }
    }
    json.push(b'"');
}
