//! PostgreSQL's sort, for rows.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid, TupleTableSlot, Tuplesortstate};

use super::budget;
use super::guard::{guarded, import};
use super::memory::Memory;
use super::row::{self, Key, ScanRow, ScanRowType};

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
    row: ScanRow<'m>,
    has_row: bool,
}

impl<'m> Sorter<'m> {
    pub fn new(memory: Memory<'m>, row_type: &'m ScanRowType<'m>, keys: &[Key]) -> Self {
        assert!(!keys.is_empty(), "a sort has a key");
        keys.iter().for_each(|key| row_type.require_operator(key.column, key.ordering.into()));
        let mut numbers: Vec<i16> = keys.iter().map(|key| key.column as i16 + 1).collect();
        let mut orderings: Vec<Oid> = keys.iter().map(|key| key.ordering.into()).collect();
        let mut collations: Vec<Oid> = keys.iter().map(|key| key.collation.into()).collect();
        let mut nulls_first = keys.iter().map(|key| key.nulls_first).collect::<Vec<_>>();
        // SAFETY: each array has an entry for every key, and is copied. The memory lasts for `'m`.
        memory.enter(|| unsafe {
            // The scan tuple's further columns would only be NULLs to sort.
            let descriptor = pg_sys::CreateTemplateTupleDesc(row_type.width() as i32);
            for number in 1..=row_type.width() as i16 {
                pg_sys::TupleDescCopyEntry(descriptor, number, row_type.descriptor(), number);
            }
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
            Self(SortedRows { sort, input, output, row: ScanRow::new(memory, row_type), has_row: false })
        })
    }

    pub fn push(&mut self, row: &ScanRow) {
        row.assert_type(self.0.row.row_type());
        // SAFETY: the slot is virtual and has the row's columns, and the sort copies them.
        unsafe {
            row::fill_slot(self.0.input, |index| row.fields()[index].get());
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
                let width = self.row.row_type().width();
                guarded(|| row::deform(self.output, width));
                self.row.load(&*self.output, 0..width);
                self.has_row = true;
            }
        }
    }

    #[inline(always)]
    pub fn current(&self) -> Option<&ScanRow<'m>> {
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
