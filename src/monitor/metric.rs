//! What a series measures.

use super::detect::Quantity;
use crate::pg::arguments::Arguments;
use crate::pg::input::Input;
use crate::source::{Column, Role, Source};

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Median,
    NullRate,
    DistinctCount,
    /// Every row is a point, and there are no buckets.
    Value,
}

const NAMES: [(&str, Metric); 9] = [
    ("count", Metric::Count),
    ("sum", Metric::Sum),
    ("avg", Metric::Avg),
    ("min", Metric::Min),
    ("max", Metric::Max),
    ("median", Metric::Median),
    ("null_rate", Metric::NullRate),
    ("distinct_count", Metric::DistinctCount),
    ("value", Metric::Value),
];

impl Metric {
    pub fn read(arguments: &Arguments) -> Self {
        arguments.required_choice("metric", &NAMES)
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].0
    }

    /// What its `value_column` has to be.
    pub fn role(self) -> Role {
        if matches!(self, Self::Count | Self::NullRate | Self::DistinctCount) { Role::ANY } else { Role::MEASURE }
    }

    /// `None` for the metric without buckets.
    pub fn quantity(self) -> Option<Quantity> {
        Some(match self {
            Self::Count | Self::DistinctCount => Quantity::Count,
            Self::Sum => Quantity::Sum,
            Self::NullRate => Quantity::Share,
            Self::Avg => Quantity::Average,
            Self::Min | Self::Max => Quantity::Level,
            Self::Median => Quantity::Median,
            Self::Value => return None,
        })
    }

    /// The aggregate for a bucket, as a float8. The value column is `s.x`.
    pub fn aggregate(self, source: &Source, column: Option<&Column>) -> String {
        let Some(column) = column else { return "pg_catalog.count(*)::pg_catalog.float8".into() };
        let x = "s.x";
        let aggregate = match (self, column.input) {
            (Self::Count, _) => format!("pg_catalog.count({x})"),
            (Self::DistinctCount, _) => format!("pg_catalog.count(DISTINCT {x})"),
            (Self::NullRate, _) => {
                let nulls = format!("pg_catalog.int8mi(pg_catalog.count(*), pg_catalog.count({x}))");
                format!("pg_catalog.float8div({nulls}, pg_catalog.count(*))")
            }
            (Self::Median, _) => format!("{}.zscore_median({})", source.extension, column.as_input(x)),
            // The sum of `real` would keep only six digits.
            (_, Some(Input::Real)) => format!("pg_catalog.{}({x}::pg_catalog.float8)", self.name()),
            (_, Some(Input::Interval)) => format!("pg_catalog.date_part('epoch', pg_catalog.{}({x}))", self.name()),
            _ => format!("pg_catalog.{}({x})", self.name()),
        };
        format!("{aggregate}::pg_catalog.float8")
    }
}
