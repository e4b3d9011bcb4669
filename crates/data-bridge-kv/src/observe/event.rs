//! What the engine reports: calls, their steps, and waits.

use std::time::Duration;

/// What a call can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    ShardLock,
    /// The log's mutex.
    LogLock,
    Sync,
    BackPressure,
    BaseRead,
    TenantOpen,
    /// The making of the log's next segment.
    LogSegment,
    /// A transaction that has taken priority after its conflicts.
    Conflict,
}

impl Stage {
    pub const ALL: [(Stage, &str); 8] = [
        (Stage::ShardLock, "shard_lock"),
        (Stage::LogLock, "log_lock"),
        (Stage::Sync, "sync"),
        (Stage::BackPressure, "back_pressure"),
        (Stage::BaseRead, "base_read"),
        (Stage::TenantOpen, "tenant_open"),
        (Stage::LogSegment, "log_segment"),
        (Stage::Conflict, "conflict"),
    ];
}

/// The kind of a whole call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Get,
    Scan,
    Query,
    Set,
    Delete,
    /// An increment, a swap, an update, a patch or a change of expiry.
    Modify,
    Batch,
    Transaction,
}

impl Action {
    pub const ALL: [(Action, &str); 8] = [
        (Action::Get, "get"),
        (Action::Scan, "scan"),
        (Action::Query, "query"),
        (Action::Set, "set"),
        (Action::Delete, "delete"),
        (Action::Modify, "modify"),
        (Action::Batch, "batch"),
        (Action::Transaction, "transaction"),
    ];

    pub fn only_reads(self) -> bool {
        matches!(self, Action::Get | Action::Scan | Action::Query)
    }
}

/// What one step of a call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "documents"), expect(dead_code, reason = "some are for documents"))]
pub(crate) enum Operation {
    Get,
    /// A read that found nothing.
    Miss,
    /// A write of a document that must be new.
    Create,
    Set,
    Delete,
    Incr,
    /// A swap, an update or a patch.
    Modify,
    /// A change of expiry alone.
    Expire,
    Scan,
    DeleteRange,
    Clear,
    Query(Search),
    Count(Search),
}

/// How a query was answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Search {
    pub uses_index: bool,
    pub sorts_in_memory: bool,
    /// The documents that it read to see whether they match.
    pub examined: usize,
}

/// An operation and its amounts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effect {
    pub operation: Operation,
    /// The value's bytes, or the rows of a scan or a query.
    pub size: usize,
    pub ttl: Option<Duration>,
    /// The indexes of its collection, where it had to know them.
    pub indexes: usize,
}

impl Effect {
    #[inline]
    pub fn new(operation: Operation, size: usize) -> Effect {
        Effect { operation, size, ttl: None, indexes: 0 }
    }

    /// A read that found a value of this size, or none.
    #[inline]
    pub fn read(size: Option<usize>) -> Effect {
        size.map_or(Effect::new(Operation::Miss, 0), |size| Effect::new(Operation::Get, size))
    }

    #[inline]
    pub fn until(self, ttl: Option<Duration>) -> Effect {
        Effect { ttl, ..self }
    }

    /// Whether it is done to the key of its step, which for the others only says where they start.
    pub fn is_on_one_key(&self) -> bool {
        use Operation::{Clear, Count, DeleteRange, Query, Scan};
        !matches!(self.operation, Scan | DeleteRange | Clear | Query(_) | Count(_))
    }
}

/// One operation of a call, on what its caller named.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step<'a> {
    pub effect: Effect,
    pub family: &'a str,
    pub is_collection: bool,
    /// The row's key, which for a document is a letter and then its id. A query has its filter here.
    pub key: &'a [u8],
}
