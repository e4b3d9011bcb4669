//! Every structure is stored by bincode, in its standard form, and checked by XXH3.

use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_64;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, bincode::config::standard())
        .expect("these structures have nothing that bincode refuses")
}

/// `None` unless `bytes` are exactly one `T`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let config = bincode::config::standard().with_limit::<{ 1 << 30 }>();
    let (value, used_bytes) = bincode::serde::decode_from_slice(bytes, config).ok()?;
    (used_bytes == bytes.len()).then_some(value)
}

pub fn checksum(bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot(bytes)
}
