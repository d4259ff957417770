//! Checks of the options that several functions share.

use std::ops::RangeInclusive;

use super::error::Report;
use super::text;
use crate::stats::{Direction, Method, Rules, Threshold};

const NON_NEGATIVE: RangeInclusive<f64> = 0.0..=f64::MAX;

pub fn null_error(name: &str) -> Report {
    Report::bad_argument(format!("{name} must not be NULL"))
}

/// For an argument that has a default.
#[inline]
pub fn required<T>(name: &str, value: Option<T>) -> T {
    #[cold]
    fn refuse(name: &str) -> ! {
        null_error(name).hint("Leave it out to use its default.").raise()
    }
    value.unwrap_or_else(|| refuse(name))
}

#[inline]
pub fn non_negative(name: &str, value: Option<f64>) -> f64 {
    #[cold]
    fn refuse(name: &str, value: f64) -> ! {
        let hint = match name {
            "threshold" if value.is_finite() => {
                format!("To flag low scores only, give a direction: is_outlier(z, {}, 'low').", text::float(-value))
            }
            "threshold" => "The usual threshold is 3.".into(),
            "min_change" => "Give it as a share of the expected value: 0.1 is a tenth.".into(),
            _ => format!("Give {name} in the units of the values."),
        };
        let message = format!("{name} must be finite and not negative, but is {}", text::float(value));
        Report::bad_argument(message).hint(hint).raise()
    }
    let value = required(name, value);
    if !NON_NEGATIVE.contains(&value) {
        refuse(name, value);
    }
    value
}

#[inline]
pub fn min_rows(value: Option<i64>) -> u64 {
    #[cold]
    fn refuse(value: i64) -> ! {
        Report::bad_argument(format!("min_rows must be at least 2, but is {value}"))
            .hint("A spread needs two values or more.")
            .raise()
    }
    match required("min_rows", value) {
        value @ 2.. => value as u64,
        value => refuse(value),
    }
}

#[inline]
pub fn rules(population: Option<bool>, least_rows: Option<i64>, min_spread: Option<f64>) -> Rules {
    Rules {
        population: required("population", population),
        min_rows: min_rows(least_rows),
        min_spread: non_negative("min_spread", min_spread),
    }
}

/// Whether `given` is a word, whatever its letter case and surrounding spaces.
#[inline]
pub fn spells(given: &[u8], word: &str) -> bool {
    word.as_bytes().eq_ignore_ascii_case(given.trim_ascii())
}

/// The choice that `given` spells.
#[inline]
pub fn spelled<T: Copy>(given: &[u8], choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(spelling, _)| spells(given, spelling)).map(|&(_, choice)| choice)
}

pub fn unrecognized(name: &str, given: &[u8]) -> Report {
    Report::bad_argument(format!("{name} \"{}\" is not recognized", text::from_server(given)))
}

#[inline]
pub fn choice<T: Copy>(name: &str, given: Option<&[u8]>, choices: &[(&str, T)]) -> T {
    #[cold]
    fn refuse(name: &str, given: &[u8], spellings: Vec<&str>) -> ! {
        unrecognized(name, given).hint(format!("Use one of: '{}'.", spellings.join("', '"))).raise()
    }
    let given = required(name, given);
    spelled(given, choices)
        .unwrap_or_else(|| refuse(name, given, choices.iter().map(|(spelling, _)| *spelling).collect()))
}

#[inline]
fn directions() -> [(&'static str, Direction); 3] {
    [Direction::Both, Direction::High, Direction::Low].map(|side| (side.name(), side))
}

#[inline]
pub fn direction(given: Option<&[u8]>) -> Direction {
    choice("direction", given, &directions())
}

/// As [`threshold`], with `None` in place of an error.
pub fn valid_threshold(limit: f64, side: &[u8]) -> Option<Threshold> {
    Some(Threshold { limit, direction: spelled(side, &directions())? }).filter(|_| NON_NEGATIVE.contains(&limit))
}

#[inline]
pub fn threshold(limit: Option<f64>, side: Option<&[u8]>) -> Threshold {
    Threshold { limit: non_negative("threshold", limit), direction: direction(side) }
}

#[inline]
pub fn method(name: &str, given: Option<&[u8]>) -> Method {
    choice(name, given, &Method::ALL.map(|method| (method.name(), method)))
}
