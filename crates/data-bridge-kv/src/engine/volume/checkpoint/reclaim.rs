//! The checkpoint of a volume whose disk has little space.
//!
//! An ordinary commit copies every page that it touches before it frees any. This one works in
//! steps that fit the free space, and gives the pages that each frees back to the file system,
//! where the logs and other volumes can use them too. In order, it:
//!
//! 1. commits what has been dropped, deleted or has expired, ahead of the writes that are waiting;
//! 2. moves runs into their main tables, collects garbage and packs sparse pages, while more space is wanted;
//! 3. writes what is waiting as a run, if that should fit, and frees the log.

use super::commit::finish_and_checkpoint;
use super::frozen::Removed;
use crate::base::{Base, Quota, Step, Zeal};
use crate::engine::volume::open::OpenVolume;
use crate::engine::{Delta, Env};
use crate::model::{Bounds, Direction, Error, Expiry, Key, Result, Seq, TableId};
use std::path::Path;
use std::time::{Duration, Instant};

/// The steps of each kind start with this many rows.
const FIRST_STEP_ROWS: usize = 16;
const MOST_STEP_ROWS: usize = 64 << 10;
const MOST_STEP_BYTES: u64 = 16 << 20;
/// No step is taken with less free space than this.
const LEAST_FREE_BYTES: u64 = 96 << 10;
/// What the waiting writes must leave free, so that later deletions can be logged and committed.
const SPARED_BYTES: u64 = 512 << 10;
/// Draining and packing go on in the next call after this many steps, as a writer may be waiting.
const MOST_TIDYING_STEPS: usize = 256;
/// What a row takes in a page besides its key and value.
const ROW_OVERHEAD_BYTES: u64 = 9;
/// Writes that should not fit are tried this often all the same, as the estimate may be wrong.
/// A try that fails poisons the base, and so ends the open snapshots.
const FUTILE_PERIOD: Duration = Duration::from_secs(60);
/// If this much is free, it is a quota that is full. Nothing shows when a quota is raised, so
/// every retry is then worth making.
const AMPLE_BYTES: u64 = 1 << 30;
/// How long short scans of earlier commits are waited for, before their pages are left alone.
const READERS_WAIT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    IfDue,
    /// The caller has asked for a checkpoint, or is closing.
    Now,
}

/// Commits steps. The space that one takes decides how many rows the next gets.
struct Steps<'a> {
    env: &'a Env,
    open: &'a OpenVolume,
    base: &'a mut Base,
    rows: usize,
    /// The free space after pages were last given back.
    punched_at_bytes: u64,
    tidying_steps: usize,
}

/// The base must be open for writing.
pub fn reclaim(open: &OpenVolume, base: &mut Base, urgency: Urgency) -> Result<()> {
    let installed = open.installing.write();
    let log = open.log.lock();
    let unfinished = log.unfinished.iter().flat_map(|unfinished| &unfinished.dropped);
    let tables = unfinished.chain(&log.dropped).copied().collect();
    let mut removed =
        Removed { up_to: log.last_seq(), ranges: open.range_deletions.load_full(), tables };
    let deltas = Vec::from_iter(log.frozen.iter().chain([&log.active]).cloned());
    drop((log, installed));
    // Once the base lacks these rows, damage to their records must not pass for a torn write.
    open.log.seal().map_err(Error::log)?;

    let (env, rows, punched_at_bytes) = (&*open.env, FIRST_STEP_ROWS, open.env.free_bytes());
    let mut steps = Steps { env, open, base, rows, punched_at_bytes, tidying_steps: 0 };
    removed.tables.iter().try_for_each(|id| steps.take(*id, Step::Drop).map(drop))?;
    for (id, tombstones) in removed.ranges.iter().flat_map(|it| it.tables()) {
        // A commit that reported an error may have covered some, and later writes in their ranges.
        for (span, _) in tombstones.after(steps.base.position()) {
            steps.rows = FIRST_STEP_ROWS;
            while steps.take(id, Step::DeleteSpan(span, steps.rows))? {}
        }
    }
    let waiting = deltas.iter().map(|delta| steps.remove_deleted(delta, &removed));
    let needed_bytes = waiting.sum::<Result<u64>>()?;
    drop(deltas);
    open.reclaim.lock().removed_up_to = removed.up_to;
    steps.remove_expired()?;
    steps.tidy(needed_bytes)?;
    steps.punch()?;

    check_worth_trying(open, needed_bytes, urgency)?;
    if steps.base.is_compacting() {
        // A compaction's copy learns of the deletions only from a checkpoint that writes them.
        (removed.up_to, removed.ranges) = (Seq(0), None);
    }
    finish_and_checkpoint(open, steps.base, &removed)?;
    open.reclaim.lock().tried = None;
    steps.tidy(0)?;
    steps.punch()
}

