//! Random data in random frames against the exact oracle, and the ways in which an executor revisits a window.

use rand::rngs::StdRng;
use zscore_tests::Db;
use zscore_tests::oracle::{Options, assert_scores};
use zscore_tests::samples::{self, SHAPES, Sample, seeded};

/// Checks both scores, which share the window with a built-in function, on one row in `stride`.
fn check(db: &mut Db, rng: &mut StdRng, sample: &Sample, window: &str, work_mem: &str, stride: usize) {
    let frames = Sample::frames(db, &format!("id % {stride} = 0"), "", window);
    let options = [samples::options(rng, false), samples::options(rng, true)];
    let sql = format!(
        "SET LOCAL work_mem = '{work_mem}';
         SELECT a, b FROM (SELECT id, {} OVER w a, lag(padding) OVER w c, {} OVER w b FROM t WINDOW w AS ({window})
                           OFFSET 0) s
         WHERE id % {stride} = 0 AND c IS DISTINCT FROM '' ORDER BY id",
        options[0].call(),
        options[1].call()
    );
    let rows = frames.iter().zip(sample.values.iter().step_by(stride));
    let expected: Vec<_> =
        rows.flat_map(|(ids, x)| options.map(|options| sample.baseline(ids, options).score(x))).collect();
    assert_scores(&db.floats(&sql), &expected, &format!("{}: {sql}", sample.sql_type));
}

#[test]
fn every_frame_and_type_matches_the_oracle() {
    let mut db = Db::create();
    for case in 0..SHAPES * 4 {
        let mut rng = seeded(case);
        let sample = Sample::load(&mut db, &mut rng, case, 40);
        for _ in 0..20 {
            let window = samples::window(&mut rng, 12);
            check(&mut db, &mut rng, &sample, &window, "4MB", 1);
        }
    }
}

#[test]
fn spilled_windows_match_the_oracle() {
    let mut db = Db::create();
    for case in 0..SHAPES {
        let mut rng = seeded(case);
        let sample = Sample::load(&mut db, &mut rng, case, 1200);
        for _ in 0..5 {
            let window = samples::window(&mut rng, 700);
            check(&mut db, &mut rng, &sample, &window, "64kB", 37);
        }
    }
}

#[test]
fn long_frames_match_the_oracle() {
    let mut db = Db::create();
    for shape in [0, 6, 8, 9, 10] {
        let mut rng = seeded(shape);
        let sample = Sample::load(&mut db, &mut rng, shape, 30_000);
        for (row, frame) in [(7001, "9000 PRECEDING AND CURRENT ROW"), (4999, "CURRENT ROW AND UNBOUNDED FOLLOWING")] {
            let window = format!("ORDER BY id ROWS BETWEEN {frame}");
            let ids: Vec<i32> = (0..30_000).collect();
            for options in [Options::STANDARD, Options::MODIFIED] {
                let sql = format!(
                    "SELECT z FROM (SELECT id, {} OVER ({window}) z FROM t) s WHERE id % {row} = 0 ORDER BY id",
                    options.call()
                );
                let frame = |id: usize| if row == 7001 { &ids[id.saturating_sub(9000)..=id] } else { &ids[id..] };
                let expected: Vec<_> = (0..30_000)
                    .step_by(row)
                    .map(|id| sample.baseline(frame(id), options).score(&sample.values[id]))
                    .collect();
                assert_scores(&db.floats(&sql), &expected, &sql);
            }
        }
    }
}

/// The function replaces values in its tree, where the aggregate removes one and then adds another.
#[test]
fn long_frames_agree_with_the_aggregate_on_every_row() {
    let mut db = Db::create();
    for x in ["hashint4(id)", "hashint4(id) % 40", "id", "-id", "id / 200", "abs(id % 5000 - 2500)"] {
        for rows in [300, 12_000] {
            let sql = format!(
                "SELECT count(*) FILTER (WHERE a = b OR abs(a - b) < 1e-9)
                 FROM (SELECT modified_zscore(x) OVER w a, zscore(x, modified_zscore_agg(x) OVER w) b
                       FROM (SELECT id, {x} AS x FROM generate_series(1, 40000) id) t
                       WINDOW w AS (ORDER BY id ROWS {rows} PRECEDING)) s"
            );
            assert_eq!(db.text(&sql), "39999", "{sql}");
        }
    }
}

