//! A source that another connection changes gives what plain SQL would give.

use rand::Rng;
use rand::rngs::StdRng;
use zscore_tests::Db;
use zscore_tests::samples::{pick, seeded};

/// Runs each query on its reader while `change` is uncommitted, and commits once all of them wait for its locks.
/// An error is returned as its SQLSTATE.
fn queued_behind(writer: &mut Db, change: &str, readers: &mut [Db], queries: &[&str]) -> Vec<Result<String, String>> {
    writer.run(&format!("BEGIN; {change}"));
    std::thread::scope(|scope| {
        let mut running = Vec::new();
        for (reader, sql) in readers.iter_mut().zip(queries) {
            let pid = reader.text("SELECT pg_backend_pid()");
            running.push((pid, scope.spawn(move || outcome(reader, sql))));
        }
        for (pid, query) in &running {
            let waits = format!("SELECT EXISTS (SELECT FROM pg_locks WHERE pid = {pid} AND NOT granted)");
            while !query.is_finished() && writer.text(&waits) != "t" {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
        writer.run("COMMIT");
        running.into_iter().map(|(_, query)| query.join().expect("a live connection")).collect()
    })
}

fn outcome(db: &mut Db, sql: &str) -> Result<String, String> {
    db.try_text(sql).map_err(|error| error.code().code().to_owned())
}

fn one_behind(writer: &mut Db, change: &str, sql: &str) -> Result<String, String> {
    let reader = writer.reconnect();
    queued_behind(writer, change, &mut [reader], &[sql]).remove(0)
}

/// `staging` has 100 rows, of which one is an outlier.
const STAGING: &str =
    "CREATE TABLE staging AS SELECT CASE n WHEN 1 THEN 9999 ELSE n % 10 END AS x FROM generate_series(1, 100) n";

#[test]
fn an_assertion_fails_on_outliers_that_are_reloaded_while_it_waits() {
    let mut db = Db::create();
    db.run(&format!(
        "{STAGING}; CREATE TABLE plain AS TABLE staging; CREATE VIEW viewed AS TABLE plain;
         CREATE VIEW nested AS SELECT x FROM staging WHERE EXISTS (TABLE viewed);
         CREATE TABLE parted (x int) PARTITION BY RANGE (x); CREATE TABLE part PARTITION OF parted DEFAULT;
         CREATE TABLE parent (x int); CREATE TABLE child () INHERITS (parent)"
    ));
    for (source, reloaded) in
        [("plain", "plain"), ("viewed", "plain"), ("nested", "plain"), ("parted", "part"), ("parent", "child")]
    {
        let reload = format!("TRUNCATE {reloaded}; INSERT INTO {reloaded} TABLE staging");
        let sql = format!("SELECT zscore_assert('{source}', '{{x}}', method => 'modified_zscore')");
        assert_eq!(one_behind(&mut db, &reload, &sql), Err("23514".into()), "{source}");
    }
}

#[test]
fn every_call_in_a_statement_sees_a_reload_that_one_of_them_waited_for() {
    let mut db = Db::create();
    db.run(&format!("{STAGING}; CREATE TABLE t AS TABLE staging"));
    for first in ["t", "staging"] {
        let sql = format!("SELECT (SELECT n FROM zscore_profile('{first}')), (SELECT n FROM zscore_profile('t'))");
        assert_eq!(
            one_behind(&mut db, "TRUNCATE t; INSERT INTO t TABLE staging", &sql),
            Ok("100|100".into()),
            "{first}"
        );
    }
}

#[test]
fn a_column_swapped_after_the_snapshot_is_read_as_its_new_type() {
    for level in ["REPEATABLE READ", "SERIALIZABLE"] {
        let mut db = Db::create();
        db.run("CREATE TABLE t AS SELECT n::numeric AS x, 100 + n::bigint AS wider FROM generate_series(1, 9) n");
        let mut reader = db.reconnect();
        reader.run(&format!("BEGIN ISOLATION LEVEL {level}; SELECT 1"));
        db.run("ALTER TABLE t DROP x; ALTER TABLE t RENAME wider TO x");
        let sql = "SELECT n, center FROM zscore_profile('t', '{x}', method => 'modified_zscore')";
        assert_eq!(reader.text(sql), "9|105", "{level}");
    }
}

#[test]
fn the_name_of_a_source_is_resolved_again_after_the_wait() {
    let replacement = "CREATE TABLE t AS SELECT 100 + n::float8 AS x FROM generate_series(1, 7) n";
    let mut db = Db::create();
    for (change, expected) in [
        (format!("ALTER TABLE t RENAME TO retired; {replacement}"), Ok("7|104".into())),
        (format!("DROP TABLE t; {replacement}"), Ok("7|104".into())),
        ("ALTER TABLE t RENAME TO retired".into(), Err("42P01".into())),
        ("DROP TABLE t".into(), Err("42P01".into())),
    ] {
        db.run("DROP TABLE IF EXISTS t, retired; CREATE TABLE t AS SELECT generate_series(1, 9) AS x");
        let sql = "SELECT n, center FROM zscore_profile('t', '{x}', method => 'modified_zscore')";
        assert_eq!(one_behind(&mut db, &change, sql), expected, "{change}");
    }
}

#[test]
fn a_check_reads_a_source_that_is_rebuilt_while_it_waits() {
    let create = "CREATE TABLE t AS SELECT generate_series(timestamptz '2025-01-01', '2025-01-10', '1 hour') AS at";
    let mut db = Db::create();
    db.run(&format!("{create}; SELECT zscore_init(); SELECT zscore_add_check('c', 't', 'at')"));
    let sql = "SELECT status, points FROM zscore_run_checks(as_of => '2025-01-10')";
    assert_eq!(one_behind(&mut db, &format!("DROP TABLE t; {create}"), sql), Ok("ok|1".into()));
}

/// `sample(seed)` is six days of rows, with gaps and outliers that depend on the seed.
const SAMPLE: &str = "
    CREATE FUNCTION sample(seed int) RETURNS TABLE (label text, at timestamptz, x numeric, y bigint) LANGUAGE sql AS $$
        SELECT 'row ' || n, timestamptz '2025-01-01' + n * interval '1 hour',
               CASE WHEN hashint4(n * seed) % 20 = 0 OR n = 1 THEN 5000 + n ELSE hashint4(n + seed) % 50 END::numeric,
               CASE WHEN n % 31 = 1 THEN -7000 - n ELSE hashint4(n - seed) % 90 END::bigint
        FROM generate_series(1, 144) n WHERE n = 1 OR hashint4(n + 1000 * seed) % 3 <> 0
    $$";

/// What plain SQL sees, and then every function that takes a source. Rows with no order of their own are sorted.
const QUERIES: [&str; 10] = [
    "SELECT coalesce(jsonb_agg(t), '[]') FROM t",
    "SELECT * FROM zscore_profile('t', method => 'modified_zscore') ORDER BY column_name",
    "SELECT * FROM zscore_outliers('t', '{x}', method => 'modified_zscore') ORDER BY row_data",
    "SELECT * FROM zscore_sweep('t', 'x')",
    "SELECT zscore_histogram('t', 'x', method => 'modified_zscore')",
    "SELECT zscore_plot('t', 'at', 'x', method => 'modified_zscore')",
    "SELECT zscore_assert('t', '{x,y}', max_outliers => 1000, method => 'modified_zscore')",
    "SELECT ts, value, n FROM zscore_series('t', 'at', 'sum', 'x', until => '2025-01-08')",
    "SELECT zscore_add_check('new', 't', 'at', 'sum', 'x')",
    "SELECT status = 'error', points FROM zscore_run_checks('{saved}', as_of => '2025-01-06')",
];

/// A kind of source `t`. In all of this SQL, `#` stands for a random number.
struct Shape {
    create: &'static str,
    /// After any of these, any other still applies.
    changes: &'static [&'static str],
    /// No change can follow one of these.
    last_changes: &'static [&'static str],
}

