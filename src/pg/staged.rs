//! Rows that are gathered in Rust, and then read as a table by a statement of ours.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Oid};

use super::memory::Memory;
use super::record::{RowStore, RowType};
use super::types::ToSql;

/// The table `staged`, for [`super::query::Parameters::execute_on`]. Unlike a real one, it can be added to while a
/// parallel query runs.
pub struct Staged<'m>(RowStore<'m>);

impl<'m> Staged<'m> {
    /// Past `budget` bytes the rows go to disk.
    pub fn new(memory: Memory<'m>, columns: &[(&CStr, Oid)], budget: usize) -> Self {
        let row_type = RowType::of_columns(columns, memory);
        // SAFETY: the store is made in `memory`, and holds only rows of that type.
        Self(unsafe {
            let rows = memory.enter(|| pg_sys::tuplestore_begin_heap(false, false, (budget >> 10) as _));
            RowStore::new(rows, row_type, memory)
        })
    }

    #[inline(always)]
    pub fn push<const N: usize>(&mut self, fields: [&dyn ToSql; N]) {
        self.0.push(fields);
    }

    /// # Safety
    /// SPI must be connected, and finish while `self` lives.
    pub(super) unsafe fn register(&self) {
        // SAFETY: as promised. The entry is in SPI's memory, and its name is only read.
        unsafe {
            let relation = pg_sys::palloc0(size_of::<pg_sys::EphemeralNamedRelationData>());
            let relation = &mut *relation.cast::<pg_sys::EphemeralNamedRelationData>();
            relation.md.name = c"staged".as_ptr().cast_mut();
            relation.md.enrtype = pg_sys::EphemeralNameRelationType::ENR_NAMED_TUPLESTORE;
            relation.md.tupdesc = self.0.row_type.shape;
            relation.md.enrtuples = pg_sys::tuplestore_tuple_count(self.0.rows) as f64;
            relation.reldata = self.0.rows.cast();
            assert_eq!(pg_sys::SPI_register_relation(relation), pg_sys::SPI_OK_REL_REGISTER as i32);
        }
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        // Closing the file can fail. After an error, the transaction closes it.
        if !std::thread::panicking() {
            // SAFETY: the store is ours, and no statement is reading it.
            unsafe { pg_sys::tuplestore_end(self.0.rows) }
        }
    }
}
