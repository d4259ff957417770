//! `ALTER EXTENSION zscore UPDATE`, from the real release and between made-up versions.

use zscore_tests::{Cluster, Db, project_path, stored_objects};

use crate::installation::{assert_namesakes_untouched, create_namesakes, definitions, surface};

const UPDATE: &str = "ALTER EXTENSION zscore UPDATE";
const SCHEMA: &str = "\"Odd Schema\"";

/// A database of a role that is no superuser, and a connection as that role.
fn owned_database(cluster: &Cluster, name: &str) -> Db {
    let mut db = cluster.connect();
    if db.text("SELECT to_regrole('owner')") == "NULL" {
        db.run("CREATE ROLE owner LOGIN");
    }
    db.run(&format!("CREATE DATABASE {name} OWNER owner"));
    Db::connect(cluster.host(), name, "owner")
}

/// A server with release 0.1.0, which `scripts/test` has built.
fn released_cluster() -> Cluster {
    let cluster = Cluster::start(&[]);
    cluster.install_from(&project_path("target/releases/0.1.0"));
    cluster
}

#[test]
fn an_update_from_0_1_0_keeps_everything_and_matches_a_fresh_install() {
    let cluster = released_cluster();
    let mut db = owned_database(&cluster, "updated");
    let before = stored_objects::create(&mut db);
    assert_eq!(surface(&mut db), include_str!("../fixtures/surface/0.1.0.txt").replace("public.", ""));
    create_namesakes(&mut db, SCHEMA);
    db.reconnect().run(&format!(
        "CREATE ROLE analyst; REVOKE ALL ON ALL FUNCTIONS IN SCHEMA {SCHEMA} FROM PUBLIC;
         GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {SCHEMA} TO owner;
         GRANT EXECUTE ON FUNCTION {SCHEMA}.zscore_accept(bigint) TO analyst WITH GRANT OPTION"
    ));
    let privileges = "SELECT DISTINCT proname, proowner, proacl::text FROM pg_proc
                      WHERE proacl IS NOT NULL AND pronamespace = '\"Odd Schema\"'::regnamespace::oid ORDER BY 1, 2, 3";
    let granted = db.text(privileges);
    db.run(&format!(
        "CREATE TABLE public.skewed AS SELECT exp(n / 100.0) AS x FROM generate_series(1, 500) n;
         CREATE VIEW public.defaulted AS SELECT count(*) FROM {SCHEMA}.zscore_outliers('public.skewed'::regclass)"
    ));
    assert!(db.float("TABLE public.defaulted") > 50.0);

    cluster.install_from(&project_path(""));
    let mut db = db.connect_as("owner");
    db.run(UPDATE);
    assert_eq!(db.text("TABLE public.defaulted"), "0", "a view that omits the method gets the new default");

    let mut fresh = owned_database(&cluster, "fresh");
    fresh.run(&format!("CREATE SCHEMA {SCHEMA}; CREATE EXTENSION zscore SCHEMA {SCHEMA}"));
    assert_eq!(definitions(&mut db), definitions(&mut fresh));
    assert_eq!(db.text(privileges), granted);
    assert_namesakes_untouched(&mut db, SCHEMA);

    let mut copy = owned_database(&cluster, "restored");
    db.dump_into(&copy, "postgres");
    stored_objects::assert_intact(&mut copy, &before);
    stored_objects::assert_intact(&mut db, &before);
}

#[test]
fn an_update_from_0_1_0_declares_no_function_of_the_owner_as_a_superuser() {
    let cluster = released_cluster();
    let mut db = owned_database(&cluster, "updated");
    db.run(
        "CREATE EXTENSION zscore; CREATE SCHEMA mine; CREATE SCHEMA other;
         CREATE FUNCTION mine.who(int) RETURNS name SECURITY DEFINER RETURN current_user;
         CREATE FUNCTION other.who(int) RETURNS name RETURN 'nobody'::name;
         CREATE FUNCTION mine.caller() RETURNS name RETURN mine.who(1)",
    );
    let own = ["mine.who", "other.who", "mine.caller"];
    own.iter().for_each(|function| db.run(&format!("ALTER EXTENSION zscore ADD FUNCTION {function}")));
    cluster.install_from(&project_path(""));
    let mut db = db.connect_as("owner");
    db.assert_error(UPDATE, "55000", &own);
    own.iter().for_each(|function| db.run(&format!("ALTER EXTENSION zscore DROP ROUTINE {function}")));
    db.run(UPDATE);
    assert_eq!(db.text("SELECT mine.caller()"), "owner");
}

