//! The frame engine and the queue, against fitting each frame afresh.

use allocator_api2::alloc::Global;
use approx::assert_relative_eq;
use rand::prelude::*;
use zscore_tests::samples::seeded;

use crate::stats::{
    Exclusion, Fit, FrameEngine, FrameRows, Method, Queue, Rules, Selector, SlidingMoments, SlidingOrder, Value, Values,
};

impl Values for Vec<Value> {
    fn count(&self) -> u64 {
        self.iter().filter(|x| x.is_finite()).count() as u64
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&[Value])) {
        visit(self);
    }
}

fn fit_afresh(method: Method, values: impl Iterator<Item = Value>) -> Fit {
    *method.fit(&mut values.collect::<Vec<_>>(), &mut Selector::new(Global, 0)).get(false)
}

fn partition(rng: &mut StdRng) -> Vec<Value> {
    let value = |_| match rng.random_range(0..20) {
        0 => Value::NULL,
        1 => 1e12.into(),
        2..8 => 5.0.into(),
        _ => f64::from(rng.random_range(-50..50)).into(),
    };
    (0..120).map(value).collect()
}

#[track_caller]
fn assert_same(actual: Option<f64>, expected: Option<f64>) {
    assert_eq!(actual.is_some(), expected.is_some());
    assert_relative_eq!(actual.unwrap_or(0.0), expected.unwrap_or(0.0), epsilon = 1e-12, max_relative = 1e-10);
}

#[test]
fn each_score_is_that_of_its_own_frame() {
    const PEERS: u64 = 3;
    let exclusions = [Exclusion::Nothing, Exclusion::CurrentRow, Exclusion::Group, Exclusion::Ties];
    for case in 0..96 {
        let mut rng = seeded(case);
        let method = [Method::Standard, Method::Modified][case as usize % 2];
        let exclusion = exclusions[case as usize / 2 % 4];
        let grows = rng.random_bool(0.3);
        let (back, ahead) = (rng.random_range(-3..30_i64), rng.random_range(-5..10_i64));
        let mut engine = FrameEngine::new(Global, method, exclusion, grows).expect("a method that slides");
        for values in [partition(&mut rng), partition(&mut rng)] {
            engine.clear();
            let count = values.len() as u64;
            for current in 0..count {
                let start = if grows { 0 } else { current.saturating_add_signed(-back) };
                let span = start..(current + 1).saturating_add_signed(ahead);
                let peers = match exclusion {
                    Exclusion::Group | Exclusion::Ties => current / PEERS * PEERS..(current / PEERS + 1) * PEERS,
                    _ => current..current + 1,
                };
                while engine.rows_read() < span.end.max(current + 1).min(count) {
                    engine.push(values[engine.rows_read() as usize]);
                }
                let is_in = |&row: &u64| match exclusion {
                    Exclusion::Nothing => true,
                    Exclusion::Ties if row == current => true,
                    _ => !peers.contains(&row),
                };
                let rows = span.clone().filter(|&row| row < count).filter(is_in);
                let fit = fit_afresh(method, rows.map(|row| values[row as usize]));
                let rules = Rules::default();
                let expected = fit.score(values[current as usize], &rules);
                assert_same(engine.score(current, FrameRows { span, peers }, &rules), expected);
            }
        }
    }
}

#[test]
fn a_queue_summarizes_what_is_left_in_it() {
    for case in 0..20 {
        let mut rng = seeded(case);
        let values = partition(&mut rng);
        let only_grows = case % 4 == 0;
        let mut moments = Queue::<_, SlidingMoments<_>>::new(Global, only_grows);
        let mut order = Queue::<_, SlidingOrder<_>>::new(Global, only_grows);
        for (end, &x) in (1..).zip(&values) {
            moments.push(x);
            order.push(x);
            while !only_grows && moments.len() > 0 && rng.random_bool(0.45) {
                moments.drop_oldest();
                order.drop_oldest();
            }
            if rng.random_bool(0.5) {
                let left = values[end - moments.len() as usize..end].iter().copied();
                let fits =
                    [(Method::Standard, moments.summary().fit(false)), (Method::Modified, order.summary().fit())];
                for (method, fit) in fits {
                    let expected = fit_afresh(method, left.clone());
                    assert_same(fit.center(), expected.center());
                    assert_same(fit.spread(), expected.spread());
                }
            }
        }
    }
}
