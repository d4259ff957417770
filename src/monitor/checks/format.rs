//! What the check tables must look like. They are their owner's to alter, so nothing about them is taken on trust.

use crate::monitor::calendar::REAL_DATES;
use crate::pg::error::{Code, Report};
use crate::pg::query::parameters;
use crate::pg::time::Timestamptz;

pub const DEFINITION: &str = include_str!("../../../sql/check_tables.sql");
/// The last column that each table had in format 1.
const ENDS_OF_FORMAT_1: [(&str, &str); 3] =
    [("zscore_checks", "format_version"), ("zscore_runs", "message"), ("zscore_incidents", "recorded_at")];

/// A change to the tables needs a new one, and a migration.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Format {
    One,
    Two,
}

impl Format {
    /// `version` is the default of `format_version`, if that column has one.
    pub fn of(version: Option<&str>) -> Option<Self> {
        match version? {
            "1" => Some(Self::One),
            "2" => Some(Self::Two),
            _ => None,
        }
    }

    /// In the order in which they are locked.
    pub fn tables(self) -> Vec<&'static str> {
        let mut tables: Vec<_> = self.columns().map(|column| column.table).collect();
        tables.dedup();
        tables
    }

    fn columns(self) -> impl Iterator<Item = DefinedColumn> {
        defined_columns().filter(move |column| column.since <= self)
    }
}

pub struct DefinedColumn {
    pub table: &'static str,
    pub name: &'static str,
    pub type_name: &'static str,
    pub since: Format,
}

/// The first of the columns `$3`, of the tables `$2` in schema `$1`, that does not have the type in `$4`.
const FIRST_ALTERED: &str = "
    SELECT w.relname, w.attname, format_type(a.atttypid, NULL), format_type(w.type::regtype, NULL)
    FROM unnest($2, $3, $4) WITH ORDINALITY AS w(relname, attname, type, place)
    LEFT JOIN pg_attribute a ON a.attname = w.attname::name AND a.attrelid = (
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = $1::name AND c.relname = w.relname::name)
    WHERE a.atttypid IS DISTINCT FROM w.type::regtype
    ORDER BY w.place LIMIT 1";

/// Raises an error unless the tables are just what `version` says, and this release knows that format.
pub fn verify(schema: &str, version: Option<&str>) {
    let format = Format::of(version);
    if format.is_some() || version.is_none_or(|version| version.parse::<u32>().is_err()) {
        verify_columns(schema, format.unwrap_or(Format::One));
    }
    if format.is_none() {
        let version = version.unwrap_or_default();
        unusable(format!("the zscore tables in schema \"{schema}\" have format \"{version}\""))
            .detail("The format is the default of zscore_checks.format_version.")
            .hint("This release reads formats 1 and 2. Update the extension.")
            .raise();
    }
}

/// A time from a column of the tables. It must be a real date, so that arithmetic on it cannot overflow.
pub fn stored_instant(column: &str, time: Timestamptz) -> i64 {
    if !REAL_DATES.contains(&time.0) {
        unusable(format!("{column} is {time}, but must be a time between the years 1 and 9999")).raise();
    }
    time.0
}

pub fn unusable(message: String) -> Report {
    Report::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
}

fn verify_columns(schema: &str, format: Format) {
    let list =
        |part: fn(DefinedColumn) -> &'static str| format.columns().map(part).map(String::from).collect::<Vec<_>>();
    let tables = list(|column| column.table);
    let names = list(|column| column.name);
    let types = list(|column| column.type_name);
    parameters![schema, tables, names, types].look_up(FIRST_ALTERED, |row| {
        let [table, column, expected] = [0, 1, 3].map(|index| row.or_default::<String>(index));
        let problem = row.get::<String>(2).map_or("is missing".into(), |found| format!("has type {found}"));
        unusable(format!("column {column} of {table} in schema \"{schema}\" {problem}"))
            .detail(format!("The zscore tables need it, with type {expected}."))
            .hint("Undo the change to the table, or restore the tables from a backup.")
            .raise();
    });
}

/// [`DEFINITION`] has one column to a line, with its type in lower case.
pub fn defined_columns() -> impl Iterator<Item = DefinedColumn> {
    DEFINITION.split("CREATE TABLE @.").skip(1).flat_map(|statement| {
        let (table, rest) = statement.split_once(" (\n").expect("a list of columns");
        let mut is_in_format_1 = ENDS_OF_FORMAT_1.iter().any(|&(old_table, _)| old_table == table);
        rest.lines().take_while(|&line| line != ");").map(move |line| {
            let (name, rest) = line.trim().split_once(' ').expect("a name and a type");
            let type_name = rest.split(|c: char| c == ',' || c.is_uppercase()).next().unwrap_or(rest).trim();
            let since = if is_in_format_1 { Format::One } else { Format::Two };
            is_in_format_1 &= !ENDS_OF_FORMAT_1.contains(&(table, name));
            DefinedColumn { table, name, type_name, since }
        })
    })
}
