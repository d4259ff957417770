//! Stored baselines: scoring, bounds, clipping and merging.

use rand::Rng;
use zscore_tests::Db;
use zscore_tests::oracle::assert_scores;
use zscore_tests::samples::{pick, seeded};

#[test]
fn too_few_values_leave_fields_null() {
    let mut db = Db::create();
    let all = "SELECT zscore_agg(x), modified_zscore_agg(x), zscore_median(x), zscore_mad(x) FROM";
    for empty in ["{}", "{NULL,NaN,Infinity}"] {
        let sql = format!("{all} unnest('{empty}'::float8[]) x");
        assert_eq!(db.text(&sql), "(zscore,0,,)|(modified_zscore,0,,)|NULL|NULL");
    }
    assert_eq!(db.text(&format!("{all} unnest('{{7}}'::int[]) x")), "(zscore,1,7,)|(modified_zscore,1,7,)|7|0");
}

#[test]
fn a_null_or_small_baseline_scores_bounds_and_clips_nothing() {
    let sql = "SELECT DISTINCT zscore(99, b, min_rows => 5), zscore_bounds(b, min_rows => 5), zscore_clip(99, b, min_rows => 5),
                      zscore_clip('Infinity'::float8, b, min_rows => 5)
               FROM unnest(ARRAY[NULL, '(zscore,0,,)', '(zscore,1,3,)', '(zscore,4,3,1)']::zscore_baseline[]) t(m, n, c, s),
                    LATERAL (SELECT CASE WHEN m IS NOT NULL THEN ROW(m, n, c, s)::zscore_baseline END) r(b)";
    assert_eq!(Db::create().text(sql), "NULL|(,)|99|Infinity");
}

#[test]
fn scores_bounds_and_clips() {
    let sql = "SELECT zscore(16, b), zscore(16, b, min_spread => 4), zscore_bounds(b), zscore_bounds(b, 5), zscore_clip(20, b),
                      zscore_clip('-Infinity'::real, b, 1), zscore_clip(11.5, b), zscore_clip('NaN'::numeric, b)
               FROM (SELECT '(\" Modified_ZScore \",9,10,2)'::zscore_baseline) t(b)";
    assert_eq!(Db::create().text(sql), "3|1.5|(4,16)|(0,20)|16|8|11.5|NULL");
}

#[test]
fn a_constant_numeric_column_scores_zero_against_its_baseline() {
    let sql =
        "SELECT zscore(0.1, zscore_agg(0.1)), zscore(0.1, modified_zscore_agg(0.1)), zscore_bounds(zscore_agg(0.1))
               FROM generate_series(1, 1000)";
    assert_eq!(Db::create().text(sql), "0|0|(0.1,0.1)");
}

#[test]
fn bounds_agree_with_is_outlier_to_the_last_bit() {
    let (mut db, mut rng) = (Db::create(), seeded(0));
    let baseline = "ROW('zscore', 9, $1::float8, $2::float8)::zscore_baseline";
    let bounds = db.client.prepare(&format!("SELECT * FROM zscore_bounds({baseline}, $3)")).unwrap();
    let flags = format!(
        "SELECT array_agg(is_outlier(zscore(x, {baseline}), $3)), bool_or(is_outlier(zscore(zscore_clip(x, {baseline}, $3), {baseline}), $3))
         FROM unnest($4::float8[]) x"
    );
    let flags = db.client.prepare(&flags).unwrap();
    for _ in 0..2000 {
        let mut size = || rng.random_range(0.1..1.7) * pick(&mut rng, &[1.0, 1.0, 1.0, 1e9, 1e-17, 1e-320, 1e308]);
        let (center, spread): (f64, f64) = (size() - size(), size());
        let threshold: f64 = rng.random_range(0.1..6.0);
        let row = db.client.query_one(&bounds, &[&center, &spread, &threshold]).unwrap();
        let (low, high): (f64, f64) = (row.get(0), row.get(1));
        let probes = vec![low.next_down(), low, high, high.next_up()];
        let row = db.client.query_one(&flags, &[&center, &spread, &threshold, &probes]).unwrap();
        let outcome: (Vec<bool>, bool) = (row.get(0), row.get(1));
        assert_eq!(outcome, (vec![true, false, false, true], false), "{center:e} {spread:e} {threshold}");
    }
}

#[test]
fn merged_days_equal_the_whole_also_over_a_sliding_frame() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE t AS SELECT (sqrt(n) * 2)::int AS day, CASE WHEN n = 30 THEN 1e15 ELSE hashint4(n) % 100 END AS x
                           FROM generate_series(0, 900) n WHERE n NOT BETWEEN 100 AND 200;
         CREATE TABLE days AS SELECT day, (SELECT zscore_agg(x) FROM t WHERE t.day = d.day) b FROM generate_series(0, 60) d(day);
         UPDATE days SET b = NULL WHERE day = 22",
    );
    for (frame, rows) in [("ROWS 4 PRECEDING", "BETWEEN d.day - 4 AND d.day"), ("", "<= d.day")] {
        let merged = format!("SELECT (zscore_merge(b) OVER (ORDER BY day {frame})) FROM days");
        let direct = format!("SELECT (SELECT zscore_agg(x) FROM t WHERE day {rows}) FROM days d ORDER BY day");
        let [merged, direct] =
            [merged, direct].map(|sql| db.floats(&format!("SELECT (b).n, (b).center, (b).spread FROM ({sql}) s(b)")));
        assert_scores(&merged, &direct, frame);
    }
    assert_eq!(db.text("SELECT zscore_merge(b) FROM days WHERE false"), "(zscore,0,,)");
}

