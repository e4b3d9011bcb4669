//! Removes what no restore within the retention needs, in two steps.
//!
//! A survey finds a new horizon, and a pack publishes it. Only then does a sweep delete what lies
//! beyond. A horizon never moves back, so a writer that has been fenced cannot delete too much.

use crate::format::{BLOBS, BlobId, Horizon, Object, Pack};
use crate::read::{Catalog, Log};
use data_bridge_kv::Result;
use std::collections::{BTreeMap, BTreeSet};

const DELETED_AT_ONCE: u64 = 10_000;

/// The latest horizon from which `time_us` can be restored, and the time of its directory.
pub fn survey(log: &Log, head: &Pack, time_us: u64) -> Result<(Horizon, u64)> {
    let directory = log.pack(log.last_pack_at(head, time_us)?.header.directory)?;
    let (catalog, header) = (Catalog::as_of(log, &directory)?, directory.header);
    let needed = catalog.entries.values().filter_map(|entry| entry.oldest_pack);
    let floor = needed.fold(header.number, u64::min).max(head.header.horizon.floor);
    Ok((Horizon { directory: header.number, floor }, header.time_us))
}

/// Deletes what lies beyond the horizon of `head`. Returns the blobs that it had to keep although
/// most of them is not needed.
pub fn sweep(log: &Log, head: &Pack) -> Result<BTreeSet<BlobId>> {
    let (head, directory) = (&head.header, log.pack(head.header.horizon.directory)?);
    let mut needed_bytes = BTreeMap::<Object, u64>::new();
    for entry in Catalog::as_of(log, &directory)?.entries.into_values() {
        for extent in entry.base.into_iter().flat_map(|base| base.extents) {
            *needed_bytes.entry(extent.object).or_default() += extent.bytes;
        }
    }
    let (mut dead, mut thin) = (Vec::new(), BTreeSet::new());
    for (object, size_bytes) in log.list(BLOBS)? {
        match (object, needed_bytes.get(&object)) {
            (Object::Blob(id), _) if id >= directory.header.open_blob => {}
            (Object::Blob(_), None) => dead.push(object.name()),
            (Object::Blob(id), Some(bytes)) if bytes * 2 < size_bytes => drop(thin.insert(id)),
            _ => {}
        }
    }
    log.objects.delete(dead)?;
    for first in (head.swept.floor..head.horizon.floor).step_by(DELETED_AT_ONCE as usize) {
        let numbers = first..head.horizon.floor.min(first + DELETED_AT_ONCE);
        // A fence stays, or the writer that it has stopped could wake up and go on.
        let dead = numbers.filter(|number| !head.fences.contains(number));
        log.objects.delete(dead.map(|number| Object::Pack(number).name()).collect())?;
    }
    Ok(thin)
}
