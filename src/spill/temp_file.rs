//! PostgreSQL's temporary files. Each is closed exactly once, however the query ends.
//!
//! After an error the resource owner closes the file, and the memory context that refers to it is
//! reset either before or long after that. A list of the files that are still open settles who closes.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_void};
use std::io;
use std::mem::ManuallyDrop;

use pgrx::pg_sys::{self, Oid};

use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::{guard, progress};

use pg_sys::WaitEventIO::{WAIT_EVENT_BUFFILE_READ, WAIT_EVENT_BUFFILE_WRITE};

/// The most that one system call moves, so that a cancel is seen soon.
const BYTES_PER_CALL: usize = 1 << 20;
const O_RDONLY: i32 = 0;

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
    extern "C-unwind" fn forget_released(_: pg_sys::ResourceReleasePhase::Type, _: bool, _: bool, _: *mut c_void) {
        // During this callback it is the owner being released.
        let released = current_owner();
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
        // SAFETY: as in `private`.
        let file = unsafe { pg_sys::PathNameOpenTemporaryFile(path.as_ptr(), O_RDONLY) };
        if file <= 0 {
            fail("open", io::ErrorKind::NotFound.into());
        }
        Self::register(memory, file)
    }

    fn register(memory: Memory, file: pg_sys::File) -> Self {
        let id = LAST_ID.replace(LAST_ID.get() + 1);
        let owner = current_owner();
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
            match step(file, done, (length - done).min(BYTES_PER_CALL), (offset + done as u64) as i64) {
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

/// The resource owner that a file opened now belongs to.
pub fn current_owner() -> pg_sys::ResourceOwner {
    // SAFETY: a plain read.
    unsafe { pg_sys::CurrentResourceOwner }
}

/// The next of `temp_tablespaces`, or else the database's own.
pub fn next_tablespace() -> Oid {
    // SAFETY: a query is running, and the rest are plain reads.
    unsafe {
        pg_sys::PrepareTempTablespaces();
        let chosen = pg_sys::GetNextTempTableSpace();
        if chosen == Oid::INVALID { pg_sys::MyDatabaseTableSpace } else { chosen }
    }
}

pub fn temp_directory(tablespace: Oid) -> String {
    let mut path = [0 as c_char; pg_sys::MAXPGPATH as usize];
    // SAFETY: it writes a C string of at most MAXPGPATH bytes.
    unsafe {
        pg_sys::TempTablespacePath(path.as_mut_ptr(), tablespace);
        CStr::from_ptr(path.as_ptr()).to_string_lossy().into_owned()
    }
}

/// Makes `parent` too, if that is missing.
pub fn create_directory(parent: &CStr, directory: &CStr) {
    // SAFETY: both are C strings.
    unsafe { pg_sys::PathNameCreateTemporaryDir(parent.as_ptr(), directory.as_ptr()) };
}

pub fn delete_file(path: &CStr) {
    // SAFETY: it is given a C string, and only logs a failure.
    unsafe { pg_sys::PathNameDeleteTemporaryFile(path.as_ptr(), false) };
}

/// For files that outlast their closing. Each callback's last argument is NULL.
pub fn register_cleanup(
    on_transaction: extern "C-unwind" fn(pg_sys::XactEvent::Type, *mut c_void),
    on_subtransaction: extern "C-unwind" fn(pg_sys::SubXactEvent::Type, u32, u32, *mut c_void),
    on_release: extern "C-unwind" fn(pg_sys::ResourceReleasePhase::Type, bool, bool, *mut c_void),
) {
    // SAFETY: the callbacks are static and need no argument.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
        pg_sys::RegisterSubXactCallback(Some(on_subtransaction), std::ptr::null_mut());
        pg_sys::RegisterResourceReleaseCallback(Some(on_release), std::ptr::null_mut());
    }
}
