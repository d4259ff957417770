//! The options that the reports share, and the query that scores a source.

use super::joint;
use crate::pg::arguments::Arguments;
use crate::pg::error::Report;
use crate::pg::options;
use crate::pg::query::Parameters;
use crate::pg::types::Text;
use crate::source::{Column, Grouping, Source};
use crate::stats::{Direction, Method, Rules, Threshold};

/// PostgreSQL's own limit on a table's columns.
pub const MAX_COLUMNS: usize = 1600;

/// The method that scores a row on its columns together.
const JOINT_METHOD: &str = "mahalanobis";

/// How to score: everything but the method and the threshold.
pub struct Scoring {
    pub grouping: Grouping,
    pub rules: Rules,
    /// Whether a row is scored on its columns together. The method is then the one that cuts the distances.
    pub is_joint: bool,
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
            is_joint: false,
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
        let scores = scores.into_iter().enumerate().map(|(index, (method, column))| {
            let population = if method.has_population() { format!("{population}, ") } else { String::new() };
            let x = column.as_input(&column.quoted());
            format!("{}.{}({x}, {population}{floors}) OVER w AS z{index}", source.extension, method.name())
        });
        self.over_groups(source, passed, scores)
    }

    /// A subquery `s` with the columns that are passed through, and `computed`, which may use the window `w`.
    fn over_groups(&self, source: &Source, passed: &[&Column], computed: impl IntoIterator<Item = String>) -> String {
        let passed = passed.iter().enumerate().map(|(index, column)| format!("{} AS c{index}", column.quoted()));
        let partition = self.grouping.clause("PARTITION BY", |_, column| column.quoted());
        format!(
            "(SELECT {} FROM {} WINDOW w AS ({partition})) s",
            passed.chain(computed).collect::<Vec<_>>().join(", "),
            source.quoted
        )
    }
}

impl ReportRequest {
    /// For a report on single columns.
    pub fn read(source: &Source, arguments: &Arguments) -> Self {
        let method = arguments.get::<Text>("method");
        if method.is_some_and(|given| options::spells(&given, JOINT_METHOD)) {
            Report::bad_argument(format!(
                "method '{JOINT_METHOD}' scores whole rows, but this report is on single columns"
            ))
            .hint("Use it in zscore_outliers, zscore_plot or zscore_assert.")
            .raise();
        }
        Self::with_method(source, arguments, options::method("method", method.as_deref()))
    }

    /// For a report on rows, which may score their columns together.
    pub fn read_for_rows(source: &Source, arguments: &Arguments) -> Self {
        let mut methods = Method::ALL.map(|method| (method.name(), Some(method))).to_vec();
        methods.push((JOINT_METHOD, None));
        if let Some(method) = arguments.required_choice("method", &methods) {
            return Self::with_method(source, arguments, method);
        }
        let refuse_if = |is_set: bool, option: &str| {
            if is_set {
                Report::bad_argument(format!("{option} does not apply to method '{JOINT_METHOD}'"))
                    .hint(format!("Leave {option} out, or use a method that scores each column alone."))
                    .raise();
            }
        };
        refuse_if(arguments.required("population"), "population");
        let mut request = Self::with_method(source, arguments, Method::Adjusted);
        refuse_if(request.threshold.direction != Direction::Both, "direction");
        refuse_if(request.scoring.rules.min_spread > 0.0, "min_spread");
        request.scoring.is_joint = true;
        request
    }

    fn with_method(source: &Source, arguments: &Arguments, method: Method) -> Self {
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
        if self.scoring.is_joint {
            return self.scored_jointly(source, passed, checked, parameters);
        }
        self.scoring.scored(source, passed, checked.iter().map(|column| (self.method, column)), parameters)
    }

    /// Here `z0`, `z1`, ... are the columns' parts of the row's score, and NULL in a row that is not flagged.
    fn scored_jointly(
        &self,
        source: &Source,
        passed: &[&Column],
        checked: &[Column],
        parameters: &mut Parameters,
    ) -> String {
        joint::check_width(checked.len());
        let as_float = |column: &Column| match column.as_input(&column.quoted()) {
            x if column.is_number() => format!("{x}::pg_catalog.float8"),
            x => format!("pg_catalog.date_part('epoch', {x})"),
        };
        let x = format!("ARRAY[{}]", checked.iter().map(as_float).collect::<Vec<_>>().join(", "));
        let aggregate = format!("{}.zscore_joint_agg({x})", source.extension);
        // A second scan costs less than a window that holds the whole table, and can run in parallel.
        let fit = match self.scoring.grouping.0.is_empty() {
            true => format!("(SELECT {aggregate} FROM {})", source.quoted),
            false => format!("{aggregate} OVER w"),
        };
        let parts = format!(
            "{schema}.zscore_joint_parts({fit}, {x}, {min_rows}::pg_catalog.int8, {threshold}) AS parts",
            schema = source.extension,
            min_rows = self.scoring.rules.min_rows,
            threshold = parameters.bind(self.threshold.limit),
        );
        let scores: Vec<_> = (0..checked.len()).map(|index| format!("parts[{}] AS z{index}", index + 1)).collect();
        // OFFSET keeps the planner from computing the parts anew for each column.
        format!(
            "(SELECT *, {} FROM (SELECT * FROM {} OFFSET 0) s) s",
            scores.join(", "),
            self.scoring.over_groups(source, passed, [parts])
        )
    }

    /// SQL that flags a row of [`scored`](Self::scored), which has `count` scores.
    pub fn flag_test(&self, source: &Source, count: usize, parameters: &mut Parameters) -> String {
        if self.scoring.is_joint {
            return "parts IS NOT NULL".into();
        }
        let tests = (0..count).map(|index| flag_test(source, index, self.threshold, parameters));
        tests.collect::<Vec<_>>().join(" OR ")
    }
}

/// SQL that flags the score `z{index}`.
pub fn flag_test(source: &Source, index: usize, threshold: Threshold, parameters: &mut Parameters) -> String {
    let limit = parameters.bind(threshold.limit);
    let direction = parameters.bind(threshold.direction.name());
    format!("{}.is_outlier(z{index}, {limit}, {direction})", source.extension)
}
