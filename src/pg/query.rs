//! Runs a read-only query as the caller, and streams its rows.
//!
//! The rows come through a receiver rather than a cursor, because a cursor rules out a parallel plan.

use std::ffi::{CStr, c_char, c_int};

use pgrx::pg_sys::{self, Datum, DestReceiver, Oid, TupleTableSlot};

use super::call::{as_boolean, as_float, as_integer, float_datum};
use super::guard::{self, import};
use super::memory::{Memory, Scratch};
use super::slot::{Columns, Slot};
use super::{progress, text};

import! {
    fn SPI_execute_extended(sql: *const c_char, options: *const pg_sys::SPIExecuteOptions) -> c_int;
}

/// The parameters of a query. Users' values go here, and never into its text.
#[derive(Default)]
pub struct Parameters(Vec<(Oid, Datum)>);

impl Parameters {
    /// Returns the placeholder to write in the query. `value` must be of the given type.
    pub fn bind(&mut self, type_id: Oid, value: Datum) -> String {
        self.0.push((type_id, value));
        format!("${}", self.0.len())
    }

    pub fn float(&mut self, value: f64) -> String {
        self.bind(pg_sys::FLOAT8OID, float_datum(value))
    }

    pub fn instant(&mut self, value: i64) -> String {
        self.bind(pg_sys::TIMESTAMPTZOID, value.into())
    }

    pub fn text(&mut self, value: &str) -> String {
        self.bind(pg_sys::TEXTOID, text::datum(value))
    }

    /// Passes each row to `visit` until it returns false. Its garbage is freed after each row.
    pub fn stream(&self, sql: &str, mut visit: impl FnMut(Row) -> bool) {
        let sql = text::to_server(sql);
        // SAFETY: this is the documented use of SPI; after an error the transaction disconnects it.
        // The receiver and the parameters outlive the query, and so does SPI's memory context.
        unsafe {
            pg_sys::SPI_connect();
            let list = pg_sys::makeParamList(self.0.len() as c_int);
            for (index, &(ptype, value)) in self.0.iter().enumerate() {
                let pflags = pg_sys::PARAM_FLAG_CONST as u16;
                (*list).params.as_mut_ptr().add(index).write(pg_sys::ParamExternData {
                    value,
                    isnull: false,
                    pflags,
                    ptype,
                });
            }
            let mut receiver = Receiver {
                base: DestReceiver {
                    receiveSlot: Some(receive),
                    rStartup: Some(start),
                    rShutdown: Some(finish),
                    rDestroy: Some(finish),
                    mydest: pg_sys::CommandDest::DestNone,
                },
                scratch: Scratch::new(Memory::new(pg_sys::CurrentMemoryContext)),
                visit: &mut visit,
            };
            let dest = (&raw mut receiver).cast();
            let options = pg_sys::SPIExecuteOptions { params: list, read_only: true, dest, ..Default::default() };
            assert!(SPI_execute_extended(sql.as_ptr(), &options) >= 0, "a query that SPI can run");
            pg_sys::SPI_finish();
        }
    }

    pub fn for_each(&self, sql: &str, mut visit: impl FnMut(Row)) {
        self.stream(sql, |row| {
            visit(row);
            true
        });
    }
}

/// Runs `work` with only the system's names visible. It is for our own catalog queries; users' views may need their path.
pub fn with_system_path<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: this is how a function's SET clause works. An error restores the setting with the transaction.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        let (context, source) = (pg_sys::GucContext::PGC_USERSET, pg_sys::GucSource::PGC_S_SESSION);
        let (name, path, action) =
            (c"search_path".as_ptr(), c"pg_catalog, pg_temp".as_ptr(), pg_sys::GucAction::GUC_ACTION_SAVE);
        pg_sys::set_config_option(name, path, context, source, action, true, 0, false);
        let result = work();
        pg_sys::AtEOXact_GUC(true, level);
        result
    }
}

/// A name as SQL must spell it.
pub fn quote(name: &str) -> String {
    let name = text::to_server(name);
    // SAFETY: it takes a C string and returns that or another.
    text::from_server(unsafe { CStr::from_ptr(pg_sys::quote_identifier(name.as_ptr())) }.to_bytes())
}

/// A result row. The typed accessors trust the query's text.
#[derive(Clone, Copy)]
pub struct Row<'a>(Columns<'a>);

impl Row<'_> {
    #[inline]
    pub fn datum(self, index: usize) -> Option<Datum> {
        self.0.get(index)
    }

    #[inline]
    pub fn float(self, index: usize) -> Option<f64> {
        self.datum(index).map(as_float)
    }

    #[inline]
    pub fn integer(self, index: usize) -> Option<i64> {
        self.datum(index).map(as_integer)
    }

    #[inline]
    pub fn is_true(self, index: usize) -> bool {
        self.datum(index).is_some_and(as_boolean)
    }

    /// The contents of a value of variable length.
    pub fn bytes(&self, index: usize) -> Option<&[u8]> {
        // SAFETY: the query gives such a type in this column.
        self.datum(index).map(|datum| unsafe { text::varlena_bytes(datum) })
    }

    pub fn text(self, index: usize) -> String {
        self.bytes(index).map(text::from_server).unwrap_or_default()
    }
}

#[repr(C)]
struct Receiver<'a> {
    base: DestReceiver,
    scratch: Scratch,
    visit: &'a mut dyn FnMut(Row) -> bool,
}

unsafe extern "C-unwind" fn receive(slot: *mut TupleTableSlot, receiver: *mut DestReceiver) -> bool {
    // SAFETY: the receiver is ours, and the slot holds a row.
    guard::entry(|| unsafe {
        let Receiver { scratch, visit, .. } = &mut *receiver.cast();
        progress::count_row();
        scratch.run(|| visit(Row(Slot::new(slot).leading((*(*slot).tts_tupleDescriptor).natts as usize))))
    })
}

unsafe extern "C-unwind" fn start(_: *mut DestReceiver, _: c_int, _: pg_sys::TupleDesc) {}

unsafe extern "C-unwind" fn finish(_: *mut DestReceiver) {}
