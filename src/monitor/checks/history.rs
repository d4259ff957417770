//! Brings a check's stored points up to date, and judges them.

use std::collections::{BTreeSet, HashSet};

use super::definitions::Check;
use super::episodes::{Episodes, SeriesEpisodes};
use super::keys::{Keys, Spellings};
use super::points::{NewPoints, PointSpool, PointStore};
use super::subject::{Measurement, Retention, SeriesId, Verdicts, Window, series_of};
use crate::monitor::detect::{Feedback, Status};
use crate::monitor::extract::Extract;
use crate::monitor::walk::{self, JudgedPoint, Listener};
use crate::monitor::watch::Watch;
use crate::pg::memory::{Memory, OwnedMemory};
use crate::source::ONLY_GROUP;

/// How many old buckets a run may read, to see whether groups have been deleted.
const MOST_PROBES: usize = 3;

pub struct History<'a> {
    pub check: &'a Check,
    pub store: PointStore<'a>,
    pub window: Window,
    pub memory: Memory<'a>,
}

impl<'a> History<'a> {
    /// Reads the source from `from` on.
    pub fn measure(&self, from: i64) -> NewPoints<'a> {
        let mut spool = PointSpool::new(self.memory);
        let mut keys = Keys::default();
        let mut first = self.window.until;
        let mut first_rows = 0.0;
        self.check.measure(from..self.window.until, &mut |series, point| {
            keys.add(&series.group_key);
            if point.time < first {
                first = point.time;
                first_rows = 0.0;
            }
            if point.time == first {
                first_rows += point.rows as f64;
            }
            spool.push(series, &point, None);
        });
        // A purge takes the oldest rows, so a bucket that has lost rows and has none before it stays as it was.
        let is_purged = self.store.rows_between(from, first) > first_rows
            && self.check.last_filled(self.window.history_from..from).is_none();
        let is_first_stored = is_purged && self.store.rows_between(first, first) > first_rows;
        let from = if is_purged { first + i64::from(is_first_stored) } else { from };
        NewPoints { spool, spellings: self.spellings(&keys), from }
    }

    /// Judges the stored points and the new ones, and stores those from `from` on with their verdicts.
    pub fn judge(&self, from: i64, new: NewPoints, episodes: &mut Episodes) {
        let [mut spool, mut to_erase, mut to_delete] = [(); 3].map(|()| PointSpool::new(self.memory));
        let mut series_memory = OwnedMemory::new(self.memory, c"zscore stored series");
        self.store.read(self.window.history_from, &new, |series, points| {
            let mut verdicts = KeptVerdicts { episodes, stored: series, from, is_stored: false, points: Vec::new() };
            let retention = self.check.subject.judge(series_memory.get(), series, points, &self.window, &mut verdicts);
            series_memory.reset();
            let with_stored_values = points.iter().find(|point| point.time < from && !point.counts.is_empty());
            match (retention, with_stored_values) {
                (Retention::WithoutValues, Some(point)) => to_erase.push(series, point, None),
                (Retention::Nothing, Some(point)) => to_delete.push(series, point, None),
                _ => {}
            }
            let mut judged = verdicts.points.iter().peekable();
            for point in points.iter_mut().filter(|point| point.time >= from) {
                while let Some(empty) = judged.next_if(|judged| judged.time < point.time) {
                    push_if_flagged(&mut spool, series, empty);
                }
                let verdict = judged.next_if(|judged| judged.time == point.time).map(|own| &own.verdict);
                if retention == Retention::WithoutValues {
                    point.counts.clear();
                }
                if retention != Retention::Nothing || point.counts.is_empty() {
                    spool.push(series, point, verdict);
                }
            }
            judged.for_each(|empty| push_if_flagged(&mut spool, series, empty));
        });
        drop(new);
        self.store.replace(from, spool, &Spellings::new());
        self.store.erase_values(to_erase);
        self.store.delete_values(to_delete);
    }

    /// Judges the rows of the source, and stores the flagged ones.
    pub fn judge_raw_values(&self, watch: &Watch, episodes: &mut Episodes) -> Spellings {
        let from = self.window.rejudge_from;
        let spool = PointSpool::new(self.memory);
        let mut values = RawValues { episodes, series: series_of(watch, ""), from, keys: Keys::default(), spool };
        let extract = Extract { source: &self.check.source, watch, since: Some(from), until: self.window.until };
        self.check.reading(|| {
            walk::run(&extract, self.memory, &mut values, |values, key| {
                values.keys.add(key);
                values.series = series_of(watch, key);
                values.episodes.start_series(values.series.clone(), watch.merge_gap);
            });
        });
        let spellings = self.spellings(&values.keys);
        self.store.replace(from, values.spool, &spellings);
        spellings
    }

    /// Of the groups in `silent`, those whose old rows have left the source while other groups' older ones have not.
    pub fn deleted_groups(&self, silent: &[&SeriesEpisodes]) -> HashSet<String> {
        let silences = silent.iter().filter(|found| found.series.group_key != ONLY_GROUP);
        let silences = silences.filter_map(|found| Some((&found.series.group_key, found.silence?)));
        let silences = silences.filter(|(_, silence)| silence.last_filled < self.window.rejudge_from);
        let buckets: BTreeSet<_> = silences.clone().map(|(_, silence)| silence).collect();
        let mut deleted = HashSet::new();
        for bucket in buckets.into_iter().rev().take(MOST_PROBES) {
            let mut keys = Keys::default();
            let mut has_older_rows = false;
            self.check.measure(bucket.before..bucket.after, &mut |series, point| {
                has_older_rows |= point.time < bucket.last_filled;
                keys.add(&series.group_key);
            });
            let spellings = self.spellings(&keys);
            let present: HashSet<_> = keys.iter().map(|key| spellings.get(key).unwrap_or(key)).collect();
            let missing = silences.clone().filter(|(key, silence)| *silence == bucket && !present.contains(key));
            deleted.extend(missing.filter(|_| has_older_rows).map(|(key, _)| key.clone()));
        }
        deleted
    }

    fn spellings(&self, keys: &Keys) -> Spellings {
        keys.spellings(self.check, &self.store, self.memory)
    }
}

