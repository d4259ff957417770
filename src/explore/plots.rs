//! `zscore_histogram` and `zscore_plot`: they gather the points that `chart` draws.

use pgrx::pg_sys;

use super::chart::{Dimension, Format, Histogram, Legend, Point, Points, Scatter, Unit};
use super::request::{MAX_COLUMNS, ReportRequest};
use crate::pg::arguments::Arguments;
use crate::pg::budget::{self, FitBudget};
use crate::pg::call::Call;
use crate::pg::error::Report;
use crate::pg::memory::{Memory, OwnedMemory};
use crate::pg::query::{Parameters, Row};
use crate::pg::text;
use crate::source::{Column, Role, Source};
use crate::spill::sequence::Sequence;
use crate::spill::tape::{Readers, Tape, TapeReader};
use crate::stats::Direction;

const ACROSS: Role =
    Role { description: "a number, an interval, a date or a time", accepts: |column| unit(column).is_some() };

/// `zscore_histogram(source, column_name, format, ...)`
pub fn histogram(call: &Call) -> String {
    let arguments = Arguments::of_call(call);
    let source = Source::of_argument(call, &arguments);
    let column = source.required_column(&arguments, "column_name", Role::MEASURE);
    let format = read_format(&arguments);
    let request = ReportRequest::read(&source, &arguments);

    let title = format!("{} in {}", column.name, source.name);
    let subject =
        Subject { x: column.clone(), y: column.clone(), marks: Marks::Scores(vec![column]), hides_outliers: false };
    subject.draw(call, &source, &request, title, |points, legend, [_, values]| {
        Histogram::new(points, legend, values).draw(format)
    })
}

/// `zscore_plot(source, x_column, y_column, columns, hide_outliers, format, ..., band)`
pub fn plot(call: &Call) -> String {
    let arguments = Arguments::of_call(call);
    let source = Source::of_argument(call, &arguments);
    let x = source.required_column(&arguments, "x_column", ACROSS);
    let y = source.required_column(&arguments, "y_column", Role::MEASURE);
    let names = arguments.list("columns", MAX_COLUMNS);
    let hides_outliers = arguments.required("hide_outliers");
    let format = read_format(&arguments);
    let request = ReportRequest::read_for_rows(&source, &arguments);
    let marks = match (arguments.list::<String>("band", MAX_COLUMNS).as_deref(), names) {
        (None, None) if request.scoring.is_joint && x != y && x.input.is_some() => {
            Marks::Scores(vec![x.clone(), y.clone()])
        }
        (None, None) => Marks::Scores(vec![y.clone()]),
        (None, names) => Marks::Scores(request.checked_columns(&source, names)),
        (Some([low, high]), None) => Marks::Band([low, high].map(|name| source.column("band", name, Role::MEASURE))),
        _ => Report::bad_argument("band must name two columns, and takes the place of columns")
            .hint("Write band => '{low,high}' to mark the points outside them.")
            .raise(),
    };

    let title = format!("{} by {} in {}", y.name, x.name, source.name);
    let subject = Subject { x, y, marks, hides_outliers };
    subject.draw(call, &source, &request, title, |points, legend, [x, y]| {
        Scatter::new(points, legend, x, y, format).draw()
    })
}

pub fn read_format(arguments: &Arguments) -> Format {
    arguments.required_choice("format", &[("text", Format::Text), ("svg", Format::Svg)])
}

fn unit(column: &Column) -> Option<Unit> {
    match column.type_id {
        pg_sys::DATEOID | pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID => Some(Unit::Date),
        pg_sys::TIMEOID | pg_sys::TIMETZOID => Some(Unit::TimeOfDay),
        pg_sys::INTERVALOID => Some(Unit::Seconds),
        _ => column.input.map(|_| Unit::Number),
    }
}

/// What makes a point an outlier.
enum Marks {
    Scores(Vec<Column>),
    Band([Column; 2]),
}

struct Subject {
    x: Column,
    y: Column,
    marks: Marks,
    hides_outliers: bool,
}

