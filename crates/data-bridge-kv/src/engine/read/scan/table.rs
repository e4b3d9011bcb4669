//! A table as a view has it: the keys of its deltas, merged with the rows of its header.

use super::live::{Layer, Seen};
use crate::engine::memory::dirty_keys::KeyIter;
use crate::engine::read::view::View;
use crate::engine::{Call, Generation};
use crate::model::{Bounds, Direction, Entry, Key, Merge, Result};
use crate::observe::{Counter, Stage};
use smallvec::SmallVec;
use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;

pub(super) struct TableRows {
    view: Arc<View>,
    table: Generation,
    direction: Direction,
    dirty: SmallVec<[Peekable<KeyIter>; 2]>,
    base: Peekable<Merge<'static>>,
}

impl TableRows {
    /// It yields nothing before the first seek.
    pub fn new(view: Arc<View>, table: Generation, direction: Direction) -> TableRows {
        let base = Merge::new(Vec::new(), direction).peekable();
        TableRows { view, table, direction, dirty: SmallVec::new(), base }
    }

    /// Takes the next dirty key, unless a row of the base, or its error, comes first.
    #[inline]
    fn take_dirty(&mut self) -> Option<Key> {
        let direction = self.direction;
        let heads = self.dirty.iter_mut().filter_map(|keys| keys.peek());
        let key = heads.min_by(|a, b| direction.order(a, b))?;
        let is_next = self.base.peek().is_none_or(|row| {
            row.as_ref().is_ok_and(|row| direction.order(key, row.key()).is_le())
        });
        let key = is_next.then(|| Key::from_slice(key))?;
        self.dirty.iter_mut().for_each(|keys| drop(keys.next_if_eq(&key)));
        Some(key)
    }

    #[inline]
    fn judge(&self, entry: Entry) -> Seen {
        if self.view.is_live(entry.expiry) {
            return Seen::Live(entry);
        }
        self.dead(Key::from_slice(entry.key()))
    }

    fn dead(&self, key: Key) -> Seen {
        self.view.tenant.counters.add(Counter::DeadRows, 1);
        Seen::Dead(key)
    }
}

impl Layer for TableRows {
    fn seek(&mut self, bounds: &Bounds) -> Result<()> {
        let (view, table, direction) = (&self.view, self.table, self.direction);
        let mut layers = Vec::new();
        self.dirty.clear();
        if !bounds.is_empty() {
            if view.header.has(table.id) {
                view.own_call().check_may_block()?;
            }
            let indexes = view.deltas.iter().filter_map(|delta| delta.keys(table.cache_id));
            self.dirty.extend(indexes.map(|keys| keys.range(bounds.clone(), direction).peekable()));
            let seek = || view.header.scan(table.id, bounds, direction);
            layers = view.tenant.time(Stage::BaseRead, seek)?;
        }
        self.base = Merge::new(layers, direction).peekable();
        Ok(())
    }

    #[inline]
    fn step(&mut self) -> Result<Option<Seen>> {
        let Some(key) = self.take_dirty() else {
            return Ok(self.base.next().transpose()?.map(|entry| self.judge(entry)));
        };
        let older = self.base.next_if(|row| row.as_ref().is_ok_and(|row| *row.key() == *key));
        let address = self.view.tenant.env.memory.shards.address(self.table.cache_id, &key);
        Ok(Some(match self.view.in_memory(self.call(), &address)?.or(older.transpose()?) {
            Some(entry) => self.judge(entry),
            None => self.dead(key),
        }))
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
