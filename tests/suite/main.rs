//! The test suite. `make test` runs it against a throwaway server.

mod aggregates;
mod baselines;
mod charts;
mod checks;
mod checks_in_production;
mod checks_security;
mod docs;
mod explore;
mod inputs;
mod installation;
mod scan_differential;
mod scan_plans;
mod scores;
mod series;
mod shards;
mod stress;
mod window_frames;
mod window_limits;
