//! The steps of an ordinary checkpoint.
//!
//! 1. Cut the log, under its mutex. A writer from before the cut holds its shard lock
//!    until it has installed its rows, so looking a key up waits for that writer.
//! 2. Take each dirty key's newest version at or before the cut, in key order. Write the large values
//!    into value files, sync those and the log, and commit the rows.
//! 3. Publish the new header. Only then mark those versions clean, and truncate the log.
//! 4. If the value files hold too much garbage, take a step of collection.

use super::frozen::{Frozen, Removed};
use crate::base::{Access, Base, Change, Commit, Effort, MIN_STEP_ROWS, Zeal};
use crate::engine::memory::budget::DueCheckpoint;
use crate::engine::volume::feed_rows;
use crate::engine::volume::open::OpenVolume;
use crate::engine::volume::state::Unfinished;
use crate::model::{Error, Result, Seq, TableId};
use std::mem;
use std::time::Instant;

/// Reopening the base starts a merge afresh, so without a limit its steps might never end.
const MAX_MERGE_STEPS: usize = 32;
const LEAST_COLLECTED_BYTES: u64 = 4 << 20;

/// What one commit writes.
#[derive(Clone, Copy)]
pub struct Writes<'a> {
    changes: &'a [Change],
    dropped: &'a [TableId],
    cut: Seq,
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
        let (dropped, range_deletions) =
            (mem::take(&mut log.dropped), open.range_deletions.load_full());
        log.unfinished = Some(Unfinished { cut, dropped, range_deletions });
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
        open.last_seen.lock().checkpointed = Instant::now();
        let (tenant, bytes) = (&open.identity.name, granted.memory_bytes);
        tracing::debug!(tenant, bytes, took = ?began.elapsed(), "checkpoint");
    } else {
        commit(open, base, None, effort)?;
    }

    // A volume that is still being written keeps its segments for reuse.
    let freed =
        if effort == Effort::Steady { open.log.truncate(cut) } else { open.log.release(cut) };
    freed.map_err(Error::log)?;
    base.remove_unheld_files();
    let room_bytes = env.room_bytes();
    if effort != Effort::Least
        && room_bytes >= LEAST_COLLECTED_BYTES
        && base.can_collect(Zeal::Lazy, room_bytes)
    {
        open.collect(base, Zeal::Lazy, (LEAST_COLLECTED_BYTES, granted.memory_bytes))?;
    }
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
    let Some((delta, Unfinished { cut, mut dropped, range_deletions })) = frozen else {
        return Ok(None);
    };
    let frozen = Frozen { delta, range_deletions, cut: cut.seq() };
    let sync_log = || match open.env.directory {
        Some(_) => open.log.wait_durable(cut.seq()).map_err(Error::log),
        None => Ok(()),
    };
    // A commit that reported an error may have happened all the same.
    if base.position() < cut.seq() {
        dropped.extend(&removed.tables);
        // This may write back values whose later deletions an earlier try has committed.
        let mut reclaim = open.reclaim.lock();
        reclaim.removed_up_to = reclaim.removed_up_to.min(removed.up_to);
        drop(reclaim);
        let mut changes = frozen.changes(open, &dropped, removed)?;
        open_for_writing(open, base)?;
        let mut of_feeds = frozen.changes_of_feeds(open, &dropped);
        of_feeds.extend(frozen.change_of_outbox(open));
        let _held = feed_rows::separate(base, &mut changes, of_feeds)?;
        sync_log()?;
        commit(
            open,
            base,
            Some(Writes { changes: &changes, dropped: &dropped, cut: cut.seq() }),
            effort,
        )?;
    } else {
        sync_log()?;
        open.publish(base.header()?);
    }
    frozen.mark_clean(open);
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
    let Writes { changes, dropped, cut } =
        writes.unwrap_or(Writes { changes: &[], dropped: &[], cut: base.position() });
    base.commit(Commit { position: cut, changes, dropped, now_us, effort })?;
    // A compaction's copy needs the same writes.
    base.forward(changes, dropped, now_us);
    open.publish(base.header()?);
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
