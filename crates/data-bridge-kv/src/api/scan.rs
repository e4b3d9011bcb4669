//! The iterator over a range.

use super::family::Family;
use super::scan_tally::ScanTally;
use crate::engine::read::scan::OwnView;
use crate::engine::{Cursor, View};
use crate::model::{Bounds, Direction, Error, Kind, Result, Value};
use crate::observe::Trail;
use std::iter::FusedIterator;
use std::sync::Arc;

enum State {
    Open(Box<Cursor>),
    Observed(Box<ObservedScan>),
    Failed(Error),
    Done,
}

/// A scan whose rows and time are counted.
struct ObservedScan {
    scan: Scan,
    tally: ScanTally,
}

/// Keys and values in key order, from either end, as they were when the scan was made.
///
/// It reads lazily, in bounded memory, and blocks no writer. An error is its last item. Like a
/// [`Snapshot`](crate::Snapshot), it keeps old versions until it ends or is dropped.
///
/// ```
/// let events = data_bridge_kv::Store::in_memory()?.family("events")?;
/// events.set_many([("2026-01", "a"), ("2026-02", "b"), ("2027-01", "c")])?;
/// let (key, value) = events.prefix("2026-").next_back().unwrap()?;
/// assert!(key == "2026-02" && value == "b");
/// # Ok::<(), data_bridge_kv::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("Scan {{ done: {} }}", matches!(_0, State::Done))]
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Scan(State);

impl Scan {
    pub(crate) fn new(
        view: Arc<View>,
        family: &Family,
        bounds: Bounds,
        own: Option<OwnView>,
    ) -> Scan {
        let cursor = family
            .check_belongs_to(&view.tenant)
            .and_then(|()| Cursor::new(view, family.state.clone(), bounds, own));
        cursor.map_or_else(Scan::failed, |cursor| Scan(State::Open(Box::new(cursor))))
    }

    pub(crate) fn failed(error: Error) -> Scan {
        Scan(State::Failed(error))
    }

    /// The scan that `open` makes, as a call of the user's if `family` is one of theirs.
    #[inline]
    pub(super) fn observed(
        family: &Family,
        bounds: Bounds,
        open: impl FnOnce(Bounds) -> Scan,
    ) -> Scan {
        match family.state.kind {
            Kind::Bytes => Scan::observed_in(None, (family, bounds), open),
            _ => open(bounds),
        }
    }

    /// The scan that `open` makes, as a step on `trail` or else as a call of its own.
    #[inline]
    pub(crate) fn observed_in(
        trail: Option<&Trail>,
        (family, bounds): (&Family, Bounds),
        open: impl FnOnce(Bounds) -> Scan,
    ) -> Scan {
        let tally = family
            .tenant
            .state
            .env
            .observer
            .wants_calls()
            .then(|| ScanTally::begin(family, &bounds, trail));
        let scan = open(bounds);
        let Some(mut tally) = tally else { return scan };
        tally.opened();
        Scan(State::Observed(Box::new(ObservedScan { scan, tally })))
    }

    /// The same rows' keys. No value is read for them.
    ///
    /// ```
    /// let files = data_bridge_kv::Store::in_memory()?.family("files")?;
    /// files.set("2026/report.pdf", vec![0; 1 << 20])?;
    /// assert_eq!(files.prefix("2026/").keys().next().unwrap()?, "2026/report.pdf");
    /// # Ok::<(), data_bridge_kv::Error>(())
    /// ```
    pub fn keys(self) -> Keys {
        Keys(self)
    }

    /// A row is large, so it is built once, in the place where the caller takes it.
    #[inline]
    pub(crate) fn row(&mut self, direction: Direction) -> Option<Result<(Value, Value)>> {
        let State::Open(cursor) = &mut self.0 else {
            return self.other(|scan| scan.row(direction));
        };
        let error = match cursor.next_row(direction) {
            Ok(Some(row)) => {
                return Some(Ok((Value::copy_of(row.key), Value::part_of(row.bytes, row.value))));
            }
            ended => ended.err(),
        };
        self.end(error).map(Err)
    }

    /// What `take` makes of the next key and value, neither of which is copied for it.
    #[cfg(feature = "documents")]
    #[inline]
    pub(crate) fn lend<T>(
        &mut self,
        direction: Direction,
        take: impl FnOnce(&[u8], &[u8]) -> T,
    ) -> Option<Result<T>> {
        let State::Open(cursor) = &mut self.0 else {
            return Some(self.row(direction)?.map(|(key, value)| take(&key, &value)));
        };
        let error = match cursor.next_row(direction) {
            Ok(Some(row)) => return Some(Ok(take(row.key, &row.bytes[row.value]))),
            ended => ended.err(),
        };
        self.end(error).map(Err)
    }

    #[inline]
    fn key(&mut self, direction: Direction) -> Option<Result<Value>> {
        let State::Open(cursor) = &mut self.0 else {
            return self.other(|scan| scan.key(direction));
        };
        let error = match cursor.next_key(direction) {
            Ok(Some(key)) => return Some(Ok(Value::copy_of(key))),
            ended => ended.err(),
        };
        self.end(error).map(Err)
    }

    /// The next item of a scan that is observed, has failed or is over.
    #[inline(never)]
    fn other<T>(&mut self, next: impl FnOnce(&mut Scan) -> Option<Result<T>>) -> Option<Result<T>> {
        let State::Observed(observed) = &mut self.0 else { return self.end(None).map(Err) };
        let item = observed.tally.count(|| next(&mut observed.scan));
        if !matches!(item, Some(Ok(_))) {
            self.0 = State::Done;
        }
        item
    }

    /// Lets its view go, and returns the error that is its last item, if any.
    #[cold]
    fn end(&mut self, error: Option<Error>) -> Option<Error> {
        match std::mem::replace(&mut self.0, State::Done) {
            State::Failed(error) => Some(error),
            _ => error,
        }
    }
}

impl Iterator for Scan {
    type Item = Result<(Value, Value)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.row(Direction::Ascending)
    }
}

impl DoubleEndedIterator for Scan {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.row(Direction::Descending)
    }
}

impl FusedIterator for Scan {}

/// The keys of a [`Scan`].
#[derive(Debug)]
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Keys(Scan);

impl Iterator for Keys {
    type Item = Result<Value>;

    fn next(&mut self) -> Option<Result<Value>> {
        self.0.key(Direction::Ascending)
    }
}

impl DoubleEndedIterator for Keys {
    fn next_back(&mut self) -> Option<Result<Value>> {
        self.0.key(Direction::Descending)
    }
}

impl FusedIterator for Keys {}