impl Subject {
    fn draw(
        &self,
        call: &Call,
        source: &Source,
        request: &ReportRequest,
        title: String,
        render: impl FnOnce(&mut dyn Points, Legend, [Dimension; 2]) -> String,
    ) -> String {
        let memory = OwnedMemory::new(call.result_memory(), c"zscore chart");
        let mut points = WaitingPoints::new(memory.get());
        let mut legend = Legend { title, rule: self.rule(request), ..Legend::default() };
        // Bounds can be drawn when one baseline of y decides the flags.
        let has_bounds = matches!(&self.marks, Marks::Scores(checked) if checked.contains(&self.y))
            && !request.scoring.is_joint
            && request.scoring.grouping.0.is_empty();
        let mut y_values = has_bounds.then(|| Sequence::new(memory.get(), FitBudget::shared_by(2)));

        let mut parameters = Parameters::default();
        let sql = self.query(source, request, &mut parameters);
        source.read(&sql, &parameters, |row| {
            if let Some(values) = &mut y_values {
                values.push(row.value(1));
            }
            let point = self.point(row);
            let is_outlier = point.is_outlier();
            legend.outliers += u64::from(is_outlier);
            if is_outlier && self.hides_outliers {
                legend.hidden += 1;
            } else if point.x.is_nan() || point.y.is_nan() {
                legend.unplaced += 1;
            } else {
                points.tape.push(point);
            }
            legend.rows += 1;
        });

        let rules = &request.scoring.rules;
        if let Some((low, high)) = y_values.and_then(|mut values| {
            values.fit(request.method).get(rules.population).bounds(request.threshold.limit, rules)
        }) {
            let direction = request.threshold.direction;
            legend.bounds =
                [(direction != Direction::High).then_some(low), (direction != Direction::Low).then_some(high)];
        }
        let dimension =
            |column: &Column| Dimension { name: column.name.clone(), unit: unit(column).unwrap_or(Unit::Number) };
        render(&mut points, legend, [dimension(&self.x), dimension(&self.y)])
    }

    /// Its columns are x, y, and then either the flag or the band.
    fn query(&self, source: &Source, request: &ReportRequest, parameters: &mut Parameters) -> String {
        let across = |x: &str| match unit(&self.x) {
            Some(Unit::Date) => format!("pg_catalog.date_part('epoch', {x}::pg_catalog.timestamp)"),
            Some(Unit::TimeOfDay) => format!("pg_catalog.date_part('epoch', {x}::pg_catalog.time)"),
            _ => self.x.as_input(x),
        };
        match &self.marks {
            Marks::Scores(checked) => {
                let scored = request.scored(source, &[&self.x, &self.y], checked, parameters);
                let is_flagged = request.flag_test(source, checked.len(), parameters);
                format!("SELECT {}, {}, {} FROM {scored}", across("c0"), self.y.as_input("c1"), is_flagged)
            }
            Marks::Band([low, high]) => {
                format!(
                    "SELECT {}, {}, {}, {} FROM {}",
                    across(&self.x.quoted()),
                    self.y.as_input(&self.y.quoted()),
                    low.as_input(&low.quoted()),
                    high.as_input(&high.quoted()),
                    source.quoted
                )
            }
        }
    }

    /// NULL becomes NaN, which has no place on an axis.
    fn point(&self, row: Row) -> Point {
        let x = row.value(0).hi;
        let y = row.value(1).hi;
        match &self.marks {
            Marks::Scores(_) => Point::new(x, y, [f64::NAN; 2], row.or_default(2)),
            Marks::Band(_) => {
                let (low, high) = (row.value(2).hi, row.value(3).hi);
                Point::new(x, y, [low, high], y < low || y > high)
            }
        }
    }

    fn rule(&self, ReportRequest { method, threshold, scoring }: &ReportRequest) -> String {
        let checked = match &self.marks {
            Marks::Band([low, high]) => return format!("outside {} to {}", low.name, high.name),
            Marks::Scores(checked) => checked,
        };
        let (score, limit) = (method.definition().label, text::float(threshold.limit));
        let test = match threshold.direction {
            _ if scoring.is_joint => format!("joint score > {limit}"),
            Direction::Both => format!("|{score}| > {limit}"),
            Direction::High => format!("{score} > {limit}"),
            Direction::Low => format!("{score} < -{limit}"),
        };
        let names =
            |columns: &[Column]| columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
        let groups =
            if scoring.grouping.0.is_empty() { String::new() } else { format!(" by {}", names(&scoring.grouping.0)) };
        format!("{test} in {}{groups}", names(checked))
    }
}

/// The points wait here until the axes are known.
struct WaitingPoints<'m> {
    tape: Tape<'m>,
    reader: TapeReader<'m>,
}

impl<'m> WaitingPoints<'m> {
    fn new(memory: Memory<'m>) -> Self {
        Self { tape: Tape::new(memory, budget::for_points(), Readers::ThisProcess), reader: TapeReader::new(memory) }
    }
}

impl Points for WaitingPoints<'_> {
    fn for_each(&mut self, visit: &mut dyn FnMut(Point)) {
        self.reader.rewind();
        while !self.reader.is_at_end(&self.tape) {
            visit(self.reader.read(&self.tape));
        }
    }
}
