//! One column against another.

use super::axis::{Axis, Extent, Survey};
use super::labels::TEXT_WIDTH;
use super::svg::{self, Ink};
use super::{Dimension, Format, Legend, Points};

/// With its title and key, a chart fits on a small screen.
const TEXT_ROWS: usize = 18;
const TEXT_TICKS: usize = 6;
/// The columns that the y axis takes, as does a margin: a space or a cell, and a line.
const EDGE_WIDTH: usize = 2;
/// A cell is drawn as crowded if the fullest has at most this many times its points, and it has at least the second.
const CROWDED_RATIO: u64 = 3;
const LEAST_CROWDED: u64 = 5;
/// An SVG marker is about as wide as one of these cells, so one marker a cell hides nothing.
const SVG_CELLS: (usize, usize) = (110, 60);

pub struct Scatter<'a> {
    points: &'a mut dyn Points,
    legend: Legend,
    axes: Option<(Axis, Axis)>,
    format: Format,
}

/// The points of one kind in one cell, and where the first of them is.
#[derive(Clone, Copy, Default)]
struct Cluster {
    count: u64,
    first: (f64, f64),
}

/// Indexes include the margins, as those of [`Axis::cell`] do.
struct Grid {
    /// By row from the bottom, then by column: the ordinary points and the outliers.
    cells: Vec<Vec<[Cluster; 2]>>,
    /// By column.
    band: Vec<Extent>,
}

impl<'a> Scatter<'a> {
    pub fn new(points: &'a mut dyn Points, legend: Legend, x: Dimension, y: Dimension, format: Format) -> Self {
        let mut across = Survey::new();
        let mut up = Survey::new();
        points.for_each(&mut |point| {
            across.add(point.x);
            [point.y, point.band[0], point.band[1]].into_iter().for_each(|y| up.add(y));
        });
        let axes = across.finish(x).zip(up.finish(y)).map(|(mut across, mut up)| {
            points.for_each(&mut |point| {
                across.add(point.x);
                up.add(point.y);
                point.band.into_iter().for_each(|y| up.add_if_near(y));
            });
            legend.bounds.into_iter().flatten().for_each(|bound| up.add_if_near(bound));
            (across.finish(), up.finish())
        });
        Self { points, legend, axes, format }
    }

    pub fn draw(self) -> String {
        let Self { points, legend, axes, format } = self;
        match (axes, format) {
            (None, _) => legend.nothing_to_draw(format),
            (Some((x, y)), Format::Text) => legend.text_chart(text(points, &legend, &x, &y)),
            (Some((x, y)), Format::Svg) => svg::document(&legend, |canvas| draw_svg(points, &legend, &x, &y, canvas)),
        }
    }
}

impl Grid {
    fn count(points: &mut dyn Points, x: &Axis, y: &Axis, (columns, rows): (usize, usize)) -> Self {
        let mut grid = Self {
            cells: vec![vec![Default::default(); columns + 2]; rows + 2],
            band: vec![Extent::EMPTY; columns + 2],
        };
        points.for_each(&mut |point| {
            let column = x.cell(point.x, columns);
            let cluster = &mut grid.cells[y.cell(point.y, rows)][column][usize::from(point.is_outlier())];
            if cluster.count == 0 {
                cluster.first = (point.x, point.y);
            }
            cluster.count += 1;
            point.band.into_iter().for_each(|end| grid.band[column].include(end));
        });
        grid
    }

    fn has_band(&self) -> bool {
        self.band.iter().any(|band| !band.is_empty())
    }
}

