//! Internal: the command itself, and parts of a diagnosis for this project's own benchmarks.
//! They may change in any release.

pub use crate::cli::main;
pub use crate::diagnose::{compare_layouts, probe_file_system};
