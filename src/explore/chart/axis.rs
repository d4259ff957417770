//! An axis that spans the bulk of the data, with a margin at either end for values far beyond it.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime};

use super::{Dimension, Unit, labels};

/// Enough to find the bulk, whatever the number of rows.
const SAMPLE_SIZE: usize = 4096;
/// A full sample keeps one value in this many. An odd stride does not fall in step with data that alternates.
const THINNING: usize = 3;
/// The bulk leaves out one value in this many at either end.
const TRIMMED_ONE_IN: usize = 20;
/// A value up to this many widths of the bulk away from it is still on the scale.
const NEAR_WIDTHS: f64 = 2.0;

/// Ticks need room between neighbouring floats, so a range is at least this share of its size, and this wide.
const LEAST_RELATIVE_WIDTH: f64 = 1e-14;
const LEAST_WIDTH: f64 = 1e-300;
/// A lone value gets 1 on either side, or this many least widths if it is too large for that to show.
const LONE_VALUE_WIDTHS: f64 = 100.0;
/// The largest power of ten in a float8.
const LARGEST_STEP: f64 = 1e308;
/// A precise label tells this many places on the axis apart. Far off the scale it has four or five digits.
const PRECISE_STEPS: usize = 400;
const FAR_PRECISION: f64 = 1e-4;
/// About as many as an SVG chart has room to label.
pub const SVG_TICKS: usize = 8;

const MINUTE: f64 = 60.0;
const HOUR: f64 = 60.0 * MINUTE;
const DAY: f64 = 24.0 * HOUR;
/// The average month.
const MONTH: f64 = 30.44 * DAY;
/// The steps that are round on a clock or a calendar.
const CLOCK_STEPS: [f64; 17] = [
    1.0,
    5.0,
    15.0,
    30.0,
    MINUTE,
    5.0 * MINUTE,
    15.0 * MINUTE,
    30.0 * MINUTE,
    HOUR,
    3.0 * HOUR,
    6.0 * HOUR,
    12.0 * HOUR,
    DAY,
    2.0 * DAY,
    4.0 * DAY,
    7.0 * DAY,
    14.0 * DAY,
];
const MONTH_STEPS: [i32; 4] = [1, 2, 3, 6];
/// More than all dates span, and few enough to count in months.
const MOST_YEARS_IN_STEP: f64 = 1e6;
const MICROSECONDS: f64 = 1e6;

/// A first look at the values, to find where their bulk lies.
pub struct Survey {
    sample: Vec<f64>,
    stride: u64,
    seen: u64,
    extremes: Extent,
}

/// The smallest and largest of some values.
#[derive(Clone, Copy)]
pub struct Extent {
    pub min: f64,
    pub max: f64,
}

impl Extent {
    pub const EMPTY: Self = Self { min: f64::INFINITY, max: f64::NEG_INFINITY };

    /// NaN changes nothing.
    pub fn include(&mut self, x: f64) {
        (self.min, self.max) = (self.min.min(x), self.max.max(x));
    }

    pub fn contains(self, x: f64) -> bool {
        (self.min..=self.max).contains(&x)
    }

    pub fn is_empty(self) -> bool {
        self.min > self.max
    }
}

impl Survey {
    pub fn new() -> Self {
        Self { sample: Vec::new(), stride: 1, seen: 0, extremes: Extent::EMPTY }
    }

    pub fn add(&mut self, x: f64) {
        if !x.is_finite() {
            return;
        }
        self.extremes.include(x);
        if self.seen.is_multiple_of(self.stride) {
            self.sample.push(x);
            if self.sample.len() == SAMPLE_SIZE {
                self.sample = self.sample.iter().copied().step_by(THINNING).collect();
                self.stride *= THINNING as u64;
            }
        }
        self.seen += 1;
    }

    /// Finds the bulk of the values, and what is near it. `None` if there are no values.
    pub fn finish(mut self, dimension: Dimension) -> Option<AxisFitter> {
        let last = self.sample.len().checked_sub(1)?;
        self.sample.sort_by(f64::total_cmp);
        let trimmed = if last < 2 { 0 } else { (last / TRIMMED_ONE_IN).max(1) };
        let (low, high) = (self.sample[trimmed], self.sample[last - trimmed]);
        let mut width = high - low;
        if width == 0.0 {
            let others = self.sample.iter().chain([&self.extremes.min, &self.extremes.max]).map(|x| (x - low).abs());
            width = others.filter(|&distance| distance > 0.0).reduce(f64::min).unwrap_or(0.0);
        }
        let limits =
            Extent { min: (low - NEAR_WIDTHS * width).max(f64::MIN), max: (high + NEAR_WIDTHS * width).min(f64::MAX) };
        Some(AxisFitter { dimension, limits, within: Extent::EMPTY, beyond: [Extent::EMPTY; 2] })
    }
}

/// A second look, to fit the axis to the values that are near the bulk.
pub struct AxisFitter {
    dimension: Dimension,
    limits: Extent,
    within: Extent,
    beyond: [Extent; 2],
}

impl AxisFitter {
    pub fn add(&mut self, x: f64) {
        if self.limits.contains(x) {
            self.within.include(x)
        } else {
            self.beyond[usize::from(x > self.limits.max)].include(x)
        }
    }

    /// For a bound or a band, which is not worth a margin of its own.
    pub fn add_if_near(&mut self, x: f64) {
        if self.limits.contains(x) {
            self.within.include(x);
        }
    }

