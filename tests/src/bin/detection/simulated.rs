//! False alarms and caught faults on simulated tables.

use zscore_tests::{Db, simulation};

pub fn report(db: &mut Db) {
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
        println!(
            "| {} | {} | {:.2} | {} | {} |",
            case.name,
            outcome.judged,
            outcome.false_per_1000,
            outcome.warm_up,
            caught.join(", ")
        );
        missed += usize::from(!case.is_met(&outcome));
    }
    println!("\nTargets missed: {missed}");
}
