//! Sorts rows by their partition key, for when there are more groups than fit in memory.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid, TupleDesc, TupleTableSlot, Tuplesortstate};

use super::layout::Layout;
use crate::pg::guard::import;
use crate::pg::settings;
use crate::pg::slot::{Columns, Slot};

import! {
    fn tuplesort_puttupleslot(sort: *mut Tuplesortstate, slot: *mut TupleTableSlot);
    fn tuplesort_performsort(sort: *mut Tuplesortstate);
    fn tuplesort_gettupleslot(
        sort: *mut Tuplesortstate, forward: bool, copy: bool, slot: *mut TupleTableSlot, key: *mut Datum,
    ) -> bool;
}

pub struct Sorter {
    sort: *mut Tuplesortstate,
    input: *mut TupleTableSlot,
    output: *mut TupleTableSlot,
    width: usize,
    has_row: bool,
}

impl Sorter {
    /// # Safety
    /// `shape` must describe the layout's scan tuple, and the current memory context must outlive the sorter.
    pub unsafe fn new(shape: TupleDesc, layout: &Layout) -> Self {
        let keys = || layout.keys.iter();
        let mut numbers: Vec<i16> = keys().map(|key| key.column as i16 + 1).collect();
        let mut orderings: Vec<Oid> = keys().map(|key| key.ordering.into()).collect();
        let mut collations: Vec<Oid> = keys().map(|key| key.collation.into()).collect();
        let mut nulls_first = vec![false; numbers.len()];
        // SAFETY: each array has an entry for every key, and is copied.
        unsafe {
            let sort = pg_sys::tuplesort_begin_heap(
                shape,
                numbers.len() as i32,
                numbers.as_mut_ptr(),
                orderings.as_mut_ptr(),
                collations.as_mut_ptr(),
                nulls_first.as_mut_ptr(),
                (settings::work_mem() / 1024) as i32,
                null_mut(),
                Default::default(),
            );
            let input = pg_sys::MakeSingleTupleTableSlot(shape, &raw const pg_sys::TTSOpsVirtual);
            let output = pg_sys::MakeSingleTupleTableSlot(shape, &raw const pg_sys::TTSOpsMinimalTuple);
            Self { sort, input, output, width: layout.columns.len(), has_row: false }
        }
    }

    pub fn push(&mut self, row: Columns) {
        // SAFETY: the slot is virtual and has the layout's columns, and the sort copies the row.
        unsafe {
            let slot = Slot::new(self.input);
            let mut copy = slot.refill();
            copy.nulls.fill(true);
            copy.copy_from(row);
            tuplesort_puttupleslot(self.sort, self.input);
        }
    }

    /// Sorts, and moves to the first row.
    pub fn sort(&mut self) {
        // SAFETY: the sort is open.
        unsafe { tuplesort_performsort(self.sort) };
        self.advance();
    }

    pub fn advance(&mut self) {
        // SAFETY: the rows have been sorted.
        self.has_row = unsafe { tuplesort_gettupleslot(self.sort, true, false, self.output, null_mut()) };
    }

    pub fn current(&self) -> Option<Columns<'_>> {
        // SAFETY: the slot holds a row until the next `advance`.
        self.has_row.then(|| unsafe { Slot::new(self.output) }.leading(self.width))
    }

    /// After an error, PostgreSQL releases all this itself.
    pub fn end(self) {
        // SAFETY: nothing uses them afterwards.
        unsafe {
            pg_sys::ExecDropSingleTupleTableSlot(self.input);
            pg_sys::ExecDropSingleTupleTableSlot(self.output);
            pg_sys::tuplesort_end(self.sort);
        }
    }
}