#[test]
fn whole_partitions_and_arrays_match_the_oracle() {
    let mut db = Db::create();
    for case in 0..SHAPES * 2 {
        let mut rng = seeded(case);
        let rows = if case < SHAPES { 30 + case as i32 } else { 9000 + case as i32 };
        let sample = Sample::load(&mut db, &mut rng, case, rows as usize);
        db.run("SET work_mem = '64kB'");
        for (function, options) in [("zscore", Options::STANDARD), ("modified_zscore", Options::MODIFIED)] {
            let baseline = sample.baseline(&(0..rows).collect::<Vec<_>>(), options);
            let expected: Vec<_> = sample.values.iter().take(300).map(|x| baseline.score(x)).collect();
            for sql in [
                format!("SELECT {function}(x) OVER (), id FROM t"),
                format!("SELECT {function}(x) OVER (), min(id) OVER () + id FROM t"),
                format!(
                    "SELECT {function}(x) OVER (ORDER BY key ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING), id FROM t"
                ),
                format!("SELECT unnest({function}(array_agg(x))), unnest(array_agg(id)) FROM t"),
            ] {
                assert_scores(
                    &db.floats(&format!("SELECT z FROM ({sql}) s(z, id) ORDER BY id LIMIT 300")),
                    &expected,
                    &sql,
                );
            }
        }
    }
}

const WINDOWS: [&str; 4] = [
    "ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
    "PARTITION BY id / 300 ORDER BY id",
    "ORDER BY id ROWS BETWEEN 20 PRECEDING AND 5 FOLLOWING EXCLUDE CURRENT ROW",
    "ORDER BY id RANGE BETWEEN 400 PRECEDING AND 400 FOLLOWING",
];

fn with_rows() -> Db {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT id, (id * 7919 % 1013)::float8 AS x FROM generate_series(1, 6000) id");
    db.run("SET work_mem = '64kB'");
    db
}

fn scores(window: &str, filter: &str) -> String {
    format!("SELECT zscore(x) OVER w, modified_zscore(x) OVER w FROM t WHERE {filter} WINDOW w AS ({window})")
}

#[test]
fn a_rescan_starts_afresh_even_after_an_early_stop() {
    let mut db = with_rows();
    for window in WINDOWS {
        let separately = [2, 3, 1].map(|k| db.text(&format!("{} LIMIT 50", scores(window, &format!("id % {k} = 0")))));
        let sql = format!(
            "SELECT s.* FROM unnest('{{2,3,1}}'::int[]) k, LATERAL ({} LIMIT 50) s",
            scores(window, "id % k = 0")
        );
        assert_eq!(db.text(&sql), separately.join("\n"), "{window}");
    }
}

#[test]
fn cursors_scroll_and_outlive_their_transaction() {
    let mut db = with_rows();
    for window in WINDOWS {
        let all = db.rows(&scores(window, "true"));
        db.run(&format!("BEGIN; DECLARE c SCROLL CURSOR WITH HOLD FOR {}", scores(window, "true")));
        assert_eq!(db.rows("FETCH 100 FROM c"), all[..100]);
        db.run("SAVEPOINT s; MOVE 100 IN c; ROLLBACK TO s");
        assert_eq!(db.rows("FETCH ABSOLUTE 7 FROM c"), all[6..7]);
        assert_eq!(db.rows("COMMIT; FETCH ALL FROM c; CLOSE c"), all[7..]);
    }
}

#[test]
fn a_partition_that_is_left_early_does_not_affect_the_next() {
    let mut db = with_rows();
    let scored = "SELECT id, row_number() OVER w n, modified_zscore(x) OVER w z FROM t
                  WINDOW w AS (PARTITION BY id % 5 ORDER BY id ROWS BETWEEN 2 PRECEDING AND 9 FOLLOWING)";
    let stopping_early = db.text(&format!("SELECT * FROM ({scored}) s WHERE n <= 3"));
    assert_eq!(stopping_early, db.text(&format!("SELECT * FROM ({scored} OFFSET 0) s WHERE n <= 3")));
}

#[test]
fn x_is_evaluated_once_per_row() {
    let mut db = with_rows();
    // A volatile `x` gets the window node, so the other query must too for its rows to come in the same order.
    db.run("SET zscore.enable_scan = off");
    for window in WINDOWS.into_iter().chain([""]) {
        for function in ["zscore", "modified_zscore"] {
            db.run("DROP SEQUENCE IF EXISTS s; CREATE SEQUENCE s");
            let volatile = db.text(&format!("SELECT {function}(nextval('s')) OVER ({window}) FROM t"));
            assert_eq!(volatile, db.text(&format!("SELECT {function}(id) OVER ({window}) FROM t")), "{window}");
            assert_eq!(db.text("SELECT currval('s')"), "6000");
        }
    }
}

#[test]
fn an_error_in_x_arrives_whole() {
    let mut db = with_rows();
    db.run(
        "CREATE FUNCTION fails(x float8) RETURNS float8 IMMUTABLE LANGUAGE plpgsql
         AS $$ BEGIN IF x = 7 THEN RAISE 'no' USING ERRCODE = 'ZZ123', COLUMN = 'x'; END IF; RETURN x; END $$",
    );
    for window in WINDOWS.into_iter().chain([""]) {
        let error = db.error(&format!("SELECT modified_zscore(fails(x)) OVER ({window}) FROM t"));
        assert_eq!((error.code().code(), error.column()), ("ZZ123", Some("x")));
        assert!(error.where_().is_some_and(|context| context.contains("fails")));
    }
}
