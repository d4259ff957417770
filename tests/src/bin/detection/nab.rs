//! The Numenta Anomaly Benchmark's standard profile, with an alarm at the first point of each incident.
//!
//! The scoring is that of Lavin and Ahmad, "Evaluating Real-time Anomaly Detection Algorithms" (2015).

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use zscore_tests::Db;

const FALSE_ALARM_WEIGHT: f64 = 0.11;
/// Alarms in a series' first rows are not scored.
const PROBATION_PERCENT: usize = 15;
const LONGEST_PROBATION: usize = 750;

/// The rows that are labelled as one anomaly.
type Window = RangeInclusive<usize>;

#[derive(Default)]
struct Tally {
    series: usize,
    windows: usize,
    found: usize,
    false_alarms: usize,
    /// The rewards for found windows, less the cost of false alarms.
    reward: f64,
}

impl Tally {
    /// `windows` and `alarms` are in order.
    fn add(&mut self, rows: usize, windows: &[Window], alarms: &[usize]) {
        let probation = (rows * PROBATION_PERCENT / 100).min(LONGEST_PROBATION);
        let alarms = &alarms[alarms.partition_point(|&alarm| alarm < probation)..];
        self.series += 1;
        self.windows += windows.len();

        for window in windows {
            if let Some(earliest) = alarms.iter().find(|alarm| window.contains(alarm)) {
                let share_left = (window.end() + 1 - earliest) as f64 / (window.end() + 1 - window.start()) as f64;
                self.found += 1;
                self.reward += scaled_sigmoid(-share_left) / scaled_sigmoid(-1.0);
            }
        }
        for alarm in alarms.iter().filter(|alarm| !windows.iter().any(|window| window.contains(alarm))) {
            let widths_late = windows
                .iter()
                .rfind(|window| window.end() < alarm)
                .map_or(f64::INFINITY, |window| (alarm - window.end()) as f64 / (window.end() - window.start()) as f64);
            self.false_alarms += 1;
            self.reward += FALSE_ALARM_WEIGHT * scaled_sigmoid(widths_late);
        }
    }

    /// 0 for silence, and 100 for an alarm on the first row of each window and nowhere else.
    fn score(&self) -> Option<f64> {
        let windows = self.windows as f64;
        let missed = windows - self.found as f64;
        (self.windows > 0).then(|| 100.0 * (self.reward - missed + windows) / (2.0 * windows))
    }

    fn print(&self, name: &str) {
        let score = self.score().map(|score| format!("{score:.2}")).unwrap_or_default();
        println!("| {name} | {} | {} of {} | {} | {score} |", self.series, self.found, self.windows, self.false_alarms);
    }
}

/// The worth of an alarm at `position`, in window widths after the window's end.
fn scaled_sigmoid(position: f64) -> f64 {
    if position > 3.0 { -1.0 } else { -(2.5 * position).tanh() }
}

/// Scores the series of `combined_windows.json` that `folder` holds.
pub fn report(db: &mut Db, folder: &Path) {
    let labels: BTreeMap<String, Vec<[String; 2]>> =
        serde_json::from_str(&crate::read(&folder.join("combined_windows.json"))).expect("windows for each file");
    let mut categories: BTreeMap<&str, Tally> = BTreeMap::new();
    let mut total = Tally::default();
    for (name, spans) in labels.iter().filter(|(name, _)| folder.join(name).is_file()) {
        let csv = crate::read(&folder.join(name));
        let times: Vec<_> = csv.lines().skip(1).filter_map(|line| Some(line.split_once(',')?.0)).collect();
        // Labels have microseconds, and the series do not.
        let row_of = |label: &str| times.iter().position(|time| label.starts_with(time)).expect("a labelled row");
        let mut windows: Vec<_> = spans.iter().map(|[start, end]| row_of(start)..=row_of(end)).collect();
        windows.sort_by_key(|window| *window.start());

        let alarms = alarms(db, &csv);
        let category = name.split_once('/').map_or(name.as_str(), |(category, _)| category);
        categories.entry(category).or_default().add(times.len(), &windows, &alarms);
        total.add(times.len(), &windows, &alarms);
    }

    println!("| Category | Series | Windows found | False alarms | Score |\n|---|--:|--:|--:|--:|");
    for (name, tally) in &categories {
        tally.print(name);
    }
    total.print("**All**");
}

/// The first row of each incident, counted from 0.
fn alarms(db: &mut Db, csv: &str) -> Vec<usize> {
    // Some files repeat a time or step back, and the benchmark goes by the order of their rows.
    db.run(
        "DROP TABLE IF EXISTS file CASCADE; CREATE TABLE file (line serial, at timestamptz, x float8);
         CREATE VIEW readings AS
         SELECT max(at) OVER (ORDER BY line) + line * interval '1 microsecond' AS at, x FROM file",
    );
    db.copy_csv("file (at, x)", csv.as_bytes());
    let first_rows = db.rows(
        "SELECT min(ordinality) - 1 FROM zscore_series('readings', 'at', 'value', 'x') WITH ORDINALITY
         WHERE incident IS NOT NULL GROUP BY incident ORDER BY 1",
    );
    first_rows.iter().map(|row| row[0].parse().expect("a row number")).collect()
}
