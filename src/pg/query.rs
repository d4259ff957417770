//! Runs a query as the caller, and streams its rows.
//!
//! The rows come through a receiver rather than a cursor, because a cursor rules out a parallel plan.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, DestReceiver, Oid, ParamListInfo, SPIExecuteOptions, SPIPlanPtr, TupleTableSlot};

use super::field::Field;
use super::guard::{self, import};
use super::memory::{Memory, OwnedMemory};
use super::staged::Staged;
use super::types::{FromSql, ToSql};
use super::{catalog, locks, progress, settings, statement, text};
use crate::stats::Value;

import! {
    fn SPI_execute_extended(sql: *const c_char, options: *const SPIExecuteOptions) -> c_int;
    fn SPI_execute_plan_extended(plan: SPIPlanPtr, options: *const SPIExecuteOptions) -> c_int;
    fn slot_getsomeattrs_int(slot: *mut TupleTableSlot, count: c_int);
}

/// Compiling cannot be cancelled, and for many columns or partitions it takes seconds and gigabytes.
const WITHOUT_JIT: (&CStr, &str) = (c"jit", "off");
/// Our own SQL sees only the system's names. Users' views may need their path.
const OWN_SQL: [(&CStr, &str); 2] = [WITHOUT_JIT, (c"search_path", "pg_catalog, pg_temp")];

/// A statement's text and the types of its parameters.
type PlanKey = (&'static str, Vec<u32>);

thread_local! {
    /// The plans of [`Parameters::look_up`]. PostgreSQL remakes them when that is needed.
    static KEPT_PLANS: RefCell<BTreeMap<PlanKey, SPIPlanPtr>> = const { RefCell::new(BTreeMap::new()) };
}

/// [`Parameters`] with the given values as `$1`, `$2`, ...
macro_rules! parameters {
    ($($value:expr),* $(,)?) => {
        $crate::pg::query::Parameters(vec![$(Box::new($value)),*])
    };
}
pub(crate) use parameters;

/// The parameters of a query. Users' values go here, and never into its text.
#[derive(Default)]
pub struct Parameters<'a>(pub Vec<Box<dyn ToSql + 'a>>);

impl<'a> Parameters<'a> {
    /// Returns the placeholder to write in the query.
    pub fn bind(&mut self, value: impl ToSql + 'a) -> String {
        self.0.push(Box::new(value));
        format!("${}", self.0.len())
    }

    /// Passes each row of a SELECT on users' tables to `visit`, until that returns false. See [`statement::select`].
    pub fn select(&self, sql: &str, when_locked: impl FnOnce(), visit: impl FnMut(Row) -> bool) {
        let sql = text::to_server(sql);
        // SAFETY: `run` passes a parameter list, its types and a receiver.
        let execute =
            |list, types: &mut [Oid], dest| unsafe { statement::select(&sql, list, types, dest, when_locked) };
        settings::with(&[WITHOUT_JIT], || self.run(execute, visit));
    }

    /// Runs statements of our own that may write, and that see what earlier ones wrote.
    pub fn execute(&self, sql: &str, visit: impl FnMut(Row)) {
        self.execute_on(None, sql, visit);
    }

    /// The same, and they may read the table `staged`.
    pub fn execute_on(&self, staged: Option<&Staged>, sql: &str, visit: impl FnMut(Row)) {
        let sql = text::to_server(sql);
        let execute = |params, _: &mut [Oid], dest| {
            let options = SPIExecuteOptions { params, dest, ..Default::default() };
            // SAFETY: `run` has connected to SPI, and finishes before it returns.
            unsafe {
                staged.inspect(|staged| staged.register());
                assert!(SPI_execute_extended(sql.as_ptr(), &options) >= 0, "a query that SPI can run");
            }
        };
        locks::kept(|| settings::with(&OWN_SQL, || self.run(execute, to_the_end(visit))));
    }

    /// Reads the catalog as the system caches do: as it is now, at any isolation level.
    ///
    /// The plan is kept, because making it takes far longer than running it.
    pub fn look_up(&self, sql: &'static str, visit: impl FnMut(Row)) {
        // SAFETY: `run` has connected to SPI, a kept plan lasts as long as the process, and an error pops the snapshot.
        let execute = |params, types: &mut [Oid], dest| unsafe {
            let key = (sql, types.iter().map(|&type_id| type_id.into()).collect());
            let plan = KEPT_PLANS.with_borrow(|plans| plans.get(&key).copied()).unwrap_or_else(|| {
                let count = types.len() as c_int;
                let generic = pg_sys::CURSOR_OPT_GENERIC_PLAN as c_int;
                let plan =
                    pg_sys::SPI_prepare_cursor(text::to_server(sql).as_ptr(), count, types.as_mut_ptr(), generic);
                assert_eq!(pg_sys::SPI_keepplan(plan), 0);
                KEPT_PLANS.with_borrow_mut(|plans| plans.insert(key, plan));
                plan
            });
            let options = SPIExecuteOptions { params, dest, read_only: true, ..Default::default() };
            pg_sys::InvalidateCatalogSnapshot();
            pg_sys::PushCopiedSnapshot(pg_sys::GetCatalogSnapshot(pg_sys::RelationRelationId));
            assert!(SPI_execute_plan_extended(plan, &options) >= 0, "a query that SPI can run");
            pg_sys::PopActiveSnapshot();
        };
        settings::with(&OWN_SQL, || self.run(execute, to_the_end(visit)));
    }

