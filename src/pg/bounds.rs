//! Conditions that compare an integer, a date or a time with a bound: reading them, and making wider ones.

use pgrx::pg_sys::{self, DATEOID, INT2OID, INT4OID, INT8OID, INTERVALOID, TIMESTAMPOID, TIMESTAMPTZOID};
use pgrx::pg_sys::{Datum, NodeTag, Oid};

use super::nodes::{Expr, ExprKind, allocate, case, downcast};

pub const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;
/// The first and last finite values, counted from the year 2000.
const DATES: [i64; 2] = [-2_451_545, 2_145_031_948];
const TIMESTAMPS: [i64; 2] = [-211_813_488_000_000_000, 9_223_371_331_199_999_999];
/// Two thousand years. A bound is moved no further, so that the distance fits each type.
const LONGEST_DISTANCE: i64 = 730_000 * MICROSECONDS_PER_DAY;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Lower,
    Upper,
}

/// A limit on one side of a column.
#[derive(Clone, Copy)]
pub struct Bound<'p> {
    pub column: i16,
    pub side: Side,
    is_strict: bool,
    value: Expr<'p>,
}

/// The offset of a RANGE frame.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub months: i64,
    pub days: i64,
    /// Microseconds, or the whole of an integer offset.
    pub units: i64,
}

impl Span {
    pub fn of(offset: Expr) -> Option<Self> {
        // SAFETY: a constant that is not NULL holds a value of its type, and an interval is never toasted.
        unsafe {
            let constant = downcast::<pg_sys::Const, _>(offset.as_ptr(), NodeTag::T_Const)?;
            let datum = (!constant.constisnull).then_some(constant.constvalue)?;
            let units = match constant.consttype {
                INT2OID => i64::from(datum.value() as i16),
                INT4OID => i64::from(datum.value() as i32),
                INT8OID => datum.value() as i64,
                INTERVALOID => {
                    let interval = &*datum.cast_mut_ptr::<pg_sys::Interval>();
                    return Some(Self {
                        months: interval.month.into(),
                        days: interval.day.into(),
                        units: interval.time,
                    });
                }
                _ => return None,
            };
            Some(Self { units, ..Self::default() })
        }
    }
}

impl<'p> Bound<'p> {
    /// The bounds that `qual` sets by a built-in comparison with a value that is the same for all rows.
    pub fn all_in(qual: Expr<'p>) -> Vec<Self> {
        // SAFETY: the type matches the tag.
        let comparison = unsafe { downcast::<pg_sys::OpExpr, _>(qual.as_ptr(), NodeTag::T_OpExpr) };
        let (Some(comparison), ExprKind::Call { arguments, .. }) = (comparison, qual.kind()) else { return Vec::new() };
        let [left, right] = arguments[..] else { return Vec::new() };
        let (column, value, [below, above]) = match (left.kind(), right.kind()) {
            (ExprKind::Column(column), _) => (column, right, [Side::Upper, Side::Lower]),
            (_, ExprKind::Column(column)) => (column, left, [Side::Lower, Side::Upper]),
            _ => return Vec::new(),
        };
        let family = family_of(left.type_id()).filter(|&family| Some(family) == family_of(right.type_id()));
        let is_fixed = !value.reads_row() && !value.has_subplans() && !value.has_volatile_calls();
        let Some(family) = family.filter(|_| is_fixed) else { return Vec::new() };
        let bound = |side, is_strict| Self { column, side, is_strict, value };
        // SAFETY: a catalog lookup.
        match unsafe { pg_sys::get_op_opfamily_strategy(comparison.opno, family) } as u32 {
            pg_sys::BTLessStrategyNumber => vec![bound(below, true)],
            pg_sys::BTLessEqualStrategyNumber => vec![bound(below, false)],
            pg_sys::BTEqualStrategyNumber => vec![bound(below, false), bound(above, false)],
            pg_sys::BTGreaterEqualStrategyNumber => vec![bound(above, false)],
            pg_sys::BTGreaterStrategyNumber => vec![bound(above, true)],
            _ => Vec::new(),
        }
    }

    pub fn type_id(self) -> Oid {
        self.value.type_id()
    }

