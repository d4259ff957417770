//! Simulated tables with and without faults, and how `zscore_series` does on them with its defaults.

use rand::prelude::*;
use rand_distr::{Poisson, StandardNormal};

use crate::Db;
use crate::samples::seeded;

const WEEK: [f64; 7] = [1.2, 1.15, 1.1, 1.1, 1.15, 0.7, 0.6];
/// One bucket in this many has the fault. It is prime, so every weekday and hour gets its turn.
const FAULT_INTERVAL: usize = 23;

/// What a faulty bucket has, as a multiple of its rows and as SQL for its values.
#[derive(Clone, Copy)]
pub struct Fault {
    pub name: &'static str,
    pub volume: f64,
    pub x: &'static str,
    /// The share of such buckets that must be flagged.
    pub must_catch: f64,
}

/// How a bucket's volume becomes rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// A Poisson number of rows.
    Random,
    /// Exactly the mean number of rows.
    Regular,
    /// One row, if the Poisson number `rows` is not 0.
    Rollup,
}

pub struct Case {
    pub name: String,
    pub metric: &'static str,
    pub is_hourly: bool,
    /// Rows in an average bucket.
    pub mean: f64,
    pub arrival: Arrival,
    /// With a weekly or daily shape, growth of a third a year, and 5% extra noise.
    pub is_shaped: bool,
    /// SQL for a row's value. For freshness, that is how far into its bucket the row arrives, from 0 to 1.
    pub x: &'static str,
    pub faults: Vec<Fault>,
    /// The most false incidents allowed in 1,000 judged buckets.
    pub allowed: f64,
}

pub struct Outcome {
    pub judged: f64,
    pub false_per_1000: f64,
    /// How many buckets passed before the first verdict.
    pub warm_up: f64,
    /// For each fault, the share caught.
    pub caught: Vec<f64>,
}

const NORMAL: &str = "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())";
const SKEWED: &str = "exp(3 + sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random()))";

