//! The checkpoint of a volume whose disk has little room.
//!
//! An ordinary commit copies every page that it touches before it frees any. This one works in
//! steps that fit the free space, and gives the pages that each frees back to the file system,
//! where the logs and other volumes can use them too. In order, it:
//!
//! 1. commits what has been dropped, deleted or has expired, ahead of the writes that are waiting;
//! 2. moves runs into their main tables, and packs sparse pages, while more room is wanted;
//! 3. writes what is waiting as a run, if that should fit, and frees the log.

use super::Engine;
use super::checkpoint::Removed;
use super::delta::Delta;
use super::health::Urgency;
use super::volume::OpenVolume;
use crate::base::{Base, Effort, Quota, Step};
use crate::model::{Bounds, Direction, Error, Expiry, Key, Result, Seq, TableId};
use std::path::Path;
use std::time::{Duration, Instant};

/// The steps of each kind start with this many rows.
const FIRST_STEP_ROWS: usize = 16;
const MOST_STEP_ROWS: usize = 64 << 10;
const MOST_STEP_BYTES: u64 = 16 << 20;
/// No step is taken with less room than this.
const LEAST_ROOM_BYTES: u64 = 96 << 10;
/// What the waiting writes must leave free, so that later deletions can be logged and committed.
const SPARED_BYTES: u64 = 512 << 10;
/// Draining and packing go on in the next call after this many steps, as a writer may be waiting.
const MOST_TIDYING_STEPS: usize = 256;
/// What a row takes in a page besides its key and value.
const ROW_OVERHEAD_BYTES: u64 = 9;
/// Writes that should not fit are tried this often all the same, as the estimate may be wrong.
/// A try that fails poisons the base, and so ends the open snapshots.
const FUTILE_PERIOD: Duration = Duration::from_secs(60);
/// With this much free, a quota is what is full, and nothing would show that it was raised.
const AMPLE_BYTES: u64 = 1 << 30;
/// How long short scans of earlier commits are waited for, before their pages are left alone.
const READERS_WAIT: Duration = Duration::from_millis(50);

/// What a volume remembers from one such checkpoint to the next. The base's mutex guards its use.
#[derive(Debug, Default)]
pub(super) struct Thrift {
    /// All of its checkpoints are of this kind while less than this is free.
    pub below_bytes: u64,
    /// The deletions up to this record are in the base.
    pub removed_up_to: Seq,
    /// When the waiting writes were last tried or found not to fit, and the room that they had to
    /// spare when they last failed.
    tried: Option<(Instant, u64)>,
    /// Where the packing of pages has got to, if it is under way.
    packing: Option<(TableId, Key)>,
    /// The most bytes that it has stored since it was last packed.
    packed_bytes: Option<u64>,
    /// Whether the last call stopped draining or packing only for the number of its steps.
    pub has_more_to_do: bool,
}

/// Commits steps, each of as many rows as the last suggests will fit.
struct Steps<'a> {
    engine: &'a Engine,
    open: &'a OpenVolume,
    base: &'a mut Base,
    rows: usize,
    /// The free space after pages were last given back.
    punched_at_bytes: u64,
    tidying_steps: usize,
}

impl Engine {
    /// The base is open for writing, and the caller holds its mutex.
    pub(super) fn reclaim(
        &self,
        open: &OpenVolume,
        base: &mut Base,
        urgency: Urgency,
    ) -> Result<()> {
        let installed = open.installing.write();
        let order = open.log.lock();
        let unfinished = order.unfinished.iter().flat_map(|unfinished| &unfinished.dropped);
        let tables = unfinished.chain(&order.dropped).copied().collect();
        let mut removed = Removed { up_to: order.cut().seq(), tables };
        let deltas = Vec::from_iter(order.frozen.iter().chain([&order.active]).cloned());
        drop((order, installed));
        // Once the base lacks these rows, damage to their records must not pass for a torn write.
        open.log.seal().map_err(Error::log)?;

        let (rows, punched_at_bytes) = (FIRST_STEP_ROWS, self.room_bytes());
        let mut steps =
            Steps { engine: self, open, base, rows, punched_at_bytes, tidying_steps: 0 };
        removed.tables.iter().try_for_each(|id| steps.take(*id, Step::Drop).map(drop))?;
        let waiting = deltas.iter().map(|delta| steps.remove_deleted(delta, &removed));
        let needed_bytes = waiting.sum::<Result<u64>>()?;
        drop(deltas);
        open.thrift.lock().removed_up_to = removed.up_to;
        steps.remove_expired()?;
        steps.tidy(needed_bytes)?;
        steps.punch()?;

        self.check_worth_trying(open, needed_bytes, urgency)?;
        if steps.base.is_compacting() {
            // Its copy learns of the deletions only from a checkpoint that writes them.
            removed.up_to = Seq(0);
        }
        self.finish_frozen(open, steps.base, &removed)?;
        self.move_writes(open, steps.base, &removed, Effort::Least)?;
        open.thrift.lock().tried = None;
        steps.tidy(0)?;
        steps.punch()
    }

