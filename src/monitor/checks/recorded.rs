//! One recorded incident with its check, for the functions that look into it.

use super::tables::Tables;
use crate::monitor::calendar::checked_instant;
use crate::pg::arguments::Arguments;
use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::query::parameters;
use crate::pg::time::Timestamptz;

const INCIDENT: &str = "
    SELECT i.check_name, i.group_key::text, coalesce(f.group_key, i.group_key)::text AS lead_group_key,
           coalesce(i.metric, c.metric) AS metric, i.column_name, i.category, i.started_at, i.last_at,
           i.value, i.expected, i.low, i.high, i.revision = c.revision AS is_current
    FROM @.zscore_incidents i JOIN @.zscore_checks c ON c.name = i.check_name
    LEFT JOIN @.zscore_findings f ON f.incident_id = i.id AND f.is_lead
    WHERE i.id = $1";

const CHECK: &str =
    "SELECT c.* FROM @.zscore_checks c JOIN @.zscore_incidents i ON i.check_name = c.name WHERE i.id = $1";

pub struct RecordedIncident<'m> {
    pub id: i64,
    /// The columns of [`INCIDENT`].
    pub fields: Arguments<'m>,
    /// The row of `zscore_checks`.
    pub check: Arguments<'m>,
    pub metric: String,
    pub column: Option<String>,
    /// The value that is new or has vanished.
    pub category: Option<String>,
    pub started_at: i64,
    pub last_at: i64,
}

impl<'m> RecordedIncident<'m> {
    pub fn load(tables: &Tables, id: i64, memory: Memory<'m>) -> Self {
        let [check, fields] = [CHECK, INCIDENT].map(|sql| {
            let mut found = None;
            tables.query(sql, &parameters![id], |row| found = Some(Arguments::of_row(row, memory)));
            found.unwrap_or_else(|| {
                Report::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("incident {id} does not exist"))
                    .hint("zscore_incidents lists them.")
                    .raise()
            })
        });
        let instant = |name| checked_instant(name, fields.required::<Timestamptz>(name).0);
        Self {
            id,
            metric: fields.required("metric"),
            column: fields.get("column_name"),
            category: fields.get("category"),
            started_at: instant("started_at"),
            last_at: instant("last_at"),
            fields,
            check,
        }
    }

    /// Why there is no series behind the incident, if there is none.
    pub fn lack_of_series(&self) -> Option<&'static str> {
        if self.fields.get("is_current") != Some(true) {
            Some("Its check has since been replaced by one that measures something else.")
        } else if self.metric == "columns" {
            Some("It is a change to the table's columns, which its row in zscore_incidents describes.")
        } else {
            None
        }
    }

    pub fn has_time_column(&self) -> bool {
        self.check.get::<String>("time_column").is_some()
    }
}
