//! A volume is one log, one base, and the header through which that base is read.
//!
//! [`recovery`] turns its files into an [`open::OpenVolume`], which the [`pool`] keeps. Writers append
//! to its log, a [`checkpoint`] moves the log into the base, and [`close`] ends it. [`health`] says
//! whether it takes writes, and [`upkeep`] gives its space back.

pub mod attach;
pub mod checkpoint;
pub mod close;
pub mod erase;
pub mod feed_rows;
pub mod health;
pub mod open;
pub mod outbox_rows;
pub mod pool;
pub mod recovery;
mod replayed_feeds;
pub mod state;
pub mod sync_mark;
pub mod tasks;
pub mod upkeep;
