//! Numbers and users' names as they appear in a chart.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// psql adds a character on either side, and the whole must fit 80 columns.
pub const TEXT_WIDTH: usize = 78;
/// Beyond these, a number is shorter with an exponent.
const LARGEST_PLAIN: f64 = 1e10;
const MOST_PLAIN_PLACES: i32 = 6;
/// A float8 has 17 digits, one of them before the point.
const MOST_PLACES: i32 = 16;
/// Keeps a step that was rounded to just under a power of ten from costing a digit.
const STEP_NUDGE: f64 = 1.000_001;

/// `x` with enough digits to tell it from a value `step` away.
pub fn number(x: f64, step: f64) -> String {
    if x.is_infinite() {
        return if x < 0.0 { "-Infinity" } else { "Infinity" }.into();
    }
    if x.abs() < step / 2.0 {
        return "0".into();
    }
    let places = -(step * STEP_NUDGE).log10().floor() as i32;
    if x.abs() < LARGEST_PLAIN && places <= MOST_PLAIN_PLACES {
        return format!("{x:.*}", places.max(0) as usize);
    }
    let scientific = format!("{x:.*e}", (x.abs().log10().floor() as i32 + places).clamp(1, MOST_PLACES) as usize);
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    format!("{}e{exponent}", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// At most `width` columns, without the control characters that would break a terminal or an XML file.
pub fn fit(text: &str, width: usize) -> String {
    let is_unprintable = |c: char| c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}');
    let text = text.replace(is_unprintable, "?");
    let columns = |c: char| c.width().unwrap_or(1);
    if text.width().max(text.chars().map(columns).sum()) <= width {
        return text;
    }
    let mut used = "...".len();
    let kept = text.chars().take_while(|&c| {
        used += columns(c);
        used <= width
    });
    kept.chain("...".chars()).collect()
}
