//! An append-only sequence of words that moves to a temporary file when it outgrows its budget.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::shared_files::SharedName;
use super::temp_file::TempFile;
use crate::pg::guard;
use crate::pg::memory::{Buffer, Memory};
use crate::stats::Value;

/// The words moved per system call once a tape is on disk: few calls, yet it stays in the CPU's cache.
pub const BLOCK_WORDS: usize = 8192;
pub const WORD_BYTES: usize = size_of::<u64>();
/// One of PostgreSQL's pages: a smaller budget would save little, and make a system call of every few words.
pub const MIN_BUDGET_BYTES: usize = 8192;
/// The first allocation, which spares a short tape several doublings.
const FIRST_CAPACITY_WORDS: usize = 32;

/// Who will read a tape.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    ThisProcess,
    WholeQuery,
}

/// What another process needs to read a tape.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TapeHandle {
    pub name: SharedName,
    pub len: u64,
}

/// Positions and lengths count 8-byte words, so whatever is read back is aligned.
pub struct Tape<'m> {
    /// The words from `written` on.
    tail: Buffer<'m, u64>,
    written: u64,
    tail_limit: usize,
    budget_words: usize,
    file: Option<TempFile>,
    readers: Readers,
    name: SharedName,
}

impl<'m> Tape<'m> {
    pub fn new(memory: Memory<'m>, budget_bytes: usize, readers: Readers) -> Self {
        let budget_words = budget_bytes.max(MIN_BUDGET_BYTES) / WORD_BYTES;
        Self {
            tail: Buffer::new_in(memory),
            written: 0,
            tail_limit: budget_words,
            budget_words,
            file: None,
            readers,
            name: SharedName::default(),
        }
    }

    /// A tape that another process has shared, for reading.
    pub fn open(memory: Memory<'m>, TapeHandle { name, len }: TapeHandle) -> Self {
        let mut tape = Self::new(memory, 0, Readers::ThisProcess);
        tape.written = len;
        tape.file = (len > 0).then(|| name.open(memory));
        tape.name = name;
        tape
    }

    /// Learns that the writer of an opened tape has added to it.
    pub fn catch_up(&mut self, handle: TapeHandle) {
        self.written = self.written.max(handle.len);
    }

    pub fn is_named(&self, name: SharedName) -> bool {
        self.name == name
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.written + self.tail.len() as u64
    }

    /// Empties the tape, keeping its buffer and file for reuse.
    pub fn clear(&mut self) {
        self.tail.clear();
        self.written = 0;
        self.tail_limit = self.budget_words;
    }

    #[inline(always)]
    pub fn push<T: Pod>(&mut self, item: T) {
        let item = [item];
        let words = cast_slice(&item);
        self.reserve(words.len());
        words.iter().for_each(|&word| self.tail.push(word));
    }

    #[inline]
    pub fn extend(&mut self, words: &[u64]) {
        self.reserve(words.len());
        self.tail.extend_from_slice(words);
    }

    #[inline(always)]
    fn reserve(&mut self, words: usize) {
        if self.tail.len() + words > self.tail.capacity().min(self.tail_limit) {
            self.make_room(words);
        }
    }

    /// Puts the whole tape on disk, for other processes to read.
    pub fn share(&mut self) -> TapeHandle {
        assert!(self.readers == Readers::WholeQuery);
        self.flush();
        TapeHandle { name: self.name, len: self.written }
    }

    /// Puts the whole tape on disk, and frees its buffer.
    pub fn put_away(&mut self) {
        self.flush();
        self.tail.shrink_to_fit();
    }

    pub fn read_at(&self, position: u64, words: &mut [u64]) {
        let on_disk = self.written.saturating_sub(position).min(words.len() as u64) as usize;
        let (from_file, from_tail) = words.split_at_mut(on_disk);
        if let Some(file) = self.file.as_ref().filter(|_| on_disk > 0) {
            file.read_at(position * WORD_BYTES as u64, cast_slice_mut(from_file));
        }
        let start = position.saturating_sub(self.written) as usize;
        from_tail.copy_from_slice(&self.tail[start..start + from_tail.len()]);
    }

