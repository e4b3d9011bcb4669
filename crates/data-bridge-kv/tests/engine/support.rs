//! What the tests share.

use data_bridge_kv::{Durability, Value};
use data_bridge_kv::{ErrorKind, Family, Layout, Options, Result, Scan, Store, internal};
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

pub const MIB: usize = 1 << 20;
pub const LAYOUTS: [Layout; 2] = [Layout::SingleFile, Layout::FilePerTenant];

/// A wall clock that moves only when it is told to.
#[derive(Clone)]
pub struct Clock(Arc<AtomicU64>);

impl Clock {
    pub fn new() -> Clock {
        Clock(Arc::new(AtomicU64::new(1_800_000_000_000)))
    }

    pub fn now_ms(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }

    pub fn step_ms(&self, ms: i64) {
        self.0.store(self.now_ms().strict_add_signed(ms), Ordering::SeqCst);
    }

    pub fn drive(&self, options: Options) -> Options {
        let clock = self.clone();
        internal::with_clock(options, move || Duration::from_millis(clock.now_ms()))
    }
}

/// A directory for a store, and how to open it.
pub struct Site {
    pub dir: tempfile::TempDir,
    pub layout: Layout,
}

impl Site {
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn options(&self) -> Options {
        Options::new().layout(self.layout).durability(Durability::Buffered)
    }

    pub fn open(&self) -> Store {
        self.open_with(|options| options)
    }

    pub fn open_with(&self, adjust: impl FnOnce(Options) -> Options) -> Store {
        adjust(self.options()).open(self.path()).unwrap()
    }

    /// Every file in the store, with its size.
    pub fn files(&self) -> Vec<(PathBuf, u64)> {
        let (mut dirs, mut files) = (vec![self.path().to_owned()], Vec::new());
        while let Some(dir) = dirs.pop() {
            for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
                match entry.metadata() {
                    Ok(about) if about.is_dir() => dirs.push(entry.path()),
                    Ok(about) => files.push((entry.path(), about.len())),
                    Err(_) => {}
                }
            }
        }
        files.sort();
        files
    }

    pub fn disk_bytes(&self) -> u64 {
        self.files().iter().map(|(_, bytes)| bytes).sum()
    }
}

/// A fresh directory for each layout.
pub fn sites() -> [Site; 2] {
    LAYOUTS.map(|layout| Site { dir: tempfile::tempdir().unwrap(), layout })
}

/// Runs `test` on a store of each layout and on one in memory, with a tiny budget and pool.
pub fn in_each_small_store(test: impl Fn(Store)) {
    let small = |options: Options| options.memory_budget(MIB).max_open_tenants(1);
    sites().iter().for_each(|site| test(site.open_with(small)));
    test(internal::in_memory(small(Options::new())).unwrap());
}

pub fn kind<T: Debug>(outcome: Result<T>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

pub fn text(value: Value) -> String {
    String::from_utf8(value.to_vec()).unwrap()
}

pub fn get(family: &Family, key: &str) -> Option<String> {
    family.get(key).unwrap().map(text)
}

pub fn keys(scan: Scan) -> Vec<String> {
    scan.map(|row| text(row.unwrap().0)).collect()
}

/// Runs `work` on a thread of its own, so that a hang fails the test. The wait is no speed target.
pub fn ends<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || done.send(work()));
    ended.recv_timeout(Duration::from_secs(120)).expect("it hung, or panicked")
}

/// A store of each layout with these options, and one in memory. Each is kept with its directory.
pub fn stores(adjust: impl Fn(Options) -> Options) -> impl Iterator<Item = (Store, Option<Site>)> {
    let on_disk = sites().into_iter().map(Some).chain([None]);
    on_disk.map(move |site| match &site {
        Some(at) => (at.open_with(&adjust), site),
        None => (internal::in_memory(adjust(Options::new())).unwrap(), site),
    })
}

/// Runs `round` on this thread so many times, while each of `others` is run again and again on its own.
pub fn race(rounds: u64, round: impl Fn(u64), others: &[&(dyn Fn() + Sync)]) {
    struct Ending<'a>(&'a AtomicBool);
    impl Drop for Ending<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let is_over = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _ending = Ending(is_over);
        for other in others {
            scope.spawn(move || {
                while !is_over.load(Ordering::SeqCst) {
                    other();
                    std::thread::yield_now();
                }
            });
        }
        (1..=rounds).for_each(round);
    });
}
