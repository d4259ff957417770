//! Runs a query as the caller, and streams its rows.
//!
//! The rows come through a receiver rather than a cursor, because a cursor rules out a parallel plan.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};

use pgrx::pg_sys::{self, Datum, DestReceiver, Oid, SPIExecuteOptions, SPIPlanPtr, TupleTableSlot};

use super::datum::{Fields, float_datum};
use super::guard::{self, import};
use super::memory::{Memory, Scratch};
use super::slot::{Columns, Slot};
use super::{progress, settings, text};

import! {
    fn SPI_execute_extended(sql: *const c_char, options: *const SPIExecuteOptions) -> c_int;
    fn SPI_execute_plan_extended(plan: SPIPlanPtr, options: *const SPIExecuteOptions) -> c_int;
}

thread_local! {
    /// The plans of [`Parameters::look_up`]. PostgreSQL remakes them when that is needed.
    static KEPT_PLANS: RefCell<BTreeMap<&'static str, SPIPlanPtr>> = const { RefCell::new(BTreeMap::new()) };
}

/// The parameters of a query. Users' values go here, and never into its text.
#[derive(Default)]
pub struct Parameters(Vec<(Oid, Option<Datum>)>);

impl Parameters {
    /// Returns the placeholder to write in the query. `value` must be of the given type.
    pub fn bind(&mut self, type_id: Oid, value: impl Into<Option<Datum>>) -> String {
        self.0.push((type_id, value.into()));
        format!("${}", self.0.len())
    }

    pub fn float(&mut self, value: f64) -> String {
        self.bind(pg_sys::FLOAT8OID, float_datum(value))
    }

    pub fn integer(&mut self, value: i64) -> String {
        self.bind(pg_sys::INT8OID, Datum::from(value))
    }

    pub fn instant(&mut self, value: i64) -> String {
        self.bind(pg_sys::TIMESTAMPTZOID, Datum::from(value))
    }

    pub fn text(&mut self, value: &str) -> String {
        self.bind(pg_sys::TEXTOID, text::datum(value))
    }

    /// Passes each row of a read-only query to `visit`, until that returns false. Its garbage is freed after each row.
    pub fn stream(&self, sql: &str, visit: impl FnMut(Row) -> bool) {
        self.run(by_text(sql), true, visit);
    }

    pub fn for_each(&self, sql: &str, visit: impl FnMut(Row)) {
        self.run(by_text(sql), true, to_the_end(visit));
    }

    /// Runs statements that may write, and that see what earlier ones wrote.
    pub fn write(&self, sql: &str, visit: impl FnMut(Row)) {
        self.run(by_text(sql), false, to_the_end(visit));
    }

    /// Reads the catalog with a query whose plan is kept, because planning it takes far longer than running it.
    /// Its parameters must always have the same types.
    pub fn look_up(&self, sql: &'static str, visit: impl FnMut(Row)) {
        // SAFETY: `run` has connected to SPI, and a kept plan lasts as long as the process.
        let execute = |options: &SPIExecuteOptions| unsafe {
            let plan = KEPT_PLANS.with_borrow(|plans| plans.get(sql).copied()).unwrap_or_else(|| {
                let mut types: Vec<_> = self.0.iter().map(|&(type_id, _)| type_id).collect();
                let (count, generic) = (types.len() as c_int, pg_sys::CURSOR_OPT_GENERIC_PLAN as c_int);
                let plan =
                    pg_sys::SPI_prepare_cursor(text::to_server(sql).as_ptr(), count, types.as_mut_ptr(), generic);
                assert_eq!(pg_sys::SPI_keepplan(plan), 0);
                KEPT_PLANS.with_borrow_mut(|plans| plans.insert(sql, plan));
                plan
            });
            SPI_execute_plan_extended(plan, options)
        };
        settings::with_system_path(|| self.run(execute, true, to_the_end(visit)));
    }

