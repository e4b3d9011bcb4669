//! The store's place on the disk: its directory, the lock on it, and its free space.

pub mod claim;
pub mod directory;
pub mod link;
pub mod reserve;
pub mod unfinished;
pub mod volume_files;
