//! PostgreSQL's window function API, which pgrx does not bind, and the frame's position.
//!
//! The public API tells only whether a given row is in the frame. To learn where the frame starts
//! and ends, this file reads the executor's state. No other file does.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ops::Range;

use pgrx::pg_sys::{self, Datum, NodeTag, WindowAggState};

use super::call::Call;
use super::error::{Code, Report};
use super::field::Field;
use super::guard::import;
use super::input::Input;
use super::memory::Scratch;
use super::nodes;
use super::types::FromSql;
use crate::stats::{Exclusion, FrameRows, Value};

/// The leading fields of nodeWindowAgg.c's private `WindowObjectData`.
#[repr(C)]
struct WindowObject {
    tag: NodeTag,
    state: *mut WindowAggState,
}

const SEEK_HEAD: c_int = 1;
const SEEK_TAIL: c_int = 2;
const EXCLUDES_PEERS: u32 = pg_sys::FRAMEOPTION_EXCLUDE_GROUP | pg_sys::FRAMEOPTION_EXCLUDE_TIES;

import! {
    fn slot_getsomeattrs_int(slot: *mut pg_sys::TupleTableSlot, count: c_int);
    fn WinSetMarkPosition(window: *mut WindowObject, position: i64);
    fn WinGetFuncArgCurrent(window: *mut WindowObject, argument: c_int, is_null: *mut bool) -> Datum;
    fn WinGetFuncArgInPartition(
        window: *mut WindowObject, argument: c_int, offset: c_int, from: c_int, set_mark: bool,
        is_null: *mut bool, is_out: *mut bool,
    ) -> Datum;
    fn WinGetFuncArgInFrame(
        window: *mut WindowObject, argument: c_int, offset: c_int, from: c_int, set_mark: bool,
        is_null: *mut bool, is_out: *mut bool,
    ) -> Datum;
}

/// A window's frame clause.
#[derive(Clone, Copy)]
pub struct FrameClause {
    options: u32,
    is_ordered: bool,
}

impl FrameClause {
    pub fn new(options: c_int, is_ordered: bool) -> Self {
        Self { options: options as u32, is_ordered }
    }

    /// The clause of the window that is calling an aggregate, if a window is.
    pub fn of_aggregate(call: &Call) -> Option<Self> {
        // SAFETY: the context is NULL or a node.
        unsafe { nodes::downcast(call.context(), NodeTag::T_WindowAggState) }.map(|state| Self::of_state(state))
    }

    fn of_state(state: &WindowAggState) -> Self {
        // SAFETY: a window node's state belongs to a WindowAgg plan.
        Self::new(state.frameOptions, unsafe { (*state.ss.ps.plan.cast::<pg_sys::WindowAgg>()).ordNumCols } > 0)
    }

    pub fn exclusion(self) -> Exclusion {
        match self.options & pg_sys::FRAMEOPTION_EXCLUSION {
            0 => Exclusion::Nothing,
            pg_sys::FRAMEOPTION_EXCLUDE_CURRENT_ROW => Exclusion::CurrentRow,
            pg_sys::FRAMEOPTION_EXCLUDE_GROUP => Exclusion::Group,
            _ => Exclusion::Ties,
        }
    }

    /// Whether the frame always starts at the partition's first row.
    pub fn starts_at_first_row(self) -> bool {
        self.has(pg_sys::FRAMEOPTION_START_UNBOUNDED_PRECEDING)
            || (self.has(pg_sys::FRAMEOPTION_START_CURRENT_ROW) && self.current_row_spans_partition())
    }

    /// Whether every row's frame is its whole partition.
    pub fn is_whole_partition(self) -> bool {
        let ends_at_last_row = self.has(pg_sys::FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
            || (self.has(pg_sys::FRAMEOPTION_END_CURRENT_ROW) && self.current_row_spans_partition());
        self.starts_at_first_row() && ends_at_last_row && self.exclusion() == Exclusion::Nothing
    }

    /// Outside ROWS mode, CURRENT ROW takes in its peers, and without ORDER BY all rows are peers.
    fn current_row_spans_partition(self) -> bool {
        !self.is_ordered && !self.has(pg_sys::FRAMEOPTION_ROWS)
    }

    fn has(self, option: u32) -> bool {
        self.options & option != 0
    }
}

/// The window of a window function's call.
#[derive(Clone, Copy)]
pub struct Window<'call, 'site>(*mut WindowObject, &'call Call<'site>);

impl<'call, 'site> Window<'call, 'site> {
    #[inline]
    pub fn of(call: &'call Call<'site>) -> Self {
        // SAFETY: the context is NULL or a node, and the state's tag confirms the layout.
        let object = unsafe {
            nodes::downcast::<WindowObject, _>(call.context(), NodeTag::T_WindowObjectData)
                .filter(|object| (*object.state).ss.ps.type_ == NodeTag::T_WindowAggState)
        };
        match object {
            Some(object) => Self(object, call),
            None => Report::new(Code::ERRCODE_WRONG_OBJECT_TYPE, "a window function needs an OVER clause").raise(),
        }
    }

