//! Gives a tenant's records to those who watch it.
//!
//! The first watcher makes the tenant's feed, which is an internal family. From then on each record
//! of the tenant is also added to the feed in memory, and a checkpoint moves the newest of them into
//! that family's table. Recovery adds those that it replays. A [`reader`] goes through the table and
//! then through memory. [`upkeep`] holds all feeds to the store's bound, and ends those that nobody reads.

pub mod reader;
pub mod upkeep;
