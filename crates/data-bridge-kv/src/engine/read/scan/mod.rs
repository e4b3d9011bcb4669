//! A scan gives the live rows of a view from either end, a row at a time.

mod live;
mod own;
mod table;

use super::view::View;
use crate::engine::FamilyState;
use crate::model::{Bounds, Direction, Lent, Result};
use live::{Layer, Live};
use own::Overlaid;
pub use own::{OwnView, OwnWrites};
use std::sync::Arc;
use table::TableRows;

/// The rows as one end meets them.
enum Rows {
    Unused,
    Stored(Box<Live<TableRows>>),
    Overlaid(Box<Live<Overlaid>>),
}

impl Rows {
    #[inline]
    fn key(&self) -> Option<&[u8]> {
        match self {
            Rows::Unused => None,
            Rows::Stored(rows) => Some(rows.layer.key()),
            Rows::Overlaid(rows) => Some(rows.layer.key()),
        }
    }
}

/// The rows of a range that neither end has yielded yet.
pub struct Cursor {
    view: Arc<View>,
    family: Arc<FamilyState>,
    bounds: Bounds,
    own: Option<OwnView>,
    /// For each direction. One that has been used is at the last row that it yielded.
    ends: [Rows; 2],
}

impl Cursor {
    pub fn new(
        view: Arc<View>,
        family: Arc<FamilyState>,
        bounds: Bounds,
        own: Option<OwnView>,
    ) -> Result<Cursor> {
        view.check_family(&family)?;
        Ok(Cursor { view, family, bounds, own, ends: [Rows::Unused, Rows::Unused] })
    }

    /// It stays unused if the family is newer than the view, and so has no rows.
    #[cold]
    fn start(&mut self, direction: Direction) -> Result<()> {
        let (view, bounds) = (&self.view, &self.bounds);
        let table = view.table(view.own_call(), &self.family)?;
        let stored = |table| {
            Live::new(TableRows::new(view.clone(), table, direction), bounds.clone(), direction)
        };
        let end = &mut self.ends[direction as usize];
        *end = match (self.own.clone(), table) {
            (None, None) => Rows::Unused,
            (None, Some(table)) => Rows::Stored(Box::new(stored(table))),
            (Some(own), table) => {
                let overlaid = Overlaid::new(view.clone(), own, table.map(stored), direction);
                Rows::Overlaid(Box::new(Live::new(overlaid, bounds.clone(), direction)))
            }
        };
        match end {
            Rows::Unused => Ok(()),
            Rows::Stored(rows) => rows.seek_to_start(),
            Rows::Overlaid(rows) => rows.seek_to_start(),
        }
    }

    /// The next live row from one end. After `None` or an error, nothing more may be asked for.
    #[inline]
    pub fn next_row(&mut self, direction: Direction) -> Result<Option<Lent<'_>>> {
        let found = match (self.advance(direction), &mut self.ends[direction as usize]) {
            (Ok(true), Rows::Stored(rows)) => rows.layer.lend().map(Some),
            (Ok(true), Rows::Overlaid(rows)) => rows.layer.lend().map(Some),
            (moved, _) => moved.map(|_| None),
        };
        // A base that was closed under the scan gives a less useful error than this.
        self.view.check().and(found)
    }

    /// As [`Cursor::next_row`], without reading a value.
    #[inline]
    pub fn next_key(&mut self, direction: Direction) -> Result<Option<&[u8]>> {
        let moved = self.advance(direction);
        self.view.check()?;
        Ok(if moved? { self.ends[direction as usize].key() } else { None })
    }

    #[inline]
    fn advance(&mut self, direction: Direction) -> Result<bool> {
        if matches!(self.ends[direction as usize], Rows::Unused) {
            self.start(direction)?;
        }
        let [front, back] = &mut self.ends;
        let (this, other) =
            if direction == Direction::Ascending { (front, back) } else { (back, front) };
        let has_moved = match this {
            Rows::Stored(rows) => rows.step()?,
            Rows::Overlaid(rows) => rows.step()?,
            Rows::Unused => false,
        };
        let is_before = |met| this.key().is_some_and(|key| direction.order(key, met).is_lt());
        Ok(has_moved && other.key().is_none_or(is_before))
    }
}
