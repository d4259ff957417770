//! Floats as datums.

use pgrx::pg_sys::Datum;

// Eight-byte types are passed by value on the 64-bit platforms that pgrx supports.
const _: () = assert!(size_of::<Datum>() == 8);

#[inline]
pub fn as_float(datum: Datum) -> f64 {
    f64::from_bits(datum.value() as u64)
}

#[inline]
pub fn float_datum(x: f64) -> Datum {
    x.to_bits().into()
}
