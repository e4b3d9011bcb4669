//! A database as Redis shows it: one set of keys, each holding a string or a document.
//!
//! Commands are written once against this. It makes their calls in a transaction or, where the
//! table says that one call is enough, straight on the family.

use std::time::{Duration, SystemTime};

use data_bridge_kv::internal::{FamilyCall, count_keys, freeze_time, ids_from};
use data_bridge_kv::{
    Collection, Document, ErrorKind, Family, Keys, Result, Transaction, Ttl, Value,
};
use serde_json::value::RawValue;

use super::failure::{Outcome, WRONG_TYPE, integer, refuse};
use super::scope::Scope;

/// The names of the two types. The second is the one that clients know documents by.
pub(super) const STRING: &str = "string";
pub(super) const DOCUMENT: &str = "ReJSON-RL";
/// The longest id that a collection takes.
const MAX_ID_BYTES: usize = 65_000;
/// Documents that `FLUSHDB` deletes in one transaction.
const CLEAR_BATCH: usize = 256;

/// The databases and keys written while somebody was watching.
pub type Touched = Vec<(usize, Vec<u8>)>;

pub struct Keyspace<'a> {
    pub scope: &'a Scope<'a>,
    txn: Option<&'a mut Transaction>,
    pub(super) documents: Option<&'a Collection>,
    strings: &'a Family,
    pub(super) number: usize,
    /// In a transaction, the moment at which time stands still.
    frozen_us: Option<u64>,
    touched: &'a mut Touched,
}

pub enum Held {
    String(Value),
    Document(Document),
}

/// What a write does to its key's expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Forever,
    Keep,
    For(Duration),
}

