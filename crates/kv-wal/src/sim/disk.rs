//! The state of the simulated disk, and what a test can do to it.

use super::call::{Call, Fault, Op};
use super::contents::{BLOCK_BYTES, Contents};
use super::luck::Luck;
use super::tree::{Inode, Tree};
use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Debug};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

type Hook = Arc<dyn Fn(&SimDisk, Call<'_>) -> Option<Fault> + Send + Sync>;

pub(super) struct State {
    pub tree: Tree,
    pub files: BTreeMap<Inode, Contents>,
    /// How many handles each open file has.
    pub handles: BTreeMap<Inode, usize>,
    /// How many holders share the lock on each locked file. 0 stands for an exclusive lock.
    pub locks: BTreeMap<Inode, usize>,
    pub capacity_bytes: Option<u64>,
    pub mappable: bool,
    pub rng: Rng,
}

impl State {
    fn new(tree: Tree, files: BTreeMap<Inode, Contents>, mappable: bool, rng: Rng) -> State {
        let (handles, locks) = Default::default();
        let mut state = State { tree, files, handles, locks, capacity_bytes: None, mappable, rng };
        state.forget_unreachable();
        state
    }

    pub fn forget_unreachable(&mut self) {
        let reachable = self.tree.prune();
        self.files.retain(|inode, _| reachable.contains(inode) || self.handles.contains_key(inode));
    }

    pub fn file(&mut self, inode: Inode) -> io::Result<&mut Contents> {
        self.files.get_mut(&inode).ok_or_else(|| ErrorKind::IsADirectory.into())
    }

    pub fn find_or_create(&mut self, path: &Path) -> io::Result<Inode> {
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

    pub fn free_blocks(&self) -> usize {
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

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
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

    pub(super) fn ask(&self, op: Op, path: &Path) -> Option<Fault> {
        let hook = self.0.1.lock().clone();
        hook?(self, Call { op, path })
    }

    /// Locks the disk for a call that has no effect if it fails.
    pub(super) fn begin(&self, op: Op, path: &Path) -> io::Result<MutexGuard<'_, State>> {
        self.ask(op, path).map_or_else(|| Ok(self.state()), |fault| Err(fault.into()))
    }
}

impl Debug for SimDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SimDisk")
    }
}