#[test]
fn functions_from_0_1_0_work_or_ask_for_the_update() {
    let cluster = released_cluster();
    let mut db = cluster.connect();
    stored_objects::create(&mut db);
    db.run("SELECT zscore_run_checks(as_of => '2026-02-16Z')");
    let calls = calls_of_every_function();
    let callable = db.text(
        "SELECT DISTINCT proname FROM pg_proc
         WHERE pronamespace = '\"Odd Schema\"'::regnamespace AND obj_description(oid, 'pg_proc') NOT LIKE '%support%'",
    );
    for name in callable.lines() {
        assert!(calls.iter().any(|call| call.contains(&format!(" {name}("))), "nothing calls {name}");
    }
    let released: Vec<_> = calls.iter().map(|call| db.text(&format!("BEGIN; {call}; ROLLBACK"))).collect();

    cluster.install_from(&project_path(""));
    let mut db = cluster.connect();
    db.run(&format!("SET search_path = public, {SCHEMA}"));
    for (call, expected) in calls.iter().zip(&released) {
        let sql = format!("BEGIN; {call}; ROLLBACK");
        match db.client.simple_query(&sql) {
            Ok(_) => assert_eq!(&db.text(&sql), expected, "{call}"),
            Err(error) => {
                assert!(
                    error.as_db_error().is_some_and(|error| error.to_string().contains(UPDATE)),
                    "{error:?}\nin: {call}"
                );
                db.run("ROLLBACK");
            }
        }
    }

    db.run(UPDATE);
    for (call, expected) in calls.iter().zip(&released) {
        assert_eq!(&db.text(&format!("BEGIN; {call}; ROLLBACK")), expected, "{call}");
    }
}

/// Checks with an incident in every state, one of them of an earlier revision, and columns that their owner added.
const FORMAT_1: &str = "
    CREATE EXTENSION zscore; SELECT zscore_init();
    CREATE TABLE t AS SELECT timestamptz '2025-01-01' + d * interval '1 day' AS at, g, n AS x
    FROM generate_series(0, 69) d, generate_series(1, 5) g, generate_series(1, 100) n WHERE d < 60 OR g = 5;
    SELECT zscore_add_check('volume', 't', 'at', group_by => '{g}'), zscore_add_check('replaced', 't', 'at');
    SELECT zscore_run_checks(as_of => '2025-02-25'); SELECT zscore_run_checks(as_of => '2025-03-04');
    SELECT zscore_add_check('replaced', 't', 'at', 'avg', 'x');
    SELECT zscore_dismiss(id) FROM zscore_incidents WHERE group_key->>'g' = '2';
    SELECT zscore_accept(id) FROM zscore_incidents WHERE group_key->>'g' = '3';
    UPDATE zscore_incidents SET state = 'retracted', is_ongoing = false WHERE group_key->>'g' = '4';
    ALTER TABLE zscore_incidents ADD note int, ADD note_user text DEFAULT 'mine';
    UPDATE zscore_incidents SET note = id * 7;
    CREATE VIEW kept(line) AS SELECT c::text FROM (SELECT * FROM zscore_runs) c
    UNION ALL SELECT c::text FROM (SELECT * FROM zscore_incidents) c
    UNION ALL SELECT (name, source, time_column, metric, value_column, bucket, group_by, direction, time_zone, delay,
                      revision, watched_from, judged_until)::text FROM zscore_checks;
    GRANT SELECT ON zscore_checks, zscore_runs, zscore_incidents TO reader;
    GRANT UPDATE ON zscore_incidents TO reader WITH GRANT OPTION;
    ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO reader";

const KEPT: &str = "TABLE kept ORDER BY 1";
const FORMAT: &str = "SELECT DISTINCT format_version FROM zscore_checks";

/// A database that 0.1.0 filled, and a copy from its dump. The extension is up to date in both.
fn databases_of_format_1(cluster: &Cluster) -> [Db; 2] {
    cluster.connect().run("CREATE ROLE reader LOGIN");
    let mut db = owned_database(cluster, "updated");
    db.run(FORMAT_1);
    cluster.install_from(&project_path(""));
    let copy = owned_database(cluster, "restored");
    db.dump_into(&copy, "postgres");
    let mut db = db.connect_as("owner");
    db.run(UPDATE);
    [db, copy]
}

