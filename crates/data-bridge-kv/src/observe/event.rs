//! What the engine reports: operations on keys, and waits.

/// What a call can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    ShardLock,
    /// The log's mutex.
    LogLock,
    /// The disk, for a sync or for the next segment.
    Sync,
    BackPressure,
    BaseRead,
    TenantOpen,
}

/// What a caller asked for. A call on many keys is one of these for each key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Get,
    /// A read that found nothing.
    Miss,
    Set,
    Delete,
    Incr,
    /// A swap, an update or a change of expiry.
    Modify,
    Scan,
}

impl Operation {
    #[inline]
    pub fn read(found: bool) -> Operation {
        if found { Operation::Get } else { Operation::Miss }
    }
}

/// One operation on one key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Use<'a> {
    pub operation: Operation,
    pub tenant: &'a str,
    pub family: &'a str,
    /// For a scan, where it starts.
    pub key: &'a [u8],
    /// The value's bytes, or a scan's rows.
    pub size: usize,
    /// The same call has just done the same to another key of the family.
    pub further: bool,
}

/// Where a wait happened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place<'a> {
    pub tenant: &'a str,
    /// The family and the key, if the call has one.
    pub key: Option<(&'a str, &'a [u8])>,
    pub shard: Option<u8>,
}

impl<'a> Place<'a> {
    pub fn tenant(tenant: &'a str) -> Place<'a> {
        Place { tenant, key: None, shard: None }
    }
}
