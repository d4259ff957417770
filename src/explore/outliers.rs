//! `zscore_outliers` and `zscore_assert`: reports that are one query each.

use pgrx::pg_sys::{FLOAT8OID, JSONBOID, TEXTOID};

use super::request::{MAX_COLUMNS, ReportRequest};
use crate::pg::arguments::Arguments;
use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::query::Parameters;
use crate::pg::record::ResultSet;
use crate::pg::text;
use crate::source::{Column, Source, json_object};
use crate::stats::Direction;

/// How many rows a failed assertion lists.
const LISTED_ROWS: usize = 10;
/// Without a primary key the whole row stands for it, and is cut to this many characters.
const LISTED_KEY_LENGTH: usize = 200;

/// `zscore_outliers(source, columns, ...)`
pub fn outliers<'call>(call: &'call Call) -> ResultSet<'call> {
    let arguments = Arguments::of_call(call);
    let source = Source::of_argument(call, &arguments);
    let names = arguments.list("columns", MAX_COLUMNS);
    let flagged = Flagged::new(&source, &ReportRequest::read_for_rows(&source, &arguments), names);

    let mut result = ResultSet::new(call, &[JSONBOID, TEXTOID, FLOAT8OID, JSONBOID, JSONBOID]);
    let Flagged { row_key, worst_column, worst_score, scores, row_data, rest, .. } = &flagged;
    let sql = format!("SELECT {row_key}, {worst_column}, {worst_score}, {scores}, {row_data} {rest}");
    source.read(&sql, &flagged.parameters, |row| {
        let [row_key, worst_column, worst_score, scores, row_data] = std::array::from_fn(|index| row.field(index));
        result.push([&row_key, &worst_column, &worst_score, &scores, &row_data]);
    });
    result
}

/// `zscore_assert(source, columns, max_outliers, ...)`
pub fn assert(call: &Call) -> i64 {
    let arguments = Arguments::of_call(call);
    let source = Source::of_argument(call, &arguments);
    let names = arguments.list("columns", MAX_COLUMNS);
    let allowed: i64 = arguments.required("max_outliers");
    if allowed < 0 {
        Report::bad_argument(format!("max_outliers must not be negative, but is {allowed}")).raise();
    }
    let flagged = Flagged::new(&source, &ReportRequest::read_for_rows(&source, &arguments), names);

    let Flagged { row_key, worst_column, worst_score, worst_value, row_data, rest, .. } = &flagged;
    let sql = format!(
        "SELECT pg_catalog.count(*) OVER (), {worst_column}, {worst_value}, {worst_score},
                    pg_catalog.left(coalesce({row_key}, {row_data})::pg_catalog.text, {LISTED_KEY_LENGTH})
             {rest} LIMIT {LISTED_ROWS}"
    );
    let mut count = 0;
    let mut lines = Vec::new();
    source.read(&sql, &flagged.parameters, |row| {
        count = row.or_default(0);
        let score = text::rounded(row.or_default(3));
        let [column, value, key] = [1, 2, 4].map(|index| row.or_default::<String>(index));
        lines.push(format!("{column} = {value} scores {score} in row {key}"));
    });
    if count > allowed {
        let rows = if count == 1 { "row" } else { "rows" };
        Report::new(
            Code::ERRCODE_CHECK_VIOLATION,
            format!("{} has {count} outlier {rows}, and max_outliers is {allowed}", source.name),
        )
        .detail(format!("Worst first:\n{}", lines.join("\n")))
        .hint("zscore_outliers, with the same options, lists them all.")
        .raise();
    }
    count
}

/// The parts of a query for the rows that are flagged in any column.
struct Flagged {
    row_key: String,
    worst_column: String,
    worst_score: String,
    worst_value: String,
    scores: String,
    row_data: String,
    /// From FROM to ORDER BY.
    rest: String,
    parameters: Parameters<'static>,
}

impl Flagged {
    fn new(source: &Source, request: &ReportRequest, names: Option<Vec<String>>) -> Self {
        let checked = request.checked_columns(source, names);
        // A checked column that is not readable stays in, for PostgreSQL to refuse.
        let shown: Vec<_> =
            source.columns.iter().filter(|column| column.is_readable || checked.contains(column)).collect();
        let value =
            |column: &Column| shown.iter().position(|&other| other == column).map(|index| format!("s.c{index}"));
        let key: Option<Vec<_>> = source
            .columns
            .iter()
            .filter(|column| column.is_in_primary_key)
            .map(|column| Some((column, value(column)?)))
            .collect();
        let key = key.unwrap_or_default();

        let mut parameters = Parameters::default();
        let scored = request.scored(source, &shown, &checked, &mut parameters);
        let is_flagged = request.flag_test(source, checked.len(), &mut parameters);
        // PostgreSQL sorts NaN above every number, so it comes out worst.
        let severity = |index: usize| match request.threshold.direction {
            Direction::Both => format!("pg_catalog.abs(z{index})"),
            Direction::High => format!("z{index}"),
            Direction::Low => format!("pg_catalog.float8um(z{index})"),
        };
        let severities = (0..checked.len()).map(severity).collect::<Vec<_>>().join(", ");
        let flagged = format!(
            "SELECT *, pg_catalog.array_position(ARRAY[{severities}], greatest({severities})) AS worst,
                    greatest({severities}) AS severity
             FROM {scored} WHERE {} OFFSET 0",
            is_flagged
        );
        let of_worst = |part: &mut dyn FnMut(usize, &Column) -> String| {
            let parts: Vec<_> = checked.iter().enumerate().map(|(index, column)| part(index, column)).collect();
            format!("(ARRAY[{}])[worst]", parts.join(", "))
        };
        Self {
            rest: format!(
                "FROM ({flagged}) s ORDER BY severity DESC{}",
                key.iter().map(|(_, value)| format!(", {value}")).collect::<String>()
            ),
            row_key: if key.is_empty() { "NULL::pg_catalog.jsonb".into() } else { json_object(key) },
            worst_column: of_worst(&mut |_, column| parameters.bind(column.name.clone())),
            worst_score: match request.scoring.is_joint {
                true => "severity".into(),
                false => of_worst(&mut |index, _| format!("z{index}")),
            },
            worst_value: of_worst(&mut |_, column| format!("{}::pg_catalog.text", value(column).unwrap_or_default())),
            scores: json_object(checked.iter().enumerate().map(|(index, column)| (column, format!("s.z{index}")))),
            row_data: json_object(shown.iter().enumerate().map(|(index, &column)| (column, format!("s.c{index}")))),
            parameters,
        }
    }
}
