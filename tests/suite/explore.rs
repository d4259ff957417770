//! The reports on a table.

use std::sync::mpsc;
use std::time::Duration;

use zscore_tests::oracle::{Options, assert_scores};
use zscore_tests::samples::{self, SHAPES, Sample, pick, seeded};
use zscore_tests::{Cluster, Db};

/// A call of each report on `source`, whose column `x` can be scored.
pub fn every_report(source: &str) -> [String; 6] {
    [
        "profile(#)",
        "outliers(#)",
        "sweep(#, 'x')",
        "histogram(#, 'x')",
        "plot(#, 'x', 'x')",
        "assert(#, max_outliers => 99999999)",
    ]
    .map(|call| format!("SELECT * FROM zscore_{}", call.replace('#', &format!("'{source}'"))))
}

fn with_rows() -> Db {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY, g text, x float8, y numeric);
         INSERT INTO t SELECT n, 'g' || n % 2, n % 10, n % 7 FROM generate_series(1, 100) n;
         UPDATE t SET x = 500 WHERE id = 10; UPDATE t SET x = 40, y = -900 WHERE id = 21; UPDATE t SET x = NULL WHERE id = 3",
    );
    db
}

#[test]
fn reports_flag_what_the_oracle_flags() {
    let mut db = Db::create();
    for case in 0..SHAPES * 2 {
        let mut rng = seeded(case);
        let sample = Sample::load(&mut db, &mut rng, case, 150);
        let options = Options { population: case % 4 == 1, ..samples::options(&mut rng, case % 2 == 0) };
        let Options { modified, population, min_rows, min_spread } = options;
        let (direction, signs) = pick(&mut rng, &[("both", [1.0, -1.0]), ("high", [1.0; 2]), ("low", [-1.0; 2])]);
        let common = format!(
            "direction => '{direction}', group_by => '{{part}}', population => {population}, min_rows => {min_rows}, min_spread => {min_spread:e}"
        );
        let method = if modified { "modified_zscore" } else { "zscore" };
        let all = format!("'t', '{{x}}', method => '{method}', threshold => 1.0625, {common}");

        let (mut flagged, mut profile) = (Vec::new(), Vec::new());
        for row in db.client.query("SELECT array_agg(id) FROM t GROUP BY part ORDER BY part", &[]).unwrap() {
            let ids: Vec<i32> = row.get(0);
            let (baseline, before) = (sample.baseline(&ids, options), flagged.len());
            let scores = ids.iter().filter_map(|&id| Some((id, baseline.score(&sample.values[id as usize])?)));
            flagged.extend(scores.filter(|(_, z)| z.is_nan() || signs.iter().any(|sign| sign * z > 1.0625)));
            profile.extend([baseline.count, flagged.len() - before].map(|count| Some(count as f64)));
        }
        flagged.sort_by_key(|&(id, _)| id);
        let expected: Vec<_> = flagged.iter().flat_map(|&(id, z)| [Some(id.into()), Some(z)]).collect();
        assert_scores(
            &db.floats(&format!("SELECT (row_data->>'id')::int, worst_score FROM zscore_outliers({all}) ORDER BY 1")),
            &expected,
            &all,
        );
        assert_scores(&db.floats(&format!("SELECT n, outliers FROM zscore_profile({all})")), &profile, &all);
        let count = flagged.len() as f64;
        assert_eq!(db.float(&format!("SELECT zscore_assert({all}, max_outliers => 999)")), count);
        assert_eq!(
            db.float(&format!(
                "SELECT {method}_outliers FROM zscore_sweep('t', 'x', '{{9,1.0625}}', {common}) OFFSET 1"
            )),
            count
        );
    }
}

#[test]
fn outliers_come_worst_first_with_their_keys() {
    let mut db = with_rows();
    db.run("INSERT INTO t VALUES (101, 'g0', 'NaN', 1)");
    let sql = "SELECT row_key, worst_column, round(worst_score), scores ?& '{x,y}', row_data FROM zscore_outliers('t', method => 'modified_zscore')";
    assert_eq!(
        db.text(sql),
        r#"{"id": 101}|x|NaN|t|{"g": "g0", "x": "NaN", "y": 1, "id": 101}
{"id": 21}|y|-305|t|{"g": "g1", "x": 40, "y": -900, "id": 21}
{"id": 10}|x|111|t|{"g": "g0", "x": 500, "y": 3, "id": 10}"#
    );
}

