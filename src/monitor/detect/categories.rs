//! The values of a column that has few: new ones, regular ones that vanish, and a flood of them.

use std::collections::BTreeMap;

use super::departure::Departure;
use super::{Expectation, Feedback, Settings, Status, Verdict};

/// A bucket's values are counted only if it has no more than this.
pub const MOST_VALUES: usize = 50;
/// A column that has had more than this over its history does not have few.
pub const MOST_VALUES_EVER: usize = 4 * MOST_VALUES;
/// Nor does one with too many in more than one bucket in this many.
const FLOODED_ONE_IN: usize = 10;

/// Two values are of a size if the share of one is at most this many times the other's.
const SIZE_RATIO: f64 = 4.0;
/// Values of a size come, or come and go, as a matter of course once this many have.
const PRECEDENTS: usize = 2;
/// A new value with no more rows than this is just one more of a column's rare ones, if it has any.
const STRAY_ROWS: u64 = 3;

/// The surprise, as minus the logarithm of a chance, at which a value is missing. It is about one in a million.
const MISSING_SURPRISE: f64 = 14.0;
/// Absences come in runs, so one must also be this many times as long as the longest before.
const LONGEST_ABSENCE_RATIO: usize = 2;
/// A slot's rate of absence starts from that of all slots, as if it had seen this many buckets.
const PRIOR_BUCKETS: f64 = 2.0;

const NEW: &str = "the column has not had this value before";
const MISSING: &str = "a regular value has no rows";
const FLOOD: &str = "the column has far more distinct values than before";
const TOO_MANY: Verdict = Verdict::unjudged(Status::NoData, "too many distinct values to follow");

/// A bucket's rows by value.
pub struct Tally<'a> {
    /// Its place in the season.
    pub slot: usize,
    /// Its rows that are not NULL.
    pub sample: u64,
    /// Empty if there are none, or too many values.
    pub counts: &'a [(String, u64)],
}

impl Tally<'_> {
    fn is_known(&self) -> bool {
        !self.counts.is_empty()
    }

    fn is_flooded(&self) -> bool {
        self.sample > 0 && self.counts.is_empty()
    }

    fn rows_of(&self, value: &str) -> u64 {
        self.counts.iter().find(|(other, _)| other == value).map_or(0, |&(_, rows)| rows)
    }

    fn share(&self, rows: u64) -> f64 {
        rows as f64 / self.sample.max(1) as f64
    }
}

/// A value over the whole history. Buckets go by their indexes.
struct Career {
    first: usize,
    last: usize,
    /// How many earlier buckets had their values counted, and how many had too many.
    known_before: usize,
    flooded_before: usize,
    buckets: usize,
    first_share: f64,
    greatest_share: f64,
}

/// A column's history. Each method that judges gives the verdicts of one series, in order.
pub struct Categories<'a> {
    settings: Settings,
    tallies: &'a [Tally<'a>],
    careers: BTreeMap<&'a str, Career>,
    /// The bucket from which the column has had too many values to follow.
    end: usize,
    /// Whether nearly every bucket has one value, as with the name of a batch.
    is_label: bool,
}

/// Receives the verdicts of one series.
pub trait CategoryListener {
    fn feedback(&self, index: usize) -> Feedback;
    fn verdict(&mut self, index: usize, value: Option<f64>, verdict: Verdict);
}

