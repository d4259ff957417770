//! Compares what a run finds with the incidents on record.

use std::collections::HashMap;

use super::incidents::{Episode, IncidentChange, IncidentLog, Recorded};
use crate::monitor::detect::{Feedback, Incidents, Status};
use crate::monitor::metric::Metric;
use crate::monitor::walk::{JudgedPoint, Listener};
use crate::monitor::watch::Watch;
use crate::pg::error::{Code, Report};

/// How many buckets before the last run are judged again, for late rows.
const REJUDGED_BUCKETS: i64 = 3;
/// How far back the incidents of a metric without buckets are looked for, in its `bucket` option.
const VALUE_LOOKBACK: i64 = 90;
/// A run holds its changes on Rust's own heap, which must stay small.
const MAX_CHANGES: usize = 100_000;

/// The group being read.
struct GroupReview {
    key: String,
    recorded: Vec<Recorded>,
    numbering: Incidents,
    incident: i64,
    episodes: Vec<Episode>,
    normal_since_flag: u64,
}

pub struct Review<'a> {
    watch: &'a Watch,
    until: i64,
    /// Points from here on are new.
    new_from: i64,
    /// Verdicts before here are final.
    rejudge_from: i64,
    /// An episode that ended before here is not recorded.
    pub record_from: i64,
    recorded: HashMap<String, Vec<Recorded>>,
    group: Option<GroupReview>,
    changes: Vec<IncidentChange>,
    pub has_seen_rows: bool,
    pub new_points: i64,
}

impl<'a> Review<'a> {
    /// A first run looks at the last bucket only.
    pub fn new(watch: &'a Watch, until: i64, watched_from: Option<i64>, judged_until: Option<i64>) -> Self {
        let new_from = judged_until.unwrap_or_else(|| watch.buckets_before(until, 1));
        let rejudge_from = watch.buckets_before(new_from, REJUDGED_BUCKETS);
        let record_from = watched_from.unwrap_or(new_from).max(rejudge_from);
        Self {
            watch,
            until,
            new_from,
            rejudge_from,
            record_from,
            recorded: HashMap::new(),
            group: None,
            changes: Vec::new(),
            has_seen_rows: false,
            new_points: 0,
        }
    }

    pub fn load(&mut self, log: &IncidentLog) {
        self.recorded = log.load(self.history_start(), self.rejudge_from);
    }

    /// The first point whose verdict matters. An incident that goes on is followed from its start, so that a group
    /// that has died is not lost from sight.
    pub fn since(&self) -> i64 {
        let calendar = &self.watch.subject.calendar;
        // Rounding down to the start of a bucket, which may be a long one, must not pass the limit.
        let earliest = calendar.earliest(self.until) + 2 * calendar.width.length();
        let incidents = self.recorded.values().flatten();
        let ongoing =
            incidents.filter(|incident| incident.is_ongoing && self.feedback_on(incident) == Feedback::Ignore);
        ongoing.map(|incident| incident.start.max(earliest)).fold(self.rejudge_from, i64::min)
    }

    /// Earlier incidents cannot bear on a verdict, even that of a group whose last rows are at the horizon.
    fn history_start(&self) -> i64 {
        let buckets = if self.is_bucketed() {
            let mut calendar = self.watch.subject.calendar;
            let first = calendar.number_at(self.rejudge_from);
            first - self.watch.settings.first_bucket_needed(self.watch.horizon(first))
        } else {
            VALUE_LOOKBACK
        };
        self.watch.buckets_before(self.rejudge_from, buckets)
    }

    fn is_bucketed(&self) -> bool {
        self.watch.subject.metric != Metric::Value
    }

    /// Accepting an incident that had already ended says nothing about the level since.
    fn feedback_on(&self, incident: &Recorded) -> Feedback {
        match incident {
            _ if !self.is_bucketed() => Feedback::None,
            Recorded { is_accepted: true, is_ongoing: true, .. } => Feedback::Accept,
            Recorded { is_retracted: false, .. } if incident.start < self.rejudge_from => Feedback::Ignore,
            _ => Feedback::None,
        }
    }

