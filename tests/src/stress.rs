//! Workloads that mix every function. The suite runs them briefly, and `make stress` at length.

use std::time::{Duration, Instant};

use rand::Rng;

use crate::Db;
use crate::samples::{pick, seeded};

/// Each gives one row from `t`, the same every time.
const QUERIES: [&str; 25] = [
    "SELECT count(*) FROM (SELECT zscore(x) OVER () z FROM t) s WHERE is_outlier(z, 1.5)",
    "SELECT count(s.*) FROM (SELECT *, modified_zscore(n) OVER (PARTITION BY g) z FROM t) s WHERE is_outlier(z, 1)",
    "SELECT count(*) FROM (SELECT zscore(x) OVER (PARTITION BY g, id % 211) z FROM t) s WHERE z > 0.5",
    "SELECT max(z) FROM (SELECT modified_zscore(x) OVER (), row_number() OVER () FROM t) s(z, n) WHERE n % 2 = 0",
    "SELECT max(zscore) FROM (SELECT zscore(n) OVER (ORDER BY id ROWS BETWEEN 300 PRECEDING AND 9 FOLLOWING EXCLUDE TIES) FROM t) s",
    "SELECT max(z) FROM (SELECT modified_zscore(x) OVER (ORDER BY id RANGE 500 PRECEDING) z FROM t) s",
    "SELECT zscore_median(n), zscore_mad(x), zscore_bounds(modified_zscore_agg(x)) FROM t",
    "SELECT (zscore_merge(b)).n, max(zscore_clip(5, b, 0.001)) > 0 FROM (SELECT zscore_agg(x) b FROM t GROUP BY g) s",
    "SELECT max(m), max((b).n) FROM (SELECT zscore_median(x) OVER w m, zscore_agg(n) OVER w b FROM t WINDOW w AS (ORDER BY id ROWS 50 PRECEDING)) s",
    "SELECT cardinality(modified_zscore(array_agg(n))), max(zscore(x, 1, 2)) FROM t",
    "SELECT sum(outliers) FROM zscore_profile('t', threshold => 1, group_by => '{g}')",
    "SELECT count(*), zscore_assert('t', '{x}') FROM zscore_outliers('t', threshold => 1.3)",
    "SELECT sum(zscore_outliers), md5(zscore_histogram('t', 'n')) FROM zscore_sweep('t', 'x', '{1}')",
    "SELECT length(zscore_plot('t', 'at', 'x', format => 'svg')) > 1000",
    "SELECT count(score), (SELECT count(score) FROM zscore_series('t', 'at', 'value', 'x')) FROM zscore_series('t', 'at', 'median', 'n', until => '2020-03-01')",
    "SELECT count(*) FILTER (WHERE status = 'error') FROM zscore_run_checks(as_of => '2020-02-01')",
    "SELECT count(*) FROM (SELECT adjusted_zscore(x) OVER (PARTITION BY g) z FROM t) s WHERE abs(z) > 0.5",
    "SELECT count(*) FROM (SELECT modified_zscore(x) OVER (PARTITION BY g ORDER BY at, n RANGE UNBOUNDED PRECEDING) z FROM t) s WHERE z > 0.5",
    "SELECT count(z) FROM (SELECT zscore(x, zscore_agg(x) FILTER (WHERE n > 0) OVER (PARTITION BY k ORDER BY n ROWS 20 PRECEDING)) z FROM t, unnest('{1,2}'::int[] || ARRAY[3]) k WHERE id <= 3000) s",
    "SELECT id FROM (SELECT id, modified_zscore(n) OVER (PARTITION BY hashint8(id) % 1500) z FROM t) s ORDER BY abs(z) DESC NULLS LAST, id LIMIT 1",
    "SELECT count(z) FROM (SELECT at, zscore(x) OVER (PARTITION BY g ORDER BY at RANGE '9 days' PRECEDING) z FROM t) s WHERE at > '2020-02-10'",
    "SELECT count(*) FROM zscore_outliers('t', '{x,n}', method => 'mahalanobis', threshold => 1)",
    "SELECT count(score), (SELECT count(score) FROM zscore_series('t', 'at', 'duplicates', 'g', until => '2020-03-01')) FROM zscore_series('t', 'at', 'p90', 'x', until => '2020-03-01')",
    "SELECT count(*) FROM zscore_status()",
    "SELECT count(*) >= 0 FROM (SELECT id FROM zscore_incidents WHERE low IS NOT NULL OFFSET 0) i, zscore_explain(i.id), zscore_plot_incident(i.id)",
];

