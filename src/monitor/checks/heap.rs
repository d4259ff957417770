//! Limits on the text that a run holds on Rust's own heap, where running out would end the process.

use super::subject::SeriesId;
use crate::pg::error::{Code, Report};

/// For one collection of group keys, with any names of columns and values beside them.
const KEY_MEGABYTES: usize = 32;
/// No watch stores this much in a series of hourly buckets.
const VALUE_MEGABYTES: usize = 128;

/// Counts the bytes that go into one collection.
pub struct Allowance {
    used: usize,
    megabytes: usize,
    what: &'static str,
    hint: &'static str,
}

impl Allowance {
    pub fn for_keys(what: &'static str) -> Self {
        let hint = "Use fewer columns in group_by, or ones with fewer or shorter values.";
        Self { used: 0, megabytes: KEY_MEGABYTES, what, hint }
    }

    pub fn for_counted_values() -> Self {
        let hint = "Use a wider bucket, or leave columns with long values out of the watch.";
        Self { used: 0, megabytes: VALUE_MEGABYTES, what: "the values stored for one column", hint }
    }

    pub fn take(&mut self, text: &str) {
        self.used += text.len();
        if self.used > self.megabytes << 20 {
            let message = format!("{} come to over {} MB", self.what, self.megabytes);
            Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message).hint(self.hint).raise();
        }
    }

    pub fn take_series(&mut self, SeriesId { group_key, metric, column, category }: &SeriesId) {
        [group_key, metric].into_iter().chain(column).chain(category).for_each(|text| self.take(text));
    }
}
