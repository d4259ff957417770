//! Seeded random tables and window frames, chosen to be awkward.

use num_bigint::BigInt;
use num_rational::BigRational;
use rand::prelude::*;

use crate::Db;
use crate::oracle::{Baseline, Exact, Options};

/// The generator for one case of a property test. `ZSCORE_SEED` explores other cases.
pub fn seeded(case: u64) -> StdRng {
    let base: u64 = std::env::var("ZSCORE_SEED").map_or(0, |seed| seed.parse().expect("ZSCORE_SEED is a number"));
    StdRng::seed_from_u64(base << 32 | case)
}

/// How many cases a long property test runs. `ZSCORE_MOST_CASES` lowers that for a slow server.
pub fn case_count(usual: u64) -> u64 {
    let most = std::env::var("ZSCORE_MOST_CASES");
    most.map_or(usual, |most| usual.min(most.parse().expect("ZSCORE_MOST_CASES is a number")))
}

pub fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(rng).expect("some choices")
}

/// The table `t (id, part, key, x, padding)`, and the exact value of each `x` by `id`.
pub struct Sample {
    pub sql_type: &'static str,
    pub values: Vec<Exact>,
    per_one: BigInt,
}

/// How many kinds of data [`Sample::load`] knows.
pub const SHAPES: u64 = 16;

impl Sample {
    /// The padding makes a few hundred rows overflow a small `work_mem`.
    pub fn load(db: &mut Db, rng: &mut StdRng, shape: u64, rows: usize) -> Self {
        let (gaps, keys) = (pick(rng, &[0.0, 0.1, 0.1, 0.7]), pick(rng, &[3, rows / 4 + 1, rows * 2]));
        let parts = pick(rng, &[1, 1, 3]);
        let mut csv = String::from("\n");
        let (mut sql_type, mut fractions) = ("", Vec::new());
        for id in 0..rows {
            let (kind, mut text, exact) = value(rng, shape % SHAPES, id);
            let mut exact = Ok(exact);
            if rng.random_bool(gaps) {
                let has_specials = matches!(kind, "float8" | "real" | "numeric");
                text =
                    pick(rng, if has_specials { &["", "", "NaN", "Infinity", "-Infinity"][..] } else { &[""] }).into();
                exact = Err(text.parse().map_or(Exact::Null, Exact::NonFinite));
            }
            let key = if rng.random_bool(0.03) { String::new() } else { rng.random_range(0..keys).to_string() };
            csv += &format!("{id},{},{key},{text}\n", rng.random_range(0..parts));
            sql_type = kind;
            fractions.push(exact);
        }
        db.run(&format!(
            "DROP TABLE IF EXISTS t;
             CREATE TABLE t (id int, part int, key int, x {sql_type}, padding text DEFAULT repeat('p', 300))"
        ));
        db.copy_csv("t (id, part, key, x)", csv.as_bytes());

        // Denominators are all powers of one base, so the largest is a multiple of the others.
        let per_one = fractions.iter().flatten().map(|x| x.denom().clone()).max().unwrap_or(1.into());
        let in_units = |x: BigRational| Exact::Finite(x.numer() * (&per_one / x.denom()));
        Self { sql_type, values: fractions.into_iter().map(|x| x.map_or_else(|gap| gap, in_units)).collect(), per_one }
    }

    pub fn baseline(&self, ids: &[i32], options: Options) -> Baseline {
        Baseline::of(ids.iter().map(|&id| &self.values[id as usize]), &self.per_one, options)
    }

    /// The ids in the frame of each row that is `wanted`, by id, according to PostgreSQL's own `array_agg`.
    pub fn frames(db: &mut Db, wanted: &str, filter: &str, window: &str) -> Vec<Vec<i32>> {
        let sql = format!(
            "SELECT coalesce(ids, '{{}}') FROM (SELECT id, array_agg(id) {filter} OVER ({window}) ids FROM t OFFSET 0) s
             WHERE {wanted} ORDER BY id"
        );
        db.client.query(&sql, &[]).expect(&sql).iter().map(|row| row.get(0)).collect()
    }
}