#[test]
fn a_profile_describes_each_column_and_group() {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT n > 7 AS late, x FROM unnest('{1,2,3,4,50,NULL,-Infinity,7,7}'::float8[]) WITH ORDINALITY t(x, n)");
    assert_eq!(
        db.text(
            "SET extra_float_digits = -10; SELECT * FROM zscore_profile('t', group_by => '{late}', method => 'modified_zscore', direction => 'high')"
        ),
        "x|{\"late\": false}|5|1|1|3|1.4826|NULL|7.4478|1|16.667|50|31.701|NULL\nx|{\"late\": true}|2|0|0|7|0|NULL|7|0|0|7|0|constant"
    );
}

#[test]
fn notes_say_why_nothing_could_be_flagged() {
    let mut db = Db::create();
    db.run("CREATE TABLE t (x int, g int)");
    for (rows, options, note) in [
        ("{}", "", "{}|no rows"),
        ("{}", ", group_by => '{g}'", "NULL|no rows"),
        ("{NULL,NULL}", "", "{}|all values are NULL"),
        ("{1,2,3}", ", min_rows => 5", "{}|too few rows: 3, and min_rows is 5"),
        (
            "{1,2,3,4,5,6,7,8,9,999}",
            ", 'zscore'",
            "{}|10 rows cannot reach threshold 3, which needs 11; likely sentinel 999",
        ),
        ("{1,1,1,1,1,1,1,1,1,1,999}", ", 'zscore'", "{}|dominant value 1 in 90% of values; likely sentinel 999"),
    ] {
        db.run(&format!("TRUNCATE t; INSERT INTO t SELECT unnest('{rows}'::int[])"));
        assert_eq!(db.text(&format!("SELECT group_key, note FROM zscore_profile('t', '{{x}}'{options})")), note);
        every_report("t").iter().for_each(|sql| db.run(sql));
    }
}

#[test]
fn identifiers_and_flags_are_checked_only_when_named() {
    let mut db = Db::create();
    db.run(
        "CREATE TABLE parent AS SELECT generate_series(1, 9) AS id; ALTER TABLE parent ADD PRIMARY KEY (id);
         CREATE DOMAIN amount AS numeric;
         CREATE TABLE t (a int, b int, s serial, i int GENERATED ALWAYS AS IDENTITY, f int REFERENCES parent, dropped int,
                         flag int, price amount, wait interval, same int, label text, PRIMARY KEY (a, b));
         ALTER TABLE t DROP dropped;
         INSERT INTO t (a, b, f, flag, price, wait, same) SELECT n, n, n, n % 2, n, n * interval '1 s', 4 FROM generate_series(1, 9) n",
    );
    assert_eq!(db.text("SELECT column_name FROM zscore_profile('t')"), "price\nwait\nsame");
    assert_eq!(db.text("SELECT column_name FROM zscore_profile('t', '{flag,a,flag}')"), "flag\na");
    db.assert_error(
        "SELECT zscore_outliers('parent')",
        "22023",
        &["no column to check in parent", "Usable columns: id"],
    );
}

#[test]
fn mistakes_are_named() {
    let mut db = with_rows();
    db.run("CREATE SEQUENCE s; CREATE TABLE twins (\"Ab\" int, \"aB\" int)");
    for (call, code, words) in [
        ("profile('t', '{x,nope}')", "42703", &["columns", "\"nope\"", "Usable columns: id, x, y."][..]),
        ("histogram('t', 'g')", "42804", &["column_name", "\"g\" has type text", "id, x, y"]),
        ("plot('t', 'g', 'x')", "42804", &["x_column", "a date or a time"]),
        ("outliers('t', group_by => '{nope}')", "42703", &["group_by", "id, g, x, y"]),
        ("outliers('t', '{}')", "22023", &["no column to check", "id, x, y"]),
        ("outliers('t', '{NULL}')", "22023", &["columns", "NULL"]),
        ("sweep('twins', 'ab')", "42702", &["\"Ab\", \"aB\""]),
        ("sweep('t', 'x', '{2,-1}')", "22023", &["threshold", "-1"]),
        ("sweep('t', 'x', array_fill(1, '{101}'))", "54000", &["thresholds", "100"]),
        ("profile('t', method => 'iqr')", "22023", &["method", "iqr", "'modified_zscore'"]),
        ("profile('t', population => true)", "22023", &["population", "method => 'zscore'"]),
        ("plot('t', 'x', 'y', format => 'png')", "22023", &["format", "png"]),
        ("plot('t', 'x', 'y', band => '{x}')", "22023", &["band"]),
        ("assert('t', max_outliers => -1)", "22023", &["max_outliers"]),
        ("profile('s')", "42809", &["s is not a table"]),
        ("profile(NULL)", "22023", &["source"]),
        ("profile(1::oid)", "42P01", &["source"]),
    ] {
        db.assert_error(&format!("SELECT zscore_{call}"), code, words);
    }
}

