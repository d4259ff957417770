//! A Mahalanobis distance that outliers cannot spoil.
//!
//! Each column is put on a robust scale. The covariance is then refitted to the nearest rows, in the concentration
//! steps of Rousseeuw and Van Driessen (1999), from a deterministic start and with a ridge.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};

use super::Host;
use super::value::FIRST_INEXACT_INTEGER;

/// A fit takes time as the square of this, or its cube where values are missing.
pub const MAX_COLUMNS: usize = 100;
const SAMPLE_ROWS: usize = 4096;
const MOST_REPEATS: u64 = 100;
const CONCENTRATION_STEPS: usize = 8;
const KEPT_SHARE: f64 = 0.75;
/// Added to each scaled variance, so that constant and collinear columns still have an inverse.
const RIDGE: f64 = 0.005;
/// The standard deviation of normal values, over their median and their mean absolute deviation.
const PER_MEDIAN_DEVIATION: f64 = 1.4826;
const PER_MEAN_DEVIATION: f64 = 1.2533;
/// Scaled values stop here, so that their squares are finite.
const FARTHEST: f64 = 1e100;
/// The bulk of a column of huge whole numbers must span this many steps of float8.
const FEWEST_STEPS: f64 = 1000.0;
/// The odd constant of SplitMix64.
const MIXER: u64 = 0xbf58_476d_1ce4_e5b9;

/// The distinct rows with the lowest hashes, which are the same in any order. A missing value is NaN.
#[derive(Default)]
pub struct Sample {
    /// With the number of times that each came.
    rows: BTreeMap<(u64, Vec<u64>), u64>,
}

impl Sample {
    pub fn add(&mut self, row: &[f64]) {
        let bits = row.iter().map(|x| x.to_bits());
        let hash = bits.clone().fold(MIXER, |hash, bits| mix(mix(hash ^ bits)));
        if self.rows.len() == SAMPLE_ROWS && self.rows.last_key_value().is_some_and(|((last, _), _)| hash > *last) {
            return;
        }
        *self.rows.entry((hash, bits.collect())).or_default() += 1;
        if self.rows.len() > SAMPLE_ROWS {
            self.rows.pop_last();
        }
    }

    /// The first column whose values are so large, and most of them so close, that float8 may have merged them.
    pub fn coarse_column(&self) -> Option<usize> {
        let width = self.rows.keys().next()?.1.len();
        (0..width).find(|&column| {
            let values = || self.rows.keys().map(|(_, bits)| f64::from_bits(bits[column])).filter(|x| x.is_finite());
            values().any(|x| x.abs() >= FIRST_INEXACT_INTEGER) && {
                let values = sorted(values());
                let [low, median, high] = [0.1, 0.5, 0.9].map(|share| quantile(&values, share));
                median.abs() >= FIRST_INEXACT_INTEGER && high - low < FEWEST_STEPS * f64::EPSILON * median.abs()
            }
        })
    }

    /// At most [`SAMPLE_ROWS`] rows, each repeated in proportion to how often it came.
    fn repeated(&self) -> Vec<Vec<f64>> {
        // Where rows have been left out, a very common one that was kept by chance would swamp the rest.
        let most = if self.rows.len() == SAMPLE_ROWS { MOST_REPEATS } else { u64::MAX };
        let total: u64 = self.rows.values().map(|&count| count.min(most)).sum();
        let share = (SAMPLE_ROWS as f64 / total as f64).min(1.0);
        let mut repeated = Vec::new();
        let mut passed = 0;
        for ((_, bits), &count) in &self.rows {
            passed += count.min(most);
            repeated
                .resize((passed as f64 * share).round() as usize, bits.iter().copied().map(f64::from_bits).collect());
        }
        repeated
    }
}

fn mix(bits: u64) -> u64 {
    (bits ^ (bits >> 32)).wrapping_mul(MIXER)
}

