//! The value files that are open for reading. Their number has one bound for the whole store.

use crate::model::{CacheId, FileId};
use kv_wal::fs::File;
use lru::LruCache;
use parking_lot::Mutex;
use std::io;
use std::num::NonZero;
use std::sync::Arc;

const MOST_OPEN: NonZero<usize> = NonZero::new(64).unwrap();

/// A volume, by its id in the cache, and one of its files.
type Name = (CacheId, FileId);

#[derive(Debug)]
pub(crate) struct Descriptors(Mutex<LruCache<Name, Arc<dyn File>>>);

impl Default for Descriptors {
    fn default() -> Descriptors {
        Descriptors(Mutex::new(LruCache::new(MOST_OPEN)))
    }
}

impl Descriptors {
    pub(super) fn get(&self, name: Name) -> Option<Arc<dyn File>> {
        self.0.lock().get(&name).cloned()
    }

    /// Opens a file and keeps it open. If that fails, the process may have run out of descriptors,
    /// so it closes the others and tries once more.
    pub(super) fn open(
        &self,
        name: Name,
        open: impl Fn() -> io::Result<Arc<dyn File>>,
    ) -> io::Result<Arc<dyn File>> {
        let file = open().or_else(|error| {
            let may_help = error.kind() != io::ErrorKind::NotFound && self.close_all();
            if may_help { open() } else { Err(error) }
        })?;
        // It is closed after the mutex is released.
        let _evicted = self.0.lock().push(name, file.clone());
        Ok(file)
    }

    pub(super) fn close(&self, name: Name) {
        let _closed = self.0.lock().pop(&name);
    }

    /// `false` if none was open.
    fn close_all(&self) -> bool {
        let closed = std::mem::replace(&mut *self.0.lock(), LruCache::new(MOST_OPEN));
        !closed.is_empty()
    }
}
