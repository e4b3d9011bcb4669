//! One version of a key. A deletion is a version that expired at time zero, so code that hides older
//! versions, or treats a key as absent, handles deletion and expiry as one case.

use super::{Ttl, Value};
use kv_wal::hints::prefetch_start;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// An owned key. Short ones need no allocation.
pub(crate) type Key = SmallVec<[u8; INLINE_KEY_BYTES]>;
pub(crate) const INLINE_KEY_BYTES: usize = 24;

/// The first instant at which a key is gone, in microseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Expiry(pub u64);

impl Expiry {
    pub const DELETED: Expiry = Expiry(0);
    pub const NEVER: Expiry = Expiry(u64::MAX);

    /// The time `ttl` from now. It saturates just short of `NEVER`.
    pub fn after(now_us: u64, ttl: Duration) -> Expiry {
        match u64::try_from(ttl.as_micros()).unwrap_or(u64::MAX) {
            0 => Expiry::DELETED,
            ttl_us => Expiry(now_us.saturating_add(ttl_us).min(u64::MAX - 1)),
        }
    }

    pub fn ttl(self, now_us: u64) -> Ttl {
        match self {
            Expiry::NEVER => Ttl::Never,
            Expiry(at_us) => Ttl::In(Duration::from_micros(at_us.saturating_sub(now_us))),
        }
    }

    /// The clock is read only if the answer depends on it.
    #[inline]
    pub fn is_live(self, now_us: impl FnOnce() -> u64) -> bool {
        self == Expiry::NEVER || (self != Expiry::DELETED && now_us() < self.0)
    }
}

/// A borrowed version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub expiry: Expiry,
    /// Whether `value` only says where the value is, in a value file.
    pub is_pointer: bool,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn new(key: &'a [u8], value: &'a [u8], expiry: Expiry) -> Row<'a> {
        Row { key, value, expiry, is_pointer: false }
    }

    #[inline]
    pub fn lasting(key: &'a [u8], value: &'a [u8]) -> Row<'a> {
        Row::new(key, value, Expiry::NEVER)
    }

    #[inline]
    pub fn deleted(key: &'a [u8]) -> Row<'a> {
        Row::new(key, &[], Expiry::DELETED)
    }

    /// The length of its key and value.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.key.len() + self.value.len()
    }
}

/// A row that a scan lends. Its value is a part of a page, a block or an entry.
pub(crate) struct Lent<'a> {
    pub key: &'a [u8],
    pub expiry: Expiry,
    pub bytes: &'a Arc<[u8]>,
    pub value: Range<usize>,
}

impl Lent<'_> {
    #[inline]
    pub fn row(&self) -> Row<'_> {
        Row::new(self.key, &self.bytes[self.value.clone()], self.expiry)
    }
}

/// An owned version: the key and the value in one allocation.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub bytes: Arc<[u8]>,
    pub key_bytes: u16,
    pub is_pointer: bool,
    pub expiry: Expiry,
}

impl Entry {
    /// The key must be within its limit.
    pub fn new(row: Row<'_>) -> Entry {
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, row.bytes()).collect();
        let (key, value) = Arc::make_mut(&mut bytes).split_at_mut(row.key.len());
        key.copy_from_slice(row.key);
        value.copy_from_slice(row.value);
        Entry {
            bytes,
            key_bytes: row.key.len() as u16,
            is_pointer: row.is_pointer,
            expiry: row.expiry,
        }
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.bytes[..self.key_bytes.into()]
    }

    #[inline]
    pub fn row(&self) -> Row<'_> {
        let (key, value) = self.bytes.split_at(self.key_bytes.into());
        Row { key, value, expiry: self.expiry, is_pointer: self.is_pointer }
    }

    /// Yields the entries, and asks the processor for each a little before its turn.
    pub fn prefetching(entries: &[Entry]) -> impl Iterator<Item = &Entry> {
        entries.iter().enumerate().map(|(nth, entry)| {
            entries.get(nth + 8).inspect(|later| prefetch_start(&later.bytes));
            entry
        })
    }

    #[inline]
    pub fn lend(&self) -> Lent<'_> {
        let value = self.key_bytes.into()..self.bytes.len();
        Lent { key: self.key(), expiry: self.expiry, bytes: &self.bytes, value }
    }

    #[inline]
    pub fn to_value(&self) -> Value {
        Value::part_of(&self.bytes, self.key_bytes.into()..self.bytes.len())
    }
}
