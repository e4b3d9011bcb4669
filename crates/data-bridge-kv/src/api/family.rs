//! A family's handle, and its operations on one key.

use super::tenant::observe;
use crate::engine::{Conflict, Current, Engine, FamilyState, Outcome, Retries, Write};
use crate::model::{Expiry, Row, counter, limits};
use crate::observe::Operation;
use crate::{Result, Tenant, Ttl, Value};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// A map from bytes to bytes, in key order. Keys have up to 65,535 bytes and values up to 64 MiB;
/// more is `TooLarge`. A key that has expired is absent, to every operation.
///
/// ```
/// let users = data_bridge_kv::Store::in_memory()?.family("users")?;
/// users.set("ada", "guest")?;
/// assert!(users.compare_and_swap("ada", Some(b"guest"), Some(b"admin"))?);
/// assert_eq!(users.get("ada")?.unwrap(), "admin");
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(Clone)]
pub struct Family {
    pub(crate) tenant: Tenant,
    pub(crate) state: Arc<FamilyState>,
}

impl Family {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The tenant that it belongs to.
    pub fn tenant(&self) -> Tenant {
        self.tenant.clone()
    }

    /// The key's value.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.get_bytes(key.as_ref())
    }

    fn get_bytes(&self, key: &[u8]) -> Result<Option<Value>> {
        limits::check_key(key)?;
        let get = || self.engine().get(&self.tenant.state, &self.state, key, |value, _| value);
        // Looking at the value before returning it costs a copy.
        if !self.engine().observer.is_on() {
            return get();
        }
        let value = get()?;
        let size = value.as_ref().map_or(0, |value| value.len());
        self.observe(Operation::read(value.is_some()), key, size);
        Ok(value)
    }

    /// Whether the key is there.
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.expiry(key.as_ref())?.is_some())
    }

    /// How long the key has left. `None` if it is absent.
    pub fn ttl(&self, key: impl AsRef<[u8]>) -> Result<Option<Ttl>> {
        Ok(self.expiry(key.as_ref())?.map(|expiry| expiry.ttl(self.engine().clock.now_us())))
    }

    fn expiry(&self, key: &[u8]) -> Result<Option<Expiry>> {
        limits::check_key(key)?;
        let found = self.engine().get(&self.tenant.state, &self.state, key, |_, expiry| expiry)?;
        self.observe(Operation::read(found.is_some()), key, 0);
        Ok(found)
    }

    /// Sets the key, and clears any expiry.
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.put(Row::lasting(key.as_ref(), value.as_ref()))
    }

    /// Sets the key until `ttl` from now. Zero expires at once, and a huge one saturates.
    pub fn set_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        self.put(Row { key: key.as_ref(), value: value.as_ref(), expiry: self.expiry_in(ttl) })
    }

    /// Removes the key, if it is there.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.put(Row::deleted(key.as_ref()))
    }

    fn put(&self, row: Row<'_>) -> Result<()> {
        limits::check_row(row.key, row.value)?;
        self.tenant.write(&[Write { family: &self.state, row }])
    }

    /// Sets the key to `new` if its value is `expected`, where `None` is absent. Keeps any expiry.
    pub fn compare_and_swap(
        &self,
        key: impl AsRef<[u8]>,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool> {
        let size = new.map_or(0, <[u8]>::len);
        limits::check_row(key.as_ref(), new.unwrap_or_default())?;
        self.modify((Operation::Modify, size), key.as_ref(), |current| swap(current, expected, new))
    }

    /// Replaces the key's value with what `change` makes of it, atomically, and returns the new
    /// one. `None` is absent. Keeps any expiry.
    ///
    /// `change` runs with no lock held, and again if the key was written meanwhile. If it writes
    /// the key itself, the call ends in `Conflict`.
    pub fn update(
        &self,
        key: impl AsRef<[u8]>,
        mut change: impl FnMut(Option<&[u8]>) -> Option<Vec<u8>>,
    ) -> Result<Option<Value>> {
        self.try_update(key.as_ref(), &mut |current| Ok(change(current)))
    }

    pub(crate) fn try_update(&self, key: &[u8], change: &mut Change<'_>) -> Result<Option<Value>> {
        limits::check_key(key)?;
        let (engine, tenant) = (self.engine(), &*self.tenant.state);
        let mut retries = Retries::new(tenant);
        loop {
            // The swap owes at least as much as this read.
            let (seen, read_owed) = engine.look_up(tenant, &self.state, key)?;
            let seen = seen.as_ref().map(|(value, _)| &**value);
            let new = match retries.run(|| change(seen)) {
                Ok(new) => new,
                Err(error) => return engine.settle(tenant, read_owed).and(Err(error)),
            };
            let new = new.as_deref();
            limits::check_row(key, new.unwrap_or_default())?;
            let (swapped, owed) =
                engine.modify(tenant, &self.state, key, |now| swap(now, seen, new))?;
            if swapped {
                drop(retries);
                self.observe(Operation::Modify, key, new.map_or(0, <[u8]>::len));
                return engine.settle(tenant, owed).map(|()| new.map(Value::copy_of));
            }
            retries.after_conflict(Conflict::Written)?;
        }
    }

    /// Adds to a counter and returns the sum. Counters are decimal text, as in Redis, and absent
    /// is 0. Keeps any expiry. Overflow, or a value that is not an integer, is `InvalidInput`.
    pub fn incr(&self, key: impl AsRef<[u8]>, by: i64) -> Result<i64> {
        self.incr_bytes(key.as_ref(), by)
    }

    fn incr_bytes(&self, key: &[u8], by: i64) -> Result<i64> {
        self.modify((Operation::Incr, 0), key, |current| {
            match counter::add(key, current.map(|(value, _)| value), by) {
                Ok((sum, text)) => (Outcome::SetOwned(text, kept_expiry(current)), Ok(sum)),
                Err(error) => (Outcome::Unchanged, Err(error)),
            }
        })?
    }

    /// Makes the key expire `ttl` from now. `false` if it is absent.
    pub fn expire(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<bool> {
        let expiry = self.expiry_in(ttl);
        self.modify((Operation::Modify, 0), key.as_ref(), |current| {
            (Outcome::Expire(expiry), current.is_some())
        })
    }

    /// Makes the key last. `true` if that removed an expiry.
    pub fn persist(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.modify((Operation::Modify, 0), key.as_ref(), |current| match kept_expiry(current) {
            Expiry::NEVER => (Outcome::Unchanged, false),
            _ => (Outcome::Expire(Expiry::NEVER), true),
        })
    }

    fn modify<'a, T>(
        &self,
        (operation, size): (Operation, usize),
        key: &[u8],
        derive: impl FnMut(Current<'_>) -> (Outcome<'a>, T),
    ) -> Result<T> {
        limits::check_key(key)?;
        let (answer, owed) = self.engine().modify(&self.tenant.state, &self.state, key, derive)?;
        self.observe(operation, key, size);
        self.engine().settle(&self.tenant.state, owed).map(|()| answer)
    }

    pub(crate) fn expiry_in(&self, ttl: Duration) -> Expiry {
        Expiry::after(self.engine().clock.now_us(), ttl)
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        self.tenant.engine()
    }

    #[inline]
    fn observe(&self, operation: Operation, key: &[u8], size: usize) {
        observe(self.engine(), (&self.tenant.state, &self.state), operation, key, size);
    }
}

type Change<'a> = dyn FnMut(Option<&[u8]>) -> Result<Option<Vec<u8>>> + 'a;

fn kept_expiry(current: Current<'_>) -> Expiry {
    current.map_or(Expiry::NEVER, |(_, expiry)| expiry)
}

fn swap<'a>(
    current: Current<'_>,
    expected: Option<&[u8]>,
    new: Option<&'a [u8]>,
) -> (Outcome<'a>, bool) {
    if current.map(|(value, _)| value) != expected {
        return (Outcome::Unchanged, false);
    }
    (new.map_or(Outcome::Delete, |new| Outcome::Set(new, kept_expiry(current))), true)
}

impl fmt::Debug for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Family").field(&self.tenant.name()).field(&self.name()).finish()
    }
}
