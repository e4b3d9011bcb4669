//! The parts of an open log. [`Log`](crate::Log) holds each under a lock of its own.

pub(crate) mod group_commit;
pub(crate) mod segment_pool;
pub(crate) mod tail;
pub(crate) mod window;
