//! `zscore_series` with `metric => 'value'`.

use std::f64::consts::TAU;
use std::ops::Range;

use rand::prelude::*;
use rand_distr::{Exp1, StandardNormal};
use zscore_tests::Db;
use zscore_tests::samples::{pick, seeded};

const SEEDS: Range<u64> = 0..4;
/// Points are 15 minutes apart.
const DAY: usize = 96;

/// The time of the point with the given index, as SQL.
fn time_of(index: &str) -> String {
    format!("timestamptz '2020-01-01 00:00+00' + {index} * interval '15 minutes'")
}

/// Makes the table `t (at, x)`.
fn load(db: &mut Db, values: &[f64]) {
    db.run("DROP TABLE IF EXISTS t; CREATE TABLE t (i int, at timestamptz, x float8)");
    let lines: String = values.iter().enumerate().map(|(index, x)| format!("{index},{x:e}\n")).collect();
    db.copy_csv("t (i, x)", format!("i,x\n{lines}").as_bytes());
    db.run(&format!("UPDATE t SET at = {}", time_of("i")));
}

fn series(options: &str) -> String {
    format!("zscore_series('t', 'at', 'value', 'x', time_zone => 'UTC' {options})")
}

/// The indexes of the flagged points whose reason starts with `word`.
fn flagged(db: &mut Db, word: &str, options: &str) -> Vec<usize> {
    let sql = format!(
        "SELECT i FROM {} JOIN t ON ts = at WHERE status = 'outlier' AND reason LIKE '{word}%' ORDER BY i",
        series(options)
    );
    db.rows(&sql).iter().map(|row| row[0].parse().unwrap()).collect()
}

fn normal(rng: &mut StdRng, count: usize, mean: f64, stddev: f64) -> Vec<f64> {
    (0..count).map(|_| mean + stddev * rng.sample::<f64, _>(StandardNormal)).collect()
}

fn to_one_decimal(values: Vec<f64>) -> Vec<f64> {
    values.into_iter().map(|x| (x * 10.0).round() / 10.0).collect()
}

fn running_total(steps: &[f64]) -> Vec<f64> {
    let add = |total: &mut f64, step: &f64| {
        *total += step;
        Some(*total)
    };
    steps.iter().scan(1000.0, add).collect()
}

fn assert_includes(flagged: &[usize], wanted: impl IntoIterator<Item = usize>, context: &str) {
    let missed: Vec<_> = wanted.into_iter().filter(|index| !flagged.contains(index)).collect();
    assert!(missed.is_empty(), "{context}: missed {missed:?}");
}

#[test]
fn every_sentinel_is_flagged_and_later_spikes_are_seen() {
    let mut db = Db::create();
    for seed in SEEDS {
        for (sentinel, runs) in [
            (-999.0, vec![1000..1024, 1700..1724]),
            (-999.0, vec![100..124, 2000..2100]),
            (1e300, vec![1000..1024, 1700..1724]),
        ] {
            let mut values = normal(&mut seeded(seed), 4000, 50.0, 3.0);
            let sentinels = runs.into_iter().flatten();
            sentinels.clone().for_each(|index| values[index] = sentinel);
            let spikes = (2200..4000).step_by(250);
            spikes.clone().for_each(|index| values[index] = 150.0);
            // These are not wild, so they are seen only if the faults have left the band as it was.
            values[3000] = 25.0;
            values[3100] = 75.0;
            load(&mut db, &values);
            let (flagged, context) = (flagged(&mut db, "spike", ""), format!("seed {seed}, {sentinel:e}"));
            assert_includes(&flagged, sentinels.clone().chain(spikes).chain([3000, 3100]), &context);
            assert!(flagged.len() <= sentinels.count() + 16, "{context}: {flagged:?}");
        }
    }
}

#[test]
fn sentinels_in_the_first_rows_hide_no_spike() {
    let mut db = Db::create();
    for seed in SEEDS {
        let mut values = normal(&mut seeded(seed), 1500, 50.0, 3.0);
        values[..24].fill(-999.0);
        values[400] = 150.0;
        values[1400] = -999.0;
        load(&mut db, &values);
        assert_includes(&flagged(&mut db, "spike", ""), [400, 1400], &format!("seed {seed}"));
    }
}

#[test]
fn a_new_level_and_a_nightly_peak_become_normal() {
    let mut db = Db::create();
    for seed in SEEDS {
        let mut values = normal(&mut seeded(seed), 4000, 50.0, 3.0);
        values[2000..].iter_mut().for_each(|x| *x += 500.0);
        load(&mut db, &values);
        let flags = flagged(&mut db, "", "");
        assert_includes(&flags, 2000..2100, &format!("seed {seed}"));
        assert!(flags.iter().filter(|&&index| index > 2500).count() < 5, "seed {seed}: {flags:?}");

        // One point in 1,440, at a point a minute.
        let mut values = normal(&mut seeded(seed), 10 * 1440, 50.0, 3.0);
        values.iter_mut().skip(120).step_by(1440).for_each(|x| *x = 500.0);
        load(&mut db, &values);
        db.run(&format!("UPDATE t SET at = {}", time_of("i / 15.0")));
        let peaks: Vec<_> =
            flagged(&mut db, "spike", ", history => 10000").into_iter().filter(|i| i % 1440 == 120).collect();
        assert_eq!(peaks, [120, 1560, 3000], "seed {seed}");
    }
}

