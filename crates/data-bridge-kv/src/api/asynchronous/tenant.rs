//! A tenant, for tasks.

use super::pipeline::{Pipeline, spawn_cancellable};
use super::store::AsyncStore;
use super::unclaimed::Unclaimed;
use crate::model::Kind;
use crate::{Batch, Durability, Error, Lease, Result, Tenant, TenantStats, Transaction};
use std::time::Duration;

impl AsyncStore {
    /// See [`Store::tenant`](crate::Store::tenant).
    pub async fn tenant(&self, name: &str) -> Result<AsyncTenant> {
        if let Some(known) = Pipeline::default().attempt(|call| self.0.tenant_in(call, name)) {
            return known.map(AsyncTenant);
        }
        let (store, name) = (self.0.clone(), name.to_owned());
        spawn_cancellable(move |call| store.tenant_in(call, &name)).await.map(AsyncTenant)
    }

    /// See [`Store::existing_tenant`](crate::Store::existing_tenant).
    pub async fn existing_tenant(&self, name: &str) -> Result<Option<AsyncTenant>> {
        Ok(self.0.existing_tenant(name)?.map(AsyncTenant))
    }
}

impl Tenant {
    /// The same tenant, with `async` operations.
    pub fn to_async(&self) -> AsyncTenant {
        AsyncTenant(self.clone())
    }
}

/// A [`Tenant`] for tokio. See [`AsyncStore`].
#[derive(Clone, Debug)]
pub struct AsyncTenant(pub(crate) Tenant);

impl AsyncTenant {
    /// The plain handle.
    pub fn blocking(&self) -> &Tenant {
        &self.0
    }

    /// See [`Tenant::with_durability`].
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> AsyncTenant {
        AsyncTenant(self.0.with_durability(durability))
    }

    /// See [`Tenant::usage`].
    pub async fn usage(&self) -> Result<u64> {
        self.0.run(|call, tenant| tenant.usage_in(call)).await
    }

    /// See [`Tenant::quota`].
    pub async fn quota(&self) -> Result<Option<u64>> {
        self.0.run(|call, tenant| tenant.quota_in(call)).await
    }

    /// See [`Tenant::set_quota`].
    pub async fn set_quota(&self, bytes: Option<u64>) -> Result<()> {
        self.0.offload(move |call, tenant| tenant.set_quota_in(call, bytes)).await
    }

    /// See [`Tenant::families`].
    pub async fn families(&self) -> Result<Vec<String>> {
        self.0.run(|call, tenant| tenant.names_of(call, Kind::Bytes)).await
    }

    /// See [`Tenant::drop_family`].
    pub async fn drop_family(&self, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.0.offload(move |call, tenant| tenant.drop_kind(call, &name, Kind::Bytes)).await
    }

    /// An empty batch. Fill it with [`AsyncFamily::blocking`](crate::AsyncFamily::blocking) handles, which does no I/O, and
    /// commit it with [`Batch::commit_async`].
    pub fn batch(&self) -> Batch {
        self.0.batch()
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
        body: impl FnMut(&mut Transaction) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        self.0.offload(|call, tenant| Ok(call.transaction(tenant, body))).await?
    }

    /// See [`Tenant::acquire_lease`]. If the future is dropped, a lease that it got is released.
    pub async fn acquire_lease(
        &self,
        name: &str,
        owner: &str,
        ttl: Duration,
    ) -> Result<Option<Lease>> {
        let (name, owner) = (name.to_owned(), owner.to_owned());
        let acquired = self.0.offload(move |call, tenant| {
            let (lease, tenant) =
                (tenant.acquire_lease_in(call, &name, &owner, ttl)?, tenant.clone());
            // If releasing fails too, the lease still runs out.
            let release = move |lease: Lease| drop(tenant.release_lease(&name, lease.token));
            Ok(lease.map(|lease| Unclaimed::new(lease, release)))
        });
        Ok(acquired.await?.map(Unclaimed::claim))
    }

    /// See [`Tenant::renew_lease`].
    pub async fn renew_lease(&self, name: &str, token: u64, ttl: Duration) -> Result<bool> {
        let name = name.to_owned();
        self.0.offload(move |call, tenant| tenant.change_lease(call, &name, token, Some(ttl))).await
    }

    /// See [`Tenant::release_lease`].
    pub async fn release_lease(&self, name: &str, token: u64) -> Result<bool> {
        let name = name.to_owned();
        self.0.run(move |call, tenant| tenant.change_lease(call, &name, token, None)).await
    }

    /// See [`Tenant::lease`].
    pub async fn lease(&self, name: &str) -> Result<Option<Lease>> {
        let name = name.to_owned();
        self.0.run(move |call, tenant| tenant.lease_in(call, &name)).await
    }

    /// See [`Tenant::stats`].
    pub async fn stats(&self) -> Result<TenantStats> {
        self.0.offload(|_, tenant| tenant.stats()).await
    }
}

impl Batch {
    /// [`Batch::commit`] for a task. If the future is dropped, the writes have all been made or
    /// none, and the batch still holds them, so committing again makes them.
    pub async fn commit_async(&mut self) -> Result<()> {
        let writes = self.lend();
        let outcome = self.tenant.run(move |call, tenant| writes.apply(call, tenant)).await;
        self.lent = None;
        outcome
    }
}
