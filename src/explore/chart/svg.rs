//! The page, axes and marks of an SVG chart.

use plotters::coord::Shift;
use plotters::element::{DashedPathElement, Drawable, PointCollection};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::{Axis, SVG_TICKS};
use super::{Legend, labels};

type Pixel = (i32, i32);

// The page, in pixels from its top left corner.
const SIZE: (u32, u32) = (820, 520);
/// The edges of the plot. Its left one makes room for the labels.
const RIGHT: i32 = 790;
const TOP: i32 = 96;
const BOTTOM: i32 = 436;
/// The thickness of the strip for values that are off the scale.
const MARGIN: i32 = 28;
/// About how wide a digit is.
const CHARACTER: i32 = 7;
/// Keeps a marker at the end of the range clear of the axis and the margin.
const PADDING: i32 = 6;
/// Where the headings start, and the least room to the left of the plot.
const INDENT: i32 = 20;
const LEAST_LEFT: i32 = 30;
/// Between a label and what it names.
const LABEL_GAP: i32 = 8;

// The middle of each line of text.
const TITLE_LINE: i32 = 24;
const SUMMARY_LINE: i32 = 50;
const Y_NAME_LINE: i32 = TOP - 16;
const TICK_LINE: i32 = BOTTOM + 14;
const X_NAME_LINE: i32 = BOTTOM + 34;
const KEY_LINE: i32 = BOTTOM + 64;

// The sizes of text.
const TITLE_FONT: i32 = 22;
const MESSAGE_FONT: i32 = 18;
const NAME_FONT: i32 = 15;
const LABEL_FONT: i32 = 14;

// How many characters fit on their lines. The name of x shares its line with the labels of the margins.
const TITLE_LENGTH: usize = 70;
const SUMMARY_LENGTH: usize = 110;
const Y_NAME_LENGTH: usize = 100;
const X_NAME_LENGTH: usize = 44;

/// Where the key shows each marker, and the ends of its sample of a band or a bound.
const KEY_MARKERS: [(i32, Ink, &str); 2] = [(26, Ink::Ordinary, "ordinary"), (116, Ink::Outlier, "outlier")];
const KEY_SAMPLE: [i32; 2] = [196, 220];
const KEY_MARKER_GAP: i32 = 10;

/// An outlier is the larger, so that colour is not its only sign.
const ORDINARY_RADIUS: i32 = 3;
const OUTLIER_RADIUS: i32 = 4;
/// One ordinary point is half as dark as the darkest marker, and each doubling adds a shade.
const SHADES: u32 = 8;
const DASH: i32 = 9;
const DASH_GAP: i32 = 6;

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
        let [low, high] = [0, 1]
            .map(|side| inward * (PADDING + if axis.margin_label(side).is_some() { MARGIN + PADDING } else { 0 }));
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

pub struct PlotArea {
    pub x: Track,
    pub y: Track,
}

pub struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

/// A standalone file with the legend's title and summary, and whatever `draw` adds.
pub fn document(legend: &Legend, draw: impl FnOnce(&mut Canvas)) -> String {
    let mut file = String::new();
    let mut canvas = Canvas(SVGBackend::with_string(&mut file, SIZE).into_drawing_area());
    canvas.draw(Rectangle::new([(0, 0), (SIZE.0 as i32, SIZE.1 as i32)], WHITE.filled()));
    canvas.text(&labels::fit(&legend.title, TITLE_LENGTH), (INDENT, TITLE_LINE), TITLE_FONT, HPos::Left);
    canvas.text(&labels::fit(&legend.summary(), SUMMARY_LENGTH), (INDENT, SUMMARY_LINE), NAME_FONT, HPos::Left);
    draw(&mut canvas);
    drop(canvas);
    file
}

impl<'a> Canvas<'a> {
    pub fn message(&self, message: &str) {
        self.text(message, (SIZE.0 as i32 / 2, SIZE.1 as i32 / 2), MESSAGE_FONT, HPos::Center);
    }

