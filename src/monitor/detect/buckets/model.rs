//! One series' expected value, spread and score, and what it learns from each bucket.

use allocator_api2::vec::Vec;

use super::forecast::{Forecast, LARGEST_FACTOR};
use super::lasting::Lasting;
use super::precedents::{Outlook, Precedent, Precedents};
use super::spread::{BucketPlace, Spread, Spreads};
use super::streak::Streak;
use super::warm_up::{self, Early};
use super::{Bucket, Feedback, Quantity};
use crate::monitor::detect::band::{Band, BandSide, Transform};
use crate::monitor::detect::{Settings, Verdict};
use crate::stats::Host;

/// Noisy amounts stray further up than down, so each further spread is longer on that side, by at most this share.
const MOST_GROWTH: f64 = 0.5;
/// A root has taken out most of that skew. What is left goes with the square of the noise, times this.
const ROOT_GROWTH: f64 = 1.5;
/// The same skew makes the low side shorter, by this times the noise and by at most the second share.
const LOW_SHRINK: f64 = 2.0;
const MOST_LOW_SHRINK: f64 = 0.2;
/// A bucket moves the forecast as if it were at most this many spreads out. One that is further goes on with a streak.
const FORECAST_CLIP: f64 = 2.0;
/// A bucket this many spreads out is remembered for the days that are like it.
const UNUSUAL: f64 = 2.0;
/// A holiday may be this much more unusual than it has been.
const HOLIDAY_MARGIN: f64 = 0.1;
/// That margin leaves at least this share of the quietest amount, so an empty holiday is still a fault.
const LEAST_HOLIDAY_SHARE: f64 = 0.5;
/// A bucket that shows less than this share of a lasting change is back to normal.
const LEAST_PART_OF_CHANGE: f64 = 0.5;
/// A quiet holiday has less noise than an ordinary day, down to this share.
const QUIETEST_SPREAD: f64 = 0.5;
/// A bucket whose length is more doubtful than this is not learned.
const MOST_SLACK_LEARNED: f64 = 0.1;
/// Fewer values than this say too little about the noise, however long they took to come.
const LEAST_VALUES: usize = 12;
/// Values are learned as at most this large, so that sums of them stay finite.
const LARGEST_LEARNED: f64 = 1e300;

// The reasons for a low and for a high outlier.
const PLAIN: [&str; 2] = ["lower than expected", "higher than expected"];
const EMPTY: [&str; 2] = ["no rows", PLAIN[1]];
const SILENT: [&str; 2] = ["no rows for longer than usual", PLAIN[1]];
const CALENDAR: [&str; 2] = ["lower than on earlier days like this one", "higher than on earlier days like this one"];
const LASTING: [&str; 2] = [
    "lasting change: it has been lower than before for some time",
    "lasting change: it has been higher than before for some time",
];

/// A bucket with a value, and what an ordinary one would be in its place.
#[derive(Clone, Copy)]
struct Observation {
    number: i64,
    slot: usize,
    place: BucketPlace,
    value: f64,
    /// The value less the ordinary one, on the transformed scale.
    error: f64,
    spread: Spread,
}

impl Observation {
    fn is_beyond(&self, spreads: f64) -> bool {
        self.error.abs() > spreads * self.spread.usual
    }
}

pub struct Model<H: Host> {
    pub settings: Settings,
    pub quantity: Quantity,
    pub transform: Transform,
    first_number: Option<i64>,
    /// The buckets so far, until there are enough to judge by.
    early: Option<Vec<Early, H>>,
    forecast: Forecast<H>,
    spreads: Spreads<H>,
    precedents: Precedents<H>,
    lasting: Lasting<H>,
    streak: Option<Streak>,
    /// How many buckets in a row have been accepted.
    accepted: f64,
    /// The sum of the squared scores of the empty buckets in a row, which are one piece of evidence.
    silence: f64,
}

impl<H: Host> Model<H> {
    pub fn new(host: H, settings: Settings, quantity: Quantity, transform: Transform) -> Self {
        Self {
            settings,
            quantity,
            transform,
            first_number: None,
            early: Some(Vec::new_in(host)),
            forecast: Forecast::new(host, &settings, transform),
            spreads: Spreads::new(host, settings, quantity, transform),
            precedents: Precedents::new(host, settings.season),
            lasting: Lasting::new(host, &settings),
            streak: None,
            accepted: 0.0,
            silence: 0.0,
        }
    }

