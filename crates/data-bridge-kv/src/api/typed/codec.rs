//! How typed values become bytes.

/// Why a value could not be encoded or decoded.
pub type CodecError = Box<dyn std::error::Error + Send + Sync>;

/// Turns values of type `V` into bytes and back, for a [`TypedFamily`](super::TypedFamily).
pub trait Codec<V> {
    /// The bytes to store.
    fn encode(&self, value: &V) -> Result<Vec<u8>, CodecError>;
    /// The value in `bytes`, which may have been written as another type.
    fn decode(&self, bytes: &[u8]) -> Result<V, CodecError>;
}

/// Any serde type, as bincode 2 in its standard configuration. It needs the `bincode` feature.
///
/// The bytes do not describe themselves, so a wrong type is found out only if it does not fit them
/// exactly. Adding a field to a type makes its stored values unreadable.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bincode;

#[cfg(feature = "bincode")]
impl<V: serde::Serialize + serde::de::DeserializeOwned> Codec<V> for Bincode {
    fn encode(&self, value: &V) -> Result<Vec<u8>, CodecError> {
        Ok(bincode::serde::encode_to_vec(value, bincode::config::standard())?)
    }

    fn decode(&self, bytes: &[u8]) -> Result<V, CodecError> {
        // A byte decodes to at most sixteen. Without a limit, a number that is misread as a
        // length would be allocated.
        fn within<V: serde::de::DeserializeOwned, const LIMIT: usize>(
            bytes: &[u8],
        ) -> Result<(V, usize), bincode::error::DecodeError> {
            bincode::serde::decode_from_slice(
                bytes,
                bincode::config::standard().with_limit::<LIMIT>(),
            )
        }
        let (value, read) = match bytes.len() {
            ..=0x1_0000 => within::<V, 0x10_0000>(bytes)?,
            _ => within::<V, 0x4000_0000>(bytes)?,
        };
        match bytes.len() - read {
            0 => Ok(value),
            extra => Err(format!("{extra} bytes are left over").into()),
        }
    }
}
