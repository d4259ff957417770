//! What the planner tells the executor.

#![forbid(unsafe_code)]

use serde::{Deserialize, Serialize};

use super::output::Output;
use crate::pg::frame::ConstantFrame;
use crate::pg::row::Key;
use crate::stats::{Direction, Method, Threshold};

/// The node's scan tuple is its columns followed by its scores.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Each column's index in the child's rows. It is a partition key, an `x`, or a value to pass through.
    pub columns: Vec<usize>,
    pub keys: Vec<Key>,
    pub scores: Vec<Score>,
    /// The ORDER BY of the windows with moving frames.
    pub order: Vec<Key>,
    pub grouping: Grouping,
    /// Unless this is empty, an outer query wants only the rows that pass one of these.
    pub early_qual: Vec<OutlierTest>,
    pub top: Option<TopRows>,
}

impl Layout {
    /// For one series whose frames all count rows: how many before and after a row decide its scores.
    pub fn reach(&self) -> Option<[u64; 2]> {
        let widest = self.scores.iter().try_fold([0, 0], |[before, after], score| {
            score.frame?.reach().map(|reach| [reach[0].max(before), reach[1].max(after)])
        });
        widest.filter(|_| self.keys.is_empty())
    }

    pub fn counts_rows(&self) -> bool {
        self.scores.iter().filter_map(|score| score.frame).any(|frame| frame.counts_rows())
    }

    pub fn has_moving_frames(&self) -> bool {
        self.scores.iter().any(|score| score.frame.is_some())
    }
}

/// How the node brings the rows of a group together.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Grouping {
    /// It holds all the groups at once.
    #[default]
    Hashed,
    /// The child delivers its rows group by group.
    Presorted,
    /// It divides the rows into buckets, and sorts each.
    Partitioned,
}

/// One window call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Score {
    pub column: usize,
    pub method: Method,
    pub output: Output,
    pub function: u32,
    /// `None` is the whole partition.
    pub frame: Option<ConstantFrame>,
    /// The index in `custom_exprs` of its first option.
    pub options: usize,
}

/// The query wants only so many rows, those whose score lies farthest in a direction.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TopRows {
    pub score: usize,
    pub direction: Direction,
    pub count: usize,
}

/// `is_outlier` of one of the scores.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OutlierTest {
    pub score: usize,
    pub threshold: Threshold,
}
