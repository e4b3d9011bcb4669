//! A checkpoint moves a volume's writes from its log into its base, while reads and writes go on.
//!
//! 1. Cut, under the log's mutex, and sync the log. A writer from before the cut holds its shard
//!    lock until it has installed, so looking a key up waits for it.
//! 2. Commit each dirty key's newest version at or before the cut, in key order.
//! 3. Publish the header. Only then mark those versions clean, and truncate the log.
//!
//! Any error stops the volume's writes until the store is reopened. Its log and its dirty entries
//! stay, so nothing is lost and reads go on.

use super::Engine;
use super::delta::Delta;
use super::volume::OpenVolume;
use crate::base::{Access, Base, Change, Commit, Effort, MIN_STEP_ROWS};
use crate::model::{Bounds, CacheId, Direction, Entry, Error, ErrorKind, Result, Seq, TableId};
use crate::shard::{SHARD_COUNT, Slot};
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

/// A commit is tried again if a reader's error poisoned the base under it.
const MAX_COMMIT_ATTEMPTS: usize = 4;
/// Reopening the base starts a merge afresh, so steps alone might never end it.
const MAX_MERGE_STEPS: usize = 32;
/// Passing over this many slots of a shard costs about as much as looking up one.
const SLOTS_PER_LOOKUP: usize = 16;

/// A delta, its cut, and the tables that it dropped.
type Writes<'a> = (&'a Delta, Seq, &'a [TableId]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// Every write so far.
    Writes,
    /// Only the removal of expired rows from the base.
    Expired,
}

impl Engine {
    /// Checkpoints every open volume; a closed one has nothing in its log.
    pub fn checkpoint_all(&self) -> Result<()> {
        self.each_open_volume(|open| self.checkpoint(open, Scope::Writes, Effort::Full))
    }

    pub(super) fn checkpoint(&self, open: &OpenVolume, scope: Scope, effort: Effort) -> Result<()> {
        let mut base = open.base.lock();
        open.failure.get().cloned().map_or(Ok(()), Err)?;
        base.as_mut().map_or(Ok(()), |base| self.run_checkpoint(open, base, scope, effort))
    }

    /// The caller holds the base's mutex.
    pub(super) fn run_checkpoint(
        &self,
        open: &OpenVolume,
        base: &mut Base,
        scope: Scope,
        effort: Effort,
    ) -> Result<()> {
        self.guarded(open, || match scope {
            Scope::Writes => self.move_writes(open, base, effort),
            Scope::Expired => self.commit(open, base, None, effort),
        })
    }

    /// Runs work whose error or panic must stop the volume's writes.
    pub(super) fn guarded(
        &self,
        open: &OpenVolume,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let outcome = outcome.unwrap_or_else(|panic| Err(Error::panicked(&*panic)));
        outcome.inspect_err(|error| self.fail(open, error))
    }

    pub(super) fn fail(&self, open: &OpenVolume, error: &Error) {
        if open.failure.set(error.clone()).is_ok() {
            tracing::error!(tenant = open.name, %error, "a volume takes no more writes");
        }
        open.log.lock().refusal.get_or_insert_with(|| error.clone());
        self.budget.set_stuck(open.account, true);
    }

    fn move_writes(&self, open: &OpenVolume, base: &mut Base, effort: Effort) -> Result<()> {
        let began = Instant::now();
        let installed = open.installing.write();
        let mut order = open.log.lock();
        let cut = order.cut();
        open.watch_up_to(cut.seq());
        let written = mem::replace(&mut order.cut, cut.seq()) < cut.seq();
        let delta = written.then(|| mem::take(&mut order.active));
        order.frozen.clone_from(&delta);
        let (dropped, granted) = (mem::take(&mut order.dropped), mem::take(&mut order.granted));
        order.credit = Default::default();
        order.gaps.age();
        drop((order, installed));
        self.budget.freeze(open.account, granted);
        if let Some(delta) = delta {
            if self.directory.is_some() {
                open.log.wait_durable(cut.seq()).map_err(Error::log)?;
            }
            let stalls = open.totals.lock().stalls;
            base.adapt(mem::replace(&mut open.seen.lock().stalls, stalls) < stalls);
            self.commit(open, base, Some((&delta, cut.seq(), &dropped)), effort)?;
            self.mark_clean(open, delta, cut.seq());
            open.totals.lock().checkpoints += 1;
            tracing::debug!(tenant = open.name, bytes = granted.memory, took = ?began.elapsed(), "checkpoint");
        } else {
            self.commit(open, base, None, effort)?;
        }
        match effort {
            Effort::Full => open.log.release(cut),
            Effort::Steady | Effort::Least => open.log.truncate(cut),
        }
        .map_err(Error::log)?;
        self.budget.release(open.account).into_iter().for_each(|due| self.relieve(&due));
        Ok(())
    }

