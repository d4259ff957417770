//! Knows a column that only repeats a part of its rows' date, such as the month.

use std::ops::Range;

use chrono::{Datelike, NaiveDate};

use super::season::{DAY, EPOCH_DAY};

const PARTS: [fn(NaiveDate) -> i64; 7] = [
    |date| date.year().into(),
    |date| date.quarter().into(),
    |date| date.month().into(),
    |date| date.iso_week().week().into(),
    |date| date.day().into(),
    |date| date.ordinal().into(),
    |date| i64::from(date.year()) * 100 + i64::from(date.month()),
];

/// Whether one part of the date gives every value. Each comes with the local times of its bucket.
pub fn is_date_part(values: impl Iterator<Item = (Range<i64>, f64)> + Clone) -> bool {
    let date_at = |local: i64| NaiveDate::from_num_days_from_ce_opt((local.div_euclid(DAY) + EPOCH_DAY) as i32);
    let gives_all = |part: fn(NaiveDate) -> i64| {
        values.clone().all(|(bucket, value)| {
            // The column may have been filled in another time zone.
            let times = [bucket.start, bucket.end - 1, bucket.start - DAY, bucket.end - 1 + DAY];
            times.into_iter().filter_map(date_at).any(|date| (part(date) as f64 - value).abs() < 1.0)
        })
    };
    values.clone().next().is_some() && PARTS.into_iter().any(gives_all)
}
