//! Check tables that their owner has altered, or edited by hand.

use zscore_tests::Db;

/// The checks `edited` and `intact` have run once on `t`. `edited` has an open incident, number 1.
pub const TWO_CHECKS: &str = "
    CREATE TABLE t AS SELECT timestamptz '2025-01-01' + d * interval '1 day' AS at, 'a' AS g, n AS x
    FROM generate_series(0, 59) d, generate_series(1, 20) n;
    SELECT zscore_init();
    SELECT zscore_add_check(name, 't', 'at', group_by => '{g}') FROM unnest('{edited,intact}'::text[]) name;
    SELECT zscore_run_checks(as_of => '2025-02-20');
    INSERT INTO zscore_incidents (check_name, revision, group_key, state, is_ongoing, started_at, last_at)
    VALUES ('edited', 1, jsonb_build_object('g', 'a'), 'open', true, '2025-02-19', '2025-02-19');
    INSERT INTO zscore_findings (incident_id, group_key, metric, started_at, last_at, is_ongoing, is_retracted, is_lead)
    SELECT id, group_key, 'count', started_at, last_at, true, false, true FROM zscore_incidents";

/// A call of each check function. In this order, they all succeed after `TWO_CHECKS`.
pub const CHECK_CALLS: [&str; 8] = [
    "SELECT zscore_init()",
    "SELECT zscore_add_check('new', 't', 'at')",
    "SELECT zscore_dismiss(1)",
    "SELECT zscore_accept(1)",
    "SELECT * FROM zscore_run_checks(as_of => '2025-02-21')",
    "SELECT zscore_assert_checks()",
    "SELECT check_name, status FROM zscore_status()",
    "SELECT zscore_drop_check('edited')",
];

const RUN: &str = "SELECT check_name, status, message FROM zscore_run_checks(as_of => '2025-02-21')";

fn with_two_checks() -> Db {
    let mut db = Db::create();
    db.run(TWO_CHECKS);
    db
}

/// The table, name and type of every column of the check tables.
fn columns(db: &mut Db) -> Vec<[String; 3]> {
    let rows = db.rows(
        "SELECT attrelid::regclass, attname, atttypid::regtype FROM pg_attribute
         WHERE attrelid = ANY ('{zscore_checks,zscore_runs,zscore_incidents,zscore_findings,zscore_points}'::regclass[]) AND attnum > 0",
    );
    assert!(rows.len() > 40);
    rows.into_iter().map(|row| row.try_into().expect("three fields")).collect()
}

#[track_caller]
fn assert_every_function_refuses(db: &mut Db, change: &str, words: &[&str]) {
    db.run(&format!("BEGIN; {change}; SAVEPOINT changed"));
    for call in CHECK_CALLS {
        db.assert_error(&format!("{call} /* after {change} */"), "55000", words);
        db.run("ROLLBACK TO changed");
    }
    db.run("ROLLBACK");
}

#[test]
fn a_column_converted_to_another_type_is_named() {
    let mut db = with_two_checks();
    for (table, column, found, expected, using) in [
        ("zscore_checks", "threshold", "numeric", "double precision", "4"),
        ("zscore_checks", "bucket", "integer", "interval", "extract(epoch FROM bucket)"),
        ("zscore_checks", "group_by", "integer[]", "text[]", "'{1}'"),
        ("zscore_checks", "judged_until", "date", "timestamp with time zone", "judged_until"),
        ("zscore_incidents", "group_key", "json", "jsonb", "group_key"),
        ("zscore_runs", "id", "integer", "bigint", "id"),
    ] {
        let change = format!("ALTER TABLE {table} ALTER {column} TYPE {found} USING {using}");
        assert_every_function_refuses(&mut db, &change, &[table, column, found, expected]);
    }
}

#[test]
fn any_column_of_the_wrong_type_is_named() {
    let mut db = with_two_checks();
    for [table, column, expected] in columns(&mut db) {
        let change = format!("ALTER TABLE {table} DROP {column} CASCADE, ADD {column} smallint DEFAULT 1");
        assert_every_function_refuses(&mut db, &change, &[&table, &column, "smallint", &expected]);
    }
}

#[test]
fn every_column_is_documented_with_its_type() {
    let page = include_str!("../../docs/check-tables.md");
    for [table, column, type_name] in columns(&mut with_two_checks()) {
        let section = page.split("\n## ").find(|section| section.starts_with(&table)).expect("a section");
        let type_name = type_name.replace("timestamp with time zone", "timestamptz");
        assert!(section.contains(&format!("| `{column}` | {type_name} |")), "{table}.{column}");
    }
}

