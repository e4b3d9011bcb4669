//! A family, for tasks.

use super::{AsyncScan, run};
use crate::api::rows::gather;
use crate::engine::call;
use crate::model::{Bounds, Row};
use crate::{Family, KeyRange, Result, Ttl, Value};
use std::time::Duration;

impl Family {
    /// The same family, with `async` operations.
    pub fn to_async(&self) -> AsyncFamily {
        AsyncFamily(self.clone())
    }
}

/// A [`Family`] for tokio. See [`AsyncStore`](super::AsyncStore).
#[derive(Clone, Debug)]
pub struct AsyncFamily(pub(crate) Family);

impl AsyncFamily {
    /// The plain handle.
    pub fn blocking(&self) -> &Family {
        &self.0
    }

    /// The key and the value are copied only if the call has to move to a blocking thread.
    pub(crate) async fn call<T, F>(&self, key: &[u8], value: &[u8], work: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnMut(&Family, &[u8], &[u8]) -> Result<T> + Send + 'static,
    {
        let owned = |mut work: F| {
            let (family, key, value) = (self.0.clone(), key.to_vec(), value.to_vec());
            move || work(&family, &key, &value)
        };
        run((self.0.engine(), &self.0.tenant.state), work, |work| work(&self.0, key, value), owned)
            .await
    }

    /// See [`Family::get`].
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.call(key.as_ref(), &[], |family, key, _| family.get(key)).await
    }

    /// See [`Family::contains`].
    pub async fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.call(key.as_ref(), &[], |family, key, _| family.contains(key)).await
    }

    /// See [`Family::ttl`].
    pub async fn ttl(&self, key: impl AsRef<[u8]>) -> Result<Option<Ttl>> {
        self.call(key.as_ref(), &[], |family, key, _| family.ttl(key)).await
    }

    /// See [`Family::set`].
    pub async fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.call(key.as_ref(), value.as_ref(), |family, key, value| family.set(key, value)).await
    }

    /// See [`Family::set_with_ttl`].
    pub async fn set_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        self.call(key.as_ref(), value.as_ref(), move |family, key, value| {
            family.set_with_ttl(key, value, ttl)
        })
        .await
    }

    /// See [`Family::delete`].
    pub async fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.call(key.as_ref(), &[], |family, key, _| family.delete(key)).await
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
            family.update(key, |now| call::plain(|| change(now)))
        })
        .await
    }

    /// See [`Family::incr`].
    pub async fn incr(&self, key: impl AsRef<[u8]>, by: i64) -> Result<i64> {
        self.call(key.as_ref(), &[], move |family, key, _| family.incr(key, by)).await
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
            family.set_many(rows.iter().map(|(key, value)| (key, value)))
        })
        .await
    }

    /// See [`Family::delete_many`].
    pub async fn delete_many<K: AsRef<[u8]>>(
        &self,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<()> {
        let keys = gather(keys.into_iter().map(copy), |key| Row::deleted(key))?;
        self.call(&[], &[], move |family, _, _| family.delete_many(&keys)).await
    }

    /// See [`Family::pop_first`]. If the future is dropped, the row may be gone and its value
    /// lost. Where that matters, await it in a task that is not cancelled.
    pub async fn pop_first(&self) -> Result<Option<(Value, Value)>> {
        self.call(&[], &[], |family, _, _| family.pop_first()).await
    }

    /// See [`Family::pop_last`], and [`AsyncFamily::pop_first`] on dropping the future.
    pub async fn pop_last(&self) -> Result<Option<(Value, Value)>> {
        self.call(&[], &[], |family, _, _| family.pop_last()).await
    }

    /// See [`Family::clear`].
    pub async fn clear(&self) -> Result<()> {
        self.call(&[], &[], |family, _, _| family.clear()).await
    }

    /// See [`Family::delete_range`]. Once started it goes on to the end, even if it is dropped.
    pub async fn delete_range(&self, bounds: impl KeyRange) -> Result<()> {
        let (family, bounds) = (self.0.clone(), Bounds::of(bounds));
        self.0.tenant.offload(move |_| call::plain(|| family.delete_within(bounds))).await
    }

    /// See [`Family::iter`].
    pub async fn iter(&self) -> Result<AsyncScan> {
        self.range(..).await
    }

    /// See [`Family::prefix`].
    pub async fn prefix(&self, prefix: impl AsRef<[u8]>) -> Result<AsyncScan> {
        Ok(self.0.tenant.to_async().snapshot().await?.prefix(self, prefix))
    }

    /// See [`Family::range`].
    pub async fn range(&self, bounds: impl KeyRange) -> Result<AsyncScan> {
        Ok(self.0.tenant.to_async().snapshot().await?.range(self, bounds))
    }
}

fn copy(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    bytes.as_ref().to_vec()
}
