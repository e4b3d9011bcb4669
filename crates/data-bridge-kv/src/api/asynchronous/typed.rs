//! A typed family, for tasks.

use super::family::AsyncFamily;
use super::scan::AsyncScan;
use crate::api::typed::{key_bounds, key_bytes};
use crate::model::{Bounds, Direction};
use crate::{Bincode, Codec, DecodeKey, EncodeKey, Result, Ttl, TypedFamily};
use std::borrow::Borrow;
use std::ops::RangeBounds;
use std::time::Duration;

impl<K: DecodeKey, V, C: Codec<V> + Clone> TypedFamily<K, V, C> {
    /// The same typed family, with `async` operations.
    pub fn to_async(&self) -> AsyncTypedFamily<K, V, C> {
        AsyncTypedFamily { typed: self.clone(), bytes: self.untyped().to_async() }
    }
}

/// A [`TypedFamily`] for tokio. See [`AsyncStore`](super::AsyncStore).
#[derive(derive_more::Debug)]
#[debug("AsyncTypedFamily({bytes:?})")]
pub struct AsyncTypedFamily<K, V, C = Bincode> {
    typed: TypedFamily<K, V, C>,
    bytes: AsyncFamily,
}

impl<K, V, C> AsyncTypedFamily<K, V, C>
where
    K: DecodeKey + Send + 'static,
    V: Send + 'static,
    C: Codec<V> + Clone + Send + 'static,
{
    /// The plain handle.
    pub fn blocking(&self) -> &TypedFamily<K, V, C> {
        &self.typed
    }

    /// See [`TypedFamily::get`].
    pub async fn get<Q: EncodeKey + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        self.bytes
            .get(key_bytes(key))
            .await?
            .map(|bytes| self.typed.decode_value(&bytes))
            .transpose()
    }

    /// See [`TypedFamily::contains`].
    pub async fn contains<Q: EncodeKey + ?Sized>(&self, key: &Q) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.bytes.contains(key_bytes(key)).await
    }

    /// See [`TypedFamily::ttl`].
    pub async fn ttl<Q: EncodeKey + ?Sized>(&self, key: &Q) -> Result<Option<Ttl>>
    where
        K: Borrow<Q>,
    {
        self.bytes.ttl(key_bytes(key)).await
    }

    /// See [`TypedFamily::set`].
    pub async fn set<Q: EncodeKey + ?Sized>(&self, key: &Q, value: &V) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.bytes.set(key_bytes(key), self.typed.encode_value(value)?).await
    }

    /// See [`TypedFamily::set_with_ttl`].
    pub async fn set_with_ttl<Q: EncodeKey + ?Sized>(
        &self,
        key: &Q,
        value: &V,
        ttl: Duration,
    ) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.bytes.set_with_ttl(key_bytes(key), self.typed.encode_value(value)?, ttl).await
    }

    /// See [`TypedFamily::delete`].
    pub async fn delete<Q: EncodeKey + ?Sized>(&self, key: &Q) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.bytes.delete(key_bytes(key)).await
    }

    /// See [`TypedFamily::update`].
    pub async fn update<Q: EncodeKey + ?Sized>(
        &self,
        key: &Q,
        mut change: impl FnMut(Option<V>) -> Option<V> + Send + 'static,
    ) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        let typed = self.typed.clone();
        self.bytes
            .call(&key_bytes(key), &[], move |on, key, _| {
                typed.update_encoded(on.call, key, &mut change)
            })
            .await
    }

    /// See [`TypedFamily::pop_first`], and [`AsyncFamily::pop_first`] on dropping the future.
    pub async fn pop_first(&self) -> Result<Option<(K, V)>> {
        self.pop(Direction::Ascending).await
    }

    /// See [`TypedFamily::pop_last`], and [`AsyncFamily::pop_first`] on dropping the future.
    pub async fn pop_last(&self) -> Result<Option<(K, V)>> {
        self.pop(Direction::Descending).await
    }

    async fn pop(&self, direction: Direction) -> Result<Option<(K, V)>> {
        let typed = self.typed.clone();
        self.bytes.call(&[], &[], move |on, _, _| typed.pop(on.call, direction)).await
    }

    /// See [`TypedFamily::iter`].
    pub async fn iter(&self) -> Result<AsyncScan<(K, V)>> {
        self.scan(Bounds::ALL).await
    }

    /// See [`TypedFamily::range`].
    pub async fn range(&self, bounds: impl RangeBounds<K>) -> Result<AsyncScan<(K, V)>> {
        self.scan(key_bounds(bounds)).await
    }

    /// See [`TypedFamily::prefix`].
    pub async fn prefix(&self, parts: &(impl EncodeKey + ?Sized)) -> Result<AsyncScan<(K, V)>> {
        self.scan(Bounds::prefix(&key_bytes(parts))).await
    }

    async fn scan(&self, bounds: Bounds) -> Result<AsyncScan<(K, V)>> {
        self.bytes.scan(bounds, |rows| self.typed.decode_scan(rows)).await
    }
}

impl<K, V, C: Clone> Clone for AsyncTypedFamily<K, V, C> {
    fn clone(&self) -> Self {
        AsyncTypedFamily { typed: self.typed.clone(), bytes: self.bytes.clone() }
    }
}