    fn check_worth_trying(
        &self,
        open: &OpenVolume,
        needed_bytes: u64,
        urgency: Urgency,
    ) -> Result<()> {
        let spare_bytes = self.room_bytes().saturating_sub(needed_bytes);
        let mut thrift = open.thrift.lock();
        let (since, failed_bytes) = *thrift.tried.get_or_insert_with(|| (Instant::now(), 0));
        let more_bytes = failed_bytes.saturating_add(failed_bytes / 8);
        let should_fit = spare_bytes > more_bytes.clamp(SPARED_BYTES, AMPLE_BYTES);
        if needed_bytes == 0
            || should_fit
            || urgency == Urgency::Now
            || since.elapsed() > FUTILE_PERIOD
        {
            thrift.tried = Some((Instant::now(), spare_bytes));
            return Ok(());
        }
        Err(no_room(open))
    }

    /// The disk's free space, or no limit where that is not known.
    pub(super) fn room_bytes(&self) -> u64 {
        self.directory
            .as_ref()
            .and_then(|directory| directory.available_bytes())
            .unwrap_or(u64::MAX)
    }
}

pub(super) fn no_room(open: &OpenVolume) -> Error {
    let cause = std::io::Error::new(std::io::ErrorKind::StorageFull, "no space left on device");
    Error::io("checkpoint", open.dir.as_deref().unwrap_or(Path::new("")))(cause)
}

