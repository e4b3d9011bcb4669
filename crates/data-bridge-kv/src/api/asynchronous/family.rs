//! A family, for tasks.

use super::pipeline::Pipeline;
use super::scan::AsyncScan;
use super::store::AsyncStore;
use super::tenant::AsyncTenant;
use crate::api::family::FamilyCall;
use crate::api::rows::gather;
use crate::model::{Bounds, Direction, Kind, Row, limits};
use crate::{Durability, Family, KeyRange, Result, Scan, Ttl, Value};
use std::time::Duration;

impl AsyncStore {
    /// See [`Store::family`](crate::Store::family).
    pub async fn family(&self, name: &str) -> Result<AsyncFamily> {
        limits::check_name("family", name)?;
        self.tenant("default").await?.family(name).await
    }
}

impl AsyncTenant {
    /// See [`Tenant::family`](crate::Tenant::family).
    pub async fn family(&self, name: &str) -> Result<AsyncFamily> {
        let name = name.to_owned();
        self.0
            .run(move |call, tenant| tenant.open_family(call, &name, Kind::Bytes))
            .await
            .map(AsyncFamily)
    }

    /// See [`Tenant::existing_family`](crate::Tenant::existing_family).
    pub async fn existing_family(&self, name: &str) -> Result<Option<AsyncFamily>> {
        let name = name.to_owned();
        let found = self.0.run(move |call, tenant| tenant.find_family(call, &name, Kind::Bytes));
        Ok(found.await?.map(AsyncFamily))
    }
}

impl Family {
    /// The same family, with `async` operations.
    pub fn to_async(&self) -> AsyncFamily {
        AsyncFamily(self.clone())
    }
}

/// A [`Family`] for tokio. See [`AsyncStore`].
#[derive(Clone, Debug)]
pub struct AsyncFamily(pub(crate) Family);

impl AsyncFamily {
    /// The plain handle.
    pub fn blocking(&self) -> &Family {
        &self.0
    }

    /// See [`Family::with_durability`].
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> AsyncFamily {
        AsyncFamily(self.0.with_durability(durability))
    }

    /// As `Tenant::run`, and it copies the key and the value only if it moves to a blocking thread.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        key: &[u8],
        value: &[u8],
        mut work: impl FnMut(FamilyCall<'_>, &[u8], &[u8]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        tokio::task::coop::consume_budget().await;
        let (mut pipeline, tenant) = (Pipeline::default(), &self.0.tenant);
        if let Some(outcome) = pipeline.attempt(|call| work(call.on(&self.0), key, value)) {
            return pipeline.await_syncs(tenant).await.and(outcome);
        }
        let (family, key, value) = (self.0.clone(), key.to_vec(), value.to_vec());
        tenant.offload(move |call, _| work(call.on(&family), &key, &value)).await
    }

