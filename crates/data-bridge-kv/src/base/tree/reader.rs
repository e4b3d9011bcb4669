//! Fetches nodes, from the cache or else from the file.

use super::node::{Link, Roots};
use super::page::Page;
use crate::base::file::checksums::{PAGE, PAGE_BYTES};
use crate::base::file::pages::{self, HEADER_BYTES, file_offset};
use crate::model::{CacheId, Error, Result};
use crate::shard::{BlockId, OnMiss, PREFETCHED_KEYS, Shards};
use kv_wal::fs::File;
use kv_wal::hints::{prefetch_all, prefetch_start};
use parking_lot::RwLock;
use smallvec::SmallVec;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use twox_hash::XxHash3_128;

/// No tree that fits a file is deeper.
pub(super) const MAX_DEPTH: usize = 64;
/// The nodes above this depth are few, and stay in the processor's cache.
pub(super) const WARM_DEPTH: usize = 2;

#[derive(Debug)]
pub(crate) struct PageReader {
    /// `None` once closed: a reader that lingers must not hold the descriptor.
    file: RwLock<Option<Arc<dyn File>>>,
    pub path: PathBuf,
    cache: Shards,
    cache_id: CacheId,
}

/// What one node says about a key.
enum Step<T> {
    Down(Option<Link>),
    Found(Option<T>),
}

impl PageReader {
    pub fn new(file: Arc<dyn File>, path: PathBuf, cache: Shards) -> PageReader {
        PageReader { file: RwLock::new(Some(file)), path, cache_id: cache.new_id(), cache }
    }

    pub fn close(&self) {
        *self.file.write() = None;
    }

    fn with_file<T>(&self, work: impl FnOnce(&dyn File) -> io::Result<T>) -> Result<T> {
        let outcome = work(&**self.file.read().as_ref().ok_or_else(Error::stale)?);
        outcome.map_err(|cause| Error::log(kv_wal::Error::listed("read", &self.path)(cause)))
    }

    pub fn file_bytes(&self) -> Result<u64> {
        self.with_file(|file| file.size())
    }

    pub fn malformed(&self, what: &str) -> Error {
        Error::corrupt(&self.path, format!("{what} is malformed"))
    }

    /// The root of redb's list of trees, as of its last commit. No commit may be under way.
    pub fn list_of_trees(&self) -> Result<Option<Link>> {
        let mut header = [0; HEADER_BYTES];
        self.with_file(|file| file.read_at(file_offset(0), &mut header))?;
        Ok(Roots::current(&header).ok_or_else(|| self.malformed("its header"))?.tables.root)
    }

    #[inline]
    fn cached_as(&self, link: Link) -> BlockId {
        BlockId { owner: self.cache_id, place: link.first_page, checksum: link.checksum as u64 }
    }

    /// A node, and whether it came from the file. One that `is_cold` is not likely to be in the
    /// processor's cache, so all of it is asked for at once.
    #[inline]
    pub(super) fn node(
        &self,
        link: Link,
        on_miss: OnMiss,
        is_cold: bool,
    ) -> Result<(Arc<[u8]>, bool)> {
        let take = |node: &Arc<[u8]>| {
            if is_cold {
                prefetch_all(&node[..node.len().min(PAGE_BYTES)]);
            }
            node.clone()
        };
        match self.cache.with_block(self.cached_as(link), on_miss, take)? {
            Some(node) => Ok((node, false)),
            None => Ok((self.load(link, on_miss)?, true)),
        }
    }

    #[inline(never)]
    fn load(&self, link: Link, on_miss: OnMiss) -> Result<Arc<[u8]>> {
        let (mut one, mut many) = ([0; PAGE_BYTES], Vec::new());
        self.with_file(|file| {
            if link.pages == 1 {
                return file.read_at(file_offset(link.first_page), &mut one);
            }
            // The node is read in parts, so a forged length takes no more memory than the file has.
            for (first, bytes) in
                pages::parts(link.first_page * PAGE, (link.pages * PAGE) as usize)?
            {
                let at = many.len();
                many.resize(at + bytes, 0);
                file.read_at(file_offset(first), &mut many[at..])?;
            }
            Ok(())
        })?;
        let used = Page::used(if link.pages == 1 { &one } else { &many });
        let Some(used) = used.filter(|used| XxHash3_128::oneshot(used) == link.checksum) else {
            let at = file_offset(link.first_page);
            let reason = format!("the page at byte {at} fails its checksum");
            return Err(Error::corrupt(&self.path, reason));
        };
        let node = Arc::from(used);
        self.cache.keep_block(self.cached_as(link), &node, on_miss);
        Ok(node)
    }

    /// Gives `take` the stored value of `key`. It may run under a shard's lock.
    #[inline]
    pub fn find<T>(
        &self,
        root: Link,
        (key, on_miss): (&[u8], OnMiss),
        take: impl Fn(&[u8]) -> T,
    ) -> Result<Option<T>> {
        let look = |node: &Arc<[u8]>| {
            let page = Page::new(node);
            let at = page.rank(key, false);
            match page.is_leaf {
                true => Step::Found(
                    (at < page.count && page.key(at) == key).then(|| take(page.value(at))),
                ),
                false => Step::Down(page.child(at)),
            }
        };
        let mut link = root;
        for depth in 0..MAX_DEPTH {
            let cached = self.cache.with_block(self.cached_as(link), on_miss, |node| {
                if depth >= WARM_DEPTH {
                    prefetch_start(node);
                    Page::new(node).prefetch_keys();
                }
                look(node)
            })?;
            match cached.map_or_else(|| self.load(link, on_miss).map(|node| look(&node)), Ok)? {
                Step::Found(found) => return Ok(found),
                Step::Down(Some(child)) => link = child,
                Step::Down(None) => break,
            }
        }
        Err(self.malformed("a tree"))
    }

    /// Asks the processor for the slot of a node that will soon be read.
    #[inline]
    pub(super) fn prefetch_slot(&self, link: Link) {
        self.cache.prefetch_slot(self.cached_as(link));
    }

    /// Brings what [`PageReader::find`] will read for these keys into the processor's cache, as
    /// far as it is in ours. They go down the tree together, so their waits for memory overlap.
    pub fn prefetch(&self, root: Link, keys: &[&[u8]]) {
        let mut walks =
            SmallVec::<[_; PREFETCHED_KEYS]>::from_iter(keys.iter().map(|key| (*key, root)));
        let visit = |link: Link, look: &mut dyn FnMut(&Arc<[u8]>)| {
            let _ = self.cache.with_block(self.cached_as(link), OnMiss::Bypass, look);
        };
        for depth in 0..MAX_DEPTH {
            if depth >= WARM_DEPTH {
                walks.iter().for_each(|(_, link)| self.prefetch_slot(*link));
                walks.iter().for_each(|(_, link)| visit(*link, &mut |node| prefetch_start(node)));
                for (_, link) in &walks {
                    visit(*link, &mut |node| Page::new(node).prefetch_keys());
                }
            }
            walks.retain(|(key, link)| {
                let mut child = None;
                visit(*link, &mut |node| {
                    let page = Page::new(node);
                    match page.rank(key, false) {
                        at if page.is_leaf => prefetch_start(page.value(at)),
                        at => child = page.child(at),
                    }
                });
                child.map(|child| *link = child).is_some()
            });
            if walks.is_empty() {
                return;
            }
        }
    }
}
