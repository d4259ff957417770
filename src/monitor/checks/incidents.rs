//! Writes `zscore_incidents` and their findings.

use super::causes::{self, Cause, NewFinding};
use super::episodes::Episode;
use super::findings::{Answer, FindingChange};
use super::tables::Tables;
use crate::monitor::walk::JudgedPoint;
use crate::pg::memory::Scratch;
use crate::pg::query::{Parameters, parameters};
use crate::pg::time::Timestamptz;
use crate::source::ONLY_GROUP;

/// The payload is open to every role that listens, so it holds none of the data.
const NOTIFY: &str =
    "SELECT pg_notify('zscore', json_build_object('schema', $1, 'check', $2, 'incident_id', $3)::text)";

const INSERT: &str = "
    INSERT INTO @.zscore_incidents (started_at, value, expected, low, high, score, reason, check_name, revision,
                                    group_key, metric, column_name, category, detail, last_at, is_ongoing, state)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10::jsonb, $11, $12, $13, $14, $1, true, 'open')
    RETURNING id";
const RESTATE: &str = "
    UPDATE @.zscore_incidents
    SET (started_at, value, expected, low, high, score, reason) = ($1, $2, $3, $4, $5, $6, $7) WHERE id = $8";
const REOPEN: &str = "UPDATE @.zscore_incidents SET state = 'open' WHERE id = $1";

const INSERT_FINDING: &str = "
    INSERT INTO @.zscore_findings (incident_id, group_key, metric, column_name, category, started_at, last_at,
                                   is_ongoing, is_retracted, is_lead)
    VALUES ($1, $2::jsonb, $3, $4, $5, $6, $7, $8, false, $9)";
const UPDATE_FINDING: &str = "
    UPDATE @.zscore_findings SET (started_at, last_at, is_ongoing, is_retracted) = ($2, $3, $4, $5) WHERE id = $1";

/// An incident goes on while any of its findings does. Returns whether it had been retracted and is no longer.
const SUM_UP: &str = "
    UPDATE @.zscore_incidents i
    SET is_ongoing = f.is_ongoing, last_at = coalesce(f.last_at, i.last_at),
        state = CASE WHEN f.last_at IS NULL THEN 'retracted' WHEN i.state IN ('dismissed', 'accepted') THEN i.state
                     WHEN f.is_ongoing THEN 'open' ELSE 'closed' END
    FROM (SELECT bool_or(is_ongoing) AS is_ongoing, max(last_at) FILTER (WHERE NOT is_retracted) AS last_at
          FROM @.zscore_findings WHERE incident_id = $1) f,
         (SELECT state FROM @.zscore_incidents WHERE id = $1) AS before
    WHERE i.id = $1
    RETURNING before.state = 'retracted' AND i.state <> 'retracted'";

/// The incidents of one revision of a check.
pub struct IncidentLog<'a> {
    pub tables: &'a Tables,
    pub check: &'a str,
    pub revision: i64,
    pub scratch: Scratch<'a>,
}

