//! `modified_zscore_agg`, `zscore_median` and `zscore_mad`.
//!
//! They differ only in their final function, so PostgreSQL keeps one state for all three.

use std::cell::RefCell;

use bytemuck::{cast_slice, cast_slice_mut};

use super::stored::BaselineWriter;
use crate::pg::aggregate::{Deserialized, Internal};
use crate::pg::call::{Call, sql_functions};
use crate::pg::memory::{Buffer, Memory};
use crate::pg::record::ResultRow;
use crate::pg::types::Bytea;
use crate::pg::window_api::FrameClause;
use crate::spill::bag::{Bag, Store};
use crate::spill::per_context;
use crate::spill::shared_files::Received;
use crate::spill::tape::Readers;
use crate::stats::{Exclusion, Method, Queue, Selector, SlidingMedian, SlidingOrder, Value, Values, method};

type MedianState<'group> = Internal<'group, Collected<'group>>;

enum Collected<'group> {
    /// Asked once, at the end.
    Group(Bag<'group>, &'group RefCell<Store<'group>>),
    /// Asked at every row of a window.
    Frame(&'group mut Queue<Memory<'group>, SlidingOrder<Memory<'group>>>),
}

type CachedSelector<'site> = &'site RefCell<Selector<Memory<'site>>>;

impl<'group> Collected<'group> {
    fn new(call: &Call, memory: Memory<'group>) -> Self {
        // With an exclusion, the executor starts again for every row.
        let is_incremental =
            |clause: &FrameClause| !clause.is_whole_partition() && clause.exclusion() == Exclusion::Nothing;
        if let Some(clause) = FrameClause::of_aggregate(call).filter(is_incremental) {
            return Self::Frame(memory.keep(Queue::new(memory.for_frame(), clause.starts_at_first_row())));
        }
        let readers = if call.is_partial_aggregate() { Readers::WholeQuery } else { Readers::ThisProcess };
        let store = per_context::store(memory, readers);
        Self::Group(Bag::new(&store.borrow()), store)
    }

    #[inline]
    fn finish<T>(
        &mut self,
        of_group: impl FnOnce(&mut dyn Values) -> T,
        of_frame: impl FnOnce(&mut SlidingMedian<Memory<'group>>) -> T,
    ) -> T {
        match self {
            Self::Group(bag, store) => of_group(&mut bag.contents(&mut store.borrow_mut())),
            Self::Frame(frame) => of_frame(frame.summary()),
        }
    }
}

sql_functions!(
    /// Adds a value.
    fn zscore_median_step(call: &Call, state: MedianState<'group>, x: Option<Value>) -> MedianState<'group> {
        let mut state = state;
        let x = x.unwrap_or(Value::NULL);
        match state.get_or_insert_with(call, |memory| Collected::new(call, memory)) {
            Collected::Group(bag, store) => bag.push(&mut store.borrow_mut(), x),
            Collected::Frame(frame) => frame.push(x),
        }
        state
    }

    /// Removes a value from a sliding frame. NULL makes the executor start the frame again.
    fn zscore_median_leave(_call: &Call, state: MedianState<'group>) -> Option<MedianState<'group>> {
        let mut state = state;
        let Collected::Frame(frame) = state.get()? else { return None };
        frame.drop_oldest();
        Some(state)
    }

    /// Packs a worker's state. Spilled values travel by file.
    fn zscore_median_serialize(call: &'call Call, state: MedianState<'group>) -> Option<Bytea<'call>> {
        let mut state = state;
        let Collected::Group(bag, store) = state.get()? else { return None };
        let mut packed = Buffer::new_in(call.result_memory());
        bag.pack(&mut store.borrow_mut(), &mut packed);
        Some(Bytea::new(cast_slice(packed.leak())))
    }

    /// Aligns a packed state for `zscore_median_combine`, its only reader.
    fn zscore_median_deserialize(call: &'call Call, bytes: Option<Bytea>) -> Option<Internal<'call, &'call [u64]>> {
        let bytes = bytes?;
        let mut packed = Buffer::new_in(call.result_memory());
        packed.resize(bytes.len() / size_of::<u64>(), 0u64);
        cast_slice_mut(&mut packed).copy_from_slice(&bytes);
        Some(Internal::new(call.result_memory(), packed.leak()))
    }

    /// Adds a packed state.
    fn zscore_median_combine(
        call: &Call<'site>,
        #[cache] received: &mut Option<&'site mut Received>,
        state: MedianState<'group>,
        packed: Deserialized<'call, &'call [u64]>,
    ) -> MedianState<'group> {
        let (mut state, mut packed) = (state, packed.0);
        let received = received.get_or_insert_with(|| call.site_memory().keep_until_reset(Received::new()));
        let collected = state.get_or_insert_with(call, |memory| Collected::new(call, memory));
        if let (Collected::Group(bag, store), Some(packed)) = (collected, packed.get()) {
            bag.merge_packed(&mut store.borrow_mut(), packed).into_iter().for_each(|file| received.add(file));
        }
        state
    }

    /// The result of `zscore_median`.
    fn zscore_median_final(
        call: &Call<'site>,
        #[cache] selector: &mut Option<CachedSelector<'site>>,
        state: MedianState<'group>,
    ) -> Option<f64> {
        let mut state = state;
        let selector = selector.get_or_insert_with(|| per_context::selector(call.site_memory()));
        state
            .get()?
            .finish(|values| method::median(values, &mut selector.borrow_mut()), |frame| Some(frame.median()?.get()))
    }

    /// The result of `zscore_mad`.
    fn zscore_mad_final(
        call: &Call<'site>,
        #[cache] selector: &mut Option<CachedSelector<'site>>,
        state: MedianState<'group>,
    ) -> Option<f64> {
        let mut state = state;
        let selector = selector.get_or_insert_with(|| per_context::selector(call.site_memory()));
        state.get()?.finish(|values| method::mad(values, &mut selector.borrow_mut()), SlidingMedian::mad)
    }

    /// The result of `modified_zscore_agg`.
    fn modified_zscore_agg_final(
        call: &'call Call<'site>,
        #[cache] cache: &mut Option<(CachedSelector<'site>, BaselineWriter<'site>)>,
        state: MedianState<'group>,
    ) -> ResultRow<'call> {
        let mut state = state;
        let (selector, writer) = cache.get_or_insert_with(|| {
            (per_context::selector(call.site_memory()), BaselineWriter::of_result(call, Method::Modified))
        });
        let of_group = |values: &mut dyn Values| *Method::Modified.fit(values, &mut selector.borrow_mut()).get(false);
        let fit = state.get().map(|state| state.finish(of_group, SlidingMedian::fit));
        writer.write(call.result_memory(), &fit.unwrap_or_default())
    }
);
