//! A quick stand-in for the fuzzer: valid inputs, mangled from fixed seeds. Each crate's tests include this module
//! by its path, so that `cargo test` runs the very functions that the fuzzer does.

mod allocations;

pub use allocations::largest_in;
use fastrand::Rng;

/// A reader's name, the function that feeds it, and valid inputs to start from.
pub type Reader = (&'static str, fn(&[u8]), Vec<Vec<u8>>);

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
            let edge = EDGES[rng.usize(..EDGES.len())];
            (until(edge.len()), edge.to_vec())
        }
        5 => (until(1), Vec::from_iter(rng.choice(input.iter().copied()))),
        _ => (until(1), vec![rng.u8(..)]),
    };
    input.splice(replaced, with);
}

/// Feeds each reader this many inputs. None may panic, or allocate more than `max_allocation_bytes` at once.
pub fn run(readers: &[Reader], inputs: u64, max_allocation_bytes: usize) {
    for (name, feed, valid) in readers {
        for seed in 0..inputs {
            let mut rng = Rng::with_seed(seed);
            let mut input = valid[rng.usize(..valid.len())].clone();
            (0..rng.u8(1..3)).for_each(|_| mangle(&mut rng, &mut input));
            let largest = std::panic::catch_unwind(|| largest_in(|| feed(&input)));
            let input = input.escape_ascii();
            let largest = largest.unwrap_or_else(|_| panic!("{name} panicked on \"{input}\""));
            assert!(largest <= max_allocation_bytes, "{name} took {largest} bytes for \"{input}\"");
        }
    }
}
