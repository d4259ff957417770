//! Groups' keys, as JSON text, on a tape.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::spill::tape::{Tape, TapeReader};

pub fn push(tape: &mut Tape, key: &str) {
    let mut words = vec![0; key.len().div_ceil(size_of::<u64>())];
    cast_slice_mut(&mut words)[..key.len()].copy_from_slice(key.as_bytes());
    tape.push(key.len() as u64);
    tape.extend(&words);
}

pub fn read<'r>(reader: &'r mut TapeReader, tape: &Tape) -> &'r str {
    let length = reader.read::<u64>(tape) as usize;
    let words = reader.take(tape, length.div_ceil(size_of::<u64>()));
    str::from_utf8(&cast_slice(words)[..length]).expect("the text that was written")
}