    /// The bound moved outwards by at least `distance`, which is in microseconds for a date or a time.
    /// Where that would overflow, it lets every value pass.
    pub fn widened(self, distance: i64) -> Option<Self> {
        if distance <= 0 {
            return (distance == 0).then_some(self);
        }
        let value = match self.type_id() {
            INT2OID => to_bigint(pg_sys::F_INT8_INT2, self.value),
            INT4OID => to_bigint(pg_sys::F_INT8_INT4, self.value),
            INT8OID => self.value,
            _ => (distance <= LONGEST_DISTANCE).then_some(self.value)?,
        };
        let type_id = value.type_id();
        let (steps, step, [first, last], [least, greatest]) = match type_id {
            INT8OID => (distance, integer(INT8OID, distance), [i64::MIN, i64::MAX], [i64::MIN, i64::MAX]),
            DATEOID => {
                let days = (distance - 1) / MICROSECONDS_PER_DAY + 1;
                (days, integer(INT4OID, days), DATES, [i32::MIN.into(), i32::MAX.into()])
            }
            _ => (distance, interval(distance), TIMESTAMPS, [i64::MIN, i64::MAX]),
        };
        let (beyond, limit, outwards, extreme) = match self.side {
            Side::Lower => (c"<", first + steps, c"-", least),
            Side::Upper => (c">", last - steps, c"+", greatest),
        };
        let would_overflow = operation(value, beyond, integer(type_id, limit))?;
        let value = case(would_overflow, integer(type_id, extreme), operation(value, outwards, step)?);
        Some(Self { value, is_strict: false, ..self })
    }

    /// The test that `key` is within the bound.
    pub(super) fn condition(self, key: Expr<'p>, passes_nulls: bool) -> Option<Expr<'p>> {
        let name = match (self.side, self.is_strict) {
            (Side::Lower, true) => c">",
            (Side::Lower, false) => c">=",
            (Side::Upper, true) => c"<",
            (Side::Upper, false) => c"<=",
        };
        let comparison = operation(key, name, self.value)?;
        if !passes_nulls {
            return Some(comparison);
        }
        let is_null = allocate(pg_sys::NullTest {
            xpr: pg_sys::Expr { type_: NodeTag::T_NullTest },
            arg: key.as_ptr(),
            nulltesttype: pg_sys::NullTestType::IS_NULL,
            argisrow: false,
            location: -1,
        });
        // SAFETY: both are boolean expressions.
        unsafe {
            let alternatives = Expr::to_list(&[comparison, Expr::new(is_null)]);
            Some(Expr::new(pg_sys::makeBoolExpr(pg_sys::BoolExprType::OR_EXPR, alternatives, -1)))
        }
    }
}

/// The B-tree operator family of a type that a bound may have.
fn family_of(type_id: Oid) -> Option<Oid> {
    // SAFETY: a catalog lookup.
    [INT2OID, INT4OID, INT8OID, DATEOID, TIMESTAMPOID, TIMESTAMPTZOID]
        .contains(&type_id)
        .then(|| unsafe { (*pg_sys::lookup_type_cache(type_id, pg_sys::TYPECACHE_BTREE_OPFAMILY as _)).btree_opf })
}

/// A constant of a type that is an integer underneath.
fn integer<'p>(type_id: Oid, value: i64) -> Expr<'p> {
    // SAFETY: every caller names a type that is passed by value.
    unsafe {
        let length = pg_sys::get_typlen(type_id).into();
        Expr::new(pg_sys::makeConst(type_id, -1, Oid::INVALID, length, Datum::from(value), false, true))
    }
}

fn interval<'p>(microseconds: i64) -> Expr<'p> {
    let datum = Datum::from(allocate(pg_sys::Interval { time: microseconds, day: 0, month: 0 }));
    let length = size_of::<pg_sys::Interval>() as i32;
    // SAFETY: the datum is an interval in the planner's memory.
    unsafe { Expr::new(pg_sys::makeConst(INTERVALOID, -1, Oid::INVALID, length, datum, false, false)) }
}

fn to_bigint(cast: u32, argument: Expr) -> Expr {
    let form = pg_sys::CoercionForm::COERCE_IMPLICIT_CAST;
    let arguments = Expr::to_list(&[argument]);
    // SAFETY: every caller names the cast between these types.
    unsafe { Expr::new(pg_sys::makeFuncExpr(cast.into(), INT8OID, arguments, Oid::INVALID, Oid::INVALID, form)) }
}

/// The operator of `pg_catalog` that takes exactly these types.
fn operation<'p>(left: Expr<'p>, name: &std::ffi::CStr, right: Expr<'p>) -> Option<Expr<'p>> {
    // SAFETY: the operator is looked up by its operands' types, and gives the result's.
    unsafe {
        let name =
            super::nodes::list([c"pg_catalog", name].map(|part| pg_sys::makeString(pg_sys::pstrdup(part.as_ptr()))));
        let operator = pg_sys::OpernameGetOprid(name, left.type_id(), right.type_id());
        (operator != Oid::INVALID).then(|| {
            let function = pg_sys::get_opcode(operator);
            let result = pg_sys::get_func_rettype(function);
            let (left, right) = (left.as_ptr(), right.as_ptr());
            let call = pg_sys::make_opclause(operator, result, false, left, right, Oid::INVALID, Oid::INVALID);
            (*call.cast::<pg_sys::OpExpr>()).opfuncid = function;
            Expr::new(call)
        })
    }
}
