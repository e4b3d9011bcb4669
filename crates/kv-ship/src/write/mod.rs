//! Ships a store. Nothing here starts a thread or sleeps, so a simulation runs the very same code.

mod draft;
mod gather;
mod jobs;
mod retention;
mod snapshots;
mod start;
mod writer;

pub use jobs::{Done, Job};
pub use writer::Writer;
