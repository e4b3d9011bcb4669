//! A checkpoint moves a volume's writes from its log into its base, while reads and writes go on.
//!
//! 1. Cut, under the log's mutex, and sync the log. A writer from before the cut holds its shard
//!    lock until it has installed, so looking a key up waits for it.
//! 2. Commit each dirty key's newest version at or before the cut, in key order.
//! 3. Publish the header. Only then mark those versions clean, and truncate the log.
//!
//! After an error its log and its dirty entries stay, so nothing is lost and reads go on.
//! [`super::health`] says when the checkpoint is finished later.

use super::Engine;
use super::delta::Delta;
use super::health::Urgency;
use super::volume::OpenVolume;
use crate::base::{Access, Base, Change, Commit, Effort, MIN_STEP_ROWS};
use crate::model::{
    Bounds, CacheId, Direction, Entry, Error, ErrorKind, Expiry, Result, Seq, TableId,
};
use crate::shard::{SHARD_COUNT, Slot};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

/// A commit is tried again if a reader's error poisoned the base under it.
const MAX_COMMIT_ATTEMPTS: usize = 4;
/// Reopening the base starts a merge afresh, so steps alone might never end it.
const MAX_MERGE_STEPS: usize = 32;
/// Passing over this many slots of a shard costs about as much as looking up one.
const SLOTS_PER_LOOKUP: usize = 16;

/// A checkpoint that has cut, and has not marked its writes clean yet.
#[derive(Clone, Debug)]
pub(super) struct Unfinished {
    cut: kv_wal::Cut,
    pub dropped: Vec<TableId>,
}

/// What the base has had removed ahead of its checkpoint, on a full disk.
#[derive(Debug, Default)]
pub(super) struct Removed {
    /// Every key whose last write, up to this durable record, is a deletion.
    pub up_to: Seq,
    pub tables: Vec<TableId>,
}

