//! Turns the verdicts of a run into episodes: runs of flagged points in one series.

use std::collections::HashMap;

use super::extent::Extent;
use super::findings::{Answer, Finding, Findings};
use super::heap::Allowance;
use super::subject::{SeriesId, Verdicts, Window};
use crate::monitor::detect::{Feedback, Incidents, Status, Verdict};
use crate::monitor::walk::{JudgedPoint, Listener};
use crate::pg::error::{Code, Report};
use crate::pg::time::DAY;

/// A run holds its episodes on Rust's own heap, which must stay small.
const MAX_EPISODES: usize = 100_000;
/// A fault lasts while the metric keeps this share of its departure, even inside the band.
const LASTING_SHARE: f64 = 0.5;
/// A group with nothing to measure for this many buckets, and this long, is gone.
const GONE_BUCKETS: u64 = 14;
const GONE_TIME: i64 = 7 * DAY;

#[derive(Clone, Copy)]
pub struct Episode {
    pub first: JudgedPoint,
    pub last: i64,
    pub is_ongoing: bool,
    /// It is another fault that follows straight on the episode before.
    pub is_turn: bool,
}

/// The end of a series whose fault goes on and whose group has stopped having rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Silence {
    /// The start of its last bucket with rows, and of the buckets before and after that.
    pub last_filled: i64,
    pub before: i64,
    pub after: i64,
}

pub struct SeriesEpisodes {
    pub series: SeriesId,
    pub episodes: Vec<Episode>,
    pub silence: Option<Silence>,
}

/// What a run has judged.
#[derive(Default)]
pub struct Tally {
    pub new_points: i64,
    pub series: i64,
    pub warming_up: i64,
    /// The series with a verdict on a point that is new or judged again.
    pub judged: i64,
    /// The same for each metric and column.
    pub judged_groups: HashMap<(String, Option<String>), usize>,
    /// Whether a bucket that is new or judged again has rows in any series.
    pub has_rows: HashMap<i64, bool>,
}

/// The series being judged.
struct Current<'a> {
    found: SeriesEpisodes,
    recorded: &'a [Finding],
    merge_gap: u64,
    numbering: Incidents,
    number: i64,
    /// Of the episodes that share `number`, so that a series which swings both ways does not start one at each swing.
    extent: Extent,
    /// Of the last episode, as far as it had gone when it was answered.
    answered_extent: Extent,
    /// The departure of the last point that the detector flagged.
    departure: Option<f64>,
    normal_since_flag: u64,
    unmeasured: u64,
    last_measured: i64,
    previous: Option<JudgedPoint>,
    before_previous: i64,
    is_judged: bool,
    is_warming_up: bool,
}

pub struct Episodes<'a> {
    window: Window,
    has_buckets: bool,
    findings: &'a Findings,
    current: Option<Current<'a>>,
    count: usize,
    allowance: Allowance,
    found: Vec<SeriesEpisodes>,
    tally: Tally,
}

impl<'a> Episodes<'a> {
    pub fn new(window: Window, has_buckets: bool, findings: &'a Findings) -> Self {
        let allowance = Allowance::for_keys("the keys of the series that the check flagged");
        Self {
            window,
            has_buckets,
            findings,
            current: None,
            count: 0,
            allowance,
            found: Vec::new(),
            tally: Tally::default(),
        }
    }

    /// The series that have episodes which are not yet settled.
    pub fn finish(mut self) -> (Vec<SeriesEpisodes>, Tally) {
        self.finish_series();
        (self.found, self.tally)
    }

