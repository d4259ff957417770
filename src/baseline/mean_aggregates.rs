//! `zscore_agg` and `zscore_merge`.
//!
//! Their plain state is a `bytea`, not `internal`, so that a distributed planner can ship it between
//! servers. That also lets SQL pass in any bytes at all.

use pgrx::pg_sys::{self, Datum};

use super::stored::{Reader, Writer};
use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::Fields;
use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::varlena;
use crate::pg::window_api::FrameClause;
use crate::stats::{Method, Moments, Rows, SlidingMoments, Term, Value};

sql_functions!(
    /// Adds a value to a plain state.
    fn zscore_agg_step(call: Call) -> Option<Datum> {
        let x = call.x(1);
        update(call, |moments| moments.push(x))
    }

    /// Adds a baseline to a plain state.
    fn zscore_merge_step(call: Call) -> Option<Datum> {
        let other = baseline_argument(call);
        update(call, |moments| merge(moments, other))
    }

    /// Joins two plain states.
    fn zscore_agg_combine(call: Call) -> Option<Datum> {
        let other = checked_state(call, 1);
        checked_state(call, 0);
        update(call, |moments| merge(moments, other))
    }

    /// The baseline of a plain state.
    fn zscore_agg_final(call: Call) -> Option<Datum> {
        finish(call, checked_state(call, 0))
    }

    /// Adds a value to a sliding frame.
    fn zscore_agg_enter(call: Call) -> Option<Datum> {
        Frame::enter(call, call.x(1))
    }

    /// Drops the oldest value from a sliding frame.
    fn zscore_agg_leave(call: Call) -> Option<Datum> {
        Frame::<Value>::leave(call)
    }

    /// The baseline of a sliding frame of values.
    fn zscore_agg_frame_final(call: Call) -> Option<Datum> {
        Frame::<Value>::finish(call)
    }

    /// Adds a baseline to a sliding frame.
    fn zscore_merge_enter(call: Call) -> Option<Datum> {
        Frame::enter(call, baseline_argument(call))
    }

    /// Drops the oldest baseline from a sliding frame.
    fn zscore_merge_leave(call: Call) -> Option<Datum> {
        Frame::<Moments>::leave(call)
    }

    /// The merged baseline of a sliding frame of baselines.
    fn zscore_merge_frame_final(call: Call) -> Option<Datum> {
        Frame::<Moments>::finish(call)
    }
);

#[inline]
fn update(call: Call, change: impl FnOnce(&mut Moments)) -> Option<Datum> {
    if let Some(state) = call.datum(0).filter(|_| call.is_in_aggregate()) {
        let state = state.cast_mut_ptr::<pg_sys::varlena>();
        // SAFETY: the state is the aggregate's own copy, its size is checked, and any bytes are `Moments`.
        unsafe {
            if pgrx::varatt_is_4b_u(state) && pgrx::varsize_4b(state) == pg_sys::VARHDRSZ + size_of::<Moments>() {
                let stored = state.byte_add(pg_sys::VARHDRSZ).cast::<Moments>();
                let mut moments = stored.read_unaligned();
                change(&mut moments);
                stored.write_unaligned(moments);
                return Some(state.into());
            }
        }
    }
    let mut moments = checked_state(call, 0);
    change(&mut moments);
    Some(varlena::datum(bytemuck::bytes_of(&moments)))
}

fn checked_state(call: Call, index: usize) -> Moments {
    let Some(bytes) = call.bytes(index) else { return Moments::default() };
    bytemuck::try_pod_read_unaligned(bytes).ok().filter(Moments::is_valid).unwrap_or_else(|| {
        Report::new(Code::ERRCODE_INVALID_BINARY_REPRESENTATION, "state is not a valid state of zscore_agg")
            .hint("Call the aggregate rather than its support functions.")
            .raise()
    })
}

fn merge(moments: &mut Moments, other: Moments) {
    if moments.count().saturating_add(other.count()) > i64::MAX as u64 {
        Report::new(Code::ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "the merged n is out of range for type bigint").raise();
    }
    moments.merge(other);
}

fn baseline_argument(call: Call) -> Moments {
    let baseline = call.cached(|| Reader::new(call, 1)).read(call);
    if baseline.method == Method::Modified && baseline.count > 0 {
        Report::bad_argument("a modified_zscore baseline cannot be merged")
            .detail("Medians do not merge: those of the parts do not determine that of the whole.")
            .hint("Run modified_zscore_agg over all the rows, or merge baselines from zscore_agg.")
            .raise();
    }
    Moments::of_sample(baseline.count, baseline.center, baseline.spread)
}

#[inline]
fn finish(call: Call, moments: Moments) -> Option<Datum> {
    Some(call.cached(|| Writer::new(call, Method::Standard)).write(&moments.fit(false)))
}

/// The state for a sliding frame. The executor removes rows in the order in which it added them.
struct Frame<T: Term> {
    rows: Rows<Memory<'static>, T>,
    start: u64,
    /// No row will leave, so none has to be kept.
    only_grows: bool,
    moments: SlidingMoments<Memory<'static>>,
}

impl<T: Term + 'static> Frame<T> {
    #[inline]
    fn enter(call: Call, term: T) -> Option<Datum> {
        let new = |memory: Memory<'static>| {
            let memory = memory.for_frame();
            let only_grows = FrameClause::of_aggregate(call).is_some_and(FrameClause::starts_at_first_row);
            Self { rows: Rows::new(memory), start: 0, only_grows, moments: SlidingMoments::new(memory) }
        };
        // SAFETY: each aggregate is declared with the three functions for one `T`.
        let frame = unsafe { call.state_or_new(new) };
        frame.rows.push(term);
        if frame.only_grows {
            frame.moments.slide(0..frame.rows.end(), &frame.rows);
            frame.rows.release_before(frame.rows.end());
        }
        Some(std::ptr::from_mut(frame).into())
    }

    #[inline]
    fn leave(call: Call) -> Option<Datum> {
        // SAFETY: as in `enter`.
        let frame = unsafe { call.state::<Self>(0) }?;
        frame.start += 1;
        frame.rows.release_before(frame.start);
        call.datum(0)
    }

    #[inline]
    fn finish(call: Call) -> Option<Datum> {
        // SAFETY: as in `enter`.
        let frame = unsafe { call.state::<Self>(0) };
        let moments = frame.map(|frame| frame.moments.slide(frame.start..frame.rows.end(), &frame.rows));
        finish(call, moments.unwrap_or_default())
    }
}