#[test]
fn any_missing_column_is_named() {
    let mut db = with_two_checks();
    for [table, column, _] in columns(&mut db) {
        for action in [format!("DROP {column} CASCADE"), format!("RENAME {column} TO other")] {
            assert_every_function_refuses(&mut db, &format!("ALTER TABLE {table} {action}"), &[&table, &column]);
        }
    }
}

#[test]
fn extra_and_reordered_columns_change_nothing() {
    let mut db = with_two_checks();
    let calls = CHECK_CALLS.join("; ");
    let expected = db.try_and_undo(&calls).unwrap();
    db.run(
        "ALTER TABLE zscore_checks ADD team text DEFAULT 'sales', DROP threshold, ADD threshold float8;
         ALTER TABLE zscore_runs ADD host inet, DROP message, ADD message text;
         ALTER TABLE zscore_incidents ADD ticket int, DROP value, ADD value float8",
    );
    assert_eq!(db.text(&calls), expected);
}

/// Each edit is a column of `table`, and a value for it in `rows`, which are those of the check `edited`.
fn assert_edits_fail_only_their_check(table: &str, rows: &str, edits: &[(&str, &str)]) {
    let mut db = with_two_checks();
    let mut missed = Vec::new();
    for (column, value) in edits {
        db.run(&format!(
            "BEGIN; ALTER TABLE {table} ALTER {column} DROP NOT NULL;
             UPDATE {table} SET {column} = {value} WHERE {rows}"
        ));
        let rows = db.rows(&format!("{RUN} /* {column} = {value} */"));
        assert_eq!(rows[1][..2], ["intact", "ok"], "{column} = {value}");
        if rows[0][1] == "error" && rows[0][2].contains(column) {
            db.assert_error("SELECT zscore_assert_checks()", "23514", &["check \"edited\" failed"]);
        } else {
            missed.push(format!("{column} = {value} gave {:?}", rows[0]));
        }
        db.run("ROLLBACK");
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

fn absurd_times(columns: [&str; 2]) -> Vec<(&str, &str)> {
    let times = ["'infinity'", "'-infinity'", "'4000-01-01 BC'", "'290000-01-01'"];
    columns.into_iter().flat_map(|column| times.map(|time| (column, time))).collect()
}

#[test]
fn a_null_in_a_check_is_named() {
    let columns =
        ["source", "time_column", "metric", "bucket", "group_by", "direction", "time_zone", "delay", "revision"];
    assert_edits_fail_only_their_check("zscore_checks", "name = 'edited'", &columns.map(|column| (column, "NULL")));
}

#[test]
fn a_senseless_option_in_a_check_is_named() {
    let edits = [
        ("time_column", "'nope'"),
        ("metric", "'mode'"),
        ("value_column", "'nope'"),
        ("bucket", "'0'"),
        ("bucket", "'-1 day'"),
        ("bucket", "'170000000 years'"),
        ("group_by", "'{g,NULL}'"),
        ("group_by", "'{nope}'"),
        ("direction", "'up'"),
        ("time_zone", "'Mars/Olympus'"),
        ("threshold", "-1"),
        ("threshold", "'NaN'"),
        ("history", "-1"),
        ("history", "9223372036854775807"),
        ("season", "'monsoon'"),
        ("min_rows", "-1"),
        ("min_spread", "-1"),
        ("merge_gap", "-1"),
        ("delay", "'-1 hour'"),
        ("delay", "'5000 years'"),
    ];
    assert_edits_fail_only_their_check("zscore_checks", "name = 'edited'", &edits);
}

#[test]
fn an_absurd_time_in_a_check_is_named() {
    assert_edits_fail_only_their_check(
        "zscore_checks",
        "name = 'edited'",
        &absurd_times(["watched_from", "judged_until"]),
    );
}

#[test]
fn a_null_or_an_absurd_time_in_an_incident_is_named() {
    let mut edits = absurd_times(["started_at", "last_at"]);
    edits.extend(["group_key", "is_ongoing", "started_at", "last_at"].map(|column| (column, "NULL")));
    assert_edits_fail_only_their_check("zscore_findings", "incident_id = 1", &edits);
    assert_edits_fail_only_their_check("zscore_incidents", "id = 1", &[("state", "NULL")]);
}
