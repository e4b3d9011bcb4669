//! The one writer of a base. After any error it must be reopened before it commits again.

use super::commit::{Change, Commit};
use super::compaction::Compaction;
use super::error::At;
use super::file::overlay::Overlay;
use super::file::pages::{self, Pages};
use super::file::{Access, BaseFile};
use super::handle::Handle;
use super::header::Header;
use super::salvage;
use super::shrink::Step;
use super::table::runs::{LONGEST_PASS, SHORTEST_PASS, TableEdit};
use super::table::state::{self, Tables};
use crate::model::{Error, Result, Seq, TableId};
use kv_wal::fs::File;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

#[derive(Debug)]
pub(crate) struct Base {
    handle: Arc<Handle>,
    /// `None` in memory. The descriptor is kept, so that reopening needs neither a new one nor the
    /// right to write.
    file: Option<(BaseFile, Arc<dyn File>)>,
    access: Access,
    /// The space of the pages in use, if all others have been given back since the last commit.
    punched_bytes: Option<u64>,
    /// Each header holds its commit's token, which shows whether that commit is still read.
    commit: Arc<()>,
    earlier_commits: Vec<Weak<()>>,
    cache_bytes: usize,
    position: Seq,
    tables: Arc<Tables>,
    /// How many checkpoints one pass of the merge over the key space should take.
    pass_checkpoints: u64,
    /// The copy that a compaction is making, or why that failed.
    compaction: Option<Result<Box<Compaction>>>,
}

impl Base {
    pub fn in_memory(cache_bytes: usize) -> Result<Base> {
        Ok(Base::new(Handle::in_memory(cache_bytes)?, None, cache_bytes))
    }

    /// Makes an empty base. The caller syncs the directory.
    pub fn create(file: BaseFile, cache_bytes: usize) -> Result<Base> {
        let (handle, created) = Handle::create(&file, cache_bytes)?;
        Ok(Base::new(handle, Some((file, created)), cache_bytes))
    }

    pub fn open(file: BaseFile, cache_bytes: usize, access: Access) -> Result<Base> {
        let opened = file.fs.open(&file.path).map_err(kv_wal::Error::listed("open", &file.path));
        Base::open_on((file, opened.map_err(Error::log)?), cache_bytes, access)
    }

    fn open_on(
        file: (BaseFile, Arc<dyn File>),
        cache_bytes: usize,
        access: Access,
    ) -> Result<Base> {
        let (BaseFile { path, salt, .. }, mut under) = file.clone();
        if access == Access::ReadOnly {
            let size = under.size().map_err(Error::io("measure", &path))?;
            under = Arc::new(Overlay::new(under, size));
        }
        let pages = Pages::new(under, &path, salt, cache_bytes);
        pages.check_header().at(&path)?;
        let base = Base::new(Handle::on(pages, cache_bytes)?, Some(file), cache_bytes);
        let (position, tables) = state::load(&base.handle.read()?).at(&path)?;
        Ok(Base { access, position, tables: Arc::new(tables), ..base })
    }

    fn new(handle: Handle, file: Option<(BaseFile, Arc<dyn File>)>, cache_bytes: usize) -> Base {
        Base {
            handle: Arc::new(handle),
            file,
            access: Access::ReadWrite,
            punched_bytes: None,
            commit: Arc::default(),
            earlier_commits: Vec::new(),
            cache_bytes,
            position: Seq(0),
            tables: Arc::default(),
            pass_checkpoints: SHORTEST_PASS,
            compaction: None,
        }
    }

    /// Starts over after an error. Every older header becomes stale.
    pub fn reopen(&mut self, access: Access) -> Result<()> {
        let Some(file) = self.file.clone() else { return Ok(()) };
        self.abandon();
        let reopened = Base::open_on(file, self.cache_bytes, access)?;
        if reopened.position < self.position {
            return Err(Error::corrupt(&self.handle.path, "it has lost its last checkpoint"));
        }
        *self = reopened;
        Ok(())
    }

    /// Whether a commit would reach its file.
    pub fn is_writable(&self) -> bool {
        self.access == Access::ReadWrite && !self.handle.broken.load(Ordering::Acquire)
    }

    pub fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    /// The last log record that the base covers.
    pub fn position(&self) -> Seq {
        self.position
    }

    /// Puts off more of the merging if writers had to wait for the last commit, and less if not.
    pub fn adapt(&mut self, writers_waited: bool) {
        let pass = self.pass_checkpoints;
        let wanted = if writers_waited { 2 * pass } else { pass - 1 };
        self.pass_checkpoints = wanted.clamp(SHORTEST_PASS, LONGEST_PASS);
    }

    /// A reader of what is committed now.
    pub fn header(&self) -> Result<Header> {
        Header::new(self.handle.clone(), self.position, self.tables.clone(), self.commit.clone())
    }

    /// Whether any header of it remains.
    pub fn is_read(&self) -> bool {
        Arc::strong_count(&self.handle) > 1
    }