/// Each changes `t` and leaves its contents as they were.
const MIGRATIONS: [&str; 7] = [
    "ALTER TABLE t ALTER id TYPE bigint",
    "ALTER TABLE t ALTER id TYPE integer",
    "ALTER TABLE t ADD passing point; ALTER TABLE t DROP passing",
    "ALTER TABLE t ADD copy float8; ALTER TABLE t ALTER copy TYPE float8 USING x; ALTER TABLE t DROP x; ALTER TABLE t RENAME copy TO x",
    "LOCK t; CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE t; TRUNCATE t; INSERT INTO t TABLE kept",
    "LOCK t; DROP INDEX IF EXISTS by_time; CREATE INDEX by_time ON t (at)",
    "VACUUM (FULL, ANALYZE) t",
];
/// Each waits for all the queries that are running, and holds up the next ones.
const MIGRATION_PAUSE: Duration = Duration::from_secs(2);

/// Each fails after it has started work.
const FAILURES: [&str; 9] = [
    "SELECT zscore_median(x) OVER (PARTITION BY g ORDER BY n ROWS 9 PRECEDING) / (k - 20) FROM t, generate_series(1, 20) k",
    "SELECT zscore_watch('t', 'g')",
    "SELECT modified_zscore(1 / (id - 30)) OVER (PARTITION BY g) FROM t",
    "SELECT zscore(x, min_rows => 30 - id) OVER (ORDER BY id) FROM t",
    "SELECT zscore_median(CASE id WHEN 30 THEN 1e999 ELSE n END) FROM t",
    "SELECT zscore_assert('t', threshold => 0.1)",
    "SELECT zscore_profile('t', '{nope}')",
    "SELECT zscore_series('t', 'at', bucket => '1 second')",
    "SELECT zscore_add_check('broken', 't', 'at', bucket => '1 second', season => 'week')",
];

fn load(db: &mut Db, rows: u32) {
    db.run(&format!(
        "CREATE TABLE t AS SELECT id, 'group ' || id % 5 AS g, hashint4(id) / 1e6::float8 AS x, hashint4(-id) / 100.0 AS n,
                                  timestamptz '2020-01-01' + id * interval '50 days' / {rows} AS at
         FROM generate_series(1, {rows}) id;
         ANALYZE t; SELECT zscore_init(); SELECT zscore_add_check('daily', 't', 'at'), zscore_watch('t', 'at')"
    ));
}