fn value(rng: &mut StdRng, shape: u64, id: usize) -> (&'static str, String, BigRational) {
    let float = |x: f64| ("float8", format!("{x:e}"), BigRational::from_float(x).expect("a finite float"));
    let decimal = |kind, digits: i128, places: u32| {
        let text = if places == 0 { digits.to_string() } else { format!("{digits}e-{places}") };
        (kind, text, BigRational::new_raw(digits.into(), BigInt::from(10).pow(places)))
    };
    let (small, unit) = (rng.random_range(-9..10), rng.random_range(-1.0..1.0));
    let rare = rng.random_bool(0.06);
    match shape {
        0 => float(unit * 100.0),
        1 => float(1.7e9 + unit * 0.001),
        2 => float(if rare { pick(rng, &[1e12, -1e150, 1e300]) } else { f64::from(small) / 10.0 }),
        3 => float(pick(rng, &[f64::MAX, f64::MIN, 1e308, -1e308, 0.0, -0.0, 5e-324, 1.0])),
        4 => float(f64::from(small) * pick(rng, &[5e-324, 5e-324, 1e-310])),
        5 => float(unit * 10f64.powi(pick(rng, &[-300, -200, -91, -90, 0, 90, 91, 200, 307]))),
        6 => float(if rng.random_bool(0.7) { 0.1 } else { unit * pick(rng, &[1.0, 1e-20, 1e200]) }),
        7 => ("real", format!("{:e}", unit as f32), float((unit as f32).into()).2),
        8 => decimal("smallint", if rng.random_bool(0.75) { 0 } else { (small * 3000).into() }, 0),
        9 => decimal("int", if rare { small.into() } else { id as i128 % 2 }, 0),
        10 => decimal("int", id as i128 * 3 + i128::from(small) / 4, 0),
        11 => decimal("bigint", i128::from(i64::MAX - 9) * if rare { -1 } else { 1 } + i128::from(small), 0),
        12 => decimal("numeric", (unit * 1e7) as i128, 2),
        13 => decimal("numeric", 1_234_567_890_123_456_789_012 + i128::from(small), 9),
        14 => decimal("numeric", 4_321_098_765_432_109_876_543 + i128::from(small), 61),
        _ => {
            let (months, micros) = (i128::from(if rare { small * 5 } else { 14 }), (unit * 1e3) as i128);
            let seconds = months / 12 * 31_557_600 + (months % 12 * 30 + 400) * 86_400;
            let text = format!("{months} months 400 days {micros} microseconds");
            ("interval", text, decimal("", seconds * 1_000_000 + micros, 6).2)
        }
    }
}

/// A random window over `t`, with offsets up to `reach`.
pub fn window(rng: &mut StdRng, reach: u32) -> String {
    let mode = pick(rng, &["ROWS", "RANGE", "GROUPS"]);
    let start = rng.random_range(0..4);
    let end = rng.random_range(start.max(1)..5);
    let mut bound = |kind| {
        let far = rng.random_range(0..=reach);
        let offset = pick(rng, &[0, 1, 2, far, far, far]);
        ["UNBOUNDED PRECEDING", "# PRECEDING", "CURRENT ROW", "# FOLLOWING", "UNBOUNDED FOLLOWING"][kind as usize]
            .replace('#', &offset.to_string())
    };
    let bounds = format!("{mode} BETWEEN {} AND {}", bound(start), bound(end));
    let direction = pick(rng, &["", "DESC", "NULLS FIRST", "DESC NULLS LAST"]);
    let order = match mode {
        "ROWS" => format!("ORDER BY key {direction}, id"),
        "RANGE" if start % 2 == 0 && end % 2 == 0 && rng.random_bool(0.3) => String::new(),
        _ => format!("ORDER BY {} {direction}", pick(rng, &["key", "key", "id"])),
    };
    let exclusion = pick(rng, &["", "", "EXCLUDE CURRENT ROW", "EXCLUDE GROUP", "EXCLUDE TIES"]);
    format!("{} {order} {bounds} {exclusion}", pick(rng, &["", "PARTITION BY part"]))
}

pub fn options(rng: &mut StdRng, modified: bool) -> Options {
    Options {
        modified,
        population: rng.random_bool(0.3),
        min_rows: pick(rng, &[2, 2, 2, 5]),
        min_spread: pick(rng, &[0.0, 0.0, 0.0, 0.0, 0.5, 1e-320, 1e200]),
    }
}
