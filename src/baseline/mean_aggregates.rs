//! `zscore_agg` and `zscore_merge`.
//!
//! Their plain state is a `bytea`, not `internal`, so that a distributed planner can ship it between
//! servers. That also lets SQL pass in any bytes at all.

use super::stored::{Reader, Writer};
use crate::pg::aggregate::{Internal, PlainState};
use crate::pg::call::{Call, sql_functions};
use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::record::{Composite, ResultRow};
use crate::pg::types::Bytea;
use crate::pg::window_api::FrameClause;
use crate::stats::{Method, Moments, Rows, SlidingMoments, Term, Value};

type FrameState<'group, T> = Internal<'group, Frame<'group, T>>;

sql_functions!(
    /// Adds a value to a plain state.
    fn zscore_agg_step(_call: &Call, state: PlainState<'call>, x: Option<Value>) -> PlainState<'call> {
        update(
            state,
            #[inline(always)]
            |moments| moments.push(x.unwrap_or(Value::NULL)),
        )
    }

    /// Adds a baseline to a plain state.
    fn zscore_merge_step(
        call: &Call<'site>,
        #[cache] reader: &mut Option<Reader<'site>>,
        state: PlainState<'call>,
        baseline: Option<Composite>,
    ) -> PlainState<'call> {
        let other = moments_of(call, reader, baseline);
        update(state, |moments| merge(moments, other))
    }

    /// Joins two plain states.
    fn zscore_agg_combine(_call: &Call, state: PlainState<'call>, other: Option<Bytea>) -> PlainState<'call> {
        let other = checked_state(other);
        checked_state(state.bytes());
        update(state, |moments| merge(moments, other))
    }

    /// The baseline of a plain state.
    fn zscore_agg_final(
        call: &'call Call<'site>,
        #[cache] writer: &mut Option<Writer<'site>>,
        state: Option<Bytea>,
    ) -> ResultRow<'call> {
        finish(call, writer, checked_state(state))
    }

    /// Adds a value to a sliding frame.
    fn zscore_agg_enter(call: &Call, state: FrameState<'group, Value>, x: Option<Value>) -> FrameState<'group, Value> {
        Frame::enter(call, state, x.unwrap_or(Value::NULL))
    }

    /// Drops the oldest value from a sliding frame.
    fn zscore_agg_leave(_call: &Call, state: FrameState<'group, Value>) -> FrameState<'group, Value> {
        Frame::leave(state)
    }

    /// The baseline of a sliding frame of values.
    fn zscore_agg_frame_final(
        call: &'call Call<'site>,
        #[cache] writer: &mut Option<Writer<'site>>,
        state: FrameState<'group, Value>,
    ) -> ResultRow<'call> {
        finish(call, writer, Frame::moments(state))
    }

    /// Adds a baseline to a sliding frame.
    fn zscore_merge_enter(
        call: &Call<'site>,
        #[cache] reader: &mut Option<Reader<'site>>,
        state: FrameState<'group, Moments>,
        baseline: Option<Composite>,
    ) -> FrameState<'group, Moments> {
        Frame::enter(call, state, moments_of(call, reader, baseline))
    }

    /// Drops the oldest baseline from a sliding frame.
    fn zscore_merge_leave(_call: &Call, state: FrameState<'group, Moments>) -> FrameState<'group, Moments> {
        Frame::leave(state)
    }

    /// The merged baseline of a sliding frame of baselines.
    fn zscore_merge_frame_final(
        call: &'call Call<'site>,
        #[cache] writer: &mut Option<Writer<'site>>,
        state: FrameState<'group, Moments>,
    ) -> ResultRow<'call> {
        finish(call, writer, Frame::moments(state))
    }
);

#[inline(always)]
fn update(mut state: PlainState<'_>, change: impl FnOnce(&mut Moments)) -> PlainState<'_> {
    if let Some(stored) = state.bytes_mut().and_then(|stored| <&mut [u8; size_of::<Moments>()]>::try_from(stored).ok())
    {
        let mut moments = bytemuck::cast(*stored);
        change(&mut moments);
        *stored = bytemuck::cast(moments);
        return state;
    }
    update_copy(state, change)
}

#[cold]
fn update_copy(mut state: PlainState<'_>, change: impl FnOnce(&mut Moments)) -> PlainState<'_> {
    let mut moments = checked_state(state.bytes());
    change(&mut moments);
    state.replace(bytemuck::bytes_of(&moments));
    state
}

fn checked_state(state: Option<Bytea>) -> Moments {
    let Some(bytes) = state.as_deref() else { return Moments::default() };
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

fn moments_of<'site>(call: &Call<'site>, reader: &mut Option<Reader<'site>>, baseline: Option<Composite>) -> Moments {
    let baseline = reader.get_or_insert_default().read(call, baseline);
    if baseline.method == Method::Modified && baseline.count > 0 {
        Report::bad_argument("a modified_zscore baseline cannot be merged")
            .detail("Medians do not merge: those of the parts do not determine that of the whole.")
            .hint("Run modified_zscore_agg over all the rows, or merge baselines from zscore_agg.")
            .raise();
    }
    Moments::of_sample(baseline.count, baseline.center, baseline.spread)
}

#[inline]
fn finish<'call, 'site>(
    call: &'call Call<'site>,
    writer: &mut Option<Writer<'site>>,
    moments: Moments,
) -> ResultRow<'call> {
    writer.get_or_insert_with(|| Writer::new(call, Method::Standard)).write(call, &moments.fit(false))
}

/// The state for a sliding frame. The executor removes rows in the order in which it added them.
struct Frame<'group, T: Term> {
    rows: Rows<Memory<'group>, T>,
    start: u64,
    /// No row will leave, so none has to be kept.
    only_grows: bool,
    moments: SlidingMoments<Memory<'group>>,
}

impl<'group, T: Term> Frame<'group, T> {
    #[inline]
    fn enter(call: &Call, mut state: FrameState<'group, T>, term: T) -> FrameState<'group, T> {
        let frame = state.get_or_insert_with(call, |memory| {
            let memory = memory.for_frame();
            let only_grows = FrameClause::of_aggregate(call).is_some_and(FrameClause::starts_at_first_row);
            Self { rows: Rows::new(memory), start: 0, only_grows, moments: SlidingMoments::new(memory) }
        });
        frame.rows.push(term);
        if frame.only_grows {
            frame.moments.slide(0..frame.rows.end(), &frame.rows);
            frame.rows.release_before(frame.rows.end());
        }
        state
    }

    #[inline]
    fn leave(mut state: FrameState<'group, T>) -> FrameState<'group, T> {
        if let Some(frame) = state.get() {
            frame.start += 1;
            frame.rows.release_before(frame.start);
        }
        state
    }

    #[inline]
    fn moments(mut state: FrameState<'group, T>) -> Moments {
        state.get().map(|frame| frame.moments.slide(frame.start..frame.rows.end(), &frame.rows)).unwrap_or_default()
    }
}