const RELOAD: &str = "TRUNCATE t; INSERT INTO t (label, at, x, y) SELECT * FROM sample(#)";
const SWAP_COLUMNS: &str = "ALTER TABLE t RENAME x TO z; ALTER TABLE t RENAME y TO x; ALTER TABLE t RENAME z TO y";
const RENAME_AWAY: &str = "ALTER TABLE t RENAME TO gone";
const SWAP_TABLES: &str = "
    CREATE TABLE rebuilt AS SELECT y::float8 AS x, at, x::int AS y, label FROM sample(#);
    ALTER TABLE t RENAME TO retired_#; ALTER TABLE rebuilt RENAME TO t";

const SHAPES: [Shape; 3] = [
    Shape {
        create: "CREATE TABLE t AS SELECT * FROM sample(#)",
        changes: &[
            RELOAD,
            SWAP_COLUMNS,
            SWAP_TABLES,
            "DROP TABLE t; CREATE TABLE t AS SELECT at, label, y, x::real FROM sample(#)",
            "LOCK t; DELETE FROM t WHERE hashtext(label || #) % 4 = 0 AND label <> 'row 1'",
            "ALTER TABLE t ALTER x TYPE float8",
            "ALTER TABLE t ALTER x TYPE integer, ALTER at TYPE timestamp",
            "ALTER TABLE t DROP x, ADD x bigint; UPDATE t SET x = (hashtext(label || #) % 30) ^ 4",
            "ALTER TABLE t ADD note_# text DEFAULT 'added'",
        ],
        last_changes: &[
            RENAME_AWAY,
            "DROP TABLE t",
            "DROP TABLE t; CREATE VIEW t AS SELECT * FROM sample(#)",
            "ALTER TABLE t DROP x",
            "ALTER TABLE t ALTER x TYPE text",
            "ALTER TABLE t RENAME at TO placed_at",
            "ALTER TABLE t SET SCHEMA attic; CREATE TABLE t AS SELECT * FROM sample(#)",
        ],
    },
    Shape {
        create: "CREATE TABLE base AS SELECT * FROM sample(#); CREATE VIEW t AS TABLE base",
        changes: &[
            SWAP_COLUMNS,
            "TRUNCATE base; INSERT INTO base SELECT * FROM sample(#)",
            "LOCK base; UPDATE base SET x = x * 2, y = y * 3",
        ],
        last_changes: &[
            RENAME_AWAY,
            SWAP_TABLES,
            "DROP TABLE base CASCADE",
            "DROP VIEW t; ALTER TABLE base ALTER x TYPE real; CREATE VIEW t AS TABLE base",
            "DROP TABLE base CASCADE; CREATE TABLE base AS SELECT * FROM sample(#); CREATE VIEW t AS TABLE base",
        ],
    },
    Shape {
        create: "CREATE TABLE t (label text, at timestamptz, x numeric, y bigint) PARTITION BY RANGE (label);
                 CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('row 2');
                 CREATE TABLE high PARTITION OF t DEFAULT; INSERT INTO t SELECT * FROM sample(#)",
        changes: &[
            RELOAD,
            SWAP_COLUMNS,
            "ALTER TABLE t ALTER x TYPE float8",
            "TRUNCATE high; INSERT INTO high (label, at, x, y) SELECT * FROM sample(#) WHERE label >= 'row 2'",
        ],
        last_changes: &[SWAP_TABLES, "DROP TABLE high", "ALTER TABLE t DETACH PARTITION high"],
    },
];

const EMPTY_SCHEMAS: &str = "DROP SCHEMA IF EXISTS live, attic CASCADE; CREATE SCHEMA live; CREATE SCHEMA attic";

fn numbered(rng: &mut StdRng, sql: &str) -> String {
    sql.replace('#', &rng.random_range(1..1_000_000).to_string())
}

fn random_change(rng: &mut StdRng, shape: &Shape) -> String {
    let mut steps: Vec<&str> = (0..rng.random_range(0..3)).map(|_| pick(rng, shape.changes)).collect();
    let last = if rng.random_bool(0.4) { shape.last_changes } else { shape.changes };
    steps.push(pick(rng, last));
    steps.iter().map(|step| numbered(rng, step)).collect::<Vec<_>>().join("; ")
}

/// Makes `t` a plain table that has its present columns and the rows that plain SQL saw, if that found a table.
fn replace_with_copy(db: &mut Db, seen: &Result<String, String>) {
    match seen {
        Ok(rows) => db.run(&format!(
            "CREATE TABLE public.t AS SELECT * FROM jsonb_populate_recordset(NULL::live.t, '{rows}');
             {EMPTY_SCHEMAS}; ALTER TABLE public.t SET SCHEMA live"
        )),
        Err(code) => {
            assert_eq!(code, "42P01");
            db.run(EMPTY_SCHEMAS);
        }
    }
}

fn assert_random_ddl_gives_what_plain_sql_gives(level: &str, first_case: u64) {
    let mut db = Db::create();
    db.run(&format!(
        "{SAMPLE}; SELECT zscore_init(); ALTER DATABASE {} SET search_path = live, public; SET search_path = live, public;
         {EMPTY_SCHEMAS}; CREATE TABLE t AS SELECT * FROM sample(1); SELECT zscore_add_check('saved', 't', 'at', 'value', 'x')",
        db.name
    ));
    let mut readers = QUERIES.map(|_| db.reconnect());
    for case in first_case..first_case + 30 {
        let mut rng = seeded(case);
        let shape = &SHAPES[pick(&mut rng, &[0, 0, 1, 2])];
        let create = numbered(&mut rng, shape.create);
        let change = random_change(&mut rng, shape);
        let has_to_wait = rng.random_bool(0.8);

        db.run(&format!("{EMPTY_SCHEMAS}; {create}"));
        for reader in &mut readers {
            reader.run(&format!("BEGIN ISOLATION LEVEL {level}; SELECT 1"));
        }
        let outcomes = if has_to_wait {
            queued_behind(&mut db, &change, &mut readers, &QUERIES)
        } else {
            db.run(&change);
            readers.iter_mut().zip(QUERIES).map(|(reader, sql)| outcome(reader, sql)).collect()
        };
        for reader in &mut readers {
            reader.run("ROLLBACK");
        }

        replace_with_copy(&mut db, &outcomes[0]);
        for (sql, actual) in QUERIES.iter().zip(outcomes).skip(1) {
            let expected = db.try_and_undo(sql).map_err(|error| error.code().code().to_owned());
            assert_eq!(actual, expected, "case {case}, waiting: {has_to_wait}\n{create}\n{change}\n{sql}");
        }
    }
}

#[test]
fn random_ddl_at_read_committed() {
    assert_random_ddl_gives_what_plain_sql_gives("READ COMMITTED", 0);
}

#[test]
fn random_ddl_at_repeatable_read() {
    assert_random_ddl_gives_what_plain_sql_gives("REPEATABLE READ", 100);
}

#[test]
fn random_ddl_at_serializable() {
    assert_random_ddl_gives_what_plain_sql_gives("SERIALIZABLE", 200);
}
