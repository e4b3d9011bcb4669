//! Finds the rows whose values are damaged, for verifying and repairing.

use super::report::{Damage, Owner};
use crate::base::salvage::{Salvage, Table};
use crate::model::{Bounds, ErrorKind, FileId, Key, Pointer, Result};
use crate::shard::OnMiss;
use crate::values::{BlockReader, ValueFiles};
use std::collections::BTreeMap;
use std::ops::Bound;

/// The damaged values of one table in one file.
#[derive(Debug)]
pub(super) struct Fault {
    reason: String,
    rows: u64,
    first: Key,
    last: Key,
}

pub(super) type Faults = BTreeMap<FileId, Fault>;

/// Reads the value of each of the table's rows from the disk.
pub(super) fn check(base: &Salvage, table: &Table, values: &ValueFiles) -> Result<Faults> {
    let (mut faults, mut blocks) = (Faults::new(), BlockReader::default());
    for entry in
        base.entries(table, &|| ()).into_iter().flatten().take_while(|_| table.has_pointers)
    {
        let entry = entry?;
        let Some(pointer) = Pointer::of(entry.row()) else { continue };
        match blocks.block(values, (pointer, OnMiss::Bypass), std::iter::empty) {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                let key = Key::from_slice(entry.key());
                let new = || Fault {
                    reason: error.reason().to_owned(),
                    rows: 0,
                    first: key.clone(),
                    last: Key::new(),
                };
                let fault = faults.entry(pointer.block.file).or_insert_with(new);
                (fault.rows, fault.last) = (fault.rows + 1, key);
            }
            outcome => _ = outcome?,
        }
    }
    Ok(faults)
}

pub(super) fn report(faults: &Faults, owner: &Owner, values: &ValueFiles) -> Vec<Damage> {
    Vec::from_iter(faults.iter().map(|(file, Fault { reason, rows, first, last })| {
        let reason = format!("{reason}, so {rows} of these values cannot be read");
        let keys =
            Bounds { start: Bound::Included(first.clone()), end: Bound::Included(last.clone()) };
        owner.claim(Damage::new(reason).in_file(&values.path(*file)), Some(&keys))
    }))
}
