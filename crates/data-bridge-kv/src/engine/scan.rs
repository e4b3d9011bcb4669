//! A scan merges a view's dirty keys with its header's rows, from either end, a row at a time.

use super::{FamilyState, View, call};
use crate::model::{Bounds, Direction, Entry, Merge, Result, Source};
use crate::observe::{Operation, Place, Stage, Use};
use std::ops::Bound;
use std::sync::Arc;

/// The rows of a range that neither end has yielded yet.
pub(crate) struct Cursor {
    view: Arc<View>,
    family: Arc<FamilyState>,
    bounds: Bounds,
    /// A transaction's own writes in the range, in key order.
    own: Option<Arc<[Entry]>>,
    yielded: usize,
    /// For each direction, once it is used: its merge, and the last entry that it passed.
    ends: [Option<(Merge<'static>, Option<Entry>)>; 2],
}

impl Cursor {
    pub fn new(
        view: Arc<View>,
        family: Arc<FamilyState>,
        bounds: Bounds,
        own: Vec<Entry>,
    ) -> Result<Cursor> {
        view.check_family(&family)?;
        let own = (!own.is_empty()).then(|| own.into());
        Ok(Cursor { view, family, bounds, own, ends: [None, None], yielded: 0 })
    }

    fn merge(&self, direction: Direction) -> Result<Merge<'static>> {
        let (view, bounds) = (&self.view, &self.bounds);
        let mut sources: Vec<Source<'static>> = Vec::new();
        if let Some(own) = self.own.clone() {
            let count = own.len();
            let nth = move |n| if direction == Direction::Ascending { n } else { count - 1 - n };
            sources.push(Box::new((0..count).map(move |n| Ok(own[nth(n)].clone()))));
        }
        if let Some(table) = view.table(&self.family)?.filter(|_| !bounds.is_empty()) {
            if view.header.has(table.id) {
                call::may_block()?;
            }
            for index in view.deltas.iter().filter_map(|delta| delta.keys(table.cache_id)) {
                let view = view.clone();
                sources.push(Box::new(index.range(bounds.clone(), direction).filter_map(
                    move |key| {
                        view.in_memory(&view.engine.shards.address(table.cache_id, &key))
                            .transpose()
                    },
                )));
            }
            let seek = || view.header.scan(table.id, bounds, direction);
            sources.extend(view.engine.observer.time(
                Stage::BaseRead,
                Place::tenant(&view.tenant.name),
                seek,
            )?);
        }
        Ok(Merge::new(sources, direction))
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
            self.ends[this] = Some((self.merge(direction)?, None));
        }
        let Ok([Some((merge, passed)), opposite]) = self.ends.get_disjoint_mut([this, other])
        else {
            return Ok(None);
        };
        let limit = opposite.as_ref().and_then(|(_, passed)| passed.as_ref());
        let limit = limit.map_or(Bound::Unbounded, |entry| Bound::Excluded(entry.key()));
        while let Some(entry) = merge.next().transpose()? {
            match (limit, direction) {
                (Bound::Excluded(limit), Direction::Ascending) if entry.key() >= limit => break,
                (Bound::Excluded(limit), Direction::Descending) if entry.key() <= limit => break,
                _ if entry.expiry.is_live(|| self.view.now_us) => {
                    return Ok(Some(passed.insert(entry).clone()));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.view.engine.observer.operation(|| {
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
