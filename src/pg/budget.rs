//! How `work_mem` is divided. The shares that one job uses add up to about the whole. All are in bytes.

use super::settings::work_mem;

/// For a job that keeps values and fits them, such as a window function, an aggregate node or a profile.
#[derive(Clone, Copy)]
pub struct FitBudget {
    pub values: usize,
    pub selection: usize,
}

impl FitBudget {
    /// For one of `jobs` that run side by side.
    pub fn shared_by(jobs: usize) -> Self {
        let half = work_mem() / jobs / 2;
        Self { values: half, selection: half }
    }

    pub fn whole() -> Self {
        Self::shared_by(1)
    }
}

/// For the plan node.
pub struct ScanBudget {
    pub groups: usize,
    pub rows: usize,
    pub fit: FitBudget,
}

impl ScanBudget {
    pub fn get() -> Self {
        let eighth = work_mem() / 8;
        Self { groups: 4 * eighth, rows: eighth, fit: FitBudget { values: 2 * eighth, selection: eighth } }
    }
}

/// For the plan node, when it takes one partition at a time.
pub struct PartitionBudget {
    /// The rows that are sorted at once. Their index takes about as much again.
    pub bucket: usize,
    /// For all the buckets that wait, and again for the runs of one that is merged.
    pub buffers: usize,
    pub spool: usize,
    /// For the values and sort keys of one partition.
    pub values: usize,
    pub fit: FitBudget,
}

impl PartitionBudget {
    /// A larger bucket would fall out of the processor's cache, and take long to sort with no way to cancel.
    const MOST_BUCKET_BYTES: usize = 16 << 20;

    pub fn get() -> Self {
        let sixteenth = work_mem() / 16;
        Self {
            bucket: (4 * sixteenth).min(Self::MOST_BUCKET_BYTES),
            buffers: 4 * sixteenth,
            spool: sixteenth,
            values: sixteenth,
            fit: FitBudget { values: sixteenth, selection: sixteenth },
        }
    }
}

/// For bringing a report's rows together by group.
pub fn for_sort() -> usize {
    work_mem()
}

/// For the points of a chart or a series. The rest is for a fit, or for the query that gives them.
pub fn for_points() -> usize {
    work_mem() / 2
}

/// For the keys of a series' groups.
pub fn for_group_keys() -> usize {
    work_mem() / 8
}
