//! What to run: a preset, a file of settings or a trace.

mod definition;
pub(crate) mod distribution;
mod inspect;
pub(crate) mod limits;
mod lines;
mod load;
mod operation;
mod properties;
mod toml_file;
pub(crate) mod trace;
mod ycsb;

pub(crate) use definition::{Generated, Keys, Pacing, Requests};
pub use definition::{Settings, Workload};
pub use inspect::Inspection;
pub(crate) use operation::{Mix, Operation, Search, Ttl};