impl<'a> Keyspace<'a> {
    pub fn new(
        scope: &'a Scope<'a>,
        number: usize,
        mut txn: Option<&'a mut Transaction>,
        touched: &'a mut Touched,
    ) -> Result<Keyspace<'a>> {
        let database = scope.served.database(number, false)?;
        let (documents, strings) = (database.documents.get(), &database.strings);
        let frozen_us = txn.as_deref_mut().map(freeze_time);
        Ok(Keyspace { scope, txn, documents, strings, number, frozen_us, touched })
    }

    /// The database `number`, in the same transaction.
    #[cfg(feature = "lua")]
    pub(super) fn in_database(&mut self, number: usize) -> Result<Keyspace<'_>> {
        if !self.scope.served.is_open(number, false) {
            self.scope.call.check_may_block()?;
        }
        Keyspace::new(self.scope, number, self.txn.as_deref_mut(), self.touched)
    }

    #[cfg(feature = "lua")]
    pub(super) fn is_in_transaction(&self) -> bool {
        self.txn.is_some()
    }

    /// The time since 1970.
    pub(super) fn now(&self) -> Duration {
        let of_clock = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.frozen_us.map_or_else(of_clock, Duration::from_micros)
    }

    pub(super) fn touch(&mut self, key: &[u8]) {
        if self.scope.served.watches.any() {
            self.touched.push((self.number, key.to_vec()));
        }
    }

    /// The collection, the transaction and the id, if `key` could be a document's.
    fn document_place<'k>(
        &mut self,
        key: &'k [u8],
    ) -> Option<(&'a Collection, &mut Transaction, &'k str)> {
        let documents = self.documents?;
        let id = str::from_utf8(key).ok().filter(|id| id.len() <= MAX_ID_BYTES)?;
        Some((documents, self.txn.as_deref_mut()?, id))
    }

    /// The strings, for a command that runs without a transaction.
    fn direct(&self) -> FamilyCall<'a> {
        self.scope.call.on(self.strings)
    }

    fn string_only(&mut self, key: &[u8]) -> Result<Option<Value>> {
        match &mut self.txn {
            Some(txn) => txn.get(self.strings, key),
            None => self.direct().get(key),
        }
    }

    pub fn get(&mut self, key: &[u8]) -> Result<Option<Held>> {
        if let Some(value) = self.string_only(key)? {
            return Ok(Some(Held::String(value)));
        }
        let Some((documents, txn, id)) = self.document_place(key) else { return Ok(None) };
        Ok(txn.collection(documents).document(id)?.map(Held::Document))
    }

    pub(super) fn string(&mut self, key: &[u8]) -> Outcome<Option<Value>> {
        match self.get(key)? {
            Some(Held::Document(_)) => Err(WRONG_TYPE),
            Some(Held::String(value)) => Ok(Some(value)),
            None => Ok(None),
        }
    }

    pub(super) fn document(&mut self, key: &[u8]) -> Outcome<Option<Document>> {
        match self.get(key)? {
            Some(Held::String(_)) => Err(WRONG_TYPE),
            Some(Held::Document(document)) => Ok(Some(document)),
            None => Ok(None),
        }
    }

    /// Stores a string, in place of whatever the key held.
    pub(super) fn set(&mut self, key: &[u8], value: &[u8], mut lifetime: Lifetime) -> Result<()> {
        if lifetime == Lifetime::Keep && self.txn.is_some() {
            lifetime = self.lifetime(key)?;
        }
        self.delete_document(key)?;
        match (&mut self.txn, lifetime) {
            (None, Lifetime::Forever) => self.direct().set(key, value, None),
            (None, Lifetime::Keep) => {
                self.direct().update(key, &mut |_| Ok(Some(value.to_vec()))).map(drop)
            }
            (None, Lifetime::For(ttl)) => self.direct().set(key, value, Some(ttl)),
            (Some(txn), Lifetime::For(ttl)) => txn.set_with_ttl(self.strings, key, value, ttl),
            (Some(txn), _) => txn.set(self.strings, key, value),
        }?;
        self.touch(key);
        Ok(())
    }

    fn lifetime(&mut self, key: &[u8]) -> Result<Lifetime> {
        Ok(match self.ttl(key)? {
            Some(Ttl::In(left)) => Lifetime::For(left),
            _ => Lifetime::Forever,
        })
    }

    /// Gives what `old` holds, and its expiry, the key `new`.
    pub(super) fn move_to(&mut self, old: &[u8], new: &[u8], held: &Held) -> Outcome {
        let lifetime = self.lifetime(old)?;
        let Held::Document(document) = held else {
            self.set(new, held.bytes(), lifetime)?;
            return Ok(self.delete(old).map(drop)?);
        };
        self.place_for_document(new)?;
        // A unique index must not see the document twice.
        self.delete(old).and_then(|_| self.delete(new))?;
        let (documents, txn, id) = self.place_for_document(new)?;
        let (mut documents, json) = (txn.collection(documents), document.parse::<&RawValue>()?);
        match lifetime {
            Lifetime::For(ttl) => documents.put_with_ttl(id, json, ttl),
            _ => documents.put(id, json),
        }?;
        self.touch(new);
        Ok(())
    }

    pub(super) fn place_for_document<'k>(
        &mut self,
        key: &'k [u8],
    ) -> Outcome<(&'a Collection, &mut Transaction, &'k str)> {
        let refusal =
            || refuse(format!("ERR a document's key is UTF-8 of at most {MAX_ID_BYTES} bytes"));
        self.document_place(key).map_or_else(refusal, Ok)
    }

    pub(super) fn count(&mut self) -> Result<u64> {
        count_keys(self.strings, self.documents, self.txn.as_deref_mut())
    }

    pub(super) fn add(&mut self, key: &[u8], amount: i64) -> Outcome<i64> {
        // The store reads a counter as strictly as Redis, so only a refusal needs a second look.
        if let (Some(txn), None) = (&mut self.txn, self.documents) {
            match txn.incr(self.strings, key, amount) {
                Err(error) if error.kind() == ErrorKind::InvalidInput => {}
                sum => return Ok(sum.inspect(|_| self.touch(key))?),
            }
        }
        loop {
            let old = self.string(key)?;
            let Some(sum) = old.as_deref().map_or(Ok(0), integer)?.checked_add(amount) else {
                return refuse("ERR increment or decrement would overflow");
            };
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(sum).as_bytes();
            let stored = match &mut self.txn {
                Some(txn) => txn.incr(self.strings, key, amount).map(|_| true),
                None => self.direct().compare_and_swap(key, old.as_deref(), Some(digits)),
            };
            if stored? {
                self.touch(key);
                return Ok(sum);
            }
        }
    }

    /// Whether there was anything to delete.
    pub(super) fn delete(&mut self, key: &[u8]) -> Result<bool> {
        let mut deleted = false;
        while !deleted && let Some(old) = self.string_only(key)? {
            deleted = match &mut self.txn {
                Some(txn) => txn.delete(self.strings, key).map(|()| true),
                None => self.direct().compare_and_swap(key, Some(&old), None),
            }?;
        }
        deleted |= self.delete_document(key)?;
        if deleted {
            self.touch(key);
        }
        Ok(deleted)
    }

    fn delete_document(&mut self, key: &[u8]) -> Result<bool> {
        self.document_place(key)
            .map_or(Ok(false), |(documents, txn, id)| txn.collection(documents).delete(id))
    }

    pub fn ttl(&mut self, key: &[u8]) -> Result<Option<Ttl>> {
        let of_string = match &mut self.txn {
            Some(txn) => txn.ttl(self.strings, key),
            None => self.direct().ttl(key),
        }?;
        match self.document_place(key) {
            Some((documents, txn, id)) if of_string.is_none() => txn.collection(documents).ttl(id),
            _ => Ok(of_string),
        }
    }

    /// Sets or removes the expiry, and says whether there was anything to change.
    pub(super) fn expire(&mut self, key: &[u8], ttl: Option<Duration>) -> Result<bool> {
        let mut changed = match (&mut self.txn, ttl) {
            (Some(txn), Some(ttl)) => txn.expire(self.strings, key, ttl),
            (Some(txn), None) => txn.persist(self.strings, key),
            (None, Some(ttl)) => self.direct().expire(key, ttl),
            (None, None) => self.direct().persist(key),
        }?;
        if !changed && let Some((documents, txn, id)) = self.document_place(key) {
            let mut documents = txn.collection(documents);
            changed = match ttl {
                Some(ttl) => documents.expire(id, ttl),
                None => documents.persist(id),
            }?;
        }
        if changed {
            self.touch(key);
        }
        Ok(changed)
    }

    pub(super) fn strings_from(&mut self, first: &[u8]) -> Keys {
        match &mut self.txn {
            Some(txn) => txn.range(self.strings, first..).keys(),
            None => self.strings.range(first..).keys(),
        }
    }

    pub(super) fn ids_from(
        &mut self,
        first: &[u8],
    ) -> impl Iterator<Item = Result<Vec<u8>>> + use<> {
        let txn = self.txn.as_deref_mut();
        self.documents.map(|documents| ids_from(documents, txn, first)).into_iter().flatten()
    }

    /// Deletes every key, but no index. Watchers notice it through their fingerprints.
    pub(super) fn clear(&mut self) -> Result<()> {
        match &mut self.txn {
            Some(txn) => txn.range(self.strings, ..).keys().try_for_each(|key| {
                self.scope.check_deadline().and(txn.delete(self.strings, key?))
            }),
            None => self.direct().clear(),
        }?;
        let (Some(documents), mut ids) = (self.documents, self.ids_from(b"").peekable()) else {
            return Ok(());
        };
        while ids.peek().is_some() {
            self.scope.check_deadline()?;
            let batch = ids.by_ref().take(CLEAR_BATCH).collect::<Result<Vec<_>>>()?;
            let delete = |txn: &mut Transaction| {
                batch.iter().try_for_each(|id| {
                    txn.collection(documents).delete(&String::from_utf8_lossy(id)).map(drop)
                })
            };
            match &mut self.txn {
                Some(txn) => delete(txn),
                None => self.scope.call.transaction(&self.scope.served.tenant, delete),
            }?;
        }
        Ok(())
    }
}

impl Held {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Held::String(value) => value,
            Held::Document(document) => document.json().as_bytes(),
        }
    }
}
