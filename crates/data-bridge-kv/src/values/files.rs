//! The value files of one volume: which there are, and who still needs each.

use super::descriptors::Descriptors;
use crate::model::{Block, CacheId, Compression, Error, FileId, Result};
use crate::shard::{BlockId, Shards};
use kv_wal::fs::{File, Fs};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

/// What all the value files of a store share.
#[derive(Clone, derive_more::Debug)]
#[debug("ValueSetup({compression:?})")]
pub(crate) struct ValueSetup {
    pub fs: Arc<dyn Fs>,
    pub cache: Shards,
    pub descriptors: Arc<Descriptors>,
    pub compression: Compression,
    /// Runs before each file is made, and moves the store to a format that has value files.
    pub upgrade: Arc<dyn Fn() -> Result<()> + Send + Sync>,
}

impl ValueSetup {
    /// For files that are no open store's, or are to be read afresh. Nothing is cached.
    pub fn alone(fs: Arc<dyn Fs>, compression: Compression) -> ValueSetup {
        let (cache, descriptors) = (Shards::new(0, Some(0)), Arc::default());
        ValueSetup { fs, cache, descriptors, compression, upgrade: Arc::new(|| Ok(())) }
    }
}

/// Whoever holds this keeps the file from being deleted.
#[derive(Debug, Default)]
pub(crate) struct ValueFile {
    pub id: FileId,
    pub(super) bytes: OnceLock<u64>,
    /// The last log record that holds a pointer into it.
    pub last_logged: AtomicU64,
    /// Whether the collector has failed to read it, and so leaves it alone.
    pub is_damaged: AtomicBool,
    /// Set once a round of collection has left values in it that it had no room to move.
    pub stuck: Mutex<Option<Stuck>>,
}

/// What tells whether collecting a file again would gain anything.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stuck {
    /// The largest value that stays.
    pub value_bytes: u64,
    /// How much of the file has been given back.
    pub punched_bytes: u64,
}

#[derive(Debug, Default)]
struct Known {
    files: BTreeMap<FileId, Arc<ValueFile>>,
    last: FileId,
}

#[derive(Debug)]
pub(crate) struct ValueFiles {
    pub(super) setup: ValueSetup,
    pub(super) dir: PathBuf,
    cache_id: CacheId,
    known: Mutex<Known>,
    /// Held for reading to open a file, so that none is opened after closing.
    is_open: RwLock<bool>,
}

