//! The page, axes and marks of an SVG chart.

use plotters::coord::Shift;
use plotters::element::{DashedPathElement, Drawable, PointCollection};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::Axis;
use super::{Legend, labels};

type Pixel = (i32, i32);

const SIZE: (u32, u32) = (820, 520);
const RIGHT: i32 = 790;
const TOP: i32 = 96;
const BOTTOM: i32 = 436;
/// The thickness of the strip for values that are off the scale.
const MARGIN: i32 = 28;
/// About how wide a digit is.
const CHARACTER: i32 = 7;

const TEXT: RGBColor = RGBColor(40, 40, 40);
const GRID: RGBColor = RGBColor(228, 228, 228);
const BAND: RGBColor = RGBColor(214, 230, 245);

/// The two colours can be told apart with any kind of colour blindness.
#[derive(Clone, Copy)]
pub enum Ink {
    Ordinary,
    Outlier,
}

impl Ink {
    fn color(self) -> RGBColor {
        match self {
            Self::Ordinary => RGBColor(0, 114, 178),
            Self::Outlier => RGBColor(213, 94, 0),
        }
    }
}

/// Where an axis lies on the page, with the middle of each margin.
pub struct Track {
    start: i32,
    end: i32,
    margins: [i32; 2],
}

impl Track {
    fn new(axis: &Axis, from: i32, to: i32) -> Self {
        let inward = (to - from).signum();
        let [low, high] =
            [0, 1].map(|side| inward * (6 + if axis.margin_label(side).is_some() { MARGIN + 6 } else { 0 }));
        Self { start: from + low, end: to - high, margins: [from + inward * MARGIN / 2, to - inward * MARGIN / 2] }
    }

    pub fn along(&self, fraction: f64) -> i32 {
        self.start + (fraction * f64::from(self.end - self.start)).round() as i32
    }

    pub fn place(&self, axis: &Axis, value: f64) -> i32 {
        if axis.range.contains(value) {
            self.along(axis.fraction(value))
        } else {
            self.margins[usize::from(value > axis.range.max)]
        }
    }

    pub fn margin_span(&self, side: usize) -> (i32, i32) {
        (self.margins[side] - MARGIN / 4, self.margins[side] + MARGIN / 4)
    }
}

pub struct Frame {
    pub x: Track,
    pub y: Track,
}

pub struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

/// A standalone file with the legend's title and summary, and whatever `draw` adds.
pub fn document(legend: &Legend, draw: impl FnOnce(&mut Canvas)) -> String {
    let mut file = String::new();
    let mut canvas = Canvas(SVGBackend::with_string(&mut file, SIZE).into_drawing_area());
    canvas.draw(Rectangle::new([(0, 0), (SIZE.0 as i32, SIZE.1 as i32)], WHITE.filled()));
    canvas.text(&labels::fit(&legend.title, 70), (20, 24), 22, HPos::Left);
    canvas.text(&labels::fit(&legend.summary(), 110), (20, 50), 15, HPos::Left);
    draw(&mut canvas);
    drop(canvas);
    file
}

impl<'a> Canvas<'a> {
    pub fn message(&self, message: &str) {
        self.text(message, (SIZE.0 as i32 / 2, SIZE.1 as i32 / 2), 18, HPos::Center);
    }

