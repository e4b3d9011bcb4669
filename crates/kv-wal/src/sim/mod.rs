//! Internal: a disk in memory that fails and forgets, for tests. It may change in any release.
//!
//! A crash does not stop the disk. It gives a second disk, as the first would be found afterwards,
//! so one run can be crashed at many points, and a hook can do so in the middle of any call.
//!
//! ```
//! use kv_wal::fs::Fs;
//! use kv_wal::sim::{Fault, Op, SimDisk};
//!
//! let disk = SimDisk::new(1);
//! let file = disk.create("/a".as_ref())?;
//! file.write_at(0, b"kept")?;
//! file.sync()?;
//! disk.sync_dir("/".as_ref())?;
//! assert_eq!(disk.after_power_loss(7).read("/a")?, b"kept");
//!
//! disk.set_hook(|_, call| (call.op == Op::Sync).then_some(Fault::Io));
//! assert!(file.sync().is_err());
//! # Ok::<(), std::io::Error>(())
//! ```

mod contents;
mod handle;
mod tree;

use crate::fs::{File, Fs};
use contents::{BLOCK_BYTES, Contents};
use fastrand::Rng;
use handle::{Handle, Lock};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt::{self, Debug};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tree::{Inode, Tree};

/// A kind of call on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named for its method of `Fs` or `File`")]
pub enum Op {
    Create,
    Open,
    OpenToRead,
    CreateDir,
    List,
    Rename,
    /// Of one file, or one empty directory.
    Remove,
    SyncDir,
    Lock,
    Share,
    Size,
    Read,
    Write,
    Resize,
    Sync,
    Reserve,
    Punch,
    /// A copy into a mapping, which no fault can fail.
    Store,
}

impl Op {
    /// Whether a crash after it can differ from a crash before it.
    pub fn changes_disk(self) -> bool {
        !matches!(self, Op::Open | Op::OpenToRead | Op::Share | Op::List | Op::Size | Op::Read)
    }
}

/// A call that is about to be made.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// What it does.
    pub op: Op,
    /// The path that it names, or under which its file was opened.
    pub path: &'a Path,
}

/// How a call fails. A write that fails has written none, some or all of its sectors. After a
/// failed sync the data still reads back but, as on Linux, no later sync saves it unless it is
/// written again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// `EIO`.
    Io,
    /// `ENOSPC`.
    Full,
    /// `EROFS`.
    ReadOnly,
    /// `EMFILE`.
    NoDescriptors,
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> io::Error {
        match fault {
            Fault::Io => io::Error::other("simulated input/output error"),
            Fault::Full => io::Error::new(ErrorKind::StorageFull, "no space left on device"),
            Fault::ReadOnly => ErrorKind::ReadOnlyFilesystem.into(),
            Fault::NoDescriptors => io::Error::other("too many open files"),
        }
    }
}

