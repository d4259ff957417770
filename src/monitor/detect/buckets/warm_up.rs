//! The first buckets of a series, which nothing can judge. A few may be faults, and must not set the standard.

use allocator_api2::vec::Vec;

use super::Bucket;
use crate::monitor::detect::season::{DAY, Season};
use crate::stats::Host;

/// At most this many are left out, and one in this many.
const MOST_LEFT_OUT: usize = 4;
const LEFT_OUT_ONE_IN: usize = 5;
/// One is left out if its error is this many times the size of the smaller ones.
const STANDS_OUT: f64 = 4.5;

#[derive(Clone, Copy)]
pub struct Early {
    pub local: i64,
    pub slot: usize,
    pub value: f64,
    pub sample: u64,
    /// The median of its slot, and its distance from that on the transformed scale.
    pub median: f64,
    pub distance: f64,
    pub stands_out: bool,
}

impl Early {
    pub fn new(Bucket { local, sample, .. }: Bucket, slot: usize, value: f64) -> Self {
        Self { local, slot, value, sample, median: value, distance: 0.0, stands_out: false }
    }
}

/// Fills in the medians, and marks the buckets that stand out. `chance` is the least size that errors are taken to have.
pub fn screen<H: Host>(buckets: &mut Vec<Early, H>, season: Season, transform: impl Fn(f64) -> f64, chance: f64) {
    buckets.sort_unstable_by(|a, b| a.slot.cmp(&b.slot).then(a.value.total_cmp(&b.value)).then(a.local.cmp(&b.local)));
    let mut informative = 0;
    for slot in buckets.chunk_by_mut(|a, b| a.slot == b.slot) {
        let median = slot[(slot.len() - 1) / 2].value.midpoint(slot[slot.len() / 2].value);
        informative += slot.len() - slot.len() % 2;
        for bucket in slot {
            bucket.median = median;
            bucket.distance = (transform(bucket.value) - transform(median)).abs();
        }
    }
    buckets.sort_unstable_by(|a, b| b.distance.total_cmp(&a.distance).then(a.local.cmp(&b.local)));
    let candidates = MOST_LEFT_OUT.min(buckets.len() / LEFT_OUT_ONE_IN);
    let size_from = |first: usize| {
        let norm = buckets[first..].iter().fold(0.0, |norm: f64, bucket| norm.hypot(bucket.distance));
        (norm / (informative.saturating_sub(first).max(1) as f64).sqrt()).max(chance)
    };
    let left_out = (1..=candidates).rfind(|&count| buckets[count - 1].distance > STANDS_OUT * size_from(count));
    let left_out = &mut buckets[..left_out.unwrap_or(0)];
    for index in 0..left_out.len() {
        // Twice at one time of day is how the series is at that time.
        let at_same_time = left_out.iter().filter(|other| (other.local - left_out[index].local) % DAY == 0);
        left_out[index].stands_out = season.slot_length >= DAY || at_same_time.count() == 1;
    }
    buckets.sort_unstable_by_key(|bucket| bucket.local);
}
