//! Datums of variable length.

use pgrx::pg_sys::{self, Datum};

use super::guard::import;

/// A header has 30 bits for the size.
const MAX_BYTES: usize = (1 << 30) - 1;

/// The contents of a variable-length datum, valid until the current memory context is reset.
///
/// # Safety
/// `datum` must be a non-NULL value of a variable-length type.
#[inline]
pub unsafe fn contents<'a>(datum: Datum) -> &'a [u8] {
    let mut pointer = datum.cast_mut_ptr::<pg_sys::varlena>();
    // SAFETY: as promised. Plain values, nearly all of them, skip the call.
    unsafe {
        if pgrx::varatt_is_1b_e(pointer) || !(pgrx::varatt_is_1b(pointer) || pgrx::varatt_is_4b_u(pointer)) {
            pointer = pg_sys::pg_detoast_datum_packed(pointer);
        }
        pgrx::varlena_to_byte_slice(pointer)
    }
}

/// A new datum in the current memory context.
pub fn datum(bytes: &[u8]) -> Datum {
    datum_of(&[bytes])
}

/// As [`datum`], for contents that come in pieces.
#[inline]
pub fn datum_of(pieces: &[&[u8]]) -> Datum {
    import! { fn palloc(size: usize) -> *mut u8; }
    let size = pg_sys::VARHDRSZ + pieces.iter().map(|piece| piece.len()).sum::<usize>();
    // SAFETY: the block has room for the header and the pieces. palloc refuses a size that the header cannot hold.
    unsafe {
        let block = palloc(size);
        pgrx::set_varsize_4b(block.cast(), size as i32);
        pieces.iter().fold(block.add(pg_sys::VARHDRSZ), |next, piece| {
            next.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
            next.add(piece.len())
        });
        block.into()
    }
}

/// A datum that belongs to no memory context. Its words are aligned as a header must be.
pub struct Kept(Vec<u32>);

impl Kept {
    pub fn new(bytes: &[u8]) -> Self {
        let size = pg_sys::VARHDRSZ + bytes.len();
        assert!(size <= MAX_BYTES, "a size that the header can hold");
        let mut words = vec![0u32; size.div_ceil(size_of::<u32>())];
        bytemuck::cast_slice_mut(&mut words)[pg_sys::VARHDRSZ..size].copy_from_slice(bytes);
        // SAFETY: the first word is the header.
        unsafe { pgrx::set_varsize_4b(words.as_mut_ptr().cast(), size as i32) };
        Self(words)
    }

    /// It lasts as long as `self`.
    #[inline]
    pub fn datum(&self) -> Datum {
        self.0.as_ptr().into()
    }
}
