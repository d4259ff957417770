//! The three tables that hold a role's checks: making them, finding them, and running SQL on them.

use pgrx::pg_sys::Datum;

use super::trust;
use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::{Fields, void};
use crate::pg::error::{Code, Report};
use crate::pg::query::{Parameters, Row, quote};
use crate::pg::{settings, text};

const DEFINITION: &str = include_str!("../../../sql/check_tables.sql");
/// A change to the tables must raise this, and add a migration to `zscore_init`.
const FORMAT_VERSION: &str = "1";

/// The schema with exactly the name `$1`, or else the one that it names as SQL.
const SCHEMA: &str = "
    SELECT nspname::text, ARRAY[nspname]::text FROM pg_namespace
    WHERE oid = coalesce((SELECT oid FROM pg_namespace WHERE nspname = $1), (SELECT $1 OFFSET 0)::regnamespace)";

/// For each of the schemas `$1` that has any of the tables: whether all three are there and the caller's own.
const FIND: &str = "
    SELECT n.nspname::text,
           min(pg_get_userbyid(c.relowner)::text) FILTER (WHERE pg_get_userbyid(c.relowner) <> current_user),
           count(*) FILTER (WHERE c.relkind = 'r') = 3, min(pg_get_expr(d.adbin, d.adrelid))
    FROM unnest($1::text[]) WITH ORDINALITY AS path(name, place)
    JOIN pg_namespace n ON n.nspname = path.name
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname IN ('zscore_checks', 'zscore_runs', 'zscore_incidents')
    LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'format_version'
    LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum
    GROUP BY n.nspname, path.place ORDER BY path.place";

sql_functions!(
    /// `zscore_init(schema)`
    fn zscore_init(call: Call) -> Option<Datum> {
        let Some(given) = call.bytes(0).map(text::from_server) else {
            Report::new(Code::ERRCODE_INVALID_SCHEMA_NAME, "no schema has been selected to create in")
                .hint("Set search_path, or pass a schema.")
                .raise()
        };
        let (mut parameters, mut schema, mut path) = (Parameters::default(), String::new(), String::new());
        parameters.text(&given);
        parameters.look_up(SCHEMA, |row| (schema, path) = (row.text(0), row.text(1)));
        if Tables::among(&path).is_none() {
            Tables { schema }.execute(DEFINITION, &Parameters::default());
        }
        void()
    }
);

pub struct Tables {
    pub schema: String,
}

impl Tables {
    /// Runs `work` on the first tables in `search_path` that the caller owns.
    ///
    /// Another role's are never used: its checks, triggers and views would run with the caller's privileges.
    pub fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        let mut path = String::new();
        Parameters::default()
            .for_each("SELECT pg_catalog.current_schemas(false)::pg_catalog.text", |row| path = row.text(0));
        let Some(tables) = Self::among(&path) else {
            Report::new(Code::ERRCODE_UNDEFINED_TABLE, "there are no zscore tables in search_path")
                .hint("Run SELECT zscore_init() first, or add their schema to search_path.")
                .raise()
        };
        trust::without_changing_role(|| work(&tables))
    }

    /// `schemas` is the text of an array. `None` if none of them has any of the tables.
    fn among(schemas: &str) -> Option<Self> {
        let (mut parameters, mut found) = (Parameters::default(), Vec::new());
        parameters.text(schemas);
        settings::with_system_path(|| {
            parameters.write(FIND, |row| found.push((row.text(0), row.text(1), row.is_true(2), row.text(3))))
        });
        let (schema, other_owner, is_complete, version) =
            found.iter().find(|(_, other_owner, ..)| other_owner.is_empty()).or(found.first())?;
        if !other_owner.is_empty() {
            Report::new(
                Code::ERRCODE_INSUFFICIENT_PRIVILEGE,
                format!("the zscore tables in schema \"{schema}\" belong to role \"{other_owner}\""),
            )
            .detail("Checks run only with the privileges of the role that owns them.")
            .hint("Connect as that role, or run zscore_init on a schema of your own.")
            .raise();
        }
        if !is_complete {
            Report::new(
                Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format!("schema \"{schema}\" has only some of the zscore tables"),
            )
            .hint("Restore zscore_checks, zscore_runs and zscore_incidents together, or drop them and run zscore_init.")
            .raise();
        }
        if version != FORMAT_VERSION {
            Report::new(
                Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format!("the zscore tables in schema \"{schema}\" have format \"{version}\""),
            )
            .hint(format!("This release reads format {FORMAT_VERSION}. Update the extension."))
            .raise();
        }
        Some(Self { schema: schema.clone() })
    }

    /// Runs SQL in which `@.` stands for the tables' schema.
    pub fn query(&self, sql: &str, parameters: &Parameters, visit: impl FnMut(Row)) {
        settings::with_system_path(|| {
            parameters.write(&sql.replace("@.", &format!("{}.", quote(&self.schema))), visit)
        });
    }

    pub fn execute(&self, sql: &str, parameters: &Parameters) {
        self.query(sql, parameters, |_| {});
    }

    /// Locks checks against other runs and changes, in an order that cannot deadlock, and returns their names.
    /// `None` is all of them.
    pub fn lock(&self, names: Option<&[String]>) -> Vec<String> {
        let (mut parameters, mut locked) = (Parameters::default(), Vec::new());
        let wanted =
            names.map(|names| names.iter().map(|name| parameters.text(name.trim())).collect::<Vec<_>>().join(", "));
        let filter = wanted.map(|names| format!("WHERE name = ANY (ARRAY[{names}]::text[])")).unwrap_or_default();
        self.query(
            &format!("SELECT name FROM @.zscore_checks {filter} ORDER BY name FOR UPDATE"),
            &parameters,
            |row| locked.push(row.text(0)),
        );
        if let Some(unknown) = names.into_iter().flatten().find(|name| !locked.iter().any(|known| known == name.trim()))
        {
            let mut known = String::new();
            let sql =
                "SELECT coalesce(string_agg(quote_literal(name), ', ' ORDER BY name), 'none') FROM @.zscore_checks";
            self.query(sql, &Parameters::default(), |row| known = row.text(0));
            Report::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("check \"{unknown}\" does not exist"))
                .hint(format!("Saved checks: {known}."))
                .raise();
        }
        locked
    }
}
