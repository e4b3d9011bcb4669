//! Keys, values and random choices, cheap enough to make inside the timed loop.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rand::{Rng, SeedableRng, rngs::SmallRng};
use rand_distr::Zipf;

pub const KEY_BYTES: usize = 16;
pub type Key = [u8; KEY_BYTES];

/// Adding this changes every byte of a word, and multiplying by it is a bijection.
const ODD: u64 = 0x9E37_79B9_7F4A_7C15;

/// A bijection that scatters neighbouring numbers.
#[inline]
fn scatter(number: u64) -> u64 {
    let product = number.wrapping_mul(ODD);
    (product ^ (product >> 29)).wrapping_mul(0xD6E8_FEB8_6659_FD93)
}

/// Consecutive ids give keys in random order. The id is the key's second half.
#[inline]
pub fn key(id: u64) -> Key {
    (u128::from(scatter(id)) << 64 | u128::from(id)).to_be_bytes()
}

#[inline]
pub fn id_of(key: &[u8]) -> Option<u64> {
    key.last_chunk().copied().map(u64::from_be_bytes)
}

/// A reusable value of random bytes that carries a tag at both ends.
/// No two values share their bytes, so a block of many values compresses no better than one.
pub struct Payload(Vec<u8>);

impl Payload {
    pub fn new(bytes: usize) -> Self {
        static NEXT_SEED: AtomicU64 = AtomicU64::new(0);
        let mut buffer = vec![0; bytes];
        SmallRng::seed_from_u64(NEXT_SEED.fetch_add(1, Relaxed)).fill(&mut buffer[..]);
        // Room after the value keeps two workers' buffers off one cache line.
        buffer.reserve_exact(128);
        Self(buffer)
    }

    #[inline]
    pub fn tagged(&mut self, tag: u64) -> &[u8] {
        for word in self.0.as_chunks_mut().0 {
            *word = u64::from_le_bytes(*word).wrapping_add(ODD).to_le_bytes();
        }
        let (tag, tail) = (tag.wrapping_mul(ODD), self.0.len() - 8);
        self.0[..8].copy_from_slice(&tag.to_le_bytes());
        self.0[tail..].copy_from_slice(&tag.to_be_bytes());
        &self.0
    }

    /// Whether `value` has this payload's length and `tag` at both ends.
    #[inline]
    pub fn matches(&self, value: &[u8], tag: u64) -> bool {
        let tag = tag.wrapping_mul(ODD);
        value.len() == self.0.len()
            && value.first_chunk() == Some(&tag.to_le_bytes())
            && value.last_chunk() == Some(&tag.to_be_bytes())
    }
}

pub struct Dice(SmallRng);

impl Dice {
    /// Every engine meets the same sequence for one seed.
    pub fn new(seed: usize) -> Self {
        Self(SmallRng::seed_from_u64(seed as u64))
    }

    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.0.random::<u64>()) * u128::from(bound)) >> 64) as u64
    }
}

/// Ids below `keys` as YCSB draws them: zipfian at 0.99 over ten billion items, hashed onto the keys.
/// They are drawn before the clock starts, since a draw costs as much as a fast read.
pub fn zipfian_ids(keys: u64) -> anyhow::Result<Vec<u32>> {
    let ranks = SmallRng::seed_from_u64(2).sample_iter(Zipf::new(1e10, 0.99)?);
    Ok(ranks.take(1 << 21).map(|rank: f64| ((scatter(rank as u64) >> 16) % keys) as u32).collect())
}
