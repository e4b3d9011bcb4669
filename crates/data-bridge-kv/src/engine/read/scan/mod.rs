//! A scan gives the live rows of a view from either end, a row at a time.

mod live;
mod own;
mod table;

use super::view::View;
use crate::engine::FamilyState;
use crate::model::{Bounds, Direction, Entry, Result};
use crate::observe::{Operation, Use};
use live::Live;
use own::Overlaid;
pub use own::{OwnView, OwnWrites};
use std::ops::Bound;
use std::sync::Arc;
use table::TableRows;

/// The rows as one end meets them.
enum Rows {
    /// The family is newer than the view.
    None,
    Stored(Box<Live<TableRows>>),
    Overlaid(Box<Live<Overlaid>>),
}

/// The rows of a range that neither end has yielded yet.
pub struct Cursor {
    view: Arc<View>,
    family: Arc<FamilyState>,
    bounds: Bounds,
    own: Option<OwnView>,
    yielded: usize,
    /// For each direction, once it is used: its rows, and the last entry that it yielded.
    ends: [Option<(Rows, Option<Entry>)>; 2],
}

impl Cursor {
    pub fn new(
        view: Arc<View>,
        family: Arc<FamilyState>,
        bounds: Bounds,
        own: Option<OwnView>,
    ) -> Result<Cursor> {
        view.check_family(&family)?;
        Ok(Cursor { view, family, bounds, own, ends: [None, None], yielded: 0 })
    }

    fn rows(&self, direction: Direction) -> Result<Rows> {
        let (view, bounds) = (&self.view, &self.bounds);
        let stored = view.table(view.own_call(), &self.family)?.map(|table| {
            Live::new(TableRows::new(view.clone(), table, direction), bounds.clone(), direction)
        });
        let Some(own) = self.own.clone() else {
            let stored = stored.map(Live::seek_to_start).transpose()?;
            return Ok(stored.map_or(Rows::None, |stored| Rows::Stored(Box::new(stored))));
        };
        let overlaid = Overlaid::new(view.clone(), own, stored, direction);
        Ok(Rows::Overlaid(Box::new(
            Live::new(overlaid, bounds.clone(), direction).seek_to_start()?,
        )))
    }

    /// The next live entry from one end.
    pub fn step(&mut self, direction: Direction) -> Result<Option<Entry>> {
        let found = self.advance(direction);
        // A base that was closed under the scan gives a less useful error than this.
        self.view.check()?;
        self.yielded += usize::from(matches!(found, Ok(Some(_))));
        found
    }

    fn advance(&mut self, direction: Direction) -> Result<Option<Entry>> {
        let (this, other) = (direction as usize, 1 - direction as usize);
        if self.ends[this].is_none() {
            self.ends[this] = Some((self.rows(direction)?, None));
        }
        let Ok([Some((rows, last)), opposite]) = self.ends.get_disjoint_mut([this, other]) else {
            return Ok(None);
        };
        let found = match rows {
            Rows::None => None,
            Rows::Stored(rows) => rows.next()?,
            Rows::Overlaid(rows) => rows.next()?,
        };
        let limit = opposite.as_ref().and_then(|(_, last)| last.as_ref());
        let is_new =
            |entry: &Entry| limit.is_none_or(|met| direction.order(entry.key(), met.key()).is_lt());
        Ok(found.filter(is_new).map(|entry| last.insert(entry).clone()))
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.view.tenant.env.observer.operation(|| {
            let key = match &self.bounds.start {
                Bound::Included(key) | Bound::Excluded(key) => &key[..],
                Bound::Unbounded => &[],
            };
            let (tenant, family, size) =
                (&*self.view.tenant.name, &*self.family.name, self.yielded);
            (Use { operation: Operation::Scan, tenant, family, key, size, further: false }, None)
        });
    }
}
