//! The catalog says which tenants and families there are.
//!
//! Each [`change`] to it is one record on the ordinary write path, so it is atomic, ordered with
//! all other writes, and recovered like them. Names are listed and unlisted in memory only once
//! that record is durable.

pub mod change;
pub mod erasures;
pub mod families;
pub mod floor;
mod leftovers;
mod loading;
pub mod saved_clock;
pub mod tenants;
