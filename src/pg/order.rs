//! Sort keys that can be read as whole numbers, and the offsets of RANGE frames on them.

use pgrx::pg_sys::{self, Datum, FmgrInfo, Oid};
use serde::{Deserialize, Serialize};

use super::field::Field;
use super::guard::import;
use super::memory::Memory;
use super::row::{self, Key, ScanRow, ScanRowType};
use super::time::Interval;
use super::{catalog, guard};

import! {
    fn FunctionCall5Coll(
        function: *mut FmgrInfo, collation: Oid, value: Datum, base: Datum, offset: Datum, subtracts: Datum, less: Datum,
    ) -> Datum;
}

const WHOLE_NUMBERS: [Oid; 6] =
    [pg_sys::INT2OID, pg_sys::INT4OID, pg_sys::INT8OID, pg_sys::DATEOID, pg_sys::TIMESTAMPOID, pg_sys::TIMESTAMPTZOID];
const FLOATS: [Oid; 2] = [pg_sys::FLOAT4OID, pg_sys::FLOAT8OID];
/// Two numbers below this add up to a valid time, so PostgreSQL would raise no error.
const PLAIN_LIMIT: u64 = 1 << 56;

/// Whether `ordering` sorts a type's values as descending whole numbers or ascending ones. `None` if it does neither.
pub fn is_descending(type_id: Oid, ordering: Oid) -> Option<bool> {
    direction_among(&WHOLE_NUMBERS, type_id, ordering)
}

/// The same for any key that an [`OrderColumn`] can read.
pub fn is_descending_number(type_id: Oid, ordering: Oid) -> Option<bool> {
    is_descending(type_id, ordering).or_else(|| direction_among(&FLOATS, type_id, ordering))
}

fn direction_among(types: &[Oid], type_id: Oid, ordering: Oid) -> Option<bool> {
    let type_id = Some(catalog::base_type(type_id)).filter(|type_id| types.contains(type_id))?;
    let wanted = pg_sys::TYPECACHE_LT_OPR | pg_sys::TYPECACHE_GT_OPR;
    // SAFETY: the type exists, and its entry lasts as long as the process.
    let entry = unsafe { &*pg_sys::lookup_type_cache(type_id, wanted as _) };
    [entry.lt_opr, entry.gt_opr].contains(&ordering).then_some(ordering == entry.gt_opr)
}

/// Reads the first ORDER BY column of a window, as numbers that are in the same order.
#[derive(Clone, Copy)]
pub struct OrderColumn<'m> {
    row_type: &'m ScanRowType<'m>,
    column: usize,
    type_id: Oid,
    unused_bits: u32,
    pub is_descending: bool,
    pub nulls_first: bool,
}

impl<'m> OrderColumn<'m> {
    /// `None` if the key is of another type, or is sorted otherwise.
    pub fn new(row_type: &'m ScanRowType<'m>, key: &Key) -> Option<Self> {
        let type_id = catalog::base_type(row_type.type_id(key.column));
        let is_descending = is_descending_number(type_id, key.ordering.into())?;
        // SAFETY: a catalog lookup.
        let unused_bits = u64::BITS - 8 * unsafe { pg_sys::get_typlen(type_id) } as u32;
        Some(Self { row_type, column: key.column, type_id, unused_bits, is_descending, nulls_first: key.nulls_first })
    }

    #[inline(always)]
    pub fn read(&self, row: &ScanRow) -> Option<i64> {
        row.assert_type(self.row_type);
        let bits = row.fields()[self.column].get()?.value();
        Some(match self.type_id {
            pg_sys::FLOAT4OID => float_rank(f32::from_bits(bits as u32).into()),
            pg_sys::FLOAT8OID => float_rank(f64::from_bits(bits as u64)),
            _ => (bits as i64) << self.unused_bits >> self.unused_bits,
        })
    }
}

/// PostgreSQL has both zeros equal, and every NaN equal and after Infinity.
#[inline]
fn float_rank(x: f64) -> i64 {
    let magnitude = x.abs().to_bits() as i64;
    match x.partial_cmp(&0.0) {
        None => i64::MAX,
        Some(std::cmp::Ordering::Less) => -magnitude,
        Some(_) => magnitude,
    }
}