    /// Commits `writes`, or else only upkeep, and publishes the header.
    fn commit(
        &self,
        open: &OpenVolume,
        base: &mut Base,
        mut writes: Option<Writes<'_>>,
        effort: Effort,
    ) -> Result<()> {
        // A commit cannot reuse the pages that it frees, so one for a long merge would double the
        // file. The writes go first, as they may drop a table that has runs.
        let is_long = || effort == Effort::Full && open.header.load().run_rows > MIN_STEP_ROWS;
        for _ in (0..MAX_MERGE_STEPS).take_while(|_| is_long()) {
            self.commit_once(open, base, writes.take(), Effort::Steady)?;
        }
        let header = open.header.load();
        let unmerged = header.has_runs && effort == Effort::Full;
        if writes.is_none() && !unmerged && header.first_expiry.is_live(|| self.clock.now_us()) {
            return Ok(());
        }
        drop(header);
        self.commit_once(open, base, writes, effort)
    }

    fn commit_once(
        &self,
        open: &OpenVolume,
        base: &mut Base,
        writes: Option<Writes<'_>>,
        effort: Effort,
    ) -> Result<()> {
        let now_us = self.clock.now_us();
        for attempt in 1.. {
            let (changes, position, dropped) = match writes {
                Some((delta, cut, dropped)) => (self.changes(delta, cut), cut, dropped),
                None => (Vec::new(), base.position(), &[][..]),
            };
            let committed = base.commit(Commit { position, changes, dropped, now_us, effort });
            match committed.and_then(|()| base.header()) {
                Ok(header) => {
                    open.publish(header);
                    break;
                }
                // Readers cannot poison it again, as they have no header of the reopened base.
                Err(error) if error.is_stale() && attempt < MAX_COMMIT_ATTEMPTS => {
                    base.reopen(Access::ReadWrite)?;
                }
                Err(error) => return Err(error),
            }
        }
        if let Some((delta, cut, dropped)) = writes {
            base.forward(|| self.changes(delta, cut), dropped, now_us);
        }
        Ok(())
    }

    fn changes<'a>(&'a self, delta: &'a Delta, cut: Seq) -> Vec<Change<'a>> {
        let tables = delta.tables().into_iter();
        Vec::from_iter(tables.map(|(cache_id, table)| {
            let keys = table.keys.range(Bounds::ALL, Direction::Ascending);
            let entries =
                Box::new(keys.map(move |key| self.entry_at_cut(delta, cache_id, &key, cut)));
            Change { table: table.id, entries, rows: table.keys.count() as u64, bytes: table.bytes }
        }))
    }

    fn entry_at_cut(&self, delta: &Delta, table: CacheId, key: &[u8], cut: Seq) -> Result<Entry> {
        let address = self.shards.address(table, key);
        let shard = self.shards.get(address.shard()).read();
        let version = match shard.get(&address) {
            Some(slot) if slot.seq <= cut => Some(slot.to_version()),
            _ => delta.kept(&address, cut),
        };
        let missing =
            || Error::new(ErrorKind::Io, "a write is missing from memory; open the store again");
        version.map(|version| version.entry).ok_or_else(missing)
    }

    fn mark_clean(&self, open: &OpenVolume, delta: Arc<Delta>, cut: Seq) {
        // Snapshots made from here on see the new header, and do not take the delta.
        let newest_snapshot = open.log.lock().newest_snapshot;
        let tables = delta.tables();
        let marked = |table: CacheId, slot: &Slot| {
            // Two references are this function's and the volume's.
            if slot.seq <= newest_snapshot && Arc::strong_count(&delta) > 2 {
                delta.keep(&self.shards.address(table, slot.row().key), slot.to_version());
            }
        };
        let keys: usize = tables.values().map(|table| table.keys.count()).sum();
        let shard_keys = self.shards.get(0).read().key_count();
        if keys * SLOTS_PER_LOOKUP >= (shard_keys + 1) * SHARD_COUNT {
            for shard in 0..=u8::MAX {
                let mut shard = self.shards.get(shard).write();
                shard.mark_all_clean(|table| tables.contains_key(&table), cut, marked);
                shard.trim(self.shards.share_bytes());
            }
        } else {
            for (&cache_id, table) in &tables {
                for key in table.keys.range(Bounds::ALL, Direction::Ascending) {
                    let address = self.shards.address(cache_id, &key);
                    let mut shard = self.shards.get(address.shard()).write();
                    shard.mark_clean(&address, cut).inspect(|slot| marked(cache_id, slot));
                    shard.trim(self.shards.share_bytes());
                }
            }
        }
        open.log.lock().frozen = None;
        self.pins.add(delta, self.sizes.budget_bytes);
        self.shards.leave_room(self.pins.bytes());
    }
}
