//! A tenant, held still for reading.

use super::family::{Family, FamilyCall};
use super::scan::Scan;
use super::tenant::Tenant;
use crate::engine::read::stored::Need;
use crate::engine::{Call, Purpose, View};
use crate::model::{Bounds, Entry, KeyRange, Pointer, Result, Ttl, Value, limits};
use crate::observe::{Action, Effect, Trail};
use crate::shard::PREFETCHED_KEYS;
use std::sync::Arc;

impl Tenant {
    /// The tenant as it is now.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.snapshot_in(Call::BLOCKING)
    }

    pub(crate) fn snapshot_in(&self, call: Call<'_>) -> Result<Snapshot> {
        Ok(Snapshot { view: View::new(call, &self.state, Purpose::Snapshot)? })
    }
}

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
#[derive(Clone, derive_more::Debug)]
#[debug("Snapshot({:?})", view.tenant.name)]
pub struct Snapshot {
    pub(crate) view: Arc<View>,
}

impl Snapshot {
    /// The key's value.
    pub fn get(&self, family: &Family, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.get_in(Call::BLOCKING, family, key.as_ref())
    }

    /// The keys' values, in the order given.
    pub fn get_many<K: AsRef<[u8]>>(
        &self,
        family: &Family,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Option<Value>>> {
        self.get_many_in(Call::BLOCKING, family, keys)
    }

    /// How long the key had left. `None` if it was absent.
    pub fn ttl(&self, family: &Family, key: impl AsRef<[u8]>) -> Result<Option<Ttl>> {
        self.ttl_in(Call::BLOCKING, family, key.as_ref())
    }

    pub(crate) fn get_in(
        &self,
        call: Call<'_>,
        family: &Family,
        key: &[u8],
    ) -> Result<Option<Value>> {
        Ok(self.read_one(call.on(family), key, Need::Value)?.map(|entry| entry.to_value()))
    }

    pub(super) fn get_many_in(
        &self,
        call: Call<'_>,
        family: &Family,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Option<Value>>> {
        let read = |trail: &Trail| self.read_many(call.on(family), keys, trail);
        self.view.tenant.observe((call, Action::Get), read)
    }

    pub(super) fn read_many(
        &self,
        FamilyCall { call, family }: FamilyCall<'_>,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        trail: &Trail,
    ) -> Result<Vec<Option<Value>>> {
        family.check_belongs_to(&self.view.tenant)?;
        self.view.check_family(&family.state)?;
        let (mut keys, mut found) = (keys.into_iter().fuse().peekable(), Vec::new());
        while keys.peek().is_some() {
            let lot = Vec::from_iter(keys.by_ref().take(PREFETCHED_KEYS));
            self.view.prefetch(&family.state, &lot);
            for key in lot {
                let entry = self.read(call, family, (key.as_ref(), Need::Value))?;
                family.note(trail, key.as_ref(), || effect_of_reading(&entry));
                found.push(entry.map(|entry| entry.to_value()));
            }
        }
        Ok(found)
    }

    pub(super) fn ttl_in(
        &self,
        call: Call<'_>,
        family: &Family,
        key: &[u8],
    ) -> Result<Option<Ttl>> {
        Ok(self
            .read_one(call.on(family), key, Need::Description)?
            .map(|entry| entry.expiry.ttl(self.view.now_us)))
    }

    fn read_one(&self, on: FamilyCall<'_>, key: &[u8], need: Need) -> Result<Option<Entry>> {
        let read = || self.read(on.call, on.family, (key, need));
        on.observe((Action::Get, key), read, effect_of_reading)
    }

    /// A read that is part of some other call, and so is not observed.
    pub(crate) fn read(
        &self,
        call: Call<'_>,
        family: &Family,
        (key, need): (&[u8], Need),
    ) -> Result<Option<Entry>> {
        family.check_belongs_to(&self.view.tenant)?;
        limits::check_key(key)?;
        self.view.get(call, &family.state, key, need)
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
        Scan::observed(family, bounds, |bounds| Scan::new(self.view.clone(), family, bounds, None))
    }
}

pub(super) fn effect_of_reading(found: &Option<Entry>) -> Effect {
    Effect::read(found.as_ref().map(|entry| Pointer::value_len(entry.row())))
}