/// The constant before PRECEDING or FOLLOWING.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Offset {
    Number(i64),
    Interval { time: i64, day: i32, month: i32 },
}

impl Offset {
    /// `None` for NULL, for other types, and for a negative number, which is for the window node to refuse.
    pub fn of(constant: Field, type_id: Oid) -> Option<Self> {
        let name = || "a frame's offset".into();
        match type_id {
            pg_sys::INTERVALOID => {
                constant.get(name).map(|Interval { time, day, month }| Self::Interval { time, day, month })
            }
            pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID => {
                let (_, datum) = super::types::ToSql::encode(&constant);
                Some(datum?.value() as i64).filter(|&number| number >= 0).map(Self::Number)
            }
            _ => None,
        }
    }
}

/// One end of a RANGE frame: a type's `in_range` function, with its offset.
pub struct RangeTest<'m> {
    function: &'m mut FmgrInfo,
    offset: Datum,
    /// What it comes to adding to the current row's number, if it is as simple as that.
    shift: Option<i64>,
    subtracts: bool,
    less: bool,
}

impl<'m> RangeTest<'m> {
    /// `less` asks whether a value is at most the bound, rather than at least.
    pub fn new(
        memory: Memory<'m>,
        order: &OrderColumn,
        function: Oid,
        offset: Offset,
        subtracts: bool,
        less: bool,
    ) -> Self {
        assert!(WHOLE_NUMBERS.contains(&order.type_id));
        let mut types = std::ptr::null_mut();
        let mut count = 0;
        // SAFETY: catalog lookups. The function's arguments are checked against what it will be given.
        let (function, offset_type) = memory.enter(|| unsafe {
            assert!(
                is_built_in(function)
                    && pg_sys::get_func_signature(function, &mut types, &mut count) == pg_sys::BOOLOID
            );
            let &[value, base, offset_type, pg_sys::BOOLOID, pg_sys::BOOLOID] =
                std::slice::from_raw_parts(types, count as usize)
            else {
                panic!("an in_range function")
            };
            row::require_type(order.type_id, value);
            row::require_type(order.type_id, base);
            let info = memory.keep(FmgrInfo::default());
            pg_sys::fmgr_info(function, info);
            (info, offset_type)
        });
        let (offset, length) = match offset {
            Offset::Number(number) => {
                assert!(WHOLE_NUMBERS.contains(&offset_type));
                (number.into(), Some(number))
            }
            Offset::Interval { time, day, month } => {
                assert!(offset_type == pg_sys::INTERVALOID);
                let is_plain = day == 0 && month == 0 && order.type_id != pg_sys::DATEOID;
                (std::ptr::from_mut(memory.keep(Interval { time, day, month })).into(), is_plain.then_some(time))
            }
        };
        let length = length.filter(|&length| (length as u64) < PLAIN_LIMIT);
        Self { function, offset, shift: length.map(|length| if subtracts { -length } else { length }), subtracts, less }
    }

    /// Whether `value` is within the offset of `base`. Both are from the [`OrderColumn`].
    #[inline(always)]
    pub fn passes(&mut self, value: i64, base: i64) -> bool {
        match self.shift.filter(|_| base.unsigned_abs() < PLAIN_LIMIT) {
            Some(shift) if self.less => value <= base + shift,
            Some(shift) => value >= base + shift,
            None => self.call(value, base),
        }
    }

    fn call(&mut self, value: i64, base: i64) -> bool {
        guard::allow_cancel();
        let [subtracts, less] = [self.subtracts, self.less].map(Datum::from);
        // SAFETY: `new` has checked the types, which are passed by value but for the interval that it kept.
        let result = unsafe {
            FunctionCall5Coll(self.function, Oid::INVALID, value.into(), base.into(), self.offset, subtracts, less)
        };
        result.value() != 0
    }
}

pub fn is_built_in(function: Oid) -> bool {
    u32::from(function) < pg_sys::FirstNormalObjectId
}
