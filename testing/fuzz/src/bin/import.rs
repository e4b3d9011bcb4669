//! The readers of `dbkv import`: tables, JSON, JSON Lines and their encodings.
#![no_main]

#[path = "../../../../crates/kv-cli/tests/readers/sources.rs"]
mod sources;
#[path = "../../../../crates/kv-cli/tests/readers/targets.rs"]
mod targets;

use sources::*;

data_bridge_kv_fuzz::fuzz!(targets::all());
