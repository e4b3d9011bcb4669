//! Backup, compaction, verification and repair, as an operator meets them.

mod backup;
mod compact;
mod support;
