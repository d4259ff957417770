//! What EXPLAIN shows of the node.

#![forbid(unsafe_code)]

use super::layout::OutlierTest;
use super::run::Run;
use super::setup::Setup;
use crate::pg::executor::Explain;
use crate::pg::text;

pub fn describe(setup: &Setup, run: Option<&Run>, output: &mut Explain) {
    let layout = setup.layout;
    let scores: Vec<_> =
        (0..layout.scores.len()).map(|index| output.scan_column(layout.columns.len() + index)).collect();
    output.list(c"Scores", &scores);
    if !layout.keys.is_empty() {
        let keys: Vec<_> = layout.keys.iter().map(|key| output.scan_column(key.column)).collect();
        output.list(c"Partition Key", &keys);
        let grouping = match run {
            _ if layout.is_presorted => "presorted",
            Some(run) if run.has_overflowed => "sorted, too many to hash",
            _ => "hashed",
        };
        output.text(c"Grouping", grouping);
    }
    output.text(c"Scores From", if setup.scans_twice() { "second scan" } else { "spooled rows" });
    if !layout.early_qual.is_empty() {
        let tests = layout.early_qual.iter().map(|&OutlierTest { score, threshold }| {
            format!("is_outlier({}, {}, '{}')", scores[score], text::float(threshold.limit), threshold.direction.name())
        });
        output.text(c"Early Filter", &tests.collect::<Vec<_>>().join(" OR "));
    }
    if let Some(run) = run.filter(|run| run.groups > 0) {
        output.integer(c"Groups", run.groups as i64);
    }
}
