//! Serializable, optimistic transactions.

use super::family::Family;
use super::scan::Scan;
use super::snapshot::effect_of_reading;
use super::tenant::{Tenant, expires};
use crate::engine::read::point::Found;
use crate::engine::read::scan::OwnWrites;
use crate::engine::read::stored::Need;
use crate::engine::transaction::Pending;
use crate::engine::transaction::retries::Retries;
use crate::engine::{Call, FamilyState, Write};
use crate::model::{
    Bounds, Direction, Durability, Entry, Error, Expiry, Key, KeyRange, Kind, Result, Row, Ttl,
    Value, counter, limits,
};
use crate::observe::{Action, Effect, Operation, Trail};
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

impl Tenant {
    /// Runs `body` as one serializable transaction over the tenant's families.
    ///
    /// `body` reads from a snapshot, with no lock held. If what it read has changed by the time
    /// it commits, it runs again, so it should have no other effects. An `Err` from it writes
    /// nothing. After a few conflicts other writers pause for it, so it cannot starve; it ends in
    /// `Conflict` only when that does not help: when `body` writes to its own keys directly, or
    /// when in every attempt a row that it has read expires before it commits.
    ///
    /// ```
    /// let bank = data_bridge_kv::Store::in_memory()?.tenant("bank")?;
    /// let accounts = bank.family("accounts")?;
    /// bank.transaction(|txn| {
    ///     txn.incr(&accounts, "ada", -10)?;
    ///     txn.incr(&accounts, "bob", 10)
    /// })?;
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn transaction<T>(&self, body: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        self.try_transaction(body)
    }

    /// As [`Tenant::transaction`], with your own error type.
    pub fn try_transaction<T, E: From<Error>>(
        &self,
        body: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        Call::BLOCKING.transaction(self, body)
    }
}

impl Call<'_> {
    /// [`Tenant::try_transaction`], as this call.
    pub fn transaction<T, E: From<Error>>(
        self,
        tenant: &Tenant,
        body: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        self.transaction_as(Action::Transaction, tenant, body)
    }

    /// A transaction that its user knows as `action`.
    pub(crate) fn transaction_as<T, E: From<Error>>(
        self,
        action: Action,
        tenant: &Tenant,
        body: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        tenant
            .state
            .observe((self, action), |trail| self.attempt_until_committed(tenant, trail, body))
    }

    fn attempt_until_committed<T, E: From<Error>>(
        self,
        tenant: &Tenant,
        trail: &Trail,
        mut body: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut retries = Retries::new(&tenant.state);
        loop {
            let pending = Pending::begin(self, &tenant.state)?;
            trail.clear();
            let mut transaction = Transaction {
                pending,
                written: Vec::new(),
                renewed: BTreeSet::new(),
                bytes: 0,
                is_time_frozen: false,
                durability: tenant.durability,
                trail: trail.clone(),
            };
            let outcome = retries.run(|| body(&mut transaction));
            let Transaction { mut pending, written, renewed, durability, is_time_frozen, .. } =
                transaction;
            pending.ignores_expiry = is_time_frozen && retries.is_often_outlived();
            let kept = written.into_iter().filter(|_| outcome.is_ok());
            let kept = Vec::from_iter(kept.map(|(family, own)| (family, own.entries())));
            let writes = Vec::from_iter(kept.iter().flat_map(|(family, entries)| {
                let is_renewed =
                    |key: &[u8]| !renewed.is_empty() && renewed.contains(&renewal(family, key));
                entries.iter().map(move |entry| Write {
                    family,
                    row: entry.row(),
                    is_renewal: is_renewed(entry.key()),
                })
            }));
            tenant.save_clock_if(self, || writes.iter().any(expires))?;
            match pending.commit(Call { durability, ..self }, &writes)? {
                Ok(unsynced) => {
                    drop(retries);
                    unsynced.wait(self, &tenant.state.meter)?;
                    return outcome;
                }
                Err(conflict) => retries.after_conflict(self, conflict)?,
            }
        }
    }
}

/// One attempt of [`Tenant::transaction`]. Its reads see its own writes, of which it holds at most
/// 256 MiB. Each operation means what it does on a [`Family`].
#[derive(derive_more::Debug)]
#[debug("Transaction({:?})", pending.view.tenant.name)]
pub struct Transaction {
    pending: Pending,
    written: Vec<(Arc<FamilyState>, OwnWrites)>,
    /// The keys of which it has changed only the expiry.
    renewed: BTreeSet<(usize, Key)>,
    bytes: usize,
    /// Whether times to live count from the moment that it reads at, and not from each call.
    is_time_frozen: bool,
    durability: Option<Durability>,
    pub(crate) trail: Trail,
}

impl Transaction {
    /// The key's value.
    pub fn get(&mut self, family: &Family, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        Ok(self.read_noted(family, key.as_ref(), Need::Value)?.map(|entry| entry.to_value()))
    }

