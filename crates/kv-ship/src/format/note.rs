//! What a store keeps of its copy, in its file `REMOTE`.

use super::codec::{decode, encode};
use super::pack::{Header, Pack};
use data_bridge_kv::internal::{Link, Role};
use data_bridge_kv::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

/// More lease tokens and versions than a writer can give between two packs.
const JUMP: u64 = 1 << 40;

/// A number above all that a writer at `high_water` can have given. Versions follow the clock too.
pub fn floor_above(high_water: u64, now_us: u64) -> u64 {
    high_water.max(now_us).saturating_add(JUMP)
}

/// As [`floor_above`], but it seldom changes. With it, a follower's directory can become a store of its own.
pub fn floor_of_follower(high_water: u64) -> u64 {
    (high_water / JUMP + 2).saturating_mul(JUMP)
}

/// The way out for a store whose copy is lost.
pub const START_AFRESH: &str =
    "delete the store's file REMOTE to start a new history at an empty URL";

/// A pack that is known to have existed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    pub number: u64,
    pub sum: u64,
}

impl Seen {
    pub fn of(pack: &Pack) -> Seen {
        Seen { number: pack.header.number, sum: pack.sum }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Note {
    pub history: u64,
    pub seen: Option<Seen>,
    /// The store's name as a writer, or 0 if it has never tried to be one.
    pub writer: u64,
    /// Each run that may have written the newest pack, with the last number that it has tried.
    /// It is saved before each try, so an older copy of the store lacks the newest pack here.
    pub intents: Vec<(u64, u64)>,
    /// Tenants with lower ids were there before the store became the writer.
    pub inherited_below: u64,
    /// The last record of the root volume from before then.
    pub start_seq: u64,
}

impl Note {
    pub fn of(link: &Link) -> Result<Note> {
        let message = "the store's file REMOTE needs a newer release";
        decode(&link.note).ok_or_else(|| Error::new(ErrorKind::UnsupportedFormat, message))
    }

    /// A link that is not settled.
    pub fn link(&self, role: Role, url: &str, backlog_bytes: u64) -> Link {
        let (url, note) = (url.to_owned(), encode(self));
        Link { role, is_settled: false, backlog_bytes, shipped_seq: 0, url, note }
    }

    /// Whether this very store has written the pack.
    pub fn has_written(&self, header: &Header) -> bool {
        let covers = |(run, number): &(u64, u64)| *run == header.run && *number >= header.number;
        self.writer == header.writer && self.intents.iter().any(covers)
    }

    /// Refuses a copy whose newest pack is `head`, if that is not the one which the store knows.
    pub fn check_copy(&self, url: &str, head: &Header) -> Result<()> {
        if head.history != self.history {
            let message = format!(
                "the store is from another history than the one at {url}; \
                 check the URL, or give an empty directory to restore into"
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        match self.seen.filter(|seen| seen.number > head.number) {
            Some(Seen { number, .. }) => {
                let message = format!(
                    "{url} has lost its newest objects: it ends with number {}, and the store has seen {number}; \
                     put them back, or {START_AFRESH}",
                    head.number
                );
                Err(Error::new(ErrorKind::Corrupt, message))
            }
            None => Ok(()),
        }
    }
}
