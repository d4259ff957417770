//! Reads raw values, and as many earlier ones as their verdicts depend on.

use bytemuck::{Pod, Zeroable};

use super::Extract;
use super::recording::Recording;
use crate::pg::input::Input;
use crate::pg::memory::Memory;
use crate::pg::query::{Parameters, Row};
use crate::pg::time::{AnyTime, Clock};
use crate::source::{GroupedRows, RowOrder};
use crate::stats::Value;

/// How many times as many earlier rows are read when a group turns out to have too few.
const GROWTH: i64 = 8;
/// The first read allows for one missing value to this many,
const MISSING_ONE_IN: i64 = 4;
/// or for a group that is this many times quieter than the average.
const QUIETEST_GROUP_RATIO: i64 = 2;

const SIGN: u64 = 1 << 63;
const NAN_WORD: u64 = u64::MAX - 1;
const NULL_WORD: u64 = u64::MAX;

/// A row of the source.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Reading {
    pub time: i64,
    /// The same time on the local clock.
    pub local: i64,
    /// Rounded to a float8.
    pub value: Value,
}

/// How much history a group has in the rows so far.
struct GroupHistory {
    key: String,
    learned: usize,
    has_reached_since: bool,
}

impl Extract<'_> {
    /// Visits the rows group by group and in order of time. A group's first row comes with its key.
    pub fn rows(&self, memory: Memory, mut visit: impl FnMut(Option<&str>, Reading)) {
        let Some(recording) = self.since.and_then(|since| self.recent_rows(memory, since)) else {
            return self.rows_from(memory, None, visit);
        };
        recording.play(
            |reading| reading.time,
            |key, readings| {
                let mut key = Some(key);
                readings.for_each(|reading| visit(key.take(), reading));
            },
        );
    }

    /// The rows from `since` on with a full history for each of their groups, unless that takes all the rows.
    fn recent_rows<'m>(&self, memory: Memory<'m>, since: i64) -> Option<Recording<'m, Reading>> {
        let mut earlier_rows = self.estimate_earlier_rows(since);
        loop {
            let start = self.time_before(since, earlier_rows)?;
            if let Some(recording) = self.record_if_enough(memory, start, since) {
                return Some(recording);
            }
            earlier_rows = earlier_rows.saturating_mul(GROWTH);
        }
    }

    /// Enough if few values are missing, and no group is much quieter than the others.
    fn estimate_earlier_rows(&self, since: i64) -> i64 {
        let grouping = &self.watch.subject.grouping;
        let reach = self.watch.settings.point_reach() as i64;
        if grouping.0.is_empty() {
            return reach + reach / MISSING_ONE_IN;
        }
        let mut parameters = Parameters::default();
        // Citus cannot run a subquery that has no columns.
        let sql = format!(
            "SELECT pg_catalog.count(*) FROM (SELECT 1 FROM {} WHERE {} {}) s",
            self.source.quoted,
            self.watch.subject.between(Some(since), self.until, &mut parameters),
            grouping.clause("GROUP BY", |_, key| key.quoted()),
        );
        let mut groups = 0;
        self.source.read(&sql, &parameters, |row| groups = row.or_default::<i64>(0));
        reach.saturating_mul(QUIETEST_GROUP_RATIO * groups)
    }

    /// The time of the row that lies `rows` rows before `since`, if there is one.
    fn time_before(&self, since: i64, rows: i64) -> Option<i64> {
        let mut calendar = self.watch.subject.calendar;
        let mut parameters = Parameters::default();
        let sql = format!(
            "SELECT {} FROM {} WHERE {} ORDER BY 1 DESC OFFSET {rows} LIMIT 1",
            self.watch.subject.time.quoted(),
            self.source.quoted,
            self.watch.subject.between(None, since, &mut parameters),
        );
        let mut found = None;
        self.source.read(&sql, &parameters, |row| found = row.get(0).map(|AnyTime(time)| time));
        let time = found.filter(|&time| time > i64::MIN)?;
        Some(if calendar.clock == Clock::Instant { time } else { calendar.zone.instant_of(time) })
    }

    /// The rows from `start` on, unless a group has too few before its first one from `since` on.
    fn record_if_enough<'m>(&self, memory: Memory<'m>, start: i64, since: i64) -> Option<Recording<'m, Reading>> {
        let reach = self.watch.settings.point_reach();
        let mut recording = Recording::new(memory);
        let mut current: Option<GroupHistory> = None;
        let mut is_enough = true;
        self.rows_from(memory, Some(start), |key, reading| {
            if let Some(key) = key {
                let next = GroupHistory { key: key.into(), learned: 0, has_reached_since: false };
                if let Some(finished) = current.replace(next) {
                    recording.end_group(&finished.key, i64::MIN);
                }
            }
            let group = current.as_mut().expect("the first row has a key");
            group.has_reached_since |= reading.time >= since;
            if group.has_reached_since {
                is_enough &= group.learned >= reach;
            } else {
                group.learned += usize::from(self.watch.policy.lets_learn(reading.value.hi, reading.local));
            }
            if is_enough {
                recording.push(reading);
            }
        });
        if let Some(last) = current {
            recording.end_group(&last.key, i64::MIN);
        }
        is_enough.then_some(recording)
    }

    fn rows_from(&self, memory: Memory, start: Option<i64>, mut visit: impl FnMut(Option<&str>, Reading)) {
        let subject = &self.watch.subject;
        let column = subject.value.as_ref().expect("a value column");
        let mut parameters = Parameters::default();
        let filter = format!("WHERE {}", subject.between(start, self.until, &mut parameters));
        let rows = GroupedRows {
            source: self.source,
            grouping: &subject.grouping,
            // The value settles ties, so that the result does not depend on the plan.
            fields: &[format!("s.{}", subject.time.quoted()), format!("s.{}", column.as_input(&column.quoted()))],
            filter: &filter,
            parameters: &parameters,
            // An interval's year sorts as 360 days, but counts as 365.25.
            order: if column.input == Some(Input::Interval) { RowOrder::Fields } else { RowOrder::Words },
            width: 2,
        };
        let encode = |row: Row, words: &mut [u64]| {
            let AnyTime(time) = row.get(1).expect("the filter leaves out NULL times");
            words.copy_from_slice(&[time as u64 ^ SIGN, value_word(row.value(2))]);
        };
        let mut calendar = subject.calendar;
        rows.read(memory, encode, |key, words| {
            let (time, local) = match (words[0] ^ SIGN) as i64 {
                i64::MIN => (i64::MIN, 0),
                time if calendar.clock == Clock::Instant => (time, time + calendar.zone.offset_at(time)),
                local => (calendar.zone.instant_of(local), local),
            };
            visit(key, Reading { time, local, value: word_value(words[1]) });
        });
    }
}

/// The nearest float8, as a word that sorts as SQL would: NaN after the numbers, and NULL last.
fn value_word(value: Value) -> u64 {
    match value.rounded() {
        None => NULL_WORD,
        Some(x) if x.is_nan() => NAN_WORD,
        Some(x) => x.to_bits() ^ if x.is_sign_negative() { u64::MAX } else { SIGN },
    }
}

fn word_value(word: u64) -> Value {
    match word {
        NULL_WORD => Value::NULL,
        NAN_WORD => f64::NAN.into(),
        _ => f64::from_bits(word ^ if word & SIGN == 0 { u64::MAX } else { SIGN }).into(),
    }
}
