//! Backup, compaction, verification and repair, as an operator meets them.

#[cfg(all(feature = "bincode", feature = "documents"))]
mod archive;
mod backup;
mod compact;
mod disk;
#[cfg(feature = "documents")]
mod dump;
mod erasure;
#[cfg(all(feature = "bincode", feature = "documents"))]
mod fixtures;
mod interruption;
mod repair;
mod support;
mod sweep;
#[cfg(feature = "tokio")]
mod tasks;
mod values;
mod verify;
