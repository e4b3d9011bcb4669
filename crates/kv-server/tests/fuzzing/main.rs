//! The fuzz target's functions, on valid requests that are mangled from fixed seeds.

#![cfg(unix)]

#[path = "../../../../testing/fuzz/seeded/mod.rs"]
mod seeded;
mod targets;

#[test]
fn any_bytes_parse_the_same_in_pieces_and_allocate_by_no_announced_length() {
    let [short, long] = targets::all();
    seeded::run(&[short], 10_000, 64 << 10);
    seeded::run(&[long], 20, 4 << 20);
}
