//! Makes a store from a copy, once or for as long as the copy grows.

mod follow;
mod restore;
mod tenants;

pub use follow::Follow;
pub use restore::{Restore, Restored, restore, restore_with};
