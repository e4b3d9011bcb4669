//! The steps of an ordinary checkpoint.
//!
//! 1. Cut the log, under its mutex, and sync it. A writer from before the cut holds its shard lock
//!    until it has installed its rows, so looking a key up waits for that writer.
//! 2. Commit each dirty key's newest version at or before the cut, in key order.
//! 3. Publish the new header. Only then mark those versions clean, and truncate the log.

use crate::base::{Access, Base, Change, Commit, Effort, MIN_STEP_ROWS};
use crate::engine::Delta;
use crate::engine::memory::budget::DueCheckpoint;
use crate::engine::volume::open::OpenVolume;
use crate::engine::volume::state::Unfinished;
use crate::model::{
    Bounds, CacheId, Direction, Entry, Error, ErrorKind, Expiry, Result, Seq, TableId,
};
use crate::shard::{SHARD_COUNT, Shards, Slot};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

/// A commit is tried again if a reader's error poisoned the base under it.
const MAX_COMMIT_ATTEMPTS: usize = 4;
/// Reopening the base starts a merge afresh, so without a limit its steps might never end.
const MAX_MERGE_STEPS: usize = 32;
/// Passing over this many slots of a shard costs about as much as looking up one.
const SLOTS_PER_LOOKUP: usize = 16;

/// What has been removed from the base ahead of its checkpoint, on a full disk.
#[derive(Debug, Default)]
pub struct Removed {
    /// Every key whose last write, up to this durable record, is a deletion.
    pub up_to: Seq,
    pub tables: Vec<TableId>,
}

/// What one commit writes.
#[derive(Clone, Copy)]
pub struct Writes<'a> {
    shards: &'a Shards,
    delta: &'a Delta,
    cut: Seq,
    /// The keys that were deleted up to this record are gone from the base, and are left out.
    deleted_up_to: Seq,
    dropped: &'a [TableId],
}

/// A whole checkpoint. No earlier one may be unfinished.
pub fn checkpoint_writes(
    open: &OpenVolume,
    base: &mut Base,
    removed: &Removed,
    effort: Effort,
) -> Result<()> {
    let (env, began) = (&open.env, Instant::now());
    let installed = open.installing.write();
    let mut log = open.log.lock();
    let cut = log.cut();
    open.add_reader_at(cut.seq());
    let has_writes = mem::replace(&mut log.cut, cut.seq()) < cut.seq();
    if has_writes {
        log.frozen = Some(mem::take(&mut log.active));
        log.unfinished = Some(Unfinished { cut, dropped: mem::take(&mut log.dropped) });
    }
    let granted = mem::take(&mut log.granted);
    log.credit = Default::default();
    log.gaps.age();
    drop((log, installed));
    env.memory.budget.freeze(open.account, granted);

    if has_writes {
        let stalls = open.totals.lock().stalls;
        base.adapt(mem::replace(&mut open.last_seen.lock().stalls, stalls) < stalls);
        write_frozen(open, base, removed, effort)?;
        let (tenant, bytes) = (&open.identity.name, granted.memory_bytes);
        tracing::debug!(tenant, bytes, took = ?began.elapsed(), "checkpoint");
    } else {
        commit(open, base, None, effort)?;
    }

    // A volume that is still being written keeps its segments for reuse.
    let freed =
        if effort == Effort::Steady { open.log.truncate(cut) } else { open.log.release(cut) };
    freed.map_err(Error::log)?;
    env.reserve.grow(open.header.load().states.values().map(|table| table.bytes).sum());
    env.fit_to_disk();
    env.memory.budget.release(open.account).into_iter().for_each(DueCheckpoint::start);
    Ok(())
}

/// Finishes the checkpoint that failed, if there is one, and then makes another.
pub fn finish_and_checkpoint(open: &OpenVolume, base: &mut Base, removed: &Removed) -> Result<()> {
    if let Some(cut) = write_frozen(open, base, removed, Effort::Least)? {
        open.log.truncate(cut).map_err(Error::log)?;
    }
    checkpoint_writes(open, base, removed, Effort::Least)
}

/// Commits the frozen delta and marks it clean. Returns its cut, or `None` if there is no such delta.
fn write_frozen(
    open: &OpenVolume,
    base: &mut Base,
    removed: &Removed,
    effort: Effort,
) -> Result<Option<kv_wal::Cut>> {
    let log = open.log.lock();
    let frozen = log.frozen.clone().zip(log.unfinished.clone());
    drop(log);
    let Some((delta, Unfinished { cut, mut dropped })) = frozen else { return Ok(None) };
    if open.env.directory.is_some() {
        open.log.wait_durable(cut.seq()).map_err(Error::log)?;
    }
    // A commit that reported an error may have happened all the same.
    if base.position() < cut.seq() {
        dropped.extend(&removed.tables);
        // This may write back values whose later deletions an earlier try has committed.
        let mut reclaim = open.reclaim.lock();
        reclaim.removed_up_to = reclaim.removed_up_to.min(removed.up_to);
        drop(reclaim);
        let (shards, delta, dropped) = (&open.env.memory.shards, &*delta, &dropped[..]);
        let writes =
            Writes { shards, delta, cut: cut.seq(), deleted_up_to: removed.up_to, dropped };
        commit(open, base, Some(writes), effort)?;
    } else {
        open.publish(base.header()?);
    }
    mark_clean(open, delta, cut.seq());
    open.totals.lock().checkpoints += 1;
    Ok(Some(cut))
}

