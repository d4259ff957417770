//! What EXPLAIN shows of the node.

#![forbid(unsafe_code)]

use super::execution::Execution;
use super::layout::{Grouping, OutlierTest, TopRows};
use super::setup::Setup;
use crate::pg::executor::Explain;
use crate::pg::text;
use crate::stats::Direction;

pub fn describe(setup: &Setup, run: Option<&Execution>, output: &mut Explain) {
    let layout = setup.layout;
    let scores: Vec<_> =
        (0..layout.scores.len()).map(|index| output.scan_column(layout.columns.len() + index)).collect();
    output.list(c"Scores", &scores);
    if !layout.keys.is_empty() {
        let keys: Vec<_> = layout.keys.iter().map(|key| output.scan_column(key.column)).collect();
        output.list(c"Partition Key", &keys);
        let grouping = match layout.grouping {
            Grouping::Presorted => "presorted",
            Grouping::Partitioned => "partitioned",
            Grouping::Hashed if run.is_some_and(Execution::is_partitioned) => "partitioned, too many to hash",
            Grouping::Hashed => "hashed",
        };
        output.text(c"Grouping", grouping);
    }
    if !layout.order.is_empty() {
        let keys: Vec<_> = layout.order.iter().map(|key| output.scan_column(key.column)).collect();
        output.list(c"Order Key", &keys);
    }
    output.text(c"Scores From", if setup.scans_twice() { "second scan" } else { "spooled rows" });
    if !layout.early_qual.is_empty() {
        let tests = layout.early_qual.iter().map(|&OutlierTest { score, threshold }| {
            format!("is_outlier({}, {}, '{}')", scores[score], text::float(threshold.limit), threshold.direction.name())
        });
        output.text(c"Early Filter", &tests.collect::<Vec<_>>().join(" OR "));
    }
    if let Some(TopRows { score, direction, count }) = layout.top {
        let (order, score) = (if direction == Direction::Low { "" } else { " DESC" }, &scores[score]);
        let key = if direction == Direction::Both { format!("abs({score})") } else { score.clone() };
        output.text(c"Early Limit", &format!("{count} by {key}{order}"));
    }
    if let Some(groups) = run.map(Execution::groups).filter(|&groups| groups > 0) {
        output.integer(c"Groups", groups as i64);
    }
}
