//! What every fuzz target shares. A target is a file in `src/bin` that names its readers with [`fuzz!`].
//!
//! The readers' functions live with the tests of their own crate, where `seeded/` runs them too.

#[path = "../seeded/allocations.rs"]
mod allocations;

use std::path::Path;

/// libFuzzer's `-malloc_limit_mb` works only under a sanitizer, which stable Rust lacks. Inputs have a few kilobytes, so
/// an allocation past this was sized by a length that the input only claims.
const MAX_ALLOCATION_BYTES: usize = 16 << 20;

/// A reader's name, the function that feeds it, and valid inputs to start from.
pub type Reader = (&'static str, fn(&[u8]), Vec<Vec<u8>>);

/// Makes the file a target, given a list of [`Reader`]s.
#[macro_export]
macro_rules! fuzz {
    ($readers:expr) => {
        static READERS: std::sync::LazyLock<Vec<$crate::Reader>> =
            std::sync::LazyLock::new(|| $readers.into());

        libfuzzer_sys::fuzz_target!(
            init: $crate::seed_corpus(env!("CARGO_BIN_NAME"), &READERS),
            |input: &[u8]| $crate::feed(&READERS, input)
        );
    };
}

/// Puts the valid inputs in the target's corpus.
pub fn seed_corpus(target: &str, readers: &[Reader]) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    std::fs::create_dir_all(&corpus).unwrap();
    for (choice, (name, _, valid)) in (0..).zip(readers) {
        for (number, input) in valid.iter().enumerate() {
            let path = corpus.join(format!("{name}-{number}"));
            std::fs::write(path, [&[choice], &input[..]].concat()).unwrap();
        }
    }
}

/// The first byte of an input picks a reader, and the rest is fed to it.
pub fn feed(readers: &[Reader], input: &[u8]) {
    let Some((choice, bytes)) = input.split_first() else { return };
    let (name, feed, _) = &readers[usize::from(*choice) % readers.len()];
    let largest = allocations::largest_in(|| feed(bytes));
    assert!(largest <= MAX_ALLOCATION_BYTES, "{name} took {largest} bytes at once");
}