pub fn cases() -> Vec<Case> {
    let volume = |name, volume, must_catch| Fault { name, volume, x: "x", must_catch };
    let values = |name, x| vec![Fault { name, volume: 1.0, x, must_catch: 0.9 }];
    let case = |name: String, metric, mean, x, faults| Case {
        name,
        metric,
        is_hourly: false,
        mean,
        arrival: Arrival::Random,
        is_shaped: true,
        x,
        faults,
        allowed: 5.0,
    };
    let mut cases = Vec::new();
    for mean in [0.1, 1.0, 5.0, 20.0, 200.0, 1000.0, 10_000.0] {
        for (is_shaped, label) in [(false, "flat"), (true, "shaped")] {
            let faults = [(20.0, volume("outage", 0.0, 1.0)), (200.0, volume("halved", 0.5, 0.9))];
            let faults = faults.into_iter().filter(|&(from, _)| mean >= from).map(|(_, fault)| fault).collect();
            cases.push(Case {
                is_shaped,
                allowed: 2.0,
                ..case(format!("daily count, {mean} a day, {label}"), "count", mean, "1", faults)
            });
        }
    }
    for (mean, faults) in [(2.0, vec![]), (300.0, vec![volume("outage", 0.0, 1.0)])] {
        cases.push(Case {
            is_hourly: true,
            ..case(format!("hourly count, {mean} an hour"), "count", mean, "1", faults)
        });
    }
    for mean in [200.0, 5000.0] {
        let faults = vec![volume("outage", 0.0, 1.0), volume("halved", 0.5, 0.9), volume("doubled", 2.0, 0.9)];
        cases.push(Case {
            arrival: Arrival::Rollup,
            allowed: 2.0,
            ..case(format!("sum of one row a day, near {mean}"), "sum", mean, "rows", faults)
        });
    }
    for (mean, fault) in [
        (1.0, volume("outage", 0.0, 1.0)),
        (4.0, volume("outage", 0.0, 1.0)),
        (300.0, volume("a fifth lost", 0.8, 0.9)),
    ] {
        cases.push(Case {
            arrival: Arrival::Regular,
            is_shaped: false,
            allowed: 0.0,
            ..case(format!("daily count, exactly {mean} a day"), "count", mean, "1", vec![fault])
        });
    }
    for (name, metric, mean, x, faults) in [
        ("sparse sum", "sum", 0.5, SKEWED, vec![]),
        ("sum", "sum", 5.0, SKEWED, values("100x", "x * 100")),
        ("sum", "sum", 200.0, SKEWED, vec![volume("outage", 0.0, 1.0)]),
        ("skewed avg", "avg", 3.0, SKEWED, values("1000x", "x * 1000")),
        ("skewed avg", "avg", 200.0, SKEWED, values("2x", "x * 2")),
        ("skewed max", "max", 200.0, SKEWED, values("30x", "x * 30")),
        ("skewed min", "min", 200.0, SKEWED, values("negative", "x - 20")),
        ("skewed median", "median", 200.0, SKEWED, values("2x", "x * 2")),
        ("median of small integers", "median", 50.0, "floor(random() * random() * 10)", values("+5", "x + 5")),
        (
            "rare NULLs",
            "null_rate",
            200.0,
            "CASE WHEN random() > 0.002 THEN 1 END",
            values("15% NULL", "CASE WHEN random() > 0.15 THEN x END"),
        ),
        ("distinct count", "distinct_count", 200.0, "floor(random() * 500)", values("one value", "0")),
        ("rate of 99%", "rate", 20.0, "(random() < 0.99)::int", values("all false", "0")),
        ("rate of 30%", "rate", 200.0, "(random() < 0.3)::int", values("60%", "(random() < 0.6)::int")),
        ("avg of 0 or 1, 2% ones", "avg", 200.0, "(random() < 0.02)::int", values("20%", "(random() < 0.2)::int")),
        ("avg around 0", "avg", 50.0, NORMAL, values("+1.5 σ", "x + 1.5")),
        ("avg just above 0", "avg", 50.0, "random() ^ 20", values("+1", "x + 1")),
        ("skewed p5", "p5", 200.0, SKEWED, values("a fifth are 0", "x * (random() > 0.2)::int")),
        ("skewed p95", "p95", 200.0, SKEWED, values("3x", "x * 3")),
        ("skewed p99", "p99", 200.0, SKEWED, values("5% are 50x", "CASE WHEN random() < 0.05 THEN x * 50 ELSE x END")),
        ("no duplicates", "duplicates", 200.0, "random()", values("5% repeat", "x * (random() > 0.05)::int")),
        (
            "some duplicates",
            "duplicates",
            200.0,
            "floor(random() * 4000)",
            vec![Fault { name: "20% repeat", volume: 1.0, x: "x * (random() > 0.2)::int", must_catch: 0.8 }],
        ),
        ("freshness", "freshness", 5.0, "random()", vec![]),
        (
            "freshness",
            "freshness",
            200.0,
            "random()",
            [vec![volume("outage", 0.0, 1.0)], values("ends at 18:00", "x * 0.75")].concat(),
        ),
    ] {
        cases.push(case(format!("{name}, {mean} rows a day"), metric, mean, x, faults));
    }
    cases
}

impl Case {
    /// Simulates about `buckets` buckets, as independent series of a year of days or 12 weeks of hours.
    pub fn run(&self, db: &mut Db, buckets: usize) -> Outcome {
        let length = if self.is_hourly { 12 * 168 } else { 365 };
        let series = buckets.div_ceil(length);
        let measures = "count(score), count(DISTINCT (group_key, incident)) FILTER (WHERE incident > 0),
                        count(*) FILTER (WHERE status = 'warming_up') / count(DISTINCT group_key)";
        let clean: Vec<_> = self.simulate(db, series, length, None, measures).into_iter().flatten().collect();
        let is_faulty =
            "(group_key->>'g', ts) IN (SELECT g::text, at FROM buckets WHERE is_faulty) AND score IS NOT NULL";
        let measure = format!("avg((status = 'outlier')::int) FILTER (WHERE {is_faulty})");
        let caught = self
            .faults
            .iter()
            .map(|&fault| self.simulate(db, series.div_ceil(2), length, Some(fault), &measure)[0].expect("faults"));
        Outcome {
            caught: caught.collect(),
            judged: clean[0],
            false_per_1000: 1000.0 * clean[1] / clean[0],
            warm_up: clean[2],
        }
    }

