//! A table as a view has it: the keys of its deltas, merged with the rows of its header.

use super::live::{Layer, Seen};
use crate::base::Rows;
use crate::engine::memory::dirty_keys::KeyIter;
use crate::engine::read::view::View;
use crate::engine::{Call, Generation};
use crate::model::{Bounds, Direction, Entry, Expiry, Key, Lent, Result, Row, Tombstones};
use crate::observe::{Counter, Stage};
use smallvec::SmallVec;
use std::iter::Peekable;
use std::ops::{Bound, Range};
use std::sync::Arc;

/// Where the header's rows stand.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Passed,
    /// At a row that is still to come.
    Ahead,
    Ended,
}

/// The row that it is at.
enum At {
    Base,
    Memory(Entry),
}

pub(super) struct TableRows {
    /// Declared before the view, which holds their header.
    rows: Rows,
    view: Arc<View>,
    table: Generation,
    direction: Direction,
    tombstones: Option<(Tombstones, Bounds)>,
    dirty: SmallVec<[Peekable<KeyIter>; 2]>,
    base: Base,
    at: At,
}

impl TableRows {
    /// It yields nothing before the first seek.
    #[inline]
    pub fn new(view: Arc<View>, table: Generation, direction: Direction) -> TableRows {
        let (rows, dirty) = (view.header.scan(direction), SmallVec::new());
        let tombstones = view.tombstones(table.cache_id).map(|it| (it.clone(), Bounds::ALL));
        TableRows {
            rows,
            view,
            table,
            direction,
            tombstones,
            dirty,
            base: Base::Ended,
            at: At::Base,
        }
    }

    /// Takes the next dirty key, unless a row of the base comes first.
    #[inline]
    fn take_dirty(&mut self) -> Option<Key> {
        let direction = self.direction;
        let heads = self.dirty.iter_mut().filter_map(|keys| keys.peek());
        let key = heads.min_by(|a, b| direction.order(a, b))?;
        let is_next = self.base != Base::Ahead || direction.order(key, self.rows.key()).is_le();
        let key = is_next.then(|| Key::from_slice(key))?;
        self.dirty.iter_mut().for_each(|keys| drop(keys.next_if_eq(&key)));
        Some(key)
    }

    fn step_to_dirty(&mut self, key: Key) -> Result<Seen> {
        let is_stored = self.base == Base::Ahead && *self.rows.key() == *key;
        let address = self.view.tenant.env.memory.shards.address(self.table.cache_id, &key);
        match self.view.in_memory(self.call(), &address)? {
            None if is_stored => return self.step_to_stored(),
            None => self.at = At::Memory(Entry::new(Row::deleted(&key))),
            Some(entry) => self.at = At::Memory(entry),
        }
        if is_stored {
            self.base = Base::Passed;
        }
        Ok(self.judge())
    }

    #[inline]
    fn step_to_stored(&mut self) -> Result<Seen> {
        (self.base, self.at) = (Base::Passed, At::Base);
        if self.tombstones.is_some() {
            self.skip_deleted_range()?;
        }
        Ok(self.judge())
    }

    /// If a tombstone hides the header's row, that row is dead, and the rest of its range is skipped.
    #[cold]
    fn skip_deleted_range(&mut self) -> Result<()> {
        let (view, Some((tombstones, bounds))) = (&self.view, &self.tombstones) else {
            return Ok(());
        };
        let covering = tombstones.covering(self.rows.key());
        let Some((span, deleter)) = covering.filter(|(_, deleter)| view.header.position < *deleter)
        else {
            return Ok(());
        };
        view.depend_on(view.own_call(), *deleter)?;
        self.at = At::Memory(Entry::new(Row::deleted(self.rows.key())));
        let rest = match (self.direction, span.end.clone()) {
            (Direction::Ascending, Some(end)) => {
                Bounds { start: Bound::Included(end), ..bounds.clone() }
            }
            (Direction::Descending, _) => {
                Bounds { end: Bound::Excluded(span.start.clone()), ..bounds.clone() }
            }
            (Direction::Ascending, None) => {
                self.base = Base::Ended;
                return Ok(());
            }
        };
        view.header.seek(&mut self.rows, self.table.id, &rest)
    }

    #[inline]
    fn judge(&self) -> Seen {
        if self.view.is_live(self.expiry()) {
            return Seen::Live;
        }
        self.view.tenant.counters.add(Counter::DeadRows, 1);
        Seen::Dead
    }
}

impl Layer for TableRows {
    fn seek(&mut self, bounds: &Bounds) -> Result<()> {
        let (view, table, direction) = (&self.view, self.table, self.direction);
        self.dirty.clear();
        self.base = Base::Ended;
        if bounds.is_empty() {
            return Ok(());
        }
        let indexes = view.deltas.iter().filter_map(|delta| delta.keys(table.cache_id));
        self.dirty.extend(indexes.map(|keys| keys.range(bounds.clone(), direction).peekable()));
        self.tombstones.iter_mut().for_each(|(_, within)| within.clone_from(bounds));
        if view.header.has(table.id) {
            view.own_call().check_may_block()?;
            view.tenant
                .time(Stage::BaseRead, || view.header.seek(&mut self.rows, table.id, bounds))?;
            self.base = Base::Passed;
        }
        Ok(())
    }

    #[inline]
    fn step(&mut self) -> Result<Option<Seen>> {
        if self.base == Base::Passed {
            self.base = if self.rows.step()? { Base::Ahead } else { Base::Ended };
        }
        match (!self.dirty.is_empty()).then(|| self.take_dirty()).flatten() {
            Some(key) => self.step_to_dirty(key).map(Some),
            None if self.base == Base::Ahead => self.step_to_stored().map(Some),
            None => Ok(None),
        }
    }

    #[inline]
    fn key(&self) -> &[u8] {
        match &self.at {
            At::Base => self.rows.key(),
            At::Memory(entry) => entry.key(),
        }
    }

    #[inline]
    fn expiry(&self) -> Expiry {
        match &self.at {
            At::Base => self.rows.expiry(),
            At::Memory(entry) => entry.expiry,
        }
    }

    #[inline]
    fn lend(&mut self) -> Result<Lent<'_>> {
        match &mut self.at {
            At::Base => self.rows.lend(),
            At::Memory(entry) => {
                if entry.is_pointer {
                    *entry = self.view.open.values.resolve(entry.clone(), self.view.on_miss())?;
                }
                Ok(entry.lend())
            }
        }
    }

    fn cross(&self, key: &[u8]) -> Result<Option<Key>> {
        self.view.cross_gap(self.table.cache_id, key, self.direction)
    }

    fn report(&self, keys: Range<Key>) {
        self.view.report_gap(self.table.cache_id, keys);
    }

    fn call(&self) -> Call<'static> {
        self.view.own_call()
    }
}