    /// How long the key has left. `None` if it is absent.
    pub fn ttl(&mut self, family: &Family, key: impl AsRef<[u8]>) -> Result<Option<Ttl>> {
        let found = self.read_noted(family, key.as_ref(), Need::Description)?;
        Ok(found.map(|entry| entry.expiry.ttl(self.now_us())))
    }

    fn now_us(&self) -> u64 {
        let view = &self.pending.view;
        if self.is_time_frozen { view.now_us } else { view.tenant.env.clock.now_us() }
    }

    pub(crate) fn expiry_in(&self, ttl: Duration) -> Expiry {
        Expiry::after(self.now_us(), ttl)
    }

    /// Makes time stand still in it. Returns that moment by the wall clock, in microseconds.
    pub(crate) fn freeze_time(&mut self) -> u64 {
        self.is_time_frozen = true;
        self.now_us().saturating_sub(self.pending.view.tenant.env.clock.skew_us())
    }

    /// How many keys the family has, with its own writes. Any other write to it is then a conflict.
    #[cfg(feature = "documents")]
    pub(crate) fn count_keys(&mut self, family: &Family) -> Result<u64> {
        family.check_belongs_to(&self.pending.view.tenant)?;
        self.pending.will_scan(&family.state, &Bounds::ALL)?;
        let mut count = self.pending.view.count_rows(&family.state)?;
        let own = self.own(family).map(OwnWrites::entries);
        for entry in own.into_iter().flatten() {
            let was_there = self.pending.get(&family.state, entry.key(), Need::Description)?;
            count += u64::from(entry.expiry.is_live(|| self.pending.view.now_us));
            count = count.saturating_sub(was_there.is_some().into());
        }
        Ok(count)
    }

    fn read_noted(&mut self, family: &Family, key: &[u8], need: Need) -> Result<Option<Entry>> {
        let found = self.read(family, key, need)?;
        family.note(&self.trail, key, || effect_of_reading(&found));
        Ok(found)
    }

    /// Notes a write. Those to a collection are noted by the code that knows them as documents.
    fn note(&self, family: &Family, key: impl AsRef<[u8]>, effect: Effect) {
        if family.state.kind == Kind::Bytes {
            family.note(&self.trail, key.as_ref(), || effect);
        }
    }

    /// A read that is part of some other step, and so is not noted.
    pub(crate) fn get_row(&mut self, family: &Family, key: impl AsRef<[u8]>) -> Result<Found> {
        Ok(self
            .read(family, key.as_ref(), Need::Value)?
            .map(|entry| (entry.to_value(), entry.expiry)))
    }

    fn read(&mut self, family: &Family, key: &[u8], need: Need) -> Result<Option<Entry>> {
        family.check_belongs_to(&self.pending.view.tenant)?;
        limits::check_key(key)?;
        if let Some(entry) = self.own(family).and_then(|own| own.get(key)) {
            let live = entry.expiry.is_live(|| self.pending.view.now_us);
            return Ok(live.then_some(entry));
        }
        self.pending.get(&family.state, key, need)
    }

    fn own(&self, family: &Family) -> Option<&OwnWrites> {
        self.written
            .iter()
            .find(|(known, _)| Arc::ptr_eq(known, &family.state))
            .map(|(_, rows)| rows)
    }

    /// Every row of the family.
    pub fn iter(&mut self, family: &Family) -> Scan {
        self.scan(family, Bounds::ALL)
    }

    /// The rows whose keys start with `prefix`.
    pub fn prefix(&mut self, family: &Family, prefix: impl AsRef<[u8]>) -> Scan {
        self.scan(family, Bounds::prefix(prefix.as_ref()))
    }

    /// The rows within `bounds`. Any other write within them conflicts, even to a new key or past
    /// where the scan stopped.
    pub fn range(&mut self, family: &Family, bounds: impl KeyRange) -> Scan {
        self.scan(family, Bounds::of(bounds))
    }

    pub(crate) fn scan(&mut self, family: &Family, bounds: Bounds) -> Scan {
        let member = family.check_belongs_to(&self.pending.view.tenant);
        if let Err(error) = member.and_then(|()| self.pending.will_scan(&family.state, &bounds)) {
            return Scan::failed(error);
        }
        self.unwatched_scan(family, bounds)
    }

    #[cfg(feature = "documents")]
    pub(crate) fn view(&self) -> &crate::engine::View {
        &self.pending.view
    }

    /// A scan whose rows may change without a conflict.
    pub(crate) fn unwatched_scan(&self, family: &Family, bounds: Bounds) -> Scan {
        let own = self.own(family).map(OwnWrites::so_far);
        let open = |bounds| Scan::new(self.pending.view.clone(), family, bounds, own);
        match family.state.kind {
            Kind::Bytes => Scan::observed_in(Some(&self.trail), (family, bounds), open),
            _ => open(bounds),
        }
    }

