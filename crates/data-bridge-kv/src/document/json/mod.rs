//! JSON as text: reading it in place, ordering its values, following paths and applying patches.
//!
//! Nothing here converts a number or reorders fields, so a document keeps the text that it was
//! given. Nothing here knows how documents are stored.

pub(super) mod names;
pub(super) mod order;
mod patch;
pub(super) mod path;
pub(super) mod projection;
mod sum;
mod text;
mod tree;

pub use patch::Patch;
pub(super) use text::{Json, Type, check_limits, invalid, parse, serialize};
