//! The readers, compiled from their source since `dbkv` is no library, and the rest of `dbkv` as far
//! as they call it. They find these modules at the root of the crate, so import them all there.
#![allow(dead_code, unused_imports, reason = "only part of each module is called from here")]

#[path = "../../src/dotted.rs"]
pub mod dotted;
#[path = "../../src/printed.rs"]
pub mod printed;
#[path = "../../src/import/read/mod.rs"]
pub mod read;
#[path = "../../src/messages.rs"]
mod terminal;
#[path = "../../src/with_id.rs"]
pub mod with_id;

/// Thousands of files are read, so their notes and progress bars are not shown.
pub mod messages {
    pub use super::terminal::{counted, listing};

    pub fn note(_message: impl AsRef<str>) {}

    pub fn bar(_activity: &str, _total_bytes: u64) -> indicatif::ProgressBar {
        indicatif::ProgressBar::hidden()
    }
}
