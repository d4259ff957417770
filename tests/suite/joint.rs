//! `method => 'mahalanobis'`.

use std::time::{Duration, Instant};

use zscore_tests::Db;

const NORMAL: &str = "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())";

/// Three columns that move together, and against each other in the two groups.
fn with_rows(count: u32) -> Db {
    let mut db = Db::create();
    db.run(&format!(
        "SELECT setseed(0.5);
         CREATE TABLE t (id int PRIMARY KEY, g text, a float8, b float8, c float8);
         INSERT INTO t SELECT n, nullif(n % 2, 0), x, x + 0.1 * {NORMAL}, (n % 2 * 2 - 1) * x + 0.1 * {NORMAL}
         FROM (SELECT n, {NORMAL} AS x FROM generate_series(1, {count}) n) s"
    ));
    db
}

fn outliers(select: &str, arguments: &str) -> String {
    format!("SELECT {select} FROM zscore_outliers({arguments}, method => 'mahalanobis')")
}

#[test]
fn finds_a_row_that_is_wrong_only_in_combination() {
    let mut db = with_rows(2000);
    db.run("UPDATE t SET a = 1.5, b = 1.5, c = -1.5 WHERE id = 7; UPDATE t SET b = NULL WHERE id % 10 = 0");
    let found = "row_key ->> 'id', worst_column, worst_score = -(scores ->> 'c')::float8";
    assert_eq!(db.rows(&outliers(found, "'t', group_by => '{g}'")), [["7", "c", "t"]]);
    assert_eq!(db.text("SELECT count(*) FROM zscore_outliers('t', group_by => '{g}')"), "0");
    let options = "method => 'mahalanobis', group_by => '{g}'";
    db.assert_error(&format!("SELECT zscore_assert('t', {options})"), "23514", &["1 outlier row"]);
    let plot = db.text(&format!("SELECT zscore_plot('t', 'a', 'c', {options})"));
    assert!(plot.contains("joint score > 3 in a, c by g"), "{plot}");
}

#[test]
fn clean_tables_seldom_have_a_flag() {
    let mut db = with_rows(40_000);
    db.run(
        "CREATE VIEW normal AS SELECT id % 100 AS part, a, b, c FROM t;
         CREATE VIEW skewed AS SELECT part, exp(a) AS a, exp(b) AS b, exp(c) AS c FROM normal",
    );
    for view in ["normal", "skewed"] {
        let sql = outliers("count(DISTINCT row_data -> 'part')::float8", &format!("'{view}', group_by => '{{part}}'"));
        let flagged = db.float(&sql);
        assert!(flagged <= 10.0, "{flagged} of 100 {view} groups");
    }
}

#[test]
fn scores_every_row_alike_in_any_order_and_on_disk() {
    let mut db = with_rows(20_000);
    let digest = "count(DISTINCT worst_score), md5(string_agg(scores::text, '' ORDER BY worst_score))";
    let forward = db.rows(&outliers(digest, "'t', '{a,b,c}', threshold => 0"));
    assert_eq!(forward[0][0], "20000");
    db.run("CREATE VIEW backward AS SELECT * FROM t ORDER BY id DESC; SET work_mem = '64kB'");
    assert_eq!(db.rows(&outliers(digest, "'backward', '{a,b,c}', threshold => 0")), forward);
}

#[test]
fn odd_columns_and_few_rows_get_a_result() {
    let mut db = with_rows(300);
    db.run(
        "CREATE TABLE odd AS SELECT id, a, 2 * a AS twice, 5 AS constant, NULL::numeric AS empty,
                                    b * interval '1 s' AS span FROM t;
         CREATE VIEW few AS SELECT * FROM odd WHERE id <= 3",
    );
    let columns = "'{a,twice,constant,empty,span}'";
    assert_eq!(db.text(&outliers("count(*)", &format!("'odd', {columns}"))), "0");
    assert_eq!(db.text(&outliers("count(*)", &format!("'few', {columns}"))), "0");
    assert_eq!(db.text(&outliers("count(*)", &format!("'few', {columns}, threshold => 0"))), "3");
    assert_eq!(db.text(&outliers("count(*)", &format!("'few', {columns}, threshold => 0, min_rows => 4"))), "0");
    db.run(
        "UPDATE odd SET a = 'NaN' WHERE id = 1; UPDATE odd SET twice = -1e308 WHERE id = 2;
         UPDATE odd SET constant = 500 WHERE id = 3",
    );
    assert_eq!(
        db.rows(&outliers("row_data ->> 'id', worst_column", &format!("'odd', {columns}"))),
        [["1", "a"], ["2", "twice"], ["3", "constant"]]
    );
}

