//! What the tests, the benchmark and the reference checks share. All of them are plain clients of
//! the server that `scripts/with-server` starts.

mod cluster;
mod db;
pub mod oracle;
pub mod samples;
pub mod shops;
pub mod simulation;
pub mod stored_objects;
pub mod stress;

pub use cluster::Cluster;
pub use db::{Db, project_path};
