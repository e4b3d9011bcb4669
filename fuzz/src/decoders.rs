//! The first byte of an input picks a decoder, and the rest is fed to it.
#![no_main]

#[path = "../../crates/data-bridge-kv/tests/simulation/decoders/targets.rs"]
mod targets;

use std::path::Path;
use std::sync::LazyLock;

static TARGETS: LazyLock<Vec<targets::Target>> = LazyLock::new(|| targets::all().into());

/// Puts the valid inputs in the corpus.
fn seed_corpus() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus/decoders");
    std::fs::create_dir_all(&corpus).unwrap();
    for (choice, (name, _, valid)) in (0..).zip(TARGETS.iter()) {
        for (number, input) in valid.iter().enumerate() {
            let path = corpus.join(format!("{name}-{number}"));
            std::fs::write(path, [&[choice], &input[..]].concat()).unwrap();
        }
    }
}

libfuzzer_sys::fuzz_target!(init: seed_corpus(), |input: &[u8]| {
    if let Some((choice, bytes)) = input.split_first() {
        (TARGETS[usize::from(*choice) % TARGETS.len()].1)(bytes);
    }
});
