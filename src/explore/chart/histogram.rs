//! The distribution of one column.

use super::axis::{Axis, Survey};
use super::labels::{self, TEXT_WIDTH};
use super::svg::{self, Ink};
use super::{Dimension, Format, Legend, Points};

/// At most about this many bins: a screen of text, or bars that are a dozen pixels wide.
const TEXT_BINS: usize = 25;
const SVG_BINS: usize = 60;
/// A margin at either end, and the bin in which the range ends.
const EXTRA_BINS: usize = 3;
/// The columns of a line that no bar may use: the spaces, the axis, and the rounding up of each of the two bars.
const LINE_OVERHEAD: usize = 6;
/// In pixels. However rare, a value stays visible.
const LEAST_BAR_HEIGHT: i32 = 4;
/// In steps. It keeps 0.3 out of the bin that ends at 0.3.
const EDGE_NUDGE: f64 = 1e-9;

pub struct Histogram<'a> {
    points: &'a mut dyn Points,
    legend: Legend,
    dimension: Dimension,
}

/// Bins of a round width, with a margin bin at either end.
struct Bins {
    axis: Axis,
    step: f64,
    /// The first bin starts at this multiple of `step`.
    first: f64,
    /// The ordinary values and the outliers in each.
    counts: Vec<[u64; 2]>,
}

impl<'a> Histogram<'a> {
    pub fn new(points: &'a mut dyn Points, legend: Legend, dimension: Dimension) -> Self {
        Self { points, legend, dimension }
    }

    pub fn draw(self, format: Format) -> String {
        let Self { points, legend, dimension } = self;
        match (
            Bins::count(points, &legend, dimension, if format == Format::Text { TEXT_BINS } else { SVG_BINS }),
            format,
        ) {
            (None, _) => legend.nothing_to_draw(format),
            (Some(bins), Format::Text) => legend.text_chart(bins.text(&legend)),
            (Some(bins), Format::Svg) => svg::document(&legend, |canvas| bins.svg(&legend, canvas)),
        }
    }
}

impl Bins {
    fn count(points: &mut dyn Points, legend: &Legend, dimension: Dimension, most_bins: usize) -> Option<Self> {
        let mut survey = Survey::new();
        let mut all_whole = true;
        points.for_each(&mut |point| {
            survey.add(point.y);
            all_whole &= point.y == point.y.trunc();
        });
        let mut fitter = survey.finish(dimension)?;
        points.for_each(&mut |point| fitter.add(point.y));
        legend.bounds.into_iter().flatten().for_each(|bound| fitter.add_if_near(bound));
        let axis = fitter.finish();

        // Bins narrower than 1 would comb whole numbers into stripes.
        let step = axis.step(most_bins).max(if all_whole { 1.0 } else { 0.0 });
        let first = multiples(axis.range.min, step);
        let counts = vec![[0; 2]; ((multiples(axis.range.max, step) - first) as usize).min(2 * most_bins) + EXTRA_BINS];
        let mut bins = Self { axis, step, first, counts };
        points.for_each(&mut |point| {
            let bin = bins.of(point.y);
            bins.counts[bin][usize::from(point.is_outlier())] += 1;
        });
        Some(bins)
    }

    fn of(&self, x: f64) -> usize {
        match self.axis.cell(x, 1) {
            0 => 0,
            1 => (1 + (multiples(x, self.step) - self.first) as usize).min(self.counts.len() - 2),
            _ => self.counts.len() - 1,
        }
    }

    fn start(&self, bin: usize) -> f64 {
        ((self.first + bin as f64 - 1.0) * self.step).clamp(f64::MIN, f64::MAX)
    }

    fn tallest(&self) -> u64 {
        self.counts.iter().map(|[ordinary, outliers]| ordinary + outliers).max().unwrap_or(1)
    }

    fn text(&self, legend: &Legend) -> Vec<String> {
        let last = self.counts.len() - 1;
        let label = |bin: usize| match bin {
            0 => self.axis.margin_label(0).map(|label| format!("down to {label}")),
            _ if bin == last => self.axis.margin_label(1).map(|label| format!("up to {label}")),
            _ => Some(self.axis.label(self.start(bin), self.step)),
        };
        let margin = (0..=last).filter_map(label).map(|label| label.len()).max().unwrap_or(0).max("from".len());
        let digits = self.tallest().to_string().len().max("rows".len());
        let longest = TEXT_WIDTH - margin - digits - LINE_OVERHEAD;
        let bar = |glyph: &str, count: u64| {
            glyph.repeat((count as f64 * longest as f64 / self.tallest() as f64).ceil() as usize)
        };

        let mut lines =
            vec![labels::fit(&self.axis.name(), TEXT_WIDTH), format!("{:>margin$} {:>digits$} |", "from", "rows")];
        let bounds: Vec<_> = legend.bounds(&self.axis).collect();
        for (bin, &[ordinary, outliers]) in self.counts.iter().enumerate() {
            let is_high = |name: &String| name.starts_with("high");
            let rules = |high: bool| {
                let here = bounds.iter().filter(move |(bound, name)| self.of(*bound) == bin && is_high(name) == high);
                here.map(|(_, name)| format!("{:width$} |--- {name} ---", "", width = margin + digits + 1))
            };
            // A bound goes on the side of its bin that leaves most of the bin's values on their own side of it.
            let is_mostly_outliers = outliers > ordinary;
            lines.extend(rules(is_mostly_outliers));
            if let Some(label) = label(bin) {
                lines.push(format!(
                    "{label:>margin$} {:>digits$} |{}{}",
                    ordinary + outliers,
                    bar("#", ordinary),
                    bar("X", outliers)
                ));
            }
            lines.extend(rules(!is_mostly_outliers));
        }
        lines.push("# ordinary   X outlier".into());
        lines
    }

    fn svg(mut self, legend: &Legend, canvas: &mut svg::Canvas) {
        let last = self.counts.len() - 1;
        let tallest = self.tallest();
        (self.axis.range.min, self.axis.range.max) = (self.start(1), self.start(last));
        let heights = Axis::of_counts(tallest);
        let area = canvas.axes(&self.axis, &heights);

        for (bin, &[ordinary, outliers]) in self.counts.iter().enumerate() {
            let (left, right) = match bin {
                _ if bin > 0 && bin < last => (
                    area.x.along(self.axis.fraction(self.start(bin))),
                    area.x.along(self.axis.fraction(self.start(bin + 1))) - 1,
                ),
                _ => area.x.margin_span(usize::from(bin > 0)),
            };
            let mut base = area.y.along(0.0);
            for (count, ink) in
                [(ordinary, Ink::Ordinary), (outliers, Ink::Outlier)].into_iter().filter(|&(count, _)| count > 0)
            {
                let height = (area.y.along(0.0) - area.y.along(heights.fraction(count as f64))).max(LEAST_BAR_HEIGHT);
                canvas.rectangle((left, base - height), (right, base), ink);
                base -= height;
            }
        }
        for (bound, _) in legend.bounds(&self.axis).filter(|&(bound, _)| self.axis.range.contains(bound)) {
            let x = area.x.along(self.axis.fraction(bound));
            canvas.dashes((x, area.y.along(1.0)), (x, area.y.along(0.0)));
        }
        canvas.key(legend.bounds(&self.axis).map(|(_, name)| name), false);
    }
}

/// How many whole steps fit in `x`.
fn multiples(x: f64, step: f64) -> f64 {
    (x / step + EDGE_NUDGE).floor()
}
