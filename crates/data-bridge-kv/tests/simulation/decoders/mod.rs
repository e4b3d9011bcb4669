//! Property tests of the decoders: valid inputs, mangled at random.

mod allocations;
mod targets;

use fastrand::Rng;

const INPUTS: u64 = 60;
/// The largest that any target needs is a base's page of allocator state, or a segment.
const MAX_ALLOCATION_BYTES: usize = 4 << 20;
/// Bytes that read as huge lengths, whether fixed-width, LEB128 or bincode's.
const EDGES: [&[u8]; 5] =
    [&[0xff; 8], &[0xff, 0xff, 0xff, 0x7f], &[0xfd, 0, 0, 0, 0, 1, 0, 0, 0], &[0; 8], &[0xff; 10]];

fn mangle(rng: &mut Rng, input: &mut Vec<u8>) {
    let at = rng.usize(..=input.len());
    let until = |count: usize| at..input.len().min(at + count);
    let (replaced, with) = match rng.u8(..8) {
        0 => (at..input.len(), Vec::new()),
        1 => (until(rng.usize(..4)), Vec::new()),
        2 => (at..at, input[until(rng.usize(..16))].to_vec()),
        3 | 4 => {
            let edge = crate::pick(rng, &EDGES);
            (until(edge.len()), edge.to_vec())
        }
        5 => (until(1), Vec::from_iter(rng.choice(input.iter().copied()))),
        _ => (until(1), vec![rng.u8(..)]),
    };
    input.splice(replaced, with);
}

#[test]
fn no_input_makes_a_decoder_panic_or_allocate_by_a_damaged_length() {
    for (name, feed, valid) in targets::all() {
        for seed in 0..INPUTS {
            let mut rng = Rng::with_seed(seed);
            let mut input = valid[rng.usize(..valid.len())].clone();
            (0..rng.u8(1..3)).for_each(|_| mangle(&mut rng, &mut input));
            let largest = std::panic::catch_unwind(|| allocations::largest_in(|| feed(&input)));
            let input = input.escape_ascii();
            let largest = largest.unwrap_or_else(|_| panic!("{name} panicked on \"{input}\""));
            assert!(largest <= MAX_ALLOCATION_BYTES, "{name} took {largest} bytes for \"{input}\"");
        }
    }
}
