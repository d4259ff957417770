//! Judges a series, group by group and point by point.

use super::detect::{Bucket, BucketDetector, Feedback, PointDetector, Quantity, Verdict};
use super::extract::{Extract, Filled, Reading};
use super::policy::Standing;
use super::watch::Watch;
use crate::pg::memory::{Memory, OwnedMemory, Scratch};
use crate::pg::time::SECOND;
use crate::pg::{guard, progress};

#[derive(Clone, Copy)]
pub struct JudgedPoint {
    pub time: i64,
    pub value: Option<f64>,
    pub rows: u64,
    pub sample: u64,
    pub verdict: Verdict,
}

/// Receives every point that is read, including those before the start that was asked for.
pub trait Listener {
    fn point(&mut self, point: JudgedPoint);

    fn feedback(&self, _time: i64) -> Feedback {
        Feedback::None
    }
}

/// `start_group` gets a group's key, as JSON text, before the listener gets its points.
pub fn run<L: Listener>(extract: &Extract, parent: Memory, listener: &mut L, start_group: impl Fn(&mut L, &str)) {
    let memory = OwnedMemory::new(parent, c"zscore series");
    let memory = memory.get();
    let Some(quantity) = extract.watch.subject.metric.quantity() else {
        return judge_rows(extract, memory, listener, start_group);
    };
    let mut calendar = extract.watch.subject.calendar;
    let end = calendar.number_at(extract.until);
    let mut walk = BucketWalk::new(extract.watch, memory, quantity, end);
    extract.buckets(memory, end, |key, filled_buckets| {
        walk.scratch.run(|| start_group(listener, key));
        walk.judge_group(filled_buckets, listener);
    });
}

fn judge_rows<L: Listener>(extract: &Extract, memory: Memory, listener: &mut L, start_group: impl Fn(&mut L, &str)) {
    let watch = extract.watch;
    let mut detector = None;
    extract.rows(memory, |key, Reading { time, local, value }| {
        if let Some(key) = key {
            start_group(listener, key);
            detector = Some(PointDetector::new(memory, watch.settings));
        }
        let detector = detector.as_mut().expect("the first row has a key");
        let value = value.rounded();
        let standing = watch.policy.standing_at(value, local);
        let detected = (standing == Standing::Ordinary).then(|| detector.judge(value, local));
        let verdict = watch.policy.verdict(standing, value, detected, watch.settings.threshold);
        listener.point(JudgedPoint { time, value, rows: 1, sample: value.is_some().into(), verdict });
    });
}

/// Judges the buckets of one group after another.
pub struct BucketWalk<'a> {
    watch: &'a Watch,
    quantity: Quantity,
    /// The number of the bucket after the last.
    end: i64,
    detector: BucketDetector<Memory<'a>>,
    scratch: Scratch<'a>,
}

impl<'a> BucketWalk<'a> {
    pub fn new(watch: &'a Watch, memory: Memory<'a>, quantity: Quantity, end: i64) -> Self {
        let detector = BucketDetector::new(memory, watch.settings, quantity, end);
        Self { watch, quantity, end, detector, scratch: Scratch::new(memory) }
    }

    /// `filled_buckets` are those with rows, in order. The empty ones after the first are judged too.
    pub fn judge_group(
        &mut self,
        filled_buckets: &mut dyn Iterator<Item = Filled>,
        listener: &mut (impl Listener + ?Sized),
    ) {
        let Self { watch, quantity, end, ref mut detector, scratch } = *self;
        let mut calendar = watch.subject.calendar;
        let mut filled_buckets = filled_buckets.peekable();
        let Some(mut last_filled) = filled_buckets.peek().copied() else { return };
        detector.start_group();
        for number in last_filled.number..end {
            guard::allow_cancel();
            progress::count_row();
            // A table of stored points can be made to hold a bucket twice.
            let filled = std::iter::from_fn(|| filled_buckets.next_if(|filled| filled.number <= number)).last();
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
            scratch.run(|| listener.point(JudgedPoint { time, value, rows, sample, verdict }));
        }
    }
}