    pub fn judge(&mut self, bucket: Bucket, feedback: Feedback) -> Verdict {
        let settings = self.settings;
        let elapsed = bucket.number - *self.first_number.get_or_insert(bucket.number);
        let Some(value) = bucket.value.filter(|value| value.is_finite()) else {
            return Verdict::without_baseline(bucket.value, settings.threshold);
        };
        let learned = value.clamp(-LARGEST_LEARNED, LARGEST_LEARNED);
        let slot = settings.season.slot(bucket.local);
        let slack = if self.quantity.is_additive() { bucket.slack } else { 0.0 };
        let is_learned = feedback != Feedback::Ignore && slack <= MOST_SLACK_LEARNED;
        if !self.is_warm(elapsed) || self.forecast.count(slot) == 0.0 {
            if is_learned {
                self.learn_unjudged(bucket, slot, learned);
            }
            return Verdict::WARMING_UP;
        }

        let is_accepted = feedback == Feedback::Accept;
        self.accepted = if is_accepted { self.accepted + 1.0 } else { 0.0 };
        if is_accepted {
            self.accept(slot, learned);
        }
        let observation = self.observe(bucket, slot, learned);
        let outlook = self.precedents.outlook(bucket.local, observation.place.ordinary, &self.forecast);
        let mut band = self.band(&observation, outlook, slack);
        let mut score = band.score(value, &settings);
        let mut reasons = match outlook {
            _ if bucket.rows == 0 => EMPTY,
            Some(_) => CALENDAR,
            None => PLAIN,
        };
        if is_accepted {
            self.silence = 0.0;
            return Verdict::judged(Some(band.expectation(&settings)), score, settings.threshold, reasons).excused();
        }

        let limit = settings.threshold.limit;
        let is_empty = self.quantity.is_additive() && value == 0.0;
        let was_dead = is_empty && self.silence > limit * limit;
        self.silence = if is_empty { self.silence + score * score } else { 0.0 };
        let is_dead = self.silence > limit * limit;
        if is_dead && score.abs() <= limit && band.expected != 0.0 {
            band = Band::implied(self.transform, band.expected, value, self.silence.sqrt());
            score = band.score(value, &settings);
            reasons = SILENT;
        }

        let is_out = score.abs() > limit;
        if is_learned {
            self.remember(&observation, outlook, is_out, was_dead);
        }
        let is_holiday =
            outlook.is_some_and(|outlook| outlook.required.is_some() || (!is_out && observation.is_beyond(UNUSUAL)));
        if is_learned && !is_holiday && !was_dead {
            if let Some(lasting) = self.look_for_lasting(&observation).filter(|_| !is_out) {
                band = lasting;
                score = band.score(value, &settings);
                reasons = LASTING;
            }
            self.learn(&observation, is_out);
        }
        let verdict = Verdict::judged(Some(band.expectation(&settings)), score, settings.threshold, reasons);
        Verdict { is_inconclusive: is_dead && !is_out, ..verdict }
    }

    #[inline]
    fn observe(&self, bucket: Bucket, slot: usize, value: f64) -> Observation {
        let place = BucketPlace { local: bucket.local, ordinary: self.forecast.expected(slot), sample: bucket.sample };
        let error = self.transform.apply(value) - self.transform.apply(place.ordinary);
        Observation { number: bucket.number, slot, place, value, error, spread: self.spreads.at(place) }
    }

    #[inline]
    fn band(&self, observation: &Observation, outlook: Option<Outlook>, slack: f64) -> Band {
        let transform = self.transform;
        let expected = outlook.and_then(|outlook| outlook.required).unwrap_or(observation.place.ordinary);
        let center = transform.apply(expected);
        let spread = observation.spread.now;
        let mut sides = [BandSide { start: expected, spread, growth: 0.0 }; 2];
        let noise = if spread > 0.0 { spread / center.abs() } else { 0.0 };
        sides[usize::from(center >= -spread)].growth = match transform {
            // Values of both signs have no floor at 0 to skew them, and a median has no long tail.
            Transform::Linear if self.spreads.has_both_signs() || self.quantity == Quantity::Median => {
                noise.min(MOST_GROWTH / 2.0)
            }
            Transform::Linear => noise.min(MOST_GROWTH),
            Transform::Root => (ROOT_GROWTH * noise * noise).min(MOST_GROWTH),
            Transform::Arcsine => 0.0,
        };
        if transform == Transform::Root {
            let shrunk = spread * (1.0 - (LOW_SHRINK * noise).min(MOST_LOW_SHRINK));
            sides[0].spread = shrunk.max(spread.min(self.spreads.chance_with_margin(expected)));
        }
        if let Some(outlook) = outlook {
            self.widen(&mut sides, outlook, center, observation.place.ordinary);
        }
        sides[0].start = transform.clamp(sides[0].start - expected.abs() * slack);
        sides[1].start += expected.abs() * slack;
        Band { expected, transform, sides }
    }

