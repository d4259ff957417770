//! A plan node for scores, in place of PostgreSQL's sort and window node.
//!
//! `run` hashes the partition key, fits every group's baselines in one pass, and scores in a second. Sorted rows
//! it takes a group at a time. `partitioned` serves moving frames, and any number of groups, foreseen or not.
//!
//! `plan` and `node` hold PostgreSQL's callbacks. The rest is safe Rust.

mod batch;
mod execution;
mod explain;
mod filter;
mod layout;
mod message;
mod node;
mod output;
mod partitioned;
mod paths;
mod plan;
mod quals;
mod query;
mod run;
mod setup;
mod time_bounds;
mod volatility;

use std::ffi::CStr;

use crate::pg::call::sql_functions;
use crate::pg::paths::PlannerHooks;
use crate::pg::planner::{SupportAnswer, SupportRequest};

const NAME: &CStr = c"zscore";

pub fn init() {
    node::init();
    PlannerHooks {
        window_paths: paths::window_paths,
        inner_bounds: time_bounds::inner_bounds,
        relation_planned: quals::push_down,
    }
    .install();
}

sql_functions!(
    /// The planner support of the window functions and aggregates. It answers nothing: being called loads the library,
    /// and so installs the planner hook in time for a connection's first query.
    fn zscore_window_support(_call: &Call, _request: SupportRequest) -> SupportAnswer {
        SupportAnswer::NONE
    }
);
