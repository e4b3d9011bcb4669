//! Read-modify-write of one key, such as an increment or a compare-and-swap.

use super::append::Attempt;
use super::held::Missing;
use super::long::{self, SHORT_BYTES};
use super::weigh;
use super::writer::Writer;
use crate::engine::read::stored::{Need, Stored, read_base, resolve};
use crate::engine::tenant::usage::Growth;
use crate::engine::{Call, FamilyState, Generation, TenantState, Unsynced};
use crate::model::{Entry, Expiry, Kind, Pointer, Result, Row, Seq, Value};
use std::sync::Arc;

/// A checkpoint or the deletion of a range can outdate what was read. After this many reads the
/// write goes on as a long one, during which neither can.
const OPTIMISTIC_READS: u32 = 2;

/// A key's live value and expiry.
pub type Current<'a> = Option<(&'a [u8], Expiry)>;

/// What is to become of the key.
#[derive(Debug)]
pub enum Outcome<'a> {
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
            Outcome::Set(value, expiry) => Some(Row::new(key, value, *expiry)),
            Outcome::SetOwned(value, expiry) => Some(Row::new(key, value, *expiry)),
            Outcome::Expire(expiry) => current.map(|row| Row { expiry: *expiry, ..row }),
        }
    }
}

/// Writes what `derive` makes of the key's current value, and returns its answer.
///
/// `derive` runs under the shard's lock, so it must not be the user's code, and it may run more
/// than once. Even if nothing is written, the answer waits until the value behind it is durable.
/// Without a `need` of the value it may be given a pointer, and must only keep or delete that.
pub fn modify<'a, T>(
    call: Call<'_>,
    tenant: &Arc<TenantState>,
    family: &FamilyState,
    wanted: (&[u8], Need),
    mut derive: impl FnMut(Current<'_>) -> (Outcome<'a>, T),
) -> Result<(T, Unsynced)> {
    tenant.give_way(call)?;
    if family.kind == Kind::Internal {
        return modify_as_short_write(call, tenant, family, wanted, derive);
    }
    weigh::in_turn(call, tenant, |call| {
        modify_as_short_write(call, tenant, family, wanted, &mut derive)
    })
}

/// What `row` adds in place of `current`, if the write is weighed and its tenant has room for that.
#[inline]
fn admit(writer: &Writer<'_>, row: Row<'_>, current: Option<Row<'_>>) -> Result<Option<Growth>> {
    let growth =
        writer.call.is_weighed.then(|| weigh::growth(row, current.map_or(0, Pointer::row_bytes)));
    growth
        .map(|growth| writer.tenant.usage.admit(&writer.tenant.name, growth).map(|()| growth))
        .transpose()
}

/// Ends a write that the log has taken. Its answer shows the value that it was derived from.
#[inline]
fn written(
    writer: &Writer<'_>,
    family: &FamilyState,
    seq: Seq,
    growth: Option<Growth>,
) -> Unsynced {
    growth.into_iter().for_each(|growth| writer.tenant.usage.add(growth));
    Unsynced::of_write(writer.call, writer.open, seq)
        .or(|| Unsynced::of_read(writer.open, &family.sync_mark, seq))
}

