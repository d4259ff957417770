//! How far a fault has gone, to tell more of the same from another fault that follows it in the same series.

use crate::monitor::policy::is_breach;
use crate::monitor::walk::JudgedPoint;

/// A point is another fault if it is this many times as far out as an open one has been. A fault that starts within a
/// bucket shows only in part there, so this is the larger ratio.
const WORSE_THAN_OPEN: f64 = 3.0;
/// The same for a fault that has been answered.
const WORSE_THAN_ANSWERED: f64 = 2.0;
/// An extreme is one value from a long tail, and must be this many times further still.
const EXTREME_RATIO: f64 = 4.0;
/// A series that has had this many rows in each bucket of a fault does not have none by chance.
const STEADY_ROWS: u64 = 10;

/// How a metric's departures compare with each other.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    /// A fault may take or add a share of it, which is more on a busy day.
    Amount,
    Level,
    Extreme,
    /// It grows by itself while there are no rows.
    Age,
    /// The rows of a new value, which has no band.
    Arrival,
}

/// The furthest that a fault has gone on one side of what was expected.
#[derive(Clone, Copy, Default)]
struct Reach {
    distance: f64,
    share: f64,
}

#[derive(Clone, Copy)]
pub struct Extent {
    scale: Scale,
    /// Below and above.
    sides: [Option<Reach>; 2],
    has_non_finite: bool,
    fewest_rows: Option<u64>,
}

impl Extent {
    /// That of no points.
    pub fn new(metric: &str) -> Self {
        let scale = match metric {
            "count" | "sum" | "distinct_count" | "duplicates" | "missing_value" => Scale::Amount,
            "min" | "max" => Scale::Extreme,
            "freshness" => Scale::Age,
            "new_value" => Scale::Arrival,
            _ => Scale::Level,
        };
        Self { scale, sides: [None; 2], has_non_finite: false, fewest_rows: None }
    }

    /// That of the one point which an incident's row describes.
    pub fn of_incident(metric: &str, value: Option<f64>, expected: Option<f64>, is_low: bool) -> Self {
        let mut extent = Self::new(metric);
        extent.cover(value, expected, is_low);
        extent.fewest_rows = value.filter(|_| metric == "count").map(|rows| rows as u64);
        extent
    }

    pub fn add(&mut self, point: &JudgedPoint) {
        self.cover(point.value, point.verdict.expectation.map(|band| band.expected), is_low(point));
        self.fewest_rows = Some(self.fewest_rows.map_or(point.rows, |rows| rows.min(point.rows)));
    }

    fn cover(&mut self, value: Option<f64>, expected: Option<f64>, is_low: bool) {
        if value.is_some_and(|value| !value.is_finite()) {
            self.has_non_finite = true;
            return;
        }
        let reach = self.sides[usize::from(!is_low)].get_or_insert_default();
        let Some((value, expected)) = value.zip(expected) else { return };
        let distance = (value - expected).abs();
        reach.distance = reach.distance.max(distance);
        if expected != 0.0 {
            reach.share = reach.share.max(distance / expected.abs());
        }
    }

    /// Whether a flagged point is more than an open fault of this extent accounts for.
    pub fn is_new_while_open(&self, point: &JudgedPoint) -> bool {
        // Its incident says that the value is new, which holds for any number of rows.
        self.scale != Scale::Arrival && self.is_exceeded(point, WORSE_THAN_OPEN)
    }

    /// Whether a flagged point is more than an answer to a fault of this extent covers.
    pub fn is_new_once_answered(&self, point: &JudgedPoint) -> bool {
        let has_stopped = point.rows == 0 && self.fewest_rows.is_some_and(|rows| rows >= STEADY_ROWS);
        has_stopped || self.is_exceeded(point, WORSE_THAN_ANSWERED)
    }

    fn is_exceeded(&self, point: &JudgedPoint, ratio: f64) -> bool {
        let Some(value) = point.value else { return false };
        if !value.is_finite() {
            return !self.has_non_finite;
        }
        let Some(reach) = self.sides[usize::from(!is_low(point))] else { return true };
        let Some(band) = point.verdict.expectation else { return false };
        // A limit has cut the band short, and the detector itself finds the point ordinary.
        if point.verdict.score.is_some_and(f64::is_infinite) && point.verdict.reason.is_some_and(is_breach) {
            return false;
        }
        let by_share = reach.share * band.expected.abs();
        let explained = match self.scale {
            Scale::Age if point.rows == 0 => return false,
            Scale::Amount if (0.0..band.expected).contains(&value) => by_share,
            Scale::Amount => by_share.max(reach.distance),
            Scale::Extreme => EXTREME_RATIO * reach.distance,
            Scale::Level | Scale::Age | Scale::Arrival => reach.distance,
        };
        let distance = (value - band.expected).abs();
        let noise = if is_low(point) { band.expected - band.low } else { band.high - band.expected };
        distance > ratio * explained && distance - explained > noise
    }
}

pub fn is_low(point: &JudgedPoint) -> bool {
    point.verdict.score.is_some_and(|score| score < 0.0)
}
