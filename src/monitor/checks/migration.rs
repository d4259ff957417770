//! Brings check tables of format 1 to format 2.

use super::format::{self, DEFINITION, Format};
use super::tables::Tables;
use crate::pg::catalog;
use crate::pg::error::{Code, Report};
use crate::pg::query::{Parameters, parameters};

const SHARED_PART: &str = "-- The migration from format 1 runs the rest of this file too.";
const LAST_STEP: &str = include_str!("../../../sql/check_tables_from_format_1.sql");

/// If table `$2` of schema `$1` has a column `$3`, a name for it that is free.
const FREE_NAME: &str = "
    WITH taken AS (SELECT attname::text FROM pg_attribute WHERE attrelid = format('%I.%I', $1, $2)::regclass)
    SELECT name FROM generate_series(1, 1601) n, concat($3, '_user', nullif(n, 1)) AS name
    WHERE $3 IN (TABLE taken) AND name NOT IN (TABLE taken) ORDER BY n LIMIT 1";

/// Statements that open the new tables of schema `$1` to just the roles that `zscore_incidents` is open to.
/// Its policies cannot be copied, so if it has row security the new tables show other roles nothing.
const COPY_PRIVILEGES: &str = "
    WITH tables AS (
        SELECT c.oid::regclass AS name, relname <> 'zscore_incidents' AS is_new, relacl, relowner, relrowsecurity
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname = $1::name AND relname IN ('zscore_incidents', 'zscore_findings', 'zscore_points')
    ), grants AS (
        SELECT name, is_new, privilege_type, is_grantable,
               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
        FROM tables, aclexplode(relacl) WHERE grantee <> relowner
    )
    SELECT 1, format('REVOKE ALL ON %s FROM %s', name, role) FROM grants WHERE is_new
    UNION
    SELECT 2, format('GRANT %s ON %s TO %s %s', privilege_type, t.name, role,
                     CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
    FROM grants g, tables t WHERE t.is_new AND NOT g.is_new
    UNION
    SELECT 3, format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', name) FROM tables
    WHERE is_new AND EXISTS (SELECT FROM tables WHERE relrowsecurity)
    ORDER BY 1, 2";

/// The tables must be of format 1, and locked against all other use.
pub fn migrate(tables: &Tables) {
    let none = Parameters::default();
    for column in format::defined_columns().filter(|column| column.since == Format::Two) {
        let (table, name) = (column.table, column.name);
        if Format::One.tables().contains(&table) {
            move_users_column_aside(tables, table, name);
            tables.execute(&format!("ALTER TABLE @.{table} ADD {name} {}", column.type_name), &none);
        }
    }
    tables.execute(DEFINITION.split_once(SHARED_PART).expect("a part for the migration").1, &none);
    tables.execute(LAST_STEP, &none);

    let mut statements: Vec<String> = Vec::new();
    parameters![&tables.schema].look_up(COPY_PRIVILEGES, |row| statements.push(row.or_default(1)));
    for statement in statements {
        none.execute(&statement, |_| {});
    }
}

fn move_users_column_aside(tables: &Tables, table: &str, column: &str) {
    let mut free_name: Option<String> = None;
    parameters![&tables.schema, table, column].look_up(FREE_NAME, |row| free_name = row.get(0));
    let Some(free_name) = free_name else { return };
    let rename = format!("ALTER TABLE @.{table} RENAME {column} TO {}", catalog::quote(&free_name));
    tables.execute(&rename, &Parameters::default());
    Report::new(Code::ERRCODE_WARNING, format!("your column {column} of {table} is now named {free_name}"))
        .detail("Format 2 of the zscore tables has a column of its own with that name.")
        .warning();
}