fn modify_as_short_write<'a, T>(
    call: Call<'_>,
    tenant: &TenantState,
    family: &FamilyState,
    (key, need): (&[u8], Need),
    mut derive: impl FnMut(Current<'_>) -> (Outcome<'a>, T),
) -> Result<(T, Unsynced)> {
    let (env, open) = (&*tenant.env, tenant.pin(call)?);
    let mut writer = Writer::new(call, tenant, &open, false);
    let mut stored: Option<(Generation, Stored)> = None;
    let mut reads = 0;
    loop {
        let address = writer.address(family, key);
        let place = || tenant.place(family, &address);
        let shard = env.write_shard(address.shard(), place);
        let last_range_deletion = family.last_range_deletion();
        let tombstones = family.tombstones(&open, address.cache_id);
        let slot = shard.get(&address);
        let deleter = tombstones
            .and_then(|it| it.deleter(key, slot.map_or_else(|| open.position(), |it| it.seq)));
        let (row, seq) = match (slot, &stored) {
            _ if tenant.long_write.is_held() => {
                drop(shard);
                writer.acquire(Missing::Tenant)?;
                continue;
            }
            _ if reads > OPTIMISTIC_READS => break,
            _ if let Some(deleter) = deleter => (None, deleter),
            (Some(slot), _) if slot.is_pointer() && need == Need::Value => break,
            (Some(slot), _) => (Some(slot.row()), slot.seq),
            (None, Some((table, Stored { entry, position, .. })))
                if (*position, table.cache_id) == (open.position(), address.cache_id) =>
            {
                (entry.as_ref().map(Entry::row), table.born)
            }
            _ if reads == OPTIMISTIC_READS => break,
            _ => {
                drop(shard);
                writer.held.iter_mut().for_each(|held| held.release_after_segment());
                env.check_open()?;
                let table = family.table()?;
                let read = read_base(call, tenant, &open, (table.id, key, need), place())?;
                (stored, reads) = (Some((table, read)), reads + 1);
                continue;
            }
        };
        let current = row.filter(|row| row.expiry.is_live(|| env.clock.now_us()));
        if current.is_some_and(|row| row.bytes() > SHORT_BYTES) {
            break;
        }
        let (outcome, answer) = derive(current.map(|row| (row.value, row.expiry)));
        let Some(row) = outcome.row(key, current) else {
            return env
                .check_open()
                .map(|()| (answer, Unsynced::of_read(&open, &family.sync_mark, seq)));
        };
        if row.bytes() > SHORT_BYTES {
            break;
        }
        let growth = admit(&writer, row, current)?;
        writer.record.clear();
        let mut staged =
            [writer.stage(family, address, (row, matches!(outcome, Outcome::Expire(_))))];
        staged[0].derived_after = Some(last_range_deletion);
        let attempt = writer.append_and_install(&mut staged, &mut [shard], |_| 0, &mut ())?;
        match attempt {
            Attempt::Written(seq) => return Ok((answer, written(&writer, family, seq, growth))),
            Attempt::Missing(missing) => writer.acquire(missing)?,
            Attempt::Refused => reads += 1,
        }
    }
    drop(stored);
    modify_as_long_write(&mut writer, family, (key, need), derive)
}

/// It has the tenant to itself from the read on, and so holds no shard lock while it derives.
#[cold]
fn modify_as_long_write<'a, T>(
    writer: &mut Writer<'_>,
    family: &FamilyState,
    (key, need): (&[u8], Need),
    mut derive: impl FnMut(Current<'_>) -> (Outcome<'a>, T),
) -> Result<(T, Unsynced)> {
    let Writer { call, env, tenant, open, .. } = *writer;
    call.check_may_block()?;
    writer.held.iter_mut().for_each(|held| held.release_after_segment());
    loop {
        let exclusive = tenant.begin_long_write(open);
        env.check_open()?;
        let table = family.table()?;
        let address = env.memory.shards.address(table.cache_id, key);
        let place = || tenant.place(family, &address);
        let tombstones = family.tombstones(open, address.cache_id);
        let (cached, _held) = (env.read_shard(address.shard(), place).get(&address))
            .map(|slot| (slot.to_version(), open.hold_file_of(slot.row())))
            .unzip();
        let deleter = tombstones.and_then(|it| {
            it.deleter(key, cached.as_ref().map_or_else(|| open.position(), |it| it.seq))
        });
        let stored;
        let (entry, seq) = match (cached, deleter) {
            (_, Some(deleter)) => (None, deleter),
            (Some(it), _) if need == Need::Value => {
                (Some(resolve(call, open, it.entry, place())?), it.seq)
            }
            (Some(version), _) => (Some(version.entry), version.seq),
            (None, _) => {
                stored = read_base(call, tenant, open, (table.id, key, need), place())?;
                (stored.entry.clone(), table.born)
            }
        };
        let current = entry.as_ref().map(Entry::row);
        let current = current.filter(|row| row.expiry.is_live(|| env.clock.now_us()));
        let (outcome, answer) = derive(current.map(|row| (row.value, row.expiry)));
        let Some(row) = outcome.row(key, current) else {
            return env
                .check_open()
                .map(|()| (answer, Unsynced::of_read(open, &family.sync_mark, seq)));
        };
        let growth = admit(writer, row, current)?;
        writer.record.clear();
        let mut staged =
            [writer.stage(family, address, (row, matches!(outcome, Outcome::Expire(_))))];
        match long::attempt(writer, exclusive, &mut staged, &mut ())? {
            Attempt::Written(seq) => return Ok((answer, written(writer, family, seq, growth))),
            Attempt::Missing(missing) => writer.acquire(missing)?,
            Attempt::Refused => {}
        }
    }
}
