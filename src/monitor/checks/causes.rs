//! Decides which new episodes have one cause, and so are one incident.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::episodes::{Episode, Tally};
use super::extent::is_low;
use super::findings::{Answer, Finding, Findings};
use super::subject::{SeriesId, Window};
use crate::pg::guard;
use crate::source::ONLY_GROUP;

/// A fault is in the load, not in its groups, if it starts in most of them, or in this many that are a tenth of them.
const MANY_GROUPS: usize = 10;
const MANY_ONE_IN: usize = 10;
/// A change of volume moves other metrics too, so it leads unless one of those has moved this many times further.
const VOLUME_WEIGHT: f64 = 2.0;
/// How many other metrics an incident's detail names.
const LISTED: usize = 8;

pub struct NewFinding<'a> {
    pub series: &'a SeriesId,
    pub episode: Episode,
}

impl NewFinding<'_> {
    fn is_volume(&self) -> bool {
        self.series.metric == "count"
    }

    fn is_low(&self) -> bool {
        is_low(&self.episode.first)
    }

    /// The finding of a cause with the most weight describes it.
    fn weight(&self) -> f64 {
        let size = self.episode.first.verdict.score.map_or(f64::MAX, |score| score.abs().min(f64::MAX));
        match self.series.metric.as_str() {
            "count" => VOLUME_WEIGHT * size,
            "freshness" => 0.0,
            _ => size,
        }
    }

    /// Settles a tie, as between values that are new or missing, in favour of the one with the most rows.
    fn distance(&self) -> f64 {
        let point = self.episode.first;
        point.value.zip(point.verdict.expectation).map_or(0.0, |(value, band)| (value - band.expected).abs())
    }

    fn kind(&self) -> &str {
        match self.series.metric.as_str() {
            "min" | "max" => "median",
            "missing_value" => "new_value",
            metric => metric,
        }
    }
}

pub enum Cause<'a> {
    /// The id of its incident.
    Known(i64, NewFinding<'a>),
    /// The first finding is the lead.
    New { findings: Vec<NewFinding<'a>>, covers_many_groups: bool },
}

/// A finding that later ones may share a cause with.
struct Precedent<'a> {
    series: &'a SeriesId,
    finding: &'a Finding,
}

/// `recorded` has the changes of this run. The result is in order of time.
pub fn find<'a>(new: Vec<NewFinding<'a>>, recorded: &Findings, tally: &Tally, window: &Window) -> Vec<Cause<'a>> {
    let mut precedents = HashMap::<_, Vec<_>>::new();
    let mut seen = HashSet::new();
    for (series, findings) in &recorded.0 {
        let Some(finding) = findings.last().filter(|finding| !finding.is_retracted && !finding.is_accepted()) else {
            continue;
        };
        let scope = if finding.covers_many_groups { ONLY_GROUP } else { &series.group_key };
        let is_current = finding.is_ongoing || finding.last >= window.rejudge_from;
        if is_current && seen.insert((finding.incident, &series.metric, &series.column, finding.start, finding.last)) {
            precedents.entry(scope).or_default().push(Precedent { series, finding });
        }
    }

    let mut causes = Vec::new();
    let mut by_start = BTreeMap::<_, Vec<_>>::new();
    for new in new {
        guard::allow_cancel();
        let candidates = [new.series.group_key.as_str(), ONLY_GROUP].into_iter().filter_map(|key| precedents.get(key));
        let known = candidates.flatten().filter(|known| known.explains(&new, window));
        match known.map(|known| known.finding.incident).min() {
            Some(incident) => causes.push(Cause::Known(incident, new)),
            None => by_start.entry(new.episode.first.time).or_default().push(new),
        }
    }
    for (start, together) in by_start {
        guard::allow_cancel();
        causes.extend(split(together, tally, tally.has_rows.get(&start) == Some(&false)));
    }
    causes
}