#[test]
fn check_tables_from_0_1_0_carry_on_whole() {
    let cluster = released_cluster();
    let databases = databases_of_format_1(&cluster);
    let shape = "
        WITH tables AS (SELECT * FROM pg_class WHERE relname LIKE 'zscore%' AND relkind = 'r')
        SELECT concat_ws(' ', relname, attname, atttypid, attnotnull, col_description(oid, attnum), relreplident)
        FROM tables JOIN pg_attribute ON attrelid = oid AND attnum > 0 AND attname NOT LIKE 'note_user%'
        UNION ALL SELECT conname || pg_get_constraintdef(c.oid) FROM pg_constraint c JOIN tables t ON t.oid = conrelid
        UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index JOIN tables ON oid = indrelid ORDER BY 1";
    let mut fresh = owned_database(&cluster, "fresh");
    fresh.run("CREATE EXTENSION zscore; SELECT zscore_init()");
    for mut db in databases {
        let before = db.text(KEPT);
        assert_eq!(db.text("SELECT count(DISTINCT state) FROM zscore_incidents"), "5");
        db.run("SELECT zscore_run_checks('{}')");
        assert_eq!(db.text(FORMAT), "2");
        assert_eq!(db.text(KEPT), before);
        assert_eq!(db.text(shape), fresh.text(shape));
        let sql = "SELECT bool_and(note_user2 = id * 7 AND note_user = 'mine' AND note IS NULL) FROM zscore_incidents";
        assert_eq!(db.text(sql), "t");
        let sql = "SELECT DISTINCT check_name, i.metric, f.metric, f.column_name, is_lead,
                          (i.group_key, i.started_at, i.last_at, i.is_ongoing, state = 'retracted')
                          = (f.group_key, f.started_at, f.last_at, f.is_ongoing, is_retracted)
                   FROM zscore_incidents i FULL JOIN zscore_findings f ON incident_id = i.id ORDER BY 1";
        assert_eq!(db.text(sql), "replaced|NULL|avg|x|t|t\nvolume|count|count|NULL|t|t");
        let sql =
            "SELECT count(DISTINCT relacl::text) FROM pg_class WHERE relname ~ '^zscore_(incidents|findings|points)$'";
        assert_eq!(db.text(sql), "1");

        let sql = "SELECT status FROM zscore_run_checks(as_of => '2025-03-05');
                   SELECT state, last_at::date FROM zscore_incidents WHERE group_key->>'g' IN ('1', '2') ORDER BY 1";
        assert_eq!(db.text(sql), "ok\nalert\ndismissed|2025-03-04\nopen|2025-03-04");
    }
}

#[test]
fn check_tables_from_0_1_0_are_migrated_once_and_serve_until_then() {
    let cluster = released_cluster();
    let [mut db, _] = databases_of_format_1(&cluster);
    let before = db.text(KEPT);
    db.run("SET default_transaction_read_only = on");
    db.assert_error("SELECT zscore_assert_checks()", "23514", &["check \"volume\"", "was 0"]);
    let mut reader = db.connect_as("reader");
    assert_eq!(reader.text("SELECT status, open_incidents FROM zscore_status()"), "ok|0\nalert|1");
    reader.assert_error("SELECT zscore_dismiss(1, 'a note')", "55000", &["format 1", "zscore_init"]);
    db.assert_error("SELECT zscore_init()", "55000", &["format 2", "read-only"]);
    db.run("RESET default_transaction_read_only");
    // A table that the calling query reads cannot be altered.
    let sql =
        "SELECT count(zscore_dismiss(id)) FROM zscore_incidents WHERE state = 'open'; SELECT zscore_assert_checks()";
    assert_eq!(db.try_and_undo(sql).unwrap(), "1\n");
    assert_eq!(db.text(FORMAT), "1");

    db.run("BEGIN; LOCK zscore_checks IN ACCESS SHARE MODE");
    let rivals = ["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ"].map(|level| {
        let mut rival = db.connect_as("owner");
        std::thread::spawn(move || rival.run(&format!("BEGIN ISOLATION LEVEL {level}; SELECT zscore_init(); COMMIT")))
    });
    db.wait_for("(SELECT count(*) = 3 FROM pg_locks WHERE NOT granted)");
    db.run("COMMIT");
    rivals.into_iter().for_each(|rival| rival.join().unwrap());
    assert_eq!(db.text(KEPT), before);
    assert_eq!(db.text("SELECT count(*) FROM zscore_findings"), db.text("SELECT count(*) FROM zscore_incidents"));
}

