//! A verdict depends on a bounded stretch of the past, which is what lets a check read only that stretch.

use allocator_api2::alloc::Global;
use rand::prelude::*;
use zscore_tests::oracle::agrees;
use zscore_tests::samples::{pick, seeded};

use crate::monitor::detect::{
    Bucket, BucketDetector, Feedback, Incidents, PointDetector, Quantity, Season, Settings, Status, Verdict,
};
use crate::stats::{Direction, Threshold};

const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;

pub fn daily_settings() -> Settings {
    Settings {
        threshold: Threshold { limit: 3.5, direction: Direction::Both },
        history: 56,
        season: Season { slot_length: DAY, slots: 7 },
        min_rows: 21,
        min_spread: 0.0,
        min_change: 0.0,
    }
}

fn bucket(number: i64, rows: u64, value: Option<f64>) -> Bucket {
    Bucket { number, local: number * DAY, value, rows, sample: rows, slack: 0.0 }
}

/// Days with quiet weekends, spikes, changes of level and outages.
fn random_buckets(rng: &mut StdRng, quantity: Quantity, count: i64) -> Vec<Bucket> {
    let first = rng.random_range(-3000..9000);
    let mut level = 200.0;
    let mut silent_until = first;
    let mut buckets = Vec::new();
    for number in first..first + count {
        if rng.random_bool(0.004) {
            level = rng.random_range(50.0..500.0);
        }
        if number > first && rng.random_bool(0.004) {
            silent_until = number + pick(rng, &[1, 5, 60]);
        }
        let weekday = if number.rem_euclid(7) < 2 { 0.4 } else { 1.0 };
        let spike = if rng.random_bool(0.02) { 4.0 } else { 1.0 };
        let amount: f64 = level * weekday * spike * rng.random_range(0.9..1.1);
        let rows = if number < silent_until { 0 } else { amount as u64 };
        let value = match quantity {
            Quantity::Count | Quantity::Sum => Some(rows as f64),
            Quantity::Share => (rows > 0).then(|| (amount * spike / 8.0).floor() / rows as f64),
            Quantity::Freshness => Some(if rows > 0 { 1000.0 * spike * spike + amount } else { 86_400.0 }),
            _ => (rows > 0).then_some(amount),
        };
        buckets.push(bucket(number, rows, value));
    }
    buckets
}

fn judge_buckets(quantity: Quantity, buckets: &[Bucket]) -> Vec<Verdict> {
    let end = buckets.last().expect("some buckets").number + 1;
    let mut detector = BucketDetector::new(Global, daily_settings(), quantity, end);
    detector.start_group();
    buckets.iter().map(|&bucket| detector.judge(bucket, Feedback::None)).collect()
}

fn judge_points(settings: Settings, points: &[(i64, f64)]) -> Vec<Verdict> {
    let mut detector = PointDetector::new(Global, settings);
    points.iter().map(|&(local, value)| detector.judge(Some(value), local)).collect()
}

#[track_caller]
fn assert_same(actual: &[Verdict], expected: &[Verdict], case: u64) {
    assert_eq!(actual.len(), expected.len());
    assert!(expected.iter().any(|verdict| verdict.status == Status::Outlier), "case {case} has nothing to flag");
    let numbers = |verdict: &Verdict| verdict.band().into_iter().chain([verdict.score]).collect::<Vec<_>>();
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert_eq!(actual.status.name(), expected.status.name(), "case {case}, point {index}");
        assert_eq!(actual.reason, expected.reason, "case {case}, point {index}");
        let (actual, expected) = (numbers(actual), numbers(expected));
        let is_same = actual.iter().zip(&expected).all(|(&actual, &expected)| agrees(actual, expected));
        assert!(is_same, "case {case}, point {index}: {actual:?}, not {expected:?}");
    }
}

#[test]
fn buckets_get_the_same_verdicts_from_the_first_one_needed() {
    use Quantity::{Average, Count, Freshness, Level, Median, Share, Sum};
    for (case, quantity) in (0..).zip([Count, Sum, Share, Average, Level, Median, Freshness]) {
        let rng = &mut seeded(case);
        let buckets = random_buckets(rng, quantity, 2400);
        let whole = judge_buckets(quantity, &buckets);

        let wanted = rng.random_range(1400..1800);
        let end = wanted + 500;
        let last_filled = buckets[..=wanted].iter().rfind(|bucket| bucket.rows > 0).unwrap().number;
        let needed = daily_settings().first_bucket_needed(last_filled);
        let start = buckets.iter().position(|bucket| bucket.number >= needed && bucket.rows > 0).unwrap();
        assert!(start > 0, "case {case} leaves nothing out");
        assert_same(&judge_buckets(quantity, &buckets[start..end])[wanted - start..], &whole[wanted..end], case);
    }
}

#[test]
fn a_dead_feed_stays_flagged_through_any_number_of_epochs() {
    let rows = |number| if number < 100 { 1000 + number as u64 % 5 } else { 0 };
    let buckets: Vec<_> = (0..2000).map(|number| bucket(number, rows(number), Some(rows(number) as f64))).collect();
    for (number, verdict) in judge_buckets(Quantity::Count, &buckets).iter().enumerate() {
        let expected = match number {
            ..21 => "warming_up",
            21..100 => "ok",
            _ => "outlier",
        };
        assert_eq!(verdict.status.name(), expected, "day {number}");
    }
}

#[test]
fn points_get_the_same_verdicts_from_their_reach() {
    for case in 0..12 {
        let rng = &mut seeded(case);
        let season = Season { slot_length: HOUR, slots: pick(rng, &[1, 24]) };
        let settings = Settings { history: pick(rng, &[60, 150]), season, ..daily_settings() };
        let interval = pick(rng, &[HOUR / 12, HOUR / 2, DAY]);
        let is_meter = case % 3 == 0;
        let mut level = 0.0;
        let mut points = Vec::new();
        for index in 0..1500 {
            let noise =
                rng.random_range(0.0..1.0) + if rng.random_bool(0.01) { rng.random_range(5.0..500.0) } else { 0.0 };
            if is_meter || rng.random_bool(0.005) {
                level += 3.0 * noise;
            }
            let sentinel = if index == 1400 { -1e6 } else { 0.0 };
            points.push((index * interval, sentinel + if is_meter { level } else { level + noise }));
        }
        let wanted = rng.random_range(600..800);
        let reach = settings.point_reach();
        let partial = judge_points(settings, &points[wanted - reach..]);
        assert_same(&partial[reach..], &judge_points(settings, &points)[wanted..], case);
    }
}

#[test]
fn flags_within_the_merge_gap_are_one_incident() {
    let verdict = |mark| match mark {
        'X' => Verdict { is_inconclusive: false, ..Verdict::unjudged(Status::Outlier, "") },
        '.' => Verdict { is_inconclusive: false, ..Verdict::unjudged(Status::Ok, "") },
        _ => Verdict::unjudged(Status::NoData, ""),
    };
    let mut incidents = Incidents::new(2);
    let numbers: Vec<_> = ".XX.X..X???X".chars().filter_map(|mark| incidents.next(&verdict(mark))).collect();
    assert_eq!(numbers, [1, 1, 1, 2, 2]);
}
