//! PostgreSQL's sort, for rows.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid, TupleTableSlot, Tuplesortstate};

use super::budget;
use super::guard::import;
use super::memory::Memory;
use super::row::{Key, Row, RowType};
use super::slot::{self, Slot};

import! {
    fn tuplesort_puttupleslot(sort: *mut Tuplesortstate, slot: *mut TupleTableSlot);
    fn tuplesort_performsort(sort: *mut Tuplesortstate);
    fn tuplesort_gettupleslot(
        sort: *mut Tuplesortstate, forward: bool, copy: bool, slot: *mut TupleTableSlot, key: *mut Datum,
    ) -> bool;
}

/// Takes rows in any order.
pub struct Sorter<'m>(SortedRows<'m>);

/// Gives them back in order.
pub struct SortedRows<'m> {
    sort: *mut Tuplesortstate,
    input: *mut TupleTableSlot,
    output: *mut TupleTableSlot,
    row: Row<'m>,
    has_row: bool,
}

impl<'m> Sorter<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m RowType<'m>, keys: &[Key]) -> Self {
        assert!(!keys.is_empty(), "a sort has a key");
        keys.iter().for_each(|key| row_type.require_operator(key.column, key.ordering.into()));
        let mut numbers: Vec<i16> = keys.iter().map(|key| key.column as i16 + 1).collect();
        let mut orderings: Vec<Oid> = keys.iter().map(|key| key.ordering.into()).collect();
        let mut collations: Vec<Oid> = keys.iter().map(|key| key.collation.into()).collect();
        let mut nulls_first = vec![false; keys.len()];
        let descriptor = row_type.descriptor();
        // SAFETY: each array has an entry for every key, and is copied. The descriptor and the memory last for `'m`.
        memory.enter(|| unsafe {
            let sort = pg_sys::tuplesort_begin_heap(
                descriptor,
                keys.len() as i32,
                numbers.as_mut_ptr(),
                orderings.as_mut_ptr(),
                collations.as_mut_ptr(),
                nulls_first.as_mut_ptr(),
                (budget::for_sort() / 1024) as i32,
                null_mut(),
                Default::default(),
            );
            let input = pg_sys::MakeSingleTupleTableSlot(descriptor, &raw const pg_sys::TTSOpsVirtual);
            let output = pg_sys::MakeSingleTupleTableSlot(descriptor, &raw const pg_sys::TTSOpsMinimalTuple);
            Self(SortedRows { sort, input, output, row: Row::new(memory, row_type), has_row: false })
        })
    }

    pub fn push(&mut self, row: &Row) {
        row.assert_type(self.0.row.row_type());
        // SAFETY: the slot is virtual and starts with the row's columns, and the sort copies them.
        unsafe {
            slot::fill(self.0.input, |index| row.fields().get(index)?.get());
            tuplesort_puttupleslot(self.0.sort, self.0.input);
        }
    }

    /// Sorts, and moves to the first row.
    pub fn sort(self) -> SortedRows<'m> {
        let mut rows = self.0;
        // SAFETY: the sort is open.
        unsafe { tuplesort_performsort(rows.sort) };
        rows.advance();
        rows
    }
}

impl<'m> SortedRows<'m> {
    pub fn advance(&mut self) {
        self.has_row = false;
        // SAFETY: the rows have been sorted. The slot has the row's types, and holds its values until the next call.
        unsafe {
            if tuplesort_gettupleslot(self.sort, true, false, self.output, null_mut()) {
                let fields = self.row.fields_mut();
                let columns = Slot::new(self.output).leading(fields.len());
                (0..columns.count()).for_each(|index| fields[index].set(columns.get(index)));
                self.has_row = true;
            }
        }
    }

    #[inline(always)]
    pub fn current(&self) -> Option<&Row<'m>> {
        self.has_row.then_some(&self.row)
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
