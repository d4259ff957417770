//! Reproduces published results on public data sets. Its argument is the folder that holds them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use zscore_tests::Db;
use zscore_tests::oracle::assert_scores;

type Check = fn(&mut Db, &Path);

fn main() {
    let folder = PathBuf::from(std::env::args().nth(1).expect("the data folder as an argument"));
    let checks: &[(&str, Check)] = &[
        ("World Cup top scorers", world_cup),
        ("Connecticut SAT", sat),
        ("diabetes", diabetes),
        ("NIST StRD", nist),
        ("diamonds", diamonds),
    ];
    for (name, check) in checks {
        check(&mut Db::create(), &folder);
        println!("ok: {name}");
    }
    println!("{} passed, 0 failed", checks.len());
}

fn load(db: &mut Db, table: &str, columns: &str, file: PathBuf) {
    db.run(&format!("DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})"));
    db.copy_csv(table, &fs::read(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display())));
}

fn flagged(db: &mut Db, label: &str, score: &str, test: &str) -> String {
    db.text(&format!(
        "SELECT {label}, round(z::numeric, 6) FROM (SELECT *, {score} OVER () AS z FROM t) s WHERE {test} ORDER BY 1"
    ))
}

fn world_cup(db: &mut Db, folder: &Path) {
    load(db, "t", "year int, players text, goals int", folder.join("world_cup_top_scorers.csv"));
    assert_eq!(
        db.text("SELECT round((zscore_agg(goals)).center::numeric, 2), zscore_median(goals), zscore_mad(goals) FROM t"),
        "7.05|6|1"
    );
    assert_eq!(flagged(db, "year", "zscore(goals, population => true)", "is_outlier(z, 2, 'high')"), "1958|2.770264");
    assert_eq!(
        flagged(db, "year", "modified_zscore(goals)", "is_outlier(z, 2, 'high')"),
        "1954|3.372454\n1958|4.721435\n1966|2.023472\n1970|2.697963"
    );
    assert_eq!(db.text("SELECT row_data->'year' FROM zscore_outliers('t') LIMIT 1"), "1958");
}

/// The default report finds the stones whose sizes are known to be wrong, and few others.
fn diamonds(db: &mut Db, folder: &Path) {
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY, carat numeric, cut text, color text, clarity text, depth numeric,
                         table_pct numeric, price int, x numeric, y numeric, z numeric)",
    );
    let unpacked = Command::new("gzip").arg("-dc").arg(folder.join("diamonds.csv.gz")).output().expect("gzip");
    assert!(unpacked.status.success(), "{}", String::from_utf8_lossy(&unpacked.stderr));
    db.copy_csv("t", &unpacked.stdout);
    db.run(
        "CREATE TABLE listed AS SELECT (row_key->'id')::int AS id FROM zscore_outliers('t');
         CREATE TABLE wrong AS SELECT id FROM t WHERE id IN (24068, 48411, 49190) OR 0 IN (x, y, z)",
    );
    assert_eq!(db.text("SELECT count(*) FROM wrong"), "23");
    assert_eq!(db.text("TABLE wrong EXCEPT TABLE listed"), "", "wrong stones that are not listed");
    let listed = db.float("SELECT count(*) FROM listed");
    assert!(listed <= 60.0, "{listed} stones are listed");
}

fn sat(db: &mut Db, folder: &Path) {
    load(db, "t", "district text, rate numeric", folder.join("sat_ct_2012.csv"));
    let mut low = |score| flagged(db, "district", score, "is_outlier(z, 2, 'low')");
    let (plain, modified) = (low("zscore(rate, population => true)"), low("modified_zscore(rate)"));
    let assert_names = |rows: &str, names: &[&str]| {
        assert!(rows.lines().count() == names.len() && names.iter().all(|name| rows.contains(name)), "{rows}");
    };
    let names = ["New Britain", "Windham", "Eastern Connecticut Regional", "Stamford Academy", "New London"];
    assert_names(&plain, &names[..4]);
    assert_names(&modified, &names);
    assert!(plain.contains("Stamford Academy|-3.395374"), "{plain}");
}

fn diabetes(db: &mut Db, folder: &Path) {
    let measures = ["age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6", "target"].join(" float8, ");
    load(db, "t", &format!("id int PRIMARY KEY, {measures} float8"), folder.join("diabetes.csv"));
    load(db, "expected", "id int, age float8, bmi float8, bp float8", folder.join("diabetes_expected_flagged.csv"));
    let expected = db.floats("SELECT * FROM expected ORDER BY id");
    let actual = db.floats(
        "SELECT * FROM (SELECT id, zscore(age) OVER () a, zscore(bmi) OVER () b, zscore(bp) OVER () c FROM t) s
         WHERE is_outlier(a, 2) OR is_outlier(b, 2) OR is_outlier(c, 2) ORDER BY id",
    );
    assert_eq!(actual.len(), 47 * 4);
    assert_scores(&actual, &expected, "the window functions");

    let options = "'{age,bmi,bp}', method => 'zscore', threshold => 2";
    let listed = format!(
        "SELECT (row_key->'id')::int, scores->'age', scores->'bmi', scores->'bp' FROM zscore_outliers('t', {options}) ORDER BY 1"
    );
    assert_scores(&db.floats(&listed), &expected, "zscore_outliers");
    for (hide, summary) in [(false, "442 rows, 47 outliers:"), (true, "442 rows, 47 outliers hidden")] {
        let plot = db.text(&format!("SELECT zscore_plot('t', 'bmi', 'target', {options}, hide_outliers => {hide})"));
        assert!(plot.contains(summary) && (plot.matches('X').count() == 1) == hide, "{plot}");
    }
    let at_two = db.text("SELECT count(*) FROM expected WHERE abs(bmi) > 2");
    assert_eq!(db.text("SELECT zscore_outliers FROM zscore_sweep('t', 'bmi') WHERE threshold = 2"), at_two);
}

fn nist(db: &mut Db, folder: &Path) {
    let columns = "dataset text, n int, mean numeric, stddev numeric, autocorrelation numeric";
    load(db, "certified", columns, folder.join("nist_strd/certified.csv"));
    let datasets = db.rows("SELECT dataset, mean, stddev FROM certified");
    assert_eq!(datasets.len(), 9);
    for [name, mean, stddev] in datasets.iter().map(|row| <&[String; 3]>::try_from(&row[..]).expect("three columns")) {
        load(db, "t", "id int, x numeric", folder.join(format!("nist_strd/{name}.csv")));
        let worst = db.float(&format!(
            "SELECT max(abs(z - ((x - {mean})::numeric(60, 30) / {stddev})::float8)) FROM (SELECT x, zscore(x) OVER () z FROM t) s"
        ));
        assert_abs_diff_eq!(worst, 0.0, epsilon = 1e-13);
        let fitted = db.floats("SELECT center, spread FROM (SELECT (zscore_agg(x)).* FROM t) s");
        for (fitted, certified) in fitted.into_iter().zip([mean, stddev]) {
            assert_relative_eq!(fitted.unwrap(), certified.parse().unwrap(), max_relative = 1e-14);
        }
    }
}
