//! Which columns a report checks.

use super::request::ReportRequest;
use crate::pg::error::Report;
use crate::pg::query::Parameters;
use crate::source::{Column, Role, Source};
use crate::stats::Value;

impl ReportRequest {
    /// The columns that the user named, or else all that look like measurements.
    pub fn checked_columns(&self, source: &Source, given: Option<Vec<String>>) -> Vec<Column> {
        let (columns, detail) = match given {
            Some(names) => (source.columns("columns", &names, Role::MEASURE), "The columns argument is empty."),
            None => (
                self.default_columns(source),
                "Keys, generated numbers and flags of 0 and 1 are checked only when named.",
            ),
        };
        if columns.is_empty() {
            Report::bad_argument(format!("there is no column to check in {}", source.name))
                .detail(detail)
                .hint(source.usable(Role::MEASURE))
                .raise();
        }
        columns
    }

    /// The columns that look like measurements. There may be none.
    pub fn default_columns(&self, source: &Source) -> Vec<Column> {
        let is_candidate = |column: &&Column| {
            column.input.is_some()
                && column.is_readable
                && !column.is_identifier
                && !self.scoring.grouping.0.contains(column)
        };
        without_flags(source, source.columns.iter().filter(is_candidate).cloned().collect())
    }
}

/// Leaves out the columns whose values are exactly 0 and 1. The scan stops once every column has shown another.
fn without_flags(source: &Source, columns: Vec<Column>) -> Vec<Column> {
    if columns.is_empty() {
        return columns;
    }
    let flag_values = [0.0, 1.0].map(Value::from);
    let mut seen = vec![[false; 2]; columns.len()];
    let mut undecided: Vec<_> = (0..columns.len()).collect();
    let list: Vec<_> = columns.iter().map(|column| column.as_input(&column.quoted())).collect();
    source.read_while(&format!("SELECT {} FROM {}", list.join(", "), source.quoted), &Parameters::default(), |row| {
        undecided.retain(|&index| {
            let x = row.value(index);
            let position = flag_values.iter().position(|&flag| flag == x);
            if let Some(position) = position {
                seen[index][position] = true;
            }
            position.is_some() || x.is_null()
        });
        !undecided.is_empty()
    });
    let is_flag = |index: &usize| seen[*index] == [true; 2] && undecided.contains(index);
    columns.into_iter().enumerate().filter(|(index, _)| !is_flag(index)).map(|(_, column)| column).collect()
}
