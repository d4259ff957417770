//! The statistics behind every score. Nothing here knows of PostgreSQL.
#![forbid(unsafe_code)]

mod bounds;
mod exact_sum;
mod fit;
mod frame;
pub mod joint;
mod median;
pub mod method;
mod moments;
mod node_pool;
mod rank_tree;
mod rows;
mod scale;
mod selection;
mod sliding;
mod sliding_median;
mod sliding_moments;
mod value;

pub use fit::{Direction, Fit, Rules, Threshold};
pub use frame::{Exclusion, FrameEngine, FrameRows};
pub use median::larger;
pub use method::{Basis, Fitted, Method};
pub use moments::Moments;
pub use rows::Rows;
pub use selection::{Selector, Values};
pub use sliding::{Queue, SlidingOrder};
pub use sliding_median::SlidingMedian;
pub use sliding_moments::{SlidingMoments, Term};
pub use value::{FIRST_INEXACT_INTEGER, Value};

/// What the statistics need from the program around them: memory, and a way to be stopped.
pub trait Host: allocator_api2::alloc::Allocator + Copy {
    /// Called often in every long loop. It unwinds to cancel the work.
    fn allow_cancel(&self);
}
