//! The decoders of the log and the engine, and the readers of documents, filters and patches.
#![no_main]

#[path = "../../../../crates/data-bridge-kv/tests/simulation/decoders/targets.rs"]
mod targets;

data_bridge_kv_fuzz::fuzz!(targets::all());
