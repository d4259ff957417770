//! The test suite. `make test` runs it against a throwaway server.

mod docs;
mod inputs;
mod scores;
mod window_frames;
mod window_limits;
