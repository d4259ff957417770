//! The queries that read a series from its source.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::calendar::Calendar;
use super::watch::Watch;
use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::query::{Parameters, Row};
use crate::pg::settings;
use crate::pg::time::{AnyTime, Clock, Timestamp, Timestamptz};
use crate::source::{ONLY_GROUP, Source};
use crate::spill::tape::{Readers, Tape, TapeReader};
use crate::stats::Value;

/// The most points that filling empty buckets may come to, over all groups.
const MAX_POINTS: i64 = 20_000_000;

/// A stretch of a series, with the history that its verdicts need.
pub struct Extract<'a> {
    pub source: &'a Source,
    pub watch: &'a Watch,
    /// The first instant whose verdict matters.
    pub since: Option<i64>,
    pub until: i64,
}

/// A bucket with rows. On the tape, a group's first one is followed by its key.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Filled {
    number: i64,
    pub value: Value,
    pub rows: u64,
    key_bytes: u64,
}

/// The buckets that have rows, group by group and in order of time.
pub struct FilledBuckets<'m> {
    tape: Tape<'m>,
    reader: TapeReader<'m>,
    next: Option<Filled>,
}

impl FilledBuckets<'_> {
    /// The number of the next group's first bucket, and its key. All of the group before must have been taken.
    pub fn next_group(&mut self) -> Option<(i64, &str)> {
        let first = self.next.as_mut()?;
        let length = std::mem::take(&mut first.key_bytes) as usize;
        let key = &cast_slice(self.reader.take(&self.tape, length.div_ceil(8)))[..length];
        Some((first.number, str::from_utf8(key).expect("the text that was written")))
    }

    /// The current group's bucket of this number, if it has rows.
    pub fn take(&mut self, number: i64) -> Option<Filled> {
        self.next.filter(|filled| filled.number == number && filled.key_bytes == 0).inspect(|_| self.advance())
    }

    fn advance(&mut self) {
        self.next = (!self.reader.is_at_end(&self.tape)).then(|| self.reader.read(&self.tape));
    }
}

impl Extract<'_> {
    /// Visits each row's time and value, group by group and in order of time. A group's first row comes with its key.
    pub fn rows(&self, mut visit: impl FnMut(Option<&str>, i64, Option<f64>)) {
        let (subject, mut parameters) = (&self.watch.subject, Parameters::default());
        let column = subject.value.as_ref().expect("a value column");
        let filter = self.between(self.since.and_then(|since| self.rows_start(since)), self.until, &mut parameters);
        // The value settles ties, so that the result does not depend on the plan.
        let fields = format!("s.{}, s.{}", subject.time.quoted(), column.quoted());
        let from = format!("{} s WHERE {filter}", self.source.quoted);
        let sql = subject.grouping.in_order(&fields, &from, Some(&fields), |_, key| format!("s.{}", key.quoted()));

        let mut is_first = true;
        self.source.read(&sql, &parameters, |row| {
            let AnyTime(time) = row.get(1).expect("the filter leaves out NULL times");
            visit(group_key(row, std::mem::take(&mut is_first)).as_deref(), time, row.value(2).rounded());
        });
    }

    /// The time from which each group has enough rows before `since`, if the groups are about equally busy.
    fn rows_start(&self, since: i64) -> Option<i64> {
        let (subject, source) = (&self.watch.subject, &self.source.quoted);
        let mut rows = self.watch.settings.point_reach() as i64;
        if !subject.grouping.0.is_empty() {
            let mut parameters = Parameters::default();
            let (filter, groups) = (
                self.between(Some(since), self.until, &mut parameters),
                subject.grouping.clause("GROUP BY", |_, key| key.quoted()),
            );
            let sql = format!("SELECT pg_catalog.count(*) FROM (SELECT FROM {source} WHERE {filter} {groups}) s");
            self.source.read(&sql, &parameters, |row| rows = rows.saturating_mul(2 * row.or_default::<i64>(0)));
        }
        let (mut parameters, mut start, mut calendar) = (Parameters::default(), None, subject.calendar);
        let (time, filter) = (subject.time.quoted(), self.between(None, since, &mut parameters));
        self.source.read(
            &format!("SELECT {time} FROM {source} WHERE {filter} ORDER BY 1 DESC OFFSET {rows} LIMIT 1"),
            &parameters,
            |row| {
                start = row.get(0).map(|AnyTime(time)| time).filter(|&time| time > i64::MIN);
            },
        );
        start.map(|time| if calendar.clock == Clock::Instant { time } else { calendar.zone.instant_of(time) })
    }

    /// The buckets before number `end` that have rows, from one aggregate query.
    pub fn buckets<'m>(&self, memory: Memory<'m>, calendar: &mut Calendar, end: i64) -> FilledBuckets<'m> {
        let mut parameters = Parameters::default();
        let sql = self.bucket_query(calendar, &mut parameters);
        let (mut tape, mut points) = (Tape::new(memory, settings::work_mem() / 2, Readers::ThisProcess), 0);
        self.source.read(&sql, &parameters, |row| {
            let Some(number) = row.get::<i64>(1).filter(|&number| number < end) else { return };
            let key = group_key(row, tape.len() == 0).unwrap_or_default();
            let (value, rows) = (row.value(2), row.or_default::<i64>(3) as u64);
            tape.push(Filled { number, value, rows, key_bytes: key.len() as u64 });
            if !key.is_empty() {
                let mut words = vec![0; key.len().div_ceil(8)];
                cast_slice_mut(&mut words)[..key.len()].copy_from_slice(key.as_bytes());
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
        let mut buckets = FilledBuckets { tape, reader: TapeReader::new(memory), next: None };
        buckets.advance();
        buckets
    }

    /// Its columns are the group's key, the bucket's number, the metric and the count of rows.
    fn bucket_query(&self, calendar: &mut Calendar, parameters: &mut Parameters) -> String {
        let subject = &self.watch.subject;
        let start = self.since.map(|since| {
            let history = self.watch.history_buckets().saturating_mul(calendar.width.length());
            // Only what was asked for can be too far back, not the history that is added to it.
            let earliest = (calendar.earliest(self.until) + calendar.width.length()).min(since);
            let number = calendar.number_at(since.saturating_sub(history).max(earliest));
            calendar.start(number)
        });
        let filter = self.between(start, self.until, parameters);
        let number = format!(
            "{}.zscore_bucket_number({}::pg_catalog.{}, {}, {}, {})",
            self.source.extension,
            subject.time.quoted(),
            calendar.clock.type_name(),
            parameters.bind(calendar.width.interval()),
            parameters.bind(calendar.zone.name()),
            parameters.bind(Timestamptz(self.until)),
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
        subject.grouping.in_order("s.number, s.value, s.n", &from, Some("s.number"), |index, _| format!("s.k{index}"))
    }

    /// A condition on the bare time column, which an index can serve. It leaves out NULL times.
    fn between(&self, from: Option<i64>, to: i64, parameters: &mut Parameters) -> String {
        let (time, mut calendar) = (self.watch.subject.time.quoted(), self.watch.subject.calendar);
        let mut bound = |operator: &str, instant: i64| {
            let value = match calendar.clock {
                Clock::Instant => parameters.bind(Timestamptz(instant)),
                // A clock that is about to jump forward still shows the earlier time.
                _ => parameters.bind(Timestamp(instant + calendar.zone.offset_at(instant - 1))),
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
fn group_key(row: Row, is_first: bool) -> Option<String> {
    row.get(0).or_else(|| is_first.then(|| ONLY_GROUP.into()))
}
