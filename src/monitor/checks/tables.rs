//! The tables that hold a role's checks: making them, finding them, and running SQL on them.

use std::collections::HashSet;

use pgrx::pg_sys::Oid;

use super::access::{self, Access};
use super::format::{self, DEFINITION, Format};
use super::migration;
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::query::{Parameters, Row, parameters, to_the_end};
use crate::pg::staged::Staged;
use crate::pg::{catalog, guard, trust};

/// The schema with exactly the name `$1`, or else the one that it names as SQL.
const SCHEMA: &str = "
    SELECT nspname::text FROM pg_namespace
    WHERE oid = coalesce((SELECT oid FROM pg_namespace WHERE nspname = $1), (SELECT $1 OFFSET 0)::regnamespace)";

/// For each of the schemas `$1` that has any of the tables `$2`: another role that owns one of the tables `$3`, which
/// of those are there, their format, and an owner.
const FIND: &str = "
    SELECT n.nspname::text,
           min(pg_get_userbyid(c.relowner)::text) FILTER (WHERE pg_get_userbyid(c.relowner) <> current_user),
           string_agg(c.relname, ' ') FILTER (WHERE c.relkind = 'r'), min(pg_get_expr(d.adbin, d.adrelid)),
           min(c.relowner)
    FROM unnest($1::text[]) WITH ORDINALITY AS path(name, place)
    JOIN pg_namespace n ON n.nspname = path.name
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = ANY ($3::name[])
    LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'format_version' AND c.relname = 'zscore_checks'
    LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum
    GROUP BY n.nspname, path.place HAVING bool_or(c.relname = ANY ($2::name[])) ORDER BY path.place";

/// `zscore_init(schema)`
pub fn init(call: &Call) {
    let Some(given) = Arguments::of_call(call).get::<String>("schema") else {
        Report::new(Code::ERRCODE_INVALID_SCHEMA_NAME, "no schema has been selected to create in")
            .hint("Set search_path, or pass a schema.")
            .raise()
    };
    let schema = find_schema(&given);
    if Tables::among(&path_of(&schema), Format::Two).is_none() {
        Tables { schema, format: Format::Two }.execute(DEFINITION, &Parameters::default());
    }
}

/// The name of the schema that an argument means.
pub fn find_schema(given: &str) -> String {
    let mut found = String::new();
    parameters![given].look_up(SCHEMA, |row| found = row.or_default(0));
    found
}

pub struct Tables {
    pub schema: String,
    pub format: Format,
}

