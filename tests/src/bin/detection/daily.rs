//! Real daily counts, watched with `sum`: how much is flagged as they are, and which planted faults are caught.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use zscore_tests::Db;

/// By then a series has seen each day of the year once.
const EARLY_DAYS: usize = 400;
const FIRST_FAULT_DAY: usize = 90;
/// A fault is planted only where the days average at least this count.
const LEAST_FAULTY_MEAN: f64 = 20.0;

struct Fault {
    name: &'static str,
    factor: f64,
    days: usize,
    /// Days from one to the next. It is no multiple of 7, so every weekday gets its turn.
    period: usize,
}

const FAULTS: [Fault; 5] = [
    Fault { name: "Missing", factor: 0.0, days: 1, period: 29 },
    Fault { name: "Halved", factor: 0.5, days: 1, period: 29 },
    Fault { name: "Doubled", factor: 2.0, days: 1, period: 29 },
    Fault { name: "Down 30% for 2 weeks", factor: 0.7, days: 14, period: 101 },
    Fault { name: "Up 40% for 2 weeks", factor: 1.4, days: 14, period: 101 },
];

impl Fault {
    fn spans(&self, counts: &[f64]) -> Vec<Range<usize>> {
        (FIRST_FAULT_DAY..counts.len().saturating_sub(self.days + 1))
            .step_by(self.period)
            .map(|start| start..start + self.days)
            .filter(|span| counts[span.clone()].iter().sum::<f64>() >= LEAST_FAULTY_MEAN * self.days as f64)
            .collect()
    }

    fn plant(&self, counts: &[f64]) -> Vec<f64> {
        let mut faulty = counts.to_vec();
        for day in self.spans(counts).into_iter().flatten() {
            faulty[day] = (counts[day] * self.factor).round_ties_even();
        }
        faulty
    }
}

#[derive(Clone, Copy, Default)]
struct Ratio {
    events: usize,
    chances: usize,
}

impl Ratio {
    fn add(&mut self, events: usize, chances: usize) {
        self.events += events;
        self.chances += chances;
    }

    fn per(self, chances: f64, decimals: usize, unit: &str) -> String {
        if self.chances == 0 {
            return String::new();
        }
        format!("{:.decimals$}{unit}", chances * self.events as f64 / self.chances as f64)
    }
}

#[derive(Default)]
struct Tally {
    early_incidents: Ratio,
    later_incidents: Ratio,
    flagged_days: Ratio,
    caught: [Ratio; FAULTS.len()],
}

impl Tally {
    fn add(&mut self, counts: &[f64], untouched: &Flags, faulty: &[Flags]) {
        let early_days = counts.len().min(EARLY_DAYS);
        let incidents_before =
            |end| untouched.range(..end).map(|(_, incident)| incident).collect::<BTreeSet<_>>().len();
        let early_incidents = incidents_before(early_days);
        self.early_incidents.add(early_incidents, early_days);
        self.later_incidents.add(incidents_before(counts.len()) - early_incidents, counts.len() - early_days);
        self.flagged_days.add(untouched.len(), counts.len());

        let any_in = |flags: &Flags, span: &Range<usize>| flags.range(span.clone()).next().is_some();
        for ((fault, flags), caught) in FAULTS.iter().zip(faulty).zip(&mut self.caught) {
            // A fault on a day that is flagged anyway proves nothing.
            for span in fault.spans(counts).iter().filter(|span| !any_in(untouched, span)) {
                caught.add(any_in(flags, span).into(), 1);
            }
        }
    }

    fn print(&self, name: &str) {
        println!(
            "| {name} | {} | {} | {} | {} | {} |",
            self.flagged_days.chances,
            self.early_incidents.per(365.0, 2, ""),
            self.later_incidents.per(365.0, 2, ""),
            self.flagged_days.per(100.0, 2, "%"),
            self.caught.map(|caught| caught.per(100.0, 1, "%")).join(" | ")
        );
    }
}

/// The incident of each flagged day. Days count from the series' first.
type Flags = BTreeMap<usize, u64>;

/// `file` has the columns `series`, `day` and `n`.
pub fn report(db: &mut Db, file: &Path) {
    db.run("CREATE TABLE daily (series text, day date, n int); CREATE TABLE rollup (day date, n int)");
    db.copy_csv("daily", crate::read(file).as_bytes());
    let all_series = db.rows(
        "SELECT series, min(day), string_agg(coalesce(n, 0)::text, ' ' ORDER BY day)
         FROM (SELECT series, generate_series(min(day), max(day), '1 day')::date AS day FROM daily GROUP BY 1) days
         LEFT JOIN daily USING (series, day) GROUP BY 1 ORDER BY 1",
    );

    println!(
        "| Series | Days | Incidents a year, first {EARLY_DAYS} days | After that | Days flagged | {} |\n|---|{}",
        FAULTS.map(|fault| fault.name).join(" | "),
        "--:|".repeat(4 + FAULTS.len())
    );
    let mut total = Tally::default();
    for series in all_series {
        let [name, first_day, counts] = &series[..] else { unreachable!("the query has three columns") };
        let counts: Vec<f64> = counts.split(' ').map(|count| count.parse().expect("a count")).collect();
        let untouched = judge(db, first_day, &counts);
        let faulty = FAULTS.map(|fault| judge(db, first_day, &fault.plant(&counts)));

        let mut tally = Tally::default();
        tally.add(&counts, &untouched, &faulty);
        tally.print(name);
        total.add(&counts, &untouched, &faulty);
    }
    total.print("**All**");
}

fn judge(db: &mut Db, first_day: &str, counts: &[f64]) -> Flags {
    let flagged = db.rows(&format!(
        "TRUNCATE rollup;
         INSERT INTO rollup SELECT date '{first_day}' + number::int - 1, n
         FROM unnest(ARRAY{counts:?}) WITH ORDINALITY AS counts (n, number) WHERE n > 0;
         SELECT ts::date - '{first_day}', incident
         FROM zscore_series('rollup', 'day', 'sum', 'n', until => date '{first_day}' + {}) WHERE status = 'outlier'",
        counts.len()
    ));
    flagged.iter().map(|row| (row[0].parse().expect("a day"), row[1].parse().expect("an incident"))).collect()
}
