//! What a series measures.

use pgrx::pg_sys::BOOLOID;

use super::detect::Quantity;
use crate::pg::arguments::Arguments;
use crate::pg::input::Input;
use crate::pg::options;
use crate::pg::types::Text;
use crate::source::{Column, Role, Source};

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Median,
    /// From 1 to 99.
    Percentile(u8),
    Rate,
    NullRate,
    DistinctCount,
    Duplicates,
    Freshness,
    /// Every row is a point, and there are no buckets.
    Value,
}

/// All but the percentiles.
const NAMES: [(&str, Metric); 12] = [
    ("count", Metric::Count),
    ("sum", Metric::Sum),
    ("avg", Metric::Avg),
    ("min", Metric::Min),
    ("max", Metric::Max),
    ("median", Metric::Median),
    ("rate", Metric::Rate),
    ("null_rate", Metric::NullRate),
    ("distinct_count", Metric::DistinctCount),
    ("duplicates", Metric::Duplicates),
    ("freshness", Metric::Freshness),
    ("value", Metric::Value),
];

const FLAG: Role = Role {
    description: "boolean, or a number that is 0 or 1",
    accepts: |column| column.type_id == BOOLOID || column.is_number(),
};

const ROWS: &str = "pg_catalog.count(*)";
const VALUES: &str = "pg_catalog.count(s.x)";
const DISTINCT_VALUES: &str = "pg_catalog.count(DISTINCT s.x)";

impl Metric {
    pub fn read(arguments: &Arguments) -> Self {
        let given: Text = arguments.required("metric");
        let percentile = || (1..=99).map(Self::Percentile).find(|metric| options::spells(&given, &metric.name()));
        options::spelled(&given, &NAMES).or_else(percentile).unwrap_or_else(|| {
            let names = NAMES.map(|(name, _)| name).join("', '");
            options::unrecognized("metric", &given).hint(format!("Use one of: '{names}', or 'p1' to 'p99'.")).raise()
        })
    }

    pub fn name(self) -> String {
        match self {
            Self::Percentile(percent) => format!("p{percent}"),
            _ => NAMES.iter().find(|(_, metric)| *metric == self).expect("a listed metric").0.into(),
        }
    }

    /// What its `value_column` has to be.
    pub fn role(self) -> Role {
        match self {
            Self::Count | Self::NullRate | Self::DistinctCount | Self::Duplicates | Self::Freshness => Role::ANY,
            Self::Rate => FLAG,
            _ => Role::MEASURE,
        }
    }

    /// `None` for the metric without buckets.
    pub fn quantity(self) -> Option<Quantity> {
        Some(match self {
            Self::Count | Self::DistinctCount | Self::Duplicates => Quantity::Count,
            Self::Sum => Quantity::Sum,
            Self::Rate | Self::NullRate => Quantity::Share,
            Self::Avg => Quantity::Average,
            Self::Min | Self::Max => Quantity::Level,
            Self::Median | Self::Percentile(_) => Quantity::Median,
            Self::Freshness => Quantity::Freshness,
            Self::Value => return None,
        })
    }

    /// The aggregate for a bucket, of the column `s.x`. It is a float8, but for freshness it is the newest time.
    pub fn aggregate(self, source: &Source, column: Option<&Column>) -> String {
        let Some(column) = column else { return format!("{ROWS}::pg_catalog.float8") };
        let aggregate = match self {
            Self::Freshness => return "pg_catalog.max(s.x)".into(),
            Self::Count => VALUES.into(),
            Self::DistinctCount => DISTINCT_VALUES.into(),
            Self::Duplicates => format!("pg_catalog.int8mi({VALUES}, {DISTINCT_VALUES})"),
            Self::NullRate => format!("pg_catalog.float8div(pg_catalog.int8mi({ROWS}, {VALUES}), {ROWS})"),
            Self::Rate => {
                let is_true = if column.is_number() { "s.x OPERATOR(pg_catalog.=) 1" } else { "s.x" };
                let share = format!("pg_catalog.float8div({ROWS} FILTER (WHERE {is_true}), {VALUES})");
                format!("CASE WHEN {VALUES} OPERATOR(pg_catalog.>) 0 THEN {share} END")
            }
            _ => self.aggregate_of(source, column, &column.as_input("s.x")),
        };
        format!("{aggregate}::pg_catalog.float8")
    }

    /// The aggregate for a metric of a measure, which `x` gives as its input type.
    pub fn aggregate_of(self, source: &Source, column: &Column, x: &str) -> String {
        let as_float_if = |is_cast: bool| if is_cast { format!("{x}::pg_catalog.float8") } else { x.into() };
        match self {
            Self::Median => format!("{}.zscore_median({x})", source.extension),
            Self::Percentile(percent) => {
                let x = as_float_if(column.is_number());
                in_seconds(column, format!("pg_catalog.percentile_cont(0.{percent:02}) WITHIN GROUP (ORDER BY {x})"))
            }
            _ => {
                // The sum of `real` would keep only six digits.
                let x = as_float_if(column.input == Some(Input::Real));
                in_seconds(column, format!("pg_catalog.{}({x})", self.name()))
            }
        }
    }

    /// The aggregate that counts the values behind the metric.
    pub fn sample(self, column: Option<&Column>) -> &'static str {
        if column.is_none() || self == Self::NullRate { ROWS } else { VALUES }
    }

    /// An aggregate for the text of a value that the metric cannot take. It is NULL if there is none.
    pub fn stray_value(self, column: Option<&Column>) -> &'static str {
        if self == Self::Rate && column.is_some_and(Column::is_number) {
            "(pg_catalog.min(s.x) FILTER (WHERE s.x OPERATOR(pg_catalog.<>) 0 AND s.x OPERATOR(pg_catalog.<>) 1))
             ::pg_catalog.text"
        } else {
            "NULL::pg_catalog.text"
        }
    }
}

/// An aggregate of an interval column as seconds, and any other as it is.
fn in_seconds(column: &Column, aggregate: String) -> String {
    if column.is_number() { aggregate } else { format!("pg_catalog.date_part('epoch', {aggregate})") }
}
