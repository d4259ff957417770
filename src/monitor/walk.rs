//! Reads a series from its source and judges it, group by group and point by point.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use pgrx::pg_sys::{self, Datum};

use super::calendar::{Calendar, Clock, Width};
use super::detect::{Bucket, BucketDetector, Incidents, Lesson, PointDetector, Quantity, Verdict};
use super::watch::Watch;
use crate::pg::error::{Code, Report};
use crate::pg::memory::{Memory, OwnedMemory, Scratch};
use crate::pg::query::{Parameters, Row};
use crate::pg::tape::{Readers, Tape, TapeReader};
use crate::pg::{guard, progress, settings, text};
use crate::source::Source;
use crate::stats::Value;

/// The most points that filling empty buckets may come to, over all groups.
const MAX_POINTS: i64 = 20_000_000;

#[derive(Clone, Copy)]
pub struct Point {
    pub time: i64,
    pub value: Option<f64>,
    pub rows: u64,
    pub verdict: Verdict,
}

/// Receives every point that is read, including those before the start that was asked for.
pub trait Listener {
    /// `key` holds the contents of a `jsonb` value.
    fn start_group(&mut self, key: &[u8], incidents: Incidents);
    fn point(&mut self, point: Point);

    fn lesson(&self, _time: i64) -> Lesson {
        Lesson::None
    }
}

pub struct Walk<'a> {
    pub source: &'a Source,
    pub watch: &'a Watch,
    /// The first instant whose verdict matters.
    pub since: Option<i64>,
    pub until: i64,
}

/// A bucket with rows. On the tape, a group's first one is followed by its key.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Filled {
    number: i64,
    value: Value,
    rows: u64,
    key_bytes: u64,
}

impl Watch {
    /// How many buckets of history a verdict needs. The margin is for those that were flagged or empty.
    pub fn history_buckets(&self) -> i64 {
        (BucketDetector::<Memory>::reach(&self.settings) * 5 / 4) as i64
    }
}

