//! Internal: a collection's ids, for the server's `SCAN` and `DBSIZE`.

use crate::document::handles::Collection;
use crate::document::record::{self, DOCUMENTS};
use crate::engine::read::row_count::prepare_to_count;
use crate::{Family, Result, Transaction};

/// Streams the ids from `first` on, in order, as `txn` sees them or else as they are now.
pub fn ids_from(
    collection: &Collection,
    txn: Option<&mut Transaction>,
    first: &[u8],
) -> impl Iterator<Item = Result<Vec<u8>>> + use<> {
    let first = record::key(first);
    let rows = match txn {
        Some(txn) => txn.range(&collection.family, &first[..]..DOCUMENTS[1]),
        None => collection.family.range(&first[..]..DOCUMENTS[1]),
    };
    rows.keys().map(|key| Ok(record::id_in(&key?).to_vec()))
}

/// How many keys and documents there are together, as `txn` sees them or else as they are now.
/// It reads them all only in a collection that has an index.
pub fn count_keys(
    family: &Family,
    collection: Option<&Collection>,
    txn: Option<&mut Transaction>,
) -> Result<u64> {
    let count = |txn: &mut Transaction| {
        Ok(txn.count_keys(family)? + collection.map_or(Ok(0), |it| count_documents(it, txn))?)
    };
    if let Some(txn) = txn {
        return count(txn);
    }
    for family in [family].into_iter().chain(collection.map(|it| &it.family)) {
        prepare_to_count(&family.tenant.state, &family.state)?;
    }
    family.tenant.transaction(count)
}

fn count_documents(collection: &Collection, txn: &mut Transaction) -> Result<u64> {
    let family = &collection.family;
    let others =
        txn.range(family, ..DOCUMENTS[0]).keys().chain(txn.range(family, DOCUMENTS[1]..).keys());
    // Without an index, the only row that is no document is the collection's own.
    match others.take(2).map(|key| key.map(|_| 1)).sum::<Result<u64>>()? {
        own @ (0 | 1) => Ok(txn.count_keys(family)?.saturating_sub(own)),
        _ => ids_from(collection, Some(txn), b"").map(|id| id.map(|_| 1)).sum(),
    }
}
