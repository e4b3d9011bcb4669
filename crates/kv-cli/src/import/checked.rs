//! A file's documents once all of them are known to be fit to write.
//!
//! They wait in id order, which brings repeated ids together and lets the store append them.

use anyhow::{Result, bail};
use data_bridge_kv::Collection;
use data_bridge_kv::internal::import::{Load, check_document, claims};

use super::read::{Position, Record, Records};
use super::sorter::{Sorted, Sorter};
use crate::messages::bar;

const DOCUMENTS_RUN_BYTES: usize = 12 << 20;
const CLAIMS_RUN_BYTES: usize = 4 << 20;
/// How much is written in one transaction.
const LOAD_BYTES: usize = 128 << 10;
const DOCUMENT_OVERHEAD_BYTES: usize = 256;

pub struct Checked {
    /// Each document's position and JSON, under its id. Ids that are still to be generated are
    /// empty, which keeps those documents in file order.
    documents: Sorted,
    has_ids: bool,
}

impl Checked {
    /// Fails for a record that could not be written to `collection`, or to a new one. `observe`
    /// is shown each record.
    pub fn new(
        records: &Records,
        collection: Option<&Collection>,
        replace: bool,
        mut observe: impl FnMut(&Record),
    ) -> Result<Checked> {
        let mut documents = Sorter::new(DOCUMENTS_RUN_BYTES);
        let mut unique_values = Sorter::new(CLAIMS_RUN_BYTES);
        let mut has_ids = false;
        records.each("checking", |record| {
            observe(record);
            has_ids = record.id.is_some();
            let (id, at) = (record.id.unwrap_or_default(), record.at.to_bytes());
            check_document(id, record.json)?;
            if let Some(collection) = collection {
                if record.id.is_some() && !replace && collection.ttl(id)?.is_some() {
                    bail!("the key {id:?} is already in the collection; pass --replace to overwrite it");
                }
                for claim in claims(collection, record.id, record.json)? {
                    unique_values.add(&claim.key, [&at, claim.description.as_bytes()])?;
                }
            }
            documents.add(id.as_bytes(), [&at, record.json.as_bytes()])
        })?;
        let documents = documents.finish()?;
        if has_ids {
            refuse_repeats(&documents, |id, _| {
                format!("the key {:?}", String::from_utf8_lossy(id))
            })?;
        }
        refuse_repeats(&unique_values.finish()?, |_, description| description.to_owned())?;
        Ok(Checked { documents, has_ids })
    }

    /// Adds to `written` after each transaction, so that a failure can say how many were imported.
    pub fn write(&self, collection: &Collection, written: &mut u64) -> Result<()> {
        let bar = bar("writing", self.documents.bytes());
        let (mut load, mut load_bytes, mut done_bytes) = (Load::default(), 0, 0);
        self.documents.each(|id, body| {
            let id = Some(str::from_utf8(id)?).filter(|_| self.has_ids);
            load.push(id, str::from_utf8(Position::split(body).1)?)?;
            let bytes = id.map_or(0, str::len) + body.len();
            (load_bytes, done_bytes) =
                (load_bytes + bytes + DOCUMENT_OVERHEAD_BYTES, done_bytes + bytes);
            if load_bytes >= LOAD_BYTES {
                load_bytes = 0;
                *written += load.commit(collection)? as u64;
                bar.set_position(done_bytes as u64);
            }
            Ok(())
        })?;
        *written += load.commit(collection)? as u64;
        Ok(())
    }
}

/// Fails for the repeated key that comes first in the file. `describe` is given it and its text.
fn refuse_repeats(items: &Sorted, describe: impl Fn(&[u8], &str) -> String) -> Result<()> {
    let (mut previous_key, mut previous_at) = (Vec::new(), None::<Position>);
    let mut first: Option<(Position, String)> = None;
    items.each(|key, body| {
        let (at, text) = Position::split(body);
        if let Some(previous_at) = previous_at
            && key == previous_key
            && first.as_ref().is_none_or(|first| at < first.0)
        {
            let what = describe(key, &String::from_utf8_lossy(text));
            first = Some((at, format!("{what} is a duplicate of the one on {previous_at}")));
        }
        key.clone_into(&mut previous_key);
        previous_at = Some(at);
        Ok(())
    })?;
    first.map_or(Ok(()), |(at, message)| bail!("{at}: {message}"))
}
