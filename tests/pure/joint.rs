//! The Mahalanobis distance.

use allocator_api2::alloc::Global;
use approx::assert_relative_eq;
use rand::Rng;
use rand_distr::StandardNormal;
use zscore_tests::samples::seeded;

use crate::stats::joint::{Model, Sample};

/// Standard normal pairs with a correlation of 0.8.
fn pairs() -> Vec<[f64; 2]> {
    let mut rng = seeded(1);
    let draws = (0..20_000).map(|_| [rng.sample(StandardNormal), rng.sample(StandardNormal)]);
    draws.map(|[a, b]: [f64; 2]| [a, 0.8 * a + 0.6 * b]).collect()
}

fn fit<'a>(rows: impl Iterator<Item = &'a [f64; 2]>) -> Model {
    let mut sample = Sample::default();
    rows.for_each(|row| sample.add(row));
    Model::fit(&sample, Global).unwrap()
}

#[test]
fn distances_are_in_the_proportions_of_the_true_covariance_despite_outliers() {
    let mut rows = pairs();
    rows[..2000].iter_mut().for_each(|row| row[0] += 1000.0);
    let mut model = fit(rows.iter());
    let along = model.distance(&[5.0, 5.0]);
    assert_relative_eq!(model.distance(&[5.0, -5.0]) / along, 3.0, max_relative = 0.1);
    assert_relative_eq!(model.distance(&[5.0, f64::NAN]) / along, 0.9_f64.sqrt(), max_relative = 0.05);
}

#[test]
fn the_fit_is_the_same_in_any_order() {
    let rows = pairs();
    assert_eq!(fit(rows.iter()).to_numbers(), fit(rows.iter().rev()).to_numbers());
}

#[test]
fn repeated_rows_count_as_often_as_they_come() {
    let rows = pairs();
    let common = rows.iter().filter(|row| row[0] > 0.0).flat_map(|row| [row; 20]);
    let mut model = fit(rows.iter().chain(common));
    assert!(model.distance(&[0.6, 0.48]) < model.distance(&[0.0, 0.0]) / 2.0);
}