type Hook = Arc<dyn Fn(&SimDisk, Call<'_>) -> Option<Fault> + Send + Sync>;

struct State {
    tree: Tree,
    files: BTreeMap<Inode, Contents>,
    /// How many handles each open file has.
    handles: BTreeMap<Inode, usize>,
    /// How many share each locked file, where 0 is one holder who does not.
    locks: BTreeMap<Inode, usize>,
    capacity_bytes: Option<u64>,
    mappable: bool,
    rng: Rng,
}

impl State {
    fn new(tree: Tree, files: BTreeMap<Inode, Contents>, mappable: bool, rng: Rng) -> State {
        let (handles, locks) = Default::default();
        let mut state = State { tree, files, handles, locks, capacity_bytes: None, mappable, rng };
        state.forget_unreachable();
        state
    }

    fn forget_unreachable(&mut self) {
        let reachable = self.tree.prune();
        self.files.retain(|inode, _| reachable.contains(inode) || self.handles.contains_key(inode));
    }

    fn file(&mut self, inode: Inode) -> io::Result<&mut Contents> {
        self.files.get_mut(&inode).ok_or_else(|| ErrorKind::IsADirectory.into())
    }

    fn find_or_create(&mut self, path: &Path) -> io::Result<Inode> {
        self.tree.find(path).or_else(|_| {
            let inode = self.tree.add(path, false)?;
            self.files.insert(inode, Contents::default());
            Ok(inode)
        })
    }

    fn used_bytes(&self) -> u64 {
        let named = self.tree.walk().into_values();
        let held = BTreeSet::from_iter(named.chain(self.handles.keys().copied()));
        let blocks = held.iter().filter_map(|inode| self.files.get(inode)).map(Contents::blocks);
        (blocks.sum::<usize>() * BLOCK_BYTES) as u64
    }

    fn free_blocks(&self) -> usize {
        let free = |capacity: u64| capacity.saturating_sub(self.used_bytes()) as usize;
        self.capacity_bytes.map_or(usize::MAX, |capacity| free(capacity) / BLOCK_BYTES)
    }
}

/// A handle to a simulated disk. It starts with the directory `/`, and takes absolute paths.
#[derive(Clone)]
pub struct SimDisk(Arc<(Mutex<State>, Mutex<Option<Hook>>)>);

impl SimDisk {
    /// An empty disk. All that it leaves to chance follows from `seed`.
    pub fn new(seed: u64) -> SimDisk {
        SimDisk::of(State::new(Tree::new(), BTreeMap::new(), true, Rng::with_seed(seed)))
    }

    fn of(state: State) -> SimDisk {
        SimDisk(Arc::new((Mutex::new(state), Mutex::new(None))))
    }

    fn state(&self) -> parking_lot::MutexGuard<'_, State> {
        self.0.0.lock()
    }

    /// A copy as the death of the process leaves it: nothing is lost yet, and what was unsynced
    /// still is. Like every copy, it has no hook, lock, open file or limit on its capacity.
    pub fn after_kill(&self) -> SimDisk {
        let state = self.state();
        let (tree, files) = (state.tree.clone(), state.files.clone());
        SimDisk::of(State::new(tree, files, state.mappable, state.rng.clone().fork()))
    }

    /// A copy as power loss leaves it. What was synced is there. Each unsynced sector of 512
    /// bytes holds any one of its versions; each unsynced length or name is kept or forgotten.
    pub fn after_power_loss(&self, seed: u64) -> SimDisk {
        let (state, mut rng) = (self.state(), Rng::with_seed(seed));
        let tree = state.tree.after_power_loss(&mut Luck::draw(&mut rng));
        let survive = |file: &Contents| file.after_power_loss(&mut Luck::draw(&mut rng));
        let files = state.files.keys().copied().zip(state.files.values().map(survive)).collect();
        SimDisk::of(State::new(tree, files, state.mappable, rng))
    }

    /// Has `hook` run before each call, on the caller's thread and under no lock of the disk. It
    /// may fail the call, copy the disk, block or panic.
    pub fn set_hook(
        &self,
        hook: impl Fn(&SimDisk, Call<'_>) -> Option<Fault> + Send + Sync + 'static,
    ) {
        *self.0.1.lock() = Some(Arc::new(hook));
    }

    /// Removes the hook.
    pub fn clear_hook(&self) {
        *self.0.1.lock() = None;
    }

    /// Past `bytes`, a write that needs a new block fails with `ENOSPC`.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.state().capacity_bytes = bytes;
    }

    /// Whether files can be reserved and mapped, as on ext4, which is the default.
    pub fn set_mappable(&self, mappable: bool) {
        self.state().mappable = mappable;
    }

    /// The space that files take. Holes take none.
    pub fn used_bytes(&self) -> u64 {
        self.state().used_bytes()
    }

    /// How many handles to files are open.
    pub fn open_files(&self) -> usize {
        self.state().handles.values().sum()
    }

    /// The path and length of every file, sorted.
    pub fn files(&self) -> Vec<(PathBuf, u64)> {
        let state = self.state();
        let sized = |(path, inode)| Some((path, state.files.get(&inode)?.size()));
        state.tree.walk().into_iter().filter_map(sized).collect()
    }

    /// A whole file, without asking the hook.
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        self.with_file(path.as_ref(), |file| {
            let mut bytes = vec![0; file.size() as usize];
            file.read(0, &mut bytes).map(|()| bytes)
        })
    }

    /// Flips the bits of `mask` in one byte, for good, as decay would.
    pub fn flip(&self, path: impl AsRef<Path>, offset: u64, mask: u8) -> io::Result<()> {
        self.with_file(path.as_ref(), |file| file.flip(offset, mask))
    }

    fn with_file<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&mut Contents) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut state = self.state();
        let inode = state.tree.find(path)?;
        work(state.file(inode)?)
    }

    fn ask(&self, op: Op, path: &Path) -> Option<Fault> {
        let hook = self.0.1.lock().clone();
        hook?(self, Call { op, path })
    }

    /// Locks the disk for a call that has no effect if it fails.
    fn begin(&self, op: Op, path: &Path) -> io::Result<parking_lot::MutexGuard<'_, State>> {
        self.ask(op, path).map_or_else(|| Ok(self.state()), |fault| Err(fault.into()))
    }

    fn open_as(&self, op: Op, path: &Path, pads: bool) -> io::Result<Arc<dyn File>> {
        let mut state = self.begin(op, path)?;
        let inode = state.tree.find(path)?;
        state.file(inode)?;
        Ok(Handle::open(self, &mut state, inode, path, pads))
    }
}

