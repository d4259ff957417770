//! SQL types as Rust types. A datum is read or written only through these traits, after its type has been checked.

use std::ops::Deref;

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{FromDatum, IntoDatum};

use super::datum::as_float;
use super::input::{self, Input};
use super::memory::Memory;
use super::{numeric, text, varlena};
use crate::stats::Value;

/// A Rust type that the values of some SQL types can be read as.
pub trait FromSql<'a>: Sized {
    /// What it accepts, in words.
    const EXPECTED: &'static str;

    /// `type_id` is never a domain.
    fn accepts(type_id: Oid) -> bool;

    /// # Safety
    /// `datum` must be a value of an accepted `type_id` that lasts for `'a`.
    unsafe fn from_datum(datum: Datum, type_id: Oid, memory: Memory<'a>) -> Self;
}

/// A Rust type that stands for one SQL type.
///
/// # Safety
/// The datum must be a value of that type, which lasts as long as both `self` and the current memory context.
pub unsafe trait SqlType {
    const TYPE_ID: Oid;

    fn to_datum(&self) -> Datum;
}

/// A value or NULL, to give to PostgreSQL.
///
/// # Safety
/// As for [`SqlType`].
pub unsafe trait ToSql {
    fn encode(&self) -> (Oid, Option<Datum>);
}

// SAFETY: by `SqlType`.
unsafe impl<T: SqlType> ToSql for T {
    #[inline]
    fn encode(&self) -> (Oid, Option<Datum>) {
        (T::TYPE_ID, Some(self.to_datum()))
    }
}

// SAFETY: by `SqlType`.
unsafe impl<T: SqlType> ToSql for Option<T> {
    #[inline]
    fn encode(&self) -> (Oid, Option<Datum>) {
        (T::TYPE_ID, self.as_ref().map(T::to_datum))
    }
}

// SAFETY: by `T`.
unsafe impl<T: SqlType + ?Sized> SqlType for &T {
    const TYPE_ID: Oid = T::TYPE_ID;

    #[inline]
    fn to_datum(&self) -> Datum {
        T::to_datum(self)
    }
}

/// Types that are passed by value, which pgrx converts.
macro_rules! by_value {
    ($($rust:ty: $name:literal, $type_id:ident $(| $alias:ident)?;)*) => {$(
        impl FromSql<'_> for $rust {
            const EXPECTED: &'static str = $name;

            #[inline(always)]
            fn accepts(type_id: Oid) -> bool {
                matches!(type_id, pg_sys::$type_id $(| pg_sys::$alias)?)
            }

            #[inline(always)]
            unsafe fn from_datum(datum: Datum, type_id: Oid, _: Memory) -> Self {
                // SAFETY: as promised.
                unsafe { Self::from_polymorphic_datum(datum, false, type_id) }.unwrap_or_default()
            }
        }

        // SAFETY: any bits are a value of the type.
        unsafe impl SqlType for $rust {
            const TYPE_ID: Oid = pg_sys::$type_id;

            #[inline(always)]
            fn to_datum(&self) -> Datum {
                self.into_datum().unwrap_or(Datum::null())
            }
        }
    )*};
}

by_value! {
    bool: "boolean", BOOLOID;
    i64: "bigint", INT8OID;
    f64: "double precision", FLOAT8OID;
    Oid: "regclass", OIDOID | REGCLASSOID;
}

/// Types whose Rust value is their contents, where they lie.
macro_rules! by_contents {
    ($($(#[$doc:meta])* $rust:ident: $name:literal, $type_id:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $rust<'a>(&'a [u8]);

        impl Deref for $rust<'_> {
            type Target = [u8];

            #[inline(always)]
            fn deref(&self) -> &[u8] {
                self.0
            }
        }

        impl<'a> FromSql<'a> for $rust<'a> {
            const EXPECTED: &'static str = $name;

            #[inline(always)]
            fn accepts(type_id: Oid) -> bool {
                type_id == pg_sys::$type_id
            }

            #[inline(always)]
            unsafe fn from_datum(datum: Datum, _: Oid, memory: Memory<'a>) -> Self {
                // SAFETY: as promised, and a detoasted copy goes in `memory`.
                Self(memory.enter(|| unsafe { varlena::contents(datum) }))
            }
        }
    )*};
}

by_contents! {
    /// Text in the database's encoding, for when making a `String` would cost too much.
    Text: "text", TEXTOID;
    Bytea: "bytea", BYTEAOID;
}

