//! The grants that a role needs to use another role's check tables.

use crate::pg::error::{Code, Report};
use crate::pg::query::parameters;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// See the status, and assert.
    Read,
    /// Dismiss and accept as well.
    Answer,
}

/// For each table in schema `$1`: whether the caller can read it, can answer in it, and sees only some of its rows.
const PRIVILEGES: &str = "
    SELECT name, has_table_privilege(c.oid, 'SELECT'),
           name <> 'zscore_incidents' OR has_column_privilege(c.oid, a.attnum, 'UPDATE'), row_security_active(c.oid)
    FROM unnest('{zscore_checks,zscore_runs,zscore_incidents}'::text[]) AS name
    LEFT JOIN (pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname = $1::name)
        ON c.relname = name::name
    LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'state'";

/// Raises an error unless the caller could do the same by hand.
pub fn verify(schema: &str, owner: &str, access: Access) {
    parameters![schema].look_up(PRIVILEGES, |row| {
        let table: String = row.or_default(0);
        let [can_read, can_answer, has_row_security] = [1, 2, 3].map(|index| row.or_default::<bool>(index));
        let obstacle = if !can_read {
            format!("You need the SELECT privilege on {table}.")
        } else if access == Access::Answer && !can_answer {
            format!("You need the UPDATE privilege on {table}, or on its column state.")
        } else if has_row_security {
            format!("Row security on {table} applies to you, and this function would bypass it.")
        } else {
            return;
        };
        let message =
            format!("permission denied for the zscore tables in schema \"{schema}\", which belong to role \"{owner}\"");
        Report::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message).detail(obstacle).raise();
    });
}
