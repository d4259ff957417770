//! Judges a series, group by group and point by point.

use super::detect::{Bucket, BucketDetector, Feedback, Incidents, PointDetector, Quantity, Verdict};
use super::extract::{Extract, Reading};
use super::policy::Standing;
use crate::pg::memory::{Memory, OwnedMemory, Scratch};
use crate::pg::time::SECOND;
use crate::pg::{guard, progress};

#[derive(Clone, Copy)]
pub struct JudgedPoint {
    pub time: i64,
    pub value: Option<f64>,
    pub rows: u64,
    pub verdict: Verdict,
}

/// Receives every point that is read, including those before the start that was asked for.
pub trait Listener {
    /// `key` is JSON text.
    fn start_group(&mut self, key: &str, incidents: Incidents);
    fn point(&mut self, point: JudgedPoint);

    fn feedback(&self, _time: i64) -> Feedback {
        Feedback::None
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
    let watch = extract.watch;
    let mut detector = None;
    extract.rows(memory, |key, Reading { time, local, value }| {
        if let Some(key) = key {
            listener.start_group(key, Incidents::new(watch.merge_gap));
            detector = Some(PointDetector::new(memory, watch.settings));
        }
        let detector = detector.as_mut().expect("the first row has a key");
        let value = value.rounded();
        let standing = watch.policy.standing_at(value, local);
        let detected = (standing == Standing::Ordinary).then(|| detector.judge(value, local));
        let verdict = watch.policy.verdict(standing, value, detected, watch.settings.threshold);
        listener.point(JudgedPoint { time, value, rows: 1, verdict });
    });
}

fn judge_buckets(extract: &Extract, memory: Memory, quantity: Quantity, listener: &mut impl Listener) {
    let watch = extract.watch;
    let mut calendar = watch.subject.calendar;
    let scratch = Scratch::new(memory);
    let end = calendar.number_at(extract.until);
    let mut detector = BucketDetector::new(memory, watch.settings, quantity, end);
    extract.buckets(memory, end, |key, filled_buckets| {
        let mut filled_buckets = filled_buckets.peekable();
        let mut last_filled = *filled_buckets.peek().expect("a group has rows");
        scratch.run(|| listener.start_group(key, Incidents::new(watch.merge_gap)));
        detector.start_group();
        for number in last_filled.number..end {
            guard::allow_cancel();
            progress::count_row();
            let filled = filled_buckets.next_if(|filled| filled.number == number);
            let time = calendar.start(number);
            if filled.is_none() && calendar.is_skipped(number, time) {
                continue;
            }
            last_filled = filled.unwrap_or(last_filled);
            let value = if quantity == Quantity::Freshness {
                // A local time that the clocks skipped can stand for an instant after its bucket.
                Some((calendar.start(number + 1) - last_filled.newest).max(0) as f64 / SECOND as f64)
            } else {
                filled.and_then(|filled| filled.value.rounded()).or(quantity.is_additive().then_some(0.0))
            };
            let (rows, sample) = filled.map_or((0, 0), |filled| (filled.rows, filled.sample));
            let local = calendar.time_of_day(number, time);
            let holiday_share = watch.policy.holiday_share(local..local + calendar.local_length(number));
            // A week with a holiday in it is like a week of another length.
            let slack = calendar.slack(number, time) + holiday_share;

            let standing = watch.policy.standing(value, holiday_share);
            let shown = value.filter(|_| standing != Standing::Holiday);
            let feedback = if standing == Standing::BeyondLimit { Feedback::Ignore } else { listener.feedback(time) };
            let detected = detector.judge(Bucket { number, local, value: shown, rows, sample, slack }, feedback);
            let verdict = watch.policy.verdict(standing, value, Some(detected), watch.settings.threshold);
            scratch.run(|| listener.point(JudgedPoint { time, value, rows, verdict }));
        }
    });
}
