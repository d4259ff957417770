//! `modified_zscore_agg`, `zscore_median` and `zscore_mad`.
//!
//! They differ only in their final function, so PostgreSQL keeps one state for all three.

use bytemuck::{cast_slice, cast_slice_mut};
use pgrx::pg_sys::Datum;

use super::stored::Writer;
use crate::pg::call::{Call, sql_functions};
use crate::pg::datum::{Fields, float_datum};
use crate::pg::memory::{Buffer, Memory};
use crate::pg::window_api::{Exclusion, FrameClause};
use crate::pg::{settings, varlena};
use crate::spill::bag::{Bag, Store};
use crate::spill::shared_files::Received;
use crate::spill::tape::Readers;
use crate::stats::{Fit, Method, Selector, SlidingMedian, Values};

/// The pointers lead into the same memory context as the state.
enum State {
    /// Asked once, at the end. The groups of one plan node share the store and its budget.
    Group(Bag<'static>, *mut Store<'static>),
    /// Asked at every row of a window.
    Frame(*mut SlidingMedian<Memory<'static>>),
}

impl State {
    fn new(call: Call, memory: Memory<'static>) -> Self {
        // With an exclusion, the executor starts again for every row.
        let is_incremental =
            |clause: FrameClause| !clause.is_whole_partition() && clause.exclusion() == Exclusion::Nothing;
        if FrameClause::of_aggregate(call).is_some_and(is_incremental) {
            return Self::Frame(memory.keep(SlidingMedian::new(memory.for_frame())));
        }
        let readers = if call.is_partial_aggregate() { Readers::WholeQuery } else { Readers::ThisProcess };
        let store = memory.singleton(|| Store::new(memory, settings::work_mem() / 2, readers));
        // SAFETY: the store was just made or found.
        Self::Group(Bag::new(unsafe { &*store }), store)
    }

    #[inline]
    fn parts(&mut self) -> Parts<'_> {
        // SAFETY: the pointers live as long as the state, and one support function runs at a time.
        unsafe {
            match self {
                Self::Group(bag, store) => Parts::Group(bag, &mut **store),
                Self::Frame(frame) => Parts::Frame(&mut **frame),
            }
        }
    }
}

enum Parts<'a> {
    Group(&'a mut Bag<'static>, &'a mut Store<'static>),
    Frame(&'a mut SlidingMedian<Memory<'static>>),
}

#[inline]
fn existing<'a>(call: Call) -> Option<Parts<'a>> {
    // SAFETY: these functions are declared together, with `State` as their state.
    unsafe { call.state::<State>(0) }.map(State::parts)
}

#[inline]
fn update(call: Call, change: impl FnOnce(Parts)) -> Option<Datum> {
    // SAFETY: as in `existing`.
    let state = unsafe { call.state_or_new(|memory| State::new(call, memory)) };
    change(state.parts());
    Some(std::ptr::from_mut(state).into())
}

sql_functions!(
    /// Adds a value.
    fn zscore_median_step(call: Call) -> Option<Datum> {
        let x = call.x(1);
        update(call, |parts| match parts {
            Parts::Group(bag, store) => bag.push(store, x),
            Parts::Frame(frame) => frame.insert(x),
        })
    }

    /// Removes a value from a sliding frame. NULL makes the executor start the frame again.
    fn zscore_median_leave(call: Call) -> Option<Datum> {
        let Parts::Frame(frame) = existing(call)? else { return None };
        call.datum(0).filter(|_| frame.remove(call.x(1)))
    }

    /// Packs a worker's state. Spilled values travel by file.
    fn zscore_median_serialize(call: Call) -> Option<Datum> {
        let Parts::Group(bag, store) = existing(call)? else { return None };
        let mut packed = Buffer::new_in(call.result_memory());
        bag.pack(store, &mut packed);
        Some(varlena::datum(cast_slice(&packed)))
    }

    /// Aligns a packed state for `zscore_median_combine`, its only reader.
    fn zscore_median_deserialize(call: Call) -> Option<Datum> {
        let (bytes, memory) = (call.bytes(0)?, call.result_memory());
        let mut packed = Buffer::new_in(memory);
        packed.resize(bytes.len() / 8, 0u64);
        cast_slice_mut(&mut packed).copy_from_slice(bytes);
        Some(std::ptr::from_mut(memory.keep(packed)).into())
    }

    /// Adds a packed state.
    fn zscore_median_combine(call: Call) -> Option<Datum> {
        // SAFETY: the first lives as long as the call's site. The second comes from `zscore_median_deserialize`.
        let (received, packed) = unsafe {
            let received = call.cached(|| call.site_memory().keep_until_reset(Received::new()));
            (received, call.state::<Buffer<u64>>(1))
        };
        update(call, |parts| {
            if let (Parts::Group(bag, store), Some(packed)) = (parts, packed) {
                bag.merge_packed(store, packed).into_iter().for_each(|file| received.add(file));
            }
        })
    }

    /// The result of `zscore_median`.
    fn zscore_median_final(call: Call) -> Option<Datum> {
        let selector = call.cached(|| new_selector(call));
        finish(call, |values| selector.median(values), SlidingMedian::median)?.map(|median| float_datum(median.get()))
    }

    /// The result of `zscore_mad`.
    fn zscore_mad_final(call: Call) -> Option<Datum> {
        let selector = call.cached(|| new_selector(call));
        finish(call, |values| selector.mad(values), SlidingMedian::mad)?.map(float_datum)
    }

    /// The result of `modified_zscore_agg`.
    fn modified_zscore_agg_final(call: Call) -> Option<Datum> {
        let (selector, writer) = call.cached(|| (new_selector(call), Writer::new(call, Method::Modified)));
        let fit: Option<Fit> = finish(call, |values| selector.fit(values), SlidingMedian::fit);
        Some(writer.write(&fit.unwrap_or_default()))
    }
);

fn new_selector(call: Call) -> Selector<Memory<'static>> {
    Selector::new(call.site_memory(), settings::work_mem() / 2)
}

#[inline]
fn finish<T>(
    call: Call,
    of_group: impl FnOnce(&mut dyn Values) -> T,
    of_frame: impl FnOnce(&mut SlidingMedian<Memory<'static>>) -> T,
) -> Option<T> {
    existing(call).map(|parts| match parts {
        Parts::Group(bag, store) => of_group(&mut bag.contents(store)),
        Parts::Frame(frame) => of_frame(frame),
    })
}