impl Precedent<'_> {
    fn explains(&self, new: &NewFinding, window: &Window) -> bool {
        let Self { series, finding } = self;
        let start = new.episode.first.time;
        if *series == new.series || !(finding.start..=finding.last).contains(&start) {
            return false;
        }
        // A small group or a quiet metric takes a few buckets longer to show a fault.
        let is_soon = start - finding.start <= window.new_from - window.rejudge_from;
        let is_same_measure = (&series.metric, &series.column) == (&new.series.metric, &new.series.column);
        let is_open = finding.answer == Answer::None;
        let point = &new.episode.first;
        if is_same_measure && finding.covers_many_groups {
            let is_answered_too = is_soon && finding.shown.is_some_and(|shown| !shown.is_new_once_answered(point));
            return finding.is_low == new.is_low() && (is_open || is_answered_too);
        }
        let is_empty = point.rows == 0;
        match (series.metric.as_str(), new.series.metric.as_str()) {
            ("count", "freshness") => is_open || is_empty,
            // The rows stopped within an earlier bucket.
            ("freshness", "count") => is_open && is_empty,
            // An answer covers what was wrong with the column then, and no other metric of it.
            _ => {
                let is_same_column = series.column.is_some() && series.column == new.series.column;
                is_open && is_same_column && !is_same_measure && (is_soon || new.episode.is_turn)
            }
        }
    }
}

/// Splits the findings that start together by their causes.
fn split<'a>(mut findings: Vec<NewFinding<'a>>, tally: &Tally, is_empty_bucket: bool) -> Vec<Cause<'a>> {
    findings.sort_by(|a, b| b.weight().total_cmp(&a.weight()).then(b.distance().total_cmp(&a.distance())));
    let mut groups = HashMap::<_, HashSet<_>>::new();
    for new in &findings {
        groups.entry((&new.series.metric, &new.series.column, new.is_low())).or_default().insert(&new.series.group_key);
    }
    let is_widespread = |new: &NewFinding| {
        let SeriesId { metric, column, .. } = new.series;
        let flagged = groups[&(metric, column, new.is_low())].len();
        let judged = tally.judged_groups.get(&(metric.clone(), column.clone())).copied().unwrap_or(flagged);
        let are_many = flagged >= MANY_GROUPS && flagged * MANY_ONE_IN >= judged;
        flagged > 1 && (is_empty_bucket || 2 * flagged > judged || are_many)
    };
    let is_whole_load = findings.iter().any(|new| new.is_volume() && is_widespread(new));
    // `None` is many groups.
    let scopes: Vec<_> =
        findings.iter().map(|new| (!is_whole_load && !is_widespread(new)).then_some(&new.series.group_key)).collect();
    let with_volume: HashSet<_> =
        findings.iter().zip(&scopes).filter(|(new, _)| new.is_volume()).map(|(_, scope)| *scope).collect();

    // Within a scope, a change of volume explains everything. Failing that, a column's findings go with its strongest,
    // and that with those of its kind in other columns, as when a failed join leaves several NULL.
    let mut kinds = HashMap::new();
    let mut places = HashMap::new();
    let mut causes: Vec<(bool, Vec<NewFinding>)> = Vec::new();
    for (new, scope) in findings.into_iter().zip(scopes) {
        let own_kind = if with_volume.contains(&scope) { "count" } else { new.kind() };
        let kind = kinds.entry((scope, &new.series.column)).or_insert_with(|| own_kind.to_owned());
        let place = *places.entry((scope, kind.clone())).or_insert(causes.len());
        if place == causes.len() {
            causes.push((scope.is_none(), Vec::new()));
        }
        causes[place].1.push(new);
    }
    causes.sort_by_key(|(_, findings)| &findings[0].series.group_key);
    causes.into_iter().map(|(covers_many_groups, findings)| Cause::New { findings, covers_many_groups }).collect()
}

/// What an incident covers beside its lead.
pub fn detail(findings: &[NewFinding]) -> Option<String> {
    let lead = findings[0].series;
    let groups: HashSet<_> = findings.iter().map(|new| &new.series.group_key).collect();
    let label = |SeriesId { metric, column, category, .. }: &SeriesId| {
        let column = column.as_ref().map(|column| format!(" of {column}")).unwrap_or_default();
        let category = category.as_ref().map(|category| format!(" ({category})")).unwrap_or_default();
        format!("{metric}{column}{category}")
    };
    let mut seen = HashSet::from([label(lead)]);
    let others: Vec<_> =
        findings.iter().map(|new| label(new.series)).filter(|label| seen.insert(label.clone())).collect();

    let mut parts = Vec::new();
    if groups.len() > 1 {
        parts.push(format!("in {} groups, the worst being {}", groups.len(), lead.group_key));
    }
    if !others.is_empty() {
        let more = if others.len() > LISTED { format!(" and {} more", others.len() - LISTED) } else { String::new() };
        parts.push(format!("also {}{more}", others[..others.len().min(LISTED)].join(", ")));
    }
    (!parts.is_empty()).then(|| parts.join("; "))
}
