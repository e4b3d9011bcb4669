//! The checkpoint of a volume that has had a setback, or whose disk is full.
//!
//! The writes of a failed checkpoint may not fit until later deletions have made room. So on a
//! full disk the deletions go first, in commits small enough for what space there is, and the
//! pages that they free go back to the file system, where the logs and other volumes can use them.

use super::Engine;
use super::delta::Delta;
use super::volume::OpenVolume;
use crate::base::{Base, Effort, Removal};
use crate::model::{Bounds, Direction, Error, Expiry, Key, Result, Seq, TableId};
use std::sync::Arc;

/// The first commit removes this many rows, and no later one fewer.
const LEAST_STEP_ROWS: usize = 16;
const MOST_STEP_ROWS: usize = 64 << 10;

/// What has been removed up to a record that is durable.
#[derive(Debug, Default)]
pub(super) struct Removed {
    pub up_to: Seq,
    pub tables: Vec<TableId>,
}

/// Commits removals, each of as many rows as the last suggests will fit.
struct Steps<'a> {
    engine: &'a Engine,
    open: &'a OpenVolume,
    base: &'a mut Base,
    rows: usize,
    /// The free space after pages were last given back.
    punched_bytes: Option<u64>,
}

impl Engine {
    /// The base is open for writing, and the caller holds its mutex.
    pub(super) fn catch_up(&self, open: &OpenVolume, base: &mut Base, is_full: bool) -> Result<()> {
        let removed = if is_full { self.remove_early(open, base)? } else { Removed::default() };
        self.finish_frozen(open, base, &removed)?;
        self.move_writes(open, base, Effort::Least)?;
        if is_full { base.punch() } else { Ok(()) }
    }

    fn remove_early(&self, open: &OpenVolume, base: &mut Base) -> Result<Removed> {
        let installed = open.installing.write();
        let order = open.log.lock();
        let unfinished = order.unfinished.iter().flat_map(|unfinished| &unfinished.dropped);
        let tables = unfinished.chain(&order.dropped).copied().collect();
        let removed = Removed { up_to: order.cut().seq(), tables };
        let deltas = Vec::from_iter(order.frozen.iter().chain([&order.active]).cloned());
        drop((order, installed));
        // Once the base lacks these rows, damage to their records must not pass for a torn write.
        open.log.seal().map_err(Error::log)?;

        let punched_bytes = self.available_bytes();
        let mut steps = Steps { engine: self, open, base, rows: LEAST_STEP_ROWS, punched_bytes };
        removed.tables.iter().try_for_each(|id| steps.commit(*id, Removal::Table))?;
        deltas.iter().try_for_each(|delta| steps.remove_deleted(delta, removed.up_to))?;
        steps.remove_expired()?;
        base.punch().map(|()| removed)
    }
}

impl Steps<'_> {
    fn remove_deleted(&mut self, delta: &Arc<Delta>, up_to: Seq) -> Result<()> {
        let shards = &self.engine.shards;
        for (cache_id, table) in delta.tables() {
            let is_deleted = |key: &Key| {
                let address = shards.address(cache_id, key);
                let shard = shards.get(address.shard()).read();
                shard
                    .get(&address)
                    .is_some_and(|it| it.expiry == Expiry::DELETED && it.seq <= up_to)
            };
            let mut deleted =
                table.keys.range(Bounds::ALL, Direction::Ascending).filter(is_deleted);
            self.rows = LEAST_STEP_ROWS;
            while let keys = Vec::from_iter(deleted.by_ref().take(self.rows))
                && !keys.is_empty()
            {
                self.commit(table.id, Removal::Keys(&keys))?;
            }
        }
        Ok(())
    }

    fn remove_expired(&mut self) -> Result<()> {
        let (open, now_us) = (self.open, self.engine.clock.now_us());
        let first_expired = || {
            let header = open.header.load();
            header.states.iter().find(|(_, it)| !it.first_expiry.is_live(|| now_us)).map(|it| *it.0)
        };
        self.rows = LEAST_STEP_ROWS;
        while let Some(id) = first_expired() {
            self.commit(id, Removal::Expired(self.rows))?;
        }
        Ok(())
    }

    fn commit(&mut self, id: TableId, removal: Removal<'_>) -> Result<()> {
        let (engine, before) = (self.engine, self.engine.available_bytes());
        let changed = self.base.remove(id, removal, engine.clock.now_us())?;
        if !changed {
            return Ok(());
        }
        self.open.publish(self.base.header()?);
        let after = engine.available_bytes();
        if after.is_some_and(|bytes| Some(2 * bytes) < self.punched_bytes) {
            self.base.punch()?;
            self.punched_bytes = engine.available_bytes();
        }
        let used_bytes =
            before.zip(after).map_or(0, |(before, after)| before.saturating_sub(after));
        let allowed_bytes = engine.available_bytes().unwrap_or(u64::MAX) / 4;
        let fitting = allowed_bytes.saturating_mul(self.rows as u64) / used_bytes.max(1);
        self.rows =
            (fitting.min(2 * self.rows as u64) as usize).clamp(LEAST_STEP_ROWS, MOST_STEP_ROWS);
        Ok(())
    }
}
