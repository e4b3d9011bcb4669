//! Reads of the base, through a volume's header.

use crate::base::{Access, Header};
use crate::engine::volume::attach::recover_again;
use crate::engine::volume::health;
use crate::engine::{Call, OpenVolume, TenantState};
use crate::model::{Entry, Error, Result, Row, Seq, TableId};
use crate::observe::{Place, Stage};
use crate::shard::{Address, footprint};

/// The key's entry in the newest header, and that header's position.
pub fn read_base(
    call: Call<'_>,
    tenant: &TenantState,
    open: &OpenVolume,
    (table, key): (TableId, &[u8]),
    place: Place<'_>,
) -> Result<(Option<Entry>, Seq)> {
    let read = |header: &Header| Ok((header.get(table, key)?, header.position));
    let header = open.header.load();
    if !header.has(table) {
        return Ok((None, header.position));
    }
    call.check_may_block()?;
    open.env.observer.time(Stage::BaseRead, place, || match read(&header) {
        Err::<_, Error>(error) if error.is_stale() => {
            drop(header);
            reopen_base(tenant, open, read)
        }
        outcome => outcome,
    })
}

/// Caches what the header at `position` has for a key, unless a newer header has been published.
pub fn cache(open: &OpenVolume, address: &Address<'_>, entry: Option<Entry>, position: Seq) {
    let entry = entry.unwrap_or_else(|| Entry::new(Row::deleted(address.key)));
    let shards = &open.env.memory.shards;
    let share_bytes = shards.share_bytes();
    if footprint(entry.bytes.len()) <= share_bytes {
        let mut shard = shards.get(address.shard()).write();
        if open.position() == position {
            shard.fill(address, entry, position);
            shard.trim(share_bytes);
        }
    }
}

/// Reopens the base if another call's error has poisoned it.
pub fn refresh_header(call: Call<'_>, tenant: &TenantState, open: &OpenVolume) -> Result<()> {
    if open.header.load().is_stale() {
        call.check_may_block()?;
        reopen_base(tenant, open, |_| Ok(()))?;
    }
    Ok(())
}

/// It runs `read` before it publishes the new header. Otherwise callers who keep asking for a
/// damaged page could poison each new base first, and starve the rest.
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
