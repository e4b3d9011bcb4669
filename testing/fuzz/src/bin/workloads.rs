//! kv-bench's readers of TOML and of YCSB's properties.
#![no_main]

#[expect(dead_code, reason = "another target uses the rest")]
#[path = "../../../../crates/kv-bench/tests/fuzzing/targets.rs"]
mod targets;

data_bridge_kv_fuzz::fuzz!(targets::workloads());