    fn finish_series(&mut self) {
        let Some(mut current) = self.current.take() else { return };
        let series = &current.found.series;
        if series.category.is_none() {
            self.tally.series += 1;
            self.tally.warming_up += i64::from(current.is_warming_up);
            self.tally.judged += i64::from(current.is_judged);
        }
        let measure = (series.metric.clone(), series.column.clone());
        *self.tally.judged_groups.entry(measure).or_default() += usize::from(current.is_judged);

        let is_gone = current.unmeasured > GONE_BUCKETS && self.window.until - current.last_measured > GONE_TIME;
        if let Some(last) = current.found.episodes.last_mut() {
            // A raw value is flagged only while it sets records, so one quiet point proves little.
            let allowed = if self.has_buckets { 0 } else { current.merge_gap };
            last.is_ongoing = current.normal_since_flag <= allowed && !is_gone;
        }
        let unsettled_from = self.unsettled_from(current.recorded);
        current.found.episodes.retain(|episode| episode.is_ongoing || episode.last >= unsettled_from);
        if !current.found.episodes.is_empty() {
            self.count += current.found.episodes.len();
            check_count(self.count);
            self.allowance.take_series(&current.found.series);
            self.found.push(current.found);
        }
    }

    fn unsettled_from(&self, recorded: &[Finding]) -> i64 {
        let ongoing = recorded.last().filter(|finding| finding.is_ongoing);
        ongoing.map_or(i64::MAX, |finding| finding.start).min(self.window.rejudge_from)
    }
}

impl Verdicts for Episodes<'_> {
    fn start_series(&mut self, series: SeriesId, merge_gap: u64) {
        self.finish_series();
        self.current = Some(Current {
            recorded: self.findings.of(&series),
            extent: Extent::new(&series.metric),
            answered_extent: Extent::new(&series.metric),
            found: SeriesEpisodes { series, episodes: Vec::new(), silence: None },
            merge_gap,
            numbering: Incidents::new(merge_gap),
            number: 0,
            departure: None,
            normal_since_flag: 0,
            unmeasured: 0,
            last_measured: self.window.history_from,
            previous: None,
            before_previous: self.window.history_from,
            is_judged: false,
            is_warming_up: false,
        });
    }
}

impl Listener for Episodes<'_> {
    fn point(&mut self, point: JudgedPoint) {
        let Some(current) = &self.current else { return };
        let goes_on = self.has_buckets && current.is_still_off(&point) && self.feedback(point.time) != Feedback::Accept;
        let Some(current) = &mut self.current else { return };
        let status = point.verdict.status;
        self.tally.new_points +=
            i64::from(point.time >= self.window.new_from && current.found.series.category.is_none());
        if point.time >= self.window.rejudge_from {
            current.is_judged |= matches!(status, Status::Ok | Status::Outlier);
            if self.has_buckets {
                *self.tally.has_rows.entry(point.time).or_default() |= point.rows > 0;
            }
        }
        current.follow_rows(point);
        if status == Status::Outlier {
            current.departure = departure(&point);
        }

        let verdict = if goes_on { Verdict { status: Status::Outlier, ..point.verdict } } else { point.verdict };
        let Some(number) = current.numbering.next(&verdict) else {
            current.normal_since_flag += u64::from(status == Status::Ok && !verdict.is_inconclusive);
            return;
        };
        current.add_flag(point, number, self.has_buckets);
    }

    /// The points of a finding stay out of the baseline once they are final. Accepting one that had already ended says
    /// nothing about the level since.
    fn feedback(&self, time: i64) -> Feedback {
        let recorded = self.current.as_ref().map_or(&[][..], |current| current.recorded);
        let finding = recorded[..recorded.partition_point(|finding| finding.start <= time)].last();
        match finding.filter(|finding| self.has_buckets && time <= finding.last) {
            Some(finding) if finding.is_accepted() && finding.is_ongoing => Feedback::Accept,
            Some(finding) if !finding.is_retracted && time < self.window.rejudge_from => Feedback::Ignore,
            _ => Feedback::None,
        }
    }
}