    /// Makes room for what days like this one have done.
    fn widen(&self, [below, above]: &mut [BandSide; 2], outlook: Outlook, center: f64, ordinary: f64) {
        let transform = self.transform;
        let [lowest, highest] = [outlook.lowest, outlook.highest].map(|end| transform.apply(end));
        let beyond = |end: f64| transform.undo(center + (end - center) * (1.0 + HOLIDAY_MARGIN));
        below.start = below.start.min(beyond(lowest).max(if transform == Transform::Root {
            outlook.lowest * LEAST_HOLIDAY_SHARE
        } else {
            f64::MIN
        }));
        above.start = above.start.max(beyond(highest));
        if outlook.required.is_some() {
            // The range of three or four normal values is about two standard deviations.
            below.spread = below.spread.max((highest - lowest) / 2.0);
            above.spread = above.spread.max(below.spread);
        }
        if transform == Transform::Root && below.start < ordinary {
            below.spread *= (below.start / ordinary).sqrt().max(QUIETEST_SPREAD);
        }
    }

    /// The band that shows a lasting change, if this bucket is part of one.
    #[inline]
    fn look_for_lasting(&mut self, observation: &Observation) -> Option<Band> {
        let limit = self.settings.threshold.limit;
        let spread = observation.spread.usual;
        let departure =
            |error: f64| self.forecast.departure(observation.place.ordinary, self.value_at(observation, error));
        let shown = departure(observation.error.clamp(-limit * spread, limit * spread));
        let spread = (departure(spread) - departure(-spread)) / 2.0;
        let level = self.forecast.level();
        let change = self.lasting.observe(level, shown, spread, self.forecast.level_gain)?;
        let is_part = (level + shown - change.level_before) / change.size >= LEAST_PART_OF_CHANGE;
        if change.spreads <= limit || !is_part {
            return None;
        }
        let before = self.forecast.shifted(observation.place.ordinary, change.level_before - level);
        let band = Band::implied(self.transform, before, observation.value, change.spreads);
        let is_flagged = band.score(observation.value, &self.settings) * change.size.signum() > limit;
        is_flagged.then(|| self.lasting.count_flag()).map(|()| band)
    }

    #[inline]
    fn value_at(&self, observation: &Observation, error: f64) -> f64 {
        let transform = self.transform;
        if error == observation.error {
            observation.value
        } else {
            transform.undo(transform.apply(observation.place.ordinary) + error)
        }
    }

    /// Keeps an unusual bucket as a precedent. A load that was missed is still due next month.
    #[inline]
    fn remember(&mut self, observation: &Observation, outlook: Option<Outlook>, is_out: bool, was_dead: bool) {
        let missed = outlook.and_then(|outlook| outlook.required).filter(|_| is_out && observation.value == 0.0);
        let is_fault =
            was_dead || self.streak.is_some_and(|streak| streak.has_settled(observation.number, self.settings.unit()));
        if missed.is_some() || (observation.is_beyond(UNUSUAL) && !is_fault) {
            self.precedents.record(Precedent {
                local: observation.place.local,
                value: missed.unwrap_or(observation.value),
                ordinary: observation.place.ordinary,
                level: self.forecast.level(),
                rules: outlook.map(|outlook| outlook.rules[usize::from(observation.error > 0.0)]).unwrap_or_default(),
            });
        }
    }

