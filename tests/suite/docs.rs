//! Runs the SQL in the README and in `docs/`, and the demo.
//!
//! Each page gets a fresh demo database. Its `sql` blocks run through psql in order, and a `text`
//! block that directly follows one must be what psql printed.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use zscore_tests::{Db, project_path};

/// What psql prints for a script, errors included, without trailing spaces.
fn psql(db: &Db, script: &str) -> (bool, String) {
    let mut command = db.program("psql");
    command.args(["-X", "-q", "-v", "ON_ERROR_STOP=1", "-P", "footer=off"]).env("PGCLIENTENCODING", "UTF8");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), printed.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().into())
}

pub fn demo_database() -> Db {
    let db = Db::create_bare("");
    assert_eq!(psql(&db, "\\i sql/demo/tables.sql"), (true, String::new()));
    db
}

/// Returns how many blocks ran.
fn check_page(name: &str) -> usize {
    let page = fs::read_to_string(project_path(name)).unwrap();
    let mut parts: Vec<_> = page.split("```").map(String::from).collect();
    let (db, mut count) = (demo_database(), 0);
    for index in (1..parts.len()).step_by(2) {
        let Some(sql) = parts[index].strip_prefix("sql\n") else { continue };
        let (succeeded, printed) = psql(&db, &sql.replace("CREATE EXTENSION zscore;", ""));
        if parts[index + 1].trim().is_empty() && parts.get(index + 2).is_some_and(|next| next.starts_with("text\n")) {
            parts[index + 2] = format!("text\n{printed}\n");
        } else {
            assert!(succeeded, "{name}:\n{sql}\n{printed}");
        }
        count += 1;
    }
    assert_file(name, &parts.join("```"));
    count
}

/// Asserts what a file of the project holds. With `ZSCORE_UPDATE=1` it first writes that there.
pub fn assert_file(name: &str, expected: &str) {
    if std::env::var_os("ZSCORE_UPDATE").is_some() {
        fs::write(project_path(name), expected).unwrap();
    }
    let actual = fs::read_to_string(project_path(name)).unwrap();
    let difference = actual.lines().zip(expected.lines()).enumerate().find(|(_, (a, b))| a != b);
    assert!(actual == expected, "{name} is out of date (line, (has, should have)): {difference:?}");
}

#[test]
fn readme_examples_run() {
    assert!(check_page("README.md") > 0);
}

#[test]
fn manual_examples_run() {
    let names =
        fs::read_dir(project_path("docs")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert!(
        names.filter(|name| name.ends_with(".md")).map(|name| check_page(&format!("docs/{name}"))).sum::<usize>() > 0
    );
}

#[test]
fn the_reference_names_every_function_and_setting() {
    let reference = fs::read_to_string(project_path("docs/reference.md")).unwrap();
    let names = Db::create().text(
        "SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
         UNION SELECT name FROM pg_settings WHERE name LIKE 'zscore.%'",
    );
    let missing: Vec<_> = names.lines().filter(|name| !reference.contains(&format!("`{name}`"))).collect();
    assert!(missing.is_empty() && names.contains("zscore.enable_scan"), "{missing:?} of {names}");
}

#[test]
fn the_manuals_picture_is_what_the_product_draws() {
    let svg = demo_database()
        .text("SELECT zscore_plot('patients', 'bmi', 'progression', '{bmi,progression}', method => 'modified_zscore', format => 'svg')");
    assert_file("docs/patients.svg", &svg);
}

#[test]
fn the_demo_flags_its_planted_rows() {
    let (succeeded, printed) = psql(&demo_database(), "\\i sql/demo/tour.sql");
    assert!(succeeded, "{printed}");
    for row in ["2009 |    34", "2018 |    26", "boiler  | 2026-03-02 06:00", "freezer | 2026-03-03 02:30"] {
        assert!(printed.contains(row), "no {row:?} in:\n{printed}");
    }
}
