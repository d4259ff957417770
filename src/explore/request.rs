//! The options that the reports share, and the query that scores a source.

use crate::pg::arguments::Arguments;
use crate::pg::error::Report;
use crate::pg::options;
use crate::pg::query::Parameters;
use crate::pg::types::Text;
use crate::source::{Column, Grouping, Role, Source};
use crate::stats::{Method, Rules, Threshold, Value};

/// PostgreSQL's own limit on a table's columns.
pub const MAX_COLUMNS: usize = 1600;

/// How to score: everything but the method and the threshold.
pub struct Scoring {
    pub grouping: Grouping,
    pub rules: Rules,
}

/// What to flag.
pub struct ReportRequest {
    pub method: Method,
    pub threshold: Threshold,
    pub scoring: Scoring,
}

impl Scoring {
    pub fn read(source: &Source, arguments: &Arguments) -> Self {
        let grouping = Grouping::read(source, arguments);
        Self {
            grouping,
            rules: options::rules(arguments.get("population"), arguments.get("min_rows"), arguments.get("min_spread")),
        }
    }

    /// A subquery `s` with the columns `c0`, `c1`, ... that are passed through and the scores `z0`, `z1`, ...
    ///
    /// The window functions do the scoring, so a report flags exactly what they do.
    pub fn scored<'a>(
        &self,
        source: &Source,
        passed: &[&Column],
        scores: impl IntoIterator<Item = (Method, &'a Column)>,
        parameters: &mut Parameters,
    ) -> String {
        let Rules { population, min_rows, min_spread } = self.rules;
        let floors = format!("{min_rows}::pg_catalog.int8, {}", parameters.bind(min_spread));
        let passed = passed.iter().enumerate().map(|(index, column)| format!("{} AS c{index}", column.quoted()));
        let scores = scores.into_iter().enumerate().map(|(index, (method, column))| {
            let population = if method.has_population() { format!("{population}, ") } else { String::new() };
            let x = column.as_input(&column.quoted());
            format!("{}.{}({x}, {population}{floors}) OVER w AS z{index}", source.extension, method.name())
        });
        let partition = self.grouping.clause("PARTITION BY", |_, column| column.quoted());
        format!(
            "(SELECT {} FROM {} WINDOW w AS ({partition})) s",
            passed.chain(scores).collect::<Vec<_>>().join(", "),
            source.quoted
        )
    }
}

impl ReportRequest {
    pub fn read(source: &Source, arguments: &Arguments) -> Self {
        let method = options::method("method", arguments.get::<Text>("method").as_deref());
        let threshold = options::threshold(arguments.get("threshold"), arguments.get::<Text>("direction").as_deref());
        let scoring = Scoring::read(source, arguments);
        if scoring.rules.population && !method.has_population() {
            Report::bad_argument(format!("population is true, but method '{}' has no population form", method.name()))
                .hint("Add method => 'zscore'.")
                .raise();
        }
        Self { method, threshold, scoring }
    }

    pub fn scored(
        &self,
        source: &Source,
        passed: &[&Column],
        checked: &[Column],
        parameters: &mut Parameters,
    ) -> String {
        self.scoring.scored(source, passed, checked.iter().map(|column| (self.method, column)), parameters)
    }

    /// The columns that the user named, or else all that look like measurements.
    pub fn checked_columns(&self, source: &Source, given: Option<Vec<String>>) -> Vec<Column> {
        let (columns, detail) = match given {
            Some(names) => (source.columns("columns", &names, Role::MEASURE), "The columns argument is empty."),
            None => {
                let is_candidate = |column: &&Column| {
                    column.input.is_some()
                        && column.is_readable
                        && !column.is_identifier
                        && !self.scoring.grouping.0.contains(column)
                };
                let candidates = source.columns.iter().filter(is_candidate).cloned().collect();
                (
                    without_two_valued(source, candidates),
                    "Keys, generated numbers and two-valued columns are checked only when named.",
                )
            }
        };
        if columns.is_empty() {
            Report::bad_argument(format!("there is no column to check in {}", source.name))
                .detail(detail)
                .hint(source.usable(Role::MEASURE))
                .raise();
        }
        columns
    }
}

/// SQL that flags the score `z{index}`.
pub fn flag_test(source: &Source, index: usize, threshold: Threshold, parameters: &mut Parameters) -> String {
    let limit = parameters.bind(threshold.limit);
    let direction = parameters.bind(threshold.direction.name());
    format!("{}.is_outlier(z{index}, {limit}, {direction})", source.extension)
}

/// Leaves out flags such as 0 and 1. The scan stops as soon as every column has shown a third value.
fn without_two_valued(source: &Source, columns: Vec<Column>) -> Vec<Column> {
    if columns.is_empty() {
        return columns;
    }
    let mut seen = vec![Vec::<Value>::new(); columns.len()];
    let mut undecided: Vec<_> = (0..columns.len()).collect();
    let list: Vec<_> = columns.iter().map(Column::quoted).collect();
    source.read_while(&format!("SELECT {} FROM {}", list.join(", "), source.quoted), &Parameters::default(), |row| {
        undecided.retain(|&index| {
            // NaN equals nothing, so a column that holds it is soon decided, and checked.
            let x = row.value(index);
            if !x.is_null() && !seen[index].contains(&x) {
                seen[index].push(x);
            }
            seen[index].len() <= 2
        });
        !undecided.is_empty()
    });
    let is_flag = |values: &[Value]| values.len() == 2 && values.iter().all(|x| x.is_finite());
    columns.into_iter().zip(seen).filter(|(_, values)| !is_flag(values)).map(|(column, _)| column).collect()
}