    pub fn clause(self) -> FrameClause {
        // SAFETY: the state is live during the call.
        FrameClause::of_state(unsafe { &*self.state() })
    }

    /// How many functions share the window.
    pub fn function_count(self) -> usize {
        // SAFETY: the state is live during the call.
        unsafe { (*self.state()).numfuncs.max(1) as usize }
    }

    /// The current row's position in its partition.
    #[inline]
    pub fn position(self) -> u64 {
        // SAFETY: the state is live during the call.
        unsafe { (*self.state()).currentpos as u64 }
    }

    /// Whether the partition has moved to disk, where every switch between readers costs a read.
    pub fn has_spilled(self) -> bool {
        // SAFETY: there is a buffer while a partition is open.
        !unsafe { pg_sys::tuplestore_in_memory((*self.state()).buffer) }
    }

    /// Evaluates an argument for the current row. It is NULL if the function has no such argument.
    #[inline(always)]
    pub fn evaluate<T: for<'a> FromSql<'a>>(self, index: usize) -> Option<T> {
        let type_id = *self.1.argument_types().get(index)?;
        // SAFETY: the argument exists and has that type, and a `T` borrows nothing from it.
        unsafe { Field::new(type_id, self.argument(index), self.1.result_memory()) }
            .get(|| format!("argument {}", index + 1))
    }

    /// Whether the arguments after the first are the same for every row.
    pub fn has_constant_options(self) -> bool {
        // SAFETY: a function's arguments are nodes.
        self.expressions().skip(1).all(|option| unsafe { (*option).type_ } == NodeTag::T_Const)
    }

    fn expressions(self) -> impl Iterator<Item = *mut pg_sys::Node> {
        // SAFETY: a window node gives each function its expression.
        unsafe {
            let function = (*(*self.1.raw()).flinfo).fn_expr;
            nodes::items(
                nodes::downcast::<pg_sys::WindowFunc, _>(function, NodeTag::T_WindowFunc).expect("a call").args,
            )
        }
    }

    /// # Safety
    /// The function must have such an argument.
    #[inline(always)]
    unsafe fn argument(self, index: usize) -> Option<Datum> {
        let mut is_null = false;
        // SAFETY: as promised.
        let datum = unsafe { WinGetFuncArgCurrent(self.0, index as c_int, &mut is_null) };
        (!is_null).then_some(datum)
    }

    /// Evaluates the first argument for the row at `position`, if the partition has one.
    ///
    /// # Safety
    /// The function must have an argument.
    #[inline(always)]
    unsafe fn first_argument_at(self, position: u64) -> Option<Option<Datum>> {
        let (mut is_null, mut is_out) = (false, false);
        let offset = checked_offset(position);
        // SAFETY: the object is live during the call.
        let datum = unsafe { WinGetFuncArgInPartition(self.0, 0, offset, SEEK_HEAD, false, &mut is_null, &mut is_out) };
        (!is_out).then_some((!is_null).then_some(datum))
    }

    /// A column of the current row, which is what evaluating a `Var` would give.
    ///
    /// # Safety
    /// `number` must come from a `Var` among this function's arguments.
    #[inline(always)]
    unsafe fn column(self, number: usize) -> Option<Datum> {
        // SAFETY: the scan slot holds the current row, as the outer plan gave it.
        unsafe {
            let slot = (*self.state()).ss.ss_ScanTupleSlot;
            if ((*slot).tts_nvalid as usize) < number {
                slot_getsomeattrs_int(slot, number as c_int);
            }
            (!*(*slot).tts_isnull.add(number - 1)).then(|| *(*slot).tts_values.add(number - 1))
        }
    }

    /// Lets PostgreSQL discard the rows before `position`.
    pub fn release_before(self, position: u64) {
        // SAFETY: the object is live during the call.
        unsafe { WinSetMarkPosition(self.0, position as i64) }
    }

    #[inline(always)]
    pub fn frame(self) -> FrameRows {
        // SAFETY: the state is live during the call.
        let options = unsafe { (*self.state()).frameOptions } as u32;
        if options & pg_sys::FRAMEOPTION_ROWS == 0 {
            return self.frame_from_executor();
        }
        let current = self.position();
        let peers = if options & EXCLUDES_PEERS == 0 { current..current + 1 } else { self.frame_from_executor().peers };
        FrameRows { span: self.span_by_counting(), peers }
    }

