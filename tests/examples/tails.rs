//! How often a clean column has any value that `adjusted_zscore` flags, as a Markdown table.
//!
//! It calls the statistics directly, because generating a billion rows in a server would take far longer.

#[allow(dead_code, unused_imports, reason = "the extension uses more of it than this does")]
#[path = "../../src/stats/mod.rs"]
mod stats;

use allocator_api2::alloc::Global;
use rand::prelude::*;
use rand_distr::{Exp1, LogNormal, Poisson, StandardNormal, StudentT};
use stats::{Method, Rules, Selector, Value, Values};

/// The rows of a column, and how many such columns are drawn.
const SIZES: [(usize, usize); 6] =
    [(30, 2000), (100, 2000), (1000, 2000), (10_000, 1000), (1_000_000, 60), (10_000_000, 10)];
const SELECTOR_BYTES: usize = 4 << 20;

type Draw = Box<dyn Fn(&mut SmallRng) -> f64>;

impl stats::Host for Global {
    fn allow_cancel(&self) {}
}

impl Values for Vec<Value> {
    fn count(&self) -> u64 {
        self.len() as u64
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&[Value])) {
        visit(self);
    }
}

fn drawing(distribution: impl Distribution<f64> + 'static) -> Draw {
    Box::new(move |rng| distribution.sample(rng))
}

fn shapes() -> Vec<(&'static str, Draw)> {
    let log_normal = LogNormal::new(3.0, 1.0).expect("valid parameters");
    let normal = |rng: &mut SmallRng| rng.sample::<f64, _>(StandardNormal);
    vec![
        ("Normal", Box::new(move |rng| 100.0 + 10.0 * normal(rng))),
        ("Log-normal, σ = 1", drawing(log_normal)),
        ("Exponential", drawing(Exp1)),
        ("Student t, 5 degrees", drawing(StudentT::new(5.0).expect("valid parameters"))),
        ("Student t, 3 degrees", drawing(StudentT::new(3.0).expect("valid parameters"))),
        ("Poisson, mean 0.1", drawing(Poisson::new(0.1).expect("valid parameters"))),
        ("Poisson, mean 5", drawing(Poisson::new(5.0).expect("valid parameters"))),
        ("70% zeros, else log-normal", Box::new(move |rng| f64::from(rng.random_bool(0.3)) * log_normal.sample(rng))),
        ("Two peaks 8σ apart, 70 to 30", Box::new(move |rng| normal(rng) + 8.0 * f64::from(rng.random_bool(0.3)))),
    ]
}

fn main() {
    let mut selector = Selector::new(Global, SELECTOR_BYTES);
    println!("| Rows | {} |", SIZES.map(|(rows, _)| rows.to_string()).join(" | "));
    println!("|---|{}", "--:|".repeat(SIZES.len()));
    println!("| Columns drawn | {} |", SIZES.map(|(_, columns)| columns.to_string()).join(" | "));
    for (seed, (name, draw)) in (0..).zip(shapes()) {
        let mut rng = SmallRng::seed_from_u64(seed);
        let shares = SIZES.map(|(rows, columns)| {
            let has_flag = |_: &usize| {
                let mut values: Vec<Value> = (0..rows).map(|_| draw(&mut rng).into()).collect();
                let fit = *Method::Adjusted.fit(&mut values, &mut selector).get(false);
                let (low, high) = fit.bounds(3.0, &Rules::default()).expect("enough rows");
                values.iter().any(|x| x.hi < low || x.hi > high)
            };
            format!("{:.1}%", 100.0 * (0..columns).filter(has_flag).count() as f64 / columns as f64)
        });
        println!("| {name} | {} |", shares.join(" | "));
    }
}
