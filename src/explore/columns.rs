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
