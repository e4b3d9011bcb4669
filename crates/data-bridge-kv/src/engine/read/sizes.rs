//! Finds the bytes of one row, or of a whole tenant, without reading a value.

use super::stored::{Need, read_base};
use super::view::{Purpose, View};
use crate::engine::tenant::usage::Count;
use crate::engine::{Call, FamilyState, Generation, OpenVolume, TenantState, unless_dropped};
use crate::model::{Bounds, Direction, Expiry, Key, Kind, Pointer, Result, Row};
use crate::shard::OnMiss;
use std::sync::Arc;

/// A larger table is not read to find its expired and deleted rows. They count until they are swept.
const MOST_SCANNED_ROWS: u64 = 100_000;

/// The bytes of the key's live row, or 0. No other write of its tenant is under way.
pub fn row_bytes(
    call: Call<'_>,
    tenant: &TenantState,
    open: &OpenVolume,
    (family, key): (&FamilyState, &[u8]),
) -> Result<u64> {
    let (env, table) = (&tenant.env, family.table()?);
    let address = env.memory.shards.address(table.cache_id, key);
    let (tombstones, place) =
        (family.tombstones(open, table.cache_id), || tenant.place(family, &address));
    let bytes = |row: Row<'_>, seq| {
        let is_deleted = tombstones.as_ref().is_some_and(|it| it.deleter(key, seq).is_some());
        if row.expiry.is_live(|| env.clock.now_us()) && !is_deleted {
            Pointer::row_bytes(row)
        } else {
            0
        }
    };
    if let Some(slot) = env.read_shard(address.shard(), place).get(&address) {
        return Ok(bytes(slot.row(), slot.seq));
    }
    let stored = read_base(call, tenant, open, (table.id, key, Need::Description), place())?;
    Ok(stored.entry.map_or(0, |entry| bytes(entry.row(), stored.position)))
}

/// The keys and values of a tenant's families and collections, which are followed from now on.
pub fn usage(call: Call<'_>, tenant: &Arc<TenantState>) -> Result<u64> {
    tenant.usage.note_reading();
    known_bytes(tenant).map_or_else(|| count(call, tenant), Ok)
}

/// As [`usage`], and it costs no write anything. It may give a recent count that was costly again.
pub fn glance(tenant: &Arc<TenantState>) -> Result<u64> {
    let (usage, clock) = (&tenant.usage, &tenant.env.clock);
    if let Some(bytes) = known_bytes(tenant).or_else(|| usage.glanced_bytes(clock.now_us())) {
        return Ok(bytes);
    }
    let count = View::new(Call::BLOCKING, tenant, Purpose::Count)?.count()?;
    usage.note_glance(count, clock.now_us());
    Ok(count.bytes)
}

/// The usage, if it takes no count. A closed volume need not be opened unless it has runs.
fn known_bytes(tenant: &TenantState) -> Option<u64> {
    let is_closed = || tenant.volume.open.load().is_none();
    let has_runs = || tenant.volume.totals.lock().tables.values().any(|table| table.has_runs());
    tenant.usage.current_bytes(tenant.env.clock.now_us()).or_else(|| {
        let is_stored = is_closed() && !tenant.volume.is_at_gate() && is_closed() && !has_runs();
        is_stored.then(|| stored_bytes(tenant))
    })
}

/// What the last checkpoint has left in the main trees of the base.
pub fn stored_bytes(tenant: &TenantState) -> u64 {
    let (tables, families) =
        (tenant.volume.totals.lock().tables.clone(), tenant.namespace(Kind::Bytes).read());
    families
        .values()
        .filter_map(|family| tables.get(&family.table_id()))
        .map(|table| table.bytes)
        .sum()
}