    pub fn finish(self) -> Axis {
        let Extent { mut min, mut max } = self.within;
        let least_width = (min.abs().max(max.abs()) * LEAST_RELATIVE_WIDTH).max(LEAST_WIDTH);
        if max - min < least_width {
            let padding = if min == max { (least_width * LONE_VALUE_WIDTHS).max(1.0) } else { least_width };
            (min, max) = ((min - padding).max(f64::MIN), (max + padding).min(f64::MAX));
        }
        Axis { dimension: self.dimension, range: Extent { min, max }, beyond: self.beyond }
    }
}

pub struct Axis {
    dimension: Dimension,
    pub range: Extent,
    /// The values below and above the range.
    beyond: [Extent; 2],
}

impl Axis {
    /// From 0 to at least `most` rows, which is enough for every tick to be a whole number.
    pub fn of_counts(most: u64) -> Self {
        let dimension = Dimension { name: "rows".into(), unit: Unit::Number };
        Self {
            dimension,
            range: Extent { min: 0.0, max: most.max(SVG_TICKS as u64) as f64 },
            beyond: [Extent::EMPTY; 2],
        }
    }

    pub fn name(&self) -> String {
        let unit = if self.dimension.unit == Unit::Seconds { " (seconds)" } else { "" };
        format!("{}{unit}", self.dimension.name)
    }

    /// From 0 to 1 within the range. Halving first keeps the widest range from overflowing.
    pub fn fraction(&self, x: f64) -> f64 {
        (x / 2.0 - self.range.min / 2.0) / self.half_width()
    }

    /// Which of `count` equal cells `x` falls in, from 1. Cells 0 and `count + 1` are the margins.
    pub fn cell(&self, x: f64, count: usize) -> usize {
        match self.fraction(x) {
            _ if x < self.range.min => 0,
            _ if x > self.range.max => count + 1,
            fraction => 1 + ((fraction * count as f64) as usize).min(count - 1),
        }
    }

    /// The farthest value in the low (0) or high (1) margin, if it holds any.
    pub fn margin_label(&self, side: usize) -> Option<String> {
        let extent = Some(self.beyond[side]).filter(|extent| !extent.is_empty())?;
        let farthest = [extent.min, extent.max][side];
        Some(match self.dimension.unit {
            Unit::Number | Unit::Seconds => self.precise_label(farthest),
            Unit::TimeOfDay => self.label(farthest, 1.0),
            Unit::Date => self.label(farthest, DAY),
        })
    }

    pub fn precise_label(&self, x: f64) -> String {
        self.label(x, self.step(PRECISE_STEPS).max((x - self.range.min).abs() * FAR_PRECISION))
    }

    /// At most `count + 1` round values in the range, with their labels.
    pub fn ticks(&self, count: usize) -> Vec<(f64, String)> {
        let rough = self.half_width() / count as f64 * 2.0;
        let mut step = self.step(count);
        if matches!(self.dimension.unit, Unit::Date | Unit::TimeOfDay) && rough > 1.0 {
            match (CLOCK_STEPS.into_iter().find(|&step| step >= rough), self.month_ticks(rough)) {
                (Some(clock_step), _) => step = clock_step,
                (None, Some(ticks)) => return ticks,
                (None, None) => {}
            }
        }
        let first = (self.range.min / step).ceil();
        let values = (0..=count).map(|index| (first + index as f64) * step).filter(|&x| self.range.contains(x));
        values.map(|x| (x, self.label(x, step))).collect()
    }

    /// The smallest round step that covers the range in `count` steps.
    pub fn step(&self, count: usize) -> f64 {
        round_up(self.half_width() / count as f64 * 2.0)
    }

    pub fn label(&self, x: f64, step: f64) -> String {
        let pattern = match (self.dimension.unit, step) {
            (Unit::Number | Unit::Seconds, _) => return labels::number(x, step),
            (Unit::Date, DAY..) => "%Y-%m-%d",
            (Unit::Date, MINUTE..) => "%m-%d %H:%M",
            (_, MINUTE..) => "%H:%M",
            _ => "%H:%M:%S%.f",
        };
        let moment = DateTime::from_timestamp_micros((x * MICROSECONDS).round() as i64).filter(|_| x.is_finite());
        moment.map_or_else(|| labels::number(x, step), |moment| moment.format(pattern).to_string())
    }

    fn month_ticks(&self, rough: f64) -> Option<Vec<(f64, String)>> {
        let months = MONTH_STEPS.into_iter().find(|&months| f64::from(months) * MONTH >= rough);
        let months = months.unwrap_or(12 * round_up((rough / (12.0 * MONTH)).clamp(1.0, MOST_YEARS_IN_STEP)) as i32);
        let start = DateTime::from_timestamp(self.range.min as i64, 0)?;
        let first = (start.year() * 12 + start.month0() as i32).div_euclid(months) * months;
        let dates = (0..).map(|index| first + index * months);
        let dates =
            dates.map_while(|month| NaiveDate::from_ymd_opt(month.div_euclid(12), month.rem_euclid(12) as u32 + 1, 1));
        let ticks = dates
            .map(|date| (date.and_time(NaiveTime::MIN).and_utc().timestamp() as f64, date.format("%Y-%m").to_string()));
        Some(ticks.skip_while(|&(x, _)| x < self.range.min).take_while(|&(x, _)| x <= self.range.max).collect())
    }

    fn half_width(&self) -> f64 {
        self.range.max / 2.0 - self.range.min / 2.0
    }
}

/// The next of 1, 2, 5, 10, 20, ... and their tenths.
fn round_up(x: f64) -> f64 {
    let power = 10f64.powf(x.log10().floor());
    [1.0, 2.0, 5.0, 10.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|&step| step >= x)
        .unwrap_or(x)
        .min(LARGEST_STEP)
}