impl Fs for SimDisk {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let mut state = self.begin(Op::Create, path)?;
        let inode = state.find_or_create(path)?;
        state.file(inode)?.resize(0);
        Ok(Handle::open(self, &mut state, inode, path, false))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.open_as(Op::Open, path, false)
    }

    fn open_to_read(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.open_as(Op::OpenToRead, path, false)
    }

    fn open_for_synced_appends(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.open_as(Op::Open, path, true)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.begin(Op::CreateDir, path)?.tree.add(path, true).map(drop)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.begin(Op::List, path)?.tree.list(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.begin(Op::Rename, from)?.tree.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let mut state = self.begin(Op::Remove, path)?;
        let inode = state.tree.find(path)?;
        state.file(inode)?;
        state.tree.remove(path)
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        let mut names = self.list(path)?;
        // A real directory gives its names in no useful order.
        self.state().rng.shuffle(&mut names);
        for child in names.into_iter().map(|name| path.join(name)) {
            let is_dir = self.state().tree.list(&child).is_ok();
            if is_dir { self.remove_dir_all(&child) } else { self.remove_file(&child) }?;
        }
        self.begin(Op::Remove, path)?.tree.remove(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.begin(Op::SyncDir, path)?;
        state.tree.sync(path)?;
        state.forget_unreachable();
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn Debug + Send + Sync>>> {
        let mut state = self.begin(Op::Lock, path)?;
        let inode = state.find_or_create(path)?;
        if state.locks.contains_key(&inode) {
            return Ok(None);
        }
        state.locks.insert(inode, 0);
        Ok(Some(Box::new(Lock { disk: self.clone(), inode })))
    }

    fn share(&self, path: &Path) -> io::Result<Option<Box<dyn Debug + Send + Sync>>> {
        let mut state = self.begin(Op::Share, path)?;
        let inode = state.tree.find(path)?;
        if state.locks.get(&inode) == Some(&0) {
            return Ok(None);
        }
        *state.locks.entry(inode).or_default() += 1;
        Ok(Some(Box::new(Lock { disk: self.clone(), inode })))
    }

    fn is_shared(&self, path: &Path) -> bool {
        let state = self.state();
        state.tree.find(path).is_ok_and(|inode| state.locks.contains_key(&inode))
    }

    fn available_bytes(&self, _: &Path) -> Option<u64> {
        let state = self.state();
        state.capacity_bytes.map(|_| (state.free_blocks() * BLOCK_BYTES) as u64)
    }

    fn random(&self) -> u64 {
        self.state().rng.u64(..)
    }
}

impl Debug for SimDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SimDisk")
    }
}

/// Decides which unsynced changes survive. The odds vary, as the cases that find faults are those
/// where nearly all of the changes survive, or nearly none.
struct Luck {
    rng: Rng,
    percent_kept: u8,
}

impl Luck {
    fn draw(rng: &mut Rng) -> Luck {
        Luck { percent_kept: [0, 0, 10, 50, 50, 90, 98, 100][rng.usize(..8)], rng: rng.fork() }
    }

    fn keeps(&mut self) -> bool {
        self.rng.u8(..100) < self.percent_kept
    }
}
