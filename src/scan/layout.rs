//! What the planner tells the executor.

#![forbid(unsafe_code)]

use serde::{Deserialize, Serialize};

use crate::pg::row::Key;
use crate::stats::{Method, Threshold};

/// The node's scan tuple is its columns followed by its scores.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Each column's index in the child's rows. It is a partition key, an `x`, or a value to pass through.
    pub columns: Vec<usize>,
    pub keys: Vec<Key>,
    pub scores: Vec<Score>,
    /// Whether the child delivers its rows group by group.
    pub is_presorted: bool,
    /// Unless this is empty, an outer query wants only the rows that pass one of these.
    pub early_qual: Vec<OutlierTest>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Score {
    pub column: usize,
    pub method: Method,
    pub function: u32,
    /// The index in `custom_exprs` of its first option.
    pub options: usize,
}

/// `is_outlier` of one of the scores.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OutlierTest {
    pub score: usize,
    pub threshold: Threshold,
}
