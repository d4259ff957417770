//! The episodes on record in `zscore_findings`, and how a run's episodes change them.

use std::collections::HashMap;

use super::episodes::{Episode, SeriesEpisodes};
use super::extent::Extent;
use super::format::stored_instant;
use super::heap::Allowance;
use super::subject::{SeriesId, Window};
use super::tables::Tables;
use crate::pg::error::{Code, Report};
use crate::pg::query::parameters;
use crate::pg::time::Timestamptz;
use crate::pg::{guard, options};
use crate::source::read_key;

/// A run holds them on Rust's own heap, which must stay small.
const MAX_FINDINGS: usize = 1_000_000;
const KEYS_OF_FINDINGS: &str = "the keys of the check's findings";

/// Those that can bear on a verdict or can still change. Nonsense is loaded too, to be refused.
const LOAD: &str = "
    SELECT f.id, f.incident_id, f.group_key::text, f.metric, f.column_name, f.category, f.started_at, f.last_at,
           f.is_ongoing, f.is_retracted, f.is_lead, i.state, i.group_key <> f.group_key, i.score < 0,
           i.answered_at, (i.metric, i.column_name) IS NOT DISTINCT FROM (f.metric, f.column_name), i.value, i.expected
    FROM @.zscore_incidents i JOIN @.zscore_findings f ON f.incident_id = i.id
    WHERE i.check_name = $1 AND i.revision = $2
      AND (f.last_at < $3 AND f.last_at >= f.started_at AND (NOT f.is_ongoing OR i.state = 'accepted')) IS NOT TRUE
    ORDER BY f.started_at";

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    None,
    Dismissed,
    Accepted,
}

#[derive(Clone, Copy)]
pub struct Finding {
    pub id: i64,
    pub incident: i64,
    pub start: i64,
    pub last: i64,
    pub is_ongoing: bool,
    pub is_retracted: bool,
    pub is_lead: bool,
    /// The rest is of its incident.
    pub answer: Answer,
    pub answered_at: Option<i64>,
    pub covers_many_groups: bool,
    pub is_low: bool,
    /// What its row shows, if that is of this finding's metric and column.
    pub shown: Option<Extent>,
}

impl Finding {
    pub fn is_accepted(&self) -> bool {
        self.answer == Answer::Accepted
    }
}

pub enum FindingChange {
    Update(Finding, Episode),
    /// Its older points stand, but the metric is back to normal or its group is gone.
    End(Finding),
    Retract(Finding),
}

/// The findings of one revision of a check. Those of a series are in order of time.
#[derive(Default)]
pub struct Findings(pub HashMap<SeriesId, Vec<Finding>>);

