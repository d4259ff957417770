//! The buckets that were unusual, and what they suggest for the same time on days like theirs.

use allocator_api2::vec::Vec;

use super::almanac::{MONTHS, RULES, is_weekend, like_days};
use super::forecast::Forecast;
use crate::monitor::detect::season::{DAY, Season};
use crate::stats::Host;

/// Twice in the last months may be a pattern. Three times is one, and then an ordinary value is a fault.
const MONTHS_TO_ALLOW: usize = 2;
const MONTHS_TO_REQUIRE: usize = 3;
/// In days, with room for Easter to move.
const A_YEAR: u16 = 400;

#[derive(Clone, Copy, Default)]
pub struct Precedent {
    pub local: i64,
    pub value: f64,
    /// What an ordinary day would have had.
    pub ordinary: f64,
    pub level: f64,
    /// The yearly rules that had led to it. If none had, it is the first of its kind, and any may be its rule.
    pub rules: [bool; RULES],
}

impl Precedent {
    pub fn is_high(&self) -> bool {
        self.value > self.ordinary
    }

    fn is_yearly(&self) -> bool {
        self.rules.contains(&true)
    }
}

/// What the calendar says of a bucket.
#[derive(Clone, Copy)]
pub struct Outlook {
    /// What it would be after each precedent lies between these.
    pub lowest: f64,
    pub highest: f64,
    /// The value to expect in place of the ordinary one.
    pub required: Option<f64>,
    /// The yearly rules that lead to a low precedent, and to a high one.
    pub rules: [[bool; RULES]; 2],
}

pub struct Precedents<H: Host> {
    season: Season,
    /// With their positions, in order.
    unusual: Vec<(i64, Precedent), H>,
}

impl<H: Host> Precedents<H> {
    pub fn new(host: H, season: Season) -> Self {
        Self { season, unusual: Vec::new_in(host) }
    }

    pub fn record(&mut self, precedent: Precedent) {
        let position = self.season.position(precedent.local + self.season.slot_length / 2);
        if self.unusual.last().is_none_or(|&(last, _)| last < position) {
            self.unusual.push((position, precedent));
        }
    }

    #[inline]
    pub fn outlook(&self, local: i64, ordinary: f64, forecast: &Forecast<H>) -> Option<Outlook> {
        if self.unusual.is_empty() {
            return None;
        }
        // A bucket longer than a day goes by its middle.
        let middle = local + self.season.slot_length / 2;
        let day = middle.div_euclid(DAY);
        let like = like_days(day);
        let find = |distance: u16| {
            let position = self.season.position(middle - i64::from(distance) * DAY);
            self.unusual.binary_search_by_key(&position, |&(at, _)| at).ok().map(|at| &self.unusual[at].1)
        };
        let find = |&distance: &u16| if distance == 0 { None } else { find(distance) };

        let mut outlook =
            Outlook { lowest: f64::INFINITY, highest: f64::NEG_INFINITY, required: None, rules: Default::default() };
        let mut allow = |precedent: &Precedent| {
            let values = forecast.repeats_of(precedent, ordinary);
            outlook.lowest = values.into_iter().fold(outlook.lowest, f64::min);
            outlook.highest = values.into_iter().fold(outlook.highest, f64::max);
        };
        let mut required = None;
        for monthly in like.monthly.iter().filter(|_| self.season.slot_length <= DAY) {
            let months: [_; MONTHS] = monthly.last_months.each_ref().map(find);
            for is_high in [false, true] {
                let hits = || months.iter().flatten().filter(|precedent| precedent.is_high() == is_high);
                // One fault and one chance wobble must not make the fault look usual.
                let size = |precedent: &Precedent| (precedent.value - precedent.ordinary).abs();
                match hits().count() {
                    // Two holidays can fall on the same day of their months by chance.
                    MONTHS_TO_ALLOW if !hits().all(|hit| hit.is_yearly()) => {
                        hits().min_by(|a, b| size(a).total_cmp(&size(b))).into_iter().for_each(|&hit| allow(hit))
                    }
                    MONTHS_TO_REQUIRE.. => hits().for_each(|&hit| allow(hit)),
                    _ => {}
                }
                if hits().count() >= MONTHS_TO_REQUIRE
                    && monthly.telling_month.as_ref().is_none_or(|month| find(month).is_some())
                {
                    let sum: f64 = hits().map(|precedent| forecast.repeats_of(precedent, ordinary)[0]).sum();
                    required = Some(sum / hits().count() as f64);
                }
            }
        }
        let mut rules = [[false; RULES]; 2];
        for (rule, distances) in like.yearly.iter().enumerate().filter(|_| required.is_none()) {
            // A day that has not come back within a year is no holiday, unless a weekend hid it.
            let reach = if rule == 0 && is_weekend(day - i64::from(distances[0])) { u16::MAX } else { A_YEAR };
            let lends = |distance: &u16| {
                find(distance).filter(|found| found.rules[rule] || (!found.is_yearly() && *distance <= reach))
            };
            for precedent in distances.iter().take_while(|&&distance| distance > 0).filter_map(lends) {
                rules[usize::from(precedent.is_high())][rule] = true;
                allow(precedent);
            }
        }
        (outlook.lowest <= outlook.highest).then_some(Outlook { required, rules, ..outlook })
    }
}
