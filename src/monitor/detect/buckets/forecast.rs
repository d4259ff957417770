//! What an ordinary bucket should be: a level and a seasonal shape, each smoothed exponentially (Winters, 1960).

use allocator_api2::vec::Vec;

use super::precedents::Precedent;
use crate::monitor::detect::Settings;
use crate::monitor::detect::band::Transform;
use crate::stats::Host;

/// The level follows about this share of `history`: a few days.
const LEVEL_MEMORY: f64 = 0.1;
/// A count below this says little, so the forecast follows it more slowly.
const INFORMATIVE_COUNT: f64 = 10.0;
/// Each slot follows this many times `history`: 12 seasons.
const SLOT_MEMORY: f64 = 1.5;
/// With a shorter memory, a forecast would only repeat the last value.
const LEAST_MEMORY: f64 = 2.0;
/// A slot that expects less than this share of the average is too quiet to show how the series is doing.
const QUIET_SHARE: f64 = 0.25;
/// A level is not multiplied by more than this at once, because that would blow up the noise in its shape.
pub const LARGEST_FACTOR: f64 = 100.0;

#[derive(Clone, Copy, Default)]
struct SeasonSlot {
    usual: f64,
    count: f64,
}

pub struct Forecast<H: Host> {
    transform: Transform,
    /// The logarithm of a factor for an amount, and an offset for anything else.
    level: f64,
    factor: f64,
    slots: Vec<SeasonSlot, H>,
    /// The sum of the slots' usual values.
    total: f64,
    pub level_gain: f64,
    slot_memory: f64,
}

impl<H: Host> Forecast<H> {
    pub fn new(host: H, settings: &Settings, transform: Transform) -> Self {
        let mut slots = Vec::new_in(host);
        slots.resize(settings.season.slots, SeasonSlot::default());
        let history = settings.history as f64;
        Self {
            transform,
            level: 0.0,
            factor: 1.0,
            slots,
            total: 0.0,
            level_gain: 1.0 / (LEVEL_MEMORY * history).max(LEAST_MEMORY),
            slot_memory: (SLOT_MEMORY * history / settings.season.slots as f64).max(LEAST_MEMORY),
        }
    }

    pub fn level(&self) -> f64 {
        self.level
    }

    /// How many values a slot has learned from, up to its memory.
    pub fn count(&self, slot: usize) -> f64 {
        self.slots[slot].count
    }

    #[inline]
    pub fn expected(&self, slot: usize) -> f64 {
        let usual = self.slots[slot].usual;
        self.transform.clamp(if self.is_proportional() { usual * self.factor } else { usual + self.level })
    }

    /// `value`, as it would be if the level were `change` higher.
    pub fn shifted(&self, value: f64, change: f64) -> f64 {
        self.transform.clamp(if self.is_proportional() { value * change.exp() } else { value + change })
    }

    /// How much higher the level would have to be for `value` to be expected. A quiet slot has little say.
    #[inline]
    pub fn departure(&self, expected: f64, value: f64) -> f64 {
        if !self.is_proportional() {
            return value - expected;
        }
        let size = expected.max(self.average());
        if size > 0.0 { ((value - expected) / size).clamp(-1.0, 1.0) } else { 0.0 }
    }

    /// Whether a bucket that expects this much can show how the whole series is doing.
    pub fn is_telling(&self, expected: f64) -> bool {
        !self.is_proportional() || expected >= QUIET_SHARE * self.average()
    }

    /// What a precedent would be at today's level: by itself, and as a change from an ordinary day.
    pub fn repeats_of(&self, precedent: &Precedent, ordinary: f64) -> [f64; 2] {
        let by_itself = self.shifted(precedent.value, self.level - precedent.level);
        let as_change = match self.is_proportional() && precedent.value < precedent.ordinary {
            true => ordinary * (precedent.value / precedent.ordinary),
            false => ordinary + (by_itself - self.shifted(precedent.ordinary, self.level - precedent.level)),
        };
        // A quiet Tuesday can be busier than any Saturday.
        let applies = (by_itself > ordinary) == precedent.is_high();
        let as_change = self.transform.clamp(as_change);
        [if applies { by_itself } else { as_change }, as_change]
    }

    /// `trust` is below 1 for a bucket that is noisier than most.
    #[inline]
    pub fn learn(&mut self, slot: usize, value: f64, trust: f64) {
        let pace = if self.is_proportional() { (self.average() / INFORMATIVE_COUNT).min(1.0) } else { 1.0 };
        let departure = self.departure(self.expected(slot), value);
        self.move_level(self.level_gain * pace * trust * departure);
        self.add_to_slot(slot, value, self.slot_memory / pace);
    }

    /// Learns a value without moving the level.
    pub fn seed(&mut self, slot: usize, value: f64) {
        self.add_to_slot(slot, value, self.slot_memory);
    }

    /// Takes on a new level, at which buckets that expected `expected` on average have `actual`. The shape stays.
    pub fn adopt(&mut self, expected: f64, actual: f64) {
        if !self.is_proportional() {
            self.move_level(actual - expected);
        } else if actual > 0.0 && expected > actual / LARGEST_FACTOR {
            self.move_level((actual / expected).ln());
        } else {
            // A factor leads neither to nothing nor from it.
            let factor = self.factor;
            let usual = |old: f64| if actual > 0.0 { old + (actual - expected) / factor } else { 0.0 };
            self.slots.iter_mut().for_each(|slot| slot.usual = usual(slot.usual));
            self.total = self.slots.iter().map(|slot| slot.usual).sum();
        }
    }

    fn add_to_slot(&mut self, slot: usize, value: f64, memory: f64) {
        let at_first_level = if self.is_proportional() { value / self.factor } else { value - self.level };
        let slot = &mut self.slots[slot];
        slot.count = (slot.count + 1.0).min(memory);
        let step = (at_first_level - slot.usual) / slot.count;
        slot.usual += step;
        self.total += step;
    }

    #[inline]
    fn move_level(&mut self, change: f64) {
        self.level += change;
        if self.is_proportional() {
            self.factor = self.level.exp();
        }
    }

    fn average(&self) -> f64 {
        self.total * self.factor / self.slots.len() as f64
    }

    fn is_proportional(&self) -> bool {
        self.transform == Transform::Root
    }
}
