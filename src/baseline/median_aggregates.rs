//! `modified_zscore_agg`, `zscore_median` and `zscore_mad`.
//!
//! They differ only in their final function, so PostgreSQL keeps one state for all three.

use std::cell::RefCell;

use bytemuck::{cast_slice, cast_slice_mut};

use super::stored::Writer;
use crate::pg::aggregate::{Deserialized, Internal};
use crate::pg::call::{Call, sql_functions};
use crate::pg::memory::{Buffer, Memory, PerContext};
use crate::pg::record::ResultRow;
use crate::pg::settings;
use crate::pg::types::Bytea;
use crate::pg::window_api::{Exclusion, FrameClause};
use crate::spill::bag::{Bag, Store};
use crate::spill::shared_files::Received;
use crate::spill::tape::Readers;
use crate::stats::{Method, Selector, SlidingMedian, Value, Values};

type State<'group> = Internal<'group, Collected<'group>>;

enum Collected<'group> {
    /// Asked once, at the end.
    Group(Bag<'group>, &'group RefCell<Store<'group>>),
    /// Asked at every row of a window.
    Frame(&'group mut SlidingMedian<Memory<'group>>),
}

/// The groups and aggregates of one plan node share a store and its budget.
struct SharedStore;

impl PerContext for SharedStore {
    type In<'m> = Store<'m>;
}

/// The aggregates of one query finish one at a time, so they share a selector and its buffer.
struct SharedSelector;

impl PerContext for SharedSelector {
    type In<'m> = Selector<Memory<'m>>;
}

type CachedSelector<'site> = &'site RefCell<Selector<Memory<'site>>>;

impl<'group> Collected<'group> {
    fn new(call: &Call, memory: Memory<'group>) -> Self {
        // With an exclusion, the executor starts again for every row.
        let is_incremental =
            |clause: FrameClause| !clause.is_whole_partition() && clause.exclusion() == Exclusion::Nothing;
        if FrameClause::of_aggregate(call).is_some_and(is_incremental) {
            return Self::Frame(memory.keep(SlidingMedian::new(memory.for_frame())));
        }
        let readers = if call.is_partial_aggregate() { Readers::WholeQuery } else { Readers::ThisProcess };
        // SAFETY: a store only ever allocates from its own memory.
        let store =
            unsafe { memory.shared::<SharedStore>(|memory| Store::new(memory, settings::work_mem() / 2, readers)) };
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
            Self::Frame(frame) => of_frame(frame),
        }
    }
}

sql_functions!(
    /// Adds a value.
    fn zscore_median_step(call: &Call, state: State<'group>, x: Option<Value>) -> State<'group> {
        let mut state = state;
        let x = x.unwrap_or(Value::NULL);
        match state.get_or_insert_with(call, |memory| Collected::new(call, memory)) {
            Collected::Group(bag, store) => bag.push(&mut store.borrow_mut(), x),
            Collected::Frame(frame) => frame.insert(x),
        }
        state
    }

    /// Removes a value from a sliding frame. NULL makes the executor start the frame again.
    fn zscore_median_leave(_call: &Call, state: State<'group>, x: Option<Value>) -> Option<State<'group>> {
        let mut state = state;
        let Collected::Frame(frame) = state.get()? else { return None };
        frame.remove(x.unwrap_or(Value::NULL)).then_some(state)
    }

    /// Packs a worker's state. Spilled values travel by file.
    fn zscore_median_serialize(call: &'call Call, state: State<'group>) -> Option<Bytea<'call>> {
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
        state: State<'group>,
        packed: Deserialized<'call, &'call [u64]>,
    ) -> State<'group> {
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
        state: State<'group>,
    ) -> Option<f64> {
        let mut state = state;
        let selector = selector.get_or_insert_with(|| shared_selector(call));
        let median = state.get()?.finish(|values| selector.borrow_mut().median(values), SlidingMedian::median);
        Some(median?.get())
    }

    /// The result of `zscore_mad`.
    fn zscore_mad_final(
        call: &Call<'site>,
        #[cache] selector: &mut Option<CachedSelector<'site>>,
        state: State<'group>,
    ) -> Option<f64> {
        let mut state = state;
        let selector = selector.get_or_insert_with(|| shared_selector(call));
        state.get()?.finish(|values| selector.borrow_mut().mad(values), SlidingMedian::mad)
    }

    /// The result of `modified_zscore_agg`.
    fn modified_zscore_agg_final(
        call: &'call Call<'site>,
        #[cache] cache: &mut Option<(CachedSelector<'site>, Writer<'site>)>,
        state: State<'group>,
    ) -> ResultRow<'call> {
        let mut state = state;
        let (selector, writer) =
            cache.get_or_insert_with(|| (shared_selector(call), Writer::new(call, Method::Modified)));
        let fit = state.get().map(|state| state.finish(|values| selector.borrow_mut().fit(values), SlidingMedian::fit));
        writer.write(call, &fit.unwrap_or_default())
    }
);

fn shared_selector<'site>(call: &Call<'site>) -> CachedSelector<'site> {
    // SAFETY: a selector only ever allocates from its own memory.
    unsafe { call.site_memory().shared::<SharedSelector>(|memory| Selector::new(memory, settings::work_mem() / 2)) }
}
