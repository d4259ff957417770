//! Anomaly detection inside PostgreSQL queries.
//!
//! The SQL declarations are in `sql/`; `docs/architecture.md` explains how the modules fit together.

mod baseline;
mod entry_points;
mod explore;
mod monitor;
mod pg;
mod scan;
mod source;
mod spill;
mod sql_files;
mod stats;
mod window;

pgrx::pg_module_magic!();

/// Runs when a process loads the library.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn _PG_init() {
    pg::guard::entry(|| {
        pg::init();
        spill::init();
        scan::init();
    });
}