    /// Draws the grid, the margins and the labels of both axes.
    pub fn axes(&self, x: &Axis, y: &Axis) -> Frame {
        let (y_ticks, y_ends) = (y.ticks(8), [y.margin_label(0), y.margin_label(1)]);
        let widest =
            y_ticks.iter().map(|(_, label)| label).chain(y_ends.iter().flatten()).map(String::len).max().unwrap_or(0);
        let left = 30 + CHARACTER * widest as i32;
        let frame = Frame { x: Track::new(x, left, RIGHT), y: Track::new(y, BOTTOM, TOP) };

        for (tick, label) in y_ticks {
            let height = frame.y.place(y, tick);
            self.draw(PathElement::new([(left, height), (RIGHT, height)], GRID));
            self.text(&label, (left - 8, height), 14, HPos::Right);
        }
        let mut free_from = 0;
        for (tick, label) in x.ticks(8) {
            let (across, half) = (frame.x.place(x, tick), CHARACTER * label.len() as i32 / 2);
            self.draw(PathElement::new([(across, TOP), (across, BOTTOM)], GRID));
            if across - half >= free_from && across + half <= SIZE.0 as i32 {
                self.text(&label, (across, BOTTOM + 14), 14, HPos::Center);
                free_from = across + half + CHARACTER;
            }
        }
        for (side, (anchor, words)) in [(HPos::Left, "down to"), (HPos::Right, "up to")].into_iter().enumerate() {
            if let Some(label) = &y_ends[side] {
                let middle = frame.y.margins[side];
                self.draw(Rectangle::new([(left, middle - MARGIN / 2), (RIGHT, middle + MARGIN / 2)], GRID.filled()));
                self.text(label, (left - 8, middle), 14, HPos::Right);
            }
            if let Some(label) = x.margin_label(side) {
                let middle = frame.x.margins[side];
                self.draw(Rectangle::new([(middle - MARGIN / 2, TOP), (middle + MARGIN / 2, BOTTOM)], GRID.filled()));
                self.text(&format!("{words} {label}"), ([left, RIGHT][side], BOTTOM + 34), 14, anchor);
            }
        }
        self.draw(PathElement::new([(left, TOP), (left, BOTTOM), (RIGHT, BOTTOM)], TEXT));
        self.text(&labels::fit(&y.name(), 100), (20, TOP - 16), 15, HPos::Left);
        self.text(&labels::fit(&x.name(), 44), ((left + RIGHT) / 2, BOTTOM + 34), 15, HPos::Center);
        if y_ends.into_iter().chain([0, 1].map(|side| x.margin_label(side))).any(|end| end.is_some()) {
            self.text("grey: off the scale", (RIGHT, TOP - 16), 14, HPos::Right);
        }
        frame
    }

    /// Explains the marks, below the chart.
    pub fn key(&self, bounds: impl Iterator<Item = String>, has_band: bool) {
        let height = BOTTOM + 64;
        for (x, ink, name) in [(26, Ink::Ordinary, "ordinary"), (116, Ink::Outlier, "outlier")] {
            self.marker((x, height), ink, u64::MAX);
            self.text(name, (x + 10, height), 14, HPos::Left);
        }
        let bounds: Vec<_> = bounds.collect();
        if has_band {
            self.band(vec![(196, height - 6), (220, height - 6), (220, height + 6), (196, height + 6)]);
            self.text("expected range", (228, height), 14, HPos::Left);
        } else if !bounds.is_empty() {
            self.dashes((196, height), (220, height));
            self.text(&bounds.join(", "), (228, height), 14, HPos::Left);
        }
    }

    /// One mark for `count` points. The more ordinary points it stands for, the darker it is.
    pub fn marker(&self, at: Pixel, ink: Ink, count: u64) {
        match ink {
            Ink::Ordinary => {
                self.draw(Circle::new(at, 3, ink.color().mix(f64::from((count.ilog2() + 4).min(8)) / 8.0).filled()))
            }
            Ink::Outlier => self.draw(Circle::new(at, 4, ink.color().filled())),
        }
    }

    pub fn rectangle(&self, top_left: Pixel, bottom_right: Pixel, ink: Ink) {
        self.draw(Rectangle::new([top_left, bottom_right], ink.color().filled()));
    }

    pub fn band(&self, outline: Vec<Pixel>) {
        self.draw(Polygon::new(outline, BAND.filled()));
    }

    pub fn dashes(&self, from: Pixel, to: Pixel) {
        self.draw(DashedPathElement::new([from, to], 9, 6, TEXT));
    }

    fn text(&self, text: &str, at: Pixel, size: i32, anchor: HPos) {
        let style = ("sans-serif", size).into_font().color(&TEXT).pos(Pos::new(anchor, VPos::Center));
        self.draw(Text::new(text.to_owned(), at, style));
    }

    fn draw<E: Drawable<SVGBackend<'a>>>(&self, element: E)
    where
        for<'b> &'b E: PointCollection<'b, Pixel>,
    {
        self.0.draw(&element).expect("drawing into a string cannot fail");
    }
}
