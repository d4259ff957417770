//! `zscore_profile`: a summary of each column and group, from one scan.

use bytemuck::{cast_slice, cast_slice_mut};
use pgrx::pg_sys::{FLOAT8OID, INT8OID, JSONBOID, TEXTOID};

use super::request::{MAX_COLUMNS, ReportRequest};
use super::shape;
use crate::pg::arguments::Arguments;
use crate::pg::budget::FitBudget;
use crate::pg::call::Call;
use crate::pg::memory::{Memory, OwnedMemory};
use crate::pg::query::{Parameters, Row};
use crate::pg::record::ResultSet;
use crate::pg::text;
use crate::pg::types::Jsonb;
use crate::source::{Column, GroupedRows, ONLY_GROUP, RowOrder, Source};
use crate::spill::bag::{Bag, Store};
use crate::spill::tape::Readers;
use crate::stats::{Direction, Fit, Method, Selector, Value, Values};

/// `zscore_profile(source, columns, ...)`
pub fn profile<'call>(call: &'call Call) -> ResultSet<'call> {
    let arguments = Arguments::of_call(call);
    let source = Source::of_argument(call, &arguments);
    let names = arguments.list("columns", MAX_COLUMNS);
    let request = ReportRequest::read(&source, &arguments);
    let columns =
        if names.is_some() { request.checked_columns(&source, names) } else { request.default_columns(&source) };

    let mut result = ResultSet::new(
        call,
        &[
            TEXTOID, JSONBOID, INT8OID, INT8OID, INT8OID, FLOAT8OID, FLOAT8OID, FLOAT8OID, FLOAT8OID, INT8OID,
            FLOAT8OID, FLOAT8OID, FLOAT8OID, TEXTOID,
        ],
    );
    if columns.is_empty() {
        report_no_column(&mut result);
        return result;
    }
    let memory = OwnedMemory::new(call.result_memory(), c"zscore profile");
    let mut profiler = Profiler::new(memory.get(), &request, &columns);
    let list: Vec<_> = columns.iter().map(|column| column.as_input(&format!("s.{}", column.quoted()))).collect();
    if request.scoring.grouping.0.is_empty() {
        source.read(&format!("SELECT {} FROM {} s", list.join(", "), source.quoted), &Parameters::default(), |row| {
            profiler.push((0..list.len()).map(|index| row.value(index)));
        });
    } else {
        let rows = GroupedRows {
            source: &source,
            grouping: &request.scoring.grouping,
            fields: &list,
            filter: "",
            parameters: &Parameters::default(),
            order: RowOrder::Any,
            width: list.len() * size_of::<Value>() / size_of::<u64>(),
        };
        let encode = |row: Row, words: &mut [u64]| {
            (1..).zip(cast_slice_mut(words)).for_each(|(index, value)| *value = row.value(index));
        };
        rows.read(memory.get(), encode, |key, words| {
            if let Some(key) = key {
                profiler.start_group(key, &mut result);
            }
            profiler.push(cast_slice(words).iter().copied());
        });
    }
    profiler.finish_group(&mut result);
    result
}

/// A row rather than an error, so that one query can profile every table of a schema.
fn report_no_column(result: &mut ResultSet) {
    let count = &None::<i64>;
    let figure = &None::<f64>;
    let note = &String::from("no column to check");
    result.push([
        &None::<String>,
        &None::<Jsonb>,
        count,
        count,
        count,
        figure,
        figure,
        figure,
        figure,
        count,
        figure,
        figure,
        figure,
        note,
    ]);
}

/// Holds one group at a time.
struct Profiler<'a> {
    request: &'a ReportRequest,
    columns: &'a [Column],
    /// `None` before the first of several groups.
    key: Option<Jsonb>,
    tallies: Vec<Tally<'a>>,
    store: Store<'a>,
    selector: Selector<Memory<'a>>,
}

struct Tally<'m> {
    finite: Bag<'m>,
    nulls: u64,
    /// How many are NaN, Infinity and -Infinity.
    non_finite: [u64; 3],
}

const NON_FINITE: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

impl Tally<'_> {
    #[inline]
    fn push(&mut self, store: &mut Store, x: Value) {
        match x.rounded() {
            Some(rounded) if rounded.is_finite() => self.finite.push(store, x),
            Some(x) => self.non_finite[usize::from(x > 0.0) + 2 * usize::from(x < 0.0)] += 1,
            None => self.nulls += 1,
        }
    }
}

