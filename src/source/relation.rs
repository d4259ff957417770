//! Looks up a source, and the columns that a user names in it.

use pgrx::pg_sys::{self, Datum, Oid};

use super::column::{Column, Role};
use crate::pg::call::Call;
use crate::pg::datum::Fields;
use crate::pg::error::{Code, Report};
use crate::pg::input::Input;
use crate::pg::options;
use crate::pg::progress::Progress;
use crate::pg::query::Parameters;

pub struct Source {
    /// As the user would write it.
    pub name: String,
    /// With its schema.
    pub quoted: String,
    pub columns: Vec<Column>,
    /// The quoted schema of the extension.
    pub extension: String,
    pub is_temporary: bool,
    _progress: Progress,
}

const RELATION: &str = "
    SELECT format('%I.%I', n.nspname, c.relname), c.relkind IN ('r', 'v', 'm', 'p', 'f'),
           has_any_column_privilege(c.oid, 'SELECT') OR has_table_privilege(c.oid, 'SELECT'),
           f.pronamespace::regnamespace::text, f.proname::text, quote_ident(c.relname), c.relpersistence = 't'
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, pg_proc f
    WHERE c.oid = $1 AND f.oid = $2";

const COLUMNS: &str = "
    SELECT attname::text, atttypid::int8, format_type(atttypid, NULL), has_column_privilege(attrelid, attnum, 'SELECT'),
           'p' = ANY (keys),
           keys <> '{}' OR attidentity <> '' OR EXISTS (
               SELECT FROM pg_attrdef
               WHERE adrelid = attrelid AND adnum = attnum AND pg_get_expr(adbin, adrelid) LIKE 'nextval(%')
    FROM pg_attribute, LATERAL (
        SELECT ARRAY(SELECT contype FROM pg_constraint
                     WHERE conrelid = attrelid AND contype IN ('p', 'f') AND attnum = ANY (conkey))
    ) AS constraints(keys)
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum";

impl Source {
    /// Also reports progress on behalf of the calling function, until it is dropped.
    pub fn open(call: Call, source: Option<Datum>) -> Self {
        let source = options::required("source", source);
        // SAFETY: the lock lasts until the transaction ends, so the name that we write keeps meaning this relation.
        unsafe { pg_sys::LockRelationOid(Oid::from(source.value() as u32), pg_sys::AccessShareLock as _) };
        let mut parameters = Parameters::default();
        parameters.bind(pg_sys::OIDOID, source);
        parameters.bind(pg_sys::OIDOID, Datum::from(u32::from(call.function())));

        let (mut found, mut columns) = (None, Vec::new());
        parameters.look_up(RELATION, |row| {
            let name = row.text(5);
            if !row.is_true(1) {
                Report::new(Code::ERRCODE_WRONG_OBJECT_TYPE, format!("source {name} is not a table or a view")).raise();
            }
            if !row.is_true(2) {
                Report::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, format!("permission denied for source {name}"))
                    .hint("It needs the SELECT privilege on the columns to be read.")
                    .raise();
            }
            let (quoted, extension, is_temporary) = (row.text(0), row.text(3), row.is_true(6));
            let _progress = Progress::start(format!("{} on {name}", row.text(4)));
            found = Some(Self { name, quoted, columns: Vec::new(), extension, is_temporary, _progress });
        });
        parameters.look_up(COLUMNS, |row| {
            // SAFETY: a catalog lookup.
            let type_id = unsafe { pg_sys::getBaseType((row.integer(1).unwrap_or_default() as u32).into()) };
            columns.push(Column {
                name: row.text(0),
                type_id,
                type_name: row.text(2),
                input: Input::of(type_id),
                is_readable: row.is_true(3),
                is_in_primary_key: row.is_true(4),
                is_identifier: row.is_true(5),
            });
        });
        let Some(found) = found else {
            Report::new(
                Code::ERRCODE_UNDEFINED_TABLE,
                format!("source with OID {} does not exist", source.value() as u32),
            )
            .raise()
        };
        Self { columns, ..found }
    }

    /// The column that the user named in `argument`.
    pub fn column(&self, argument: &str, given: Option<&str>, role: Role) -> Column {
        let given = options::required(argument, given);
        let column = match self.candidates(given)[..] {
            [column] => column,
            [] => {
                let message = format!("{argument}: column \"{given}\" does not exist in {}", self.name);
                Report::new(Code::ERRCODE_UNDEFINED_COLUMN, message).hint(self.usable(role)).raise()
            }
            _ => {
                let message = format!(
                    "{argument}: \"{given}\" matches several columns of {} that differ in letter case",
                    self.name
                );
                Report::new(Code::ERRCODE_AMBIGUOUS_COLUMN, message).hint(self.usable(role)).raise()
            }
        };
        if !(role.accepts)(column) {
            let message = format!(
                "{argument}: column \"{}\" has type {}, but must be {}",
                column.name, column.type_name, role.description
            );
            Report::new(Code::ERRCODE_DATATYPE_MISMATCH, message).hint(self.usable(role)).raise();
        }
        column.clone()
    }

    /// The distinct columns that the user named in `argument`.
    pub fn columns(&self, argument: &str, given: &[String], role: Role) -> Vec<Column> {
        let mut columns = Vec::new();
        for column in given.iter().map(|name| self.column(argument, Some(name), role)) {
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        columns
    }

    /// A hint that lists the columns fit for a role.
    pub fn usable(&self, role: Role) -> String {
        let names: Vec<_> = self
            .columns
            .iter()
            .filter(|column| column.is_readable && (role.accepts)(column))
            .map(Column::quoted)
            .collect();
        match names[..] {
            [] => format!("{} has no column of {} that you can read.", self.name, role.description),
            _ => format!("Usable columns: {}.", names.join(", ")),
        }
    }

    /// The exact name wins. Failing that, the name as it would be typed in SQL, and then in any letter case.
    fn candidates(&self, given: &str) -> Vec<&Column> {
        let trimmed = given.trim();
        let unquoted =
            trimmed.strip_prefix('"').and_then(|name| name.strip_suffix('"')).map(|name| name.replace("\"\"", "\""));
        let typed = unquoted.as_deref().unwrap_or(trimmed);
        let folded = typed.to_lowercase();
        let tests: [&dyn Fn(&str) -> bool; 3] =
            [&|name| name == given, &|name| name == typed, &|name| name.to_lowercase() == folded];
        let matches = tests.map(|test| self.columns.iter().filter(|column| test(&column.name)).collect::<Vec<_>>());
        matches.into_iter().find(|columns| !columns.is_empty()).unwrap_or_default()
    }
}
