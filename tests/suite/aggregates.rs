//! The aggregates in every kind of plan, against the exact oracle.

use approx::relative_eq;
use zscore_tests::Db;
use zscore_tests::oracle::Options;
use zscore_tests::samples::{self, SHAPES, Sample, pick, seeded};

use crate::window_limits::{assert_cancels, assert_no_temporary_files, generated};

pub const FORCE_PARALLEL: &str = "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
    SET min_parallel_table_scan_size = 0; SET min_parallel_index_scan_size = 0";

/// Spreads of these shapes can pass float8's range, which an aggregate refuses.
fn shapes() -> impl Iterator<Item = u64> {
    (0..SHAPES).filter(|&shape| shape != 3)
}

/// All four aggregates of `x`, each followed by `suffix`, from `rest`, as eight numbers a row.
fn all_four(key: &str, suffix: &str, rest: &str) -> String {
    format!(
        "SELECT (a).n, (a).center, (a).spread, (b).n, (b).center, (b).spread, median, mad
         FROM (SELECT {key} AS k, zscore_agg(x) {suffix} a, modified_zscore_agg(x) {suffix} b,
                      zscore_median(x) {suffix} median, zscore_mad(x) {suffix} mad {rest} OFFSET 0) s ORDER BY k"
    )
}

#[track_caller]
fn check(db: &mut Db, sample: &Sample, sql: &str, groups: &[Vec<i32>]) {
    let actual = db.floats(sql);
    assert_eq!(actual.len(), groups.len() * 8, "{sql}");
    for (row, ids) in actual.chunks(8).zip(groups) {
        let [a, b] = [Options::STANDARD, Options::MODIFIED].map(|options| sample.baseline(ids, options));
        let n = Some(a.count as f64);
        let expected = [n, a.center(), a.spread(), n, b.center(), b.spread(), b.center(), b.mad()];
        // A mean may be off by a sliver of the spread; the absolute term is for subnormal numbers.
        let slack = |field| if field == 1 { a.spread().unwrap_or(0.0) * 1e-15 } else { 0.0 } + 1e-322;
        let agrees = row.iter().zip(expected).enumerate().all(|(field, pair)| match pair {
            (&Some(actual), Some(expected)) => {
                relative_eq!(actual, expected, epsilon = slack(field), max_relative = 1e-10)
            }
            (actual, expected) => *actual == expected,
        });
        assert!(agrees, "got {row:?}, expected {expected:?} for {}: {sql}", sample.sql_type);
    }
}

fn groups(db: &mut Db, key: &str) -> Vec<Vec<i32>> {
    let sql = format!("SELECT array_agg(id) FROM t GROUP BY {key} ORDER BY {key}");
    db.client.query(&sql, &[]).unwrap().iter().map(|row| row.get(0)).collect()
}

#[test]
fn every_frame_matches_the_oracle() {
    let mut db = Db::create();
    for shape in shapes() {
        let mut rng = seeded(shape);
        let sample = Sample::load(&mut db, &mut rng, shape, 60);
        for _ in 0..25 {
            let (window, filter) = (samples::window(&mut rng, 15), pick(&mut rng, &["", "FILTER (WHERE id % 3 > 0)"]));
            let frames = Sample::frames(&mut db, "true", filter, &window);
            check(&mut db, &sample, &all_four("id", &format!("{filter} OVER ({window})"), "FROM t"), &frames);
        }
    }
}

#[test]
fn serial_and_parallel_groups_match_the_oracle() {
    let mut db = Db::create();
    db.run(&format!("SET work_mem = '64kB'; {FORCE_PARALLEL}"));
    for shape in shapes() {
        let mut rng = seeded(shape);
        let sample = Sample::load(&mut db, &mut rng, shape, 12_000);
        db.run("ANALYZE t");
        for key in ["0", "part", "id % 40"] {
            let (workers, hashes) = (pick(&mut rng, &[0, 2, 4]), pick(&mut rng, &["on", "off"]));
            db.run(&format!("SET max_parallel_workers_per_gather = {workers}; SET enable_hashagg = {hashes}"));
            let sql = all_four(key, "", if key == "0" { "FROM t" } else { "FROM t GROUP BY 1" });
            if key != "id % 40" {
                assert_eq!(db.plan(&sql).contains("PARTIAL zscore_mad"), workers > 0, "{}", db.plan(&sql));
            }
            let groups = groups(&mut db, &format!("{key} + 0"));
            check(&mut db, &sample, &sql, &groups);
        }
    }
    assert_no_temporary_files(&mut db);
}