    /// Whether the outcome meets every target.
    pub fn is_met(&self, outcome: &Outcome) -> bool {
        outcome.false_per_1000 <= self.allowed
            && (self.allowed > 2.0 || outcome.warm_up <= 28.0)
            && self.faults.iter().zip(&outcome.caught).all(|(fault, &caught)| caught >= fault.must_catch)
    }

    fn simulate(
        &self,
        db: &mut Db,
        series: usize,
        length: usize,
        fault: Option<Fault>,
        measures: &str,
    ) -> Vec<Option<f64>> {
        let (mut rng, mut csv) = (seeded(self.mean.to_bits() >> 40), String::from("\n"));
        for (group, step) in (0..series).flat_map(|group| (0..length).map(move |step| (group, step))) {
            let fault = fault.filter(|_| step > length / 12 && (step + group) % FAULT_INTERVAL == 0);
            let mean = self.mean_at(step, &mut rng) * fault.map_or(1.0, |fault| fault.volume);
            let rows = match self.arrival {
                Arrival::Regular => mean.round(),
                Arrival::Random | Arrival::Rollup => Poisson::new(mean).map_or(0.0, |rows| rows.sample(&mut rng)),
            };
            csv += &format!("{group},{step},{rows},{}\n", fault.is_some());
        }
        let unit = if self.is_hourly { "hour" } else { "day" };
        let faulty_x = fault.map_or("x", |fault| fault.x);
        let x = format!("CASE WHEN is_faulty THEN {faulty_x} ELSE x END");
        let stored_rows = if self.arrival == Arrival::Rollup { "least(rows, 1)" } else { "rows" };
        let (columns, value_column) = match self.metric {
            "freshness" => (format!("at + {x} * interval '1 {unit}' AS at"), "NULL"),
            _ => (format!("at, {x} AS x"), "'x'"),
        };
        db.run(&format!(
            "DROP TABLE IF EXISTS buckets CASCADE; SELECT setseed(0.25); SET jit = off; SET max_parallel_workers_per_gather = 0;
             CREATE TABLE buckets (g int, step int, rows int, is_faulty bool,
                                   at timestamptz GENERATED ALWAYS AS (to_timestamp(1704067200 + step * {})) STORED);
             CREATE VIEW t AS SELECT g, {columns}
             FROM (SELECT g, at, is_faulty, {} AS x FROM (SELECT *, generate_series(1, {stored_rows}) FROM buckets) s OFFSET 0) s",
            if self.is_hourly { 3600 } else { 86_400 },
            self.x
        ));
        db.copy_csv("buckets (g, step, rows, is_faulty)", csv.as_bytes());
        db.floats(&format!(
            "SET enable_sort = off;
             SELECT {measures} FROM zscore_series('t', 'at', '{}', {value_column}, '1 {unit}', '{{g}}',
                                                  until => timestamptz '2024-01-01' + interval '{length} {unit}')",
            self.metric
        ))
    }

    fn mean_at(&self, step: usize, rng: &mut StdRng) -> f64 {
        if !self.is_shaped {
            return self.mean;
        }
        let days = step as f64 / if self.is_hourly { 24.0 } else { 1.0 };
        let shape = if self.is_hourly { 1.0 + 0.8 * (days * std::f64::consts::TAU).sin() } else { WEEK[step % 7] };
        self.mean * shape * (days / 1270.0).exp() * (1.0 + 0.05 * rng.sample::<f64, _>(StandardNormal))
    }
}