#[test]
fn what_cannot_be_merged_or_stored_is_refused() {
    let mut db = Db::create();
    db.assert_error("SELECT zscore_merge('(modified_zscore,5,1,1)')", "22023", &["Medians do not merge"]);
    db.assert_error("SELECT zscore_merge('(zscore,9223372036854775807,1,1)') FROM generate_series(1, 3)", "22003", &[]);
    db.assert_error("SELECT zscore_agg(x) FROM unnest('{-1.7e308,1.7e308}'::float8[]) x", "22003", &["spread"]);
}

#[test]
fn centers_that_have_lost_whole_units_do_not_merge() {
    let mut db = Db::create();
    let parts = |step: &str| {
        format!(
            "(SELECT zscore_agg(1700000000000000000 + i * {step}) AS b FROM generate_series(0, 99) i GROUP BY i / 10) s"
        )
    };
    for call in ["zscore_merge(b)", "zscore_merge(b) OVER (ROWS 3 PRECEDING)"] {
        db.assert_error(&format!("SELECT {call} FROM {}", parts("1")), "22003", &["too coarse"]);
        db.run(&format!("SELECT {call} FROM {}", parts("1000000000::int8")));
    }
}

#[test]
fn a_senseless_baseline_is_refused_everywhere() {
    let mut db = Db::create();
    for fields in [
        "iqr,5,1,1",
        ",5,1,1",
        "zscore,-1,1,1",
        "zscore,,1,1",
        "zscore,5,,1",
        "zscore,5,1,",
        "zscore,5,NaN,1",
        "zscore,5,1,-1",
        "zscore,5,1,Infinity",
        "zscore,0,1,",
        "zscore,1,1,1",
    ] {
        for call in ["zscore(1, #)", "zscore_bounds(#)", "zscore_clip(1, #)", "zscore_merge(#)"] {
            let call = call.replace('#', &format!("'({fields})'::zscore_baseline"));
            db.assert_error(&format!("SELECT {call}"), "22023", &["baseline"]);
        }
    }
    db.assert_error("SELECT zscore_bounds(NULL, -1)", "22023", &["threshold"]);
    db.assert_error("SELECT zscore_clip(1, NULL, min_rows => 0)", "22023", &["min_rows"]);
}

#[test]
fn fuzzed_states_give_an_error_or_a_baseline() {
    let (mut db, mut rng) = (Db::create(), seeded(0));
    let valid: Vec<u8> =
        db.client.query_one("SELECT zscore_agg_step(zscore_agg_step(NULL, 1.5), 4)", &[]).unwrap().get(0);
    let sql = "SELECT zscore(1, zscore_agg_final(zscore_agg_combine(zscore_agg_step($1, 1e300::float8),
                                                                   zscore_merge_step($1, '(zscore,3,1,1)'))))";
    let statement = db.client.prepare(sql).unwrap();
    let mut accepted = 0;
    for _ in 0..5000 {
        let mut state = valid.clone();
        for _ in 0..rng.random_range(0..6) {
            let byte = rng.random();
            state[rng.random_range(0..valid.len())] = pick(&mut rng, &[0, 0x7f, 0x80, 0xff, byte]);
        }
        state.resize(pick(&mut rng, &[valid.len(), valid.len(), valid.len(), 0, 63, 3000]), 0);
        match db.client.query_one(&statement, &[&state]) {
            Ok(_) => accepted += 1,
            Err(error) => {
                assert!(error.code().is_some_and(|code| code.code().starts_with("22")), "{error:?} for {state:?}")
            }
        }
    }
    assert!((1..5000).contains(&accepted));
}

#[test]
fn scores_and_baselines_are_immutable_parallel_safe_and_need_no_search_path() {
    let mut db = Db::create();
    let sql = "SELECT oid::regprocedure FROM pg_proc
               WHERE proname ~ '^((modified_)?zscore(_(agg|median|mad|merge|bounds|clip).*)?|is_outlier)$'
                 AND (provolatile <> 'i' OR proparallel <> 's')";
    assert_eq!(db.text(sql), "");
    let sql = "SET search_path = '';
               SELECT public.zscore_bounds(public.zscore_merge(b)), public.zscore_clip(9, public.zscore_merge(b))
               FROM (SELECT public.zscore_agg(x) b FROM pg_catalog.generate_series(1, 3) x) s";
    assert_eq!(db.text(sql), "(-1,5)|5");
}