impl<'a> Profiler<'a> {
    fn new(memory: Memory<'a>, request: &'a ReportRequest, columns: &'a [Column]) -> Self {
        let budget = FitBudget::whole();
        let store = Store::new(memory, budget.values, Readers::ThisProcess);
        let tallies =
            columns.iter().map(|_| Tally { finite: Bag::new(&store), nulls: 0, non_finite: [0; 3] }).collect();
        Self {
            request,
            columns,
            key: request.scoring.grouping.0.is_empty().then(|| Jsonb::parse(ONLY_GROUP)),
            tallies,
            store,
            selector: Selector::new(memory, budget.selection),
        }
    }

    #[inline]
    fn push(&mut self, row: impl Iterator<Item = Value>) {
        self.tallies.iter_mut().zip(row).for_each(|(tally, x)| tally.push(&mut self.store, x));
    }

    fn start_group(&mut self, key: &str, result: &mut ResultSet) {
        if self.key.is_some() {
            self.finish_group(result);
        }
        self.key = Some(Jsonb::parse(key));
    }

    fn finish_group(&mut self, result: &mut ResultSet) {
        for index in 0..self.columns.len() {
            self.report(index, result);
            let tally = &mut self.tallies[index];
            tally.finite.clear();
            (tally.nulls, tally.non_finite) = (0, [0; 3]);
        }
        self.store.clear();
    }

    fn report(&mut self, index: usize, result: &mut ResultSet) {
        let (ReportRequest { method, threshold, scoring }, tally) = (self.request, &self.tallies[index]);
        let mut values = tally.finite.contents(&mut self.store);
        let fit = *method.fit(&mut values, &mut self.selector).get(scoring.rules.population);
        // The adjusted score has a scale for each side, which says where its bounds are and not how values vary.
        let summary = match method {
            Method::Adjusted => *Method::Modified.fit(&mut values, &mut self.selector).get(false),
            _ => fit,
        };

        // Equal scores are settled by the values, so that the order of the rows does not matter.
        let center = fit.center().unwrap_or_default();
        let rank = |(x, score): (f64, f64)| (threshold.severity(score), threshold.severity(x - center), x);
        let (mut outliers, mut worst) = (0, None::<(f64, f64)>);
        let mut judge = |x: Value, count: u64| {
            let Some(score) = fit.score(x, &scoring.rules) else { return };
            outliers += if threshold.flags(score) { count } else { 0 };
            if worst.is_none_or(|other| score.is_nan() || rank((x.hi, score)) > rank(other)) {
                worst = Some((x.hi + 0.0, score));
            }
        };
        values.scan(&mut |run| run.iter().for_each(|&x| judge(x, 1)));
        NON_FINITE
            .into_iter()
            .zip(tally.non_finite)
            .filter(|&(_, count)| count > 0)
            .for_each(|(x, count)| judge(x.into(), count));

        let non_finite: u64 = tally.non_finite.iter().sum();
        let present = fit.count() + non_finite;
        let (low, high) = fit.bounds(threshold.limit, &scoring.rules).unzip();
        let (worst_value, worst_score) = worst.unzip();
        let mut notes = Vec::from_iter(obstacle(self.request, &summary, present, tally.nulls));
        notes.extend(shape::remarks(&mut values, &summary));
        result.push([
            &self.columns[index].name,
            &self.key,
            &(fit.count() as i64),
            &(tally.nulls as i64),
            &(non_finite as i64),
            &fit.center(),
            &summary.spread(),
            &low.filter(|_| threshold.direction != Direction::High),
            &high.filter(|_| threshold.direction != Direction::Low),
            &(outliers as i64),
            &(present > 0).then(|| 100.0 * outliers as f64 / present as f64),
            &worst_value,
            &worst_score,
            &(!notes.is_empty()).then(|| notes.join("; ")),
        ]);
    }
}

/// Why no finite value could have been flagged.
fn obstacle(
    ReportRequest { method, threshold, scoring }: &ReportRequest,
    fit: &Fit,
    present: u64,
    nulls: u64,
) -> Option<String> {
    let (limit, rules) = (threshold.limit, &scoring.rules);
    let rows_needed = (method.definition().rows_to_pass)(limit, rules);
    Some(match fit.count() {
        0 if present + nulls == 0 => "no rows".into(),
        0 if present == 0 => "all values are NULL".into(),
        count if count < rules.min_rows => format!("too few rows: {count}, and min_rows is {}", rules.min_rows),
        _ if fit.spread() == Some(0.0) => "constant".into(),
        count if (count as f64) < rows_needed => {
            format!(
                "{count} rows cannot reach threshold {}, which needs {}",
                text::float(limit),
                text::float(rows_needed)
            )
        }
        _ => return None,
    })
}
