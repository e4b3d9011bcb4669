//! A family's operations on many keys.

use super::family::{Family, FamilyCall};
use super::scan::Scan;
use crate::engine::Write;
use crate::engine::catalog::families;
use crate::model::{Bounds, Direction, Key, KeyRange, Result, Row, Value, limits};
use std::ops::Bound;

/// How much of a range one atomic step deletes.
const DELETE_STEP_BYTES: usize = 128 << 10;

impl Family {
    /// The keys' values, all as of one moment, in the order given.
    pub fn get_many<K: AsRef<[u8]>>(
        &self,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Option<Value>>> {
        self.tenant.snapshot()?.get_many(self, keys)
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
        match self.tenant.snapshot() {
            Ok(snapshot) => Scan::new(snapshot.view, self, bounds, None),
            Err(error) => Scan::failed(error),
        }
    }

    /// Removes the keys within `bounds`, in bounded memory.
    ///
    /// It works upwards in atomic steps of some thousand keys, and is not atomic as a whole: a
    /// reader, or a crash, can find only the low end of the range gone. A key that is written
    /// during the call may be removed or not. [`Family::clear`] and transactions are atomic.
    pub fn delete_range(&self, bounds: impl KeyRange) -> Result<()> {
        self.delete_within(Bounds::of(bounds))
    }

    pub(crate) fn delete_within(&self, mut rest: Bounds) -> Result<()> {
        loop {
            let (mut keys, bytes) = despite_reopening(|| {
                let (mut scan, mut keys, mut bytes) = (self.scan(rest.clone()), Vec::new(), 0);
                while bytes < DELETE_STEP_BYTES {
                    let Some(entry) = scan.step(Direction::Ascending).transpose()? else { break };
                    bytes += size_of::<Key>() + entry.key().len();
                    keys.push(Key::from_slice(entry.key()));
                }
                Ok((keys, bytes))
            })?;
            self.delete_many(&keys)?;
            match keys.pop().filter(|_| bytes >= DELETE_STEP_BYTES) {
                Some(last) => rest.start = Bound::Excluded(last),
                None => return Ok(()),
            }
        }
    }
}

impl FamilyCall<'_> {
    pub(crate) fn write_many<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        row: impl Fn(&T) -> Row<'_>,
    ) -> Result<()> {
        let (family, items) = (self.family, gather(items, &row)?);
        if items.is_empty() {
            return family.check_usable();
        }
        let writes = items.iter().map(|item| Write { family: &family.state, row: row(item) });
        family.tenant.write(self.call, &Vec::from_iter(writes))
    }

    /// See [`Family::clear`].
    pub fn clear(&self) -> Result<()> {
        families::clear(self.call, &self.family.tenant.state, &self.family.state)
    }

    /// If `decode` fails, the row stays.
    pub(super) fn pop<T>(
        &self,
        direction: Direction,
        decode: impl Fn((Value, Value)) -> Result<T>,
    ) -> Result<Option<T>> {
        despite_reopening(|| {
            self.call.transaction(&self.family.tenant, |txn| {
                let Some(entry) = txn.outermost(self.family, direction)? else { return Ok(None) };
                txn.delete(self.family, entry.key())?;
                decode((entry.to_key(), entry.to_value())).map(Some)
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
