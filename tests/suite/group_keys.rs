//! Each group has one key and each key one group, whatever the column's type is or becomes.

use zscore_tests::Db;

use crate::checks::{ORDERS, night};

const TYPES: &str = "
    CREATE EXTENSION hstore; CREATE EXTENSION citext;
    CREATE TYPE stage AS ENUM ('a', 'b'); CREATE DOMAIN document AS jsonb; CREATE DOMAIN list AS int[];
    CREATE TYPE with_json AS (j jsonb); CREATE TYPE with_array AS (a int[]);
    CREATE TYPE with_hstore AS (h hstore, n numeric); CREATE TYPE priced AS (s stage, n numeric);
    CREATE TYPE vague AS ENUM ('a', 'b'); CREATE FUNCTION blur(vague) RETURNS json IMMUTABLE RETURN json '0';
    CREATE CAST (vague AS json) WITH FUNCTION blur";

/// A type, and two unequal values whose JSON is the same or cannot be read back.
const PAIRS: [(&str, &str, &str); 14] = [
    ("jsonb", "NULL", "'null'"),
    ("jsonb", "'null'", "NULL"),
    ("jsonb", "'null'", r#"'"null"'"#),
    ("document", "'null'", "NULL"),
    ("jsonb[]", "'{NULL}'", r#"'{"null"}'"#),
    ("jsonb[]", "'{{1}}'", "'{[1]}'"),
    ("int[]", "'[0:1]={1,2}'", "'{1,2}'"),
    ("numeric[]", "'[-2:-1]={1,2}'", "'{1,2}'"),
    ("numeric[]", "'{}'", "NULL"),
    ("list[]", r#"'{"{NULL}"}'"#, "'{{NULL}}'"),
    ("with_json", "'()'", "'(null)'"),
    ("with_array", "'({1})'", "'([0:0]={1})'"),
    ("hstore", "'a=>1'", "'a=>2'"),
    ("vague", "'a'", "'b'"),
];

fn with_types() -> Db {
    let mut db = Db::create();
    db.run(&format!("{ORDERS}; {TYPES}; SELECT zscore_init()"));
    db
}

/// Table `t` has 10 rows a day with the key `small`, and 40 with `large`, for days 0 to 59.
fn fill(db: &mut Db, key_type: &str, small: &str, large: &str) {
    db.run(&format!(
        "DROP TABLE IF EXISTS t;
         CREATE TABLE t AS
         SELECT day(d) AS at, (CASE WHEN n <= 10 THEN ({small})::{key_type} ELSE ({large})::{key_type} END)::{key_type} AS k,
                n AS x, CASE n % 2 WHEN 0 THEN 'web' ELSE 'app' END AS channel
         FROM generate_series(0, 59) d, generate_series(1, 50) n"
    ));
}

const ADD: &str = "SELECT zscore_add_check('t', 't', 'at', group_by => '{k}')";
const SURGE: &str =
    "INSERT INTO t SELECT t.* FROM t, generate_series(1, 4) WHERE at = day(59) AND x <= 10 AND channel = 'web'";
const CAUSE: &str = "SELECT column_name, value, expected, actual
                     FROM zscore_explain((SELECT max(id) FROM zscore_incidents)) LIMIT 1";

#[test]
fn series_and_reports_give_unequal_values_unequal_keys() {
    let mut db = with_types();
    for (key_type, small, large) in PAIRS {
        fill(&mut db, key_type, small, large);
        let expected = db.text("SELECT count(*) FROM t GROUP BY k ORDER BY 1");
        assert_eq!(expected, "600\n2400");
        for (rows, from) in [
            ("sum(value)", "zscore_series('t', 'at', group_by => '{k}', until => day(60))"),
            ("count(*)", "zscore_series('t', 'at', 'value', 'x', group_by => '{k}')"),
            ("sum(n)", "zscore_profile('t', '{x}', group_by => '{k}')"),
        ] {
            let sql = format!("SELECT {rows} FROM {from} GROUP BY group_key ORDER BY 1");
            assert_eq!(db.text(&sql), expected, "{key_type} {small}: {from}");
        }
    }
}

#[test]
fn a_check_finds_and_explains_a_fault_in_one_of_two_such_groups() {
    let mut db = with_types();
    for (key_type, small, large) in PAIRS {
        fill(&mut db, key_type, small, large);
        db.run(&format!("{SURGE}; {ADD}"));
        assert_eq!(db.text(&format!("{}; {}", night(59), night(60))), "ok|2|0\nalert|2|1", "{key_type} {small}");
        assert_eq!(db.text("SELECT value FROM zscore_incidents"), "30", "{key_type} {small}");
        assert_eq!(db.text(CAUSE), "channel|web|5|25", "{key_type} {small}");
        db.run("SELECT zscore_drop_check('t'); SELECT zscore_watch('t', 'at', group_by => '{k}')");
        db.run(&night(60));
        let counts = "SELECT value FROM zscore_points WHERE metric = 'count' AND ts = day(59) ORDER BY 1";
        assert_eq!(db.text(counts), "30\n40", "{key_type} {small}");
        assert_eq!(db.text("SELECT count(DISTINCT group_key) FROM zscore_points"), "2", "{key_type} {small}");
        db.run("SELECT zscore_drop_check('t')");
    }
}

#[test]
fn only_an_ambiguous_value_has_its_text_in_the_key() {
    let mut db = with_types();
    for (columns, key) in [
        ("NULL::jsonb AS k", r#"{"k": null}"#),
        (r#"jsonb '{"a": null}' AS k"#, r#"{"k": {"a": null}}"#),
        ("ARRAY['a', NULL] AS k", r#"{"k": ["a", null]}"#),
        ("hstore 'a=>1' AS k", r#"{"k": {"a": "1"}}"#),
        ("priced '(a,1.0)' AS k", r#"{"k": {"n": 1.0, "s": "a"}}"#),
        ("jsonb 'null' AS k", r#"{"k": null, "k::text": "null"}"#),
        ("'[0:0]={7}'::int[] AS k", r#"{"k": [7], "k::text": "[0:0]={7}"}"#),
        (r#"jsonb 'null' AS k, 1 AS "k::text""#, r#"{"k": null, "k::text": 1, "k::text_": "null"}"#),
    ] {
        let group_by = if columns.contains("k::text") { "{k,k::text}" } else { "{k}" };
        let sql = format!(
            "CREATE TABLE one AS SELECT 1 AS x, {columns};
             SELECT group_key FROM zscore_profile('one', '{{x}}', group_by => '{group_by}')"
        );
        assert_eq!(db.try_and_undo(&sql).unwrap(), key);
    }
}

#[test]
fn spellings_of_a_value_with_parts_are_one_group() {
    let mut db = with_types();
    for (key_type, one, other) in [
        ("citext[]", "'[0:0]={de}'", "'[0:0]={DE}'"),
        ("with_json", "'(1.0)'", "'(1.00)'"),
        ("with_hstore", "'(a=>1,1.0)'", "'(a=>1,1.00)'"),
    ] {
        fill(&mut db, key_type, one, one);
        db.run(&format!("{ADD}; {}; UPDATE t SET k = {other}", night(50)));
        assert_eq!(db.text(&night(60)), "ok|10|0", "{key_type}");
        db.run("SELECT zscore_drop_check('t')");
    }
}

#[test]
fn a_stored_key_that_its_type_no_longer_takes_is_a_group_that_is_gone() {
    let rename = "ALTER TYPE stage RENAME VALUE 'a' TO 'c'";
    for (key_type, small, large, change) in [
        ("stage", "'a'", "'b'", rename),
        ("priced", "'(a,1)'", "'(b,1)'", rename),
        ("text", "'a'", "'1'", "ALTER TABLE t ALTER k TYPE numeric USING replace(k, 'a', '2')::numeric"),
    ] {
        let mut db = with_types();
        fill(&mut db, key_type, small, large);
        db.run(&format!("{ADD}; {}; {change}", night(50)));
        db.run(
            "INSERT INTO t SELECT t.* FROM t, generate_series(1, 3) WHERE at = day(59) AND x > 10 AND channel = 'web'",
        );
        assert!(!db.text(&night(59)).starts_with("error"), "{key_type}");
        db.run(ADD);
        // The other group has kept its history. The one that is gone is judged for the last time.
        assert_eq!(db.text(&night(60)), "alert|3|1", "{key_type}");
        assert_eq!(db.text("SELECT value FROM zscore_incidents WHERE state = 'open'"), "100", "{key_type}");
        assert_eq!(db.text(CAUSE), "channel|web|20|80", "{key_type}");
    }
}

#[test]
fn an_incident_whose_key_cannot_be_read_has_no_rows_to_explain_it() {
    let mut db = with_types();
    fill(&mut db, "priced", "'(a,1)'", "'(b,1)'");
    db.run(&format!("{SURGE}; {ADD}; {}", night(60)));
    assert_eq!(db.text(CAUSE), "channel|web|5|25");
    db.run("ALTER TYPE stage RENAME VALUE 'a' TO 'c'");
    assert_eq!(db.text(CAUSE), "");
}

#[test]
fn spellings_still_match_among_keys_that_cannot_be_read() {
    let mut db = with_types();
    db.run(&format!(
        "CREATE TABLE t AS SELECT day(d) AS at, CASE WHEN g % 50 = 0 THEN g || 'x' ELSE g::text END AS k
         FROM generate_series(0, 29) d, generate_series(1, 300) g;
         {ADD}; {}; DELETE FROM t WHERE k LIKE '%x'; ALTER TABLE t ALTER k TYPE numeric(9, 2) USING k::numeric; {}",
        night(29),
        night(30),
    ));
    let last_day = "SELECT count(*), count(*) FILTER (WHERE group_key->>'k' LIKE '%.00') FROM zscore_points
                    WHERE ts = day(29) AND n > 0";
    assert_eq!(db.text(last_day), "294|0");
}

#[test]
fn a_type_that_a_run_could_not_name_is_refused_at_once() {
    let mut db = with_types();
    let role = db.create_role("keeper");
    db.run("CREATE SCHEMA closed; CREATE TYPE closed.price AS (n numeric)");
    fill(&mut db, "closed.price", "'(1)'", "'(2)'");
    db.run(&format!("GRANT SELECT ON t TO {role}; CREATE SCHEMA {role} AUTHORIZATION {role}"));
    let mut keeper = db.connect_as(&role);
    keeper.run("SELECT zscore_init()");
    keeper.assert_error(ADD, "42501", &["closed"]);
    keeper.assert_error("SELECT zscore_watch('t', 'at', group_by => '{k}')", "42501", &["closed"]);
}

#[test]
fn keys_are_limited_in_bytes() {
    let mut db = with_types();
    let keys = |count: u32, bytes: u32| {
        format!(
            "CREATE OR REPLACE VIEW t AS SELECT now() - interval '1 day' AS at, n || repeat('x', {bytes}) AS k, 1 AS x
             FROM generate_series(1, {count}) n"
        )
    };
    db.run(&format!("{}; {ADD}", keys(3, 1_000_000)));
    assert_eq!(db.text("SELECT status FROM zscore_run_checks()"), "ok");

    db.run(&keys(1, 1 << 20));
    for sql in [
        ADD,
        "SELECT zscore_series('t', 'at', group_by => '{k}')",
        "SELECT zscore_profile('t', '{x}', group_by => '{k}')",
    ] {
        db.assert_error(sql, "54000", &["a group's key", "1 MB"]);
    }

    db.run(&keys(400, 100_000));
    db.assert_error(ADD, "54000", &["group keys come to over 32 MB"]);
    assert!(db.text("SELECT message FROM zscore_run_checks()").contains("group keys come to over 32 MB"));
}

#[test]
fn the_keys_of_findings_are_limited_in_bytes() {
    let mut db = with_types();
    db.run(&format!(
        "CREATE TABLE t AS SELECT day(0) AS at, 'a' AS k; {ADD}; {};
         INSERT INTO zscore_incidents (check_name, revision, group_key, state, is_ongoing, started_at, last_at)
         VALUES ('t', 1, '{{}}', 'open', true, day(0), day(0));
         INSERT INTO zscore_findings (incident_id, group_key, metric, started_at, last_at, is_ongoing, is_retracted, is_lead)
         SELECT 1, jsonb_build_object('k', n || repeat('x', 900000)), 'count', day(0), day(0), true, false, false
         FROM generate_series(1, 40) n",
        night(1)
    ));
    let message = db.text("SELECT message FROM zscore_run_checks(as_of => day(2))");
    assert!(message.contains("findings come to over 32 MB"), "{message}");
}

#[test]
fn an_alert_without_a_band_or_beyond_a_limit_gives_the_reason() {
    let mut db = with_types();
    fill(&mut db, "int", "1", "2");
    db.run("CREATE VIEW odd AS SELECT at, CASE WHEN at = day(59) THEN 'NaN' ELSE x::float8 END AS x FROM t");
    for (arguments, day, start, end) in [
        ("'t', 'at', max_value => 3", 2, "count was 50 at", ": above max_value, the highest value allowed"),
        ("'t', 'at', max_value => 3", 60, "count was 50 at", ": above max_value, the highest value allowed"),
        ("'t', 'at', min_value => 70", 60, "count was 50 at", ": below min_value, the lowest value allowed"),
        ("'odd', 'at', 'max', 'x'", 60, "max of x was NaN at", ": not a finite number"),
    ] {
        let sql = format!(
            "SELECT FROM zscore_add_check('c', {arguments}); SELECT message FROM zscore_run_checks(as_of => day({day}))"
        );
        let message = db.try_and_undo(&sql).unwrap();
        assert!(message.contains(start) && message.contains(&format!("{end} (incident")), "{message}");
    }
}
