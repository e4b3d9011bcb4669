//! A family seen through a key type and a codec.

mod codec;
mod key;

use super::family::Family;
use super::scan::Scan;
use crate::engine::Call;
use crate::model::{Bounds, Direction, Error, Result, Ttl, Value};
#[cfg(feature = "cbor")]
pub use codec::Cbor;
pub use codec::{Bincode, Codec, CodecError};
pub use key::{DecodeKey, EncodeKey};
use std::any::type_name;
use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::time::Duration;

impl Family {
    /// This family with keys of type `K` and serde values of type `V`, which are stored as [`Cbor`].
    ///
    /// ```
    /// let scores = data_bridge_kv::Store::in_memory()?.family("scores")?.typed_cbor::<String, Vec<u32>>();
    /// scores.set("ada", &vec![3, 5])?;
    /// assert_eq!(scores.get("ada")?, Some(vec![3, 5]));
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    #[cfg(feature = "cbor")]
    pub fn typed_cbor<K: DecodeKey, V>(&self) -> TypedFamily<K, V, Cbor>
    where
        Cbor: Codec<V>,
    {
        self.typed_with(Cbor)
    }

    /// This family with keys of type `K` and serde values of type `V`, which are stored as [`Bincode`].
    #[cfg(feature = "bincode")]
    pub fn typed<K: DecodeKey, V>(&self) -> TypedFamily<K, V>
    where
        Bincode: Codec<V>,
    {
        self.typed_with(Bincode)
    }

    /// This family with keys of type `K`, and values that go through `codec`.
    pub fn typed_with<K: DecodeKey, V, C: Codec<V> + Clone>(
        &self,
        codec: C,
    ) -> TypedFamily<K, V, C> {
        TypedFamily { family: self.clone(), codec, types: PhantomData }
    }
}

/// A [`Family`] of typed keys, in their natural order, and typed values. A row that does not
/// decode is `InvalidInput`. For a batch, a snapshot or a transaction, use the `encode_` and
/// `decode_` methods with [`TypedFamily::untyped`].
///
/// ```
/// # #[cfg(feature = "bincode")] {
/// let store = data_bridge_kv::Store::in_memory()?;
/// let readings = store.family("readings")?.typed::<(String, i64), f64>();
/// readings.set(&("oslo".into(), 10), &-3.5)?;
/// readings.set(&("oslo".into(), 9), &-4.0)?;
/// let ((_, hour), celsius) = readings.prefix("oslo").next().unwrap()?;
/// assert_eq!((hour, celsius), (9, -4.0));
/// # }
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("TypedFamily({family:?})")]
pub struct TypedFamily<K, V, C = Bincode> {
    family: Family,
    codec: C,
    types: PhantomData<fn() -> (K, V)>,
}

pub(crate) fn key_bytes(key: &(impl EncodeKey + ?Sized)) -> Vec<u8> {
    let mut bytes = Vec::new();
    key.encode_key(&mut bytes);
    bytes
}

impl<K: DecodeKey, V, C: Codec<V> + Clone> TypedFamily<K, V, C> {
    /// The family of bytes underneath.
    pub fn untyped(&self) -> &Family {
        &self.family
    }

    /// The bytes under which `key` is stored.
    pub fn encode_key<Q: EncodeKey + ?Sized>(&self, key: &Q) -> Vec<u8>
    where
        K: Borrow<Q>,
    {
        key_bytes(key)
    }

    /// The bytes as which `value` is stored.
    pub fn encode_value(&self, value: &V) -> Result<Vec<u8>> {
        self.codec
            .encode(value)
            .map_err(|cause| mismatch::<V>("write a value of", self.family.name(), &cause))
    }

    /// The value in stored bytes.
    pub fn decode_value(&self, bytes: &[u8]) -> Result<V> {
        decode_value(&self.codec, self.family.name(), bytes)
    }

    /// Types the rows of a scan of this family, from a snapshot or a transaction.
    pub fn decode_scan(&self, scan: Scan) -> TypedScan<K, V, C> {
        TypedScan {
            scan,
            name: self.family.name().into(),
            codec: self.codec.clone(),
            types: PhantomData,
        }
    }

