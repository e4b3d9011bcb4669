//! Where a worker's requests come from: a generator, or the replay of a trace.

pub(super) mod generate;
pub(super) mod replay;
mod spool;
