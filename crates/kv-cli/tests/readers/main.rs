//! Property tests of import's readers: valid files, mangled at random.

#[path = "../../../../testing/fuzz/seeded/mod.rs"]
mod seeded;
mod sources;
mod targets;

use sources::*;

/// The readers' buffers have 64 KiB each.
const MAX_ALLOCATION_BYTES: usize = 1 << 20;

#[test]
fn no_file_makes_a_reader_panic_or_give_other_documents_than_it_holds() {
    seeded::run(&targets::all(), 80, MAX_ALLOCATION_BYTES);
}
