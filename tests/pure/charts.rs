//! The layout of axes, histograms and scatter plots.

#[allow(dead_code, clippy::duplicate_mod, reason = "these are private to the charts")]
#[path = "../../src/explore/chart"]
mod private {
    pub mod axis;
    pub mod labels;
    use crate::explore::chart::{Dimension, Unit};
}

use rand::prelude::*;
use unicode_width::UnicodeWidthStr;
use zscore_tests::samples::{pick, seeded};

use crate::explore::chart::{Dimension, Format, Histogram, Legend, Point, Points, Scatter, Unit};
use crate::numbers::{SHAPES, number};
use private::axis::{Axis, Survey};
use private::labels::{self, TEXT_WIDTH};

const AWKWARD_NAME: &str = "<a>&\"\u{7}値";

impl Points for Vec<Point> {
    fn for_each(&mut self, visit: &mut dyn FnMut(Point)) {
        self.iter().copied().for_each(visit);
    }
}

fn dimension(unit: Unit) -> Dimension {
    Dimension { name: AWKWARD_NAME.repeat(20), unit }
}

fn legend() -> Legend {
    Legend { title: AWKWARD_NAME.repeat(20), ..Legend::default() }
}

fn axis_of(values: &[f64], unit: Unit) -> Axis {
    let mut survey = Survey::new();
    values.iter().for_each(|&x| survey.add(x));
    let mut fitter = survey.finish(dimension(unit)).expect("some values");
    values.iter().for_each(|&x| fitter.add(x));
    fitter.finish()
}

fn tick_labels(values: &[f64], unit: Unit) -> Vec<String> {
    axis_of(values, unit).ticks(4).into_iter().map(|(_, label)| label).collect()
}

fn random_values(rng: &mut StdRng, shape: u64) -> Vec<f64> {
    (0..pick(rng, &[1, 2, 30, 5000])).map(|_| number(rng, shape % SHAPES).hi).collect()
}

/// The label and the count of each bin of a text histogram.
fn bins(chart: &str) -> Vec<(&str, usize)> {
    let rows = chart.lines().filter_map(|line| line.split_once(" |")?.0.rsplit_once(' '));
    rows.filter_map(|(label, count)| Some((label.trim(), count.parse().ok()?))).collect()
}

fn histogram(values: &[f64], format: Format) -> String {
    let mut points: Vec<_> = values.iter().map(|&y| Point::new(y, y, [f64::NAN; 2], y < 0.0)).collect();
    Histogram::new(&mut points, legend(), dimension(Unit::Number)).draw(format)
}

#[test]
fn ticks_are_round_in_their_unit() {
    assert_eq!(tick_labels(&[0.05, 0.75], Unit::Number), ["0.2", "0.4", "0.6"]);
    assert_eq!(tick_labels(&[0.0, 43_200.0], Unit::TimeOfDay), ["00:00", "03:00", "06:00", "09:00", "12:00"]);
    assert_eq!(tick_labels(&[0.0, 360.0 * 86_400.0], Unit::Date), ["1970-01", "1970-04", "1970-07", "1970-10"]);
}

#[test]
fn a_far_value_goes_in_the_margin() {
    let values: Vec<_> = (0..=100).map(f64::from).chain([1e6]).collect();
    let axis = axis_of(&values, Unit::Number);
    assert_eq!([axis.range.min, axis.range.max], [0.0, 100.0]);
    assert_eq!([axis.margin_label(0), axis.margin_label(1)], [None, Some("1000000".into())]);
    assert_eq!([-1.0, 0.0, 55.0, 100.0, 1e6].map(|x| axis.cell(x, 10)), [0, 1, 6, 10, 11]);
}