impl Current<'_> {
    /// Takes in a point that is flagged or still off. Those that are near each other share a `number`.
    fn add_flag(&mut self, point: JudgedPoint, number: i64, has_buckets: bool) {
        let near = self.found.episodes.last().filter(|_| number == self.number);
        let is_near = near.is_some();
        let is_turn = near.is_some_and(|episode| self.is_another_fault(episode, &point, has_buckets));
        let none = Extent::new(&self.found.series.metric);
        if !is_near {
            self.extent = none;
        }
        self.extent.add(&point);
        match self.found.episodes.last_mut() {
            Some(episode) if is_near && !is_turn => {
                episode.last = point.time;
                let answered_at = standing(self.recorded, point.time).next().and_then(|finding| finding.answered_at);
                if answered_at.is_none_or(|time| point.time <= time) {
                    self.answered_extent.add(&point);
                }
            }
            _ => {
                self.found.episodes.push(Episode { first: point, last: point.time, is_ongoing: false, is_turn });
                self.answered_extent = none;
                self.answered_extent.add(&point);
            }
        }
        self.number = number;
        self.normal_since_flag = 0;
        check_count(self.found.episodes.len());
    }

    fn is_another_fault(&self, episode: &Episode, point: &JudgedPoint, has_buckets: bool) -> bool {
        let mut findings = standing(self.recorded, point.time).take_while(|finding| finding.last >= episode.first.time);
        let latest = findings.next();
        // What an earlier run has told apart stays apart, whatever has been answered since.
        if latest.is_some_and(|finding| finding.start > episode.last) && findings.next().is_some() {
            return true;
        }
        if !point.verdict.is_flagged() {
            return false;
        }
        if latest.is_some_and(|finding| finding.answer != Answer::None && point.time > finding.last) {
            let is_relapse = has_buckets && self.normal_since_flag > 0;
            return is_relapse || self.answered_extent.is_new_once_answered(point);
        }
        // Raw values are flagged as they set records, on either side, so each one would be another fault.
        has_buckets && self.extent.is_new_while_open(point)
    }

    /// Whether a point that passes is still more like the fault before it than like what was expected.
    fn is_still_off(&self, point: &JudgedPoint) -> bool {
        let is_unusual = point.value == Some(0.0) || point.verdict.score.is_some_and(|score| score.abs() > 1.0);
        self.normal_since_flag == 0
            && point.verdict.status == Status::Ok
            && is_unusual
            && self.departure.zip(departure(point)).is_some_and(|(fault, now)| now / fault >= LASTING_SHARE)
    }

    fn follow_rows(&mut self, point: JudgedPoint) {
        if point.verdict.status == Status::NoData {
            self.unmeasured += 1;
        } else {
            self.unmeasured = 0;
            self.last_measured = point.time;
            self.is_warming_up = point.verdict.status == Status::WarmingUp;
        }
        if let Some(previous) = self.previous.replace(point) {
            if point.rows > 0 {
                self.found.silence = None;
            } else if previous.rows > 0 {
                self.found.silence =
                    Some(Silence { last_filled: previous.time, before: self.before_previous, after: point.time });
            }
            self.before_previous = previous.time;
        }
    }
}

/// The findings that have started by `time` and are not retracted, latest first.
fn standing(recorded: &[Finding], time: i64) -> impl Iterator<Item = &Finding> {
    let started = &recorded[..recorded.partition_point(|finding| finding.start <= time)];
    started.iter().rev().filter(|finding| !finding.is_retracted)
}

/// As a share of what was expected, so that it is the same on a quiet day as on a busy one.
fn departure(point: &JudgedPoint) -> Option<f64> {
    let expected = point.verdict.expectation?.expected;
    Some((point.value? - expected) / expected.abs()).filter(|share| share.is_finite() && *share != 0.0)
}

fn check_count(episodes: usize) {
    if episodes > MAX_EPISODES {
        Report::new(
            Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
            format!("the check found over {MAX_EPISODES} incidents in one run"),
        )
        .hint("Use fewer groups or a higher threshold.")
        .raise();
    }
}
