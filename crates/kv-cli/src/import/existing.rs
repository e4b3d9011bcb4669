//! The collection that an import goes into.

use anyhow::{Result, ensure};
use data_bridge_kv::internal::Session;
use data_bridge_kv::internal::request::{self, Bytes, Claimed, Incoming, Target};

/// Only so much is read from each end of the collection, so a small import stays quick.
const SAMPLE_DOCUMENTS: usize = 500;
const SAMPLE_BYTES: usize = 4 << 20;

pub struct Existing<'a> {
    pub store: &'a Session,
    pub target: Target,
    /// Whether a document may take the place of one with its id.
    pub replace: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the sample is large enough")]
struct Enough;

impl Existing<'_> {
    /// Some documents from each end.
    pub fn sample(&self) -> Result<Vec<String>> {
        let mut documents = Vec::new();
        for backwards in [false, true] {
            let (target, prefix, mut bytes) = (self.target.clone(), Bytes::default(), 0);
            let scan = request::Scan { target, prefix, limit: SAMPLE_DOCUMENTS, backwards };
            let scanned = self.store.ask_for_rows(scan, |_, json| {
                documents.push(str::from_utf8(json)?.to_owned());
                bytes += json.len();
                ensure!(bytes <= SAMPLE_BYTES, Enough);
                Ok(())
            });
            scanned.or_else(|error| if error.is::<Enough>() { Ok(()) } else { Err(error) })?;
        }
        Ok(documents)
    }

    pub fn claims(&self, documents: Vec<Incoming>) -> Result<Vec<Claimed>> {
        Ok(self.store.ask(request::Claims {
            target: self.target.clone(),
            documents,
            replace: self.replace,
        })?)
    }

    pub fn load(&self, documents: Vec<Incoming>) -> Result<()> {
        Ok(self.store.ask(request::Load {
            target: self.target.clone(),
            documents,
            replace: self.replace,
        })?)
    }
}