/// Whether [`reclaim`] could free any space in a volume that has had no setback.
pub fn may_free_space(open: &OpenVolume, base: &Base) -> bool {
    let header = open.header.load();
    header.position < open.log.last_seq()
        || (base.punched_bytes().is_none() && !base.has_old_readers())
        || open.values.has_unheld()
        || open.reclaim.lock().has_more_to_do
        || !header.first_expiry.is_live(|| open.env.clock.now_us())
}

/// Fails if the waiting writes, which take about `needed_bytes`, are not likely to fit.
fn check_worth_trying(open: &OpenVolume, needed_bytes: u64, urgency: Urgency) -> Result<()> {
    let spare_bytes = open.env.free_bytes().saturating_sub(needed_bytes);
    let mut state = open.reclaim.lock();
    let (since, failed_bytes) = *state.tried.get_or_insert_with(|| (Instant::now(), 0));
    let more_bytes = failed_bytes.saturating_add(failed_bytes / 8);
    let should_fit = spare_bytes > more_bytes.clamp(SPARED_BYTES, AMPLE_BYTES);
    if needed_bytes == 0 || should_fit || urgency == Urgency::Now || since.elapsed() > FUTILE_PERIOD
    {
        state.tried = Some((Instant::now(), spare_bytes));
        return Ok(());
    }
    Err(no_space(open))
}

pub fn no_space(open: &OpenVolume) -> Error {
    let cause = std::io::Error::new(std::io::ErrorKind::StorageFull, "no space left on device");
    Error::io("checkpoint", open.identity.dir.as_deref().unwrap_or(Path::new("")))(cause)
}

