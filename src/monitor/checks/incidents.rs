//! Reads and writes `zscore_incidents`.

use std::collections::HashMap;

use super::format::stored_instant;
use super::tables::Tables;
use crate::monitor::walk::JudgedPoint;
use crate::pg::options;
use crate::pg::query::{Parameters, parameters};
use crate::pg::time::Timestamptz;

/// Those that can touch the history that a run reads. A long incident pushes that history back.
const LOAD: &str = "
    WITH own AS NOT MATERIALIZED (SELECT * FROM @.zscore_incidents WHERE check_name = $1 AND revision = $2)
    SELECT group_key::text, id, state, is_ongoing, started_at, last_at FROM own
    WHERE (state <> 'open' AND last_at >= started_at) IS NOT TRUE OR last_at >= (SELECT least($3, min(started_at) - ($4 - $3)) FROM own WHERE last_at >= $3)
    ORDER BY started_at";

/// The payload is open to every role that listens, so it holds none of the data.
const NOTIFY: &str =
    "SELECT pg_notify('zscore', json_build_object('schema', $1, 'check', $2, 'incident_id', $3)::text)";

const INSERT: &str = "
    INSERT INTO @.zscore_incidents (is_ongoing, last_at, started_at, value, expected, low, high, score, reason,
                                    check_name, revision, group_key, state)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12::jsonb, CASE WHEN $1 THEN 'open' ELSE 'closed' END)
    RETURNING id";
const EXTEND: &str = "
    UPDATE @.zscore_incidents
    SET is_ongoing = $1, last_at = $2,
        state = CASE WHEN state = 'dismissed' THEN state WHEN $1 THEN 'open' ELSE 'closed' END";
const RESTATE: &str = ", (started_at, value, expected, low, high, score, reason) = ($3, $4, $5, $6, $7, $8, $9)";
const RETRACT: &str = "UPDATE @.zscore_incidents SET is_ongoing = false, state = 'retracted'";

/// An incident on record.
#[derive(Clone, Copy)]
pub struct Recorded {
    pub id: i64,
    pub is_accepted: bool,
    pub is_retracted: bool,
    pub is_ongoing: bool,
    pub start: i64,
    pub last: i64,
}

/// A run of flagged points.
#[derive(Clone, Copy)]
pub struct Episode {
    pub first: JudgedPoint,
    pub last: i64,
    pub is_ongoing: bool,
}

pub enum IncidentChange {
    New(String, Episode),
    Update(Recorded, Episode),
    /// Its older points stand, but the metric is back to normal.
    End(Recorded),
    Retract(Recorded),
}

/// The incidents of one revision of a check.
pub struct IncidentLog<'a> {
    pub tables: &'a Tables,
    pub check: &'a str,
    pub revision: i64,
}

impl IncidentLog<'_> {
    /// By the text of their group's key, oldest first.
    pub fn load(&self, history_start: i64, rejudge_from: i64) -> HashMap<String, Vec<Recorded>> {
        let mut groups = HashMap::<_, Vec<_>>::new();
        let parameters = parameters![self.check, self.revision, Timestamptz(history_start), Timestamptz(rejudge_from)];
        self.tables.query(LOAD, &parameters, |row| {
            let id = row.or_default(1);
            let column = |name: &str| format!("{name} of incident {id}");
            let missing = |name: &str| -> ! { options::null_error(&column(name)).raise() };
            let time = |index, name| stored_instant(&column(name), row.get(index).unwrap_or_else(|| missing(name)));
            let state: String = row.get(2).unwrap_or_else(|| missing("state"));
            groups.entry(row.get(0).unwrap_or_else(|| missing("group_key"))).or_default().push(Recorded {
                id,
                is_accepted: state == "accepted",
                is_retracted: state == "retracted",
                is_ongoing: row.get(3).unwrap_or_else(|| missing("is_ongoing")),
                start: time(4, "started_at"),
                last: time(5, "last_at"),
            });
        });
        groups
    }

    /// Returns whether the change announced an incident. A first point before `rejudge_from` stays as it was recorded.
    pub fn apply(&self, change: &IncidentChange, rejudge_from: i64) -> bool {
        let mut announced = None;
        match change {
            IncidentChange::New(key, episode) => {
                let mut parameters = episode.parameters();
                parameters.bind(self.check);
                parameters.bind(self.revision);
                parameters.bind(key);
                self.tables.query(INSERT, &parameters, |row| announced = row.get(0));
            }
            IncidentChange::Update(incident, episode) => {
                let restates = if incident.start >= rejudge_from { RESTATE } else { "" };
                self.update(&format!("{EXTEND}{restates}"), incident, episode.parameters());
                announced = incident.is_retracted.then_some(incident.id);
            }
            IncidentChange::End(incident) => self.update(EXTEND, incident, extent(false, incident.last)),
            IncidentChange::Retract(incident) => self.update(RETRACT, incident, Parameters::default()),
        }
        announced.inspect(|&id| self.notify(id)).is_some()
    }

    fn update(&self, sql: &str, incident: &Recorded, mut parameters: Parameters) {
        let id = parameters.bind(incident.id);
        self.tables.execute(&format!("{sql} WHERE id = {id}"), &parameters);
    }

    fn notify(&self, id: i64) {
        self.tables.execute(NOTIFY, &parameters![&self.tables.schema, self.check, id]);
    }
}

/// `$1` and `$2` of the statements above.
fn extent<'a>(is_ongoing: bool, last: i64) -> Parameters<'a> {
    parameters![is_ongoing, Timestamptz(last)]
}

impl Episode {
    /// `$1` to `$9` of the statements above.
    fn parameters<'a>(&self) -> Parameters<'a> {
        let JudgedPoint { time, value, verdict, .. } = self.first;
        let mut parameters = extent(self.is_ongoing, self.last);
        parameters.bind(Timestamptz(time));
        for number in [value].into_iter().chain(verdict.band()).chain([verdict.score]) {
            parameters.bind(number);
        }
        parameters.bind(verdict.reason);
        parameters
    }
}
