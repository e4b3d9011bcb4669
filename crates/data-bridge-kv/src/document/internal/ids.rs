//! Internal: a collection's ids, for the server's `SCAN`.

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
