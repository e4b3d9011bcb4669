//! Property tests of the decoders: valid inputs, mangled at random.

mod forged;
mod salvage;
#[path = "../../../../../testing/fuzz/seeded/mod.rs"]
mod seeded;
mod targets;

/// The largest that any target needs is a base's page of allocator state, or a segment.
const MAX_ALLOCATION_BYTES: usize = 4 << 20;

#[test]
fn no_input_makes_a_decoder_panic_or_allocate_by_a_damaged_length() {
    seeded::run(&targets::all(), 60, MAX_ALLOCATION_BYTES);
}

#[test]
fn no_change_to_a_base_makes_its_salvage_panic_or_allocate_by_a_damaged_length() {
    let [verify, repair] = salvage::all();
    seeded::run(&[verify], 200, MAX_ALLOCATION_BYTES);
    seeded::run(&[repair], 30, MAX_ALLOCATION_BYTES);
}
