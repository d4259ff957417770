//! Notices that tell a waiting user that long work is under way.
//!
//! The work mostly happens inside a query that a report runs, so the loops that read rows call
//! [`count_row`], which does nothing much unless a report is in progress.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::error::{Code, Report};
use super::settings;

/// Reading the clock costs about as much as reading a row, so it is done rarely.
const ROWS_PER_LOOK_AT_CLOCK: u64 = 4096;

static ROWS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static CURRENT: RefCell<Option<Task>> = const { RefCell::new(None) };
}

struct Task {
    label: String,
    started: Instant,
    first_row: u64,
    last_notice: Duration,
}

/// Reports until it is dropped. It holds the task that it interrupted, if any.
pub struct Progress(Option<Task>);

impl Progress {
    pub fn start(label: String) -> Self {
        let task = Task { label, started: Instant::now(), first_row: ROWS.load(Relaxed), last_notice: Duration::ZERO };
        Self(CURRENT.replace(Some(task)))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

#[inline(always)]
pub fn count_row() {
    // A backend has one thread, so this needs no locked instruction.
    let rows = ROWS.load(Relaxed) + 1;
    ROWS.store(rows, Relaxed);
    if rows.is_multiple_of(ROWS_PER_LOOK_AT_CLOCK) {
        report_if_due();
    }
}

#[cold]
pub fn report_if_due() {
    let message = CURRENT.with_borrow_mut(|task| {
        let task = task.as_mut()?;
        let interval = settings::progress_interval()?;
        let elapsed = task.started.elapsed();
        let rows = ROWS.load(Relaxed) - task.first_row;
        (elapsed >= task.last_notice + interval).then(|| {
            task.last_notice = elapsed;
            format!("{}: {} s so far, {rows} rows handled by this process", task.label, elapsed.as_secs())
        })
    });
    if let Some(message) = message {
        Report::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, message).notice();
    }
}
