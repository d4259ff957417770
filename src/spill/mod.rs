//! Containers that stay within a memory budget, and move the rest to temporary files.

pub mod bag;
pub mod block;
pub mod per_context;
pub mod sequence;
pub mod shared_files;
pub mod spool;
pub mod summary;
pub mod tape;
mod temp_file;

/// Registers the callbacks that clean up after a query.
pub fn init() {
    temp_file::init();
    shared_files::init();
}
