//! The times of day or week that are told apart. Times are local, in microseconds from 2000-01-01.

pub const SECOND: i64 = 1_000_000;
pub const HOUR: i64 = 3600 * SECOND;
pub const DAY: i64 = 24 * HOUR;
/// 2000-01-01, as chrono counts days.
pub const EPOCH_DAY: i64 = 730_120;
/// Weeks start on Monday, 2000-01-03.
pub const FIRST_MONDAY: i64 = 2 * DAY;

/// A day or a week cut into equal slots, or one slot for no season.
#[derive(Clone, Copy)]
pub struct Season {
    /// The usual length of a bucket, or an hour for raw values.
    pub slot_length: i64,
    pub slots: usize,
}

impl Season {
    /// How many slots lie between the first Monday and a time.
    #[inline]
    pub fn position(self, local: i64) -> i64 {
        local.saturating_sub(FIRST_MONDAY).div_euclid(self.slot_length)
    }

    #[inline]
    pub fn slot(self, local: i64) -> usize {
        self.position(local).rem_euclid(self.slots as i64) as usize
    }
}
