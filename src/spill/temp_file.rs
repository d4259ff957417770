//! A temporary file that is closed exactly once, however the query ends.
//!
//! After an error the resource owner closes the file, and the memory context that refers to it is
//! reset either before or long after that. A list of the files that are still open settles who closes.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_void};
use std::io;
use std::mem::ManuallyDrop;

use pgrx::pg_sys;

use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::{guard, progress};

use pg_sys::WaitEventIO::{WAIT_EVENT_BUFFILE_READ, WAIT_EVENT_BUFFILE_WRITE};

struct OpenFile {
    id: u64,
    file: pg_sys::File,
    owner: pg_sys::ResourceOwner,
}

thread_local! {
    // Never destroyed, because PostgreSQL's exit hooks may still release resources.
    static OPEN: ManuallyDrop<RefCell<Vec<OpenFile>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static LAST_ID: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn init() {
    unsafe extern "C-unwind" fn forget_released(
        _: pg_sys::ResourceReleasePhase::Type,
        _: bool,
        _: bool,
        _: *mut c_void,
    ) {
        // SAFETY: a plain read. During this callback it names the owner being released.
        let released = unsafe { pg_sys::CurrentResourceOwner };
        OPEN.with(|open| open.borrow_mut().retain(|file| file.owner != released));
    }
    // SAFETY: the callback is static and needs no argument.
    unsafe { pg_sys::RegisterResourceReleaseCallback(Some(forget_released), std::ptr::null_mut()) }
}

/// It is closed when dropped, or else when the memory context given at its opening is reset.
pub struct TempFile {
    id: u64,
}

impl TempFile {
    /// A file that only this process sees, deleted when it is closed.
    pub fn private(memory: Memory) -> Self {
        // SAFETY: a query is running, so there is a transaction and a resource owner.
        Self::register(memory, unsafe {
            pg_sys::PrepareTempTablespaces();
            pg_sys::OpenTemporaryFile(false)
        })
    }

    /// A new file at `path`, which stays when it is closed.
    pub fn create(memory: Memory, path: &CStr) -> Self {
        // SAFETY: as in `private`.
        Self::register(memory, unsafe { pg_sys::PathNameCreateTemporaryFile(path.as_ptr(), true) })
    }

    pub fn open(memory: Memory, path: &CStr) -> Self {
        // SAFETY: as in `private`. Mode 0 is O_RDONLY.
        let file = unsafe { pg_sys::PathNameOpenTemporaryFile(path.as_ptr(), 0) };
        if file <= 0 {
            fail("open", io::ErrorKind::NotFound.into());
        }
        Self::register(memory, file)
    }

    fn register(memory: Memory, file: pg_sys::File) -> Self {
        let id = LAST_ID.replace(LAST_ID.get() + 1);
        // SAFETY: a plain read.
        let owner = unsafe { pg_sys::CurrentResourceOwner };
        OPEN.with(|open| open.borrow_mut().push(OpenFile { id, file, owner }));
        memory.keep_until_reset(Self { id });
        Self { id }
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) {
        self.transfer("write to", offset, bytes.len(), |file, done, size, at| {
            // SAFETY: the range lies within `bytes`, which is only read.
            unsafe {
                pg_sys::FileWrite(file, bytes[done..].as_ptr() as _, size as _, at, WAIT_EVENT_BUFFILE_WRITE) as _
            }
        });
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) {
        self.transfer("read", offset, bytes.len(), |file, done, size, at| {
            // SAFETY: the range lies within `bytes`.
            unsafe {
                pg_sys::FileRead(file, bytes[done..].as_mut_ptr().cast(), size as _, at, WAIT_EVENT_BUFFILE_READ) as _
            }
        });
    }

    fn transfer(&self, verb: &str, offset: u64, length: usize, mut step: impl FnMut(i32, usize, usize, i64) -> isize) {
        let file = OPEN.with(|open| open.borrow().iter().rfind(|file| file.id == self.id).map(|file| file.file));
        let file = file.expect("a temporary file is open while its query runs");
        progress::report_if_due();
        let mut done = 0;
        while done < length {
            guard::allow_cancel();
            match step(file, done, (length - done).min(1 << 20), (offset + done as u64) as i64) {
                ..0 => fail(verb, io::Error::last_os_error()),
                0 => fail(verb, io::ErrorKind::UnexpectedEof.into()),
                moved => done += moved as usize,
            }
        }
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        let still_open = OPEN.with(|open| {
            let mut open = open.borrow_mut();
            open.iter().rposition(|file| file.id == self.id).map(|index| open.swap_remove(index))
        });
        if let Some(OpenFile { file, .. }) = still_open {
            // SAFETY: it was in the list, so nobody has closed it.
            unsafe { pg_sys::FileClose(file) }
        }
    }
}

fn fail(verb: &str, error: io::Error) -> ! {
    let code =
        if error.kind() == io::ErrorKind::StorageFull { Code::ERRCODE_DISK_FULL } else { Code::ERRCODE_IO_ERROR };
    Report::new(code, format!("could not {verb} temporary file: {error}")).raise()
}
