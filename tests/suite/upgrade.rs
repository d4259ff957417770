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
    let (before, after) = (include_str!("../../sql/upgrade/before.sql"), include_str!("../../sql/upgrade/after.sql"));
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
fn an_update_does_not_adopt_a_users_function() {
    let (_cluster, mut db) = made_up_versions(&format!(
        "{LONGER_SIGNATURE}; CREATE OR REPLACE FUNCTION g() RETURNS text RETURN 'the extension''s'"
    ));
    db.run("CREATE FUNCTION g() RETURNS text RETURN 'mine'");
    db.assert_error(UPDATE_TO_NEW, "55000", &["g()", "not a member"]);
    assert_eq!(db.text("SELECT g()"), "mine");
}
