//! A tenant and its snapshots, for tasks.

use super::{AsyncFamily, AsyncScan, Unclaimed, offload, run};
use crate::engine::call;
use crate::model::Bounds;
use crate::{
    Batch, Error, KeyRange, Lease, Result, Snapshot, Tenant, TenantStats, Transaction, Ttl, Value,
};
use std::time::Duration;

impl Tenant {
    /// The same tenant, with `async` operations.
    pub fn to_async(&self) -> AsyncTenant {
        AsyncTenant(self.clone())
    }

    /// Runs `work` inline or, if that would wait, again on a blocking thread.
    pub(crate) async fn run<T: Send + 'static, F: FnMut(&Tenant) -> Result<T> + Send + 'static>(
        &self,
        work: F,
    ) -> Result<T> {
        let owned = |mut work: F| {
            let tenant = self.clone();
            move || work(&tenant)
        };
        run((self.engine(), &self.state), work, |work| work(self), owned).await
    }

    pub(crate) async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tenant) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let tenant = self.clone();
        offload((self.engine(), &self.state), move || work(&tenant)).await
    }
}

/// A [`Tenant`] for tokio. See [`AsyncStore`](super::AsyncStore).
#[derive(Clone, Debug)]
pub struct AsyncTenant(pub(crate) Tenant);

impl AsyncTenant {
    /// The plain handle.
    pub fn blocking(&self) -> &Tenant {
        &self.0
    }

    /// See [`Tenant::family`].
    pub async fn family(&self, name: &str) -> Result<AsyncFamily> {
        let name = name.to_owned();
        self.0.run(move |tenant| tenant.family(&name)).await.map(AsyncFamily)
    }

    /// See [`Tenant::existing_family`].
    pub async fn existing_family(&self, name: &str) -> Result<Option<AsyncFamily>> {
        let name = name.to_owned();
        Ok(self.0.run(move |tenant| tenant.existing_family(&name)).await?.map(AsyncFamily))
    }

    /// See [`Tenant::families`].
    pub async fn families(&self) -> Result<Vec<String>> {
        self.0.run(Tenant::families).await
    }

    /// See [`Tenant::drop_family`].
    pub async fn drop_family(&self, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.0.offload(move |tenant| tenant.drop_family(&name)).await
    }

    /// An empty batch. Fill it with [`AsyncFamily::blocking`] handles, which does no I/O, and
    /// commit it with [`Batch::commit_async`].
    pub fn batch(&self) -> Batch {
        self.0.batch()
    }

    /// See [`Tenant::snapshot`].
    pub async fn snapshot(&self) -> Result<AsyncSnapshot> {
        self.0.run(Tenant::snapshot).await.map(AsyncSnapshot)
    }

    /// See [`Tenant::transaction`]. `body` runs on a blocking thread, since its reads may need
    /// the disk; the wait for the sync does not.
    pub async fn transaction<T: Send + 'static>(
        &self,
        body: impl FnMut(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.try_transaction(body).await
    }

    /// See [`Tenant::try_transaction`].
    pub async fn try_transaction<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        mut body: impl FnMut(&mut Transaction) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let work =
            move |tenant: &Tenant| Ok(tenant.try_transaction(|txn| call::plain(|| body(txn))));
        self.0.offload(work).await?
    }

    /// See [`Tenant::acquire_lease`]. If the future is dropped, a lease that it got is released.
    pub async fn acquire_lease(
        &self,
        name: &str,
        owner: &str,
        ttl: Duration,
    ) -> Result<Option<Lease>> {
        let (name, owner) = (name.to_owned(), owner.to_owned());
        let acquire = move |tenant: &Tenant| {
            let (lease, tenant) = (tenant.acquire_lease(&name, &owner, ttl)?, tenant.clone());
            // If releasing fails too, the lease still runs out.
            let release = move |lease: Lease| drop(tenant.release_lease(&name, lease.token));
            Ok(lease.map(|lease| Unclaimed::new(lease, release)))
        };
        Ok(self.0.offload(acquire).await?.map(Unclaimed::claim))
    }

    /// See [`Tenant::renew_lease`].
    pub async fn renew_lease(&self, name: &str, token: u64, ttl: Duration) -> Result<bool> {
        let name = name.to_owned();
        self.0.offload(move |tenant| tenant.renew_lease(&name, token, ttl)).await
    }

    /// See [`Tenant::release_lease`].
    pub async fn release_lease(&self, name: &str, token: u64) -> Result<bool> {
        let name = name.to_owned();
        self.0.run(move |tenant| tenant.release_lease(&name, token)).await
    }

    /// See [`Tenant::lease`].
    pub async fn lease(&self, name: &str) -> Result<Option<Lease>> {
        let name = name.to_owned();
        self.0.run(move |tenant| tenant.lease(&name)).await
    }

    /// See [`Tenant::stats`].
    pub async fn stats(&self) -> Result<TenantStats> {
        self.0.offload(Tenant::stats).await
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
        family.call(key.as_ref(), &[], move |family, key, _| snapshot.get(family, key)).await
    }

    /// See [`Snapshot::get_many`].
    pub async fn get_many<K: AsRef<[u8]>>(
        &self,
        family: &AsyncFamily,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Option<Value>>> {
        let keys = Vec::from_iter(keys.into_iter().map(|key| key.as_ref().to_vec()));
        let snapshot = self.0.clone();
        family.call(&[], &[], move |family, _, _| snapshot.get_many(family, &keys)).await
    }

    /// See [`Snapshot::ttl`].
    pub async fn ttl(&self, family: &AsyncFamily, key: impl AsRef<[u8]>) -> Result<Option<Ttl>> {
        let snapshot = self.0.clone();
        family.call(key.as_ref(), &[], move |family, key, _| snapshot.ttl(family, key)).await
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

    pub(crate) fn scan(&self, family: &AsyncFamily, bounds: Bounds) -> AsyncScan {
        AsyncScan::new(&self.0.view, self.0.scan(&family.0, bounds))
    }
}