    fn run(
        &self,
        execute: impl FnOnce(&SPIExecuteOptions) -> c_int,
        read_only: bool,
        mut visit: impl FnMut(Row) -> bool,
    ) {
        // SAFETY: this is the documented use of SPI; after an error the transaction disconnects it.
        // The receiver and the parameters outlive the query, and so does SPI's memory context.
        unsafe {
            pg_sys::SPI_connect();
            let list = pg_sys::makeParamList(self.0.len() as c_int);
            for (index, &(ptype, value)) in self.0.iter().enumerate() {
                let pflags = pg_sys::PARAM_FLAG_CONST as u16;
                (*list).params.as_mut_ptr().add(index).write(pg_sys::ParamExternData {
                    value: value.unwrap_or(Datum::null()),
                    isnull: value.is_none(),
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
            let options = SPIExecuteOptions { params: list, read_only, dest, ..Default::default() };
            assert!(execute(&options) >= 0, "a query that SPI can run");
            pg_sys::SPI_finish();
        }
    }
}

fn by_text(sql: &str) -> impl FnOnce(&SPIExecuteOptions) -> c_int {
    let sql = text::to_server(sql);
    // SAFETY: `Parameters::run` has connected to SPI.
    move |options| unsafe { SPI_execute_extended(sql.as_ptr(), options) }
}

fn to_the_end(mut visit: impl FnMut(Row)) -> impl FnMut(Row) -> bool {
    move |row| {
        visit(row);
        true
    }
}

/// Runs read-only queries as a new statement would, seeing what was committed while this one waited for a lock.
pub fn with_latest_snapshot(work: impl FnOnce()) {
    // SAFETY: an error pops the snapshot with the transaction.
    unsafe {
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        work();
        pg_sys::PopActiveSnapshot();
    }
}

/// A name as SQL must spell it.
pub fn quote(name: &str) -> String {
    let name = text::to_server(name);
    // SAFETY: it takes a C string and returns that or another.
    text::from_server(unsafe { CStr::from_ptr(pg_sys::quote_identifier(name.as_ptr())) }.to_bytes())
}

/// A result row.
#[derive(Clone, Copy)]
pub struct Row<'a>(Columns<'a>, pg_sys::TupleDesc);

impl Fields for Row<'_> {
    #[inline]
    fn datum(self, index: usize) -> Option<Datum> {
        self.0.get(index)
    }
}

impl Row<'_> {
    #[inline]
    pub fn is_true(self, index: usize) -> bool {
        self.boolean(index) == Some(true)
    }

    /// The row's values, to use after the query has ended.
    pub fn copy_to(self, memory: Memory) -> Vec<Option<Datum>> {
        import! { fn datumCopy(value: Datum, by_value: bool, length: c_int) -> Datum; }
        // SAFETY: each value is copied as its own column's type.
        let copy = |index: usize, value| unsafe {
            let (mut length, mut by_value) = (0, false);
            pg_sys::get_typlenbyval(pg_sys::SPI_gettypeid(self.1, index as c_int + 1), &mut length, &mut by_value);
            datumCopy(value, by_value, length.into())
        };
        memory.enter(|| (0..self.0.count()).map(|index| self.datum(index).map(|value| copy(index, value))).collect())
    }

    pub fn text(self, index: usize) -> String {
        self.bytes(index).map(text::from_server).unwrap_or_default()
    }
}

#[repr(C)]
struct Receiver<'a> {
    base: DestReceiver,
    scratch: Scratch<'a>,
    visit: &'a mut dyn FnMut(Row) -> bool,
}

unsafe extern "C-unwind" fn receive(slot: *mut TupleTableSlot, receiver: *mut DestReceiver) -> bool {
    // SAFETY: the receiver is ours, and the slot holds a row.
    guard::entry(|| unsafe {
        let Receiver { scratch, visit, .. } = &mut *receiver.cast();
        progress::count_row();
        let shape = (*slot).tts_tupleDescriptor;
        scratch.run(|| visit(Row(Slot::new(slot).leading((*shape).natts as usize), shape)))
    })
}

unsafe extern "C-unwind" fn start(_: *mut DestReceiver, _: c_int, _: pg_sys::TupleDesc) {}

unsafe extern "C-unwind" fn finish(_: *mut DestReceiver) {}
