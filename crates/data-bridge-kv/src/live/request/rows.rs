//! Requests on keys. All but [`Set`] work on a collection's documents too.

use super::host::{Bytes, Host, Named, Request, Target};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What a target turns out to be. If it is absent, the names that are there in its place.
#[derive(Debug, Serialize, Deserialize)]
pub enum Located {
    Family,
    Collection,
    NoTenant(Vec<String>),
    NoName(Vec<String>),
}

fn id(key: &Bytes) -> Result<&str> {
    str::from_utf8(&key.0).map_err(|_| Error::invalid("a document's id is UTF-8 text"))
}

/// Finds a target, and creates nothing.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Locate {
    pub target: Target,
}

impl Request for Locate {
    const NAME: &str = "locate";
    type Answer = Located;

    fn run(self, host: Host<'_>) -> Result<Located> {
        let Some(tenant) = host.store.existing_tenant(&self.target.tenant)? else {
            return host.store.tenants().map(Located::NoTenant);
        };
        Ok(match self.target.find(host.store)? {
            Some(Named::Family(_)) => Located::Family,
            Some(Named::Collection(_)) => Located::Collection,
            None => Located::NoName([tenant.collections()?, tenant.families()?].concat()),
        })
    }
}

/// The value or the document.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Get {
    pub target: Target,
    pub key: Bytes,
}

impl Request for Get {
    const NAME: &str = "get";
    type Answer = Option<Bytes>;

    fn run(self, host: Host<'_>) -> Result<Option<Bytes>> {
        Ok(match self.target.existing(host.store)? {
            Named::Family(family) => family.get(&self.key.0)?.map(|value| Bytes(value.to_vec())),
            Named::Collection(it) => {
                it.document(id(&self.key)?)?.map(|found| Bytes(found.json().into()))
            }
        })
    }
}

/// Sets a key, and creates its tenant and family if need be.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Set {
    pub target: Target,
    pub key: Bytes,
    pub value: Bytes,
    pub ttl: Option<Duration>,
}

impl Request for Set {
    const NAME: &str = "set";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        let family = host.store.tenant(&self.target.tenant)?.family(&self.target.name)?;
        family.blocking().set(&self.key.0, &self.value.0, self.ttl)
    }
}

/// `false` if there was nothing to delete.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    pub target: Target,
    pub key: Bytes,
}

impl Request for Delete {
    const NAME: &str = "delete";
    type Answer = bool;

    fn run(self, host: Host<'_>) -> Result<bool> {
        match self.target.existing(host.store)? {
            Named::Family(family) if family.contains(&self.key.0)? => {
                family.delete(&self.key.0).map(|()| true)
            }
            Named::Family(_) => Ok(false),
            Named::Collection(collection) => collection.delete(id(&self.key)?),
        }
    }
}

/// Gives the rows whose keys start with `prefix`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scan {
    pub target: Target,
    pub prefix: Bytes,
    pub limit: usize,
    pub backwards: bool,
}

impl Request for Scan {
    const NAME: &str = "scan";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        match self.target.existing(host.store)? {
            Named::Family(family) => self
                .wanted(family.prefix(&self.prefix.0))
                .try_for_each(|row| row.and_then(|(key, value)| (host.rows)(&key, &value))),
            Named::Collection(collection) => {
                self.wanted(collection.prefix(id(&self.prefix)?)).try_for_each(|found| {
                    found.and_then(|it| (host.rows)(it.id().as_bytes(), it.json().as_bytes()))
                })
            }
        }
    }
}

impl Scan {
    fn wanted<I: DoubleEndedIterator>(&self, mut rows: I) -> impl Iterator<Item = I::Item> {
        std::iter::from_fn(move || if self.backwards { rows.next_back() } else { rows.next() })
            .take(self.limit)
    }
}
