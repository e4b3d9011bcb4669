//! What the tests share.

use data_bridge_kv::{Error, ErrorKind, Layout, Options, Query, Store, Tenant};
use kv_ship::{Remote, Restore};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const LAYOUTS: [Layout; 2] = [Layout::SingleFile, Layout::FilePerTenant];
/// No test needs this long unless it has failed.
pub const LONG: Duration = Duration::from_secs(60);

/// Each family's rows, and each collection's documents with their versions.
pub type Contents = BTreeMap<String, BTreeMap<Vec<u8>, Vec<u8>>>;

pub fn contents(tenant: &Tenant) -> Contents {
    let mut all = Contents::new();
    for name in tenant.families().unwrap() {
        let rows = tenant.family(&name).unwrap().range(..).map(Result::unwrap);
        all.insert(name, rows.map(|(key, value)| (key.to_vec(), value.to_vec())).collect());
    }
    for name in tenant.collections().unwrap() {
        let found = tenant.collection(&name).unwrap().find(&Query::all()).unwrap();
        let row = |it: data_bridge_kv::Document| {
            (it.id().into(), format!("{} {}", it.version(), it.json()).into())
        };
        all.insert(format!("collection {name}"), found.map(|it| row(it.unwrap())).collect());
    }
    all
}

pub fn all_contents(store: &Store) -> BTreeMap<String, Contents> {
    let of = |name: String| (name.clone(), contents(&store.tenant(&name).unwrap()));
    store.tenants().unwrap().into_iter().map(of).collect()
}

pub fn set(store: &Store, tenant: &str, key: &str, value: impl AsRef<[u8]>) {
    store.tenant(tenant).unwrap().family("f").unwrap().set(key, value).unwrap();
}

pub fn get(store: &Store, tenant: &str, key: &str) -> Option<String> {
    let family = store.existing_tenant(tenant).unwrap()?.existing_family("f").unwrap()?;
    family.get(key).unwrap().map(|value| String::from_utf8(value.to_vec()).unwrap())
}

/// Bytes that do not compress.
pub fn noise(count: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; count];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[track_caller]
pub fn fails<T: Debug>(outcome: Result<T, Error>, kind: ErrorKind, mention: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(mention), "{error:?}");
}

#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < LONG, "it never came about");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn files(dir: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut all =
        Vec::from_iter(paths.flat_map(|it| if it.is_dir() { files(&it) } else { vec![it] }));
    all.sort();
    all
}

pub fn copy_files(from: &Path, to: &Path) {
    for file in files(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(file, copy).unwrap();
    }
}

/// A copy, and room for the stores of several machines.
pub struct Site {
    pub root: TempDir,
    pub remote: Remote,
}

impl Site {
    pub fn new() -> Site {
        let root = tempfile::tempdir().unwrap();
        let remote = Remote::new(&format!("file://{}/copy", root.path().display())).unwrap();
        Site { root, remote: remote.interval(Duration::from_millis(20)) }
    }

    pub fn dir(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn taking_over(&self) -> Remote {
        self.remote.clone().take_over(true)
    }

    pub fn restored(&self, what: &Restore, layout: Layout) -> Store {
        let dir = tempfile::tempdir_in(&self.root).unwrap().keep();
        self.remote.restore(what, Options::new().layout(layout), &dir).unwrap();
        Store::open(dir).unwrap()
    }
}
