//! What the planner tells the executor.

use std::ffi::CStr;

use pgrx::pg_sys::{self, List};
use serde::{Deserialize, Serialize};

use crate::pg::input::Input;
use crate::pg::{nodes, varlena};
use crate::stats::{Method, Threshold};

/// The node's scan tuple is its columns followed by its scores.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    pub columns: Vec<Column>,
    pub keys: Vec<Key>,
    pub scores: Vec<Score>,
    /// Whether the child delivers its rows group by group.
    pub is_presorted: bool,
    /// Unless this is empty, an outer query wants only the rows that one of these flags.
    pub sieve: Vec<Flag>,
}

/// Something that the child computes: a partition key, an `x`, or a value to pass through.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Column {
    /// Its index in the child's rows.
    pub source: usize,
    /// As `pg_type.typlen`.
    pub length: i16,
    pub by_value: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Key {
    pub column: usize,
    pub equality: u32,
    pub ordering: u32,
    pub collation: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Score {
    pub column: usize,
    pub input: Input,
    pub method: Method,
    pub function: u32,
    /// The index in `custom_exprs` of its first option.
    pub options: usize,
}

/// `is_outlier` of one of the scores.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Flag {
    pub score: usize,
    pub threshold: Threshold,
}

impl Layout {
    /// As one constant, which survives the copying of cached plans and the journey to workers.
    pub fn to_list(&self) -> *mut List {
        let json = varlena::datum(&serde_json::to_vec(self).expect("plain data"));
        // SAFETY: the datum is a bytea.
        unsafe { nodes::list([pg_sys::makeConst(pg_sys::BYTEAOID, -1, pg_sys::Oid::INVALID, -1, json, false, false)]) }
    }

    /// # Safety
    /// `list` must be a copy of what [`to_list`](Self::to_list) returned.
    pub unsafe fn from_list(list: *mut List) -> Self {
        // SAFETY: as promised.
        let json =
            unsafe { nodes::items::<pg_sys::Const>(list).map(|json| varlena::contents((*json).constvalue)) }.next();
        json.and_then(|json| serde_json::from_slice(json).ok()).expect("the planner's layout")
    }
}

impl Column {
    /// The bytes of a value that is passed by reference. A value stored out of line stays a pointer to it.
    ///
    /// # Safety
    /// `datum` must be a non-NULL value of this column.
    #[inline]
    pub unsafe fn bytes<'a>(self, datum: pg_sys::Datum) -> &'a [u8] {
        let mut pointer = datum.cast_mut_ptr::<pg_sys::varlena>();
        // SAFETY: as promised.
        unsafe {
            let length = match self.length {
                -1 => {
                    // Other external values point into memory that will not last.
                    let on_disk = pg_sys::vartag_external::VARTAG_ONDISK as u8;
                    if pgrx::varatt_is_1b_e(pointer) && pgrx::vartag_external(pointer) != on_disk {
                        pointer = pg_sys::pg_detoast_datum(pointer);
                    }
                    pgrx::varsize_any(pointer)
                }
                -2 => CStr::from_ptr(pointer.cast()).count_bytes() + 1,
                fixed => fixed as usize,
            };
            std::slice::from_raw_parts(pointer.cast(), length)
        }
    }
}