fn push_if_flagged(spool: &mut PointSpool, series: &SeriesId, point: &JudgedPoint) {
    let &JudgedPoint { time, value, rows, sample, verdict } = point;
    if verdict.status == Status::Outlier {
        spool.push(series, &Measurement { time, value, rows, sample, counts: Vec::new() }, Some(&verdict));
    }
}

/// Passes verdicts on, and keeps those that are to be stored.
struct KeptVerdicts<'a, 'e> {
    episodes: &'a mut Episodes<'e>,
    stored: &'a SeriesId,
    from: i64,
    is_stored: bool,
    points: Vec<JudgedPoint>,
}

impl Verdicts for KeptVerdicts<'_, '_> {
    fn start_series(&mut self, series: SeriesId, merge_gap: u64) {
        self.is_stored = series == *self.stored;
        self.episodes.start_series(series, merge_gap);
    }
}

impl Listener for KeptVerdicts<'_, '_> {
    fn point(&mut self, point: JudgedPoint) {
        if self.is_stored && point.time >= self.from && (point.rows > 0 || point.verdict.status == Status::Outlier) {
            self.points.push(point);
        }
        self.episodes.point(point);
    }

    fn feedback(&self, time: i64) -> Feedback {
        self.episodes.feedback(time)
    }
}

struct RawValues<'a, 'e> {
    episodes: &'a mut Episodes<'e>,
    series: SeriesId,
    from: i64,
    keys: Keys,
    spool: PointSpool<'a>,
}

impl Listener for RawValues<'_, '_> {
    fn point(&mut self, point: JudgedPoint) {
        if point.time >= self.from {
            push_if_flagged(&mut self.spool, &self.series, &point);
        }
        self.episodes.point(point);
    }
}