#[test]
fn a_frozen_reading_is_stuck() {
    let mut db = Db::create();
    for seed in SEEDS {
        let mut values = to_one_decimal(normal(&mut seeded(seed), 4000, 20.0, 0.5));
        let freezes = [2000..2000 + 3 * DAY, 3000..3000 + 3 * DAY];
        freezes.iter().for_each(|freeze| values[freeze.clone()].fill(20.0));
        load(&mut db, &values);
        let stuck = flagged(&mut db, "stuck", "");
        for freeze in &freezes {
            assert_includes(&stuck, freeze.start + 36..freeze.end, &format!("seed {seed}"));
        }
        assert!(stuck.iter().all(|&index| values[index] == 20.0 && index >= 2000), "seed {seed}: {stuck:?}");
        let sql =
            format!("SELECT bool_and(is_outlier(score, 3)), count(low) FROM {} WHERE reason LIKE 'stuck%'", series(""));
        assert_eq!(db.text(&sql), "t|0");
        for options in [", direction => 'high'", ", min_spread => 2"] {
            assert_eq!(flagged(&mut db, "stuck", options), [0; 0], "{options}");
        }
    }
}

#[test]
fn a_series_that_is_often_flat_is_not_stuck() {
    let mut db = Db::create();
    for seed in SEEDS {
        let rng = &mut seeded(seed);
        let noise = to_one_decimal(normal(rng, 4000, 20.0, 0.5));
        let when = |is_on: fn(usize) -> bool| (0..4000).map(|i| if is_on(i) { noise[i] } else { 0.0 }).collect();
        let mut setting = 20.0;
        let mut thermostat = |rng: &mut StdRng| {
            if rng.random_bool(0.02) {
                setting = f64::from(rng.random_range(18..23));
            }
            setting
        };
        let shapes: [(&str, Vec<f64>); 5] = [
            ("constant", vec![20.0; 4000]),
            ("daylight", when(|i| i % DAY < DAY / 2)),
            ("office hours", when(|i| i % DAY < DAY / 2 && i / DAY % 7 < 5)),
            ("rare errors", (0..4000).map(|_| f64::from(rng.random_bool(0.03))).collect()),
            ("thermostat", (0..4000).map(|_| thermostat(rng)).collect()),
        ];
        for (name, values) in shapes {
            load(&mut db, &values);
            assert_eq!(flagged(&mut db, "stuck", ""), [0; 0], "seed {seed}, {name}");
        }
    }
}

#[test]
fn a_meter_is_quiet_until_it_steps_back() {
    let mut db = Db::create();
    for seed in SEEDS {
        let rng = &mut seeded(seed);
        let shapes: [(&str, Vec<f64>); 4] = [
            ("even", vec![0.1; 6000]),
            ("steady", normal(rng, 6000, 10.0, 1.0)),
            ("skewed", (0..6000).map(|_| rng.sample(Exp1)).collect()),
            ("whole units", (0..6000).map(|_| f64::from(rng.random_range(0..3))).collect()),
        ];
        for (name, mut steps) in shapes {
            let context = format!("seed {seed}, {name}");
            let usual = steps.iter().sum::<f64>() / 6000.0;
            load(&mut db, &running_total(&steps));
            db.run("DELETE FROM t WHERE i BETWEEN 4000 AND 4200");
            assert_eq!(flagged(&mut db, "", ""), [0; 0], "{context}");

            steps[2000] = -50.0 * usual;
            steps[2500] = -50.0 * usual;
            steps[3000] = -0.1 * usual;
            steps[3500] = 500.0 * usual;
            let mut values = running_total(&steps);
            values[5000] = 0.0;
            load(&mut db, &values);
            assert_eq!(flagged(&mut db, "step back", ""), [2000, 2500, 3000, 5000], "{context}");
            assert_eq!(flagged(&mut db, "", ", direction => 'high'"), [3500], "{context}");
        }
    }
}

#[test]
fn noise_within_the_usual_range_is_flagged() {
    let mut db = Db::create();
    for seed in SEEDS {
        let rng = &mut seeded(seed);
        let mut values = normal(rng, 3000, 0.0, 0.5);
        values[2016..2064].iter_mut().step_by(2).for_each(|x| *x += 6.0);
        values[2017..2064].iter_mut().step_by(2).for_each(|x| *x -= 6.0);
        values.iter_mut().enumerate().for_each(|(i, x)| *x += 10.0 * (TAU * i as f64 / 2016.0 * 3.0).sin());
        load(&mut db, &values);
        let noisy = flagged(&mut db, "noise", "");
        assert!(noisy.iter().any(|index| (2016..2064).contains(index)), "seed {seed}: {noisy:?}");
    }
}

