//! Internal: a collection's ids, for the server's `SCAN` and `DBSIZE`.

use crate::document::handles::Collection;
use crate::document::record::{self, DOCUMENTS};
use crate::{Result, Transaction};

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

/// How many documents there are. It reads their ids only if the collection has an index.
pub fn count_ids(collection: &Collection, txn: Option<&mut Transaction>) -> Result<u64> {
    let family = &collection.family;
    let count = |txn: &mut Transaction| {
        let mut others = txn
            .range(family, ..DOCUMENTS[0])
            .keys()
            .chain(txn.range(family, DOCUMENTS[1]..).keys());
        let other_rows =
            others.by_ref().take(2).try_fold(0, |count, key| key.map(|_| count + 1))?;
        // Without an index, the only row that is no document is the collection's own.
        match other_rows {
            0 | 1 => Ok(txn.count_keys(family)?.saturating_sub(other_rows)),
            _ => ids_from(collection, Some(txn), b"").map(|id| id.map(|_| 1)).sum(),
        }
    };
    match txn {
        Some(txn) => count(txn),
        None => family.prepare_to_count().and_then(|()| family.tenant.transaction(count)),
    }
}
