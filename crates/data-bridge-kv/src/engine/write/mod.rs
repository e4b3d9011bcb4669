//! The one write path: lock the shards, resolve to final values, append one record, install.
//!
//! - The record is appended under the shard locks or, for a long write, under its tenant's lock.
//!   So the log's order is the visible order.
//! - Whatever is missing under those locks is fetched without them, and the attempt starts again;
//!   [`super::supply`] says why that ends. Nothing has changed until the append succeeds, and
//!   nothing can fail after it.
//! - The caller waits for durability, by settling what it is owed.

use super::long_write::{SHORT_BYTES, is_long};
use super::read::place;
use super::supply::Lack;
use super::volume::{OpenVolume, Order};
use super::writer::{Attempt, Writer};
use super::{Engine, FamilyState, Owed, TenantState, call};
use crate::model::{CacheId, Entry, Expiry, Result, Row, Seq, TableId, Value};
use crate::observe::{Place, Stage};
use kv_wal::Tail;

/// A checkpoint can outdate what a derived write has read from the base. After this many reads it
/// takes its tenant's lock, under which none can.
const OPTIMISTIC_READS: u32 = 2;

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

impl Outcome<'_> {
    /// The row to write in place of `current`, if any.
    #[inline]
    fn row<'r>(&'r self, key: &'r [u8], current: Option<Row<'r>>) -> Option<Row<'r>> {
        match self {
            Outcome::Unchanged => None,
            Outcome::Delete => current.map(|_| Row::deleted(key)),
            Outcome::Set(value, expiry) => Some(Row { key, value, expiry: *expiry }),
            Outcome::SetOwned(value, expiry) => Some(Row { key, value, expiry: *expiry }),
            Outcome::Expire(expiry) => current.map(|row| Row { expiry: *expiry, ..row }),
        }
    }
}

/// What transactions and the catalog add to a write. Both calls are made under the log's mutex.
pub(super) trait Rider {
    /// Whether it adds nothing.
    const ABSENT: bool = false;

    fn dropped_tables(&self) -> &[TableId] {
        &[]
    }
    /// Whether the write is there to remove something, whatever its rows are.
    fn removes(&self) -> bool {
        false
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
        self.save_clock_for(writes)?;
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
        writer.is_urgent = rider.removes();
        loop {
            let attempt = match writes {
                _ if is_long(writes) => writer.write_long(writes, rider)?,
                [write] => writer.append_one(*write, rider)?,
                _ => writer.append_many(writes, rider)?,
            };
            match attempt {
                Attempt::Written(seq) => return Ok(Some(self.owe(&open, seq))),
                Attempt::Abandoned => return Ok(None),
                Attempt::Lacks(lack) => writer.supply(lack)?,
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
        if self.clock.is_unsaved() {
            self.save_clock()?;
        }
        let open = self.pin(tenant)?;
        let mut writer = Writer::new(self, tenant, &open);
        // What the base had for the key in this table, at this position; and the table's birth.
        let mut fetched: Option<(CacheId, Seq, Option<Entry>, Seq)> = None;
        let mut reads = 0;
        loop {
            let address = writer.address(family, key);
            let place = || place(tenant, family, &address);
            let shard = self.write_shard(address.shard(), place);
            let (row, seq) = match (shard.get(&address), &fetched) {
                _ if tenant.lock.is_held() => {
                    drop(shard);
                    writer.supply(Lack::Tenant)?;
                    continue;
                }
                (Some(slot), _) => (Some(slot.row()), slot.seq),
                (None, Some((table, position, entry, born)))
                    if (*table, *position) == (address.table, open.position()) =>
                {
                    (entry.as_ref().map(Entry::row), *born)
                }
                _ if reads == OPTIMISTIC_READS => break,
                _ => {
                    drop(shard);
                    writer.unshare();
                    self.check_open()?;
                    let table = family.table()?;
                    let (entry, position) =
                        self.read_base(tenant, &open, table.id, key, place())?;
                    fetched = Some((table.cache_id, position, entry, table.born));
                    reads += 1;
                    continue;
                }
            };
            let current = row.filter(|row| row.expiry.is_live(|| self.clock.now_us()));
            if current.is_some_and(|row| row.bytes() > SHORT_BYTES) {
                break;
            }
            let (outcome, answer) = derive(current.map(|row| (row.value, row.expiry)));
            let Some(row) = outcome.row(key, current) else {
                return self.check_open().map(|()| (answer, self.owe(&open, seq)));
            };
            if row.bytes() > SHORT_BYTES {
                break;
            }
            writer.record.clear();
            let mut staged = [writer.stage(family, address, row)];
            let attempt = writer.append(&mut staged, &mut [shard], |_| 0, &mut ())?;
            match attempt {
                Attempt::Written(seq) => return Ok((answer, self.owe(&open, seq))),
                Attempt::Lacks(lack) => writer.supply(lack)?,
                Attempt::Abandoned => {}
            }
        }
        drop(fetched);
        self.modify_alone(&mut writer, family, key, derive)
    }

    /// [`Engine::modify`] as a long write, with the tenant to itself from the read on.
    #[cold]
    fn modify_alone<'a, T>(
        &self,
        writer: &mut Writer<'_>,
        family: &FamilyState,
        key: &[u8],
        mut derive: impl FnMut(Current<'_>) -> (Outcome<'a>, T),
    ) -> Result<(T, Owed)> {
        call::may_block()?;
        let (tenant, open) = (writer.tenant, writer.open);
        writer.unshare();
        loop {
            let exclusive = self.exclude(tenant, open);
            self.check_open()?;
            let table = family.table()?;
            let address = self.shards.address(table.cache_id, key);
            let place = || place(tenant, family, &address);
            let cached =
                self.read_shard(address.shard(), place).get(&address).map(|slot| slot.to_version());
            let (entry, seq) = match cached {
                Some(version) => (Some(version.entry), version.seq),
                None => (self.read_base(tenant, open, table.id, key, place())?.0, table.born),
            };
            let current = entry.as_ref().map(Entry::row);
            let current = current.filter(|row| row.expiry.is_live(|| self.clock.now_us()));
            let (outcome, answer) = derive(current.map(|row| (row.value, row.expiry)));
            let Some(row) = outcome.row(key, current) else {
                return self.check_open().map(|()| (answer, self.owe(open, seq)));
            };
            writer.record.clear();
            let mut staged = [writer.stage(family, address, row)];
            match writer.append_long(exclusive, &mut staged, &mut ())? {
                Attempt::Written(seq) => return Ok((answer, self.owe(open, seq))),
                Attempt::Lacks(lack) => writer.supply(lack)?,
                Attempt::Abandoned => {}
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