/// Commits `writes`, if any, with the merging and sweeping that `effort` asks for.
pub fn commit(
    open: &OpenVolume,
    base: &mut Base,
    mut writes: Option<Writes<'_>>,
    effort: Effort,
) -> Result<()> {
    // A commit cannot reuse the pages that it frees, so one for a long merge would double the file.
    // The writes go first, as they may drop a table that has runs.
    let is_long = || effort == Effort::Full && open.header.load().run_rows > MIN_STEP_ROWS;
    for _ in (0..MAX_MERGE_STEPS).take_while(|_| is_long()) {
        commit_once(open, base, writes.take(), Effort::Steady)?;
    }
    let header = open.header.load();
    let must_merge = header.has_runs && effort == Effort::Full;
    let must_sweep =
        effort != Effort::Least && !header.first_expiry.is_live(|| open.env.clock.now_us());
    if writes.is_none() && !must_merge && !must_sweep {
        return Ok(());
    }
    drop(header);
    commit_once(open, base, writes, effort)
}

fn commit_once(
    open: &OpenVolume,
    base: &mut Base,
    writes: Option<Writes<'_>>,
    effort: Effort,
) -> Result<()> {
    let now_us = open.env.clock.now_us();
    open_for_writing(open, base)?;
    for attempt in 1.. {
        let (changes, position, dropped) = match writes {
            Some(writes) => (writes.changes(), writes.cut, writes.dropped),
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
    // A compaction's copy needs the same writes.
    if let Some(writes) = writes {
        base.forward(|| writes.changes(), writes.dropped, now_us);
    }
    Ok(())
}

/// Reopens a base that an error has poisoned, or that was reopened for reading only.
pub fn open_for_writing(open: &OpenVolume, base: &mut Base) -> Result<()> {
    if base.is_writable() {
        return Ok(());
    }
    if !open.header.load().is_stale() {
        open.probe_base()?;
    }
    base.reopen(Access::ReadWrite)?;
    open.publish(base.header()?);
    Ok(())
}

impl<'a> Writes<'a> {
    fn changes(self) -> Vec<Change<'a>> {
        Vec::from_iter(self.delta.tables().into_iter().map(|(cache_id, table)| {
            let keys = table.keys.range(Bounds::ALL, Direction::Ascending);
            let entries = Box::new(keys.filter_map(move |key| self.entry_at_cut(cache_id, &key)));
            Change { table: table.id, entries, rows: table.keys.count() as u64, bytes: table.bytes }
        }))
    }

    /// `None` if the key is gone from the base already.
    fn entry_at_cut(self, table: CacheId, key: &[u8]) -> Option<Result<Entry>> {
        let address = self.shards.address(table, key);
        let shard = self.shards.get(address.shard()).read();
        let version = match shard.get(&address) {
            Some(slot) if slot.seq <= self.deleted_up_to && slot.expiry == Expiry::DELETED => {
                return None;
            }
            Some(slot) if slot.seq <= self.cut => Some(slot.to_version()),
            _ => self.delta.kept(&address, self.cut),
        };
        let missing =
            || Error::new(ErrorKind::Io, "a write is missing from memory; open the store again");
        Some(version.map(|version| version.entry).ok_or_else(missing))
    }
}

/// Makes the delta's entries evictable, and copies those that a snapshot reads into its history.
fn mark_clean(open: &OpenVolume, delta: Arc<Delta>, cut: Seq) {
    // Snapshots made from here on see the new header, and do not take the delta.
    let newest_snapshot = open.log.lock().newest_snapshot;
    let (shards, tables) = (&open.env.memory.shards, delta.tables());
    let keep_if_read = |table: CacheId, slot: &Slot| {
        // This function and the volume hold one reference each, so any other is a snapshot's.
        if slot.seq <= newest_snapshot && Arc::strong_count(&delta) > 2 {
            delta.keep(&shards.address(table, slot.row().key), slot.to_version());
        }
    };
    let keys: usize = tables.values().map(|table| table.keys.count()).sum();
    let shard_keys = shards.get(0).read().key_count();
    if keys * SLOTS_PER_LOOKUP >= (shard_keys + 1) * SHARD_COUNT {
        for shard in 0..=u8::MAX {
            let mut shard = shards.get(shard).write();
            shard.mark_all_clean(|table| tables.contains_key(&table), cut, keep_if_read);
            shard.trim(shards.share_bytes());
        }
    } else {
        for (&cache_id, table) in &tables {
            for key in table.keys.range(Bounds::ALL, Direction::Ascending) {
                let address = shards.address(cache_id, &key);
                let mut shard = shards.get(address.shard()).write();
                shard.mark_clean(&address, cut).inspect(|slot| keep_if_read(cache_id, slot));
                shard.trim(shards.share_bytes());
            }
        }
    }
    let mut log = open.log.lock();
    (log.frozen, log.unfinished) = (None, None);
    drop(log);
    open.env.memory.retain(delta);
}
