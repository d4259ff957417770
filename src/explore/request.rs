//! The options that the reports share, and the query that scores a source.

use crate::pg::arguments::Arguments;
use crate::pg::error::Report;
use crate::pg::options;
use crate::pg::query::Parameters;
use crate::pg::types::Text;
use crate::source::{Column, Grouping, Source};
use crate::stats::{Method, Rules, Threshold};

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
}

/// SQL that flags the score `z{index}`.
pub fn flag_test(source: &Source, index: usize, threshold: Threshold, parameters: &mut Parameters) -> String {
    let limit = parameters.bind(threshold.limit);
    let direction = parameters.bind(threshold.direction.name());
    format!("{}.is_outlier(z{index}, {limit}, {direction})", source.extension)
}
