//! The one writer of a base. After any error it must be reopened before it commits again.

use super::collection::{Allowance, Collection};
use super::commit::{Change, Commit};
use super::compaction::Compaction;
use super::error::At;
use super::file::overlay::Overlay;
use super::file::{Access, BaseFile, pages};
use super::handle::{Handle, Resources};
use super::header::Header;
use super::inventory::{Inventory, Zeal};
use super::salvage;
use super::shrink::Step;
use super::table::runs::{LONGEST_PASS, SHORTEST_PASS, TableEdit};
use super::table::state::{self, Tables};
use crate::model::{Error, Result, Seq, TableId};
use crate::values::{ValueFile, ValueWriter, is_large};
use kv_wal::fs::File;
use std::sync::{Arc, Weak};

/// Large values that add up to less than this stay in the trees, and so cost no file and no sync.
const LEAST_FILE_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(crate) struct Base {
    handle: Arc<Handle>,
    /// `None` in memory. The descriptor is kept, so that reopening needs neither a new one nor the
    /// right to write.
    file: Option<(BaseFile, Arc<dyn File>)>,
    access: Access,
    /// The space of the pages in use, if all others have been given back since the last commit.
    punched_bytes: Option<u64>,
    /// Each header holds its commit's, which shows whether that commit is still read.
    inventory: Arc<Inventory>,
    earlier_commits: Vec<Weak<Inventory>>,
    resources: Resources,
    collection: Option<Collection>,
    position: Seq,
    tables: Arc<Tables>,
    /// How many checkpoints one pass of the merge over the key space should take.
    pass_checkpoints: u64,
    /// The copy that a compaction is making, or why that failed.
    compaction: Option<Result<Box<Compaction>>>,
}

impl Base {
    pub fn in_memory(resources: &Resources) -> Result<Base> {
        Ok(Base::new(Handle::in_memory(resources)?, None, resources))
    }

    /// Makes an empty base. The caller syncs the directory.
    pub fn create(file: BaseFile, resources: &Resources) -> Result<Base> {
        let (handle, created) = Handle::create(&file, resources)?;
        Ok(Base::new(handle, Some((file, created)), resources))
    }

    pub fn open(file: BaseFile, resources: &Resources, access: Access) -> Result<Base> {
        let opened = file.fs.open(&file.path).map_err(kv_wal::Error::listed("open", &file.path));
        Base::open_on((file, opened.map_err(Error::log)?), resources, access)
    }

    fn open_on(
        file: (BaseFile, Arc<dyn File>),
        resources: &Resources,
        access: Access,
    ) -> Result<Base> {
        let (BaseFile { path, salt, .. }, mut under) = file.clone();
        if access == Access::ReadOnly {
            let size = under.size().map_err(Error::io("measure", &path))?;
            under = Arc::new(Overlay::new(under, size));
        }
        let handle = Handle::on(under, (&path, salt), resources, false)?;
        let (position, tables) = state::load(&handle.read()?).at(&path)?;
        let mut base = Base { access, position, ..Base::new(handle, Some(file), resources) };
        base.end_commit(tables);
        Ok(base)
    }