impl Findings {
    pub fn load(tables: &Tables, check: &str, revision: i64, window: &Window) -> Self {
        let mut findings = Self::default();
        let mut allowance = Allowance::for_keys(KEYS_OF_FINDINGS);
        let mut count = 0;
        tables.query(LOAD, &parameters![check, revision, Timestamptz(window.history_from)], |row| {
            count += 1;
            if count > MAX_FINDINGS {
                let message = format!("the check has over {MAX_FINDINGS} findings in its history");
                Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message)
                    .hint("Drop the check, and add it with fewer groups or a higher threshold.")
                    .raise();
            }
            let incident = row.or_default(1);
            let column = |name: &str| format!("{name} of incident {incident}");
            let missing = |name: &str| -> ! { options::null_error(&column(name)).raise() };
            let time = |index, name| stored_instant(&column(name), row.get(index).unwrap_or_else(|| missing(name)));
            let series = SeriesId {
                group_key: read_key(row, 2).unwrap_or_else(|| missing("group_key")),
                metric: row.or_default(3),
                column: row.get(4),
                category: row.get(5),
            };
            let is_low = row.or_default(13);
            let is_shown: bool = row.or_default(15);
            let shown = is_shown.then(|| Extent::of_incident(&series.metric, row.get(16), row.get(17), is_low));
            findings.list_for(series, &mut allowance).push(Finding {
                id: row.or_default(0),
                incident,
                start: time(6, "started_at"),
                last: time(7, "last_at"),
                is_ongoing: row.get(8).unwrap_or_else(|| missing("is_ongoing")),
                is_retracted: row.or_default(9),
                is_lead: row.or_default(10),
                answer: match row.get::<String>(11).unwrap_or_else(|| missing("state")).as_str() {
                    "dismissed" => Answer::Dismissed,
                    "accepted" => Answer::Accepted,
                    _ => Answer::None,
                },
                covers_many_groups: row.or_default(12),
                answered_at: row.get::<Timestamptz>(14).map(|time| time.0),
                is_low,
                shown,
            });
        });
        findings
    }

    /// Joins the findings of keys that are spellings of one.
    pub fn respell(&mut self, spellings: &HashMap<String, String>) {
        let mut allowance = Allowance::for_keys(KEYS_OF_FINDINGS);
        for (mut series, findings) in std::mem::take(&mut self.0) {
            if let Some(first) = spellings.get(&series.group_key) {
                series.group_key.clone_from(first);
            }
            let joined = self.list_for(series, &mut allowance);
            joined.extend(findings);
            joined.sort_by_key(|finding| finding.start);
        }
    }

    fn list_for(&mut self, series: SeriesId, allowance: &mut Allowance) -> &mut Vec<Finding> {
        self.0.entry(series).or_insert_with_key(|series| {
            allowance.take_series(series);
            Vec::new()
        })
    }

    pub fn of(&self, series: &SeriesId) -> &[Finding] {
        self.0.get(series).map_or(&[], Vec::as_slice)
    }

    /// Returns how the findings change, and leaves in `found` only the episodes that none of them covers.
    pub fn compare(&self, found: &mut [SeriesEpisodes], rejudge_from: i64) -> Vec<FindingChange> {
        let mut by_series: HashMap<_, _> = found.iter_mut().map(|found| (&found.series, &mut found.episodes)).collect();
        let mut changes = Vec::new();
        for (series, findings) in &self.0 {
            let mut none = Vec::new();
            let episodes = by_series.get_mut(series).map_or(&mut none, |episodes| &mut **episodes);
            let mut is_covered = vec![false; episodes.len()];
            // When late rows join two findings, the later one carries on.
            for finding in findings.iter().rev() {
                guard::allow_cancel();
                let from = episodes.partition_point(|episode| episode.last < finding.start);
                let to = episodes.partition_point(|episode| episode.first.time <= finding.last).max(from);
                // Late rows can turn its last points into another fault.
                let is_own = |episode: &Episode| !episode.is_turn || episode.first.time < rejudge_from;
                let to = (from + 1..to).find(|&later| !is_own(&episodes[later])).unwrap_or(to);
                let is_joined = from < to && is_covered[to - 1];
                is_covered[from..to].fill(true);
                let episode = (from < to).then(|| Episode { first: episodes[from].first, ..episodes[to - 1] });
                changes.extend(change(*finding, episode, is_joined, rejudge_from));
            }
            let mut is_covered = is_covered.into_iter();
            episodes.retain(|_| is_covered.next() == Some(false));
        }
        changes.sort_by_key(|change| change.finding().id);
        changes
    }
}

impl FindingChange {
    pub fn finding(&self) -> &Finding {
        let (Self::Update(finding, _) | Self::End(finding) | Self::Retract(finding)) = self;
        finding
    }
}

fn change(finding: Finding, episode: Option<Episode>, is_joined: bool, rejudge_from: i64) -> Option<FindingChange> {
    let is_unsettled = finding.is_ongoing || finding.last >= rejudge_from;
    match episode {
        _ if finding.is_accepted() => None,
        Some(_) if is_joined => finding.is_ongoing.then_some(FindingChange::End(finding)),
        Some(episode) => {
            (is_unsettled || episode.last >= rejudge_from).then_some(FindingChange::Update(finding, episode))
        }
        None if finding.is_retracted || !is_unsettled => None,
        None if finding.start >= rejudge_from => Some(FindingChange::Retract(finding)),
        None => Some(FindingChange::End(finding)),
    }
}
