//! The operations of a workload, their shares, and what they do to a time to live.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Operation {
    #[default]
    Read,
    Create,
    Update,
    Delete,
    Incr,
    Scan,
    ReadModifyWrite,
    Query,
    Batch,
    Transaction,
}

/// How a recorded query was answered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Search {
    pub uses_index: bool,
    pub sorts_in_memory: bool,
    pub only_counts: bool,
    /// The documents that it read to see whether they match.
    pub examined: u32,
}

impl Operation {
    pub(crate) const COUNT: usize = 10;
    pub(crate) const ALL: [Operation; Self::COUNT] = [
        Self::Read,
        Self::Create,
        Self::Update,
        Self::Delete,
        Self::Incr,
        Self::Scan,
        Self::ReadModifyWrite,
        Self::Query,
        Self::Batch,
        Self::Transaction,
    ];
    /// The first so many can be generated. The others come only from a recorded trace.
    pub(crate) const GENERATED: usize = 7;

    pub(crate) fn name(self) -> &'static str {
        self.into()
    }

    pub(crate) fn reads(self) -> bool {
        matches!(self, Self::Read | Self::Incr | Self::Scan | Self::ReadModifyWrite)
    }
}

/// Shares of 1, by operation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mix([f64; Operation::COUNT]);

impl Mix {
    pub(crate) fn new(weights: impl IntoIterator<Item = (Operation, f64)>) -> Result<Mix, String> {
        let mut all = [0.0; Operation::COUNT];
        for (operation, weight) in weights {
            all[operation as usize] = weight;
        }
        let sum: f64 = all.iter().sum();
        if sum <= 0.0 || !sum.is_finite() {
            return Err("no operation has a weight above 0".to_owned());
        }
        Ok(Mix(all.map(|weight| weight / sum)))
    }

    pub(crate) fn crud() -> Mix {
        Mix([0.4, 0.3, 0.2, 0.1, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])
    }

    pub(crate) fn share(&self, operation: Operation) -> f64 {
        self.0[operation as usize]
    }

    /// The operations that occur.
    pub(crate) fn shares(&self) -> BTreeMap<Operation, f64> {
        Operation::ALL.into_iter().zip(self.0).filter(|(_, share)| *share > 0.0).collect()
    }
}

pub(crate) fn checked_weight(weight: f64) -> Result<f64, String> {
    if (0.0..=1e15).contains(&weight) {
        Ok(weight)
    } else {
        Err(format!("{weight:?} is not a weight from 0 to 1e15"))
    }
}

/// About 136 years, which every target can add to its clock.
const LONGEST_MS: u64 = u32::MAX as u64 * 1000;

/// What a request does to its key's time to live.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Ttl {
    /// A `create` or an `update` removes it, and any other operation leaves it.
    #[default]
    Unstated,
    Kept,
    Removed,
    Given {
        ms: u64,
    },
}

impl Ttl {
    /// A server refuses to write a key with no time to live, so the least is a millisecond.
    pub(crate) fn after_ms(ms: u64) -> Ttl {
        Ttl::Given { ms: ms.clamp(1, LONGEST_MS) }
    }

    pub(crate) fn duration(self) -> Option<Duration> {
        match self {
            Ttl::Given { ms } => Some(Duration::from_millis(ms)),
            _ => None,
        }
    }
}