    fn run(
        &self,
        execute: impl FnOnce(ParamListInfo, &mut [Oid], *mut DestReceiver),
        mut visit: impl FnMut(Row) -> bool,
    ) {
        // SAFETY: this is the documented use of SPI; after an error the transaction disconnects it.
        // The receiver and the parameters outlive the query, and so does SPI's memory context.
        unsafe {
            pg_sys::SPI_connect();
            let (list, mut types) = self.to_list();
            let mut receiver = Receiver {
                base: DestReceiver {
                    receiveSlot: Some(receive),
                    rStartup: Some(start),
                    rShutdown: Some(finish),
                    rDestroy: Some(finish),
                    mydest: pg_sys::CommandDest::DestNone,
                },
                columns: Vec::new(),
                row_memory: OwnedMemory::new(Memory::new(pg_sys::CurrentMemoryContext), c"zscore query row"),
                visit: &mut visit,
            };
            execute(list, &mut types, (&raw mut receiver).cast());
            drop(receiver);
            pg_sys::SPI_finish();
        }
    }

    fn to_list(&self) -> (ParamListInfo, Vec<Oid>) {
        // PostgreSQL's own callers pass NULL for no parameters, and Citus relies on it.
        if self.0.is_empty() {
            return (null_mut(), Vec::new());
        }
        // SAFETY: the list has room for each parameter.
        unsafe {
            let list = pg_sys::makeParamList(self.0.len() as c_int);
            let types = self.0.iter().enumerate().map(|(index, parameter)| {
                let (ptype, value) = parameter.encode();
                (*list).params.as_mut_ptr().add(index).write(pg_sys::ParamExternData {
                    value: value.unwrap_or(Datum::null()),
                    isnull: value.is_none(),
                    pflags: pg_sys::PARAM_FLAG_CONST as u16,
                    ptype,
                });
                ptype
            });
            (list, types.collect())
        }
    }
}

/// For a visitor that wants every row.
pub fn to_the_end(mut visit: impl FnMut(Row)) -> impl FnMut(Row) -> bool {
    move |row| {
        visit(row);
        true
    }
}

/// A result column's name and base type.
type ResultColumn = (String, Oid);

/// A result row. Whatever is allocated while it is visited is freed before the next.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    columns: &'a [ResultColumn],
    values: *const Datum,
    nulls: *const bool,
    memory: Memory<'a>,
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub fn field(self, index: usize) -> Field<'a> {
        let (_, type_id) = self.columns[index];
        // SAFETY: there is a value and a flag for each column, whose type came from the rows' descriptor.
        unsafe { Field::new(type_id, (!*self.nulls.add(index)).then_some(*self.values.add(index)), self.memory) }
    }

    /// `None` is NULL.
    #[inline(always)]
    pub fn get<T: FromSql<'a>>(self, index: usize) -> Option<T> {
        self.field(index).get(|| format!("column \"{}\"", self.columns[index].0))
    }

    /// NULL reads as 0, false or empty.
    #[inline(always)]
    pub fn or_default<T: FromSql<'a> + Default>(self, index: usize) -> T {
        self.get(index).unwrap_or_default()
    }

    /// The value to score.
    #[inline(always)]
    pub fn value(self, index: usize) -> Value {
        self.get(index).unwrap_or(Value::NULL)
    }

    pub fn named_fields(self) -> impl Iterator<Item = (&'a str, Field<'a>)> {
        self.columns.iter().enumerate().map(move |(index, (name, _))| (name.as_str(), self.field(index)))
    }
}

#[repr(C)]
struct Receiver<'a> {
    base: DestReceiver,
    columns: Vec<ResultColumn>,
    row_memory: OwnedMemory<'a>,
    visit: &'a mut dyn FnMut(Row) -> bool,
}

unsafe extern "C-unwind" fn start(receiver: *mut DestReceiver, _: c_int, shape: pg_sys::TupleDesc) {
    // SAFETY: the receiver is ours, and the descriptor is that of the rows to come.
    guard::entry(|| unsafe {
        let describe = |number| {
            let name = pg_sys::SPI_fname(shape, number);
            (text::from_c_string(name), catalog::base_type(pg_sys::SPI_gettypeid(shape, number)))
        };
        (*receiver.cast::<Receiver>()).columns = (1..=(*shape).natts).map(describe).collect();
    });
}

unsafe extern "C-unwind" fn receive(slot: *mut TupleTableSlot, receiver: *mut DestReceiver) -> bool {
    // SAFETY: the receiver is ours, and the slot holds a row of the shape that `start` was given.
    guard::entry(|| unsafe {
        let Receiver { columns, row_memory, visit, .. } = &mut *receiver.cast::<Receiver>();
        progress::count_row();
        if ((*slot).tts_nvalid as usize) < columns.len() {
            slot_getsomeattrs_int(slot, columns.len() as c_int);
        }
        row_memory.reset();
        let memory = row_memory.get();
        memory.enter(|| visit(Row { columns, values: (*slot).tts_values, nulls: (*slot).tts_isnull, memory }))
    })
}

unsafe extern "C-unwind" fn finish(_: *mut DestReceiver) {}
