//! Gives a detached volume its files back, so that it takes writes again.

use super::open::OpenVolume;
use super::recovery::{Recoverer, Replayed};
use crate::base::{Access, Base, Header};
use crate::engine::Amount;
use crate::model::{CacheId, Error, Result, TableId};
use std::collections::BTreeMap;

/// The tables that a volume's catalog lists, each with its id in the shards.
pub type ListedTables = BTreeMap<TableId, CacheId>;

fn recoverer<'a>(open: &'a OpenVolume, base: &Base) -> Result<Recoverer<'a>> {
    let (directory, dir) = open.dirs().ok_or_else(Error::closed)?;
    let (env, tenant) = (&open.env, &open.identity.name);
    Ok(Recoverer { env, directory, dir, tenant, cache_bytes: base.cache_bytes() })
}

/// Recovers the volume on the disk, if its files take writes again. The caller holds the base's mutex.
pub fn attach(open: &OpenVolume, base: &mut Base) -> Result<()> {
    open.probe_base()?;
    open.publish(recover_again(open, base, Access::ReadWrite)?);
    Ok(())
}

/// Recovers a detached volume again, on the disk if `access` allows. Its header is stale until the
/// caller, who holds the base's mutex, publishes the new one.
pub fn recover_again(open: &OpenVolume, base: &mut Base, access: Access) -> Result<Header> {
    let recoverer = recoverer(open, base)?;
    base.abandon();
    let recovered = match access {
        Access::ReadWrite => recoverer.on_disk()?,
        Access::ReadOnly => recoverer.detached(false)?,
    };
    if recovered.header.position != open.position() {
        return Err(Error::corrupt(recoverer.dir, "its files have changed since it was opened"));
    }
    open.log.adopt(recovered.log);
    (*base, *open.detached.lock()) = (recovered.base, recovered.detached);
    Ok(recovered.header)
}

/// Attaches a volume whose log does not fit into its base, so that it takes deletions. The log's
/// rows become dirty entries, as if they had just been written. Nothing else has the volume yet.
pub fn attach_unreplayed(open: &OpenVolume, tables: &ListedTables) -> Result<()> {
    let (mut slot, last, memory) = (open.base.lock(), open.position(), &open.env.memory);
    let base = slot.as_mut().ok_or_else(Error::closed)?;
    let recoverer = recoverer(open, base)?;
    let (mut recovery, _, stored) = recoverer.open_files(Access::ReadWrite)?;
    let mut replayed = Replayed::default();
    while let Some((seq, record)) = recovery.next_record().map_err(Error::log)? {
        if seq > stored.position() {
            replayed.add(recoverer.dir, seq, record)?;
        }
    }
    replayed.condense();
    let (header, log) = (stored.header()?, recoverer.finish_log(recovery)?);

    let active = open.log.lock().active.clone();
    for (id, entries) in replayed.tables.into_iter().filter(|(id, _)| tables.contains_key(id)) {
        for entry in entries {
            let address = memory.shards.address(tables[&id], entry.key());
            active.mark_dirty(id, &address, entry.bytes.len());
            let mut shard = memory.shards.get(address.shard()).write();
            shard.swap(&address, entry.bytes.clone(), entry.expiry, last);
        }
    }
    let granted = Amount { memory_bytes: replayed.bytes, log_bytes: log.disk_bytes() };
    open.log.adopt(log);
    let mut state = open.log.lock();
    (state.cut, state.dropped, state.granted) = (header.position, replayed.dropped, granted);
    drop(state);
    // The volume is about to get a setback, and resuming from that is its checkpoint.
    let _ = memory.budget.end_reservation(open.account, Amount::default(), granted);
    open.publish(header);
    std::mem::replace(base, stored).abandon();
    *open.detached.lock() = None;
    Ok(())
}
