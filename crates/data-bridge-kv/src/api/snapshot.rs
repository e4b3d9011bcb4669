//! A tenant, held still for reading.

use super::tenant::{check_member, observe_part};
use crate::engine::{Found, View};
use crate::model::{Bounds, limits};
use crate::observe::Operation;
use crate::{Family, KeyRange, Result, Scan, Ttl, Value};
use std::fmt;
use std::sync::Arc;

/// All of a tenant's families as they were at one moment, by which it also judges expiry.
///
/// It blocks no writer, and its families may be cleared or dropped meanwhile. It does keep old
/// versions in memory and on disk, so drop it when done. One snapshot always fits; if several
/// together hold more than the memory budget, the oldest gets `SnapshotLost`.
///
/// ```
/// let tenant = data_bridge_kv::Store::in_memory()?.tenant("acme")?;
/// let prices = tenant.family("prices")?;
/// prices.set("tea", "3")?;
/// let before = tenant.snapshot()?;
/// prices.set("tea", "4")?;
/// assert_eq!(before.get(&prices, "tea")?.unwrap(), "3");
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) view: Arc<View>,
}

impl Snapshot {
    /// The key's value.
    pub fn get(&self, family: &Family, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        Ok(self.get_row(family, key.as_ref())?.map(|(value, _)| value))
    }

    /// The keys' values, in the order given.
    pub fn get_many<K: AsRef<[u8]>>(
        &self,
        family: &Family,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Option<Value>>> {
        check_member(&self.view.tenant, family)?;
        self.view.check_family(&family.state)?;
        let get = |(index, key): (usize, K)| self.read(family, key.as_ref(), index > 0);
        keys.into_iter().enumerate().map(|key| Ok(get(key)?.map(|(value, _)| value))).collect()
    }

    /// How long the key had left. `None` if it was absent.
    pub fn ttl(&self, family: &Family, key: impl AsRef<[u8]>) -> Result<Option<Ttl>> {
        Ok(self.get_row(family, key.as_ref())?.map(|(_, expiry)| expiry.ttl(self.view.now_us)))
    }

    pub(crate) fn get_row(&self, family: &Family, key: &[u8]) -> Result<Found> {
        self.read(family, key, false)
    }

    /// `further` if the same call has just read another key.
    fn read(&self, family: &Family, key: &[u8], further: bool) -> Result<Found> {
        let view = &*self.view;
        check_member(&view.tenant, family)?;
        limits::check_key(key)?;
        let found = view.get(&family.state, key)?;
        let size = found.as_ref().map_or(0, |(value, _)| value.len());
        let part = (Operation::read(found.is_some()), further);
        observe_part(&view.engine, (&view.tenant, &family.state), part, key, size);
        Ok(found)
    }

    /// Every row of the family.
    pub fn iter(&self, family: &Family) -> Scan {
        self.scan(family, Bounds::ALL)
    }

    /// The rows whose keys start with `prefix`.
    pub fn prefix(&self, family: &Family, prefix: impl AsRef<[u8]>) -> Scan {
        self.scan(family, Bounds::prefix(prefix.as_ref()))
    }

    /// The rows within `bounds`. Reversed bounds give none.
    pub fn range(&self, family: &Family, bounds: impl KeyRange) -> Scan {
        self.scan(family, Bounds::of(bounds))
    }

    pub(crate) fn scan(&self, family: &Family, bounds: Bounds) -> Scan {
        Scan::new(self.view.clone(), family, bounds, None)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("tenant", &self.view.tenant.name).finish_non_exhaustive()
    }
}
