//! Selection by rank, against sorting.

use allocator_api2::alloc::Global;
use rand::prelude::*;
use zscore_tests::samples::seeded;

use crate::stats::{Selector, Value, Values};

struct Counted {
    values: Vec<Value>,
    scans: usize,
}

impl Values for Counted {
    fn count(&self) -> u64 {
        self.values.iter().filter(|x| x.is_finite()).count() as u64
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&[Value])) {
        self.scans += 1;
        self.values.chunks(1000).for_each(visit);
    }
}

fn sample(shape: u64, count: usize, rng: &mut StdRng) -> Vec<Value> {
    let value = |index: usize| match shape % 6 {
        0 => rng.random::<f64>().into(),
        1 => f64::from(rng.random_range(0..3)).into(),
        2 => (index as f64).into(),
        3 => Value::from(i64::MAX - rng.random_range(0..5000)),
        4 => if rng.random_bool(0.9) { 0.0 } else { rng.random::<f64>() }.into(),
        _ => [Value::NULL, f64::INFINITY.into(), ((index % 97) as f64).into()][index % 4 % 3],
    };
    (0..count).map(value).chain([1.0.into()]).collect()
}

#[test]
fn any_ranks_are_those_of_the_sorted_values_in_few_passes() {
    for case in 0..60 {
        let mut rng = seeded(case);
        let count = [0, 1, 50, 2048, 30_000][case as usize % 5];
        let mut values = Counted { values: sample(case / 5, count, &mut rng), scans: 0 };
        let mut sorted: Vec<_> = values.values.iter().copied().filter(|x| x.is_finite()).collect();
        sorted.sort_by(Value::order);
        let last = sorted.len() as u64 - 1;
        let mut ranks: [u64; 9] = std::array::from_fn(|_| rng.random_range(0..=last));
        ranks[..4].copy_from_slice(&[0, last, last / 2, last / 2]);
        ranks.sort();

        let mut selector = Selector::new(Global, 0);
        let mut selection = selector.load(&mut values);
        assert_eq!(selection.at_ranks(ranks), ranks.map(|rank| sorted[rank as usize]), "case {case}");
        let mirrored = ranks.map(|rank| -sorted[(last - rank) as usize]);
        assert_eq!(selection.at_ranks_of(|x| -x, ranks), mirrored, "case {case}");
        assert!(values.scans <= 12, "{} scans in case {case}", values.scans);
    }
}