/// Queries for a baseline of `t.x`, each with the score of `t.step` by PostgreSQL's own aggregates.
const BASELINES_AND_SCORES: [(&str, &str); 3] = [
    ("SELECT zscore_agg(x) FROM t", STANDARD_SCORE),
    ("SELECT zscore_merge(b) FROM (SELECT zscore_agg(x) b FROM t GROUP BY id % 2) parts", STANDARD_SCORE),
    ("SELECT modified_zscore_agg(x) FROM t", MODIFIED_SCORE),
];
const STANDARD_SCORE: &str = "SELECT (step - avg(step) OVER ()) / stddev_samp(step) OVER () FROM t ORDER BY id";
const MODIFIED_SCORE: &str = "
    WITH center AS (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY step) AS median FROM t),
         spread AS (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY abs(step - median)) AS mad FROM t, center)
    SELECT (step - median) / (1.4826 * mad) FROM t, center, spread ORDER BY id";

/// `x` is SQL that shifts and scales `step`, which changes no score. Returns how many scores were refused.
fn assert_right_or_refused(db: &mut Db, x: &str, steps: &[i64]) -> usize {
    db.run(&format!(
        "DROP TABLE IF EXISTS t;
         CREATE TABLE t AS SELECT id, step, {x} AS x FROM unnest(ARRAY{steps:?}::bigint[]) WITH ORDINALITY s(step, id)"
    ));
    let mut refused = 0;
    for (baseline, scores) in BASELINES_AND_SCORES {
        for (id, expected) in (1..).zip(db.floats(scores)) {
            let expected = expected.expect("a spread");
            let context = format!("row {id} of {x} for {steps:?}, against {baseline}");
            match db.try_text(&format!("SELECT zscore(x, ({baseline})) FROM t WHERE id = {id}")) {
                Ok(score) => {
                    let error = (score.parse::<f64>().expect(&context) - expected).abs();
                    assert!(error <= 1e-6 * expected.abs().max(1.0), "{score} is not {expected}: {context}");
                }
                Err(error) => {
                    assert_eq!(error.code().code(), "22003", "{error}: {context}");
                    refused += 1;
                }
            }
        }
    }
    refused
}

/// Values whose differences are small beside their size.
const FAR_FROM_ZERO: [&str; 5] = [
    "1700000000000000000 + step",
    "1700000000000000077 + step",
    "-9000000000000000000 + step",
    "1e12 + step * 1e-9",
    "interval '100000000 days' + step * interval '1 microsecond'",
];

#[test]
fn neighbouring_large_values_score_right_or_are_refused() {
    let mut db = Db::create();
    for x in FAR_FROM_ZERO {
        for steps in [&[0, 1, 2][..], &[0, 1, 2, 3], &[0, 1, 3, 4, 9]] {
            assert_right_or_refused(&mut db, x, steps);
        }
    }
}

#[test]
fn large_values_of_any_spread_score_right_and_only_a_narrow_spread_is_refused() {
    let mut db = Db::create();
    for (case, x) in (0..).zip(FAR_FROM_ZERO) {
        let mut rng = seeded(case);
        for digits in 1..=14 {
            let width = 10_i64.pow(digits);
            let steps: Vec<i64> = (0..6).map(|n| n * width + rng.random_range(0..width / 2)).collect();
            let refused = assert_right_or_refused(&mut db, x, &steps);
            assert!(refused == 0 || digits < 11, "{x} for {steps:?}");
        }
    }
}

#[test]
fn a_float_loses_no_more_to_the_stored_center_than_to_its_own_rounding() {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT (1e16 + 2 * step)::float8 AS x FROM unnest('{0,1,3,4,9}'::int[]) step");
    let error = "abs(zscore(x, zscore_agg(x) OVER ()) - zscore(x) OVER ()) * (zscore_agg(x) OVER ()).spread";
    // Floats are 2 apart here.
    assert!(db.float(&format!("SELECT max(error) FROM (SELECT {error} AS error FROM t) s")) <= 1.0);
}

#[test]
fn min_spread_makes_neighbouring_large_values_scorable() {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT id, 1700000000000000000 + id AS x FROM generate_series(0, 2) id");
    for (baseline, _) in BASELINES_AND_SCORES.into_iter().filter(|(baseline, _)| !baseline.contains("merge")) {
        let sql = format!("SELECT max(abs(zscore(x, ({baseline}), min_spread => 1e12))) FROM t");
        assert!(db.float(&sql) < 1e-6, "{sql}");
    }
}

#[test]
fn a_known_mean_is_exact_and_every_digit_of_x_counts() {
    let mut db = Db::create();
    for (arguments, expected) in [
        ("1699999999999999999, 1.7e18, 1", -1.0),
        ("1700000000000000000, 1.7e18, 1", 0.0),
        ("1700000000000000003, 1.7e18, 2", 1.5),
        ("9223372036854775807, 2::float8 ^ 63, 1", -1.0),
        ("10000000000000000.25, 1e16, 0.125", 2.0),
    ] {
        assert_scores(&db.floats(&format!("SELECT zscore({arguments})")), &[Some(expected)], arguments);
    }
}