impl IncidentLog<'_> {
    /// A first point before `rejudge_from` stays as it was recorded. Returns how many incidents were announced.
    pub fn change(&self, changes: &[FindingChange], rejudge_from: i64) -> i64 {
        for change in changes {
            self.scratch.run(|| self.change_finding(change, rejudge_from));
        }
        let outdated: Vec<_> = changes.iter().filter(|change| outdates_answer(change, rejudge_from)).collect();
        for incident in outdated.iter().map(|change| change.finding().incident) {
            self.scratch.run(|| self.tables.execute(REOPEN, &parameters![incident]));
            self.tables.notify_incident(self.check, incident);
        }
        outdated.len() as i64 + self.sum_up(changes.iter().map(|change| change.finding().incident).collect())
    }

    fn change_finding(&self, change: &FindingChange, rejudge_from: i64) {
        let finding = change.finding();
        let mut start = finding.start;
        let (last, is_ongoing, is_retracted) = match change {
            FindingChange::Update(_, episode) => {
                if finding.start >= rejudge_from {
                    start = episode.first.time;
                }
                if finding.start >= rejudge_from && finding.is_lead {
                    let mut parameters = first_point(episode);
                    parameters.bind(finding.incident);
                    self.tables.execute(RESTATE, &parameters);
                }
                (episode.last, episode.is_ongoing, false)
            }
            FindingChange::End(_) => (finding.last, false, false),
            FindingChange::Retract(_) => (finding.last, false, true),
        };
        let parameters = parameters![finding.id, Timestamptz(start), Timestamptz(last), is_ongoing, is_retracted];
        self.tables.execute(UPDATE_FINDING, &parameters);
    }

    /// Returns how many incidents were announced.
    pub fn add(&self, causes: &[Cause]) -> i64 {
        let mut incidents = Vec::new();
        let mut announced = 0;
        for cause in causes {
            match cause {
                Cause::Known(incident, new) => {
                    self.add_finding(*incident, new, false);
                    incidents.push(*incident);
                }
                Cause::New { findings, covers_many_groups } => {
                    let incident = self.scratch.run(|| self.open(findings, *covers_many_groups));
                    for (place, new) in findings.iter().enumerate() {
                        self.add_finding(incident, new, place == 0);
                    }
                    incidents.push(incident);
                    announced += 1;
                }
            }
        }
        announced + self.sum_up(incidents)
    }

    fn open(&self, findings: &[NewFinding], covers_many_groups: bool) -> i64 {
        let NewFinding { series, episode } = &findings[0];
        let mut parameters = first_point(episode);
        parameters.bind(self.check);
        parameters.bind(self.revision);
        parameters.bind(if covers_many_groups { ONLY_GROUP } else { &series.group_key });
        parameters.bind(&series.metric);
        parameters.bind(series.column.as_ref());
        parameters.bind(series.category.as_ref());
        parameters.bind(causes::detail(findings));
        let mut id = 0;
        self.tables.query(INSERT, &parameters, |row| id = row.or_default(0));
        self.tables.notify_incident(self.check, id);
        id
    }

    fn add_finding(&self, incident: i64, NewFinding { series, episode }: &NewFinding, is_lead: bool) {
        let parameters = parameters![
            incident,
            &series.group_key,
            &series.metric,
            series.column.as_ref(),
            series.category.as_ref(),
            Timestamptz(episode.first.time),
            Timestamptz(episode.last),
            episode.is_ongoing,
            is_lead,
        ];
        self.scratch.run(|| self.tables.execute(INSERT_FINDING, &parameters));
    }

    /// Returns how many came back from being retracted.
    fn sum_up(&self, mut incidents: Vec<i64>) -> i64 {
        incidents.sort_unstable();
        incidents.dedup();
        incidents.retain(|&id| {
            let mut is_back = false;
            self.scratch.run(|| self.tables.query(SUM_UP, &parameters![id], |row| is_back = row.or_default(0)));
            is_back
        });
        incidents.iter().for_each(|&id| self.tables.notify_incident(self.check, id));
        incidents.len() as i64
    }
}

impl Tables {
    pub fn notify_incident(&self, check: &str, id: i64) {
        self.execute(NOTIFY, &parameters![&self.schema, check, id]);
    }
}

/// Whether late rows have made the first point of a dismissed incident another fault, as when a missed load is made up twice.
fn outdates_answer(change: &FindingChange, rejudge_from: i64) -> bool {
    let FindingChange::Update(finding, episode) = change else { return false };
    finding.is_lead
        && finding.start >= rejudge_from
        && finding.answer == Answer::Dismissed
        && finding.shown.is_some_and(|shown| shown.is_new_once_answered(&episode.first))
}

/// `$1` to `$7` of [`INSERT`] and [`RESTATE`].
fn first_point<'a>(episode: &Episode) -> Parameters<'a> {
    let JudgedPoint { time, value, verdict, .. } = episode.first;
    let mut parameters = parameters![Timestamptz(time)];
    for number in [value].into_iter().chain(verdict.band()).chain([verdict.score]) {
        parameters.bind(number);
    }
    parameters.bind(verdict.reason);
    parameters
}