    #[inline]
    fn learn(&mut self, observation: &Observation, is_out: bool) {
        let Observation { place, spread, error, .. } = *observation;
        if !is_out || self.streak.is_none() {
            self.spreads.learn_error(place, spread, error, is_out);
        }
        if !is_out {
            let most = if spread.usual > 0.0 { FORECAST_CLIP * spread.usual } else { f64::INFINITY };
            let value = self.value_at(observation, error.clamp(-most, most));
            self.forecast.learn(observation.slot, value, self.spreads.trust(place, spread));
            self.spreads.learn_value(observation.value, place.sample);
            self.learn_emptiness(place.ordinary, observation.value);
        }
        if is_out || self.forecast.is_telling(place.ordinary) {
            self.spreads.learn_turbulence(spread, error);
            self.follow_streak(observation, is_out);
        }
    }

    #[inline]
    fn learn_emptiness(&mut self, ordinary: f64, value: f64) {
        if self.transform == Transform::Root && ordinary > 0.0 && self.forecast.is_telling(ordinary) {
            self.spreads.learn_emptiness(value == 0.0);
        }
    }

    #[inline]
    fn follow_streak(&mut self, observation: &Observation, is_out: bool) {
        let is_high = observation.error > 0.0;
        let goes_on = |streak: &Streak| streak.is_high == is_high && (is_out || observation.is_beyond(FORECAST_CLIP));
        self.streak = self.streak.filter(goes_on).or(is_out.then(|| Streak::new(observation.number, is_high)));
        let Some(streak) = &mut self.streak else { return };
        streak.add(observation.place.ordinary, observation.value);
        if streak.has_settled(observation.number, self.settings.unit())
            && !(self.quantity.is_additive() && streak.is_dead())
        {
            let Streak { ordinary, actual, .. } = *streak;
            self.adopt(ordinary, actual);
        }
    }

    /// Moves the forecast to the average level of the accepted buckets so far.
    fn accept(&mut self, slot: usize, value: f64) {
        let ordinary = self.forecast.expected(slot);
        if self.forecast.is_telling(ordinary) {
            self.adopt(ordinary, ordinary + (value - ordinary) / self.accepted);
        }
    }

    fn adopt(&mut self, ordinary: f64, actual: f64) {
        self.forecast.adopt(ordinary, actual);
        let grows = self.transform == Transform::Root && ordinary < actual && actual < LARGEST_FACTOR * ordinary;
        self.spreads.rescale(if grows { (actual / ordinary).sqrt() } else { 1.0 });
        self.lasting.restart();
        self.streak = None;
    }

    fn learn_unjudged(&mut self, bucket: Bucket, slot: usize, value: f64) {
        self.spreads.learn_value(value, bucket.sample);
        match &mut self.early {
            Some(early) => early.push(Early::new(bucket, slot, value)),
            None => self.forecast.seed(slot, value),
        }
    }

    /// Ends the warm-up if it has been long enough, whether or not every bucket in it had a value.
    #[inline]
    fn is_warm(&mut self, elapsed: i64) -> bool {
        let min_rows = self.settings.min_rows;
        let is_enough = |early: &mut Vec<Early, H>| {
            // An error takes two values of one slot.
            let mut slots = early.iter().map(|bucket| bucket.slot);
            elapsed >= min_rows as i64
                && early.len() >= min_rows.min(LEAST_VALUES)
                && slots.next_back().is_some_and(|last| slots.any(|slot| slot == last))
        };
        if let Some(early) = self.early.take_if(is_enough) {
            self.end_warm_up(early);
        }
        self.early.is_none()
    }

    #[cold]
    fn end_warm_up(&mut self, mut early: Vec<Early, H>) {
        let transform = self.transform;
        warm_up::screen(&mut early, self.settings.season, |value| transform.apply(value), self.spreads.chance(0.0));
        for &Early { local, slot, value, median, stands_out, .. } in &early {
            match stands_out {
                true => self.precedents.record(Precedent { local, value, ordinary: median, ..Precedent::default() }),
                false => self.forecast.seed(slot, value),
            }
        }
        for &Early { local, slot, value, sample, .. } in early.iter().filter(|bucket| !bucket.stands_out) {
            let ordinary = self.forecast.expected(slot);
            let count = self.forecast.count(slot);
            if count > 1.0 {
                // The value is part of its own forecast, which a later one will not be.
                let error =
                    (transform.apply(value) - transform.apply(ordinary)) * ((count + 1.0) / (count - 1.0)).sqrt();
                self.spreads.seed_error(BucketPlace { local, ordinary, sample }, error);
                self.learn_emptiness(ordinary, value);
            }
        }
    }
}
