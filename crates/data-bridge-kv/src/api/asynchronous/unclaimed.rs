//! Undoes what a blocking thread has got for a caller who is no longer there to take it.

use super::pipeline::spawn;
use crate::model::Result;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use tokio::runtime::Handle;
use tokio::sync::OwnedMutexGuard;

type Undo<T> = Box<dyn FnOnce(T) + Send>;

/// A result on its way to a task. If it is dropped instead, it is undone on the blocking pool.
#[derive(derive_more::Debug)]
#[debug("Unclaimed")]
pub struct Unclaimed<T: Send + 'static> {
    held: Option<(T, Undo<T>)>,
    runtime: Handle,
}

impl<T: Send + 'static> Unclaimed<T> {
    /// The caller is on the blocking pool.
    pub fn new(value: T, undo: impl FnOnce(T) + Send + 'static) -> Unclaimed<T> {
        Unclaimed { held: Some((value, Box::new(undo))), runtime: Handle::current() }
    }

    /// The task takes it.
    pub fn claim(mut self) -> T {
        self.held.take().expect("only this and dropping take it").0
    }
}

impl<T: Send + 'static> Drop for Unclaimed<T> {
    fn drop(&mut self) {
        if let Some((value, undo)) = self.held.take() {
            self.runtime.spawn_blocking(move || undo(value));
        }
    }
}

/// The right to open, close or repair a directory from a task. A call whose future was dropped
/// keeps it until the store's lock is free again, so that the next call waits and is not `Locked`.
pub type Turn = OwnedMutexGuard<()>;

/// Whoever holds this has the turn at `dir`.
pub fn turns(dir: &Path) -> Arc<tokio::sync::Mutex<()>> {
    static TURNS: Mutex<BTreeMap<PathBuf, Weak<tokio::sync::Mutex<()>>>> =
        Mutex::new(BTreeMap::new());
    let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    let mut known = TURNS.lock();
    known.retain(|_, turns| turns.strong_count() > 0);
    let turns = known.get(&dir).and_then(Weak::upgrade).unwrap_or_default();
    known.insert(dir, Arc::downgrade(&turns));
    turns
}

/// Runs `work` on the blocking pool, once it has the turn at `dir`.
pub async fn in_turn<T: Send + 'static>(
    dir: PathBuf,
    work: impl FnOnce(&Path, Turn) -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = turns(&dir).lock_owned().await;
    spawn(move || work(&dir, turn)).await
}