impl Tables {
    /// Runs `work` on the first tables in `search_path` that the caller owns.
    ///
    /// Another role's are refused: its checks, triggers and views would run with the caller's privileges.
    pub fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        Self::with_own(Format::Two, work)
    }

    /// Like [`Self::with`], but a caller without tables of its own may use another role's, if it has the grants.
    ///
    /// `work` then runs as their owner, so whatever code the owner has put on them gains nothing from the caller.
    /// It is given tables as old as `oldest` if they cannot be migrated just now.
    pub fn with_access<T>(access: Access, oldest: Format, work: impl FnOnce(&Self) -> T) -> T {
        let Some(found) = Found::among(&search_path()).filter(|found| found.other_owner.is_some()) else {
            return Self::with_own(oldest, work);
        };
        let verify_access = || access::verify(&found.schema, found.other_owner.as_deref().unwrap_or_default(), access);
        verify_access();
        let locked = trust::as_role(found.owner, || Self::locked(&path_of(&found.schema), "ACCESS SHARE"));
        let tables = locked.unwrap_or_else(|| no_tables());
        // They may have been replaced during the wait for the lock.
        verify_access();
        if tables.format < oldest {
            format::unusable(format!("the zscore tables in schema \"{}\" still have format 1", tables.schema))
                .hint("Their owner can bring them to format 2 with SELECT zscore_init().")
                .raise();
        }
        trust::as_role(found.owner, || work(&tables))
    }

    fn with_own<T>(oldest: Format, work: impl FnOnce(&Self) -> T) -> T {
        let tables = Self::among(&search_path(), oldest).unwrap_or_else(|| no_tables());
        trust::without_changing_role(|| work(&tables))
    }

    /// `schemas` is the text of an array. `None` if none of them has any of the tables.
    fn among(schemas: &str, oldest: Format) -> Option<Self> {
        let (tables, version) = Self::find(schemas)?;
        if Format::of(version.as_deref()) == Some(Format::One) {
            format::verify(&tables.schema, version.as_deref());
            // The strong lock comes first: two sessions that each held a weaker one would deadlock.
            let migrate = || match Self::locked(schemas, "ACCESS EXCLUSIVE") {
                Some(tables) if tables.format == Format::One => migration::migrate(&tables),
                _ => {}
            };
            if let Err(error) = guard::in_subtransaction(|| trust::without_changing_role(migrate))
                && oldest > Format::One
            {
                let schema = &tables.schema;
                format::unusable(format!(
                    "could not bring the zscore tables in schema \"{schema}\" to format 2: {error}"
                ))
                .hint("Nothing was changed. Run SELECT zscore_init() on its own, in a transaction that can write.")
                .raise();
            }
        }
        Self::locked(schemas, "ACCESS SHARE")
    }

    /// The lock keeps the tables from being altered or replaced between the look at them and their use.
    fn locked(schemas: &str, mode: &str) -> Option<Self> {
        let mut locked = None;
        loop {
            let (tables, version) = Self::find(schemas)?;
            if locked.is_some_and(|locked: Self| locked.schema == tables.schema && locked.format == tables.format) {
                format::verify(&tables.schema, version.as_deref());
                return Some(tables);
            }
            let names = tables.format.tables().join(", @.");
            tables.execute(&format!("LOCK @.{names} IN {mode} MODE"), &Parameters::default());
            locked = Some(tables);
        }
    }

    /// The caller's own tables, and the default of their `format_version`.
    fn find(schemas: &str) -> Option<(Self, Option<String>)> {
        let Found { schema, other_owner, present, version, .. } = Found::among(schemas)?;
        if let Some(other_owner) = other_owner {
            Report::new(
                Code::ERRCODE_INSUFFICIENT_PRIVILEGE,
                format!("the zscore tables in schema \"{schema}\" belong to role \"{other_owner}\""),
            )
            .detail("Checks run only with the privileges of the role that owns them.")
            .hint("Connect as that role, or run zscore_init on a schema of your own.")
            .raise();
        }
        // Of an unknown format, only what all formats have can be looked at.
        let format = Format::of(version.as_deref()).unwrap_or(Format::One);
        let names = format.tables();
        if !names.iter().all(|name| present.split(' ').any(|table| table == *name)) {
            format::unusable(format!("schema \"{schema}\" has only some of the zscore tables"))
                .hint(format!("Restore {} together, or drop them and run zscore_init.", names.join(", ")))
                .raise();
        }
        Some((Self { schema, format }, version))
    }

    /// Runs SQL in which `@.` stands for the tables' schema.
    pub fn query(&self, sql: &str, parameters: &Parameters, visit: impl FnMut(Row)) {
        self.query_on(None, sql, parameters, visit);
    }

    /// The same, and it may read the table `staged`.
    pub fn query_on(&self, staged: Option<&Staged>, sql: &str, parameters: &Parameters, visit: impl FnMut(Row)) {
        parameters.execute_on(staged, &sql.replace("@.", &format!("{}.", catalog::quote(&self.schema))), visit);
    }

    pub fn execute(&self, sql: &str, parameters: &Parameters) {
        self.query(sql, parameters, |_| {});
    }

    /// Locks checks against other runs and changes, in an order that cannot deadlock, and returns their names.
    /// `None` is all of them.
    pub fn lock(&self, names: Option<&[String]>) -> Vec<String> {
        self.select_names("ORDER BY name FOR UPDATE", names)
    }

    /// The names of checks, as `clauses` on `zscore_checks c` order and lock them. An unknown name is an error.
    pub fn select_names(&self, clauses: &str, names: Option<&[String]>) -> Vec<String> {
        let mut found: Vec<String> = Vec::new();
        let wanted = names.map(|names| names.iter().map(|name| name.trim().to_owned()).collect::<Vec<_>>());
        let sql = format!("SELECT name FROM @.zscore_checks c WHERE name = ANY ($1) OR $1 IS NULL {clauses}");
        self.query(&sql, &parameters![wanted], |row| found.push(row.or_default(0)));
        let known: HashSet<_> = found.iter().map(String::as_str).collect();
        if let Some(unknown) = names.into_iter().flatten().find(|name| !known.contains(name.trim())) {
            let mut saved = String::new();
            let sql =
                "SELECT coalesce(string_agg(quote_literal(name), ', ' ORDER BY name), 'none') FROM @.zscore_checks";
            self.query(sql, &Parameters::default(), |row| saved = row.or_default(0));
            Report::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("check \"{unknown}\" does not exist"))
                .hint(format!("Saved checks: {saved}."))
                .raise();
        }
        found
    }
}

/// A row of [`FIND`].
struct Found {
    schema: String,
    other_owner: Option<String>,
    present: String,
    version: Option<String>,
    owner: Oid,
}

impl Found {
    /// The first tables that are the caller's own, or else the first of any.
    fn among(schemas: &str) -> Option<Self> {
        let mut found = Vec::new();
        let [oldest, all] =
            [Format::One, Format::Two].map(|format| Vec::from_iter(format.tables().into_iter().map(String::from)));
        parameters![schemas, oldest, all].look_up(FIND, |row| {
            found.push(Self {
                schema: row.or_default(0),
                other_owner: row.get(1),
                present: row.or_default(2),
                version: row.get(3),
                owner: row.or_default(4),
            });
        });
        found.into_iter().min_by_key(|found| found.other_owner.is_some())
    }
}

/// As the text of an array.
fn search_path() -> String {
    let mut path = String::new();
    let sql = "SELECT pg_catalog.current_schemas(false)::pg_catalog.text";
    Parameters::default().select(sql, || {}, to_the_end(|row| path = row.or_default(0)));
    path
}

/// A search path of one schema.
fn path_of(schema: &str) -> String {
    let mut path = String::new();
    parameters![schema].look_up("SELECT ARRAY[$1]::text", |row| path = row.or_default(0));
    path
}

fn no_tables() -> ! {
    Report::new(Code::ERRCODE_UNDEFINED_TABLE, "there are no zscore tables in search_path")
        .hint("Run SELECT zscore_init() first, or add their schema to search_path.")
        .raise()
}
