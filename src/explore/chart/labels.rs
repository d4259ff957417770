//! Numbers and users' names as they appear in a chart.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Legend;

/// psql adds a character on either side, and the whole must fit 80 columns.
pub const TEXT_WIDTH: usize = 78;

/// `x` with enough digits to tell it from a value `step` away.
pub fn number(x: f64, step: f64) -> String {
    if x.is_infinite() {
        return if x < 0.0 { "-Infinity" } else { "Infinity" }.into();
    }
    if x.abs() < step / 2.0 {
        return "0".into();
    }
    let places = -(step * 1.000_001).log10().floor() as i32;
    if x.abs() < 1e10 && places <= 6 {
        return format!("{x:.*}", places.max(0) as usize);
    }
    let scientific = format!("{x:.*e}", (x.abs().log10().floor() as i32 + places).clamp(1, 16) as usize);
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

/// A text chart: its title, its summary and then `body`.
pub fn text_chart(legend: &Legend, body: impl IntoIterator<Item = String>) -> String {
    let lines = [legend.title.clone(), legend.summary(), String::new()].into_iter().chain(body);
    lines.map(|line| fit(line.trim_end(), TEXT_WIDTH)).collect::<Vec<_>>().join("\n")
}