    /// Draws the grid, the margins and the labels of both axes.
    pub fn axes(&self, x: &Axis, y: &Axis) -> PlotArea {
        let y_ticks = y.ticks(SVG_TICKS);
        let y_ends = [y.margin_label(0), y.margin_label(1)];
        let widest =
            y_ticks.iter().map(|(_, label)| label).chain(y_ends.iter().flatten()).map(String::len).max().unwrap_or(0);
        let left = LEAST_LEFT + CHARACTER * widest as i32;
        let area = PlotArea { x: Track::new(x, left, RIGHT), y: Track::new(y, BOTTOM, TOP) };

        for (tick, label) in y_ticks {
            let height = area.y.place(y, tick);
            self.draw(PathElement::new([(left, height), (RIGHT, height)], GRID));
            self.text(&label, (left - LABEL_GAP, height), LABEL_FONT, HPos::Right);
        }
        let mut free_from = 0;
        for (tick, label) in x.ticks(SVG_TICKS) {
            let across = area.x.place(x, tick);
            let half = CHARACTER * label.len() as i32 / 2;
            self.draw(PathElement::new([(across, TOP), (across, BOTTOM)], GRID));
            if across - half >= free_from && across + half <= SIZE.0 as i32 {
                self.text(&label, (across, TICK_LINE), LABEL_FONT, HPos::Center);
                free_from = across + half + CHARACTER;
            }
        }
        for (side, (anchor, words)) in [(HPos::Left, "down to"), (HPos::Right, "up to")].into_iter().enumerate() {
            if let Some(label) = &y_ends[side] {
                let middle = area.y.margins[side];
                self.draw(Rectangle::new([(left, middle - MARGIN / 2), (RIGHT, middle + MARGIN / 2)], GRID.filled()));
                self.text(label, (left - LABEL_GAP, middle), LABEL_FONT, HPos::Right);
            }
            if let Some(label) = x.margin_label(side) {
                let middle = area.x.margins[side];
                self.draw(Rectangle::new([(middle - MARGIN / 2, TOP), (middle + MARGIN / 2, BOTTOM)], GRID.filled()));
                self.text(&format!("{words} {label}"), ([left, RIGHT][side], X_NAME_LINE), LABEL_FONT, anchor);
            }
        }
        self.draw(PathElement::new([(left, TOP), (left, BOTTOM), (RIGHT, BOTTOM)], TEXT));
        self.text(&labels::fit(&y.name(), Y_NAME_LENGTH), (INDENT, Y_NAME_LINE), NAME_FONT, HPos::Left);
        self.text(&labels::fit(&x.name(), X_NAME_LENGTH), ((left + RIGHT) / 2, X_NAME_LINE), NAME_FONT, HPos::Center);
        if y_ends.into_iter().chain([0, 1].map(|side| x.margin_label(side))).any(|end| end.is_some()) {
            self.text("grey: off the scale", (RIGHT, Y_NAME_LINE), LABEL_FONT, HPos::Right);
        }
        area
    }

    /// Explains the marks, below the chart.
    pub fn key(&self, bounds: impl Iterator<Item = String>, has_band: bool) {
        for (x, ink, name) in KEY_MARKERS {
            self.marker((x, KEY_LINE), ink, u64::MAX);
            self.text(name, (x + KEY_MARKER_GAP, KEY_LINE), LABEL_FONT, HPos::Left);
        }
        let bounds: Vec<_> = bounds.collect();
        let [left, right] = KEY_SAMPLE;
        if has_band {
            let [top, bottom] = [KEY_LINE - PADDING, KEY_LINE + PADDING];
            self.band(vec![(left, top), (right, top), (right, bottom), (left, bottom)]);
            self.text("expected range", (right + LABEL_GAP, KEY_LINE), LABEL_FONT, HPos::Left);
        } else if !bounds.is_empty() {
            self.dashes((left, KEY_LINE), (right, KEY_LINE));
            self.text(&bounds.join(", "), (right + LABEL_GAP, KEY_LINE), LABEL_FONT, HPos::Left);
        }
    }

    /// One mark for `count` points. The more ordinary points it stands for, the darker it is.
    pub fn marker(&self, at: Pixel, ink: Ink, count: u64) {
        match ink {
            Ink::Ordinary => {
                let shade = (count.ilog2() + SHADES / 2).min(SHADES);
                self.draw(Circle::new(
                    at,
                    ORDINARY_RADIUS,
                    ink.color().mix(f64::from(shade) / f64::from(SHADES)).filled(),
                ))
            }
            Ink::Outlier => self.draw(Circle::new(at, OUTLIER_RADIUS, ink.color().filled())),
        }
    }

    pub fn rectangle(&self, top_left: Pixel, bottom_right: Pixel, ink: Ink) {
        self.draw(Rectangle::new([top_left, bottom_right], ink.color().filled()));
    }

    pub fn band(&self, outline: Vec<Pixel>) {
        self.draw(Polygon::new(outline, BAND.filled()));
    }

    pub fn dashes(&self, from: Pixel, to: Pixel) {
        self.draw(DashedPathElement::new([from, to], DASH, DASH_GAP, TEXT));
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
