//! The iterator over a range.

use super::family::Family;
use crate::engine::read::scan::OwnView;
use crate::engine::{Cursor, View};
use crate::model::{Bounds, Direction, Error, Result, Value};
use std::iter::FusedIterator;
use std::sync::Arc;

enum State {
    Open(Box<Cursor>),
    Failed(Error),
    Done,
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
        let State::Open(cursor) = &mut self.0 else { return self.end(None).map(Err) };
        let error = match cursor.next_row(direction) {
            Ok(Some(row)) => {
                return Some(Ok((Value::copy_of(row.key), Value::part_of(row.bytes, row.value))));
            }
            ended => ended.err(),
        };
        self.end(error).map(Err)
    }

    #[inline]
    fn key(&mut self, direction: Direction) -> Option<Result<Value>> {
        let State::Open(cursor) = &mut self.0 else { return self.end(None).map(Err) };
        let error = match cursor.next_key(direction) {
            Ok(Some(key)) => return Some(Ok(Value::copy_of(key))),
            ended => ended.err(),
        };
        self.end(error).map(Err)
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