impl Walk<'_> {
    pub fn run(&self, parent: Memory, listener: &mut impl Listener) {
        let memory = OwnedMemory::new(parent, c"zscore series");
        match self.watch.subject.metric.quantity() {
            Some(quantity) => self.judge_buckets(memory.get(), quantity, listener),
            None => self.judge_rows(memory.get(), listener),
        }
    }

    fn judge_rows(&self, memory: Memory, listener: &mut impl Listener) {
        let (Watch { subject, settings, merge_gap, .. }, mut parameters) = (self.watch, Parameters::default());
        let (mut calendar, column) = (subject.calendar, subject.value.as_ref().expect("a value column"));
        let filter = self.between(self.since.and_then(|since| self.rows_start(since)), self.until, &mut parameters);
        // The value settles ties, so that the result does not depend on the plan.
        let fields = format!("s.{}, s.{}", subject.time.quoted(), column.quoted());
        let from = format!("{} s WHERE {filter}", self.source.quoted);
        let sql = subject.grouping.in_order(&fields, &from, Some(&fields), |_, key| format!("s.{}", key.quoted()));

        let mut detector = None;
        parameters.for_each(&sql, |row| {
            if let Some(key) = group_key(&row, detector.is_none()) {
                listener.start_group(key, Incidents::new(*merge_gap));
                detector = Some(PointDetector::new(memory, *settings));
            }
            let (Some(detector), Some(time)) = (&mut detector, row.datum(1)) else { return };
            let (time, local) = match calendar.clock.read(time) {
                i64::MIN => (i64::MIN, 0),
                time if calendar.clock == Clock::Instant => (time, time + calendar.zone.offset_at(time)),
                local => (calendar.zone.first_instant(local), local),
            };
            let value = column.read(row, 2).rounded();
            listener.point(Point { time, value, rows: 1, verdict: detector.judge(value, self.watch.slot(local)) });
        });
    }

    /// The time from which each group has enough rows before `since`, if the groups are about equally busy.
    fn rows_start(&self, since: i64) -> Option<i64> {
        let (subject, source) = (&self.watch.subject, &self.source.quoted);
        let mut rows = PointDetector::<Memory>::reach(&self.watch.settings) as i64;
        if !subject.grouping.0.is_empty() {
            let mut parameters = Parameters::default();
            let (filter, groups) = (
                self.between(Some(since), self.until, &mut parameters),
                subject.grouping.clause("GROUP BY", |_, key| key.quoted()),
            );
            let sql = format!("SELECT pg_catalog.count(*) FROM (SELECT FROM {source} WHERE {filter} {groups}) s");
            parameters.for_each(&sql, |row| rows = rows.saturating_mul(2 * row.integer(0).unwrap_or_default()));
        }
        let (mut parameters, mut start, mut calendar) = (Parameters::default(), None, subject.calendar);
        let (time, filter) = (subject.time.quoted(), self.between(None, since, &mut parameters));
        parameters.for_each(
            &format!("SELECT {time} FROM {source} WHERE {filter} ORDER BY 1 DESC OFFSET {rows} LIMIT 1"),
            |row| {
                start = row.datum(0).map(|time| calendar.clock.read(time)).filter(|&time| time > i64::MIN);
            },
        );
        start.map(|time| if calendar.clock == Clock::Instant { time } else { calendar.zone.first_instant(time) })
    }

    fn judge_buckets(&self, memory: Memory, quantity: Quantity, listener: &mut impl Listener) {
        let mut calendar = self.watch.subject.calendar;
        let end = calendar.number_at(self.until);
        let (tape, mut reader, scratch) =
            (self.aggregate(memory, &mut calendar, end), TapeReader::new(memory), Scratch::new(memory));
        let mut next = (!reader.is_at_end(&tape)).then(|| reader.read::<Filled>(&tape));

        while let Some(Filled { number: first, key_bytes, .. }) = next {
            let key = &cast_slice(reader.take(&tape, key_bytes.div_ceil(8) as usize))[..key_bytes as usize];
            scratch.run(|| listener.start_group(key, Incidents::new(self.watch.merge_gap)));
            let mut detector = BucketDetector::new(memory, self.watch.settings, quantity);
            for number in first..end {
                guard::allow_cancel();
                progress::count_row();
                let filled =
                    next.filter(|filled| filled.number == number && (number == first || filled.key_bytes == 0));
                if filled.is_some() {
                    next = (!reader.is_at_end(&tape)).then(|| reader.read(&tape));
                }
                let time = calendar.start(number);
                if filled.is_none() && calendar.is_skipped(number, time) {
                    continue;
                }
                let value = filled.and_then(|filled| filled.value.rounded()).or(quantity.is_additive().then_some(0.0));
                let (rows, slot) =
                    (filled.map_or(0, |filled| filled.rows), self.watch.slot(calendar.time_of_day(number, time)));
                let verdict = detector
                    .judge(Bucket { value, rows, slot, slack: calendar.slack(number, time) }, listener.lesson(time));
                scratch.run(|| listener.point(Point { time, value, rows, verdict }));
            }
        }
    }

    /// The buckets before number `end` that have rows, from one aggregate query.
    fn aggregate(&self, memory: Memory, calendar: &mut Calendar, end: i64) -> Tape {
        let (subject, mut parameters) = (&self.watch.subject, Parameters::default());
        let start = self.since.map(|since| {
            let history = self.watch.history_buckets().saturating_mul(calendar.width.length());
            // Only what was asked for can be too far back, not the history that is added to it.
            let earliest = (calendar.earliest(self.until) + calendar.width.length()).min(since);
            let number = calendar.number_at(since.saturating_sub(history).max(earliest));
            calendar.start(number)
        });
        let filter = self.between(start, self.until, &mut parameters);
        let (month, time) = match calendar.width {
            Width::Months(months) => (months as i32, 0),
            Width::Microseconds(length) => (0, length),
        };
        let number = format!(
            "{}.zscore_bucket_number({}::pg_catalog.{}, {}, {}, {})",
            self.source.extension,
            subject.time.quoted(),
            calendar.clock.type_name(),
            parameters.bind(pg_sys::INTERVALOID, Datum::from(memory.keep(pg_sys::Interval { time, day: 0, month }))),
            parameters.text(&calendar.zone.name()),
            parameters.instant(self.until),
        );
        let keys = subject.grouping.0.iter().enumerate();
        let columns = keys.clone().map(|(index, key)| format!("{} AS k{index}, ", key.quoted()));
        let columns: String = columns.chain(subject.value.iter().map(|x| format!("{} AS x, ", x.quoted()))).collect();
        let keys: String = keys.map(|(index, _)| format!("k{index}, ")).collect();
        let from = format!(
            "(SELECT {keys}number, {} AS value, pg_catalog.count(*) AS n
              FROM (SELECT {columns}{number} AS number FROM {} WHERE {filter}) s GROUP BY {keys}number) s",
            subject.metric.aggregate(self.source, subject.value.as_ref()),
            self.source.quoted,
        );
        let sql = subject
            .grouping
            .in_order("s.number, s.value, s.n", &from, Some("s.number"), |index, _| format!("s.k{index}"));

        let (mut tape, mut points) = (Tape::new(memory, settings::work_mem() / 2, Readers::ThisProcess), 0);
        parameters.for_each(&sql, |row| {
            let Some(number) = row.integer(1).filter(|&number| number < end) else { return };
            let key = group_key(&row, tape.len() == 0).unwrap_or_default();
            let (value, rows) =
                (row.float(2).map_or(Value::NULL, Value::from), row.integer(3).unwrap_or_default() as u64);
            tape.push(Filled { number, value, rows, key_bytes: key.len() as u64 });
            if !key.is_empty() {
                let mut words = vec![0; key.len().div_ceil(8)];
                cast_slice_mut(&mut words)[..key.len()].copy_from_slice(key);
                tape.extend(&words);
                points += end - number;
            }
            if points > MAX_POINTS {
                Report::new(
                    Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                    format!("too many buckets: the groups come to over {MAX_POINTS} points"),
                )
                .hint("Set since to leave old or stray times out, or use a wider bucket or fewer groups.")
                .raise();
            }
        });
        tape
    }

    /// A condition on the bare time column, which an index can serve. It leaves out NULL times.
    fn between(&self, from: Option<i64>, to: i64, parameters: &mut Parameters) -> String {
        let (time, mut calendar) = (self.watch.subject.time.quoted(), self.watch.subject.calendar);
        let mut bound = |operator: &str, instant: i64| {
            let value = match calendar.clock {
                Clock::Instant => parameters.instant(instant),
                // A clock that is about to jump forward still shows the earlier time.
                _ => parameters.bind(pg_sys::TIMESTAMPOID, Datum::from(instant + calendar.zone.offset_at(instant - 1))),
            };
            format!("{time} OPERATOR(pg_catalog.{operator}) {value}")
        };
        [from.map(|from| bound(">=", from)), Some(bound("<", to))]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" AND ")
    }
}

/// The key, if this row starts a group. Without `group_by`, the first row starts the one group.
fn group_key<'a>(row: &'a Row, is_first: bool) -> Option<&'a [u8]> {
    row.bytes(0).or(is_first.then_some(&text::EMPTY_JSON_OBJECT))
}