    /// A ROWS frame is arithmetic. In older minor releases the executor's own overflows for a huge offset.
    #[inline(always)]
    fn span_by_counting(self) -> Range<u64> {
        use pg_sys::*;
        // SAFETY: the state is live during the call.
        let state = unsafe { &*self.state() };
        let has = |option: u32| state.frameOptions as u32 & option != 0;
        let current = state.currentpos as u64;
        let shift = |row: u64, offset: Datum, preceding: u32, following: u32| match offset.value() as u64 {
            offset if has(preceding) => row.saturating_sub(offset),
            offset if has(following) => row.saturating_add(offset),
            _ => row,
        };
        let start = match has(FRAMEOPTION_START_UNBOUNDED_PRECEDING) {
            true => 0,
            false => shift(
                current,
                state.startOffsetValue,
                FRAMEOPTION_START_OFFSET_PRECEDING,
                FRAMEOPTION_START_OFFSET_FOLLOWING,
            ),
        };
        let end = match has(FRAMEOPTION_END_UNBOUNDED_FOLLOWING) {
            true => u64::MAX,
            false => shift(
                current + 1,
                state.endOffsetValue,
                FRAMEOPTION_END_OFFSET_PRECEDING,
                FRAMEOPTION_END_OFFSET_FOLLOWING,
            ),
        };
        let limit = if state.partition_spooled { state.spooled_rows as u64 } else { u64::MAX };
        start..end.min(limit)
    }

    #[inline]
    fn frame_from_executor(self) -> FrameRows {
        let state = self.state();
        // SAFETY: the state is live during the call. If the probe fails, the executor is not run again.
        unsafe {
            // The positions are computed on demand. Asking for a row far before the frame's tail
            // computes them and fetches nothing, but it looks at the head only if there is an exclusion.
            let options = (*state).frameOptions;
            if options as u32 & pg_sys::FRAMEOPTION_EXCLUSION == 0 {
                (*state).frameOptions |= pg_sys::FRAMEOPTION_EXCLUDE_CURRENT_ROW as c_int;
            }
            let (mut is_null, mut is_out) = (false, false);
            WinGetFuncArgInFrame(self.0, 0, c_int::MIN, SEEK_TAIL, false, &mut is_null, &mut is_out);
            (*state).frameOptions = options;

            let state = &*state;
            assert!(state.framehead_valid && state.frametail_valid, "the executor has located the frame");
            let (current, tail) = (state.currentpos as u64, state.frametailpos as u64);
            checked_offset(tail);
            let mut peers = current..current + 1;
            if options as u32 & EXCLUDES_PEERS != 0 {
                assert!(state.grouptail_valid, "the executor has located the peer group");
                peers = state.groupheadpos as u64..state.grouptailpos as u64;
            }
            FrameRows { span: state.frameheadpos as u64..tail, peers }
        }
    }

    #[inline]
    fn state(self) -> *mut WindowAggState {
        // SAFETY: `of` checked the object.
        unsafe { (*self.0).state }
    }
}

/// Reads the first argument of one window function in a query, which is the value to score.
pub struct FirstArgument<'site> {
    input: Input,
    /// The number of the input column, when the argument is nothing more.
    column: Option<usize>,
    scratch: Scratch<'site>,
    /// It serves one call site only.
    site: PhantomData<*mut &'site ()>,
}

impl<'site> FirstArgument<'site> {
    pub fn new(window: Window<'_, 'site>) -> Self {
        let input = Input::require(window.1.argument_types().first().copied().unwrap_or_default());
        // SAFETY: the type matches the tag.
        let variable =
            window.expressions().next().and_then(|x| unsafe { nodes::downcast::<pg_sys::Var, _>(x, NodeTag::T_Var) });
        let column = variable
            .filter(|x| i64::from(x.varno) == i64::from(pg_sys::OUTER_VAR) && x.varattno > 0)
            .map(|x| x.varattno as usize);
        Self { input, column, scratch: Scratch::new(window.1.site_memory()), site: PhantomData }
    }

    /// `None` past the end of the partition.
    ///
    /// Callers read each row once, so a volatile argument is the same in its score and in every baseline.
    #[inline(always)]
    pub fn at(&self, window: Window<'_, 'site>, position: u64) -> Option<Value> {
        self.scratch.run(
            #[inline(always)]
            // SAFETY: `column` and `input` describe the first argument.
            || unsafe {
                let datum = match self.column {
                    _ if position != window.position() => window.first_argument_at(position)?,
                    Some(number) => window.column(number),
                    None => window.argument(0),
                };
                Some(self.input.read(datum))
            },
        )
    }
}

#[inline]
fn checked_offset(position: u64) -> c_int {
    #[cold]
    fn refuse() -> ! {
        Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, "window partition has more than 2147483647 rows")
            .hint("Add PARTITION BY, or fit a baseline with zscore_agg and score against that.")
            .raise()
    }
    c_int::try_from(position).unwrap_or_else(|_| refuse())
}
