//! Reads the buckets that have rows, and as many earlier ones as their verdicts depend on.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::recording::Recording;
use super::{Extract, group_key};
use crate::monitor::calendar::Calendar;
use crate::monitor::metric::Metric;
use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::query::{Parameters, Row};
use crate::pg::time::{AnyTime, Clock};
use crate::stats::Value;

/// The most points that a series may return, over all groups.
pub const MAX_POINTS: i64 = 20_000_000;

/// A bucket with rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Filled {
    pub number: i64,
    /// NULL for freshness, which has `newest` instead.
    pub value: Value,
    pub newest: i64,
    pub rows: u64,
    pub sample: u64,
}

/// Which buckets one query reads, by their numbers.
struct ReadPlan {
    /// `None` is no bound.
    start: Option<i64>,
    /// Those whose verdicts matter.
    wanted: Range<i64>,
    /// A group with no rows from here to the first wanted bucket starts at its next row, if it has one.
    /// Otherwise, each step back could turn up groups that ended still earlier, until the whole source was read.
    horizon: i64,
}

/// What is known of a group from its buckets so far.
struct GroupSpan {
    key: String,
    /// Its last bucket from the horizon up to the first wanted one, and its first bucket after that.
    last_before: Option<i64>,
    first_after: Option<i64>,
}

/// The result of one query.
struct ReadResult<'m> {
    recording: Recording<'m, Filled>,
    points: i64,
    /// The earliest bucket that a group needs, if any has rows up to the first wanted bucket.
    needed: Option<i64>,
}