/// Queries on the stored objects, whose results no later version may change.
fn calls_of_every_function() -> Vec<String> {
    let mut calls: Vec<String> = [
        "SELECT line FROM everything ORDER BY 1",
        "SELECT zscore_merge(plain) FROM baselines",
        "SELECT zscore_merge(plain) OVER (ORDER BY g ROWS 1 PRECEDING), zscore_bounds(robust) FROM baselines",
        "SELECT n, center FROM zscore_profile('readings', '{x}', 'zscore')",
        "SELECT count(*) FROM zscore_outliers('readings', '{x}', 'zscore', 1)",
        "SELECT threshold, zscore_outliers FROM zscore_sweep('readings', 'x')",
        "SELECT zscore_histogram('readings', 'x') <> '', zscore_plot('readings', 'id', 'x', format => 'svg') <> ''",
        "SELECT zscore_assert('readings', '{x}')",
        "SELECT ts, n FROM zscore_series('readings', 'at', 'avg', 'x', until => '2026-02-01Z')",
        "SELECT zscore_init()",
        "SELECT zscore_add_check('other', 'readings', 'at'); SELECT zscore_drop_check('other')",
        "SELECT check_name, points FROM zscore_run_checks(as_of => '2026-02-17Z')",
        "SELECT zscore_accept(min(id)) FROM zscore_incidents",
        "SELECT zscore_dismiss(min(id)) FROM zscore_incidents; SELECT zscore_assert_checks()",
    ]
    .map(String::from)
    .into();
    for x in ["n::int2", "n", "n::int8", "n::real", "n::float8", "n::numeric", "n * interval '1 s'"] {
        let table = format!("(SELECT {x} AS x FROM generate_series(1, 9) n) t");
        calls.extend([
            format!("SELECT zscore(x) OVER (), modified_zscore(x) OVER (), is_outlier(zscore(x, 5, 1)) FROM {table}"),
            format!("SELECT zscore(array_agg(x)), modified_zscore(array_agg(x)) FROM {table}"),
            format!("SELECT zscore_agg(x), modified_zscore_agg(x), zscore_median(x), zscore_mad(x) FROM {table}"),
            format!(
                "SELECT zscore(x) OVER w, zscore(x, zscore_agg(x) OVER w), zscore_clip(x, modified_zscore_agg(x) OVER w)
                 FROM {table} WINDOW w AS (ORDER BY x ROWS 3 PRECEDING)"
            ),
        ]);
    }
    calls
}

/// A made-up version with one function, `f`, and a made-up update to `new` through the real scripts.
fn made_up_versions(new: &str) -> (Cluster, Db) {
    let cluster = Cluster::start(&[]);
    // The made-up functions are in PL/pgSQL, where the real ones are known by their library.
    let [before, after] = [include_str!("../../sql/upgrade/before.sql"), include_str!("../../sql/upgrade/after.sql")]
        .map(|script| script.replace("p.probin", "'MODULE_PATHNAME'::text"));
    cluster.add_extension_file(
        "zscore--old.sql",
        "CREATE FUNCTION f(a int, b text DEFAULT 'old') RETURNS TABLE (x int, y text) LANGUAGE plpgsql
         AS 'BEGIN RETURN QUERY SELECT a, b; END'",
    );
    cluster.add_extension_file("zscore--new.sql", new);
    cluster.add_extension_file("zscore--old--new.sql", &format!("{before}{new};{after}"));
    let mut db = owned_database(&cluster, "updated");
    db.run("CREATE EXTENSION zscore VERSION old");
    (cluster, db)
}

const UPDATE_TO_NEW: &str = "ALTER EXTENSION zscore UPDATE TO new";
const LONGER_SIGNATURE: &str = "
    CREATE TYPE mood AS ENUM ('calm');
    CREATE OR REPLACE FUNCTION f(a int, b text DEFAULT 'new', c mood DEFAULT 'calm')
    RETURNS TABLE (x int, y text, z mood) STABLE LANGUAGE plpgsql AS 'BEGIN RETURN QUERY SELECT a, b, c; END';
    COMMENT ON FUNCTION f(int, text, mood) IS 'longer'";

