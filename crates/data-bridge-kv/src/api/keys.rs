//! A family's operations on one key.

use super::family::{Family, FamilyCall};
use crate::engine::read::point;
use crate::engine::read::stored::Need;
use crate::engine::transaction::retries::{Conflict, Retries};
use crate::engine::write::modify::{Current, Outcome, modify};
use crate::engine::{Unsynced, Write};
use crate::model::{Expiry, Result, Row, Ttl, Value, counter, limits};
use crate::observe::{Action, Effect, Operation};
use std::time::Duration;

impl Family {
    /// The key's value.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.blocking().get(key.as_ref())
    }

    /// Whether the key is there.
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.blocking().describe(key.as_ref())?.is_some())
    }

    /// The length of the key's value, which is not read for that. `None` if it is absent.
    pub fn value_len(&self, key: impl AsRef<[u8]>) -> Result<Option<usize>> {
        Ok(self.blocking().describe(key.as_ref())?.map(|(bytes, _)| bytes))
    }

    /// How long the key has left. `None` if it is absent.
    pub fn ttl(&self, key: impl AsRef<[u8]>) -> Result<Option<Ttl>> {
        self.blocking().ttl(key.as_ref())
    }

    /// Sets the key, and clears any expiry.
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.blocking().set(key.as_ref(), value.as_ref(), None)
    }

    /// Sets the key until `ttl` from now. Zero expires at once, and a huge one saturates.
    pub fn set_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        self.blocking().set(key.as_ref(), value.as_ref(), Some(ttl))
    }

    /// Removes the key, if it is there.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.blocking().put(Row::deleted(key.as_ref()))
    }

    /// Sets the key to `new` if its value is `expected`, where `None` is absent. Keeps any expiry.
    pub fn compare_and_swap(
        &self,
        key: impl AsRef<[u8]>,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool> {
        self.blocking().compare_and_swap(key.as_ref(), expected, new)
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
        self.blocking().update(key.as_ref(), &mut |current| Ok(change(current)))
    }

    /// Adds to a counter and returns the sum. Counters are decimal text, as in Redis, and absent
    /// is 0. Keeps any expiry. Overflow, or a value that is not an integer, is `InvalidInput`.
    pub fn incr(&self, key: impl AsRef<[u8]>, by: i64) -> Result<i64> {
        self.blocking().incr(key.as_ref(), by)
    }

    /// As [`Family::incr`], and a counter that this makes expires `ttl` from now. The two are one write.
    ///
    /// ```
    /// let requests = data_bridge_kv::Store::in_memory()?.family("requests")?;
    /// let is_allowed = requests.incr_with_ttl("ada", 1, std::time::Duration::from_secs(60))? <= 100;
    /// # assert!(is_allowed);
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn incr_with_ttl(&self, key: impl AsRef<[u8]>, by: i64, ttl: Duration) -> Result<i64> {
        self.blocking().incr_with_ttl(key.as_ref(), by, Some(ttl))
    }

    /// Sets the key until `ttl` from now, unless it is there. `false` if it was.
    pub fn set_if_absent_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<bool> {
        self.blocking().set_if_absent_with_ttl(key.as_ref(), value.as_ref(), ttl)
    }

    /// Makes the key expire `ttl` from now. `false` if it is absent.
    pub fn expire(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<bool> {
        self.blocking().expire(key.as_ref(), ttl)
    }

    /// Makes the key last. `true` if that removed an expiry.
    pub fn persist(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.blocking().persist(key.as_ref())
    }
}

#[expect(missing_docs, reason = "each is documented on `Family`")]
impl FamilyCall<'_> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Value>> {
        limits::check_key(key)?;
        let Family { tenant, state } = self.family;
        let get = || point::get(self.call, &tenant.state, state, key);
        self.observe((Action::Get, key), get, |found| {
            Effect::read(found.as_deref().map(<[u8]>::len))
        })
    }

    pub(super) fn describe(&self, key: &[u8]) -> Result<Option<(usize, Expiry)>> {
        limits::check_key(key)?;
        let Family { tenant, state } = self.family;
        let describe = || point::describe(self.call, &tenant.state, state, key);
        self.observe((Action::Get, key), describe, |found| Effect::read(found.map(|it| it.0)))
    }

    pub fn ttl(&self, key: &[u8]) -> Result<Option<Ttl>> {
        Ok(self.describe(key)?.map(|(_, expiry)| expiry.ttl(self.family.now_us())))
    }

    #[inline]
    pub fn set(&self, key: &[u8], value: &[u8], ttl: Option<Duration>) -> Result<()> {
        let expiry = ttl.map_or(Expiry::NEVER, |ttl| self.family.expiry_in(ttl));
        self.put(Row::new(key, value, expiry))
    }

    pub(super) fn put(&self, row: Row<'_>) -> Result<()> {
        limits::check_row(row.key, row.value)?;
        let action = if row.expiry == Expiry::DELETED { Action::Delete } else { Action::Set };
        self.family.tenant.write((self.call, action), &[Write::new(&self.family.state, row)])
    }

    pub fn compare_and_swap(
        &self,
        key: &[u8],
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool> {
        limits::check_row(key, new.unwrap_or_default())?;
        let effect = Effect::new(Operation::Modify, new.map_or(0, <[u8]>::len));
        self.modify(effect, (key, Need::Value), |current| swap(current, expected, new))
    }

    pub fn update(&self, key: &[u8], change: &mut Change<'_>) -> Result<Option<Value>> {
        let effect = |new: &Option<Value>| {
            Effect::new(Operation::Modify, new.as_deref().map_or(0, <[u8]>::len))
        };
        self.observe((Action::Modify, key), || self.update_until_swapped(key, change), effect)
    }

    fn update_until_swapped(&self, key: &[u8], change: &mut Change<'_>) -> Result<Option<Value>> {
        limits::check_key(key)?;
        let (call, tenant) = (self.call, &*self.family.tenant.state);
        let mut retries = Retries::new(tenant);
        loop {
            // The swap waits for a record at least as new as this read does.
            let (seen, unsynced) =
                point::look_up(call, tenant, &self.family.state, (key, Need::Value))?;
            let seen = seen.as_ref().map(|entry| entry.row().value);
            let new = match retries.run(|| change(seen)) {
                Ok(new) => new,
                Err(error) => return unsynced.wait(call, &tenant.meter).and(Err(error)),
            };
            let new = new.as_deref();
            limits::check_row(key, new.unwrap_or_default())?;
            let (swapped, unsynced) =
                self.modify_unsynced((key, Need::Value), |now| swap(now, seen, new))?;
            if swapped {
                drop(retries);
                return unsynced.wait(call, &tenant.meter).map(|()| new.map(Value::copy_of));
            }
            retries.after_conflict(call, Conflict::Written)?;
        }
    }

    pub fn incr(&self, key: &[u8], by: i64) -> Result<i64> {
        self.incr_with_ttl(key, by, None)
    }

    pub(super) fn incr_with_ttl(&self, key: &[u8], by: i64, ttl: Option<Duration>) -> Result<i64> {
        let new_expiry = || ttl.map_or(Expiry::NEVER, |ttl| self.family.expiry_in(ttl));
        self.modify(Effect::new(Operation::Incr, 0).until(ttl), (key, Need::Value), |current| {
            match counter::add(key, current.map(|(value, _)| value), by) {
                Ok((sum, text)) => {
                    (Outcome::SetOwned(text, current.map_or_else(new_expiry, |it| it.1)), Ok(sum))
                }
                Err(error) => (Outcome::Unchanged, Err(error)),
            }
        })?
    }

    pub(super) fn set_if_absent_with_ttl(
        &self,
        key: &[u8],
        value: &[u8],
        ttl: Duration,
    ) -> Result<bool> {
        limits::check_row(key, value)?;
        let effect = Effect::new(Operation::Modify, value.len()).until(Some(ttl));
        self.modify(effect, (key, Need::Description), |current| match current {
            Some(_) => (Outcome::Unchanged, false),
            None => (Outcome::Set(value, self.family.expiry_in(ttl)), true),
        })
    }

    pub fn expire(&self, key: &[u8], ttl: Duration) -> Result<bool> {
        let expiry = self.family.expiry_in(ttl);
        let effect = Effect::new(Operation::Expire, 0).until(Some(ttl));
        self.modify(effect, (key, self.need_of_renewal()), |current| {
            (Outcome::Expire(expiry), current.is_some())
        })
    }

    pub fn persist(&self, key: &[u8]) -> Result<bool> {
        self.modify(Effect::new(Operation::Expire, 0), (key, self.need_of_renewal()), |current| {
            match kept_expiry(current) {
                Expiry::NEVER => (Outcome::Unchanged, false),
                _ => (Outcome::Expire(Expiry::NEVER), true),
            }
        })
    }

    /// A shipped change of expiry carries its value, as the key may have expired in the copy by then.
    fn need_of_renewal(&self) -> Need {
        if self.family.tenant.state.env.remote.keeps_changes() {
            Need::Value
        } else {
            Need::Description
        }
    }

    fn modify<'a, T>(
        &self,
        effect: Effect,
        (key, need): (&[u8], Need),
        derive: impl FnMut(Current<'_>) -> (Outcome<'a>, T),
    ) -> Result<T> {
        limits::check_key(key)?;
        let work = || {
            let (answer, unsynced) = self.modify_unsynced((key, need), derive)?;
            unsynced.wait(self.call, &self.family.tenant.state.meter).map(|()| answer)
        };
        self.observe((Action::Modify, key), work, |_| effect)
    }

    fn modify_unsynced<'a, T>(
        &self,
        wanted: (&[u8], Need),
        derive: impl FnMut(Current<'_>) -> (Outcome<'a>, T),
    ) -> Result<(T, Unsynced)> {
        let Family { tenant, state } = self.family;
        tenant.save_clock_if(self.call, || true)?;
        modify(self.call, &tenant.state, state, wanted, derive)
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
