//! Finds a layer's next live row. A long range of dead rows is a gap: this jumps over the gaps
//! that are known, and reports those that are not.

use crate::engine::Call;
use crate::engine::memory::gaps::successor;
use crate::model::{Bounds, Direction, Expiry, Key, Lent, Result};
use std::ops::{Bound, Range};

/// It looks for a gap after this many dead rows in a row, and then after every `ASK_EVERY`.
const FIRST_ASK: usize = 3;
const ASK_EVERY: usize = 32;
/// Fewer dead rows than this cost less to pass again than to report.
const LEAST_REPORTED: usize = 12;
/// From this many on it also reports as it goes, while the writes since its view are still known.
const LONG_STRETCH: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Seen {
    Live,
    /// Deleted, expired, or written after the view was made.
    Dead,
}

/// Rows in one direction, dead ones too. It lends the row that it is at, until the next step.
pub(super) trait Layer {
    /// Starts again, within `bounds`.
    fn seek(&mut self, bounds: &Bounds) -> Result<()>;
    fn step(&mut self) -> Result<Option<Seen>>;
    fn key(&self) -> &[u8];
    fn expiry(&self) -> Expiry;
    /// The row, if it is live. It is only now that a value file is read.
    fn lend(&mut self) -> Result<Lent<'_>>;
    /// The far edge of the gap that holds `key`, as `GapSet::cross` gives it.
    fn cross(&self, key: &[u8]) -> Result<Option<Key>>;
    /// Notes that all of `keys` are dead.
    fn report(&self, keys: Range<Key>);
    /// How it may wait.
    fn call(&self) -> Call<'static>;
}

pub(super) struct Live<L> {
    pub layer: L,
    bounds: Bounds,
    direction: Direction,
}

impl<L: Layer> Live<L> {
    /// It yields nothing before the first seek.
    pub fn new(layer: L, bounds: Bounds, direction: Direction) -> Live<L> {
        Live { layer, bounds, direction }
    }

    pub fn seek_to_start(&mut self) -> Result<()> {
        self.layer.seek(&self.bounds)
    }

    pub fn seek(&mut self, bounds: &Bounds) -> Result<()> {
        self.bounds.clone_from(bounds);
        self.layer.seek(bounds)
    }

    /// Moves its layer to the next live row. `false` at the end.
    #[inline]
    pub fn step(&mut self) -> Result<bool> {
        match self.layer.step()? {
            Some(Seen::Dead) => self.pass(self.layer.key().into()),
            seen => Ok(seen.is_some()),
        }
    }

    /// Goes on from the dead row `first` to the next live one.
    fn pass(&mut self, first: Key) -> Result<bool> {
        let ascending = self.direction == Direction::Ascending;
        // The last dead key and, if a jump has followed it, the edge where that landed.
        let (mut last, mut edge) = (first.clone(), None);
        let stretch = |last: &Key, edge: &Option<Key>| match (ascending, edge.clone()) {
            (true, edge) => first.clone()..edge.unwrap_or_else(|| successor(last)),
            (false, edge) => edge.unwrap_or_else(|| last.clone())..successor(&first),
        };
        let (mut passed, mut since_jump, mut jumps) = (1_usize, 1, 0);
        let found = loop {
            if since_jump % ASK_EVERY == FIRST_ASK
                && let Some(far) = self.layer.cross(&last)?
            {
                match ascending {
                    true => self.bounds.start = Bound::Included(far.clone()),
                    false => self.bounds.end = Bound::Excluded(far.clone()),
                }
                self.layer.seek(&self.bounds)?;
                (edge, since_jump, jumps) = (Some(far), 0, jumps + 1);
            }
            if passed >= LONG_STRETCH && passed.is_power_of_two() {
                self.layer.report(stretch(&last, &edge));
                self.layer.call().check_may_block()?;
            }
            match self.layer.step()? {
                Some(Seen::Dead) => (last, edge) = (self.layer.key().into(), None),
                seen => break seen.is_some(),
            }
            (passed, since_jump) = (passed + 1, since_jump + 1);
        };
        if passed >= LEAST_REPORTED || jumps > 1 {
            self.layer.report(stretch(&last, &edge));
        }
        Ok(found)
    }
}