/// Pieces of noise, seasons, rests, meters and faults, which between them reach every rule.
fn patchwork(rng: &mut StdRng, count: usize) -> Vec<f64> {
    let mut values = vec![pick(rng, &[0.0, 100.0, -1e6])];
    while values.len() < count {
        let (last, length) = (values[values.len() - 1], rng.random_range(20..400));
        let stddev = pick(rng, &[0.5, 1.0, 4.0]);
        let noise = normal(rng, length, 0.0, stddev);
        match rng.random_range(0..7) {
            0 => values.extend(vec![last; length / 4]),
            1 => values.extend(vec![-999.0; length / 20].into_iter().chain([last])),
            2 => values.extend(noise.iter().enumerate().map(|(i, x)| last + 20.0 * i as f64 + x)),
            3 => values.extend(noise.iter().enumerate().map(|(i, x)| last + 9.0 * (i as f64 / 15.0).sin() + x)),
            _ => values.extend(to_one_decimal(noise).iter().map(|x| last + x)),
        }
    }
    values.truncate(count);
    values
}

#[test]
fn a_verdict_depends_only_on_the_points_within_its_reach() {
    let mut db = Db::create();
    for seed in 0..20 {
        let rng = &mut seeded(seed);
        let history = pick(rng, &[2, 30, 120, 400]);
        let options = format!(", history => {history}, season => '{}'", pick(rng, &["none", "day", "week"]));
        let first = rng.random_range(1500..2000);
        let since = format!("ts >= {}", time_of(&first.to_string()));
        load(&mut db, &patchwork(rng, 2500));
        db.run("DROP TABLE IF EXISTS whole");
        db.run(&format!("CREATE TABLE whole AS SELECT * FROM {} WHERE {since}", series(&options)));
        let compare = |db: &mut Db, options: &str, context: &str| {
            let sql = format!(
                "SELECT count(*) FROM whole w JOIN {} s USING (ts)
                 WHERE s.status = w.status AND s.reason IS NOT DISTINCT FROM w.reason
                   AND (s.score = w.score OR abs(s.score - w.score) <= 1e-9 * greatest(1, abs(w.score)))",
                series(options)
            );
            assert_eq!(db.text(&sql), (2500 - first).to_string(), "seed {seed}, {context}{options}");
        };
        compare(&mut db, &format!("{options}, since => {}", time_of(&first.to_string())), "since");
        db.run(&format!("UPDATE t SET x = 1e200 * hashint4(i) WHERE i < {}", first - (3 * history + 75)));
        compare(&mut db, &options, "another past");
    }
}

#[test]
fn a_value_is_flagged_exactly_when_it_is_outside_its_band() {
    let mut db = Db::create();
    let mut words = Vec::new();
    for seed in 0..30 {
        let rng = &mut seeded(seed);
        load(&mut db, &patchwork(rng, 2000));
        let threshold = pick(rng, &[1.0, 3.0, 3.0, 5.0]);
        let direction = pick(rng, &["both", "both", "high", "low"]);
        let min_spread = pick(rng, &[0.0, 0.0, 2.0]);
        let series = series(&format!(
            ", history => 300, threshold => {threshold}, direction => '{direction}', min_spread => {min_spread}"
        ));
        let sql = format!(
            "SELECT count(*) FROM {series} WHERE score IS NOT NULL AND NOT (
                 (status = 'outlier') = is_outlier(score, {threshold}, '{direction}')
                 AND (status = 'ok') = (reason IS NULL)
                 AND (low IS NULL) = (coalesce(reason, '') LIKE 'stuck%')
                 AND (low IS NULL OR expected BETWEEN low AND high
                      AND least(high - expected, expected - low) >= {threshold} * {min_spread} - 1e-6
                      AND (status = 'outlier') = (value < low AND '{direction}' <> 'high' OR value > high AND '{direction}' <> 'low')))"
        );
        assert_eq!(db.text(&sql), "0", "seed {seed}: {series}");
        words.extend(db.rows(&format!("SELECT split_part(reason, ':', 1) FROM {series} WHERE incident > 0")).concat());
    }
    words.sort();
    words.dedup();
    assert_eq!(words, ["noise", "shift", "spike", "step back", "stuck"]);
}

#[test]
fn extreme_floats_get_a_verdict() {
    let mut db = Db::create();
    for seed in 0..12 {
        let rng = &mut seeded(seed);
        let extremes = [f64::MAX, f64::MIN, 0.0, 5e-324, -1e-320, 1.0, 1e300];
        let mut values: Vec<f64> = match seed % 3 {
            0 => (0..600).map(|_| pick(rng, &extremes)).collect(),
            1 => (0..600).map(|i| f64::MAX / 300.0 * f64::from(i - 299).min(299.0)).collect(),
            _ => normal(rng, 600, 0.0, 1e-310),
        };
        (0..5).for_each(|_| values[rng.random_range(0..600)] = pick(rng, &extremes));
        load(&mut db, &values);
        let options = format!(", history => 100, threshold => {}", pick(rng, &["0", "3", "3", "1e300"]));
        let sql = format!(
            "SELECT count(score), count(*) FILTER (WHERE 'NaN' IN (score, expected, low, high)) FROM {}",
            series(&options)
        );
        assert_eq!(db.text(&sql), "570|0", "seed {seed}{options}");
    }
}
