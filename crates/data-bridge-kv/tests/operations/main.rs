//! Backup, compaction, verification and repair, as an operator meets them.

mod backup;
mod compact;
mod disk;
mod interruption;
mod repair;
mod support;
mod sweep;
#[cfg(feature = "tokio")]
mod tasks;
mod verify;