    fn new(handle: Handle, file: Option<(BaseFile, Arc<dyn File>)>, resources: &Resources) -> Base {
        Base {
            handle: Arc::new(handle),
            file,
            access: Access::ReadWrite,
            punched_bytes: None,
            inventory: Arc::default(),
            earlier_commits: Vec::new(),
            resources: resources.clone(),
            collection: None,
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
        let reopened = Base::open_on(file, &self.resources, access)?;
        if reopened.position < self.position {
            return Err(Error::corrupt(&self.handle.path, "it has lost its last checkpoint"));
        }
        *self = reopened;
        Ok(())
    }

    /// Whether a commit would reach its file.
    pub fn is_writable(&self) -> bool {
        self.access == Access::ReadWrite && self.handle.poison.get().is_none()
    }

    pub fn resources(&self) -> &Resources {
        &self.resources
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
        Header::new(self.handle.clone(), self.position, self.tables.clone(), self.inventory.clone())
    }

    /// Whether any header of it remains.
    pub fn is_read(&self) -> bool {
        Arc::strong_count(&self.handle) > 1
    }

    pub fn commit(&mut self, commit: Commit<'_>) -> Result<()> {
        self.punched_bytes = None;
        let (handle, position) = (&self.handle, commit.position);
        let tables = handle.shielded(|| {
            let (mut transaction, path) = (handle.write()?, &*handle.path);
            // Two phases, so that damage cannot pass for an unfinished commit and roll it back.
            transaction.set_quick_repair(self.file.is_some());
            let tables =
                commit.write(&transaction, path, &self.tables, self.pass_checkpoints).at(path)?;
            transaction.commit().at(path).map(|()| tables)
        })?;
        self.position = position;
        self.end_commit(tables);
        Ok(())
    }

    /// Moves the large values of `changes` into durable value files, and leaves pointers. The
    /// caller holds the files until it has committed.
    pub fn separate(&self, changes: &mut [Change]) -> Result<Vec<Arc<ValueFile>>> {
        let rows = changes.iter().flat_map(|change| &change.entries).map(|entry| entry.row());
        let mut bytes = 0;
        let is_worth_a_file = rows.filter(|row| is_large(*row)).any(|row| {
            bytes += row.value.len();
            bytes >= LEAST_FILE_BYTES
        });
        if !is_worth_a_file || self.file.is_none() || self.access == Access::ReadOnly {
            return Ok(Vec::new());
        }
        changes.sort_by_key(|change| change.table);
        let mut writer = ValueWriter::new(self.resources.values.clone());
        changes
            .iter_mut()
            .try_for_each(|change| writer.separate(change.table, &mut change.entries))?;
        writer.finish()
    }

    /// Whether a step of collection that may take `room_bytes` of the disk would find work.
    pub fn can_collect(&self, zeal: Zeal, room_bytes: u64) -> bool {
        let is_under_way = self.collection.as_ref().is_some_and(|round| !round.is_over());
        self.is_writable()
            && !self.is_compacting()
            && (is_under_way || self.inventory.plan(zeal, room_bytes).is_some())
    }

    /// Commits one step of collection, and starts a round first if need be. It does `least_bytes`
    /// of work, or more if that is due after a checkpoint of `written_bytes`, within `room_bytes`.
    pub fn collect(
        &mut self,
        (zeal, room_bytes): (Zeal, u64),
        (least_bytes, written_bytes): (u64, u64),
        now_us: u64,
    ) -> Result<()> {
        let header = self.header()?;
        let start = || Some(Collection::new(self.inventory.plan(zeal, room_bytes)?, &header));
        let Some(mut round) = self.collection.take().filter(|it| !it.is_over()).or_else(start)
        else {
            return Ok(());
        };
        let due_bytes = round.due_bytes(&self.inventory, zeal, written_bytes.min(room_bytes / 4));
        let allowed =
            Allowance { work_bytes: least_bytes.min(room_bytes).max(due_bytes), room_bytes };
        let mut writer = ValueWriter::new(self.resources.values.clone());
        let changes = round.step(&header, &mut writer, allowed, now_us)?;
        let _held = writer.finish()?;
        drop(header);
        let steps = changes.iter().map(|change| (change.table, Step::Repoint(&change.entries)));
        self.take_steps(steps, now_us)?;
        round.mark_survivors(&self.inventory);
        self.collection = Some(round);
        Ok(())
    }

    /// Gives back what the round of collection has emptied, if it could otherwise fill the disk.
    pub fn punch_if_cramped(&mut self, room_bytes: u64) -> Result<()> {
        let may_punch = self.is_writable();
        let round = self.collection.as_mut().filter(|it| may_punch && it.is_cramped(room_bytes));
        round.map_or(Ok(()), |round| round.punch(&self.inventory, &self.resources.values))
    }

    /// Deletes the value files that nothing needs any more.
    pub fn remove_unheld_files(&self) {
        // A commit that has failed may be on the disk all the same, and may name them.
        if self.is_writable() && !self.is_compacting() {
            self.resources.values.remove_unheld();
        }
    }

    /// Commits steps that leave the position as it is. `false` if there was nothing to do.
    pub fn take_steps<'a>(
        &mut self,
        steps: impl IntoIterator<Item = (TableId, Step<'a>)>,
        now_us: u64,
    ) -> Result<bool> {
        let (handle, mut tables) = (self.handle.clone(), Tables::clone(&self.tables));
        handle.shielded(|| {
            let (mut transaction, path, mut has_changed) = (handle.write()?, &*handle.path, false);
            transaction.set_quick_repair(true);
            for (id, step) in steps {
                let Some(mut kept) = tables.remove(&id) else { continue };
                let (is_dropped, state) = (matches!(step, Step::Drop), Arc::make_mut(&mut kept));
                let table = TableEdit { transaction: &transaction, path, id, state, now_us };
                has_changed |= step.take(table).at(path)?;
                tables.extend((!is_dropped).then_some((id, kept)));
            }
            if !has_changed {
                return transaction.abort().at(path).map(|()| false);
            }
            self.punched_bytes = None;
            transaction.commit().at(path)?;
            self.end_commit(tables);
            Ok(true)
        })
    }

    /// Takes the tables' new states. The headers so far are then those of an earlier commit.
    fn end_commit(&mut self, tables: Tables) {
        let inventory = Arc::new(Inventory::of(&tables, &self.resources.values));
        self.earlier_commits.retain(|commit| commit.strong_count() > 0);
        self.earlier_commits
            .push(Arc::downgrade(&std::mem::replace(&mut self.inventory, inventory)));
        self.tables = Arc::new(tables);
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
            self.collection
                .iter_mut()
                .try_for_each(|round| round.punch(&self.inventory, &self.resources.values))?;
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
        let resources =
            Resources { commit_bytes: self.resources.commit_bytes / 2, ..self.resources.clone() };
        let start = || Compaction::start(file.clone(), &resources).map(Box::new);
        let mut compaction = self.compaction.take().unwrap_or_else(start)?;
        if !compaction.advance(&self.header()?, step_bytes, now_us)? {
            self.compaction = Some(Ok(compaction));
            return Ok(None);
        }
        let open = || Base::open(file, &self.resources, Access::ReadWrite);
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
    pub fn forward(&mut self, changes: &[Change], dropped: &[TableId], now_us: u64) {
        if let Some(Ok(compaction)) = &mut self.compaction
            && let Err(error) = compaction.follow(changes, dropped, now_us)
        {
            self.compaction = Some(Err(error));
        }
    }

    /// Closes the database and writes nothing, as a crash would. Every header becomes stale.
    pub fn abandon(&mut self) {
        self.handle.poison.get_or_init(Error::stale);
        let _ = self.close();
    }

    /// Closes the file, whatever headers remain.
    pub fn close(&mut self) -> Result<()> {
        self.compaction = None;
        self.handle.close()
    }
}