#[test]
fn every_aggregate_has_parallel_and_partitionwise_plans() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE t (id int, x float8, b zscore_baseline) PARTITION BY HASH (id);
         CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         INSERT INTO t SELECT n, n % 1000, ROW('zscore', 2, n % 7, 1)::zscore_baseline FROM generate_series(1, 30000) n;
         ANALYZE t; SET work_mem = '64kB'; SET extra_float_digits = -2",
    );
    for call in ["zscore_agg(x)", "modified_zscore_agg(x)", "zscore_median(x)", "zscore_mad(x)", "zscore_merge(b)"] {
        let sql = format!("SELECT {call} FROM t");
        let serial = db.text(&sql);
        for (settings, node) in [(FORCE_PARALLEL, "Gather"), ("SET enable_partitionwise_aggregate = on", "Append")] {
            db.run(&format!("BEGIN; {settings}"));
            let plan = db.plan(&sql);
            assert!(plan.find(node).is_some_and(|node| plan[node..].contains("Partial Aggregate")), "{plan}");
            assert_eq!(db.text(&sql), serial);
            db.run("ROLLBACK");
        }
    }
}

#[test]
fn distinct_filter_and_grouping_sets() {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT n % 2 AS g, x FROM unnest('{1,1,1,2,7,9}'::int[]) WITH ORDINALITY t(x, n)");
    let sql = "SELECT g, zscore_median(x), zscore_median(DISTINCT x), (zscore_agg(x) FILTER (WHERE x > 1)).center
               FROM t GROUP BY GROUPING SETS (g, ()) ORDER BY g";
    for hashes in ["on", "off"] {
        assert_eq!(db.text(&format!("SET enable_hashagg = {hashes}; {sql}")), "0|2|2|5.5\n1|1|4|7\nNULL|1.5|4.5|6");
    }
}

#[test]
fn a_filter_keeps_an_incident_out_of_the_other_rows_baselines() {
    let sql = "SELECT zscore_mad(x) FILTER (WHERE x < 50)
                      OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW)
               FROM unnest('{1,2,4,99,8}'::int[]) WITH ORDINALITY t(x, id)";
    assert_eq!(Db::create().floats(sql)[3], Some(1.5));
}

#[test]
fn sliding_frames_read_each_row_twice_at_most() {
    let mut db = Db::create();
    db.run(
        "CREATE FUNCTION counted(x float8) RETURNS float8 STABLE LANGUAGE plpgsql
         AS $$ BEGIN PERFORM nextval('calls'); RETURN x; END $$",
    );
    for aggregate in ["zscore_agg", "modified_zscore_agg", "zscore_median", "zscore_mad"] {
        db.run(&format!(
            "DROP SEQUENCE IF EXISTS calls; CREATE SEQUENCE calls;
             SELECT {aggregate}(counted(x)) FILTER (WHERE id % 9 > 0) OVER (ROWS 100 PRECEDING) FROM {}",
            generated(1000)
        ));
        assert!(db.float("SELECT currval('calls')") <= 2000.0, "{aggregate}");
    }
}

#[test]
fn ten_million_values_take_under_40_mb() {
    let mut db = Db::create();
    db.run("CREATE UNLOGGED TABLE t AS SELECT generate_series(1, 10000000) AS x; ANALYZE t");
    let whole = "SELECT zscore_median(x), zscore_mad(x) FROM t";
    assert!(db.plan(whole).contains("Gather"));
    for (workers, sql) in
        [(2, whole), (0, whole), (0, "SET LOCAL enable_sort = off; SELECT zscore_mad(x) FROM t GROUP BY x % 1000")]
    {
        let peak = db.peak_megabytes(&format!("SET max_parallel_workers_per_gather = {workers}; {sql}"));
        assert!(peak < 40.0, "{peak} MB with {workers} workers: {sql}");
    }
    assert_eq!(db.reconnect().text(whole), "5000000.5|2500000");

    // Workers' files must not outlive a query that is cancelled or stops early.
    db.run("RESET ALL");
    assert_cancels(&mut db, "SELECT zscore_mad(x), max(md5(x::text)) FROM t");
    db.run("SELECT zscore_mad(x) FROM t WHERE x < 2000000 GROUP BY x > 1000000 LIMIT 1");
    assert_no_temporary_files(&mut db);
}

#[test]
fn a_million_groups_spill() {
    let mut db = Db::create();
    db.run("SET enable_sort = off");
    let sql = format!(
        "SELECT count(a), sum(m) FROM (SELECT zscore_agg(x) a, zscore_median(id) m FROM {} GROUP BY id) s",
        generated(1_000_000)
    );
    let peak = db.peak_megabytes(&format!("CREATE TABLE result AS {sql}"));
    assert!(peak < 40.0, "{peak} MB");
    assert_eq!(db.text("TABLE result"), "1000000|500000500000");
}

#[test]
fn a_growing_median_obeys_the_frame_limit() {
    let sql = format!(
        "SELECT max(m) FROM (SELECT zscore_median(x) OVER (ROWS UNBOUNDED PRECEDING) m FROM {}) s",
        generated(200_000)
    );
    Db::create().assert_error(
        &format!("SELECT zscore(1, 0, 1); SET zscore.max_frame_memory = '1MB'; {sql}"),
        "53400",
        &[],
    );
}
