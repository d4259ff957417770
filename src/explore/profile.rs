//! `zscore_profile`: a summary of each column and group, from one scan.

use pgrx::pg_sys::{Datum, FLOAT8OID, INT8OID, JSONBOID, TEXTOID};

use super::request::{MAX_COLUMNS, Request};
use crate::pg::arguments::Arguments;
use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::{Fields, float_datum};
use crate::pg::memory::{Buffer, Memory, OwnedMemory};
use crate::pg::query::Parameters;
use crate::pg::record::ResultSet;
use crate::pg::{settings, text, varlena};
use crate::source::{Column, Source};
use crate::spill::bag::{Bag, Store};
use crate::spill::tape::Readers;
use crate::stats::{Direction, Fit, Method, Moments, Selector, Value, Values};

sql_functions!(
    /// `zscore_profile(source, columns, ...)`
    fn zscore_profile(call: Call) -> Option<Datum> {
        let mut arguments = Arguments::new(call);
        let source = Source::open(call, arguments.datum());
        let names = arguments.texts("columns", MAX_COLUMNS);
        let request = Request::read(&source, &mut arguments);
        let columns = request.checked_columns(&source, names);

        let (f, i) = (FLOAT8OID, INT8OID);
        let result = ResultSet::new(call, [TEXTOID, JSONBOID, i, i, i, f, f, f, f, i, f, f, f, TEXTOID]);
        let memory = OwnedMemory::new(call.result_memory(), c"zscore profile");
        let mut profiler = Profiler::new(memory.get(), &request, &columns, result);
        let list: Vec<_> = columns.iter().map(|column| format!("s.{}", column.quoted())).collect();
        let from = format!("{} s", source.quoted);
        let sql =
            request.scoring.grouping.in_order(&list.join(", "), &from, None, |_, key| format!("s.{}", key.quoted()));
        Parameters::default().for_each(&sql, |row| {
            if let Some(key) = row.bytes(0) {
                profiler.start_group(key);
            }
            for (index, (tally, column)) in profiler.tallies.iter_mut().zip(&columns).enumerate() {
                tally.push(&mut profiler.store, column.read(row, index + 1));
            }
        });
        profiler.finish_group();
        None
    }
);

/// Holds one group at a time; the query delivers them in order.
struct Profiler<'a> {
    request: &'a Request,
    columns: &'a [Column],
    result: ResultSet<14>,
    /// The group's `jsonb` key. It is empty before the first group, and when there is no grouping.
    key: Buffer<'a, u8>,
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
    fn new(memory: Memory<'a>, request: &'a Request, columns: &'a [Column], result: ResultSet<14>) -> Self {
        let budget = settings::work_mem() / 2;
        let store = Store::new(memory, budget, Readers::ThisProcess);
        let tallies =
            columns.iter().map(|_| Tally { finite: Bag::new(&store), nulls: 0, non_finite: [0; 3] }).collect();
        Self {
            request,
            columns,
            result,
            key: Buffer::new_in(memory),
            tallies,
            store,
            selector: Selector::new(memory, budget),
        }
    }

    fn start_group(&mut self, key: &[u8]) {
        if !self.key.is_empty() {
            self.finish_group();
        }
        self.key.clear();
        self.key.extend_from_slice(key);
    }

    fn finish_group(&mut self) {
        let key = match self.key[..] {
            [] => self.request.scoring.grouping.0.is_empty().then(|| varlena::datum(&varlena::EMPTY_JSON_OBJECT)),
            _ => Some(varlena::datum(&self.key)),
        };
        for index in 0..self.columns.len() {
            self.report(index, key);
            let tally = &mut self.tallies[index];
            tally.finite.clear();
            (tally.nulls, tally.non_finite) = (0, [0; 3]);
        }
        self.store.clear();
    }

    fn report(&mut self, index: usize, key: Option<Datum>) {
        let (Request { method, threshold, scoring }, tally) = (self.request, &self.tallies[index]);
        let mut values = tally.finite.contents(&mut self.store);
        let fit = match method {
            Method::Modified => self.selector.fit(&mut values),
            Method::Standard => {
                let mut moments = Moments::default();
                values.scan(&mut |run| run.iter().for_each(|&x| moments.push(x)));
                moments.fit(scoring.rules.population)
            }
        };

        let (mut outliers, mut worst) = (0, None::<(f64, f64)>);
        let mut judge = |x: Value, count: u64| {
            let Some(score) = fit.score(x, &scoring.rules) else { return };
            outliers += if threshold.flags(score) { count } else { 0 };
            if worst.is_none_or(|(_, other)| score.is_nan() || threshold.severity(score) > threshold.severity(other)) {
                worst = Some((x.hi, score));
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
        let (count, float) = (|count: u64| Some(Datum::from(count)), |x: Option<f64>| x.map(float_datum));
        let row = [
            Some(text::datum(&self.columns[index].name)),
            key,
            count(fit.count()),
            count(tally.nulls),
            count(non_finite),
            float(fit.center()),
            float(fit.spread()),
            float(low.filter(|_| threshold.direction != Direction::High)),
            float(high.filter(|_| threshold.direction != Direction::Low)),
            count(outliers),
            float((present > 0).then(|| 100.0 * outliers as f64 / present as f64)),
            float(worst_value),
            float(worst_score),
            note(self.request, &fit, present, tally.nulls).as_deref().map(text::datum),
        ];
        // SAFETY: the fields have the types that the result was made with.
        unsafe { self.result.push(row) };
    }
}

/// Why no finite value could have been flagged.
fn note(Request { method, threshold, scoring }: &Request, fit: &Fit, present: u64, nulls: u64) -> Option<String> {
    let (limit, rules) = (threshold.limit, &scoring.rules);
    // A value is part of its own baseline, which caps its score.
    let rows_needed = match method {
        Method::Standard if rules.population => (limit * limit + 1.0).floor() + 1.0,
        Method::Standard => ((limit + limit.hypot(2.0)) / 2.0).powi(2).floor() + 1.0,
        Method::Modified => {
            if limit * 1.4826 < 1.0 {
                2.0
            } else {
                3.0
            }
        }
    };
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
