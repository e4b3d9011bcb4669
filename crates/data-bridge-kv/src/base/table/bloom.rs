//! A Bloom filter that lets a read skip most runs. It lives in memory only.

/// All the bits of a key lie in one word. Two bytes a key give about one false match in 200.
const KEYS_PER_WORD: usize = 4;

#[derive(Debug)]
pub(crate) struct BloomFilter(Vec<u64>);

pub(crate) fn hash(key: &[u8]) -> u64 {
    // Fixed seeds keep simulations repeatable; a forced collision only costs a lookup.
    const { ahash::RandomState::with_seeds(1, 2, 3, 4) }.hash_one(key)
}

impl BloomFilter {
    pub fn new(keys: usize) -> BloomFilter {
        BloomFilter(vec![0; keys / KEYS_PER_WORD + 1])
    }

    fn place(&self, hash: u64) -> (usize, u64) {
        let word = ((hash >> 32) * self.0.len() as u64) >> 32;
        (word as usize, (0..5).fold(0, |bits, nth| bits | 1 << (hash >> (6 * nth) & 63)))
    }

    pub fn insert(&mut self, hash: u64) {
        let (word, bits) = self.place(hash);
        self.0[word] |= bits;
    }

    pub fn may_contain(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.0[word] & bits == bits
    }
}
