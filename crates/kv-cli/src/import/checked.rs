//! A file's documents once all of them are known to be fit to write.
//!
//! They wait in id order, which brings repeated ids together and lets the store append them.

use anyhow::{Result, anyhow, bail, ensure};
use data_bridge_kv::internal::import::check_document;
use data_bridge_kv::internal::request::Incoming;

use super::existing::Existing;
use super::read::{Position, Record, Records};
use super::sorter::{Sorted, Sorter};
use crate::messages::bar;

const DOCUMENTS_RUN_BYTES: usize = 12 << 20;
const CLAIMS_RUN_BYTES: usize = 4 << 20;
/// How much is checked in one request, or written in one transaction.
const LOT_BYTES: usize = 128 << 10;
const DOCUMENT_OVERHEAD_BYTES: usize = 256;

pub struct Checked {
    /// Each document's position and JSON, under its id. Ids that are still to be generated are
    /// empty, which keeps those documents in file order.
    documents: Sorted,
    has_ids: bool,
}

/// Documents that go to the store together.
#[derive(Default)]
struct Lot {
    documents: Vec<Incoming>,
    positions: Vec<Position>,
    bytes: usize,
}

impl Lot {
    /// Returns whether it is now full.
    fn add(&mut self, Record { at, id, json }: &Record) -> bool {
        self.documents.push((id.map(str::to_owned), json.to_string()));
        self.positions.push(*at);
        self.bytes += id.map_or(0, str::len) + json.len() + DOCUMENT_OVERHEAD_BYTES;
        self.bytes >= LOT_BYTES
    }

    /// Empties it, and adds the unique values that its documents would take.
    fn check(&mut self, collection: &Existing<'_>, unique_values: &mut Sorter) -> Result<()> {
        let Lot { documents, positions, .. } = std::mem::take(self);
        for (at, claimed) in positions.into_iter().zip(collection.claims(documents)?) {
            for (key, description) in claimed.map_err(|refusal| anyhow!("{at}: {refusal}"))? {
                unique_values.add(&key.0, [&at.to_bytes(), description.as_bytes()])?;
            }
        }
        Ok(())
    }

    /// Empties it, and returns how many documents it has written.
    fn write(&mut self, collection: &Existing<'_>) -> Result<u64> {
        let Lot { documents, positions, .. } = std::mem::take(self);
        collection.load(documents).map(|()| positions.len() as u64)
    }
}

impl Checked {
    /// Fails for a record that could not be written to `collection`, or to a new one. `observe`
    /// is shown each record.
    pub fn new(
        records: &Records,
        collection: Option<&Existing<'_>>,
        mut observe: impl FnMut(&Record),
    ) -> Result<Checked> {
        let mut documents = Sorter::new(DOCUMENTS_RUN_BYTES);
        let mut unique_values = Sorter::new(CLAIMS_RUN_BYTES);
        let (mut has_ids, mut lot, mut checked) = (false, Lot::default(), Ok(()));
        let read = records.each("checking", |record| {
            observe(record);
            has_ids = record.id.is_some();
            let (id, at) = (record.id.unwrap_or_default(), record.at.to_bytes());
            check_document(id, record.json)?;
            if let Some(collection) = collection.filter(|_| lot.add(record)) {
                checked = lot.check(collection, &mut unique_values);
                ensure!(checked.is_ok(), "an earlier record was refused");
            }
            documents.add(id.as_bytes(), [&at, record.json.as_bytes()])
        });
        // Whatever the collection refuses comes earlier in the file than what ended the reading.
        checked?;
        collection.map_or(Ok(()), |collection| lot.check(collection, &mut unique_values))?;
        read?;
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
    pub fn write(&self, collection: &Existing<'_>, written: &mut u64) -> Result<()> {
        let bar = bar("writing", self.documents.bytes());
        let (mut lot, mut done_bytes) = (Lot::default(), 0);
        self.documents.each(|id, body| {
            done_bytes += id.len() + body.len();
            let (id, (at, json)) =
                (Some(str::from_utf8(id)?).filter(|_| self.has_ids), Position::split(body));
            if lot.add(&Record { at, id, json: str::from_utf8(json)? }) {
                *written += lot.write(collection)?;
                bar.set_position(done_bytes as u64);
            }
            Ok(())
        })?;
        *written += lot.write(collection)?;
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