impl<'a> Bytea<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }
}

// SAFETY: any bytes are a bytea.
unsafe impl SqlType for Bytea<'_> {
    const TYPE_ID: Oid = pg_sys::BYTEAOID;

    fn to_datum(&self) -> Datum {
        varlena::datum(self)
    }
}

/// pgrx's own conversion takes all text for UTF-8.
impl<'a> FromSql<'a> for String {
    const EXPECTED: &'static str = Text::EXPECTED;

    fn accepts(type_id: Oid) -> bool {
        Text::accepts(type_id)
    }

    unsafe fn from_datum(datum: Datum, type_id: Oid, memory: Memory<'a>) -> Self {
        // SAFETY: as promised.
        text::from_server(&unsafe { Text::from_datum(datum, type_id, memory) })
    }
}

// SAFETY: the bytes are valid in the database's encoding.
unsafe impl SqlType for str {
    const TYPE_ID: Oid = pg_sys::TEXTOID;

    #[inline]
    fn to_datum(&self) -> Datum {
        varlena::datum(&text::encode(self))
    }
}

// SAFETY: by `str`.
unsafe impl SqlType for String {
    const TYPE_ID: Oid = str::TYPE_ID;

    fn to_datum(&self) -> Datum {
        self.as_str().to_datum()
    }
}

/// Text that is written to many rows, and so is converted once.
pub struct KeptText(varlena::Kept);

impl KeptText {
    pub fn new(text: &str) -> Self {
        Self(varlena::Kept::new(&text::encode(text)))
    }
}

// SAFETY: the bytes are valid in the database's encoding. It is no `SqlType`, as those may be dropped and returned.
unsafe impl ToSql for KeptText {
    #[inline]
    fn encode(&self) -> (Oid, Option<Datum>) {
        (str::TYPE_ID, Some(self.0.datum()))
    }
}

/// A `jsonb` value, as PostgreSQL stores it.
pub struct Jsonb(varlena::Kept);

impl Jsonb {
    pub fn parse(json: &str) -> Self {
        let json = text::to_server(json);
        // SAFETY: the function takes a C string, and returns a new jsonb or raises an error.
        unsafe {
            let parsed = pgrx::direct_function_call_as_datum(pg_sys::jsonb_in, &[Some(json.as_ptr().into())]);
            Self(varlena::Kept::new(varlena::contents(parsed.expect("jsonb_in is never NULL"))))
        }
    }
}

// SAFETY: the bytes came from `jsonb_in`. Like `KeptText`, it is no `SqlType`.
unsafe impl ToSql for Option<Jsonb> {
    #[inline]
    fn encode(&self) -> (Oid, Option<Datum>) {
        (pg_sys::JSONBOID, self.as_ref().map(|jsonb| jsonb.0.datum()))
    }
}

impl Input {
    /// # Safety
    /// `datum` must be a value of this type.
    #[inline(always)]
    pub unsafe fn read(self, datum: Option<Datum>) -> Value {
        let Some(datum) = datum else { return Value::NULL };
        match self {
            Self::Smallint => f64::from(datum.value() as i16).into(),
            Self::Integer => f64::from(datum.value() as i32).into(),
            Self::Bigint => (datum.value() as i64).into(),
            Self::Real => f64::from(f32::from_bits(datum.value() as u32)).into(),
            Self::Double => as_float(datum).into(),
            // SAFETY: as promised.
            Self::Numeric => numeric::decode(unsafe { varlena::contents(datum) }),
            // SAFETY: as promised.
            Self::Interval => input::seconds(unsafe { datum.cast_mut_ptr::<pg_sys::Interval>().read_unaligned() }),
        }
    }
}

impl FromSql<'_> for Value {
    const EXPECTED: &'static str = "a number or an interval";

    #[inline(always)]
    fn accepts(type_id: Oid) -> bool {
        Input::of_base_type(type_id).is_some()
    }

    #[inline(always)]
    unsafe fn from_datum(datum: Datum, type_id: Oid, _: Memory) -> Self {
        // The commonest type goes first, as finding any other takes several comparisons.
        if type_id == pg_sys::FLOAT8OID {
            return as_float(datum).into();
        }
        // SAFETY: as promised.
        Input::of_base_type(type_id).map_or(Value::NULL, |input| unsafe { input.read(Some(datum)) })
    }
}