fn text(points: &mut dyn Points, legend: &Legend, x: &Axis, y: &Axis) -> Vec<String> {
    let mut row_labels = vec![None; TEXT_ROWS + 2];
    for (tick, label) in y.ticks(TEXT_TICKS) {
        row_labels[y.cell(tick, TEXT_ROWS)] = Some(label);
    }
    row_labels[0] = y.margin_label(0);
    row_labels[TEXT_ROWS + 1] = y.margin_label(1);
    let indent = row_labels.iter().flatten().map(String::len).max().unwrap_or(0);
    let sides = [x.margin_label(0), x.margin_label(1)];
    let [left, right] = [0, 1].map(|side| if sides[side].is_some() { EDGE_WIDTH } else { 0 });
    let columns = TEXT_WIDTH - indent - EDGE_WIDTH - left - right;
    let grid = Grid::count(points, x, y, (columns, TEXT_ROWS));
    let fullest = grid.cells.iter().flatten().map(|[ordinary, _]| ordinary.count).max().unwrap_or(0);
    let crowded = (fullest / CROWDED_RATIO).max(LEAST_CROWDED);

    let is_on_row = |value: f64, row: usize| y.range.contains(value) && y.cell(value, TEXT_ROWS) == row;
    let glyph = |row: usize, column: usize| match grid.cells[row][column].map(|cluster| cluster.count) {
        [_, outliers] if outliers > 0 => 'X',
        [1, _] => '.',
        [count, _] if count >= crowded => '#',
        [count, _] if count > 1 => 'o',
        _ if [grid.band[column].min, grid.band[column].max]
            .into_iter()
            .chain(legend.bounds.into_iter().flatten())
            .any(|bound| is_on_row(bound, row)) =>
        {
            '-'
        }
        _ => ' ',
    };
    let mut lines = vec![y.name()];
    for row in (0..TEXT_ROWS + 2).rev() {
        let is_margin = row == 0 || row == TEXT_ROWS + 1;
        if is_margin && row_labels[row].is_none() {
            continue;
        }
        let mut line: String = (1..=columns).map(|column| glyph(row, column)).collect();
        if left > 0 {
            line = format!("{}~{line}", glyph(row, 0));
        }
        if right > 0 {
            line = format!("{line}~{}", glyph(row, columns + 1));
        }
        let edge = if is_margin {
            '~'
        } else if row_labels[row].is_some() {
            '+'
        } else {
            '|'
        };
        lines.push(format!("{:>indent$} {edge}{line}", row_labels[row].as_deref().unwrap_or_default()));
    }

    let mut rule = vec!['-'; left + columns + right];
    let mut tick_labels = String::new();
    for (tick, label) in x.ticks(TEXT_TICKS) {
        let column = left + x.cell(tick, columns) - 1;
        let start =
            (indent + EDGE_WIDTH + column).saturating_sub(label.len() / 2).min(TEXT_WIDTH.saturating_sub(label.len()));
        if tick_labels.is_empty() || start > tick_labels.len() {
            rule[column] = '+';
            tick_labels = format!("{tick_labels:start$}{label}");
        }
    }
    lines.extend([
        format!("{:indent$} +{}", "", String::from_iter(rule)),
        tick_labels,
        format!("{:>TEXT_WIDTH$}", x.name()),
    ]);

    lines.push(format!(
        ". 1 row   o 2 or more   # {crowded} or more   X outlier{}",
        if grid.has_band() { "   - band" } else { "" }
    ));
    let bounds: Vec<_> = legend.bounds(y).map(|(_, name)| name).collect();
    lines.extend((!bounds.is_empty()).then(|| format!("- {}", bounds.join(", "))));
    let mut margins: Vec<_> = sides
        .into_iter()
        .zip(["left", "right"])
        .filter_map(|(end, side)| Some(format!(", {side} to {}", end?)))
        .collect();
    if !margins.is_empty() || row_labels[0].is_some() || row_labels[TEXT_ROWS + 1].is_some() {
        margins.insert(0, "~ off the scale".into());
        lines.push(margins.concat());
    }
    lines
}

fn draw_svg(points: &mut dyn Points, legend: &Legend, x: &Axis, y: &Axis, canvas: &mut svg::Canvas) {
    let grid = Grid::count(points, x, y, SVG_CELLS);
    let area = canvas.axes(x, y);
    let edge = |column: usize| area.x.along(column as f64 / SVG_CELLS.0 as f64);
    let height = |value: f64| area.y.along(y.fraction(value).clamp(0.0, 1.0));
    let banded = (1..=SVG_CELLS.0).filter(|&column| !grid.band[column].is_empty());
    let outline = |column: usize, end: f64| ((edge(column - 1) + edge(column)) / 2, height(end));
    let tops = banded.clone().map(|column| outline(column, grid.band[column].max));
    canvas.band(tops.chain(banded.rev().map(|column| outline(column, grid.band[column].min))).collect());

    for (bound, _) in legend.bounds(y).filter(|&(bound, _)| y.range.contains(bound)) {
        canvas.dashes((edge(0), height(bound)), (edge(SVG_CELLS.0), height(bound)));
    }
    for (kind, ink) in [Ink::Ordinary, Ink::Outlier].into_iter().enumerate() {
        for cluster in grid.cells.iter().flatten().map(|cell| cell[kind]).filter(|cluster| cluster.count > 0) {
            canvas.marker((area.x.place(x, cluster.first.0), area.y.place(y, cluster.first.1)), ink, cluster.count);
        }
    }
    canvas.key(legend.bounds(y).map(|(_, name)| name), grid.has_band());
}
