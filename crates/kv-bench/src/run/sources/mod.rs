//! Where a worker's requests come from: a generator, or the replay of a trace.

pub(super) mod generate;
mod player;
pub(super) mod replay;
mod spool;
