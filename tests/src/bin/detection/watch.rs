//! `zscore_watch` on clean simulated tables, and on a year of real flights with faults planted in it.

use std::path::Path;

use zscore_tests::{Db, shops};

const TABLES: u32 = 200;
const ROWS_A_DAY: [u32; 5] = [15, 40, 100, 200, 400];
const DAYS_BEFORE: u32 = 30;
const DAYS_WATCHED: u32 = 182;

/// Faults are planted on every night whose number is a multiple of this. It is no multiple of 7.
const FAULT_PERIOD: u32 = 40;
/// Each with the column that its incident must name. `$day` is the condition on the rows of the last day.
const FAULTS: [(&str, &str, &str); 7] = [
    ("A missed load", "", "DELETE FROM flights WHERE $day"),
    ("A doubled load", "", "INSERT INTO flights SELECT * FROM flights WHERE $day"),
    ("A column gone NULL", "tailnum", "UPDATE flights SET tailnum = NULL WHERE $day"),
    ("Amounts times 100", "distance", "UPDATE flights SET distance = distance * 100 WHERE $day"),
    ("A new category", "origin", "UPDATE flights SET origin = 'SWF' WHERE $day AND flight % 50 = 0"),
    ("A vanished carrier", "carrier", "DELETE FROM flights WHERE $day AND carrier = 'WN'"),
    ("A dropped column", "air_time", "ALTER TABLE flights DROP air_time"),
];
/// Each fault is planted with the earlier incidents unanswered, and again with them dismissed.
const ANSWERS: [&str; 2] = ["", "SELECT zscore_dismiss(id) FROM zscore_incidents WHERE state <> 'retracted'"];

const LOAD_FLIGHTS: &str = "
    CREATE TABLE flights (
        year int, month int, day int, dep_time int, sched_dep_time int, dep_delay int, arr_time int, sched_arr_time int,
        arr_delay int, carrier text, flight int, tailnum text, origin text, dest text, air_time int, distance int,
        hour int, minute int, time_hour timestamptz)";

pub fn report_simulated(db: &mut Db) {
    db.run(shops::DAY_FUNCTION);
    db.run("SELECT zscore_init(); CREATE TEMP TABLE alarms (metric text, column_name text)");
    for table in 0..TABLES {
        shops::create(db, table, DAYS_BEFORE + DAYS_WATCHED, ROWS_A_DAY[table as usize % ROWS_A_DAY.len()]);
        db.run("SELECT zscore_watch('shop', 'at')");
        // A run judges each bucket from the earlier ones alone, so one late run finds what nightly ones would.
        shops::run_after(db, DAYS_BEFORE - 1);
        shops::run_after(db, DAYS_BEFORE + DAYS_WATCHED - 1);
        db.run("INSERT INTO alarms SELECT metric, column_name FROM zscore_incidents");
        db.run("TRUNCATE zscore_checks, zscore_points CASCADE; DROP TABLE shop");
    }
    let rate = db.float("SELECT count(*)::float8 FROM alarms") / f64::from(TABLES);
    println!("{TABLES} clean tables of 20 columns have {rate:.2} incidents each in {DAYS_WATCHED} days.\n");
    println!("| Metric | Column | Incidents |\n|---|---|---|");
    for row in db.rows("SELECT metric, column_name, count(*) FROM alarms GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2") {
        println!("| {} |", row.join(" | "));
    }
}

pub fn report_flights(db: &mut Db, file: &Path) {
    db.run("SET timezone = 'America/New_York'; SELECT zscore_init()");
    db.run(LOAD_FLIGHTS);
    // R writes a missing value as NA.
    let csv = crate::read(file).replace(",NA", ",");
    db.copy_csv("flights", csv.as_bytes());
    db.run(
        "ALTER TABLE flights ADD at timestamptz;
         ALTER TABLE flights ALTER at TYPE timestamptz USING make_timestamptz(year, month, day, hour, minute, 0);
         CREATE INDEX ON flights (at); ANALYZE flights; SELECT zscore_watch('flights', 'at')",
    );
    let mut noisy_nights = 0;
    let mut caught = [[0; ANSWERS.len()]; FAULTS.len()];
    for night in 1..=364 {
        let as_of = format!("(date '2013-01-01' + {night})");
        let run = format!("SELECT new_incidents FROM zscore_run_checks('{{flights}}', {as_of})");
        if night % FAULT_PERIOD == 0 {
            let day = format!("at >= {as_of} - 1 AND at < {as_of}");
            for ((name, column, plant), caught) in FAULTS.iter().zip(&mut caught) {
                for (answer, caught) in ANSWERS.iter().zip(caught) {
                    db.run(&format!("BEGIN; {answer}; {}; {run}", plant.replace("$day", &day)));
                    let named =
                        db.rows("SELECT coalesce(column_name, '') FROM zscore_incidents WHERE recorded_at = now()");
                    db.run("ROLLBACK");
                    if named == [[*column]] {
                        *caught += 1;
                    } else {
                        eprintln!("{name} on night {night} opened incidents for the columns {named:?}");
                    }
                }
            }
        }
        noisy_nights += u32::from(db.text(&run) != "0");
    }
    assert_eq!(db.text("SELECT count(*) FROM zscore_runs WHERE status = 'error'"), "0");

    println!("{noisy_nights} of 364 nights have a new incident.\n");
    println!("| Day | Metric | Column | Value | Expected | Detail |\n|---|---|---|---|---|---|");
    let incidents = "
        SELECT started_at::date, concat_ws(' ', metric, category), column_name, round(value::numeric, 2),
               round(expected::numeric, 2), detail
        FROM zscore_incidents ORDER BY id";
    for row in db.rows(incidents) {
        println!("| {} |", row.join(" | "));
    }
    println!(
        "\n| Planted fault | One incident that night, naming the column | With earlier ones dismissed |\n|---|---|---|"
    );
    for ((name, ..), [caught, after_dismissal]) in FAULTS.iter().zip(caught) {
        println!("| {name} | {caught} of {nights} | {after_dismissal} of {nights} |", nights = 364 / FAULT_PERIOD);
    }
}
