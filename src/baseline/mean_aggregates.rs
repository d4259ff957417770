//! `zscore_agg` and `zscore_merge`.
//!
//! Their plain state is a `bytea`, not `internal`, so that a distributed planner can ship it between
//! servers. That also lets SQL pass in any bytes at all.

use super::scoring::check_merged;
use super::stored::{BaselineReader, BaselineWriter};
use crate::pg::aggregate::{Internal, PlainState};
use crate::pg::call::{Call, sql_functions};
use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::record::{Composite, ResultRow};
use crate::pg::types::Bytea;
use crate::pg::window_api::FrameClause;
use crate::stats::{Basis, Fit, Method, Moments, Queue, SlidingMoments, Term, Value};

/// The state for a sliding frame. The executor removes rows in the order in which it added them.
type QueueState<'group, T> = Internal<'group, Queue<Memory<'group>, SlidingMoments<Memory<'group>>, T>>;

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
        #[cache] reader: &mut Option<BaselineReader<'site>>,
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
        #[cache] writer: &mut Option<BaselineWriter<'site>>,
        state: Option<Bytea>,
    ) -> ResultRow<'call> {
        finish(call, writer, checked_state(state).fit(false))
    }

    /// The merged baseline of a plain state.
    fn zscore_merge_final(
        call: &'call Call<'site>,
        #[cache] writer: &mut Option<BaselineWriter<'site>>,
        state: Option<Bytea>,
    ) -> ResultRow<'call> {
        finish(call, writer, merged_fit(checked_state(state)))
    }

    /// Adds a value to a sliding frame.
    fn zscore_agg_enter(call: &Call, state: QueueState<'group, Value>, x: Option<Value>) -> QueueState<'group, Value> {
        enter(call, state, x.unwrap_or(Value::NULL))
    }

    /// Drops the oldest value from a sliding frame.
    fn zscore_agg_leave(_call: &Call, state: QueueState<'group, Value>) -> QueueState<'group, Value> {
        leave(state)
    }

    /// The baseline of a sliding frame of values.
    fn zscore_agg_frame_final(
        call: &'call Call<'site>,
        #[cache] writer: &mut Option<BaselineWriter<'site>>,
        state: QueueState<'group, Value>,
    ) -> ResultRow<'call> {
        finish(call, writer, moments_in(state).fit(false))
    }

    /// Adds a baseline to a sliding frame.
    fn zscore_merge_enter(
        call: &Call<'site>,
        #[cache] reader: &mut Option<BaselineReader<'site>>,
        state: QueueState<'group, Moments>,
        baseline: Option<Composite>,
    ) -> QueueState<'group, Moments> {
        enter(call, state, moments_of(call, reader, baseline))
    }

    /// Drops the oldest baseline from a sliding frame.
    fn zscore_merge_leave(_call: &Call, state: QueueState<'group, Moments>) -> QueueState<'group, Moments> {
        leave(state)
    }

    /// The merged baseline of a sliding frame of baselines.
    fn zscore_merge_frame_final(
        call: &'call Call<'site>,
        #[cache] writer: &mut Option<BaselineWriter<'site>>,
        state: QueueState<'group, Moments>,
    ) -> ResultRow<'call> {
        finish(call, writer, merged_fit(moments_in(state)))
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

/// The spread of the whole depends on how far apart the centers of the parts are, and those have been rounded.
fn merged_fit(moments: Moments) -> Fit {
    let fit = moments.fit(false);
    if let Some((center, spread)) = fit.center().zip(fit.spread()) {
        check_merged(center, spread);
    }
    fit
}

fn moments_of<'site>(
    call: &Call<'site>,
    reader: &mut Option<BaselineReader<'site>>,
    baseline: Option<Composite>,
) -> Moments {
    let baseline = reader.get_or_insert_default().read(call, baseline);
    if baseline.method.definition().basis != Basis::Moments && baseline.count > 0 {
        Report::bad_argument(format!("a {} baseline cannot be merged", baseline.method.name()))
            .detail("Medians do not merge: those of the parts do not determine that of the whole.")
            .hint("Run modified_zscore_agg over all the rows, or merge baselines from zscore_agg.")
            .raise();
    }
    Moments::of_sample(baseline.count, baseline.center, baseline.spread)
}

#[inline]
fn finish<'call, 'site>(
    call: &'call Call<'site>,
    writer: &mut Option<BaselineWriter<'site>>,
    fit: Fit,
) -> ResultRow<'call> {
    writer.get_or_insert_with(|| BaselineWriter::of_result(call, Method::Standard)).write(call.result_memory(), &fit)
}

#[inline]
fn enter<'group, T: Term>(call: &Call, mut state: QueueState<'group, T>, term: T) -> QueueState<'group, T> {
    let only_grows = || FrameClause::of_aggregate(call).is_some_and(FrameClause::starts_at_first_row);
    state.get_or_insert_with(call, |memory| Queue::new(memory.for_frame(), only_grows())).push(term);
    state
}

#[inline]
fn leave<T: Term>(mut state: QueueState<'_, T>) -> QueueState<'_, T> {
    if let Some(queue) = state.get() {
        queue.drop_oldest();
    }
    state
}

#[inline]
fn moments_in<T: Term>(mut state: QueueState<'_, T>) -> Moments {
    state.get().map_or_else(Moments::default, |queue| queue.summary())
}
