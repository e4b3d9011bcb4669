//! Internal: for this project's own crates and tests. Any of it may change in any release.

mod crates;
mod testing;

pub use crates::*;
pub use testing::*;
