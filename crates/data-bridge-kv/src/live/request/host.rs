//! What a request is, and what it runs on.

use crate::{Collection, Error, ErrorKind, Family, Result, Store};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Takes a key and its value, or an id and its document. An error ends the request.
pub type Rows<'a> = dyn FnMut(&[u8], &[u8]) -> Result<()> + 'a;

/// The store that a request runs on, and the way back to whoever asked.
#[derive(derive_more::Debug)]
#[debug("Host({store:?})")]
pub struct Host<'a> {
    pub store: &'a Store,
    /// Whether a program is using the store meanwhile.
    pub is_shared: bool,
    pub rows: &'a mut Rows<'a>,
    /// Sends the rows so far on their way.
    pub flush: &'a dyn Fn() -> Result<()>,
    /// What follows a request that [takes input](Request::TAKES_INPUT).
    pub input: &'a mut dyn std::io::Read,
    pub is_abandoned: &'a dyn Fn() -> bool,
}

/// Something to do to a store.
pub trait Request: Serialize + DeserializeOwned {
    const NAME: &str;
    const TAKES_INPUT: bool = false;
    type Answer: Serialize + DeserializeOwned;

    fn run(self, host: Host<'_>) -> Result<Self::Answer>;
}

/// A family or a collection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub tenant: String,
    pub name: String,
}

pub(super) enum Named {
    Family(Family),
    Collection(Collection),
}

impl Target {
    pub(super) fn find(&self, store: &Store) -> Result<Option<Named>> {
        let Some(tenant) = store.existing_tenant(&self.tenant)? else { return Ok(None) };
        Ok(match tenant.collections()?.contains(&self.name) {
            true => tenant.existing_collection(&self.name)?.map(Named::Collection),
            false => tenant.existing_family(&self.name)?.map(Named::Family),
        })
    }

    /// For one that the command has found before. The program may have dropped it since.
    pub(super) fn existing(&self, store: &Store) -> Result<Named> {
        self.find(store)?.ok_or_else(|| self.dropped())
    }

    pub(super) fn collection(&self, store: &Store) -> Result<Collection> {
        match self.existing(store)? {
            Named::Collection(collection) => Ok(collection),
            Named::Family(_) => Err(self.dropped()),
        }
    }

    fn dropped(&self) -> Error {
        Error::new(
            ErrorKind::Dropped,
            format!("{:?} was dropped from tenant {:?}", self.name, self.tenant),
        )
    }
}

/// Bytes, which are Base64 in JSON.
#[derive(Clone, Debug, Default)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        let text = <&str>::deserialize(deserializer)?;
        BASE64_STANDARD.decode(text).map(Bytes).map_err(serde::de::Error::custom)
    }
}