/// Runs pgbench with 16 clients while queries and their workers are cancelled at random, and the table is migrated.
/// Every finished query must give its usual result. Returns how many finished, and how many cancels were sent.
pub fn cancel_at_random(db: &mut Db, duration: Duration) -> (u64, u64) {
    load(db, 12_000);
    db.run(
        "CREATE TABLE workload (id serial, query text, expected text); CREATE SEQUENCE finished;
         CREATE FUNCTION result_of(query text) RETURNS text LANGUAGE plpgsql AS $$
         DECLARE line record;
         BEGIN
             EXECUTE query INTO line; RETURN line::text;
         END $$;
         CREATE FUNCTION exercise(number int, workers int) RETURNS void LANGUAGE plpgsql AS $$
         DECLARE task workload := (SELECT w FROM workload w WHERE id = number);
         BEGIN
             PERFORM set_config('max_parallel_workers_per_gather', workers::text, true);
             ASSERT result_of(task.query) = task.expected, task.query;
             PERFORM nextval('finished');
         EXCEPTION WHEN query_canceled THEN
         END $$",
    );
    for query in QUERIES {
        db.client.execute("INSERT INTO workload (query, expected) VALUES ($1, result_of($1))", &[&query]).expect(query);
    }
    let script = tempfile::NamedTempFile::new().expect("a temporary file");
    let text = format!(
        "\\set number random(1, {})\n\\set workers random(0, 2)\nSELECT exercise(:number, :workers);",
        QUERIES.len()
    );
    std::fs::write(&script, text).expect("room for the script");

    let (start, mut rng, mut cancels) = (Instant::now(), seeded(0), 0);
    let (mut migrator, mut migrations) = (db.reconnect(), MIGRATIONS.iter().cycle());
    // pgbench loses a client whose cancel comes outside the handler, so it is restarted every few seconds.
    for round in (0..).take_while(|_| start.elapsed() < duration) {
        let mut pgbench = db.program("pgbench");
        pgbench
            .args(["--no-vacuum", "--client=16", "--time=5", &format!("--random-seed={round}"), "--file"])
            .arg(script.path());
        pgbench
            .env("PGOPTIONS", "-c work_mem=64kB -c parallel_setup_cost=0 -c min_parallel_table_scan_size=0 -c jit=off");
        let output = std::thread::scope(|scope| {
            let run = scope.spawn(|| pgbench.output().expect("pgbench"));
            scope.spawn(|| {
                for migration in migrations.by_ref().take(2) {
                    std::thread::sleep(MIGRATION_PAUSE);
                    migrator.run(migration);
                }
            });
            while !run.is_finished() {
                cancels += db.float(&format!(
                    "SELECT count(pg_cancel_backend(pid)) FROM (SELECT pid FROM pg_stat_activity
                     WHERE datname = current_database() AND application_name = 'pgbench' AND state = 'active' OFFSET {} LIMIT 1) s",
                    rng.random_range(0..20)
                )) as u64;
                std::thread::sleep(Duration::from_millis(rng.random_range(0..80)));
            }
            run.join().expect("pgbench's output")
        });
        let errors = String::from_utf8_lossy(&output.stderr);
        // A worker that is cancelled as it starts cannot say so.
        let is_expected = |line: &str| {
            ["canceling statement", "parallel worker", "Run was aborted"].iter().any(|words| line.contains(words))
        };
        assert!(
            errors.lines().filter(|line| line.contains("error:") || line.contains("WARNING")).all(is_expected),
            "{errors}"
        );
    }
    (db.float("SELECT last_value FROM finished") as u64, cancels)
}

/// Runs `count` queries in one connection, a third of them failing, and returns the growth in MB of its
/// private memory after the first tenth.
pub fn memory_growth(db: &mut Db, count: usize) -> f64 {
    load(db, 60);
    let (mut rng, mut settled) = (seeded(0), 0.0);
    for number in 0..count {
        if number == count / 10 {
            settled = db.megabytes();
        }
        if rng.random_ratio(1, 3) { _ = db.error(pick(&mut rng, &FAILURES)) } else { db.run(pick(&mut rng, &QUERIES)) }
    }
    db.megabytes() - settled
}

/// Runs every query on a large table after `restrict`, each in a new connection. Each must succeed or
/// fail with SQLSTATE `code`, and leave the connection usable. Returns how many failed.
pub fn under_restriction(db: &mut Db, code: &str, restrict: impl Fn(&mut Db, usize)) -> usize {
    load(db, 150_000);
    let failed = |(index, query): &(usize, &str)| {
        let mut session = db.reconnect();
        session.run("SET jit = off; SELECT zscore(1, 0, 1), zscore_status()");
        restrict(&mut session, *index);
        let error = session.client.simple_query(query).err();
        assert!(
            error.as_ref().is_none_or(|error| error.code().is_some_and(|found| found.code() == code)),
            "{error:?} in {query}"
        );
        assert_eq!(session.text("SELECT zscore(3, 1, 2)"), "1");
        error.is_some()
    };
    QUERIES.into_iter().enumerate().filter(failed).count()
}
