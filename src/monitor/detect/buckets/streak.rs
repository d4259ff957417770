//! Buckets in a row that are out on one side. If they go on for long enough, they are the new level.

/// In days, by default.
const UNITS_TO_SETTLE: f64 = 14.0;
/// However long a streak has lasted, a new level takes this many buckets to measure.
const LEAST_BUCKETS_TO_SETTLE: f64 = 7.0;
/// A feed that is down to this share of its amount has died, which is never learned.
const DEAD_SHARE: f64 = 0.05;

#[derive(Clone, Copy)]
pub struct Streak {
    first: i64,
    pub is_high: bool,
    count: f64,
    /// The means of the buckets' ordinary and actual values.
    pub ordinary: f64,
    pub actual: f64,
}

impl Streak {
    pub fn new(first: i64, is_high: bool) -> Self {
        Self { first, is_high, count: 0.0, ordinary: 0.0, actual: 0.0 }
    }

    pub fn add(&mut self, ordinary: f64, actual: f64) {
        self.count += 1.0;
        self.ordinary += (ordinary - self.ordinary) / self.count;
        self.actual += (actual - self.actual) / self.count;
    }

    /// Whether it has outlasted any holiday by bucket `number`. `unit` is [`Settings::unit`](super::Settings::unit).
    pub fn has_settled(&self, number: i64, unit: usize) -> bool {
        (number - self.first + 1) as f64 >= UNITS_TO_SETTLE * unit as f64 && self.count >= LEAST_BUCKETS_TO_SETTLE
    }

    pub fn is_dead(&self) -> bool {
        self.actual.abs() <= DEAD_SHARE * self.ordinary.abs()
    }
}
