//! Measures `zscore_series` with its default options, and prints the results as Markdown.
//!
//! Given a folder that holds `nab/`, it instead prints an alarm for the first point of each incident in
//! the Numenta Anomaly Benchmark's series, as `folder/file.csv,row` with rows counted from 0.

use std::fs;
use std::path::{Path, PathBuf};

use zscore_tests::{Db, simulation};

fn main() {
    let mut db = Db::create();
    match std::env::args().nth(1) {
        Some(folder) => print_alarms(&mut db, &Path::new(&folder).join("nab")),
        None => print_simulations(&mut db),
    }
}

fn print_simulations(db: &mut Db) {
    println!("| Data | Judged buckets | False incidents per 1,000 | Warm-up | Faults caught |\n|---|--:|--:|--:|---|");
    let mut missed = 0;
    for case in simulation::cases() {
        let outcome = case.run(db, if case.mean > 1000.0 { 5000 } else { 20_000 });
        let caught: Vec<_> = case
            .faults
            .iter()
            .zip(&outcome.caught)
            .map(|(fault, share)| format!("{} {:.1}%", fault.name, 100.0 * share))
            .collect();
        let verdict = if case.is_met(&outcome) { "" } else { " **missed**" };
        println!(
            "| {}{verdict} | {} | {:.2} | {} | {} |",
            case.name,
            outcome.judged,
            outcome.false_per_1000,
            outcome.warm_up,
            caught.join(", ")
        );
        missed += usize::from(!verdict.is_empty());
    }
    println!("\nTargets missed: {missed}");
}

fn print_alarms(db: &mut Db, folder: &Path) {
    let entries = |folder: &Path| -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
        entries.map(|entry| entry.expect("a readable folder").path()).collect()
    };
    for file in entries(folder).iter().filter(|path| path.is_dir()).flat_map(|path| entries(path)) {
        // Some files repeat a time or step back, and the benchmark goes by the order of their rows.
        db.run(
            "DROP TABLE IF EXISTS file CASCADE; CREATE TABLE file (line serial, at timestamptz, x float8);
             CREATE VIEW t AS SELECT max(at) OVER (ORDER BY line) + line * interval '1 microsecond' AS at, x FROM file",
        );
        db.copy_csv("file (at, x)", &fs::read(&file).expect("a readable file"));
        let sql = "SELECT min(ordinality) - 1 FROM zscore_series('t', 'at', 'value', 'x') WITH ORDINALITY
                   WHERE incident IS NOT NULL GROUP BY incident ORDER BY 1";
        for row in db.rows(sql) {
            println!("{},{}", file.strip_prefix(folder).expect("a file in the folder").display(), row[0]);
        }
    }
}