impl Extract<'_> {
    /// Visits each group's key and its buckets before number `end` that have rows, from the first that it needs.
    pub fn buckets(&self, memory: Memory, end: i64, visit: impl FnMut(&str, &mut dyn Iterator<Item = Filled>)) {
        let pass = match self.since {
            Some(since) => self.read_recent(memory, since, end),
            None => self.read(memory, &ReadPlan { start: None, wanted: i64::MIN..end, horizon: i64::MIN }),
        };
        pass.recording.play(|filled| filled.number, visit);
    }

    /// One query is enough unless a group has been silent for long, as its history lies before its last rows.
    fn read_recent<'m>(&self, memory: Memory<'m>, since: i64, end: i64) -> ReadResult<'m> {
        let mut calendar = self.watch.subject.calendar;
        let first_wanted = calendar.number_at(since);
        // Only what was asked for can be too far back, not the history that is added to it.
        let floor = first_wanted.min(calendar.number_at(calendar.earliest(self.until)) + 1);
        let mut horizon = self.watch.horizon(first_wanted).max(floor);
        let mut start = horizon;
        loop {
            let pass = self.read(memory, &ReadPlan { start: Some(start), wanted: first_wanted..end, horizon });
            let reach = pass.needed.unwrap_or(floor).max(floor);
            let Some(older) = self.last_filled(reach..start) else { return pass };
            if pass.needed.is_some() {
                start = reach;
            } else {
                horizon = self.watch.horizon(older.min(start - 1)).max(floor);
                start = horizon;
            }
        }
    }

    /// The last of some buckets that has rows in any group.
    fn last_filled(&self, numbers: Range<i64>) -> Option<i64> {
        if numbers.is_empty() {
            return None;
        }
        let mut calendar = self.watch.subject.calendar;
        self.last_filled_between(calendar.start(numbers.start)..calendar.start(numbers.end))
    }

    /// The number of the last bucket with rows between two instants.
    pub fn last_filled_between(&self, times: Range<i64>) -> Option<i64> {
        let mut calendar = self.watch.subject.calendar;
        let mut parameters = Parameters::default();
        let sql = format!(
            "SELECT pg_catalog.max({}) FROM {} WHERE {}",
            self.watch.subject.time.quoted(),
            self.source.quoted,
            self.watch.subject.between(Some(times.start), times.end, &mut parameters),
        );
        let mut newest = None;
        self.source.read(&sql, &parameters, |row| newest = row.get(0));
        newest.map(|AnyTime(time)| calendar.number_of_stored(time))
    }

    /// Visits the whole buckets from the instant `start` on that have rows. A group's first comes with its key.
    pub fn filled_buckets(&self, start: Option<i64>, mut visit: impl FnMut(Option<String>, Filled)) {
        let mut calendar = self.watch.subject.calendar;
        let end = calendar.number_at(self.until);
        let mut parameters = Parameters::default();
        let sql = self.bucket_query(start, &mut parameters);
        let mut is_first = true;
        self.source.read(&sql, &parameters, |row| {
            let Some(number) = row.get::<i64>(1).filter(|&number| number < end) else { return };
            visit(group_key(row, std::mem::take(&mut is_first)), self.filled(number, row, &mut calendar));
        });
    }

    fn read<'m>(&self, memory: Memory<'m>, plan: &ReadPlan) -> ReadResult<'m> {
        let mut calendar = self.watch.subject.calendar;
        let mut pass = ReadResult { recording: Recording::new(memory), points: 0, needed: None };
        let mut current: Option<GroupSpan> = None;
        self.filled_buckets(plan.start.map(|start| calendar.start(start)), |key, filled| {
            let number = filled.number;
            if let Some(key) = key
                && let Some(finished) = current.replace(GroupSpan { key, last_before: None, first_after: None })
            {
                self.end_group(&finished, plan, &mut pass);
            }
            let group = current.as_mut().expect("the first row has a key");
            if number > plan.wanted.start {
                group.first_after.get_or_insert(number);
            } else if number >= plan.horizon {
                group.last_before = Some(number);
            }
            pass.recording.push(filled);
        });
        if let Some(last) = current {
            self.end_group(&last, plan, &mut pass);
        }
        pass
    }

    fn end_group(&self, group: &GroupSpan, plan: &ReadPlan, pass: &mut ReadResult) {
        let needed = group.last_before.map(|last| self.watch.settings.first_bucket_needed(last));
        let first_returned = match needed {
            Some(_) => plan.wanted.start,
            None => group.first_after.unwrap_or(plan.wanted.end),
        };
        pass.recording.end_group(&group.key, needed.unwrap_or(first_returned));
        pass.needed = pass.needed.into_iter().chain(needed).min();
        pass.points += plan.wanted.end - first_returned;
        if pass.points > MAX_POINTS {
            Report::new(
                Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                format!("too many buckets: the groups come to over {MAX_POINTS} points"),
            )
            .hint("Set since to leave old or stray times out, or use a wider bucket or fewer groups.")
            .raise();
        }
    }

    /// `row` is from [`bucket_query`](Self::bucket_query).
    fn filled(&self, number: i64, row: Row, calendar: &mut Calendar) -> Filled {
        let subject = &self.watch.subject;
        if let (Some(stray), Some(column)) = (row.get::<String>(5), &subject.value) {
            let message = format!("metric 'rate' needs values of 0 or 1, but column \"{}\" holds {stray}", column.name);
            Report::bad_argument(message)
                .hint("Use metric 'avg', or a view with a boolean column that says which rows count.")
                .raise();
        }
        let rows = row.or_default::<i64>(3) as u64;
        let sample = row.or_default::<i64>(4) as u64;
        if subject.metric != Metric::Freshness {
            return Filled { number, value: row.value(2), newest: 0, rows, sample };
        }
        let AnyTime(time) = row.get(2).expect("the filter leaves out NULL times");
        let newest = if calendar.clock == Clock::Instant { time } else { calendar.zone.instant_of(time) };
        Filled { number, value: Value::NULL, newest, rows, sample }
    }

    /// Its columns are the group's key, the bucket's number, the metric, the count of rows, the count of values
    /// behind the metric, and a value that the metric cannot take.
    fn bucket_query(&self, start: Option<i64>, parameters: &mut Parameters) -> String {
        let subject = &self.watch.subject;
        let filter = self.watch.subject.between(start, self.until, parameters);
        let number = subject.bucket_number(self.source, self.until, parameters);
        let measured = if subject.metric == Metric::Freshness { Some(&subject.time) } else { subject.value.as_ref() };
        let keys = subject.grouping.0.iter().enumerate();
        let columns = keys.clone().map(|(index, key)| format!("{} AS k{index}, ", key.quoted()));
        let x = measured.map(|x| if x.input.is_some() { x.as_input(&x.quoted()) } else { x.quoted() });
        let columns: String = columns.chain(x.map(|x| format!("{x} AS x, "))).collect();
        let keys: String = keys.map(|(index, _)| format!("k{index}, ")).collect();
        let from = format!(
            "(SELECT {keys}number, {} AS value, pg_catalog.count(*) AS n, {} AS sample, {} AS stray
              FROM (SELECT {columns}{number} AS number FROM {} WHERE {filter}) s GROUP BY {keys}number) s",
            subject.metric.aggregate(self.source, measured),
            subject.metric.sample(subject.value.as_ref()),
            subject.metric.stray_value(subject.value.as_ref()),
            self.source.quoted,
        );
        let fields = "s.number, s.value, s.n, s.sample, s.stray";
        subject.grouping.in_order(fields, &from, Some("s.number"), |index, _| format!("s.k{index}"))
    }
}
