//! Gives a detached volume its files back, so that it takes writes again.

use super::open::OpenVolume;
use super::recovery::{Recoverer, Replayed};
use super::replayed_feeds::ReplayedFeeds;
use crate::base::{Access, Base, Change, Header, Resources};
use crate::engine::Amount;
use crate::engine::memory::feed::Feed;
use crate::model::{CacheId, Error, Pointer, Result, Seq, TableId};
use crate::shard::Stamp;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A family, as far as its volume needs to know it.
pub trait Listed {
    fn cache_id(&self) -> CacheId;
    /// Makes its readers look for tombstones.
    fn note_range_deletion(&self, seq: Seq);
    fn feed(&self) -> Option<Arc<Feed>>;
}

/// The tables that a volume's catalog lists.
pub type ListedTables = BTreeMap<TableId, Arc<dyn Listed>>;

fn recoverer<'a>(open: &'a OpenVolume, resources: &'a Resources) -> Result<Recoverer<'a>> {
    let (directory, dir) = open.dirs().ok_or_else(Error::closed)?;
    let (env, tenant) = (&open.env, &open.identity.name);
    Ok(Recoverer { env, directory, dir, tenant, resources })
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
    let resources = base.resources().clone();
    let recoverer = recoverer(open, &resources)?;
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
    let resources = base.resources().clone();
    let recoverer = recoverer(open, &resources)?;
    // Its log keeps its segments, so no write of it will have to make one.
    open.env.remote.unsettle(open.env.directory.as_ref())?;
    // redb writes to a file that it opens or closes, and may shorten it. So the base in memory
    // must stop reading that file now. If this fails, the next reader recovers the volume again.
    base.abandon();
    let (mut recovery, _, stored) = recoverer.open_files(Access::ReadWrite)?;
    let known = tables.iter().filter_map(|(id, family)| Some((*id, family.feed()?))).collect();
    let mut replayed = Replayed::default();
    replayed.feeds =
        Some(ReplayedFeeds::new((recoverer.env, recoverer.tenant), &stored.header()?, known)?);
    while let Some((seq, record)) = recovery.next_record().map_err(Error::log)? {
        if seq > stored.position() {
            replayed.add(recoverer, &stored, seq, record)?;
        }
    }
    // Every pointer that is still in the log will be replayed after another crash.
    let entries = replayed.tables.values().flat_map(|change| &change.entries);
    let pointed =
        BTreeSet::from_iter(entries.filter_map(|it| Some(Pointer::of(it.row())?.block.file)));
    replayed.condense();
    let (header, log) = (stored.header()?, recoverer.finish_log(recovery)?);

    let active = open.log.lock().active.clone();
    let (feeds, outbox) = replayed.feeds.unwrap_or_default().into_parts();
    active.feeds.lock().extend(feeds);
    open.identity.outbox.reopen_at(header.position, outbox);
    for Change { table, spans, entries } in replayed.tables.into_values() {
        let Some(family) = tables.get(&table) else { continue };
        for span in spans {
            open.add_tombstone((family.cache_id(), table), span, last);
            family.note_range_deletion(last);
        }
        for entry in entries {
            let address = memory.shards.address(family.cache_id(), entry.key());
            active.mark_dirty(table, &address);
            let stamp = Stamp { seq: last, expiry: entry.expiry, is_pointer: entry.is_pointer };
            memory.shards.get(address.shard()).write().swap(&address, entry.bytes.clone(), stamp);
        }
    }
    pointed.into_iter().for_each(|file| active.hold(open.values.hold(file), last));
    let granted = Amount { memory_bytes: replayed.bytes, log_bytes: log.disk_bytes() };
    open.log.adopt(log);
    let mut state = open.log.lock();
    (state.cut, state.dropped, state.granted) = (header.position, replayed.dropped, granted);
    drop(state);
    // The volume is about to get a setback, and resuming from that is its checkpoint.
    let _ = memory.budget.end_reservation(open.account, Amount::default(), granted);
    open.publish(header);
    *base = stored;
    *open.detached.lock() = None;
    Ok(())
}
