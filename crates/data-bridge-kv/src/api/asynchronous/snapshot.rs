//! A snapshot, for tasks.

use super::family::AsyncFamily;
use super::scan::AsyncScan;
use super::tenant::AsyncTenant;
use crate::model::Bounds;
use crate::{KeyRange, Result, Snapshot, Ttl, Value};

impl AsyncTenant {
    /// See [`Tenant::snapshot`](crate::Tenant::snapshot).
    pub async fn snapshot(&self) -> Result<AsyncSnapshot> {
        self.0.run(|call, tenant| tenant.snapshot_in(call)).await.map(AsyncSnapshot)
    }
}

/// A [`Snapshot`] for tokio.
#[derive(Clone, Debug)]
pub struct AsyncSnapshot(pub(crate) Snapshot);

impl AsyncSnapshot {
    /// The plain handle.
    pub fn blocking(&self) -> &Snapshot {
        &self.0
    }

    /// See [`Snapshot::get`].
    pub async fn get(&self, family: &AsyncFamily, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        let snapshot = self.0.clone();
        family
            .call(key.as_ref(), &[], move |on, key, _| snapshot.get_in(on.call, on.family, key))
            .await
    }

    /// See [`Snapshot::get_many`].
    pub async fn get_many<K: AsRef<[u8]>>(
        &self,
        family: &AsyncFamily,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Option<Value>>> {
        let keys = Vec::from_iter(keys.into_iter().map(|key| key.as_ref().to_vec()));
        let snapshot = self.0.clone();
        family.call(&[], &[], move |on, _, _| snapshot.get_many_in(on.call, on.family, &keys)).await
    }

    /// See [`Snapshot::ttl`].
    pub async fn ttl(&self, family: &AsyncFamily, key: impl AsRef<[u8]>) -> Result<Option<Ttl>> {
        let snapshot = self.0.clone();
        family
            .call(key.as_ref(), &[], move |on, key, _| snapshot.ttl_in(on.call, on.family, key))
            .await
    }

    /// See [`Snapshot::iter`].
    pub fn iter(&self, family: &AsyncFamily) -> AsyncScan {
        self.range(family, ..)
    }

    /// See [`Snapshot::prefix`].
    pub fn prefix(&self, family: &AsyncFamily, prefix: impl AsRef<[u8]>) -> AsyncScan {
        self.scan(family, Bounds::prefix(prefix.as_ref()))
    }

    /// See [`Snapshot::range`].
    pub fn range(&self, family: &AsyncFamily, bounds: impl KeyRange) -> AsyncScan {
        self.scan(family, Bounds::of(bounds))
    }

    fn scan(&self, family: &AsyncFamily, bounds: Bounds) -> AsyncScan {
        AsyncScan::new(&self.0.view, self.0.scan(&family.0, bounds))
    }
}