    pub fn finish_group(&mut self) {
        let Some(GroupReview { key, recorded, mut episodes, normal_since_flag, .. }) = self.group.take() else {
            return;
        };
        if let Some(last) = episodes.last_mut() {
            // A raw value is flagged only while it sets records, so one quiet point proves little.
            last.is_ongoing = normal_since_flag <= if self.is_bucketed() { 0 } else { self.watch.merge_gap };
        }
        let overlaps = |incident: &Recorded, episode: &Episode| {
            episode.first.time <= incident.last && incident.start <= episode.last
        };
        for (index, incident) in recorded.iter().enumerate().filter(|(_, incident)| !incident.is_accepted) {
            let mut matches = episodes.iter().filter(|episode| overlaps(incident, episode));
            let found = matches
                .clone()
                .next()
                .zip(matches.next_back())
                .map(|(first, last)| Episode { first: first.first, ..*last });
            let is_unsettled = incident.is_ongoing || incident.last >= self.rejudge_from;
            // When late rows join two incidents, the later one carries on.
            let is_joined = |episode: &Episode| recorded[index + 1..].iter().any(|later| overlaps(later, episode));
            self.changes.extend(match found {
                Some(episode) if is_joined(&episode) => incident.is_ongoing.then_some(IncidentChange::End(*incident)),
                Some(episode) => (is_unsettled || episode.last >= self.rejudge_from)
                    .then_some(IncidentChange::Update(*incident, episode)),
                None if incident.is_retracted || !is_unsettled => None,
                None if incident.start >= self.rejudge_from => Some(IncidentChange::Retract(*incident)),
                None => Some(IncidentChange::End(*incident)),
            });
        }
        episodes.retain(|episode| {
            episode.last >= self.record_from && !recorded.iter().any(|incident| overlaps(incident, episode))
        });
        self.changes.extend(episodes.into_iter().map(|episode| IncidentChange::New(key.clone(), episode)));
        check_count(self.changes.len());
    }

    /// Writes the changes, and returns how many incidents are new.
    pub fn record(&self, log: &IncidentLog) -> i64 {
        self.changes.iter().map(|change| i64::from(log.apply(change, self.rejudge_from))).sum()
    }
}

impl Listener for Review<'_> {
    fn start_group(&mut self, key: &str, numbering: Incidents) {
        self.finish_group();
        self.has_seen_rows = true;
        let recorded = self.recorded.remove(key).unwrap_or_default();
        self.group = Some(GroupReview {
            key: key.into(),
            recorded,
            numbering,
            incident: 0,
            episodes: Vec::new(),
            normal_since_flag: 0,
        });
    }

    fn point(&mut self, point: JudgedPoint) {
        let Some(group) = &mut self.group else { return };
        self.new_points += i64::from(point.time >= self.new_from);
        group.normal_since_flag += u64::from(point.verdict.status == Status::Ok);
        let Some(incident) = group.numbering.next(&point.verdict) else { return };
        group.normal_since_flag = 0;
        match group.episodes.last_mut() {
            Some(episode) if incident == group.incident => episode.last = point.time,
            _ => group.episodes.push(Episode { first: point, last: point.time, is_ongoing: false }),
        }
        group.incident = incident;
        check_count(group.episodes.len());
    }

    fn feedback(&self, time: i64) -> Feedback {
        let mut incidents = self.group.iter().flat_map(|group| &group.recorded);
        match incidents
            .find(|incident| (incident.start..=incident.last).contains(&time))
            .map(|incident| self.feedback_on(incident))
        {
            Some(Feedback::Ignore) if time >= self.rejudge_from => Feedback::None,
            feedback => feedback.unwrap_or(Feedback::None),
        }
    }
}

fn check_count(incidents: usize) {
    if incidents > MAX_CHANGES {
        Report::new(
            Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
            format!("the check found over {MAX_CHANGES} incidents in one run"),
        )
        .hint("Use fewer groups or a higher threshold.")
        .raise();
    }
}
