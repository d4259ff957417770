//! Looks up a source, and the columns that a user names in it.

use pgrx::pg_sys::{MONEYOID, Oid};

use super::column::{Column, Role};
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::input::Input;
use crate::pg::progress::Progress;
use crate::pg::query::{Parameters, Row, parameters, to_the_end};
use crate::pg::{catalog, locks, options, trust};

pub struct Source {
    id: Oid,
    /// As the user would write it.
    pub name: String,
    /// As the catalog has it.
    pub bare_name: String,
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
           f.pronamespace::regnamespace::text, f.proname::text, quote_ident(c.relname), c.relpersistence = 't',
           c.relname::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, pg_proc f
    WHERE c.oid = $1 AND f.oid = $2";

const COLUMNS: &str = "
    SELECT attname::text, atttypid, format_type(atttypid, NULL), has_column_privilege(attrelid, attnum, 'SELECT'),
           'p' = ANY (keys),
           keys <> '{}' OR attidentity <> '' OR EXISTS (
               SELECT FROM pg_attrdef
               WHERE adrelid = attrelid AND adnum = attnum AND pg_get_expr(adbin, adrelid) LIKE 'nextval(%'),
           CASE WHEN attcollation = 0 THEN '' ELSE (
               SELECT format('COLLATE %s.%I', collnamespace::regnamespace, collname) FROM pg_collation c
               WHERE c.oid = attcollation AND has_schema_privilege(collnamespace, 'USAGE')) END
    FROM pg_attribute, LATERAL (
        SELECT ARRAY(SELECT contype FROM pg_constraint
                     WHERE conrelid = attrelid AND contype IN ('p', 'f') AND attnum = ANY (conkey))
    ) AS constraints(keys)
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum";

impl Source {
    /// The relation in the `source` argument.
    pub fn of_argument(call: &Call, arguments: &Arguments) -> Self {
        let id: Oid = arguments.required("source");
        // A regclass is looked up without a lock. A query on the same name would follow a swap that it had to wait for.
        let name = catalog::relation_name(id).unwrap_or_else(|| {
            let message = format!("source with OID {} does not exist", u32::from(id));
            Report::new(Code::ERRCODE_UNDEFINED_TABLE, message).raise()
        });
        Self::named(call, &name)
    }

    /// Locks the relation, and then describes it. Reports progress for the calling function, until it is dropped.
    pub fn named(call: &Call, name: &str) -> Self {
        let id = catalog::lock_relation(name);
        let mut found = None;
        parameters![id, call.function()].look_up(RELATION, |row| {
            let name: String = row.or_default(5);
            if !row.or_default::<bool>(1) {
                Report::new(Code::ERRCODE_WRONG_OBJECT_TYPE, format!("source {name} is not a table or a view")).raise();
            }
            if !row.or_default::<bool>(2) {
                Report::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, format!("permission denied for source {name}"))
                    .hint("It needs the SELECT privilege on the columns to be read.")
                    .raise();
            }
            found = Some(Self {
                id,
                _progress: Progress::start(format!("{} on {name}", row.or_default::<String>(4))),
                name,
                bare_name: row.or_default(7),
                quoted: row.or_default(0),
                columns: Vec::new(),
                extension: row.or_default(3),
                is_temporary: row.or_default(6),
            });
        });
        let mut source = found.expect("a locked relation is in the catalog");
        parameters![id].look_up(COLUMNS, |row| {
            let type_id = catalog::base_type(row.or_default(1));
            source.columns.push(Column {
                name: row.or_default(0),
                type_id,
                type_name: row.or_default(2),
                input: if type_id == MONEYOID { Some(Input::Numeric) } else { Input::of(type_id) },
                collate_clause: row.get(6),
                is_readable: row.or_default(3),
                is_in_primary_key: row.or_default(4),
                is_identifier: row.or_default(5),
            });
        });
        source
    }

    /// Passes each row of a query on the source to `visit`, until that returns false.
    pub fn read_while(&self, sql: &str, parameters: &Parameters, mut visit: impl FnMut(Row) -> bool) {
        // The lock does not keep a schema from being renamed.
        let check_name = || {
            if catalog::lock_relation(&self.quoted) != self.id {
                let message = format!("source {} was replaced while it was being read", self.name);
                Report::new(Code::ERRCODE_T_R_SERIALIZATION_FAILURE, message).hint("Try again.").raise();
            }
        };
        if !trust::is_in_check() {
            return parameters.select(sql, check_name, visit);
        }
        // What the visitor opens, such as a temporary file, must outlast the query.
        let select = || parameters.select(sql, check_name, |row| locks::kept(|| visit(row)));
        // One transaction can read many checks' sources, whose partitions together would fill the lock table.
        locks::released_after(select, trust::has_called_volatile_function);
    }

    pub fn read(&self, sql: &str, parameters: &Parameters, visit: impl FnMut(Row)) {
        self.read_while(sql, parameters, to_the_end(visit));
    }

    /// The column in an argument that must name one.
    pub fn required_column(&self, arguments: &Arguments, argument: &str, role: Role) -> Column {
        let given: Option<String> = arguments.get(argument);
        let given = given.unwrap_or_else(|| options::null_error(argument).hint(self.usable(role)).raise());
        self.column(argument, &given, role)
    }

    /// The column that the user named in `argument`.
    pub fn column(&self, argument: &str, given: &str, role: Role) -> Column {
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
            column.unfit_for(argument, role).hint(self.usable(role)).raise();
        }
        column.clone()
    }

    /// The column that a name stands for, if there is exactly one.
    pub fn find(&self, given: &str) -> Option<&Column> {
        if let [column] = self.candidates(given)[..] { Some(column) } else { None }
    }

    /// The distinct columns that the user named in `argument`.
    pub fn columns(&self, argument: &str, given: &[String], role: Role) -> Vec<Column> {
        let mut columns = Vec::new();
        for column in given.iter().map(|name| self.column(argument, name, role)) {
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
