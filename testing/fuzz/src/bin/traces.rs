//! kv-bench's readers of `MONITOR` logs, cache traces and recorded traces.
#![no_main]

#[expect(dead_code, reason = "another target uses the rest")]
#[path = "../../../../crates/kv-bench/tests/fuzzing/targets.rs"]
mod targets;

data_bridge_kv_fuzz::fuzz!(targets::traces());