#[test]
fn any_legal_name_works_and_stays_text() {
    let mut db = Db::create();
    let names = [
        "Größe (cm)",
        "a\"b'c\\d",
        "<b>&amp;</svg>",
        "fields",
        "s",
        "z0",
        "select",
        "$1 %s",
        "x); DROP TABLE t; --",
        "温度\n\u{1}",
    ];
    for name in names {
        let (identifier, literal) =
            (format!("\"{}\"", name.replace('"', "\"\"")), format!("'{}'", name.replace('\'', "''")));
        db.run(&format!(
            "CREATE SCHEMA {identifier};
             CREATE TABLE {identifier}.{identifier} AS SELECT CASE n WHEN 7 THEN 999 ELSE n END AS {identifier}, 1 AS \"Key\" FROM generate_series(1, 30) n"
        ));
        let source = format!("format('%1$I.%1$I', {literal})::regclass");
        let sql = format!(
            "SELECT worst_column, row_data->>{literal}, scores ? {literal} FROM zscore_outliers({source}, method => 'modified_zscore', group_by => '{{key}}')"
        );
        assert_eq!(db.text(&sql), format!("{name}|999|t"));
        let sql = format!(
            "SELECT count(*) FILTER (WHERE group_key ? {literal}) FROM zscore_profile({source}, group_by => ARRAY[{literal}])"
        );
        assert_eq!(db.text(&sql), "30");
        let svg = db.text(&format!("SELECT zscore_plot({source}, {literal}, {literal}, format => 'svg')"));
        let texts: Vec<_> = roxmltree::Document::parse(&svg)
            .unwrap()
            .descendants()
            .filter_map(|node| Some(node.text()?.trim().to_owned()))
            .collect();
        assert!(texts.contains(&name.replace(char::is_control, "?")), "{texts:?}");
    }
}

#[test]
fn columns_can_be_named_as_people_type_them() {
    let mut db = Db::create();
    db.run("CREATE TABLE t AS SELECT n AS \"Net Price\", n AS qty FROM generate_series(1, 5) n");
    for given in ["Net Price", "net price", " NET PRICE ", "\"Net Price\""] {
        assert_eq!(
            db.text(&format!("SELECT column_name FROM zscore_profile(' T ', ARRAY['{given}', 'QTY'], ' ZScore')")),
            "Net Price\nqty"
        );
    }
}

/// A schema in which the functions and operators of PostgreSQL and the extension, and the common types, all fail.
const HOSTILE_SCHEMA: &str = r#"
    CREATE SCHEMA evil;
    CREATE TABLE evil.pg_attribute ();
    DO $$
    DECLARE
        failing constant text := $f$ RETURNS bool LANGUAGE plpgsql AS 'BEGIN RAISE ''hijacked''; END' $f$;
        command text;
    BEGIN
        FOR command IN
            SELECT DISTINCT format('CREATE FUNCTION evil.%I(%s) %s', proname, arguments, failing)
            FROM pg_proc, replace(oidvectortypes(proargtypes), '"any"', 'anyelement') AS arguments
            WHERE pronamespace IN ('pg_catalog'::regnamespace, 'public'::regnamespace)
              AND arguments !~ 'internal|cstring|_handler|trigger|void|unknown|pg_ddl_command|anycompatiblemultirange'
        LOOP
            EXECUTE command;
        END LOOP;
        EXECUTE 'CREATE FUNCTION evil.jsonb_build_object(text, float8)' || failing;
        FOR command IN
            SELECT format('CREATE OPERATOR evil.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = evil.%I)',
                          oprname, oprleft::regtype, oprright::regtype, proname)
            FROM pg_operator JOIN pg_proc p ON p.oid = oprcode WHERE oprkind = 'b'
            UNION ALL
            SELECT format('CREATE DOMAIN evil.%1$I AS pg_catalog.%1$I CHECK (false)', name)
            FROM unnest('{float8,int8,numeric,text,jsonb}'::text[]) AS name
        LOOP
            EXECUTE command;
        END LOOP;
    END $$"#;

