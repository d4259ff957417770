//! Histograms and scatter plots as text or SVG. Nothing here knows of PostgreSQL.
//!
//! Points are counted into a fixed grid, so a chart's size does not depend on the number of rows.
//! Outliers are counted apart from the rest and drawn over them, so none is lost in a crowd.
#![forbid(unsafe_code)]

mod axis;
mod histogram;
mod labels;
mod scatter;
mod svg;

use bytemuck::{Pod, Zeroable};
pub use histogram::Histogram;
pub use scatter::Scatter;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Svg,
}

/// What an axis measures. Dates and times are in seconds.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Number,
    Seconds,
    Date,
    TimeOfDay,
}

pub struct Dimension {
    pub name: String,
    pub unit: Unit,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// The low and high end of the point's expected range, or NaN.
    band: [f64; 2],
    is_outlier: u64,
}

impl Point {
    pub fn new(x: f64, y: f64, band: [f64; 2], is_outlier: bool) -> Self {
        Self { x, y, band, is_outlier: is_outlier.into() }
    }

    pub fn is_outlier(self) -> bool {
        self.is_outlier != 0
    }
}

/// Points that can be read more than once. No coordinate is NaN.
pub trait Points {
    fn for_each(&mut self, visit: &mut dyn FnMut(Point));
}

/// The words around a chart.
#[derive(Default)]
pub struct Legend {
    pub title: String,
    /// What makes a point an outlier.
    pub rule: String,
    /// The low and high bound of y.
    pub bounds: [Option<f64>; 2],
    pub rows: u64,
    pub outliers: u64,
    pub hidden: u64,
    /// Rows with a NULL or NaN coordinate.
    pub unplaced: u64,
}

impl Legend {
    fn summary(&self) -> String {
        let count = |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let hidden = if self.hidden > 0 { " hidden" } else { "" };
        let unplaced = if self.unplaced > 0 { format!(", {} NULL or NaN", self.unplaced) } else { String::new() };
        format!("{}{unplaced}, {}{hidden}: {}", count(self.rows, "row"), count(self.outliers, "outlier"), self.rule)
    }

    /// Each bound with its name and value.
    fn bounds<'a>(&'a self, axis: &'a axis::Axis) -> impl Iterator<Item = (f64, String)> + 'a {
        let named = self.bounds.into_iter().zip(["low", "high"]);
        named.filter_map(|(bound, name)| {
            bound.map(|bound| (bound, format!("{name} bound {}", axis.precise_label(bound))))
        })
    }

    /// A text chart: its title, its summary and then `body`.
    fn text_chart(&self, body: impl IntoIterator<Item = String>) -> String {
        let lines = [self.title.clone(), self.summary(), String::new()].into_iter().chain(body);
        lines.map(|line| labels::fit(line.trim_end(), labels::TEXT_WIDTH)).collect::<Vec<_>>().join("\n")
    }

    /// The chart for when no point has a place on the axes.
    fn nothing_to_draw(&self, format: Format) -> String {
        const MESSAGE: &str = "There are no finite values to draw.";
        match format {
            Format::Text => self.text_chart([MESSAGE.into()]),
            Format::Svg => svg::document(self, |canvas| canvas.message(MESSAGE)),
        }
    }
}
