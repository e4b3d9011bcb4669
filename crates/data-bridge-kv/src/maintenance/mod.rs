//! What an operator does to a store: back it up, compact it, verify it, repair it, and move its tenants.
//!
//! These add their own methods to the handles. They come above collections, whose indexes they
//! check and rebuild.

#[cfg(feature = "tokio")]
mod asynchronous;
mod backup;
mod compact;
pub(crate) mod dump;
mod indexes;
mod repair;
mod report;
mod values;
mod verify;
mod volume_builder;

pub use report::{Damage, RepairReport, VerifyReport};
