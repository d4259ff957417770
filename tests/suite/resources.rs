//! Wide queries stay small in memory, and can be cancelled.

use std::io::Write;
use std::time::{Duration, Instant};

use zscore_tests::Db;

use crate::altered_tables::{CHECK_CALLS, TWO_CHECKS};
use crate::explore::every_report;

/// Whether a backend has to load the JIT compiler for the queries that `sql` runs. `sql` itself is planned without it.
fn loads_the_compiler(db: &Db, sql: &str) -> bool {
    let mut db = db.reconnect();
    db.run(&format!(
        "BEGIN; SET jit = off; DECLARE call CURSOR FOR {sql}; SET jit = on; SET jit_above_cost = 0; FETCH ALL call"
    ));
    assert_eq!(db.text("SHOW jit; COMMIT; SET jit = off"), "on", "{sql}");
    db.text("SELECT pg_read_file('/proc/self/maps') LIKE '%llvmjit%'") == "t"
}

#[test]
fn no_generated_query_is_compiled() {
    let mut db = Db::create();
    if db.text("SELECT pg_jit_available()") != "t" {
        // The test harness hides what `eprintln!` prints.
        writeln!(std::io::stderr(), "NOT RUN: the JIT test, because this PostgreSQL has no JIT compiler").unwrap();
        return;
    }
    db.run(TWO_CHECKS);
    assert!(loads_the_compiler(&db, "SELECT query_to_xml('SELECT sum(x) FROM t', true, true, '')"));

    let mut calls = every_report("t").to_vec();
    calls.push("SELECT * FROM zscore_outliers('t', group_by => '{g}', threshold => 1)".into());
    for metric in ["count", "median", "distinct_count", "value"] {
        calls.push(format!(
            "SELECT * FROM zscore_series('t', 'at', '{metric}', 'x', group_by => '{{g}}', since => '2025-02-01', until => '2025-03-01')"
        ));
    }
    calls.extend(CHECK_CALLS.map(String::from));
    calls.retain(|sql| loads_the_compiler(&db, sql));
    assert!(calls.is_empty(), "{calls:#?}");
}

/// `wide` has 600 columns. Its statistics promise enough rows for PostgreSQL to compile and optimise a query on it.
fn with_wide_table() -> Db {
    let mut db = Db::create();
    let columns: Vec<_> = (1..=600).map(|n| format!("((id * {n}) % 601)::real AS x{n}")).collect();
    db.run(&format!(
        "CREATE TABLE wide WITH (autovacuum_enabled = off) AS SELECT {} FROM generate_series(1, 600) id;
         UPDATE pg_class SET reltuples = 200000, relpages = pg_relation_size(oid) / 8192 WHERE oid = 'wide'::regclass",
        columns.join(", ")
    ));
    db
}

#[test]
fn an_assertion_on_600_columns_needs_little_memory() {
    let peak = with_wide_table().reconnect().peak_megabytes("SELECT zscore_assert('wide')");
    assert!(peak < 100.0, "{peak} MB");
}

#[test]
fn an_assertion_on_600_columns_can_be_cancelled() {
    let mut db = with_wide_table();
    db.run("CREATE VIEW endless AS SELECT wide.* FROM wide, (SELECT generate_series(1, 1000000)) copies");
    let start = Instant::now();
    db.assert_error("SET statement_timeout = '1s'; SELECT zscore_assert('endless')", "57014", &[]);
    assert!(start.elapsed() < Duration::from_secs(6), "{:?}", start.elapsed());
}

#[test]
fn a_thousand_medians_in_one_query_share_their_memory() {
    let mut db = Db::create();
    let medians: Vec<_> = (0..1000).map(|n| format!("zscore_median(x + {n})")).collect();
    let peak = db.peak_megabytes(&format!(
        "SET jit = off; CREATE TABLE medians AS SELECT ARRAY[{}] AS list FROM generate_series(0, 20000) x",
        medians.join(", ")
    ));
    assert_eq!(db.text("SELECT list = ARRAY(SELECT generate_series(10000, 10999)::float8) FROM medians"), "t");
    assert!(peak < 80.0, "{peak} MB");
}