impl Steps<'_> {
    /// Removes the delta's deleted keys from the base. Returns about the space that its other rows
    /// will take.
    fn remove_deleted(&mut self, delta: &Delta, removed: &Removed) -> Result<u64> {
        let (shards, done) = (&self.env.memory.shards, self.open.reclaim.lock().removed_up_to);
        let mut needed_bytes = 0;
        for (cache_id, table) in delta.tables() {
            let is_due = |key: &Key| {
                let address = shards.address(cache_id, key);
                let shard = shards.get(address.shard()).read();
                let Some(slot) = shard.get(&address) else { return false };
                if slot.expiry != Expiry::DELETED && !removed.has_range_over(&address, slot.seq) {
                    needed_bytes += stored_bytes(slot.row().bytes() as u64);
                }
                slot.expiry == Expiry::DELETED && done < slot.seq && slot.seq <= removed.up_to
            };
            let mut deleted = table.keys.range(Bounds::ALL, Direction::Ascending).filter(is_due);
            self.rows = FIRST_STEP_ROWS;
            // The catalog keeps its rows, as a replay needs them to tell a feed whose changes these are.
            while table.id != TableId::CATALOG
                && !removed.tables.contains(&table.id)
                && let keys = Vec::from_iter(deleted.by_ref().take(self.rows))
                && !keys.is_empty()
            {
                self.take(table.id, Step::Delete(&keys))?;
            }
        }
        Ok(needed_bytes)
    }

    fn remove_expired(&mut self) -> Result<()> {
        let (tables, now_us) = (self.open.header.load().states.clone(), self.env.clock.now_us());
        for (id, _) in tables.iter().filter(|(_, table)| !table.first_expiry.is_live(|| now_us)) {
            self.rows = FIRST_STEP_ROWS;
            while self.take(*id, Step::Sweep(self.rows))? {}
        }
        Ok(())
    }

    /// Drains the runs, and packs pages until there is space for `needed_bytes` and the reserve.
    fn tidy(&mut self, needed_bytes: u64) -> Result<()> {
        let tables = self.open.header.load().states.clone();
        // Draining new keys splits pages, so it must leave the space that deletions need.
        let (env, spared_bytes) = (self.env, self.env.reserve.wanted_bytes() / 2);
        for (id, _) in tables.iter().filter(|(_, table)| table.has_runs()) {
            self.rows = FIRST_STEP_ROWS;
            while env.free_bytes() > spared_bytes
                && self.may_tidy()
                && self.take(*id, Step::Drain(self.quota()))?
            {}
        }
        self.punch()?;
        let wanted_bytes = needed_bytes + 2 * self.env.reserve.wanted_bytes();
        while self.env.free_bytes() < wanted_bytes
            && self.base.can_collect(Zeal::ForSpace, self.env.room_bytes())
            && self.may_tidy()
        {
            self.open.collect(self.base, Zeal::ForSpace, (MOST_STEP_BYTES, 0))?;
            self.punch()?;
        }
        self.rows = FIRST_STEP_ROWS;
        while self.env.free_bytes() < wanted_bytes
            && let Some((id, mut from)) = self.packing()
            && self.may_tidy()
        {
            let tables = self.open.header.load().states.clone();
            // Rows that take a page each are as packed as they can be.
            let is_small =
                tables.get(&id).is_some_and(|table| table.tree_bytes() < 2048 * table.rows);
            let went_on = is_small && self.take(id, Step::Repack(&mut from, self.quota()))?;
            let next_table = || Some((*tables.range(TableId(id.0 + 1)..).next()?.0, Key::new()));
            self.open.reclaim.lock().packing =
                if went_on { Some((id, from)) } else { next_table() };
        }
        self.open.reclaim.lock().has_more_to_do = self.tidying_steps > MOST_TIDYING_STEPS;
        Ok(())
    }

    /// Where to pack next. A pass begins if the pages are sparse and, unless it is the first, a
    /// tenth of the data has gone since the last.
    fn packing(&self) -> Option<(TableId, Key)> {
        let tables = self.open.header.load().states.clone();
        let bytes: u64 =
            tables.values().map(|it| it.tree_bytes() + ROW_OVERHEAD_BYTES * it.rows).sum();
        let mut state = self.open.reclaim.lock();
        let is_sparse = self.base.punched_bytes().is_some_and(|used| used > bytes + bytes / 4);
        let has_shrunk = state.packed_bytes.is_none_or(|most| bytes < most - most / 10);
        state.packed_bytes = state.packed_bytes.map(|most| most.max(bytes));
        if state.packing.is_none() && is_sparse && has_shrunk {
            (state.packing, state.packed_bytes) =
                (Some((TableId::CATALOG, Key::new())), Some(bytes));
        }
        state.packing.clone()
    }

    /// Tidying frees nothing while an old snapshot keeps the pages that it copies.
    fn may_tidy(&mut self) -> bool {
        self.tidying_steps += 1;
        self.tidying_steps <= MOST_TIDYING_STEPS
            && self.env.free_bytes() > SPARED_BYTES / 2
            && self.wait_for_old_readers()
    }

    fn quota(&self) -> Quota {
        Quota { rows: self.rows, bytes: self.env.room_bytes().min(MOST_STEP_BYTES) as usize }
    }

    /// Waits briefly for the readers of earlier commits to end. `false` if some remain.
    fn wait_for_old_readers(&self) -> bool {
        let (began, is_simulated) = (Instant::now(), self.env.settings.is_simulated());
        while self.base.has_old_readers() {
            if is_simulated || began.elapsed() > READERS_WAIT {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }

    fn punch(&mut self) -> Result<()> {
        if self.base.punched_bytes().is_none() && self.wait_for_old_readers() {
            self.base.punch()?;
        }
        self.base.remove_unheld_files();
        self.punched_at_bytes = self.env.free_bytes();
        Ok(())
    }

    /// `false` if there was nothing to do.
    fn take(&mut self, id: TableId, step: Step<'_>) -> Result<bool> {
        let (env, before_bytes) = (self.env, self.env.free_bytes());
        if before_bytes < LEAST_FREE_BYTES && !matches!(step, Step::Drop) {
            return Err(no_space(self.open));
        }
        if !self.base.take_steps([(id, step)], env.clock.now_us())? {
            return Ok(false);
        }
        self.open.publish(self.base.header()?);
        self.base.remove_unheld_files();
        let used_bytes = before_bytes.saturating_sub(env.free_bytes());
        if env.free_bytes() < self.punched_at_bytes / 4 * 3 {
            self.punch()?;
        }
        let fitting = env.room_bytes().saturating_mul(self.rows as u64) / used_bytes.max(1);
        self.rows = (fitting.min(2 * self.rows as u64) as usize).clamp(1, MOST_STEP_ROWS);
        Ok(true)
    }
}

/// About what a row of `bytes` takes in a run, or in that and a value file.
fn stored_bytes(bytes: u64) -> u64 {
    let bytes = bytes + ROW_OVERHEAD_BYTES;
    bytes + (bytes / 4).min(128)
}
