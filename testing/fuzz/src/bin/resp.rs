//! The server's parser of requests, whole and in pieces.
#![no_main]

#[path = "../../../../crates/kv-server/tests/fuzzing/targets.rs"]
mod targets;

data_bridge_kv_fuzz::fuzz!(targets::all());
