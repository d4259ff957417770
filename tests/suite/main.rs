//! The test suite. `make test` runs it against a throwaway server.

mod aggregates;
mod baselines;
mod charts;
mod checks;
mod checks_in_production;
mod checks_security;
mod citus;
mod docs;
mod explore;
mod inputs;
mod installation;
mod same_results;
mod scan_differential;
mod scan_plans;
mod scores;
mod series;
mod shards;
mod stress;
mod timescaledb;
mod upgrade;
mod window_frames;
mod window_limits;