    pub fn commit(&mut self, commit: Commit<'_>) -> Result<()> {
        self.begin_commit();
        let (handle, position) = (&self.handle, commit.position);
        let tables = handle.shielded(|| {
            let (mut transaction, path) = (handle.write()?, &*handle.path);
            // Two phases, so that damage cannot pass for an unfinished commit and roll it back.
            transaction.set_quick_repair(self.file.is_some());
            let tables =
                commit.write(&transaction, path, &self.tables, self.pass_checkpoints).at(path)?;
            transaction.commit().at(path).map(|()| tables)
        })?;
        (self.position, self.tables) = (position, Arc::new(tables));
        Ok(())
    }

    /// Commits one step that makes room on a full disk. `false` if there was nothing to do.
    pub fn shrink(&mut self, id: TableId, step: Step<'_>, now_us: u64) -> Result<bool> {
        let mut tables = Tables::clone(&self.tables);
        let Some(mut kept) = tables.remove(&id) else { return Ok(false) };
        let (handle, is_dropped) = (self.handle.clone(), matches!(step, Step::Drop));
        handle.shielded(|| {
            let (mut transaction, path) = (handle.write()?, &*handle.path);
            transaction.set_quick_repair(true);
            let state = Arc::make_mut(&mut kept);
            let table = TableEdit { transaction: &transaction, path, id, state, now_us };
            if !step.take(table).at(path)? {
                return transaction.abort().at(path).map(|()| false);
            }
            self.begin_commit();
            transaction.commit().at(path)?;
            tables.extend((!is_dropped).then_some((id, kept)));
            self.tables = Arc::new(tables);
            Ok(true)
        })
    }

    /// Notes that the headers so far are about to be those of an earlier commit.
    fn begin_commit(&mut self) {
        self.earlier_commits.retain(|commit| commit.strong_count() > 0);
        self.earlier_commits.push(Arc::downgrade(&std::mem::take(&mut self.commit)));
        self.punched_bytes = None;
    }

    /// The space that its pages in use take, if all others have been given back.
    pub fn punched_bytes(&self) -> Option<u64> {
        self.punched_bytes
    }

    /// Whether a header of an earlier commit remains. It may reach pages that are now free.
    pub fn has_old_readers(&self) -> bool {
        self.earlier_commits.iter().any(|commit| commit.strong_count() > 0)
    }

    /// Gives the space of its free pages back to the file system, unless they may still be read.
    pub fn punch(&mut self) -> Result<()> {
        let Some((file, opened)) = &self.file else { return Ok(()) };
        if self.punched_bytes.is_some() || !self.is_writable() || self.has_old_readers() {
            return Ok(());
        }
        // No page is written while this is locked.
        let recent = self.handle.recent.lock();
        if let Some((free, used_bytes)) = salvage::free_pages(opened.clone(), file, &recent)? {
            let punched = free.into_iter().try_for_each(|free| pages::punch(&**opened, free));
            punched.map_err(Error::io("free part of", &file.path))?;
            self.punched_bytes = Some(used_bytes);
        }
        Ok(())
    }

    /// Copies about `step_bytes` more into the compacted file, starting one at `file` if there is
    /// none. Once the copy is whole it is returned, durable and open. Closing or reopening this
    /// base discards an unfinished copy.
    pub fn compact_step(
        &mut self,
        file: BaseFile,
        step_bytes: u64,
        now_us: u64,
    ) -> Result<Option<Base>> {
        let start = || Compaction::start(file.clone(), self.cache_bytes / 4).map(Box::new);
        let mut compaction = self.compaction.take().unwrap_or_else(start)?;
        if !compaction.advance(&self.header()?, step_bytes, now_us)? {
            self.compaction = Some(Ok(compaction));
            return Ok(None);
        }
        let open = || Base::open(file, self.cache_bytes, Access::ReadWrite);
        compaction.finish(self.position, open).map(Some)
    }

    pub fn is_compacting(&self) -> bool {
        matches!(self.compaction, Some(Ok(_)))
    }

    /// Deletes the copy, if there is one. The compaction's next step reports `cause`.
    pub fn stop_compacting(&mut self, cause: Error) {
        if self.is_compacting() {
            self.compaction = Some(Err(cause));
        }
    }

    /// Repeats the commit that was just made in the compaction's copy, if there is one.
    pub fn forward<'a>(
        &mut self,
        changes: impl FnOnce() -> Vec<Change<'a>>,
        dropped: &[TableId],
        now_us: u64,
    ) {
        if let Some(Ok(compaction)) = &mut self.compaction
            && let Err(error) = compaction.follow(changes(), dropped, now_us)
        {
            self.compaction = Some(Err(error));
        }
    }

    /// Closes the database and writes nothing, as a crash would. Every header becomes stale.
    pub fn abandon(&mut self) {
        self.handle.broken.store(true, Ordering::Release);
        let _ = self.close();
    }

    /// Closes the file, whatever headers remain.
    pub fn close(&mut self) -> Result<()> {
        self.compaction = None;
        self.handle.close()
    }
}
