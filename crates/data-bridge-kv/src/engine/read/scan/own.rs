//! A transaction's own writes to one family, which its scans lay over its view.
//!
//! A scan shows the writes that came before it. So each write has a number, and a key keeps its
//! older versions while a scan is open.

use super::live::{Layer, Live, Seen};
use super::table::TableRows;
use crate::engine::Call;
use crate::engine::memory::gaps::{GapSet, Moment};
use crate::engine::read::view::View;
use crate::model::{Bounds, Direction, Entry, Expiry, Key, Lent, Result, Row, Seq};
use crate::observe::Counter;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;

#[derive(Default)]
struct State {
    /// Each key's versions, oldest first.
    rows: BTreeMap<Key, SmallVec<[(Seq, Entry); 1]>>,
    last: Seq,
    gaps: GapSet,
}

#[derive(Default)]
pub struct OwnWrites(Arc<Mutex<State>>);

impl OwnWrites {
    pub fn get(&self, key: &[u8]) -> Option<Entry> {
        Some(self.0.lock().rows.get(key)?.last()?.1.clone())
    }

    pub fn insert(&mut self, entry: Entry) {
        let is_scanned = Arc::strong_count(&self.0) > 1;
        let state = &mut *self.0.lock();
        state.last = state.last.next();
        if entry.expiry != Expiry::DELETED {
            state.gaps.cut(entry.key());
        }
        let versions = state.rows.entry(Key::from_slice(entry.key())).or_default();
        if !is_scanned {
            versions.clear();
        }
        versions.push((state.last, entry));
    }

    /// The last version of each key, in key order.
    pub fn entries(&self) -> Vec<Entry> {
        let state = self.0.lock();
        state.rows.values().filter_map(|versions| Some(versions.last()?.1.clone())).collect()
    }

    /// The writes so far, for a scan.
    pub fn so_far(&self) -> OwnView {
        OwnView { state: self.0.clone(), last: self.0.lock().last }
    }
}

#[derive(Clone)]
pub struct OwnView {
    state: Arc<Mutex<State>>,
    last: Seq,
}

impl OwnView {
    fn moment(&self) -> Moment {
        Moment { seq: self.last, now_us: 0 }
    }

    fn first(&self, bounds: &Bounds, direction: Direction) -> Option<Entry> {
        let state = self.state.lock();
        let rows = (!bounds.is_empty()).then(|| state.rows.range::<[u8], _>(bounds.as_slices()))?;
        let mut seen =
            rows.filter_map(|(_, versions)| versions.iter().rfind(|it| it.0 <= self.last));
        let first = if direction == Direction::Ascending { seen.next() } else { seen.next_back() };
        first.map(|(_, entry)| entry.clone())
    }
}

/// Own writes over the live rows of a view.
pub(super) struct Overlaid {
    view: Arc<View>,
    own: OwnView,
    /// `None` if the family is newer than the view.
    stored: Option<Live<TableRows>>,
    direction: Direction,
    /// The part of the range that is past `next_own`.
    rest: Bounds,
    next_own: Option<Entry>,
    /// Whether `stored` is at a row that is still to come, or has no more.
    stored_is_ahead: bool,
    stored_has_ended: bool,
    /// The row that it is at, unless that is the one of `stored`.
    at_own: Option<Entry>,
}

impl Overlaid {
    pub fn new(
        view: Arc<View>,
        own: OwnView,
        stored: Option<Live<TableRows>>,
        direction: Direction,
    ) -> Overlaid {
        let (rest, next_own, at_own) = (Bounds::ALL, None, None);
        let (stored_is_ahead, stored_has_ended) = (false, true);
        Overlaid {
            view,
            own,
            stored,
            direction,
            rest,
            next_own,
            stored_is_ahead,
            stored_has_ended,
            at_own,
        }
    }

    fn advance_own(&mut self) -> Option<Entry> {
        let next = self.own.first(&self.rest, self.direction);
        if let Some(next) = &next {
            let passed = Bound::Excluded(Key::from_slice(next.key()));
            match self.direction {
                Direction::Ascending => self.rest.start = passed,
                Direction::Descending => self.rest.end = passed,
            }
        }
        std::mem::replace(&mut self.next_own, next)
    }
}

impl Layer for Overlaid {
    fn seek(&mut self, bounds: &Bounds) -> Result<()> {
        (self.rest, self.stored_is_ahead, self.stored_has_ended) = (bounds.clone(), false, false);
        self.advance_own();
        self.stored.as_mut().map_or(Ok(()), |stored| stored.seek(bounds))
    }

    fn step(&mut self) -> Result<Option<Seen>> {
        if let Some(stored) =
            self.stored.as_mut().filter(|_| !self.stored_is_ahead && !self.stored_has_ended)
        {
            self.stored_is_ahead = stored.step()?;
            self.stored_has_ended = !self.stored_is_ahead;
        }
        let both =
            self.stored.as_ref().filter(|_| self.stored_is_ahead).zip(self.next_own.as_ref());
        let order = both.map(|(stored, own)| self.direction.order(stored.layer.key(), own.key()));
        if self.next_own.is_none() || order.is_some_and(|order| order.is_lt()) {
            self.at_own = None;
            return Ok(std::mem::take(&mut self.stored_is_ahead).then_some(Seen::Live));
        }
        self.stored_is_ahead &= order.is_none_or(|order| order.is_ne());
        self.at_own = self.advance_own();
        if self.expiry().is_live(|| self.view.now_us) {
            return Ok(Some(Seen::Live));
        }
        self.view.tenant.counters.add(Counter::DeadRows, 1);
        Ok(Some(Seen::Dead))
    }

    fn key(&self) -> &[u8] {
        match (&self.at_own, &self.stored) {
            (None, Some(stored)) => stored.layer.key(),
            (own, _) => own.as_ref().map_or(&[], Entry::key),
        }
    }

    fn expiry(&self) -> Expiry {
        match (&self.at_own, &self.stored) {
            (None, Some(stored)) => stored.layer.expiry(),
            (own, _) => own.as_ref().map_or(Expiry::DELETED, |own| own.expiry),
        }
    }

    fn lend(&mut self) -> Result<Lent<'_>> {
        match (&mut self.at_own, &mut self.stored) {
            (None, Some(stored)) => stored.layer.lend(),
            (own, _) => Ok(own.get_or_insert_with(|| Entry::new(Row::deleted(&[]))).lend()),
        }
    }

    fn cross(&self, key: &[u8]) -> Result<Option<Key>> {
        let crossed = self.own.state.lock().gaps.cross(key, self.direction, self.own.moment());
        Ok(crossed.map(|(edge, _)| edge))
    }

    fn report(&self, keys: Range<Key>) {
        let mut state = self.own.state.lock();
        // Each gap covers some of the transaction's deletions, which bounds their number.
        if state.last == self.own.last {
            state.gaps.add(keys, self.own.moment(), |_| false);
        }
    }

    fn call(&self) -> Call<'static> {
        self.view.own_call()
    }
}