#[test]
fn any_axis_keeps_its_values_and_ticks_in_order() {
    for case in 0..8 * SHAPES {
        let rng = &mut seeded(case);
        let mut values = random_values(rng, case);
        let could_be_times = values.iter().all(|seconds| seconds.abs() < 1e11);
        let unit = if could_be_times { pick(rng, &[Unit::Number, Unit::Date, Unit::TimeOfDay]) } else { Unit::Number };
        let axis = axis_of(&values, unit);
        values.sort_by(f64::total_cmp);
        assert!(axis.range.min < axis.range.max && axis.range.contains(values[values.len() / 2]), "case {case}");
        let cells: Vec<_> = values.iter().map(|&x| axis.cell(x, 20)).collect();
        assert!(cells.is_sorted(), "case {case}");
        assert_eq!(axis.margin_label(0).is_some(), cells.contains(&0), "case {case}");
        assert_eq!(axis.margin_label(1).is_some(), cells.contains(&21), "case {case}");

        let ticks: Vec<_> = axis.ticks(8).into_iter().map(|(x, _)| x).collect();
        assert!((1..=9).contains(&ticks.len()), "case {case}: {ticks:?}");
        assert!(ticks.is_sorted_by(|a, b| a < b) && ticks.iter().all(|&x| axis.range.contains(x)), "case {case}");
    }
}

#[test]
fn a_bin_holds_the_values_from_its_label_to_the_next() {
    for case in 0..20 {
        let rng = &mut seeded(case);
        let per_one = pick(rng, &[1.0, 10.0, 1000.0]);
        let most = pick(rng, &[3, 20, 700]);
        let values: Vec<_> = (0..300).map(|_| f64::from(rng.random_range(-most..=most)) / per_one).collect();
        let chart = histogram(&values, Format::Text);
        let mut end = f64::INFINITY;
        for (label, count) in bins(&chart).into_iter().rev() {
            let start = label.parse().expect(&chart);
            assert_eq!(count, values.iter().filter(|x| (start..end).contains(*x)).count(), "{label} in\n{chart}");
            end = start;
        }
        assert!(values.iter().all(|&x| x >= end), "{chart}");
    }
}

#[test]
fn any_histogram_counts_every_value_and_fits_its_page() {
    for case in 0..4 * SHAPES {
        let values = random_values(&mut seeded(case), case);
        let chart = histogram(&values, Format::Text);
        assert_eq!(bins(&chart).iter().map(|(_, count)| count).sum::<usize>(), values.len(), "{chart}");
        assert!(chart.lines().all(|line| line.width() <= TEXT_WIDTH), "{chart}");
        roxmltree::Document::parse(&histogram(&values, Format::Svg)).expect("well-formed XML");
    }
}

#[test]
fn one_outlier_shows_in_any_crowd() {
    for case in 0..2 * SHAPES {
        let rng = &mut seeded(case);
        let values = random_values(rng, case);
        let outlier = rng.random_range(0..values.len());
        let point = |(index, &y)| Point::new(number(rng, case / 2).hi, y, [f64::NAN; 2], index == outlier);
        let mut points: Vec<_> = values.iter().enumerate().map(point).collect();
        let mut draw = |format| {
            Scatter::new(&mut points, legend(), dimension(Unit::Number), dimension(Unit::Number), format).draw()
        };
        // The key shows one more.
        let text = draw(Format::Text);
        assert_eq!(text.matches('X').count(), 2, "{text}");
        let svg = draw(Format::Svg);
        let document = roxmltree::Document::parse(&svg).expect("well-formed XML");
        assert_eq!(document.descendants().filter(|node| node.attribute("fill") == Some("#D55E00")).count(), 2);
    }
}

#[test]
fn labels_have_the_digits_and_the_width_that_they_need() {
    assert_eq!(labels::number(1234.5678, 0.01), "1234.57");
    assert_eq!(labels::number(-1e-17, 0.1), "0");
    assert_eq!(labels::number(2.5e20, 5e19), "2.5e20");
    assert_eq!(labels::fit("a\tb", 3), "a?b");
    assert_eq!(labels::fit("値値値値", 7), "値値...");
}
