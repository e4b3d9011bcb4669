//! A scan gives the live rows of a view from either end, a row at a time.

mod live;
mod own;
mod table;

use super::view::View;
use crate::engine::FamilyState;
use crate::model::{Bounds, Direction, Entry, Result, Row, Value};
use crate::observe::{Operation, Use};
use live::{Layer, Live};
use own::Overlaid;
pub use own::{OwnView, OwnWrites};
use std::ops::Bound;
use std::sync::Arc;
use table::TableRows;

/// The rows as one end meets them.
enum Rows {
    Unused,
    Stored(Box<Live<TableRows>>),
    Overlaid(Box<Live<Overlaid>>),
}

impl Rows {
    fn key(&self) -> Option<&[u8]> {
        match self {
            Rows::Unused => None,
            Rows::Stored(rows) => Some(rows.layer.key()),
            Rows::Overlaid(rows) => Some(rows.layer.key()),
        }
    }
}

/// The row that a scan is at.
pub struct ScanRow<'a>(&'a mut dyn Layer);

impl ScanRow<'_> {
    #[inline]
    pub fn key(&self) -> &[u8] {
        self.0.key()
    }

    #[inline]
    pub fn value(&mut self) -> Result<Value> {
        self.0.value()
    }

    pub fn entry(&mut self) -> Result<Entry> {
        let value = self.0.value()?;
        Ok(Entry::new(Row::new(self.0.key(), &value, self.0.expiry())))
    }
}

/// The rows of a range that neither end has yielded yet.
pub struct Cursor {
    view: Arc<View>,
    family: Arc<FamilyState>,
    bounds: Bounds,
    own: Option<OwnView>,
    yielded: usize,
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
        Ok(Cursor { view, family, bounds, own, ends: [Rows::Unused, Rows::Unused], yielded: 0 })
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

    /// What `take` makes of the next live row from one end. After `None` or an error, it must not
    /// be called again.
    #[inline]
    pub fn step<T>(
        &mut self,
        direction: Direction,
        take: impl FnOnce(ScanRow<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let found = self.advance(direction).and_then(|row| row.map(take).transpose());
        // A base that was closed under the scan gives a less useful error than this.
        self.view.check()?;
        self.yielded += usize::from(matches!(found, Ok(Some(_))));
        found
    }

    #[inline]
    fn advance(&mut self, direction: Direction) -> Result<Option<ScanRow<'_>>> {
        if matches!(self.ends[direction as usize], Rows::Unused) {
            self.start(direction)?;
        }
        let [front, back] = &mut self.ends;
        let (this, other) =
            if direction == Direction::Ascending { (front, back) } else { (back, front) };
        let layer: Option<&mut dyn Layer> = match this {
            Rows::Stored(rows) => rows.step()?.then_some(&mut rows.layer as _),
            Rows::Overlaid(rows) => rows.step()?.then_some(&mut rows.layer as _),
            Rows::Unused => None,
        };
        let Some(layer) = layer else { return Ok(None) };
        let is_new = other.key().is_none_or(|met| direction.order(layer.key(), met).is_lt());
        Ok(is_new.then_some(ScanRow(layer)))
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
