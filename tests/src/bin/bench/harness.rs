//! Times two queries side by side.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use zscore_tests::Db;

use crate::tables;

/// A pair runs at least this often, and on until it has had `PAIR_TIME`. One that takes over `LONG_ROUND` runs once.
const MIN_ROUNDS: usize = 3;
const PAIR_TIME: Duration = Duration::from_secs(2);
const LONG_ROUND: Duration = Duration::from_secs(4);

/// What a case aims for.
#[derive(Clone, Copy)]
pub enum Target {
    /// At most this many times the other query's time.
    Within(f64),
    /// At least this many times as fast.
    Faster(f64),
    None,
}

pub struct Bench {
    pub db: Db,
    only: String,
    section: &'static str,
    has_heading: bool,
    tables: HashSet<&'static str>,
    duckdb_folder: tempfile::TempDir,
    missed: usize,
}

impl Bench {
    pub fn new(only: String) -> Self {
        let mut db = Db::create();
        db.run("SELECT setseed(0.5)");
        println!("PostgreSQL {}, default settings, median of alternating runs.", db.text("SHOW server_version"));
        let duckdb_folder = tempfile::tempdir().expect("a temporary folder");
        Self { db, duckdb_folder, only, section: "", has_heading: false, tables: HashSet::new(), missed: 0 }
    }

    pub fn section(&mut self, title: &'static str) {
        (self.section, self.has_heading) = (title, false);
    }

    /// `other` is the name and the SQL of what `ours` is measured against.
    pub fn compare(&mut self, name: &str, ours: &str, other: (&str, &str), target: Target) {
        self.compare_after("", name, ours, other, target);
    }

    /// `setup` runs first, and is not timed.
    pub fn compare_after(&mut self, setup: &str, name: &str, ours: &str, other: (&str, &str), target: Target) {
        if self.prepare(name, &[setup, ours, other.1]) {
            self.db.run(setup);
            let times = alternate(|side| self.time([ours, other.1][side]));
            self.report(name, other.0, times, target);
        }
    }

    /// `query` runs in DuckDB on a copy of `table`, and is timed by DuckDB's own shell.
    pub fn compare_with_duckdb(&mut self, name: &str, ours: &str, table: &str, query: &str, target: Target) {
        if !self.prepare(name, &[ours]) {
            return;
        }
        let database = self.duckdb_folder.path().join(format!("{table}_copy.duckdb"));
        let shell = || Command::new(std::env::var("DUCKDB").expect("DUCKDB, which make bench sets"));
        if !database.exists() {
            let csv = tempfile::NamedTempFile::with_suffix(".csv").expect("a temporary file");
            let export = format!("COPY {table} TO STDOUT (FORMAT csv, HEADER)");
            std::io::copy(&mut self.db.client.copy_out(&export).expect("a table"), &mut csv.as_file()).expect("room");
            let import = format!("CREATE TABLE {table} AS FROM read_csv('{}')", csv.path().display());
            assert!(shell().arg(&database).args(["-c", &import]).status().expect("DuckDB").success());
        }
        // The timed query reads a table in memory.
        let load = format!("ATTACH '{}' AS stored; CREATE TABLE {table} AS FROM stored.{table}", database.display());
        let duckdb = || {
            let output = shell().args(["-c", &load, "-c", ".timer on", "-c", query]).output().expect("DuckDB");
            let printed = String::from_utf8_lossy(&output.stdout);
            let seconds = printed.split("real ").nth(1).and_then(|rest| rest.split(' ').next()?.parse::<f64>().ok());
            seconds.unwrap_or_else(|| panic!("no time in {output:?}")) * 1000.0
        };
        let times = alternate(|side| if side == 0 { self.time(ours) } else { duckdb() });
        self.report(name, "DuckDB", times, target);
    }

    pub fn finish(self) {
        println!("\nTargets missed: {}", self.missed);
    }

    /// Says whether the case is wanted, and if so makes the tables that it names.
    fn prepare(&mut self, name: &str, queries: &[&str]) -> bool {
        if !format!("{}: {name}", self.section).contains(&self.only) {
            return false;
        }
        let words: HashSet<_> =
            queries.iter().flat_map(|sql| sql.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
        for (table, definition) in tables::definitions() {
            if words.contains(table) && self.tables.insert(table) {
                self.db.run(&definition);
                self.db.run(&format!("VACUUM (FREEZE, ANALYZE) {table}"));
                self.db.run("CHECKPOINT");
            }
        }
        true
    }

    fn time(&mut self, sql: &str) -> f64 {
        let start = Instant::now();
        self.db.run(sql);
        start.elapsed().as_secs_f64() * 1000.0
    }

    fn report(&mut self, name: &str, other: &str, [ours, theirs]: [f64; 2], target: Target) {
        if !std::mem::replace(&mut self.has_heading, true) {
            println!(
                "\n### {}\n\n| Case | ms | Against | ms | Result | Target |\n|---|--:|---|--:|---|---|",
                self.section
            );
        }
        let (slower, faster) = (format!("{:.2}x the time", ours / theirs), format!("{:.2}x as fast", theirs / ours));
        let (result, aim, is_met) = match target {
            Target::Within(limit) => (slower, format!("at most {limit}"), ours / theirs <= limit),
            Target::Faster(limit) => (faster, format!("at least {limit}"), theirs / ours >= limit),
            Target::None => (if ours < theirs { faster } else { slower }, "none".into(), true),
        };
        self.missed += usize::from(!is_met);
        let ms = |time: f64| format!("{time:.*}", if time < 10.0 { 2 } else { 0 });
        let verdict = if is_met { "" } else { ", **missed**" };
        println!("| {name} | {} | {other} | {} | {result} | {aim}{verdict} |", ms(ours), ms(theirs));
    }
}

/// The median time of each side. Taking turns spreads the machine's noise over both.
fn alternate(mut time: impl FnMut(usize) -> f64) -> [f64; 2] {
    let (start, mut times) = (Instant::now(), [Vec::new(), Vec::new()]);
    while times[0].len() < MIN_ROUNDS || start.elapsed() < PAIR_TIME || times[0].len() % 2 == 0 {
        times.iter_mut().enumerate().for_each(|(side, times)| times.push(time(side)));
        if times[0].len() == 1 && start.elapsed() > LONG_ROUND {
            break;
        }
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    })
}
