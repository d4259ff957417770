//! Which earlier days are like a given one. Days count from 2000-01-01.

use std::cell::RefCell;

use chrono::{Datelike, Days, Months, NaiveDate};

use crate::monitor::detect::EPOCH_DAY;

/// How many months back a monthly pattern is looked for.
pub const MONTHS: usize = 4;
/// Within this many, any day of the month has been on a weekend.
const MONTHS_TO_A_WEEKEND: u32 = 14;
/// No model remembers more.
const YEARS: u32 = 3;
/// Only a fixed date can be hidden by weekends for two years running.
const YEARS_OF_MOVING_HOLIDAYS: usize = 2;
/// From Ash Wednesday's carnival to Corpus Christi, feasts keep their distance from Easter.
const EASTER_SEASON: std::ops::RangeInclusive<i64> = -48..=60;
/// How many of a month's last days are counted from its end.
const MONTH_END_DAYS: u32 = 3;
/// Every series asks about the same days, so the answers are kept. This covers all that one model sees.
const KEPT_DAYS: usize = 2048;

// The ways to place a day in its month. The last is for the first and the last working day.
const FROM_START: usize = 0;
const FROM_END: usize = 1;
const BY_WORKING_DAY: usize = 2;
/// The ways to place a day in its year: by date, by weekday in its month, and by Easter.
pub const RULES: usize = 3;
/// Room for five days from each year: a holiday's possible dates, and the days on which they were observed.
const DAYS_PER_RULE: usize = 5 * YEARS as usize;

#[derive(Clone, Copy, Default)]
pub struct Monthly {
    pub last_months: [u16; MONTHS],
    /// If a weekend makes this day a doubtful one, the last month in which it did the same. A load on the first working
    /// day is on the 1st in most months, and only such a month tells the two apart.
    pub telling_month: Option<u16>,
}

/// Earlier days, as their distances in days. 0 fills the places that are not used.
#[derive(Clone, Copy, Default)]
pub struct LikeDays {
    /// For each way to place a day in its month.
    pub monthly: [Monthly; 3],
    /// For each of the [`RULES`], the days of the last years.
    pub yearly: [[u16; DAYS_PER_RULE]; RULES],
}

thread_local! {
    /// Each day has one place, which it shares with days far from it. All of them take under 300 kB.
    static KEPT: RefCell<Vec<Option<(i64, LikeDays)>>> = RefCell::new(vec![None; KEPT_DAYS]);
}

#[inline]
pub fn like_days(day: i64) -> LikeDays {
    KEPT.with_borrow_mut(|kept| {
        let place = &mut kept[day.rem_euclid(KEPT_DAYS as i64) as usize];
        place.take_if(|(kept, _)| *kept != day);
        place.get_or_insert_with(|| (day, date_of(day).map(LikeDays::of).unwrap_or_default())).1
    })
}

fn date_of(day: i64) -> Option<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt(i32::try_from(day + EPOCH_DAY).ok()?)
}

pub fn is_weekend(day: i64) -> bool {
    // 2000-01-01 was a Saturday.
    day.rem_euclid(7) < 2
}

impl LikeDays {
    #[cold]
    fn of(date: NaiveDate) -> Self {
        let distance = |earlier: Option<NaiveDate>| earlier.map_or(0, |earlier| (date - earlier).num_days() as u16);
        let mut like = Self::default();
        for (way, monthly) in like.monthly.iter_mut().enumerate() {
            let earlier = |back: u32| in_month(date, date.with_day(1)?.checked_sub_months(Months::new(back))?, way);
            monthly.last_months = std::array::from_fn(|back| distance(earlier(back as u32 + 1)));
            let is_doubtful = |day: &NaiveDate| match way {
                BY_WORKING_DAY => day.day() != 1 && day.day() != length(*day),
                _ => !is_working(*day),
            };
            monthly.telling_month =
                is_doubtful(&date).then(|| distance((1..=MONTHS_TO_A_WEEKEND).filter_map(earlier).find(is_doubtful)));
        }
        let years = (1..=YEARS).map(|back| date.year() - back as i32);
        let [by_date, by_weekday, by_easter] = &mut like.yearly;
        let fill = |places: &mut [u16], days: &mut dyn Iterator<Item = Option<NaiveDate>>| {
            places.iter_mut().zip(days.flatten()).for_each(|(place, earlier)| *place = distance(Some(earlier)));
        };
        fill(by_date, &mut years.clone().flat_map(|year| same_holiday(date, year)));
        fill(by_weekday, &mut years.clone().take(YEARS_OF_MOVING_HOLIDAYS).flat_map(|year| same_weekday(date, year)));
        fill(by_easter, &mut years.take(YEARS_OF_MOVING_HOLIDAYS).map(|year| same_from_easter(date, year)));
        like
    }
}

