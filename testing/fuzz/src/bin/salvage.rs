//! The reader of redb's pages that verify and repair use.
#![no_main]

#[path = "../../../../crates/data-bridge-kv/tests/simulation/decoders/salvage/mod.rs"]
mod targets;

data_bridge_kv_fuzz::fuzz!(targets::all());
