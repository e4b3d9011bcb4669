//! Finds things in a copy, and fetches them. It writes to no store.

mod catalog;
mod fetcher;
mod log;
mod plan;
mod verify;

pub use catalog::Catalog;
pub use fetcher::Fetcher;
pub use log::{Log, trailer_of};
pub use plan::{Plan, Position, Wanted, for_each_plan};
pub use verify::{Verified, verify};
