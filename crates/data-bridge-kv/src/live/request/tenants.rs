//! Requests about one tenant as a whole: its changes, its dump and its quota.

use super::host::{Bytes, Host, Request, Rows, Target};
use crate::api::watch::Selection;
use crate::engine::Call;
use crate::replica::History;
use crate::{Change, ChangeKind, Error, ErrorKind, Position, Result, Store, Tenant};
use serde::{Deserialize, Serialize};
use std::io;
use std::time::{Duration, SystemTime};

/// A watcher looks this often whether its client has gone.
const PATIENCE: Duration = Duration::from_millis(500);

fn existing(store: &Store, name: &str) -> Result<Tenant> {
    store
        .existing_tenant(name)?
        .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("the store has no tenant {name:?}")))
}

/// A [`Change`] on its way to a command.
#[derive(Debug, Serialize, Deserialize)]
pub struct Changed {
    pub position: Position,
    pub kind: ChangeKind,
    pub is_collection: bool,
    pub key: Bytes,
    pub value: Option<Bytes>,
    pub end: Option<Bytes>,
    pub expires_at: Option<SystemTime>,
}

impl Changed {
    fn of(change: &Change) -> Changed {
        let copy = |bytes: &[u8]| Bytes(bytes.to_vec());
        Changed {
            position: change.position(),
            kind: change.kind(),
            is_collection: change.is_collection(),
            key: copy(change.key()),
            value: change.value().map(copy),
            end: change.end().map(copy),
            expires_at: change.expires_at(),
        }
    }
}

/// Its first row has the position where it starts as its key. Each later one has a [`Changed`] as
/// its value, in JSON. It ends only with an error.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watch {
    pub target: Target,
    pub prefix: Bytes,
    pub after: Option<Position>,
}

impl Request for Watch {
    const NAME: &str = "watch";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        let tenant = existing(host.store, &self.target.tenant)?;
        let selection = Selection { name: Some(self.target.name), prefix: self.prefix.0 };
        let mut watch = crate::Watch::open(Call::BLOCKING, &tenant, selection, self.after)?;
        (host.rows)(watch.reached().to_string().as_bytes(), &[])?;
        while !(host.is_abandoned)() {
            (host.flush)()?;
            for change in watch.next_timeout(PATIENCE)?.iter().flat_map(|commit| &commit.changes) {
                let json = serde_json::to_vec(&Changed::of(change))
                    .map_err(|cause| Error::invalid(cause.to_string()))?;
                (host.rows)(&[], &json)?;
            }
        }
        Err(Error::closed())
    }
}

/// The values of its rows, end to end, are the tenant's dump.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dump {
    pub tenant: String,
}

impl Request for Dump {
    const NAME: &str = "dump";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        existing(host.store, &self.tenant)?.dump(AsRows(host.rows))
    }
}

struct AsRows<'a, 'r>(&'a mut Rows<'r>);

impl io::Write for AsRows<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0)(&[], bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes a tenant from the dump that follows the request.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoadDump {
    pub tenant: String,
}

impl Request for LoadDump {
    const NAME: &str = "load_dump";
    const TAKES_INPUT: bool = true;
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        host.store.load(&self.tenant, host.input).map(drop)
    }
}

/// Makes a tenant from the dump and the changes that follow the request.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoadHistory {
    pub tenant: String,
    pub history: History,
}

impl Request for LoadHistory {
    const NAME: &str = "load_history";
    const TAKES_INPUT: bool = true;
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        self.history.load(host.store, &self.tenant, host.input).map(drop)
    }
}

/// Its answer is whether there was such a tenant. The drop is durable by then.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DropTenant {
    pub tenant: String,
}

impl Request for DropTenant {
    const NAME: &str = "drop_tenant";
    type Answer = bool;

    fn run(self, Host { store, .. }: Host<'_>) -> Result<bool> {
        let was_there = store.drop_tenant(&self.tenant)?;
        store.engine.tenants.root.sync(Call::BLOCKING).map(|()| was_there)
    }
}

/// Creates the tenant if need be. Its answer is whether it has, and the tenant's usage.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetQuota {
    pub tenant: String,
    pub bytes: Option<u64>,
}

impl Request for SetQuota {
    const NAME: &str = "set_quota";
    type Answer = (bool, u64);

    fn run(self, host: Host<'_>) -> Result<(bool, u64)> {
        let (is_new, tenant) =
            (host.store.existing_tenant(&self.tenant)?.is_none(), host.store.tenant(&self.tenant)?);
        tenant.set_quota(self.bytes)?;
        Ok((is_new, tenant.usage()?))
    }
}
