//! Reads of the base, through a volume's header.

use crate::base::{Access, Header};
use crate::engine::volume::attach::recover_again;
use crate::engine::volume::health;
use crate::engine::{Call, OpenVolume, TenantState};
use crate::model::{Entry, Error, Pointer, Result, Row, Seq, TableId};
use crate::observe::{Place, Stage};
use crate::shard::{Address, OnMiss, footprint};
use crate::values::ValueFile;
use std::sync::Arc;

/// What a caller needs of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Value,
    /// Its expiry and the length of its value, for which a pointer is enough.
    Description,
}

/// What the header at `position` has for a key.
pub struct Stored {
    pub entry: Option<Entry>,
    pub position: Seq,
    /// The file that the entry points into, if it is a pointer.
    _held: Option<Arc<ValueFile>>,
}

/// The length of the value that was found, or 0.
pub fn value_bytes(found: Option<&Entry>) -> usize {
    found.map_or(0, |entry| Pointer::value_len(entry.row()))
}

/// A call that must not block can still be answered from cached pages.
#[inline]
pub fn on_miss(call: Call<'_>) -> OnMiss {
    if call.may_block { OnMiss::Cache } else { OnMiss::GiveUp }
}

/// The key's entry in a header. The value of one that is not live by `now_us` is not read.
pub fn read_header(
    call: Call<'_>,
    header: &Header,
    (table, key, need): (TableId, &[u8], Need),
    now_us: impl FnOnce() -> u64,
) -> Result<Option<Entry>> {
    match header.find(table, key, on_miss(call))? {
        Some(entry) if entry.is_pointer && need == Need::Value && entry.expiry.is_live(now_us) => {
            header.resolve(entry, on_miss(call)).map(Some)
        }
        found => Ok(found),
    }
}

/// Reads from the newest header.
pub fn read_base(
    call: Call<'_>,
    tenant: &TenantState,
    open: &OpenVolume,
    wanted: (TableId, &[u8], Need),
    place: Place<'_>,
) -> Result<Stored> {
    let read = |header: &Header| {
        let entry = read_header(call, header, wanted, || open.env.clock.now_us())?;
        let _held = entry.as_ref().and_then(|entry| open.hold_file_of(entry.row()));
        Ok(Stored { entry, position: header.position, _held })
    };
    let header = open.header.load();
    if !header.has(wanted.0) {
        return read(&header);
    }
    open.env.observer.time(Stage::BaseRead, place, || match read(&header) {
        Err::<_, Error>(error) if error.is_stale() => {
            drop(header);
            call.check_may_block()?;
            reopen_base(tenant, open, read)
        }
        outcome => outcome,
    })
}

/// Reads the value that a dirty entry points to. The caller holds its file.
pub fn resolve(call: Call<'_>, open: &OpenVolume, entry: Entry, place: Place<'_>) -> Result<Entry> {
    let read = || open.values.resolve(entry, on_miss(call));
    open.env
        .observer
        .time(Stage::BaseRead, place, read)
        .or_else(|error| open.env.check_open().and(Err(error)))
}

/// Caches what the header at `position` has for a key, unless a newer header has been published.
pub fn cache(open: &OpenVolume, address: &Address<'_>, entry: Option<Entry>, position: Seq) {
    let entry = entry.unwrap_or_else(|| Entry::new(Row::deleted(address.key)));
    let shards = &open.env.memory.shards;
    let share_bytes = shards.share_bytes();
    let (lock, bytes) = (shards.get(address.shard()), footprint(entry.bytes.len()));
    if bytes <= share_bytes && !entry.is_pointer && lock.read().admits(address, bytes, share_bytes)
    {
        let mut shard = lock.write();
        if open.position() == position {
            shard.fill(address, entry, position);
            shard.trim(share_bytes);
        }
    }
}

/// Reopens the base if a commit's error has poisoned it.
pub fn refresh_header(call: Call<'_>, tenant: &TenantState, open: &OpenVolume) -> Result<()> {
    if open.header.load().is_stale() {
        call.check_may_block()?;
        reopen_base(tenant, open, |_| Ok(()))?;
    }
    Ok(())
}

/// It runs `read` under the base's mutex, so that no further failure can end that too.
#[cold]
fn reopen_base<T>(
    tenant: &TenantState,
    open: &OpenVolume,
    read: impl Fn(&Header) -> Result<T>,
) -> Result<T> {
    let mut base = open.base.lock();
    tenant.check_usable()?;
    let base = base.as_mut().ok_or_else(Error::closed)?;
    let header = open.header.load();
    if !header.is_stale() {
        match read(&header) {
            Err(error) if error.is_stale() => {}
            outcome => return outcome,
        }
    }
    tracing::warn!(tenant = open.identity.name, "reopening the base after an error");
    let header = if open.is_detached() {
        recover_again(open, base, Access::ReadOnly)?
    } else {
        let writable = open.failure.get().is_none();
        if !(writable && health::guarded(open, || base.reopen(Access::ReadWrite)).is_ok()) {
            base.reopen(Access::ReadOnly)?;
        }
        base.header()?
    };
    let outcome = read(&header);
    open.publish(header);
    outcome
}