/// The day of the month starting on `month` that is placed in it as `date` is in its own.
fn in_month(date: NaiveDate, month: NaiveDate, way: usize) -> Option<NaiveDate> {
    let days_left = length(date) - date.day();
    let edges = |date: NaiveDate| {
        let mut working_days = (1..=length(date)).filter_map(|day| date.with_day(day)).filter(|&day| is_working(day));
        [working_days.next(), working_days.next_back()]
    };
    match way {
        FROM_START => month.with_day(date.day()),
        FROM_END if days_left < MONTH_END_DAYS => month.with_day(length(month) - days_left),
        BY_WORKING_DAY => edges(month)[edges(date).iter().position(|&edge| edge == Some(date))?],
        _ => None,
    }
}

fn length(month: NaiveDate) -> u32 {
    month.num_days_in_month().into()
}

/// The days of `year` that a holiday with a fixed date affected, if it affects `date`.
///
/// One that falls on a weekend is observed on the Friday before or the Monday after.
fn same_holiday(date: NaiveDate, year: i32) -> impl Iterator<Item = Option<NaiveDate>> {
    let weekday = |date: NaiveDate| date.weekday().number_from_monday();
    let to_holiday: &[i64] = match weekday(date) {
        1 => &[0, -1, -2],
        5 => &[0, 1],
        _ => &[0],
    };
    let holidays = to_holiday.iter().filter_map(move |&days| {
        let holiday = shifted(date, days)?;
        holiday.with_year(year + holiday.year() - date.year())
    });
    holidays.flat_map(move |holiday| {
        let to_observed: &[i64] = match weekday(holiday) {
            6 => &[0, -1, 2],
            7 => &[0, 1],
            _ => &[0],
        };
        to_observed.iter().map(move |&days| shifted(holiday, days))
    })
}

/// The day of `year` that is the same nth or last weekday of its month, or is next to one as `date` is.
fn same_weekday(date: NaiveDate, year: i32) -> [Option<NaiveDate>; 4] {
    let nth =
        |date: NaiveDate, n: u32| NaiveDate::from_weekday_of_month_opt(year, date.month(), date.weekday(), n as u8);
    let from_start = |date: NaiveDate| nth(date, date.day().div_ceil(7));
    let is_last = date.day() + 7 > length(date);
    let beside =
        |days: i64| shifted(from_start(shifted(date, days).filter(|near| near.year() == date.year())?)?, -days);
    [from_start(date), nth(date, 5).or(nth(date, 4)).filter(|_| is_last), beside(-1), beside(1)]
}

fn same_from_easter(date: NaiveDate, year: i32) -> Option<NaiveDate> {
    let days = Some((date - easter(date.year())?).num_days()).filter(|days| EASTER_SEASON.contains(days))?;
    shifted(easter(year)?, days)
}

fn shifted(date: NaiveDate, days: i64) -> Option<NaiveDate> {
    let distance = Days::new(days.unsigned_abs());
    if days < 0 { date.checked_sub_days(distance) } else { date.checked_add_days(distance) }
}

fn is_working(date: NaiveDate) -> bool {
    date.weekday().number_from_monday() <= 5
}

/// Western Easter Sunday, by Gauss's rule in the form of Lichtenberg (1997).
fn easter(year: i32) -> Option<NaiveDate> {
    let century = year / 100;
    let solar_correction = (3 * century + 3) / 4;
    let lunar_shift = 15 + solar_correction - (8 * century + 13) / 25;
    let golden = year % 19;
    let seed = (19 * golden + lunar_shift) % 30;
    let full_moon = 21 + seed - (seed + golden / 11) / 29;
    let first_sunday = 7 - (year + year / 4 + 2 - solar_correction).rem_euclid(7);
    let day_of_march = full_moon + 7 - (full_moon - first_sunday) % 7;
    shifted(NaiveDate::from_ymd_opt(year, 3, 1)?, i64::from(day_of_march) - 1)
}
