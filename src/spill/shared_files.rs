//! Temporary files that a parallel worker writes and other processes of the same query read.
//!
//! A worker may exit before its file is read, so it cannot delete it. The leader does: as soon as it
//! has finished with a file, and for any that it never heard of, when a subtransaction aborts or the transaction ends.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_void};
use std::mem::ManuallyDrop;
use std::{fs, process};

use bytemuck::{Pod, Zeroable};
use pgrx::pg_sys::{self, Oid};

use super::temp_file::{self, TempFile, current_owner, delete_file, temp_directory};
use crate::pg::memory::Memory;
use crate::pg::{guard, parallel};

thread_local! {
    static LAST_SERIAL: Cell<u64> = const { Cell::new(0) };
    static MAY_HAVE_STRAYS: Cell<bool> = const { Cell::new(false) };
    // Never destroyed, because PostgreSQL's exit hooks may still release resources.
    static OWN_FILES: ManuallyDrop<RefCell<Vec<OwnFile>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// A file that this process wrote, and the resource owner of the query that it is for.
struct OwnFile {
    name: SharedName,
    owner: pg_sys::ResourceOwner,
}

/// Identifies a file among those of one leader and its workers.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct SharedName {
    tablespace: u32,
    writer: u32,
    serial: u64,
}

impl SharedName {
    pub(super) fn create(memory: Memory) -> (Self, TempFile) {
        let tablespace = temp_file::next_tablespace();
        let name = Self { tablespace: tablespace.into(), writer: process::id(), serial: LAST_SERIAL.get() + 1 };
        LAST_SERIAL.set(name.serial);
        expect_strays();
        let owner = current_owner();
        OWN_FILES.with(|files| files.borrow_mut().push(OwnFile { name, owner }));
        temp_file::create_directory(&c_path(temp_directory(tablespace)), &c_path(leader_directory(tablespace)));
        (name, TempFile::create(memory, &name.path()))
    }

    pub(super) fn open(self, memory: Memory) -> TempFile {
        TempFile::open(memory, &self.path())
    }

    pub fn delete(self) {
        OWN_FILES.with(|files| files.borrow_mut().retain(|file| file.name != self));
        delete_file(&self.path());
    }

    fn path(self) -> CString {
        c_path(format!("{}/{}.{}", leader_directory(self.tablespace.into()), self.writer, self.serial))
    }
}

/// Files to delete when this is dropped.
#[derive(Default)]
pub struct Received(std::collections::BTreeSet<[u64; 2]>);

impl Received {
    pub fn new() -> Self {
        expect_strays();
        Self::default()
    }

    pub fn add(&mut self, name: SharedName) {
        self.0.insert(bytemuck::cast(name));
    }
}

impl Drop for Received {
    fn drop(&mut self) {
        self.0.iter().for_each(|&name| bytemuck::cast::<_, SharedName>(name).delete());
    }
}

/// Makes the end of this transaction look for files and folders that workers left.
pub fn expect_strays() {
    MAY_HAVE_STRAYS.set(true);
}

pub(super) fn init() {
    temp_file::register_cleanup(transaction_ended, subtransaction_ended, owner_released);
}

/// The transaction's workers have exited by now.
extern "C-unwind" fn transaction_ended(event: pg_sys::XactEvent::Type, _: *mut c_void) {
    use pg_sys::XactEvent::{XACT_EVENT_ABORT, XACT_EVENT_COMMIT, XACT_EVENT_PREPARE};
    let has_ended = matches!(event, XACT_EVENT_ABORT | XACT_EVENT_COMMIT | XACT_EVENT_PREPARE);
    if has_ended && (MAY_HAVE_STRAYS.take() || event == XACT_EVENT_ABORT) {
        guard::entry(|| {
            for directory in leader_directories() {
                entries(&directory).for_each(delete_entry);
                // Most transactions never made the directory.
                fs::remove_dir(directory).ok();
            }
        });
    }
}

/// Deletes what the workers of a failed query wrote. They have exited by now.
///
/// A query that has workers stays in parallel mode until its last row, so outside that mode no query needs their files.
/// Inside it, where PostgreSQL 17 and later allow subtransactions, they cannot be told from an outer query's, and stay.
extern "C-unwind" fn subtransaction_ended(event: pg_sys::SubXactEvent::Type, _: u32, _: u32, _: *mut c_void) {
    if event != pg_sys::SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
        return;
    }
    expect_strays();
    guard::entry(|| {
        if !parallel::is_in_parallel_mode() {
            let own_prefix = format!("{}.", process::id());
            let is_from_worker = |file: &fs::DirEntry| !file.file_name().to_string_lossy().starts_with(&own_prefix);
            leader_directories()
                .for_each(|directory| entries(&directory).filter(is_from_worker).for_each(delete_entry));
        }
    });
}

/// Deletes what this process wrote for a query whose error was caught.
///
/// These files go by resource owner, as a parallel plan that runs without workers can outlast a subtransaction.
extern "C-unwind" fn owner_released(
    phase: pg_sys::ResourceReleasePhase::Type,
    is_commit: bool,
    is_top_level: bool,
    _: *mut c_void,
) {
    if phase != pg_sys::ResourceReleasePhase::RESOURCE_RELEASE_AFTER_LOCKS {
        return;
    }
    // During this callback it is the owner being released.
    let owner = current_owner();
    let released: Vec<_> =
        OWN_FILES.with(|files| files.borrow_mut().extract_if(.., |file| file.owner == owner).collect());
    // A failing worker leaves its files, or another's error at missing them might reach the client before its own.
    if !is_commit && !is_top_level {
        guard::entry(|| released.iter().for_each(|file| delete_file(&file.name.path())));
    }
}

/// Where this leader's files would be, in each tablespace.
fn leader_directories() -> impl Iterator<Item = String> {
    let tablespaces = entries("pg_tblspc").filter_map(|link| link.file_name().to_str()?.parse::<u32>().ok());
    tablespaces.map(Oid::from).chain([Oid::INVALID]).map(leader_directory)
}

fn entries(directory: &str) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

fn delete_entry(file: fs::DirEntry) {
    delete_file(&c_path(file.path().display().to_string()));
}

/// The `pgsql_tmp` prefix makes PostgreSQL remove it after a crash, and keep it out of backups.
fn leader_directory(tablespace: Oid) -> String {
    let leader = parallel::leader_pid();
    format!("{}/pgsql_tmp{leader}.zscore", temp_directory(tablespace))
}

fn c_path(path: String) -> CString {
    CString::new(path).expect("a path holds no NUL")
}
