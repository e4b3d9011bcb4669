//! The one write path: lock the shards, resolve to final values, append one record, install.
//!
//! - The record is appended under the shard locks, so the log's order is the visible order.
//! - Whatever is missing under those locks (room, a segment, a row of the base) is fetched with
//!   no lock held, and the attempt starts again. Nothing has changed until the append succeeds,
//!   and nothing can fail after it.
//! - The caller waits for durability, by settling what it is owed.

use super::read::place;
use super::volume::{OpenVolume, Order};
use super::writer::{Attempt, Writer};
use super::{Engine, FamilyState, Owed, TenantState};
use crate::model::{CacheId, Entry, Expiry, Result, Row, Seq, TableId, Value};
use crate::observe::{Place, Stage};
use kv_wal::Tail;

/// One row to write. Its key and value are within their limits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Write<'a> {
    pub family: &'a FamilyState,
    pub row: Row<'a>,
}

/// A key's live value and expiry, as a derived write finds them.
pub(crate) type Current<'a> = Option<(&'a [u8], Expiry)>;

/// What a derived write makes of the key.
#[derive(Debug)]
pub(crate) enum Outcome<'a> {
    Unchanged,
    Delete,
    Set(&'a [u8], Expiry),
    SetOwned(Value, Expiry),
    /// The same value, with this expiry.
    Expire(Expiry),
}

/// What transactions and the catalog add to a write. Both calls are made under the log's mutex.
pub(super) trait Rider {
    /// Whether it adds nothing.
    const ABSENT: bool = false;

    fn dropped_tables(&self) -> &[TableId] {
        &[]
    }
    /// `false` abandons the write.
    fn admit(&mut self) -> bool {
        true
    }
    fn appended(&mut self, _seq: Seq) {}
}

impl Rider for () {
    const ABSENT: bool = true;
}

impl Engine {
    /// Writes the rows atomically. Of two for one key, the later wins.
    #[inline]
    pub fn write(&self, tenant: &TenantState, writes: &[Write<'_>]) -> Result<Owed> {
        tenant.ticket.give_way()?;
        Ok(self.write_with(tenant, writes, &mut ())?.unwrap_or_default())
    }

    /// `None` if the rider abandoned the write.
    #[inline]
    pub(super) fn write_with(
        &self,
        tenant: &TenantState,
        writes: &[Write<'_>],
        rider: &mut impl Rider,
    ) -> Result<Option<Owed>> {
        let open = self.pin(tenant)?;
        let mut writer = Writer::new(self, tenant, &open);
        loop {
            writer.record.clear();
            let attempt = match writes {
                [write] => writer.append_one(*write, rider)?,
                _ => writer.append_many(writes, rider)?,
            };
            match attempt {
                Attempt::Written(seq) => return Ok(Some(self.owe(&open, seq))),
                Attempt::Abandoned => return Ok(None),
                lacking => writer.supply(lacking)?,
            }
        }
    }

    /// Writes what `derive` makes of the key's current value. It runs under the shard's lock, so
    /// it must be the engine's own code, and may run more than once. An error from it is drawn
    /// from that value too, and so comes with what is owed.
    pub fn modify<'a, T>(
        &self,
        tenant: &TenantState,
        family: &FamilyState,
        key: &[u8],
        mut derive: impl FnMut(Current<'_>) -> (Outcome<'a>, T),
    ) -> Result<(T, Owed)> {
        tenant.ticket.give_way()?;
        let open = self.pin(tenant)?;
        let mut writer = Writer::new(self, tenant, &open);
        // What the base had for the key in this table, at this position; and the table's birth.
        let mut fetched: Option<(CacheId, Seq, Option<Entry>, Seq)> = None;
        loop {
            let address = writer.address(family, key);
            let place = || place(tenant, family, &address);
            let shard = self.write_shard(address.shard(), place);
            let (row, seq) = match (shard.get(&address), &fetched) {
                (Some(slot), _) => (Some(slot.row()), slot.seq),
                (None, Some((table, position, entry, born)))
                    if (*table, *position) == (address.table, open.position()) =>
                {
                    (entry.as_ref().map(Entry::row), *born)
                }
                _ => {
                    drop(shard);
                    self.check_open()?;
                    let table = family.table()?;
                    let (entry, position) =
                        self.read_base(tenant, &open, table.id, key, place())?;
                    fetched = Some((table.cache_id, position, entry, table.born));
                    continue;
                }
            };
            let current = row.filter(|row| row.expiry.is_live(|| self.clock.now_us()));
            let (outcome, answer) = derive(current.map(|row| (row.value, row.expiry)));
            let row = match (&outcome, current) {
                (Outcome::Set(value, expiry), _) => Row { key, value, expiry: *expiry },
                (Outcome::SetOwned(value, expiry), _) => Row { key, value, expiry: *expiry },
                (Outcome::Expire(expiry), Some(row)) => Row { expiry: *expiry, ..row },
                (Outcome::Delete, Some(_)) => Row::deleted(key),
                _ => return self.check_open().map(|()| (answer, self.owe(&open, seq))),
            };
            writer.record.clear();
            let mut staged = [writer.stage(family, address, row)];
            let attempt = writer.append(&mut staged, &mut [shard], |_| 0, &mut ())?;
            match attempt {
                Attempt::Written(seq) => return Ok((answer, self.owe(&open, seq))),
                lacking => writer.supply(lacking)?,
            }
        }
    }

    #[inline]
    pub(super) fn lock_log<'a>(
        &self,
        open: &'a OpenVolume,
        tenant: &TenantState,
    ) -> Tail<'a, Order> {
        let wait =
            || self.observer.time(Stage::LogLock, Place::tenant(&tenant.name), || open.log.lock());
        open.log.try_lock().unwrap_or_else(wait)
    }
}