impl ValueFiles {
    /// Finds the files in `dir`. Nothing holds any of them yet.
    pub fn open(setup: ValueSetup, dir: &Path) -> Result<Arc<ValueFiles>> {
        let names = match setup.fs.list(dir) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            names => names.map_err(Error::io("list", dir))?,
        };
        let files = ValueFiles::none(setup, dir);
        names
            .iter()
            .filter_map(|name| FileId::of_file_name(name))
            .for_each(|id| drop(files.hold(id)));
        Ok(files)
    }

    /// For a volume that has no files.
    pub fn none(setup: ValueSetup, dir: &Path) -> Arc<ValueFiles> {
        let (cache_id, dir) = (setup.cache.new_id(), dir.to_owned());
        let (known, is_open) = (Mutex::default(), RwLock::new(true));
        Arc::new(ValueFiles { setup, dir, cache_id, known, is_open })
    }

    pub fn cache(&self) -> &Shards {
        &self.setup.cache
    }

    pub fn path(&self, id: FileId) -> PathBuf {
        self.dir.join(id.file_name())
    }

    /// Holds a file, even one that is missing, so that no new file takes its number.
    pub fn hold(&self, id: FileId) -> Arc<ValueFile> {
        let mut known = self.known.lock();
        known.last = known.last.max(id);
        known
            .files
            .entry(id)
            .or_insert_with(|| Arc::new(ValueFile { id, ..Default::default() }))
            .clone()
    }

    /// Makes an empty file. Numbers ascend, and start again from 0 after the greatest.
    pub(super) fn create(&self) -> Result<(Arc<ValueFile>, Arc<dyn File>)> {
        (self.setup.upgrade)()?;
        let mut known = self.known.lock();
        let mut id = FileId(known.last.0.wrapping_add(1));
        while known.files.contains_key(&id) {
            id.0 = id.0.wrapping_add(1);
        }
        let held = Arc::new(ValueFile { id, ..ValueFile::default() });
        known.last = id;
        known.files.insert(id, held.clone());
        drop(known);
        let path = self.path(id);
        Ok((held, self.setup.fs.create(&path).map_err(Error::io("create", &path))?))
    }

    fn with_file<T>(&self, id: FileId, work: impl FnOnce(&dyn File) -> io::Result<T>) -> Result<T> {
        let failed = |cause| Error::log(kv_wal::Error::listed("read", &self.path(id))(cause));
        let (descriptors, name) = (&self.setup.descriptors, (self.cache_id, id));
        let file = match descriptors.get(name) {
            Some(file) => file,
            None => {
                let is_open = self.is_open.read();
                if !*is_open {
                    return Err(Error::stale());
                }
                descriptors
                    .open(name, || self.setup.fs.open_to_read(&self.path(id)))
                    .map_err(failed)?
            }
        };
        work(&*file).map_err(failed)
    }

    /// Reads `span` into the start of `out`, which grows only if the file is as long.
    pub(super) fn read(&self, id: FileId, span: Range<u32>, out: &mut Vec<u8>) -> Result<()> {
        self.with_file(id, |file| {
            if out.len() < span.len() && file.size()? < span.end.into() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            out.resize(out.len().max(span.len()), 0);
            file.read_at(span.start.into(), &mut out[..span.len()])
        })
    }

    pub fn file_bytes(&self, file: &ValueFile) -> Result<u64> {
        if let Some(bytes) = file.bytes.get() {
            return Ok(*bytes);
        }
        let path = self.path(file.id);
        let measured = self.setup.fs.open_to_read(&path).and_then(|file| file.size());
        let measured =
            measured.map_err(kv_wal::Error::listed("measure", &path)).map_err(Error::log)?;
        Ok(*file.bytes.get_or_init(|| measured))
    }

    #[inline]
    pub(super) fn cached_as(&self, block: &Block) -> BlockId {
        let place = u64::from(block.file.0) << 32 | u64::from(block.offset);
        let checksum = u64::from(block.raw_bytes) << 32 | u64::from(block.checksum);
        BlockId { owner: self.cache_id, place, checksum }
    }

    /// Gives the whole pages within `hole` back to the file system. Nothing may read there any more.
    pub fn punch(&self, id: FileId, hole: Range<u64>) -> Result<()> {
        let (path, pages) =
            (self.path(id), hole.start.next_multiple_of(4096)..hole.end / 4096 * 4096);
        if pages.is_empty() {
            return Ok(());
        }
        let punched = self.setup.fs.open(&path).and_then(|file| file.punch(pages));
        punched.map_err(Error::io("free part of", &path))
    }

    pub fn has_unheld(&self) -> bool {
        self.known.lock().files.values().any(|file| Arc::strong_count(file) == 1)
    }

    /// Deletes the files that nothing holds. The last durable commit must hold its own. A file
    /// that cannot be deleted now stays known, for the next call.
    pub fn remove_unheld(&self) {
        let is_unheld = |_: &FileId, file: &mut Arc<ValueFile>| Arc::strong_count(file) == 1;
        let unheld = Vec::from_iter(self.known.lock().files.extract_if(.., is_unheld));
        unheld.into_iter().for_each(|(id, _)| self.remove(id));
    }

    pub(super) fn remove(&self, id: FileId) {
        self.known.lock().files.remove(&id);
        self.setup.descriptors.close((self.cache_id, id));
        let removed = self.setup.fs.remove_file(&self.path(id));
        if removed.is_err_and(|cause| cause.kind() != io::ErrorKind::NotFound) {
            self.hold(id);
        }
    }

    /// Closes its descriptors. Later reads of the disk fail as stale.
    pub fn close(&self) {
        *self.is_open.write() = false;
        let ids = Vec::from_iter(self.known.lock().files.keys().copied());
        ids.into_iter().for_each(|id| self.setup.descriptors.close((self.cache_id, id)));
    }
}

impl Drop for ValueFiles {
    fn drop(&mut self) {
        self.close();
    }
}