impl<'a> Categories<'a> {
    pub fn new(settings: Settings, tallies: &'a [Tally<'a>]) -> Self {
        let mut careers = BTreeMap::new();
        let mut known = 0;
        let mut flooded = 0;
        let mut mixed = 0;
        let mut end = tallies.len();
        for (index, tally) in tallies.iter().enumerate() {
            if careers.len() > MOST_VALUES_EVER {
                end = index;
                break;
            }
            for (value, rows) in tally.counts {
                let share = tally.share(*rows);
                let career = careers.entry(value.as_str()).or_insert(Career {
                    first: index,
                    last: index,
                    known_before: known,
                    flooded_before: flooded,
                    buckets: 0,
                    first_share: share,
                    greatest_share: share,
                });
                career.last = index;
                career.buckets += 1;
                career.greatest_share = career.greatest_share.max(share);
            }
            known += usize::from(tally.is_known());
            flooded += usize::from(tally.is_flooded());
            mixed += usize::from(tally.counts.len() > 1);
        }
        Self { settings, tallies, careers, end, is_label: mixed * FLOODED_ONE_IN <= known }
    }

    /// Those that can be new or go missing.
    pub fn values(&self) -> impl Iterator<Item = &'a str> {
        self.careers.keys().copied().filter(|_| self.end == self.tallies.len())
    }

    /// Judges the number of values in each bucket, which is at fault only when they can no longer be counted.
    pub fn judge_variety(&self, listener: &mut impl CategoryListener) {
        let mut departure = Departure::new(&self.settings);
        let mut known = 0;
        let mut most = 0;
        for (index, tally) in self.tallies.iter().enumerate() {
            let is_warm = known >= self.settings.min_rows;
            let verdict = if tally.is_flooded() {
                if !is_warm || departure.settles(listener.feedback(index)) {
                    most = MOST_VALUES;
                }
                if most <= MOST_VALUES / 2 { flagged(None, f64::INFINITY, FLOOD) } else { TOO_MANY }
            } else if index >= self.end {
                TOO_MANY
            } else if !tally.is_known() {
                Verdict::NO_DATA
            } else {
                departure.end();
                known += 1;
                most = most.max(tally.counts.len());
                if is_warm { ORDINARY } else { Verdict::WARMING_UP }
            };
            listener.verdict(index, tally.is_known().then_some(tally.counts.len() as f64), verdict);
        }
    }

    /// A new value is flagged from its first bucket until one is without it. The points are its rows.
    pub fn judge_arrival(&self, value: &str, listener: &mut impl CategoryListener) {
        let career = &self.careers[value];
        let mut is_new = self.is_surprising_arrival(value, career);
        let mut departure = Departure::new(&self.settings);
        for (index, tally) in self.tallies.iter().enumerate().skip(career.first).filter(|(_, tally)| tally.is_known()) {
            let rows = tally.rows_of(value);
            is_new = is_new && rows > 0 && !departure.settles(listener.feedback(index));
            let none = Expectation { expected: 0.0, low: 0.0, high: 0.0 };
            let verdict = if is_new { flagged(Some(none), f64::INFINITY, NEW) } else { ORDINARY };
            listener.verdict(index, Some(rows as f64), verdict);
        }
    }

    /// A regular value is flagged from when its absence is too unlikely until it is back. The points are its rows.
    pub fn judge_absence(&self, value: &str, listener: &mut impl CategoryListener) {
        let career = &self.careers[value];
        let mut attendance = Attendance::new(self.settings.season.slots);
        let mut departure = Departure::new(&self.settings);
        let mut absences = Vec::new();
        let mut surprise = 0.0;
        let mut is_missing = false;
        let mut last_seen = career.first;
        for (index, tally) in self.tallies.iter().enumerate().skip(career.first).filter(|(_, tally)| tally.is_known()) {
            let rows = tally.rows_of(value);
            if rows > 0 {
                attendance.learn(tally, rows, if is_missing { &[] } else { &absences });
                departure.end();
                absences.clear();
                surprise = 0.0;
                is_missing = false;
                last_seen = index;
            } else {
                absences.push(tally.slot);
                surprise += attendance.surprise(tally);
                is_missing = is_missing
                    || (surprise > MISSING_SURPRISE
                        && last_seen + 1 >= self.settings.min_rows
                        && attendance.is_regular(&self.settings)
                        && attendance.is_unusually_long(&absences)
                        && !self.has_turnover(attendance.share(), last_seen));
                if is_missing && departure.settles(listener.feedback(index)) {
                    attendance = Attendance::new(self.settings.season.slots);
                    is_missing = false;
                }
            }
            let verdict = if is_missing {
                flagged(Some(attendance.expectation(tally)), f64::NEG_INFINITY, MISSING)
            } else {
                ORDINARY
            };
            listener.verdict(index, Some(rows as f64), verdict);
        }
    }

    fn is_surprising_arrival(&self, value: &str, career: &Career) -> bool {
        if career.known_before < self.settings.min_rows || career.flooded_before * FLOODED_ONE_IN > career.known_before
        {
            return false;
        }
        let earlier = || self.careers.values().filter(|other| other.first < career.first);
        let is_rare = |other: &Career| 2 * other.buckets < self.tallies.len() - other.first && other.is_slight(career);
        if self.tallies[career.first].rows_of(value) <= STRAY_ROWS && earlier().any(is_rare) {
            return false;
        }
        let is_precedent =
            |other: &&Career| self.came_late(other) && other.first_share * SIZE_RATIO >= career.first_share;
        earlier().filter(is_precedent).count() < self.precedents_needed()
    }

    /// Whether values with about this share had been coming and going before a bucket.
    fn has_turnover(&self, share: f64, index: usize) -> bool {
        let peers = || self.careers.values().filter(|other| other.greatest_share * SIZE_RATIO >= share);
        let arrivals = peers().filter(|other| self.came_late(other) && other.first <= index).count();
        let departures = peers().filter(|other| other.last + self.settings.season.slots < index).count();
        arrivals.min(departures) >= self.precedents_needed()
    }

    /// It takes a season to meet the values that were there from the start.
    fn came_late(&self, career: &Career) -> bool {
        career.known_before >= if self.is_label { 1 } else { self.settings.season.slots }
    }

    fn precedents_needed(&self) -> usize {
        if self.is_label { 1 } else { PRECEDENTS }
    }
}