    #[cold]
    fn make_room(&mut self, words: usize) {
        if self.tail.len() + words > self.tail_limit {
            self.flush();
            self.tail_limit = self.budget_words.min(BLOCK_WORDS);
        }
        let wanted =
            (self.tail.capacity() * 2).max(FIRST_CAPACITY_WORDS).min(self.tail_limit).max(self.tail.len() + words);
        self.tail.reserve_exact(wanted - self.tail.len());
    }

    fn flush(&mut self) {
        if self.tail.is_empty() {
            return;
        }
        let memory = *self.tail.allocator();
        let file = self.file.get_or_insert_with(|| match self.readers {
            Readers::ThisProcess => TempFile::private(memory),
            Readers::WholeQuery => {
                let (name, file) = SharedName::create(memory);
                self.name = name;
                file
            }
        });
        file.write_at(self.written * WORD_BYTES as u64, cast_slice(&self.tail));
        self.written += self.tail.len() as u64;
        self.tail.clear();
    }
}

/// A writer that outlives its readers drops its tape. One that may not keeps it, and leaves the file to the leader.
impl Drop for Tape<'_> {
    fn drop(&mut self) {
        // After an error it stays too, or a reader's error at missing it might reach the client first.
        if self.file.take().is_some() && self.readers == Readers::WholeQuery && !std::thread::panicking() {
            self.name.delete();
        }
    }
}

/// Reads a tape from its start.
pub struct TapeReader<'m> {
    block: Buffer<'m, u64>,
    /// How much of `block` has been handed out.
    used: usize,
    /// The position on the tape of the end of `block`.
    next: u64,
    block_words: usize,
}

impl<'m> TapeReader<'m> {
    pub fn new(memory: Memory<'m>) -> Self {
        Self { block: Buffer::new_in(memory), used: 0, next: 0, block_words: BLOCK_WORDS }
    }

    /// For one of many that are read side by side.
    pub fn read_by_pages(&mut self) {
        self.block_words = MIN_BUDGET_BYTES / WORD_BYTES;
    }

    pub fn rewind(&mut self) {
        self.block.clear();
        self.used = 0;
        self.next = 0;
    }

    #[inline]
    pub fn is_at_end(&self, tape: &Tape) -> bool {
        self.used == self.block.len() && self.next == tape.len()
    }

    #[inline]
    pub fn read<T: Pod>(&mut self, tape: &Tape) -> T {
        cast_slice(self.take(tape, size_of::<T>() / WORD_BYTES))[0]
    }

    /// The next `count` words, which must be there.
    #[inline]
    pub fn take(&mut self, tape: &Tape, count: usize) -> &[u64] {
        if self.used + count > self.block.len() {
            self.refill(tape, count);
        }
        self.used += count;
        &self.block[self.used - count..self.used]
    }

    /// Reads a tape that holds nothing but values from start to end, and rewinds.
    pub fn scan_values(&mut self, tape: &Tape, visit: &mut dyn FnMut(&[Value])) {
        if tape.written == 0 {
            return tape.tail.chunks(BLOCK_WORDS).for_each(|run| {
                guard::allow_cancel();
                visit(cast_slice(run));
            });
        }
        self.rewind();
        while !self.is_at_end(tape) {
            let count = (tape.len() - self.next).min(BLOCK_WORDS as u64) as usize;
            visit(cast_slice(self.take(tape, count)));
        }
        self.rewind();
    }

    #[cold]
    fn refill(&mut self, tape: &Tape, count: usize) {
        guard::allow_cancel();
        let unread = self.block.len() - self.used;
        self.block.copy_within(self.used.., 0);
        let more = (tape.len() - self.next).min((count.max(self.block_words) - unread) as u64) as usize;
        self.block.resize(unread + more, 0);
        tape.read_at(self.next, &mut self.block[unread..]);
        self.used = 0;
        self.next += more as u64;
    }
}