impl Steps<'_> {
    /// Gives about the space that the delta's other rows will take.
    fn remove_deleted(&mut self, delta: &Delta, removed: &Removed) -> Result<u64> {
        let (shards, done) = (&self.engine.shards, self.open.thrift.lock().removed_up_to);
        let mut needed_bytes = 0;
        for (cache_id, table) in delta.tables() {
            let is_due = |key: &Key| {
                let address = shards.address(cache_id, key);
                let shard = shards.get(address.shard()).read();
                let Some(slot) = shard.get(&address) else { return false };
                if slot.expiry != Expiry::DELETED {
                    needed_bytes += stored_bytes(slot.row().bytes() as u64);
                }
                slot.expiry == Expiry::DELETED && done < slot.seq && slot.seq <= removed.up_to
            };
            let mut deleted = table.keys.range(Bounds::ALL, Direction::Ascending).filter(is_due);
            self.rows = FIRST_STEP_ROWS;
            while !removed.tables.contains(&table.id)
                && let keys = Vec::from_iter(deleted.by_ref().take(self.rows))
                && !keys.is_empty()
            {
                self.take(table.id, Step::Delete(&keys))?;
            }
        }
        Ok(needed_bytes)
    }

    fn remove_expired(&mut self) -> Result<()> {
        let (header, now_us) = (self.open.header.load().states.clone(), self.engine.clock.now_us());
        for (id, _) in header.iter().filter(|(_, table)| !table.first_expiry.is_live(|| now_us)) {
            self.rows = FIRST_STEP_ROWS;
            while self.take(*id, Step::Sweep(self.rows))? {}
        }
        Ok(())
    }

    /// Drains the runs, and packs pages until there is room for `needed_bytes` and the reserve.
    fn tidy(&mut self, needed_bytes: u64) -> Result<()> {
        let tables = self.open.header.load().states.clone();
        // Draining new keys splits pages, so it must leave the room that deletions need.
        let (engine, spared_bytes) = (self.engine, self.engine.space.wanted_bytes() / 2);
        for (id, _) in tables.iter().filter(|(_, table)| table.has_runs()) {
            self.rows = FIRST_STEP_ROWS;
            while engine.room_bytes() > spared_bytes
                && self.may_tidy()
                && self.take(*id, Step::Drain(self.quota()))?
            {}
        }
        self.punch()?;
        let wanted_bytes = needed_bytes + 2 * self.engine.space.wanted_bytes();
        self.rows = FIRST_STEP_ROWS;
        while self.engine.room_bytes() < wanted_bytes
            && let Some((id, mut from)) = self.packing()
            && self.may_tidy()
        {
            let tables = self.open.header.load().states.clone();
            // Rows that take a page each are as packed as they can be.
            let is_small = tables.get(&id).is_some_and(|table| table.bytes < 2048 * table.rows);
            let went_on = is_small && self.take(id, Step::Repack(&mut from, self.quota()))?;
            let next_table = || Some((*tables.range(TableId(id.0 + 1)..).next()?.0, Key::new()));
            self.open.thrift.lock().packing = if went_on { Some((id, from)) } else { next_table() };
        }
        self.open.thrift.lock().has_more_to_do = self.tidying_steps > MOST_TIDYING_STEPS;
        Ok(())
    }

    /// Where to pack next. A pass begins if the pages are sparse and, unless it is the first, a
    /// tenth of the data has gone since the last.
    fn packing(&self) -> Option<(TableId, Key)> {
        let tables = self.open.header.load().states.clone();
        let bytes: u64 = tables.values().map(|it| it.bytes + ROW_OVERHEAD_BYTES * it.rows).sum();
        let mut thrift = self.open.thrift.lock();
        let is_sparse = self.base.punched_bytes().is_some_and(|used| used > bytes + bytes / 4);
        let has_shrunk = thrift.packed_bytes.is_none_or(|most| bytes < most - most / 10);
        thrift.packed_bytes = thrift.packed_bytes.map(|most| most.max(bytes));
        if thrift.packing.is_none() && is_sparse && has_shrunk {
            (thrift.packing, thrift.packed_bytes) =
                (Some((TableId::CATALOG, Key::new())), Some(bytes));
        }
        thrift.packing.clone()
    }

    /// Tidying frees nothing while an old snapshot keeps the pages that it copies.
    fn may_tidy(&mut self) -> bool {
        self.tidying_steps += 1;
        self.tidying_steps <= MOST_TIDYING_STEPS
            && self.engine.room_bytes() > SPARED_BYTES / 2
            && self.wait_for_old_readers()
    }

    fn quota(&self) -> Quota {
        Quota {
            rows: self.rows,
            bytes: (self.engine.room_bytes() / 4).min(MOST_STEP_BYTES) as usize,
        }
    }

    /// `false` if some remain.
    fn wait_for_old_readers(&self) -> bool {
        let (began, is_simulated) =
            (Instant::now(), self.engine.settings.simulation_seed.is_some());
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
        self.punched_at_bytes = self.engine.room_bytes();
        Ok(())
    }

    /// `false` if there was nothing to do.
    fn take(&mut self, id: TableId, step: Step<'_>) -> Result<bool> {
        let (engine, before_bytes) = (self.engine, self.engine.room_bytes());
        if before_bytes < LEAST_ROOM_BYTES && !matches!(step, Step::Drop) {
            return Err(no_room(self.open));
        }
        if !self.base.shrink(id, step, engine.clock.now_us())? {
            return Ok(false);
        }
        self.open.publish(self.base.header()?);
        let used_bytes = before_bytes.saturating_sub(engine.room_bytes());
        if engine.room_bytes() < self.punched_at_bytes / 4 * 3 {
            self.punch()?;
        }
        let fitting =
            (engine.room_bytes() / 4).saturating_mul(self.rows as u64) / used_bytes.max(1);
        self.rows = (fitting.min(2 * self.rows as u64) as usize).clamp(1, MOST_STEP_ROWS);
        Ok(true)
    }
}

/// About what a row of `bytes` takes in a run. redb gives a large one a power of two.
fn stored_bytes(bytes: u64) -> u64 {
    let bytes = bytes + ROW_OVERHEAD_BYTES;
    if bytes > 2048 { bytes.next_power_of_two() } else { bytes + bytes / 4 }
}
