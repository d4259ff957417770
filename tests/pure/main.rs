//! Tests of the code that knows nothing of PostgreSQL. They need no server.
//!
//! The extension links only into a server, so its pure modules are compiled again here, under their own paths.

#[allow(dead_code, unused_imports, reason = "the extension uses more of it than the tests do")]
#[path = "../../src/stats/mod.rs"]
mod stats;

#[allow(dead_code, unused_imports, reason = "the extension uses more of it than the tests do")]
#[path = "../../src/monitor"]
mod monitor {
    pub mod detect;
}

#[allow(dead_code, unused_imports, reason = "the extension uses more of it than the tests do")]
#[path = "../../src/explore"]
mod explore {
    pub mod chart;
}

mod almanac;
mod bands;
mod bounds;
mod categories;
mod charts;
mod detectors;
mod envelope;
mod frames;
mod growth;
mod joint;
mod medians;
mod moments;
mod numbers;
mod selection;
mod values;

use allocator_api2::alloc::Global;

/// Rust's own heap, and no one to cancel the work.
impl stats::Host for Global {
    fn allow_cancel(&self) {}
}
