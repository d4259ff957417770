//! How long a departure stays flagged, for the rules that learn nothing from a flagged point.

use super::{Feedback, Settings};

/// By default this is two weeks.
const HISTORIES_PER_SETTLING: usize = 4;

/// A run of flagged points. One that an incident covers lasts until it is accepted. One that none covers is from before
/// the watch began, and becomes the norm after a while.
pub struct Departure {
    patience: usize,
    unrecorded: usize,
}

impl Departure {
    pub fn new(settings: &Settings) -> Self {
        Self { patience: settings.history / HISTORIES_PER_SETTLING, unrecorded: 0 }
    }

    /// Takes in a point that departs, and says whether it is the norm from now on.
    pub fn settles(&mut self, feedback: Feedback) -> bool {
        self.unrecorded += usize::from(feedback == Feedback::None);
        feedback == Feedback::Accept || self.unrecorded > self.patience
    }

    pub fn end(&mut self) {
        self.unrecorded = 0;
    }
}