/// Counts the tenant's rows, unless another call has just done so. Its writes go on meanwhile.
pub fn count(call: Call<'_>, tenant: &Arc<TenantState>) -> Result<u64> {
    call.check_may_block()?;
    let (usage, clock) = (&tenant.usage, &tenant.env.clock);
    let _counting = usage.counting.lock();
    if let Some(bytes) = usage.current_bytes(clock.now_us()) {
        return Ok(bytes);
    }
    let turn = usage.turn.lock();
    let (grown_bytes, view) =
        (usage.begin_count(), View::new(Call::BLOCKING, tenant, Purpose::Count));
    drop(turn);
    usage.end_count(grown_bytes, view.and_then(|view| view.count()), clock.now_us())
}

impl View {
    fn count(&self) -> Result<Count> {
        let mut count = Count::NONE;
        for family in self.tenant.all_families().iter().filter(|it| it.kind != Kind::Internal) {
            if let Some(table) = unless_dropped(family.table_at(self.seq))?.flatten() {
                self.count_table(table, &mut count)?;
            }
        }
        self.check().map(|()| count)
    }

    /// Takes what the header has, and then corrects that for each dirty key.
    pub(super) fn count_table(&self, table: Generation, count: &mut Count) -> Result<()> {
        let (header, tombstones) = (&self.header, self.tombstones(table.cache_id));
        let state = header.states.get(&table.id).cloned().unwrap_or_default();
        let has_dead_rows = tombstones.is_some() || !state.first_expiry.is_live(|| self.now_us);
        let scans = state.has_runs() || (has_dead_rows && state.rows <= MOST_SCANNED_ROWS);
        let is_live = |row: Row<'_>| row.expiry.is_live(|| self.now_us);
        let is_counted = |row: Row<'_>| {
            !scans
                || (is_live(row)
                    && tombstones.is_none_or(|it| it.deleter(row.key, header.position).is_none()))
        };
        let mut add = |row: Row<'_>| {
            count.rows += 1;
            count.bytes += Pointer::row_bytes(row);
            count.first_expiry = count.first_expiry.min(row.expiry);
        };
        let (mut read_rows, mut replaced_rows, mut replaced_bytes) = (0, 0, 0);
        let mut rows = scans.then(|| header.rows(table.id, &Bounds::ALL)).transpose()?;
        while let Some(rows) = &mut rows
            && rows.step()?
        {
            read_rows += 1;
            Some(rows.row()).filter(|row| is_counted(*row)).into_iter().for_each(&mut add);
        }
        for key in self.dirty_keys(table) {
            read_rows += 1;
            let address = self.tenant.env.memory.shards.address(table.cache_id, &key);
            let Some(newest) = self.in_memory(Call::BLOCKING, &address)? else { continue };
            let stored =
                header.find(table.id, &key, OnMiss::CacheIfFree)?.filter(|it| is_counted(it.row()));
            replaced_rows += u64::from(stored.is_some());
            replaced_bytes += stored.map_or(0, |stored| Pointer::row_bytes(stored.row()));
            Some(newest.row()).filter(|row| is_live(*row)).into_iter().for_each(&mut add);
        }
        if !scans {
            count.rows += state.rows;
            count.bytes += state.bytes;
            count.first_expiry = count.first_expiry.min(if has_dead_rows {
                Expiry::DELETED
            } else {
                state.first_expiry
            });
        }
        count.rows = count.rows.saturating_sub(replaced_rows);
        count.bytes = count.bytes.saturating_sub(replaced_bytes);
        count.read_rows += read_rows;
        Ok(())
    }

    /// Those of all its deltas, each once.
    pub(super) fn dirty_keys(&self, table: Generation) -> impl Iterator<Item = Key> {
        let indexes = self.deltas.iter().filter_map(|delta| delta.keys(table.cache_id));
        let mut each = Vec::from_iter(
            indexes.map(|keys| keys.range(Bounds::ALL, Direction::Ascending).peekable()),
        );
        std::iter::from_fn(move || {
            let least = each.iter_mut().filter_map(|keys| keys.peek()).min()?.clone();
            each.iter_mut().for_each(|keys| _ = keys.next_if_eq(&least));
            Some(least)
        })
    }
}