    /// The row that a scan in `direction` meets first. Writes beyond it are no conflict.
    pub(crate) fn outermost(
        &mut self,
        family: &Family,
        direction: Direction,
    ) -> Result<Option<(Value, Value)>> {
        let found = self.unwatched_scan(family, Bounds::ALL).row(direction).transpose()?;
        let reached = found
            .as_ref()
            .map_or(Bound::Unbounded, |(key, _)| Bound::Included(Key::from_slice(key)));
        let read = match direction {
            Direction::Ascending => Bounds { end: reached, ..Bounds::ALL },
            Direction::Descending => Bounds { start: reached, ..Bounds::ALL },
        };
        self.pending.will_scan(&family.state, &read).map(|()| found)
    }

    /// Sets the key, and clears any expiry.
    pub fn set(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<()> {
        self.set_row(family, &key, &value, Expiry::NEVER)?;
        self.note(family, key, Effect::new(Operation::Set, value.as_ref().len()));
        Ok(())
    }

    /// Sets the key until `ttl` from now.
    pub fn set_with_ttl(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        self.set_row(family, &key, &value, self.expiry_in(ttl))?;
        self.note(family, key, Effect::new(Operation::Set, value.as_ref().len()).until(Some(ttl)));
        Ok(())
    }

    /// Removes the key, if it is there.
    pub fn delete(&mut self, family: &Family, key: impl AsRef<[u8]>) -> Result<()> {
        self.set_row(family, &key, [], Expiry::DELETED)?;
        self.note(family, key, Effect::new(Operation::Delete, 0));
        Ok(())
    }

    /// Makes the key expire `ttl` from now. `false` if it is absent.
    pub fn expire(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<bool> {
        self.note(family, &key, Effect::new(Operation::Expire, 0).until(Some(ttl)));
        let Some((value, _)) = self.get_row(family, &key)? else { return Ok(false) };
        self.renew_row(family, Row::new(key.as_ref(), &value, self.expiry_in(ttl))).map(|()| true)
    }

    /// Makes the key last. `true` if that removed an expiry.
    pub fn persist(&mut self, family: &Family, key: impl AsRef<[u8]>) -> Result<bool> {
        self.note(family, &key, Effect::new(Operation::Expire, 0));
        match self.get_row(family, &key)? {
            None | Some((_, Expiry::NEVER)) => Ok(false),
            Some((value, _)) => {
                self.renew_row(family, Row::lasting(key.as_ref(), &value)).map(|()| true)
            }
        }
    }

    /// Adds to a counter and returns the sum. Keeps any expiry.
    pub fn incr(&mut self, family: &Family, key: impl AsRef<[u8]>, by: i64) -> Result<i64> {
        let (current, expiry) = self.get_row(family, &key)?.unzip();
        let (sum, text) = counter::add(key.as_ref(), current.as_deref(), by)?;
        self.note(family, &key, Effect::new(Operation::Incr, 0));
        self.set_row(family, key, text, expiry.unwrap_or(Expiry::NEVER)).map(|()| sum)
    }

    pub(crate) fn set_row(
        &mut self,
        family: &Family,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        expiry: Expiry,
    ) -> Result<()> {
        self.put(family, Row::new(key.as_ref(), value.as_ref(), expiry))
    }

    /// Writes a row that has the key's present value.
    pub(crate) fn renew_row(&mut self, family: &Family, row: Row<'_>) -> Result<()> {
        let renewal = renewal(&family.state, row.key);
        let keeps_value = self.renewed.contains(&renewal)
            || self.own(family).is_none_or(|own| own.get(row.key).is_none());
        self.put(family, row).map(|()| self.renewed.extend(keeps_value.then_some(renewal)))
    }

    /// Fails unless all of these rows would fit, so that a caller can write all of them or none.
    #[cfg(feature = "documents")]
    pub(crate) fn check_room<'a>(
        &self,
        rows: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<()> {
        limits::check_batch(
            rows.fold(self.bytes, |sum, (key, value)| sum + limits::batch_bytes(key, value)),
        )
    }

    fn put(&mut self, family: &Family, row: Row<'_>) -> Result<()> {
        family.check_belongs_to(&self.pending.view.tenant)?;
        limits::check_row(row.key, row.value)?;
        family.check_usable()?;
        let known = self.written.iter().position(|(known, _)| Arc::ptr_eq(known, &family.state));
        let index = known.unwrap_or_else(|| {
            self.written.push((family.state.clone(), OwnWrites::default()));
            self.written.len() - 1
        });
        let own = &mut self.written[index].1;
        let replaced =
            own.get(row.key).map_or(0, |old| limits::batch_bytes(row.key, old.row().value));
        let bytes = self.bytes - replaced + limits::batch_bytes(row.key, row.value);
        limits::check_batch(bytes)?;
        self.bytes = bytes;
        own.insert(Entry::new(row));
        self.durability = family.strengthen(self.durability);
        if !self.renewed.is_empty() {
            self.renewed.remove(&renewal(&family.state, row.key));
        }
        Ok(())
    }
}

fn renewal(family: &Arc<FamilyState>, key: &[u8]) -> (usize, Key) {
    (Arc::as_ptr(family).addr(), key.into())
}