impl Career {
    fn is_slight(&self, beside: &Self) -> bool {
        self.first_share <= SIZE_RATIO * STRAY_ROWS as f64 * beside.first_share
    }
}

const ORDINARY: Verdict =
    Verdict { status: Status::Ok, expectation: None, score: None, reason: None, is_inconclusive: false };

/// There is no spread to measure such a fault in, so its score is infinite.
fn flagged(expectation: Option<Expectation>, score: f64, reason: &'static str) -> Verdict {
    Verdict { status: Status::Outlier, expectation, score: Some(score), reason: Some(reason), is_inconclusive: false }
}

/// A value's record in some buckets.
#[derive(Clone, Copy, Default)]
struct Presence {
    present: f64,
    absent: f64,
    /// Totals over the buckets in which it was present.
    rows: f64,
    sample: f64,
}

/// How regularly a value has had rows.
struct Attendance {
    slots: Vec<Presence>,
    /// Over the slots in which it has ever been present, so that days off do not make it irregular.
    overall: Presence,
    least_share: f64,
    greatest_share: f64,
    longest_absence: usize,
}

impl Attendance {
    fn new(slots: usize) -> Self {
        Self {
            slots: vec![Presence::default(); slots],
            overall: Presence::default(),
            least_share: 1.0,
            greatest_share: 0.0,
            longest_absence: 0,
        }
    }

    /// Takes in a bucket with the value, and the slots of those without it that came just before.
    fn learn(&mut self, tally: &Tally, rows: u64, absences: &[usize]) {
        let unexcused = self.unexcused(absences);
        self.longest_absence = self.longest_absence.max(unexcused);
        self.overall.absent += unexcused as f64;
        for &slot in absences {
            self.slots[slot].absent += 1.0;
        }
        let slot = &mut self.slots[tally.slot];
        if slot.present == 0.0 {
            self.overall.absent += slot.absent;
        }
        for presence in [slot, &mut self.overall] {
            presence.present += 1.0;
            presence.rows += rows as f64;
            presence.sample += tally.sample as f64;
        }
        self.least_share = self.least_share.min(tally.share(rows));
        self.greatest_share = self.greatest_share.max(tally.share(rows));
    }

    fn unexcused(&self, absences: &[usize]) -> usize {
        absences.iter().filter(|&&slot| self.slots[slot].present > 0.0).count()
    }

    fn is_regular(&self, settings: &Settings) -> bool {
        2.0 * self.overall.present >= settings.min_rows as f64 && self.overall.present > self.overall.absent
    }

    fn is_unusually_long(&self, absences: &[usize]) -> bool {
        self.unexcused(absences) > LONGEST_ABSENCE_RATIO * self.longest_absence
    }

    fn share(&self) -> f64 {
        self.overall.rows / self.overall.sample
    }

    /// Minus the logarithm of the chance that a bucket is without the value.
    fn surprise(&self, tally: &Tally) -> f64 {
        let slot = self.slots[tally.slot];
        if slot.present == 0.0 {
            return 0.0;
        }
        // Half an absence is Jeffreys' prior.
        let overall_rate = (self.overall.absent + 0.5) / (self.overall.absent + self.overall.present + 1.0);
        let rate = (slot.absent + PRIOR_BUCKETS * overall_rate) / (slot.absent + slot.present + PRIOR_BUCKETS);
        let fullness = (tally.sample as f64 * slot.present / slot.sample).min(1.0);
        let by_record = -rate.max(if slot.absent == 0.0 { overall_rate / 2.0 } else { 0.0 }).ln() * fullness;
        if self.overall.absent > 0.0 {
            return by_record;
        }
        // A Poisson count is 0 with a surprise of its mean. Shares vary, so this one leans to the least.
        let by_size = tally.sample as f64 * (self.least_share * slot.rows / slot.sample).sqrt();
        by_record.max(by_size)
    }

    fn expectation(&self, tally: &Tally) -> Expectation {
        let sample = tally.sample as f64;
        Expectation {
            expected: self.share() * sample,
            low: self.least_share * sample,
            high: self.greatest_share * sample,
        }
    }
}
