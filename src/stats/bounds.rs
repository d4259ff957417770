//! The range of values that a baseline does not flag.

use super::fit::{Direction, Fit, Rules, Threshold};
use super::value::Value;

impl Fit {
    /// The lowest and highest float8 that score within `limit`, or `None` for too few rows.
    pub fn bounds(&self, limit: f64, rules: &Rules) -> Option<(f64, f64)> {
        Some((self.bound(Direction::Low, limit, rules)?, self.bound(Direction::High, limit, rules)?))
    }

    /// `x` pulled in to the bounds. NaN lies on neither side, so it has no clipped value.
    pub fn clip(&self, x: f64, limit: f64, rules: &Rules) -> Option<f64> {
        let threshold = Threshold { limit, direction: Direction::Both };
        match self.score(x.into(), rules) {
            Some(score) if self.count() >= rules.min_rows && threshold.flags(score) => {
                let side = if score < 0.0 { Direction::Low } else { Direction::High };
                self.bound(side, limit, rules).filter(|_| !x.is_nan())
            }
            _ => Some(x),
        }
    }

    /// Asks the scoring rule itself, because `center + limit * spread` is often flagged once rounded.
    fn bound(&self, direction: Direction, limit: f64, rules: &Rules) -> Option<f64> {
        let center = self.center().filter(|_| self.count() >= rules.min_rows)?;
        let sign = if direction == Direction::Low { -1.0 } else { 1.0 };
        let threshold = Threshold { limit, direction };
        let flagged = |outward: f64| self.score((sign * outward).into(), rules).is_some_and(|z| threshold.flags(z));

        let reach = Value::product(limit, self.spread_on(sign > 0.0)?.clamp(rules.min_spread, f64::MAX));
        let nominal = Value::sum(sign * center, reach.hi);
        // A bound that float8 holds exactly is kept: 0 must not turn into -2.2e-16.
        let is_exact = !self.is_bent() && reach.lo == 0.0 && nominal.lo == 0.0 && !flagged(nominal.hi);
        let outward = if is_exact { nominal.hi } else { last_before(nominal.hi.min(f64::MAX), flagged) };
        Some(sign * outward + 0.0)
    }
}

/// The largest finite float for which `flagged`, false and then true as its argument grows, is false.
fn last_before(guess: f64, flagged: impl Fn(f64) -> bool) -> f64 {
    // Sign and magnitude as one integer, so that neighbouring floats are neighbouring integers.
    let key = |x: f64| i128::from(x.abs().to_bits()) * if x < 0.0 { -1 } else { 1 };
    let float = |key: i128| f64::from_bits(key.unsigned_abs() as u64).copysign(if key < 0 { -1.0 } else { 1.0 });
    let (mut inside, mut outside) = (key(f64::MIN), key(f64::INFINITY));
    let (mut probe, mut step) = (key(guess), 1);
    while outside - inside > 1 {
        if flagged(float(probe)) {
            (outside, probe) = (probe, probe - step);
        } else {
            (inside, probe) = (probe, probe + step);
        }
        step = (step * 2).min(1 << 64);
        if probe <= inside || probe >= outside {
            probe = inside + (outside - inside) / 2;
        }
    }
    float(inside)
}