    /// See [`Family::get`].
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.call(key.as_ref(), &[], |family, key, _| family.get(key)).await
    }

    /// See [`Family::contains`].
    pub async fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.call(key.as_ref(), &[], |family, key, _| Ok(family.describe(key)?.is_some())).await
    }

    /// See [`Family::value_len`].
    pub async fn value_len(&self, key: impl AsRef<[u8]>) -> Result<Option<usize>> {
        let found = self.call(key.as_ref(), &[], |family, key, _| family.describe(key)).await?;
        Ok(found.map(|(bytes, _)| bytes))
    }

    /// See [`Family::ttl`].
    pub async fn ttl(&self, key: impl AsRef<[u8]>) -> Result<Option<Ttl>> {
        self.call(key.as_ref(), &[], |family, key, _| family.ttl(key)).await
    }

    /// See [`Family::set`].
    pub async fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.call(key.as_ref(), value.as_ref(), |family, key, value| family.set(key, value, None))
            .await
    }

    /// See [`Family::set_with_ttl`].
    pub async fn set_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        self.call(key.as_ref(), value.as_ref(), move |family, key, value| {
            family.set(key, value, Some(ttl))
        })
        .await
    }

    /// See [`Family::delete`].
    pub async fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.call(key.as_ref(), &[], |family, key, _| family.put(Row::deleted(key))).await
    }

    /// See [`Family::compare_and_swap`].
    pub async fn compare_and_swap(
        &self,
        key: impl AsRef<[u8]>,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool> {
        let (expected, present) = (expected.map(Value::copy_of), new.is_some());
        self.call(key.as_ref(), new.unwrap_or_default(), move |family, key, new| {
            family.compare_and_swap(key, expected.as_deref(), present.then_some(new))
        })
        .await
    }

    /// See [`Family::update`]. `change` may run on the task's own thread, so it should not block.
    pub async fn update(
        &self,
        key: impl AsRef<[u8]>,
        mut change: impl FnMut(Option<&[u8]>) -> Option<Vec<u8>> + Send + 'static,
    ) -> Result<Option<Value>> {
        self.call(key.as_ref(), &[], move |family, key, _| {
            family.update(key, &mut |now| Ok(change(now)))
        })
        .await
    }

    /// See [`Family::incr`].
    pub async fn incr(&self, key: impl AsRef<[u8]>, by: i64) -> Result<i64> {
        self.call(key.as_ref(), &[], move |family, key, _| family.incr(key, by)).await
    }

    /// See [`Family::incr_with_ttl`].
    pub async fn incr_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        by: i64,
        ttl: Duration,
    ) -> Result<i64> {
        self.call(key.as_ref(), &[], move |family, key, _| family.incr_with_ttl(key, by, Some(ttl)))
            .await
    }

    /// See [`Family::set_if_absent_with_ttl`].
    pub async fn set_if_absent_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<bool> {
        self.call(key.as_ref(), value.as_ref(), move |family, key, value| {
            family.set_if_absent_with_ttl(key, value, ttl)
        })
        .await
    }

    /// See [`Family::expire`].
    pub async fn expire(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<bool> {
        self.call(key.as_ref(), &[], move |family, key, _| family.expire(key, ttl)).await
    }

    /// See [`Family::persist`].
    pub async fn persist(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.call(key.as_ref(), &[], |family, key, _| family.persist(key)).await
    }

    /// See [`Family::get_many`].
    pub async fn get_many<K: AsRef<[u8]>>(
        &self,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Option<Value>>> {
        let keys = Vec::from_iter(keys.into_iter().map(copy));
        self.call(&[], &[], move |family, _, _| family.get_many(&keys)).await
    }

    /// See [`Family::set_many`].
    pub async fn set_many<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &self,
        rows: impl IntoIterator<Item = (K, V)>,
    ) -> Result<()> {
        let rows = rows.into_iter().map(|(key, value)| (copy(key), copy(value)));
        let rows = gather(rows, |(key, value)| Row::lasting(key, value))?;
        self.call(&[], &[], move |family, _, _| {
            family.write_many(&rows, |(key, value)| Row::lasting(key, value))
        })
        .await
    }

    /// See [`Family::delete_many`].
    pub async fn delete_many<K: AsRef<[u8]>>(
        &self,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<()> {
        let keys = gather(keys.into_iter().map(copy), |key| Row::deleted(key))?;
        self.call(&[], &[], move |family, _, _| family.write_many(&keys, |key| Row::deleted(key)))
            .await
    }

    /// See [`Family::pop_first`]. If the future is dropped, the row may be gone and its value
    /// lost. Where that matters, await it in a task that is not cancelled.
    pub async fn pop_first(&self) -> Result<Option<(Value, Value)>> {
        self.call(&[], &[], |family, _, _| family.pop(Direction::Ascending, Ok)).await
    }

    /// See [`Family::pop_last`], and [`AsyncFamily::pop_first`] on dropping the future.
    pub async fn pop_last(&self) -> Result<Option<(Value, Value)>> {
        self.call(&[], &[], |family, _, _| family.pop(Direction::Descending, Ok)).await
    }

    /// See [`Family::clear`].
    pub async fn clear(&self) -> Result<()> {
        self.call(&[], &[], |family, _, _| family.clear()).await
    }

    /// See [`Family::delete_range`].
    pub async fn delete_range(&self, bounds: impl KeyRange) -> Result<()> {
        let bounds = Bounds::of(bounds);
        self.call(&[], &[], move |family, _, _| family.delete_range(&bounds)).await
    }

    /// See [`Family::iter`].
    pub async fn iter(&self) -> Result<AsyncScan> {
        self.range(..).await
    }

    /// See [`Family::prefix`].
    pub async fn prefix(&self, prefix: impl AsRef<[u8]>) -> Result<AsyncScan> {
        self.scan(Bounds::prefix(prefix.as_ref()), |rows| rows).await
    }

    /// See [`Family::range`].
    pub async fn range(&self, bounds: impl KeyRange) -> Result<AsyncScan> {
        self.scan(Bounds::of(bounds), |rows| rows).await
    }

    /// The keys that start with `prefix`. See [`Scan::keys`].
    pub async fn prefix_keys(&self, prefix: impl AsRef<[u8]>) -> Result<AsyncScan<Value>> {
        self.scan(Bounds::prefix(prefix.as_ref()), Scan::keys).await
    }

    /// The keys within `bounds`. See [`Scan::keys`].
    pub async fn range_keys(&self, bounds: impl KeyRange) -> Result<AsyncScan<Value>> {
        self.scan(Bounds::of(bounds), Scan::keys).await
    }

    pub(super) async fn scan<T: Send + 'static, I>(
        &self,
        bounds: Bounds,
        decode: impl FnOnce(Scan) -> I,
    ) -> Result<AsyncScan<T>>
    where
        I: DoubleEndedIterator<Item = Result<T>> + Send + 'static,
    {
        let snapshot = self.0.tenant.run(|call, tenant| tenant.snapshot_in(call)).await?;
        Ok(AsyncScan::new(&snapshot.view, decode(snapshot.scan(&self.0, bounds))))
    }
}

fn copy(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    bytes.as_ref().to_vec()
}