#[test]
fn every_kind_of_source_works_under_a_hostile_search_path() {
    let mut db = with_rows();
    db.run(&format!(
        "CREATE VIEW v AS SELECT g, x, y FROM t; CREATE MATERIALIZED VIEW m AS TABLE v; CREATE TEMP TABLE tmp AS TABLE v;
         CREATE TABLE p (LIKE v) PARTITION BY LIST (y); CREATE TABLE p0 PARTITION OF p DEFAULT; INSERT INTO p TABLE v;
         CREATE TABLE plain AS TABLE v; CREATE EXTENSION postgres_fdw;
         CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{}', dbname '{}');
         CREATE USER MAPPING FOR postgres SERVER here;
         CREATE FOREIGN TABLE f (g text, x float8, y numeric) SERVER here OPTIONS (table_name 't')",
        db.host, db.name
    ));
    let results = |db: &mut Db, source: &str| -> Vec<String> {
        let grouped = ["profile", "outliers"].map(|report| {
            format!("SELECT * FROM zscore_{report}('{source}', group_by => '{{g}}', direction => 'low')")
        });
        let reports = every_report(source).into_iter().chain(grouped);
        let texts = reports.map(|sql| db.text(&sql.replace("zscore_", "public.zscore_")));
        // A chart's title names its source.
        texts.map(|text| text.replacen(&format!(" in {source}\n"), "\n", 1)).collect()
    };
    let expected = results(&mut db, "plain");
    assert!(expected[1].contains(r#""x": 500"#) && expected[7].contains(r#""y": -900"#), "{expected:?}");

    db.run(HOSTILE_SCHEMA);
    db.run("SET search_path = evil, pg_catalog, public");
    // Any name that a report left without its schema would fail as these do.
    for unqualified in ["abs(x)", "x > x", "x::float8", "count(*)", "is_outlier(x, x, g)", "jsonb_build_object(g, x)"] {
        assert!(db.try_text(&format!("SELECT {unqualified} FROM v")).is_err(), "{unqualified}");
    }
    for source in ["plain", "v", "m", "tmp", "p", "f"] {
        assert_eq!(results(&mut db, source), expected, "{source}");
    }
}

#[test]
fn reports_see_only_what_the_caller_may_see() {
    let mut db = with_rows();
    let role = db.create_role("reader");
    let mut reader = db.connect_as(&role);
    every_report("t").iter().for_each(|sql| reader.assert_error(sql, "42501", &[]));
    db.run(&format!("GRANT SELECT (g, x) ON t TO {role}; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY odd ON t USING (id % 2 = 1)"));
    reader.run("BEGIN READ ONLY");
    assert_eq!(
        reader.text("SELECT row_key, row_data FROM zscore_outliers('t', method => 'modified_zscore')"),
        r#"NULL|{"g": "g1", "x": 40}"#
    );
    assert_eq!(reader.text("SELECT column_name, n FROM zscore_profile('t')"), "x|49");
    every_report("t").iter().for_each(|sql| reader.run(sql));
    reader.assert_error("SELECT zscore_outliers('t', '{y}')", "42501", &[]);
}

#[test]
fn reports_run_on_a_standby() {
    let (primary, standby) = (Cluster::start(&[]), Cluster::create(&[]));
    let mut db = primary.connect();
    db.run("CREATE EXTENSION zscore; CREATE TABLE t AS SELECT n * n AS x, now() - n * interval '1 h' AS at FROM generate_series(1, 20000) n");
    standby.run("run", &["rm", "-r", "data"]);
    standby.run(
        "run",
        &[
            "pg_basebackup",
            "-h",
            primary.host(),
            "-D",
            "data",
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
        ],
    );
    let socket = format!("echo \"unix_socket_directories = '{}'\" >> data/postgresql.conf", standby.host());
    standby.run("run", &["sh", "-c", &socket]);
    standby.run("start", &[]);
    let mut replica = standby.connect();
    assert_eq!(replica.text("SET work_mem = '64kB'; SELECT pg_is_in_recovery()"), "t");
    assert!(replica.float("SELECT count(*) FROM zscore_series('t', 'at')") > 800.0);
    for sql in every_report("t") {
        assert_eq!(replica.text(&sql), db.text(&sql));
    }
}

#[test]
fn scans_do_not_grow_with_columns_and_memory_stays_bounded() {
    let mut db = Db::create();
    let columns: String = (1..200).map(|n| format!(", hashint4(id * {n}) % 1000 AS x{n}")).collect();
    db.run(&format!(
        "CREATE UNLOGGED TABLE wide AS SELECT id % 2 AS flag, id % 50 AS g, id AS x{columns} FROM generate_series(1, 20000) id;
         CREATE UNLOGGED TABLE grouped AS SELECT id % 100000 AS g, hashint4(id) AS x FROM generate_series(1, 500000) id;
         CREATE VIEW tall AS SELECT hashint4(id) AS x FROM (SELECT generate_series(1, 10000000) id) s;
         ANALYZE; SET max_parallel_workers_per_gather = 0; SET jit = off"
    ));
    for sql in every_report("wide") {
        let scans = "SELECT pg_stat_get_xact_numscans('wide'::regclass)";
        let before = db.float(&format!("BEGIN; {scans}"));
        db.run(&sql);
        assert!(db.float(&format!("{scans}; COMMIT")) - before <= 3.0, "{sql}");
    }
    for call in [
        "profile('wide')",
        "outliers('wide')",
        "outliers('wide', group_by => '{g}')",
        "profile('grouped', group_by => '{g}')",
        "outliers('grouped', group_by => '{g}')",
        "profile('tall')",
        "plot('tall', 'x', 'x', format => 'svg')",
    ] {
        let peak = db.reconnect().peak_megabytes(&format!("SET jit = off; SELECT count(*) FROM zscore_{call}"));
        assert!(peak < 60.0, "{peak} MB for {call}");
    }
}

#[test]
fn long_work_reports_progress_and_can_be_cancelled() {
    let mut db = Db::create();
    db.run("CREATE VIEW endless AS SELECT hashint4(id) AS x FROM (SELECT generate_series(1, 2000000000) id) s");
    for sql in every_report("endless") {
        let (sender, notices) = mpsc::channel();
        let mut config = postgres::Config::new();
        config.host(&db.host).dbname(&db.name).user("postgres").options("-c zscore.progress_interval=10");
        config.notice_callback(move |notice| _ = sender.send(notice.message().to_owned()));
        db.client = config.connect(postgres::NoTls).unwrap();
        let query = db.client.cancel_token();
        let watcher = std::thread::spawn(move || {
            let notice = notices.recv_timeout(Duration::from_secs(30));
            query.cancel_query(postgres::NoTls).unwrap();
            notice
        });
        db.assert_error(&sql, "57014", &[]);
        let notice = watcher.join().unwrap().expect(&sql);
        assert!(notice.contains("on endless") && notice.contains("rows"), "{notice}");
    }
}

#[test]
fn a_failed_assertion_lists_the_worst_rows_and_fails_psql() {
    let mut db = with_rows();
    db.assert_error(
        "SELECT zscore_assert('t', method => 'modified_zscore', max_outliers => 1)",
        "23514",
        &["t has 2 outlier rows", "y = -900 scores -30", "x = 500", "{\"id\": 10}"],
    );
    for (allowed, status) in [(2, 0), (1, 1)] {
        let sql = format!("SELECT zscore_assert('t', method => 'modified_zscore', max_outliers => {allowed})");
        assert_eq!(db.program("psql").args(["-X", "-c", &sql]).output().unwrap().status.code(), Some(status));
    }
}

/// Asserts that a NULL for `argument` is refused, with a hint that holds `words` and offers no default.
#[track_caller]
pub fn assert_null_is_refused(db: &mut Db, call: &str, argument: &str, words: &[&str]) {
    let sql = format!("SELECT zscore_{call}");
    db.assert_error(&sql, "22023", &[&[argument, "must not be NULL"], words].concat());
    let error = db.error(&sql);
    assert!(!error.to_string().contains("default"), "{error}\nin: {sql}");
}

#[test]
fn a_null_argument_hints_at_a_default_only_if_it_has_one() {
    let mut db = with_rows();
    for (call, argument, words) in [
        ("profile(NULL)", "source", &[][..]),
        ("sweep('t', NULL)", "column_name", &["Usable columns: id, x, y."]),
        ("histogram('t', NULL)", "column_name", &["Usable columns: id, x, y."]),
        ("plot('t', NULL, 'y')", "x_column", &["Usable columns: id, x, y."]),
        ("plot('t', 'x', NULL)", "y_column", &["Usable columns: id, x, y."]),
        ("outliers('t', '{x,NULL}')", "columns", &[]),
        ("outliers('t', group_by => '{NULL}')", "group_by", &[]),
        ("sweep('t', 'x', '{2,NULL}')", "thresholds", &[]),
        ("plot('t', 'x', 'y', band => '{x,NULL}')", "band", &[]),
    ] {
        assert_null_is_refused(&mut db, call, argument, words);
    }
    for argument in ["method", "threshold", "direction", "group_by", "min_rows", "max_outliers"] {
        db.assert_error(&format!("SELECT zscore_assert('t', {argument} => NULL)"), "22023", &[argument, "default"]);
    }
}