#[test]
fn views_and_privileges_outlive_new_arguments_and_columns() {
    let (cluster, mut db) = made_up_versions(LONGER_SIGNATURE);
    db.run(
        "CREATE VIEW positional AS SELECT * FROM f(1, 'given');
         CREATE VIEW named AS SELECT * FROM f(b => 'named', a => 2);
         CREATE VIEW defaulted AS SELECT (f(3)).*;
         CREATE MATERIALIZED VIEW kept AS SELECT * FROM f(4, 'kept');
         CREATE FUNCTION wrapper() RETURNS TABLE (x int, y text) BEGIN ATOMIC SELECT * FROM f(5, 'body'); END",
    );
    let read = "REFRESH MATERIALIZED VIEW kept; TABLE positional; TABLE named; TABLE defaulted; TABLE kept;
                SELECT * FROM wrapper(); SELECT * FROM f(6); SELECT proacl FROM pg_proc WHERE proname = 'f'";
    let expected = "1|given\n2|named\n3|new\n4|kept\n5|body\n6|new|calm\n{postgres=X/postgres,owner=X/postgres}";
    let mut bystander = db.reconnect();
    bystander.run("REVOKE ALL ON FUNCTION f FROM PUBLIC; GRANT ALL ON FUNCTION f TO owner");
    bystander.run("PREPARE planned AS TABLE defaulted; EXECUTE planned");

    db.run(UPDATE_TO_NEW);
    assert_eq!(db.text(read), expected);
    assert_eq!(bystander.text("EXECUTE planned"), "3|new");

    let mut copy = owned_database(&cluster, "restored");
    copy.run("CREATE EXTENSION zscore VERSION new");
    assert_eq!(definitions(&mut db), definitions(&mut copy));
    db.dump_into(&copy, "postgres");
    assert_eq!(copy.text(read), expected);
}

#[test]
fn an_update_that_cannot_keep_a_view_names_it_and_changes_nothing() {
    let other_arguments = "CREATE OR REPLACE FUNCTION f(a date) RETURNS int RETURN 1";
    for (new, query) in [
        (other_arguments, "SELECT * FROM f(1)"),
        (LONGER_SIGNATURE, "SELECT * FROM f(1) WITH ORDINALITY"),
        (LONGER_SIGNATURE, "SELECT * FROM ROWS FROM (f(1), abs(1))"),
    ] {
        let (_cluster, mut db) = made_up_versions(new);
        db.run(&format!("CREATE VIEW one AS {query}; CREATE MATERIALIZED VIEW two AS {query}"));
        let before = definitions(&mut db);
        db.assert_error(UPDATE_TO_NEW, "2BP01", &["function f,", "view public.one", "materialized view public.two"]);
        assert_eq!(definitions(&mut db), before);

        db.run(&format!("DROP VIEW one; DROP MATERIALIZED VIEW two; {UPDATE_TO_NEW}"));
        assert_eq!(db.text("SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace"), "f");
    }
}

#[test]
fn the_next_release_can_lengthen_the_procedure_and_a_function_without_arguments() {
    let cluster = Cluster::start(&[]);
    let mut db = owned_database(&cluster, "updated");
    db.run("CREATE EXTENSION zscore");
    let version = db.text("SELECT extversion FROM pg_extension WHERE extname = 'zscore'");
    let script = std::fs::read_to_string(project_path(&format!("sql/zscore--0.1.0--{version}.sql"))).unwrap();
    let longer = script
        .replace("REPLACE FUNCTION zscore_status()", "REPLACE FUNCTION zscore_status(added int DEFAULT 0)")
        .replace("now())\nLANGUAGE c", "now(), added int DEFAULT 0)\nLANGUAGE c")
        .replace("PROCEDURE zscore_run(text[], timestamptz)", "PROCEDURE zscore_run(text[], timestamptz, int)");
    cluster.add_extension_file(&format!("zscore--{version}--same.sql"), &script);
    cluster.add_extension_file("zscore--same--new.sql", &longer);
    db.reconnect().run("REVOKE ALL ON ROUTINE zscore_run, zscore_status FROM PUBLIC");
    let routines = "FROM pg_proc WHERE proname IN ('zscore_run', 'zscore_status') ORDER BY proname";
    let identities = format!("SELECT oid, proacl, obj_description(oid, 'pg_proc') {routines}");
    let (declared, identified) = (definitions(&mut db), db.text(&identities));

    db.run("ALTER EXTENSION zscore UPDATE TO same");
    assert_eq!(definitions(&mut db), declared);
    db.run(UPDATE_TO_NEW);
    assert_eq!(db.text(&identities), identified);
    assert_eq!(db.text(&format!("SELECT proargnames[pronargs] {routines}")), "added\nadded");
}

#[test]
fn an_update_does_not_adopt_a_users_function() {
    let (_cluster, mut db) = made_up_versions(&format!(
        "{LONGER_SIGNATURE}; CREATE OR REPLACE FUNCTION g() RETURNS text RETURN 'the extension''s'"
    ));
    db.run("CREATE FUNCTION g() RETURNS text RETURN 'mine'");
    db.assert_error(UPDATE_TO_NEW, "55000", &["g()", "not a member"]);
    assert_eq!(db.text("SELECT g()"), "mine");
}
