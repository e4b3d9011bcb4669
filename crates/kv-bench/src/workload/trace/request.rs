//! What every format of trace is parsed into.

use std::ops::Range;

use crate::workload::{Operation, Search, Ttl};

/// One line of a trace. Its buffers are reused for the next.
#[derive(Debug, Default)]
pub(crate) struct Request {
    pub command: Vec<u8>,
    /// `None` for a command that cannot be replayed.
    pub operation: Option<Operation>,
    /// Empty where the trace does not say.
    pub client: Vec<u8>,
    pub tenant: Vec<u8>,
    pub family: Vec<u8>,
    pub ttl: Ttl,
    /// The request changes the time to live, and leaves the value as it is.
    pub ttl_only: bool,
    /// How many requests the line stands for.
    pub repeat: u32,
    /// The line holds a further key of its client's previous request.
    pub continues: bool,
    /// `Batch` or `Transaction`, if the line is a step of one.
    pub call: Option<Operation>,
    /// If the line is about a collection, how many indexes that is known to have.
    pub indexes: Option<u32>,
    pub search: Search,
    pub time_us: Option<u64>,
    /// The keys, one after another.
    pub(super) key_bytes: Vec<u8>,
    keys: Vec<(Range<usize>, Size)>,
}

/// The bytes of the value written or read, or the rows of a scan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Size {
    Known(u32),
    Unknown,
    /// A read that found nothing.
    Absent,
}

impl Size {
    pub(crate) fn known(self) -> Option<u32> {
        if let Size::Known(size) = self { Some(size) } else { None }
    }
}

impl Request {
    pub(super) fn clear(&mut self) {
        for buffer in [
            &mut self.command,
            &mut self.client,
            &mut self.tenant,
            &mut self.family,
            &mut self.key_bytes,
        ] {
            buffer.clear();
        }
        self.keys.clear();
        (self.operation, self.repeat, self.continues) = (None, 1, false);
        (self.ttl, self.ttl_only) = (Ttl::Unstated, false);
        (self.call, self.indexes, self.search, self.time_us) = Default::default();
    }

    pub(super) fn push_key(&mut self, key: &[u8], size: Size) {
        self.key_bytes.extend_from_slice(key);
        self.end_key(size);
    }

    /// Makes a key of what was added to `key_bytes` since the last one.
    pub(super) fn end_key(&mut self, size: Size) {
        let start = self.keys.last().map_or(0, |(range, _)| range.end);
        self.keys.push((start..self.key_bytes.len(), size));
    }

    pub(crate) fn keys(&self) -> impl ExactSizeIterator<Item = (&[u8], Size)> {
        self.keys.iter().map(|(range, size)| (&self.key_bytes[range.clone()], *size))
    }
}

pub(super) fn cut_short_note(last_line: u64, cause: &str) -> String {
    format!("The last line, {last_line}, looks cut short and was left out: {cause}.")
}
