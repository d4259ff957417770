//! How well a column's JSON stands for its values.

use pgrx::pg_sys::{self, Oid};

use super::column::Column;
use super::relation::Source;
use crate::pg::query::parameters;

/// Equal values of these have the same JSON, unless a collation says otherwise.
const SPELT_ONE_WAY: [Oid; 10] = [
    pg_sys::BOOLOID,
    pg_sys::INT2OID,
    pg_sys::INT4OID,
    pg_sys::INT8OID,
    pg_sys::TEXTOID,
    pg_sys::VARCHAROID,
    pg_sys::UUIDOID,
    pg_sys::DATEOID,
    pg_sys::TIMEOID,
    pg_sys::TIMESTAMPOID,
];

/// The types that make up type `$1`, through its domains, arrays and fields.
const PARTS: &str = "
    WITH RECURSIVE parts(type_id, collation_id, is_element) AS (
        SELECT $1, 0::oid, false
        UNION
        SELECT inside.* FROM parts p JOIN pg_type t ON t.oid = p.type_id, LATERAL (
            SELECT t.typbasetype, p.collation_id, p.is_element WHERE t.typtype = 'd'
            UNION ALL
            SELECT t.typelem, p.collation_id, true
            WHERE t.typtype = 'b' AND t.typsubscript = 'array_subscript_handler'::regproc
            UNION ALL
            SELECT atttypid, attcollation, false FROM pg_attribute
            WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) inside)
    SELECT t.oid,
           CASE WHEN t.typsubscript = 'array_subscript_handler'::regproc THEN 'array'
                WHEN t.typtype = 'c' THEN 'composite'
                WHEN (SELECT proname = 'hstore_out' FROM pg_proc WHERE oid = t.typoutput) THEN 'hstore'
                WHEN t.oid <> 'jsonb'::regtype AND EXISTS (
                    SELECT FROM pg_cast WHERE castsource = t.oid AND casttarget = 'json'::regtype AND castmethod = 'f')
                THEN 'own json'
                WHEN t.typtype = 'e' THEN 'enum' END,
           p.is_element, EXISTS (SELECT FROM pg_collation WHERE oid = p.collation_id AND NOT collisdeterministic)
    FROM parts p JOIN pg_type t ON t.oid = p.type_id WHERE t.typtype <> 'd'";

/// The type `$3` as SQL, and the collation of column `$2` of `$1` if it can make different bytes equal.
const TYPE_AND_COLLATION: &str = "
    SELECT format_type($3, -1), (
        SELECT 'COLLATE ' || c.oid::regcollation FROM pg_attribute a JOIN pg_collation c ON c.oid = a.attcollation
        WHERE a.attrelid = $1::regclass AND a.attname = $2::name AND NOT c.collisdeterministic)";

/// Which values of a type may share their JSON with an unequal one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ambiguity {
    None,
    /// `jsonb`'s null, which looks like SQL's.
    JsonNull,
    /// Those with an array that does not start at 1.
    ArrayBounds,
    Any,
}

pub struct KeyForm {
    pub ambiguity: Ambiguity,
    /// Whether equal values have the same JSON, under a deterministic collation.
    is_spelt_one_way: bool,
}

impl KeyForm {
    pub fn of(type_id: Oid) -> Self {
        if SPELT_ONE_WAY.contains(&type_id) {
            return Self { ambiguity: Ambiguity::None, is_spelt_one_way: true };
        }
        if type_id == pg_sys::JSONBOID {
            return Self { ambiguity: Ambiguity::JsonNull, is_spelt_one_way: false };
        }
        let mut form = Self { ambiguity: Ambiguity::None, is_spelt_one_way: true };
        let mut has_hstore = false;
        parameters![type_id].look_up(PARTS, |row| {
            let part: Oid = row.get(0).expect("a type");
            let kind: String = row.or_default(1);
            let [is_element, has_loose_collation] = [2, 3].map(|index| row.or_default::<bool>(index));
            let (ambiguity, is_spelt_one_way) = match kind.as_str() {
                // An array of arrays looks like one of two dimensions.
                "array" if is_element => (Ambiguity::Any, true),
                "array" => (Ambiguity::ArrayBounds, true),
                "composite" | "enum" | "hstore" => (Ambiguity::None, true),
                // A cast to json may leave out anything.
                "own json" => (Ambiguity::Any, false),
                _ if part == pg_sys::JSONBOID => (Ambiguity::Any, false),
                _ => (Ambiguity::None, SPELT_ONE_WAY.contains(&part)),
            };
            has_hstore |= kind == "hstore";
            form.ambiguity = form.ambiguity.max(ambiguity);
            form.is_spelt_one_way &= is_spelt_one_way && !has_loose_collation;
        });
        // An hstore cannot be read back from its JSON, so spellings can be compared only through their text.
        if has_hstore && !form.is_spelt_one_way {
            form.ambiguity = Ambiguity::Any;
        }
        form
    }
}

/// A column whose equal values can have different keys, so that those must be read back to be compared.
pub struct LooseColumn<'a> {
    pub column: &'a Column,
    pub type_name: String,
    /// Empty unless it can make different bytes equal.
    pub collate_clause: String,
}

impl<'a> LooseColumn<'a> {
    pub fn of(source: &Source, column: &'a Column) -> Option<Self> {
        let mut type_name = String::new();
        let mut collate_clause = String::new();
        parameters![&source.quoted, &column.name, column.type_id]
            .look_up(TYPE_AND_COLLATION, |row| (type_name, collate_clause) = (row.or_default(0), row.or_default(1)));
        let is_spelt_one_way = collate_clause.is_empty() && KeyForm::of(column.type_id).is_spelt_one_way;
        (!is_spelt_one_way).then_some(Self { column, type_name, collate_clause })
    }
}
