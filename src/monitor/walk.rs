//! Judges a series, group by group and point by point.

use super::detect::{Bucket, BucketDetector, Incidents, Lesson, PointDetector, Quantity, Verdict};
use super::extract::Extract;
use crate::pg::memory::{Memory, OwnedMemory, Scratch};
use crate::pg::time::Clock;
use crate::pg::{guard, progress};

#[derive(Clone, Copy)]
pub struct Point {
    pub time: i64,
    pub value: Option<f64>,
    pub rows: u64,
    pub verdict: Verdict,
}

/// Receives every point that is read, including those before the start that was asked for.
pub trait Listener {
    /// `key` is JSON text.
    fn start_group(&mut self, key: &str, incidents: Incidents);
    fn point(&mut self, point: Point);

    fn lesson(&self, _time: i64) -> Lesson {
        Lesson::None
    }
}

pub fn run(extract: &Extract, parent: Memory, listener: &mut impl Listener) {
    let memory = OwnedMemory::new(parent, c"zscore series");
    match extract.watch.subject.metric.quantity() {
        Some(quantity) => judge_buckets(extract, memory.get(), quantity, listener),
        None => judge_rows(extract, memory.get(), listener),
    }
}

fn judge_rows(extract: &Extract, memory: Memory, listener: &mut impl Listener) {
    let (watch, mut calendar, mut detector) = (extract.watch, extract.watch.subject.calendar, None);
    extract.rows(|key, time, value| {
        if let Some(key) = key {
            listener.start_group(key, Incidents::new(watch.merge_gap));
            detector = Some(PointDetector::new(memory, watch.settings));
        }
        let (time, local) = match time {
            i64::MIN => (i64::MIN, 0),
            time if calendar.clock == Clock::Instant => (time, time + calendar.zone.offset_at(time)),
            local => (calendar.zone.instant_of(local), local),
        };
        let verdict = detector.as_mut().expect("the first row has a key").judge(value, local);
        listener.point(Point { time, value, rows: 1, verdict });
    });
}

fn judge_buckets(extract: &Extract, memory: Memory, quantity: Quantity, listener: &mut impl Listener) {
    let (watch, mut calendar, scratch) = (extract.watch, extract.watch.subject.calendar, Scratch::new(memory));
    let end = calendar.number_at(extract.until);
    let mut buckets = extract.buckets(memory, &mut calendar, end);
    while let Some((first, key)) = buckets.next_group() {
        scratch.run(|| listener.start_group(key, Incidents::new(watch.merge_gap)));
        let mut detector = BucketDetector::new(memory, watch.settings, quantity, end);
        for number in first..end {
            guard::allow_cancel();
            progress::count_row();
            let (filled, time) = (buckets.take(number), calendar.start(number));
            if filled.is_none() && calendar.is_skipped(number, time) {
                continue;
            }
            let value = filled.and_then(|filled| filled.value.rounded()).or(quantity.is_additive().then_some(0.0));
            let rows = filled.map_or(0, |filled| filled.rows);
            let local = calendar.time_of_day(number, time);
            let bucket = Bucket { number, local, value, rows, sample: rows, slack: calendar.slack(number, time) };
            let verdict = detector.judge(bucket, listener.lesson(time));
            scratch.run(|| listener.point(Point { time, value, rows, verdict }));
        }
    }
}