    /// See [`Family::get`].
    pub fn get<Q: EncodeKey + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        self.family.get(key_bytes(key))?.map(|bytes| self.decode_value(&bytes)).transpose()
    }

    /// See [`Family::contains`].
    pub fn contains<Q: EncodeKey + ?Sized>(&self, key: &Q) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.family.contains(key_bytes(key))
    }

    /// See [`Family::ttl`].
    pub fn ttl<Q: EncodeKey + ?Sized>(&self, key: &Q) -> Result<Option<Ttl>>
    where
        K: Borrow<Q>,
    {
        self.family.ttl(key_bytes(key))
    }

    /// See [`Family::set`].
    pub fn set<Q: EncodeKey + ?Sized>(&self, key: &Q, value: &V) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.family.set(key_bytes(key), self.encode_value(value)?)
    }

    /// See [`Family::set_with_ttl`].
    pub fn set_with_ttl<Q: EncodeKey + ?Sized>(
        &self,
        key: &Q,
        value: &V,
        ttl: Duration,
    ) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.family.set_with_ttl(key_bytes(key), self.encode_value(value)?, ttl)
    }

    /// See [`Family::delete`].
    pub fn delete<Q: EncodeKey + ?Sized>(&self, key: &Q) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.family.delete(key_bytes(key))
    }

    /// See [`Family::update`].
    pub fn update<Q: EncodeKey + ?Sized>(
        &self,
        key: &Q,
        change: impl FnMut(Option<V>) -> Option<V>,
    ) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        self.update_encoded(Call::BLOCKING, &key_bytes(key), change)
    }

    pub(crate) fn update_encoded(
        &self,
        call: Call<'_>,
        key: &[u8],
        mut change: impl FnMut(Option<V>) -> Option<V>,
    ) -> Result<Option<V>> {
        let mut new = None;
        call.on(&self.family).update(key, &mut |current| {
            new = change(current.map(|bytes| self.decode_value(bytes)).transpose()?);
            new.as_ref().map(|new| self.encode_value(new)).transpose()
        })?;
        Ok(new)
    }

    /// See [`Family::pop_first`]. A row that does not decode is an error, and stays.
    pub fn pop_first(&self) -> Result<Option<(K, V)>> {
        self.pop(Call::BLOCKING, Direction::Ascending)
    }

    /// See [`Family::pop_last`]. A row that does not decode is an error, and stays.
    pub fn pop_last(&self) -> Result<Option<(K, V)>> {
        self.pop(Call::BLOCKING, Direction::Descending)
    }

    pub(crate) fn pop(&self, call: Call<'_>, direction: Direction) -> Result<Option<(K, V)>> {
        call.on(&self.family).pop(direction, |row| decode_row(&self.codec, self.family.name(), row))
    }

    /// Every row.
    pub fn iter(&self) -> TypedScan<K, V, C> {
        self.decode_scan(self.family.iter())
    }

    /// The rows within `bounds`.
    pub fn range(&self, bounds: impl RangeBounds<K>) -> TypedScan<K, V, C> {
        self.decode_scan(self.family.scan(key_bounds(bounds)))
    }

    /// The rows whose tuple keys start with `parts`: one part, or a tuple of several. Parts match
    /// whole, so `"os"` does not find `"oslo"`.
    pub fn prefix(&self, parts: &(impl EncodeKey + ?Sized)) -> TypedScan<K, V, C> {
        self.decode_scan(self.family.prefix(key_bytes(parts)))
    }
}

pub(crate) fn key_bounds<K: EncodeKey>(bounds: impl RangeBounds<K>) -> Bounds {
    Bounds::of((bounds.start_bound().map(key_bytes), bounds.end_bound().map(key_bytes)))
}

fn mismatch<T>(action: &str, family: &str, cause: &dyn fmt::Display) -> Error {
    Error::invalid(format!("cannot {action} family {family:?} as {}: {cause}", type_name::<T>()))
}

fn decode_value<V>(codec: &impl Codec<V>, family: &str, bytes: &[u8]) -> Result<V> {
    codec.decode(bytes).map_err(|cause| mismatch::<V>("read a value of", family, &cause))
}

fn decode_row<K: DecodeKey, V>(
    codec: &impl Codec<V>,
    family: &str,
    (key, value): (Value, Value),
) -> Result<(K, V)> {
    let mut rest = &*key;
    let decoded = K::decode_key(&mut rest).filter(|_| rest.is_empty());
    let key =
        decoded.ok_or_else(|| mismatch::<K>("read a key of", family, &"its bytes do not fit"))?;
    Ok((key, decode_value(codec, family, &value)?))
}

impl<K, V, C: Clone> Clone for TypedFamily<K, V, C> {
    fn clone(&self) -> Self {
        TypedFamily { family: self.family.clone(), codec: self.codec.clone(), types: PhantomData }
    }
}

/// A [`Scan`] of a [`TypedFamily`].
#[derive(derive_more::Debug)]
#[debug("TypedScan({scan:?})")]
#[must_use = "a scan reads nothing until it is iterated"]
pub struct TypedScan<K, V, C = Bincode> {
    scan: Scan,
    name: Box<str>,
    codec: C,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K: DecodeKey, V, C: Codec<V>> TypedScan<K, V, C> {
    fn decode(&self, row: Result<(Value, Value)>) -> Result<(K, V)> {
        decode_row(&self.codec, &self.name, row?)
    }
}

impl<K: DecodeKey, V, C: Codec<V>> Iterator for TypedScan<K, V, C> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.scan.next().map(|row| self.decode(row))
    }
}

impl<K: DecodeKey, V, C: Codec<V>> DoubleEndedIterator for TypedScan<K, V, C> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.scan.next_back().map(|row| self.decode(row))
    }
}
