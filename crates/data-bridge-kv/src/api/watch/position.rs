//! A place in a tenant's changes.

use crate::model::{Error, Result, Seq};
use serde::{Deserialize, Serialize};
use std::str::FromStr;

/// A place in a tenant's changes, after which a watcher can go on, also after a restart.
///
/// A later one is greater, also as text, where it is one word. It means nothing to another tenant,
/// or to a backup or dump of its own.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    derive_more::Display,
)]
#[display("{history:016x}-{:016x}-{ops:08x}", seq.0)]
#[serde(into = "String", try_from = "String")]
pub struct Position {
    pub(super) history: u64,
    pub(super) seq: Seq,
    /// How many of that record's operations lie before it.
    pub(super) ops: u32,
}

impl Position {
    pub(super) const ALL_OPS: u32 = u32::MAX;

    /// The place after the whole record `seq`.
    pub(super) fn after(history: u64, seq: Seq) -> Position {
        Position { history, seq, ops: Position::ALL_OPS }
    }

    /// The last record that lies wholly before it.
    pub(super) fn last_whole(self) -> Seq {
        Seq(self.seq.0.saturating_sub(u64::from(self.ops != Position::ALL_OPS)))
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Position> {
        let mut parts = text.split('-').map(|part| u64::from_str_radix(part, 16).ok());
        let mut parse = || {
            Some(Position {
                history: parts.next()??,
                seq: Seq(parts.next()??),
                ops: parts.next()??.try_into().ok()?,
            })
        };
        let position = parse().filter(|position| position.to_string() == text);
        position.ok_or_else(|| {
            Error::invalid("this is not a position; pass the one of the last change, whole")
        })
    }
}

impl From<Position> for String {
    fn from(position: Position) -> String {
        position.to_string()
    }
}

impl TryFrom<String> for Position {
    type Error = Error;

    fn try_from(text: String) -> Result<Position> {
        text.parse()
    }
}