/// What one commit writes.
#[derive(Clone, Copy)]
struct Writes<'a> {
    delta: &'a Delta,
    cut: Seq,
    /// The keys that were deleted up to this record are gone from the base, and are left out.
    deleted_up_to: Seq,
    dropped: &'a [TableId],
}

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
        self.each_open_volume(|open| match self.read_only {
            None => self.checkpoint(open, Scope::Writes, Effort::Full),
            // All that a caller can want of it then is exact counts.
            Some(_) => {
                let tables = open.header.load().recount(self.clock.now_us())?;
                open.totals.lock().tables = Arc::new(tables);
                Ok(())
            }
        })
    }

    pub(super) fn checkpoint(&self, open: &OpenVolume, scope: Scope, effort: Effort) -> Result<()> {
        let mut base = open.base.lock();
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
        open.check_not_failed()?;
        if self.is_thrifty(open) {
            return self.retry(open, base, Urgency::Now);
        }
        self.mend_base(open, base, Urgency::Now)?;
        let outcome = self.guarded_base(open, base, |base| match scope {
            Scope::Writes => self.move_writes(open, base, &Removed::default(), effort),
            Scope::Expired => self.commit(open, base, None, effort),
        });
        match outcome {
            Err(error) if error.is_disk_full() => self.mend_base(open, base, Urgency::Now),
            outcome => outcome,
        }
    }

    /// No earlier checkpoint is unfinished.
    pub(super) fn move_writes(
        &self,
        open: &OpenVolume,
        base: &mut Base,
        removed: &Removed,
        effort: Effort,
    ) -> Result<()> {
        let began = Instant::now();
        let installed = open.installing.write();
        let mut order = open.log.lock();
        let cut = order.cut();
        open.watch_up_to(cut.seq());
        let written = mem::replace(&mut order.cut, cut.seq()) < cut.seq();
        if written {
            order.frozen = Some(mem::take(&mut order.active));
            order.unfinished = Some(Unfinished { cut, dropped: mem::take(&mut order.dropped) });
        }
        let granted = mem::take(&mut order.granted);
        order.credit = Default::default();
        order.gaps.age();
        drop((order, installed));
        self.budget.freeze(open.account, granted);
        if written {
            let stalls = open.totals.lock().stalls;
            base.adapt(mem::replace(&mut open.seen.lock().stalls, stalls) < stalls);
            self.write_frozen(open, base, removed, effort)?;
            tracing::debug!(tenant = open.name, bytes = granted.memory, took = ?began.elapsed(), "checkpoint");
        } else {
            self.commit(open, base, None, effort)?;
        }
        match effort {
            Effort::Full | Effort::Least => open.log.release(cut),
            Effort::Steady => open.log.truncate(cut),
        }
        .map_err(Error::log)?;
        if let Some(directory) = &self.directory {
            self.space.grow(directory, open.header.load().states.values().map(|it| it.bytes).sum());
            self.fit_to_disk();
        }
        self.budget.release(open.account).into_iter().for_each(|due| self.relieve(&due));
        Ok(())
    }

    /// Finishes a checkpoint that failed, if there is one, without what has been `removed` since.
    pub(super) fn finish_frozen(
        &self,
        open: &OpenVolume,
        base: &mut Base,
        removed: &Removed,
    ) -> Result<()> {
        let written = self.write_frozen(open, base, removed, Effort::Least)?;
        written.map_or(Ok(()), |cut| open.log.truncate(cut).map_err(Error::log))
    }

    /// Commits the frozen delta and marks it clean. Gives its cut, or `None` if there is none.
    fn write_frozen(
        &self,
        open: &OpenVolume,
        base: &mut Base,
        removed: &Removed,
        effort: Effort,
    ) -> Result<Option<kv_wal::Cut>> {
        let order = open.log.lock();
        let frozen = order.frozen.clone().zip(order.unfinished.clone());
        drop(order);
        let Some((delta, Unfinished { cut, mut dropped })) = frozen else { return Ok(None) };
        if self.directory.is_some() {
            open.log.wait_durable(cut.seq()).map_err(Error::log)?;
        }
        // A commit that reported an error may have happened all the same.
        if base.position() < cut.seq() {
            dropped.extend(&removed.tables);
            // This may write back values whose later deletions an earlier try has committed.
            let mut thrift = open.thrift.lock();
            thrift.removed_up_to = thrift.removed_up_to.min(removed.up_to);
            drop(thrift);
            let writes = Writes {
                delta: &delta,
                cut: cut.seq(),
                deleted_up_to: removed.up_to,
                dropped: &dropped,
            };
            self.commit(open, base, Some(writes), effort)?;
        } else {
            open.publish(base.header()?);
        }
        self.mark_clean(open, delta, cut.seq());
        open.totals.lock().checkpoints += 1;
        Ok(Some(cut))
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
        let unswept =
            effort != Effort::Least && !header.first_expiry.is_live(|| self.clock.now_us());
        if writes.is_none() && !unmerged && !unswept {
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
        self.open_for_writing(open, base)?;
        for attempt in 1.. {
            let (changes, position, dropped) = match writes {
                Some(writes) => (self.changes(writes), writes.cut, writes.dropped),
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
        if let Some(writes) = writes {
            base.forward(|| self.changes(writes), writes.dropped, now_us);
        }
        Ok(())
    }

    fn changes<'a>(&'a self, writes: Writes<'a>) -> Vec<Change<'a>> {
        let tables = writes.delta.tables().into_iter();
        Vec::from_iter(tables.map(|(cache_id, table)| {
            let keys = table.keys.range(Bounds::ALL, Direction::Ascending);
            let entries =
                Box::new(keys.filter_map(move |key| self.entry_at_cut(writes, cache_id, &key)));
            Change { table: table.id, entries, rows: table.keys.count() as u64, bytes: table.bytes }
        }))
    }

    /// `None` if the key is gone from the base already.
    fn entry_at_cut(
        &self,
        writes: Writes<'_>,
        table: CacheId,
        key: &[u8],
    ) -> Option<Result<Entry>> {
        let Writes { delta, cut, deleted_up_to, .. } = writes;
        let address = self.shards.address(table, key);
        let shard = self.shards.get(address.shard()).read();
        let version = match shard.get(&address) {
            Some(slot) if slot.seq <= deleted_up_to && slot.expiry == Expiry::DELETED => {
                return None;
            }
            Some(slot) if slot.seq <= cut => Some(slot.to_version()),
            _ => delta.kept(&address, cut),
        };
        let missing =
            || Error::new(ErrorKind::Io, "a write is missing from memory; open the store again");
        Some(version.map(|version| version.entry).ok_or_else(missing))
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
        let mut order = open.log.lock();
        (order.frozen, order.unfinished) = (None, None);
        drop(order);
        self.pins.add(delta, self.sizes.budget_bytes);
        self.shards.leave_room(self.pins.bytes());
    }
}
