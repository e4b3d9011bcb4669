//! Requests as the workers take them: prepared a batch at a time, so that preparing them is not in their latency.

use std::time::Duration;

use crate::Result;
use crate::workload::{Operation, Search, Ttl};

pub(crate) const BATCH_STEPS: usize = 64;

/// What a request does with one key.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    pub operation: Operation,
    pub expect: Expect,
    /// The next step is part of the same request. Without a `call`, it has the same operation and table.
    pub joined: bool,
    /// `Batch` or `Transaction`, if its request is one.
    pub call: Option<Operation>,
    pub table: u32,
    /// The bytes of the value, or the rows of a scan.
    pub size: u32,
    pub ttl: Ttl,
    /// The step changes the time to live, and leaves the value as it is.
    pub ttl_only: bool,
    /// For a query, which finds `size` documents: how it is answered, and the first that it reads.
    pub search: (Search, u32),
    /// When its request is due, from the start of the run, if the run is paced.
    pub due_ns: Option<u64>,
}

/// What a read must find for its answer to count as right.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Expect {
    /// The key's own value at any length, or none.
    #[default]
    Own,
    /// The key's own value, at this length.
    Exactly(u32),
    /// Decimal digits, or none.
    Counter,
}

#[derive(Debug, Default)]
pub(crate) struct Batch {
    /// Each step, with the offset in `keys` at which its key ends.
    steps: Vec<(Step, usize)>,
    keys: Vec<u8>,
}

impl Batch {
    #[inline]
    pub(crate) fn push(&mut self, step: Step, key: &[u8]) {
        self.keys.extend_from_slice(key);
        self.steps.push((step, self.keys.len()));
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> (&Step, &[u8]) {
        let start = index.checked_sub(1).map_or(0, |before| self.steps[before].1);
        let (step, end) = &self.steps[index];
        (step, &self.keys[start..*end])
    }

    pub(crate) fn len(&self) -> usize {
        self.steps.len()
    }

    pub(crate) fn clear(&mut self) {
        self.steps.clear();
        self.keys.clear();
    }
}

/// One worker's requests.
pub(crate) trait Source: Send {
    /// Adds whole requests to an empty batch. The worker has made all those of the batch before.
    fn fill(&mut self, batch: &mut Batch) -> Result<Filled>;
}

#[derive(Debug, PartialEq)]
pub(crate) enum Filled {
    Requests,
    /// The worker is too far ahead of the others in a trace, and should ask again after this long.
    Ahead(Duration),
    Finished,
}
