//! A family's operations on many keys.

use super::family::{Family, FamilyCall};
use super::scan::Scan;
use crate::engine::Write;
use crate::engine::catalog::families;
use crate::engine::write::range::delete_range;
use crate::model::{Bounds, Direction, Expiry, KeyRange, Result, Row, Span, Value, limits};
use crate::observe::{Action, Effect, Operation};

impl Family {
    /// The keys' values, all as of one moment, in the order given.
    pub fn get_many<K: AsRef<[u8]>>(
        &self,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Option<Value>>> {
        self.blocking().get_many(keys)
    }

    /// Sets all the rows or none, and clears their expiries. At most 256 MiB.
    pub fn set_many<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &self,
        rows: impl IntoIterator<Item = (K, V)>,
    ) -> Result<()> {
        self.blocking().write_many(rows, |(key, value)| Row::lasting(key.as_ref(), value.as_ref()))
    }

    /// Removes all the keys or none.
    pub fn delete_many<K: AsRef<[u8]>>(&self, keys: impl IntoIterator<Item = K>) -> Result<()> {
        self.blocking().write_many(keys, |key| Row::deleted(key.as_ref()))
    }

    /// Removes every key, atomically. It takes the same time however many there are.
    pub fn clear(&self) -> Result<()> {
        self.blocking().clear()
    }

    /// Removes the first row and returns it, atomically, so no two callers get the same row. The
    /// cost does not grow with the rows that were deleted before it.
    ///
    /// ```
    /// let jobs = data_bridge_kv::Store::in_memory()?.family("jobs")?;
    /// jobs.set_many([("001", "wash"), ("002", "dry")])?;
    /// let (key, job) = jobs.pop_first()?.unwrap();
    /// assert!(key == "001" && job == "wash" && !jobs.contains("001")?);
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn pop_first(&self) -> Result<Option<(Value, Value)>> {
        self.blocking().pop(Direction::Ascending, Ok)
    }

    /// As [`Family::pop_first`], for the last row.
    pub fn pop_last(&self) -> Result<Option<(Value, Value)>> {
        self.blocking().pop(Direction::Descending, Ok)
    }

    /// Every row.
    pub fn iter(&self) -> Scan {
        self.scan(Bounds::ALL)
    }

    /// The rows whose keys start with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Scan {
        self.scan(Bounds::prefix(prefix.as_ref()))
    }

    /// The rows within `bounds`. Reversed bounds give none.
    pub fn range(&self, bounds: impl KeyRange) -> Scan {
        self.scan(Bounds::of(bounds))
    }

    pub(crate) fn scan(&self, bounds: Bounds) -> Scan {
        Scan::observed(self, bounds, |bounds| match self.tenant.snapshot() {
            Ok(snapshot) => Scan::new(snapshot.view, self, bounds, None),
            Err(error) => Scan::failed(error),
        })
    }

    /// Removes the keys within `bounds`, atomically. It takes the same time however many there are;
    /// the next checkpoint frees their space.
    pub fn delete_range(&self, bounds: impl KeyRange) -> Result<()> {
        self.blocking().delete_range(&Bounds::of(bounds))
    }
}

impl FamilyCall<'_> {
    pub(super) fn get_many(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Option<Value>>> {
        let FamilyCall { call, family } = *self;
        family.tenant.state.observe((call, Action::Get), |trail| {
            family.tenant.snapshot_in(call)?.read_many(*self, keys, trail)
        })
    }

    pub(crate) fn write_many<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        row: impl Fn(&T) -> Row<'_>,
    ) -> Result<()> {
        let (family, items) = (self.family, gather(items, &row)?);
        let action = match items.first().map(|first| row(first).expiry) {
            None => return family.check_usable(),
            Some(Expiry::DELETED) => Action::Delete,
            Some(_) => Action::Set,
        };
        let writes = items.iter().map(|item| Write::new(&family.state, row(item)));
        family.tenant.write((self.call, action), &Vec::from_iter(writes))
    }

    /// See [`Family::clear`].
    pub fn clear(&self) -> Result<()> {
        let clear = || families::clear(self.call, &self.family.tenant.state, &self.family.state);
        self.observe((Action::Delete, &[]), clear, |()| Effect::new(Operation::Clear, 0))
    }

    pub(crate) fn delete_range(&self, bounds: &Bounds) -> Result<()> {
        let Family { tenant, state } = self.family;
        let Some(span) = Span::of(bounds) else { return self.family.check_usable() };
        let (call, tenant) = (self.call, &tenant.state);
        let delete = || delete_range(call, tenant, state, &span)?.wait(call, &tenant.meter);
        let effect = Effect::new(Operation::DeleteRange, 0);
        self.observe((Action::Delete, bounds.first_key()), delete, |()| effect)
    }

    /// If `decode` fails, the row stays.
    pub(super) fn pop<T>(
        &self,
        direction: Direction,
        decode: impl Fn((Value, Value)) -> Result<T>,
    ) -> Result<Option<T>> {
        despite_reopening(|| {
            self.call.transaction(&self.family.tenant, |txn| {
                let Some(row) = txn.outermost(self.family, direction)? else { return Ok(None) };
                txn.delete(self.family, &row.0)?;
                decode(row).map(Some)
            })
        })
    }
}

/// Runs `read` again if a failed checkpoint has ended its snapshot, as one on a full disk does.
fn despite_reopening<T>(read: impl Fn() -> Result<T>) -> Result<T> {
    let again = |outcome: Result<T>, _| match outcome {
        Err(error) if error.is_stale() => read(),
        outcome => outcome,
    };
    (0..3).fold(read(), again)
}

/// Collects rows, and stops at the first that is past a limit.
pub(crate) fn gather<T>(
    items: impl IntoIterator<Item = T>,
    row: impl Fn(&T) -> Row<'_>,
) -> Result<Vec<T>> {
    let mut bytes = 0;
    let check = |item: T| {
        let Row { key, value, .. } = row(&item);
        limits::check_row(key, value)?;
        bytes += limits::batch_bytes(key, value);
        limits::check_batch(bytes).map(|()| item)
    };
    items.into_iter().map(check).collect()
}