#[test]
fn refuses_what_it_cannot_do() {
    let mut db = with_rows(10);
    for report in ["profile('t'", "histogram('t', 'a'"] {
        db.assert_error(&format!("SELECT zscore_{report}, method => 'mahalanobis')"), "22023", &["whole rows"]);
    }
    for (option, value) in [("direction", "'low'"), ("population", "true"), ("min_spread", "1")] {
        db.assert_error(&outliers("*", &format!("'t', {option} => {value}")), "22023", &[option]);
    }
    db.run(
        "CREATE VIEW huge AS SELECT a, 1700000000000000000 + id AS near, 1700000000000000000 + id * 1e12 AS far FROM t",
    );
    db.assert_error(&outliers("*", "'huge', '{a,near}'"), "22003", &["column 2"]);
    db.run(&outliers("*", "'huge', '{a,far}'"));
    let columns: Vec<_> = (0..101).map(|n| format!("a AS x{n}")).collect();
    db.run(&format!("CREATE VIEW wide AS SELECT {} FROM t", columns.join(", ")));
    db.assert_error(&outliers("*", "'wide'"), "54000", &["at most 100 columns"]);
    db.assert_error("SELECT zscore_joint_parts('junk', '{1,2}', 2, 3)", "22023", &["fit"]);
    db.assert_error("SELECT zscore_joint_agg(x) FROM (VALUES ('{1}'::float8[]), ('{1,2}')) v(x)", "22023", &["same"]);
}

/// The rows of `t`, `count` times over and all distinct.
fn copies(count: u32) -> String {
    format!(
        "CREATE OR REPLACE VIEW copies AS
         SELECT g, a + n * 1e-6 AS a, b, c FROM t, (SELECT generate_series(1, {count}) AS n) numbers"
    )
}

const WHOLE_AND_BY_GROUP: [&str; 2] = ["'copies', '{a,b,c}'", "'copies', '{a,b,c}', group_by => '{g}'"];

#[test]
fn peak_memory_does_not_grow_with_the_rows() {
    let mut db = with_rows(10_000);
    for arguments in WHOLE_AND_BY_GROUP {
        let [few, many] = [10, 100].map(|count| {
            db.run(&copies(count));
            db.reconnect().peak_megabytes(&format!("SET work_mem = '1MB'; {}", outliers("count(*)", arguments)))
        });
        // One float for each of the added rows would be 7 MB.
        assert!(many - few < 4.0, "{arguments}: {few} MB, then {many} MB");
    }
}

#[test]
fn can_be_cancelled_while_it_reads_and_while_it_fits() {
    let mut db = with_rows(10_000);
    let columns: Vec<_> = (0..100).map(|n| format!("random() AS x{n}")).collect();
    db.run(&copies(1_000_000));
    // Reading these takes little of the time that fitting and scoring them does.
    db.run(&format!("CREATE TABLE wide AS SELECT id AS g, {} FROM t", columns.join(", ")));
    for arguments in WHOLE_AND_BY_GROUP.into_iter().chain(["'wide', group_by => '{g}'"]) {
        let start = Instant::now();
        db.assert_error(&format!("SET statement_timeout = '500ms'; {}", outliers("count(*)", arguments)), "57014", &[]);
        assert!(start.elapsed() < Duration::from_secs(6), "{arguments}: {:?}", start.elapsed());
    }
    assert_eq!(
        db.text(&format!("RESET statement_timeout; {}", outliers("count(*)", "'t', '{a,b,c}', threshold => 0"))),
        "10000"
    );
}
