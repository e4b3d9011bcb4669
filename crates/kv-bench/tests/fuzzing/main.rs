//! The fuzz targets' function, on valid files that are mangled from fixed seeds.

#[path = "../../../../testing/fuzz/seeded/mod.rs"]
mod seeded;
mod targets;

#[test]
fn any_file_of_settings_is_read_or_refused_by_name() {
    seeded::run(&targets::workloads(), 1000, 1 << 20);
}

#[test]
fn any_trace_is_read_or_refused_by_name() {
    // The largest allocation is the fixed set of the keys that are counters.
    seeded::run(&targets::traces(), 60, 8 << 20);
}