/// The value with that share of the sorted ones below it.
fn quantile(sorted: &[f64], share: f64) -> f64 {
    let rank = (sorted.len() - 1) as f64 * share;
    sorted[rank.floor() as usize].midpoint(sorted[rank.ceil() as usize])
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// How one column is scaled.
#[derive(Clone, Copy)]
struct Axis {
    /// If positive, the scale is logarithmic above this, and goes on straight below it to take in 0 and less.
    knee: f64,
    center: f64,
    spread: f64,
}

impl Axis {
    fn fit(values: impl Iterator<Item = f64>) -> Self {
        let values = sorted(values.filter(|x| x.is_finite()));
        let mut axis = Self { knee: 0.0, center: 0.0, spread: 1.0 };
        if values.is_empty() {
            return axis;
        }
        let [least, low, median, high] = [0.01, 0.1, 0.5, 0.9].map(|share| quantile(&values, share));
        let skew = ((high - median) / (median - low)).ln();
        let skew_of_logs = ((high / median).ln() / (median / low).ln()).ln();
        if least > 0.0 && skew_of_logs.abs() < skew {
            axis.knee = least / 4.0;
        }
        axis.center = axis.scaled(median, f64::MAX);
        let deviations = sorted(values.iter().map(|&x| axis.scaled(x, f64::MAX).abs()));
        let mean_deviation: f64 = deviations.iter().map(|deviation| deviation / values.len() as f64).sum();
        let spreads =
            [PER_MEDIAN_DEVIATION * quantile(&deviations, 0.5), PER_MEAN_DEVIATION * mean_deviation, median.abs()];
        axis.spread = spreads.into_iter().find(|&spread| spread > 0.0).unwrap_or(1.0).min(f64::MAX);
        axis
    }

    fn scaled_if_finite(&self, x: f64) -> f64 {
        if x.is_finite() { self.scaled(x, FARTHEST) } else { f64::NAN }
    }

    fn scaled(&self, x: f64, farthest: f64) -> f64 {
        let straightened = match self.knee > 0.0 {
            true if x > self.knee => x.ln(),
            true => self.knee.ln() + (x - self.knee) / self.knee,
            false => x,
        };
        ((straightened - self.center) / self.spread).clamp(-farthest, farthest)
    }
}

/// The center and shape of the bulk of the rows.
pub struct Model {
    axes: Vec<Axis>,
    center: DVector<f64>,
    /// The inverse of the covariance.
    precision: DMatrix<f64>,
    /// Of the row last measured: its scaled offset from the center, and the precision times that.
    offset: DVector<f64>,
    gradient: DVector<f64>,
}

impl Model {
    fn new(axes: Vec<Axis>, center: DVector<f64>, precision: DMatrix<f64>) -> Self {
        Self { offset: center.clone(), gradient: center.clone(), axes, center, precision }
    }

    /// `None` without rows. They must all have one length.
    pub fn fit(sample: &Sample, host: impl Host) -> Option<Self> {
        let mut rows = sample.repeated();
        let width = rows.first()?.len();
        let axes = (0..width).map(|column| Axis::fit(rows.iter().map(|row| row[column]))).collect();
        let mut model = Self::new(axes, DVector::zeros(width), DMatrix::identity(width, width));
        rows.iter_mut()
            .flat_map(|row| row.iter_mut().zip(&model.axes))
            .for_each(|(x, axis)| *x = axis.scaled_if_finite(*x));
        let has_gaps = rows.iter().flatten().any(|x| x.is_nan());
        let kept = (rows.len() as f64 * KEPT_SHARE).ceil();
        // Few rows for their columns show correlations that are only chance.
        let ridge = RIDGE + (width as f64 / kept).powi(2);
        let mut offsets = DMatrix::zeros(width, rows.len());
        let mut previous = Vec::new();
        for _ in 0..CONCENTRATION_STEPS {
            let mut distances = Vec::with_capacity(rows.len());
            for (index, row) in rows.iter().enumerate() {
                host.allow_cancel();
                model.offset.copy_from_slice(row);
                distances.push((model.distance_of_scaled(row), index));
                offsets.set_column(index, &model.offset);
            }
            distances.select_nth_unstable_by(kept as usize - 1, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            let mut is_near = vec![false; rows.len()];
            distances[..kept as usize].iter().for_each(|&(_, index)| is_near[index] = true);
            // The same rows would give the same fit, unless it fills in their gaps.
            if is_near == previous && !has_gaps {
                break;
            }

            let nearest =
                || offsets.column_iter().zip(&is_near).filter_map(|(offset, &is_near)| is_near.then_some(offset));
            let mean = nearest().fold(DVector::zeros(width), |sum, offset| sum + offset) / kept;
            let mut covariance = DMatrix::from_diagonal_element(width, width, ridge);
            let mut deviation = DVector::zeros(width);
            for offset in nearest() {
                host.allow_cancel();
                offset.sub_to(&mean, &mut deviation);
                covariance.ger(1.0 / kept, &deviation, &deviation, 1.0);
            }
            previous = is_near;
            // Huge values in over a quarter of the rows can drown the ridge. The step before then stands.
            let Some(factors) = covariance.cholesky() else { break };
            model.precision = factors.inverse();
            model.center += mean;
        }
        Some(model)
    }

    pub fn width(&self) -> usize {
        self.axes.len()
    }

    /// Over the row's finite values.
    pub fn distance(&mut self, row: &[f64]) -> f64 {
        for ((scaled, &x), axis) in self.offset.as_mut_slice().iter_mut().zip(row).zip(&self.axes) {
            *scaled = axis.scaled_if_finite(x);
        }
        self.distance_of_scaled(row)
    }

    /// The same for a row whose scaled values are in `offset`. `row` tells which are missing.
    fn distance_of_scaled(&mut self, row: &[f64]) -> f64 {
        for ((offset, center), x) in self.offset.as_mut_slice().iter_mut().zip(self.center.as_slice()).zip(row) {
            *offset = if x.is_finite() { *offset - center } else { 0.0 };
        }
        self.gradient.gemv(1.0, &self.precision, &self.offset, 0.0);
        if !row.iter().all(|x| x.is_finite()) {
            self.fill_in(row);
        }
        self.offset.dot(&self.gradient).max(0.0).sqrt()
    }

    /// Gives each missing value what the others predict, which leaves the distance that they have alone.
    fn fill_in(&mut self, row: &[f64]) {
        let missing: Vec<_> = (0..row.len()).filter(|&column| !row[column].is_finite()).collect();
        let Some(factors) = self.precision.select_rows(&missing).select_columns(&missing).cholesky() else { return };
        for (&column, shift) in missing.iter().zip(&factors.solve(&self.gradient.select_rows(&missing))) {
            self.offset[column] = -shift;
        }
        self.gradient.gemv(1.0, &self.precision, &self.offset, 0.0);
    }

    /// How far each value of the row last measured is from what the others predict, in standard deviations.
    pub fn residuals(&self) -> impl Iterator<Item = f64> {
        (0..self.width()).map(|column| self.gradient[column] / self.precision[(column, column)].sqrt())
    }

    pub fn to_numbers(&self) -> Vec<f64> {
        let axes = self.axes.iter().flat_map(|axis| [axis.knee, axis.center, axis.spread]);
        axes.chain(self.center.iter().chain(&self.precision).copied()).collect()
    }

    /// `None` unless they are as many as a model of that width has.
    pub fn from_numbers(numbers: &[f64], width: usize) -> Option<Self> {
        let (axes, rest) = numbers.split_at_checked(3 * width)?;
        let (center, precision) = rest.split_at_checked(width).filter(|(_, rest)| rest.len() == width * width)?;
        let axes = axes.as_chunks().0.iter().map(|&[knee, center, spread]| Axis { knee, center, spread }).collect();
        Some(Self::new(axes, DVector::from_column_slice(center), DMatrix::from_column_slice(width, width, precision)))
    }
}
