//! What a pack's index says of one tenant, and what all those sayings add up to.
//!
//! A tenant is its base, and then its pieces in order. A piece is a stream of whole commits. The
//! first pieces after a snapshot may repeat changes that it holds, which does no harm.

use super::codec::{checksum, encode};
use super::names::Extent;
use serde::{Deserialize, Serialize};

/// A directory repeats fewer of a tenant's pieces than this. For more it points to an earlier one.
const REPEATED_PIECES: usize = 8;

/// A place in a tenant's history. Two copies of a tenant that have the same mark hold the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// The pieces since the tenant was made, and their size.
    pub pieces: u64,
    pub bytes: u64,
    /// Covers all of those pieces, and each break between them.
    pub sum: u64,
}

impl Mark {
    pub fn after(self, piece: &Extent) -> Mark {
        Mark {
            pieces: self.pieces.saturating_add(1),
            bytes: self.bytes.saturating_add(piece.bytes),
            sum: checksum(&encode(&(self.sum, piece.sum))),
        }
    }
}

/// What a tenant's pieces are applied to. Without extents it is an empty tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The parts of a dump.
    pub extents: Vec<Extent>,
    /// The pieces up to here had been shipped before the dump began, and are no longer needed.
    pub from: Mark,
    /// No later piece is in a pack before this one.
    pub from_pack: u64,
}

impl Snapshot {
    pub fn bytes(&self) -> u64 {
        self.extents.iter().map(|extent| extent.bytes).fold(0, u64::saturating_add)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum What {
    /// The tenant was made. Unless it began empty, a break follows.
    Create {
        is_empty: bool,
    },
    /// One piece, and the time of its last commit.
    Changes {
        piece: Extent,
        last_us: u64,
    },
    /// Some changes will never be shipped, so later pieces are of no use before the next snapshot.
    Break,
    /// Every change that it holds has been shipped before this, or was lost to a break.
    Snapshot(Snapshot),
    Drop,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub time_us: u64,
    pub what: What,
}

/// What the tenant is in the writer's own store. It means nothing to another writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Local {
    pub id: u64,
    /// How far its volume has been shipped, where it has one of its own.
    pub seq: u64,
}

/// One tenant's line in a pack's index.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub events: Vec<Event>,
    pub local: Option<Local>,
    /// In a directory, the tenant as it is after these events.
    pub entry: Option<Entry>,
}

/// All that is needed to find a tenant's bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// `None` until the first snapshot of a tenant that did not begin empty.
    pub base: Option<Snapshot>,
    pub tip: Mark,
    /// The place and the time of the first break since the base.
    pub broken: Option<(Mark, u64)>,
    /// The last pieces before the tip.
    pub recent: Vec<Extent>,
    /// The page of a directory whose entry has the pieces before those.
    pub earlier: Option<Extent>,
    /// No piece since the base is in a pack before this one.
    pub oldest_pack: Option<u64>,
    /// The pack with its last event.
    pub last_pack: u64,
    pub local: Option<Local>,
}

impl Entry {
    /// The latest place that can be restored.
    pub fn whole(&self) -> Mark {
        self.broken.map_or(self.tip, |(mark, _)| mark)
    }

    /// What a restore has to fetch.
    pub fn bytes(&self) -> u64 {
        let of_pieces = |base: &Snapshot| self.whole().bytes.saturating_sub(base.from.bytes);
        self.base.as_ref().map_or(0, |base| base.bytes().saturating_add(of_pieces(base)))
    }

    /// How many pieces come before the recent ones.
    pub fn first_recent(&self) -> u64 {
        self.tip.pieces.saturating_sub(self.recent.len() as u64)
    }

    /// The entry after `event`, which is in the pack `number` of the run `run`.
    pub fn after(entry: Option<Entry>, event: &Event, (number, run): (u64, u64)) -> Option<Entry> {
        let mut entry = match event.what {
            What::Create { is_empty } => {
                Entry { base: is_empty.then(Snapshot::default), ..Entry::default() }
            }
            _ => entry?,
        };
        entry.last_pack = number;
        match &event.what {
            What::Create { .. } => {}
            What::Changes { piece, .. } => {
                entry.tip = entry.tip.after(piece);
                entry.recent.push(*piece);
                entry.oldest_pack.get_or_insert(number);
            }
            What::Break => {
                entry.broken.get_or_insert((entry.tip, event.time_us));
                entry.tip.sum = checksum(&encode(&(entry.tip.sum, number, run)));
            }
            What::Snapshot(snapshot) => entry.start_from(snapshot.clone()),
            What::Drop => return None,
        }
        Some(entry)
    }

    fn start_from(&mut self, snapshot: Snapshot) {
        if let Some(unneeded) = snapshot.from.pieces.checked_sub(self.first_recent()) {
            self.recent.drain(..self.recent.len().min(unneeded as usize));
            self.earlier = None;
        }
        self.oldest_pack = (self.tip.pieces > snapshot.from.pieces).then_some(snapshot.from_pack);
        (self.base, self.broken) = (Some(snapshot), None);
    }

    /// The entry to go on with, once `page` holds this one.
    pub fn kept_in(self, page: Extent) -> Entry {
        match self.recent.len() < REPEATED_PIECES {
            true => self,
            false => Entry { recent: Vec::new(), earlier: Some(page), ..self },
        }
    }
}
