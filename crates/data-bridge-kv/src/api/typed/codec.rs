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
/// exactly. Adding a field to a type makes its stored values unreadable. A value that could not be
/// read back, such as a tagged enum or a struct that skips a field, is refused; `Cbor` takes those.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bincode;

#[cfg(feature = "bincode")]
impl<V: serde::Serialize + serde::de::DeserializeOwned> Codec<V> for Bincode {
    fn encode(&self, value: &V) -> Result<Vec<u8>, CodecError> {
        use bincode::error::EncodeError;
        let refusal = |cause: &dyn std::fmt::Display| {
            format!(
                "bincode could not read it back ({cause}); use the codec Cbor, as typed_cbor does"
            )
        };
        let bytes = match bincode::serde::encode_to_vec(value, bincode::config::standard()) {
            Err(EncodeError::Serde(cause)) => return Err(refusal(&format!("{cause:?}")).into()),
            bytes => bytes?,
        };
        Codec::<V>::decode(self, &bytes).map_err(|cause| refusal(&cause))?;
        Ok(bytes)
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

/// Any serde type, as CBOR (RFC 8949). It needs the `cbor` feature.
///
/// Fields and variants are stored by name. So a struct can lose a field, or gain one that is an
/// `Option` or has `#[serde(default)]`, and still read what it has stored. A value that could not be
/// read back is refused.
#[cfg(feature = "cbor")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Cbor;

/// CBOR's tag 55799 starts each value. Without it, a number that bincode has stored would be misread.
#[cfg(feature = "cbor")]
const SELF_DESCRIBED: &[u8] = &[0xD9, 0xD9, 0xF7];

#[cfg(feature = "cbor")]
impl<V: serde::Serialize + serde::de::DeserializeOwned> Codec<V> for Cbor {
    fn encode(&self, value: &V) -> Result<Vec<u8>, CodecError> {
        let mut bytes = Vec::with_capacity(128);
        bytes.extend(SELF_DESCRIBED);
        ciborium::into_writer(value, &mut bytes)?;
        Codec::<V>::decode(self, &bytes)
            .map_err(|cause| format!("it could not be read back ({cause})"))?;
        Ok(bytes)
    }

    fn decode(&self, bytes: &[u8]) -> Result<V, CodecError> {
        let mut bytes = bytes.strip_prefix(SELF_DESCRIBED).ok_or("another codec has stored it")?;
        let value = ciborium::from_reader(&mut bytes).map_err(|error| match error {
            ciborium::de::Error::Semantic(_, message) => message,
            ciborium::de::Error::RecursionLimitExceeded => "it is nested too deep".to_owned(),
            _ => "it is not CBOR".to_owned(),
        })?;
        match bytes.len() {
            0 => Ok(value),
            extra => Err(format!("{extra} bytes are left over").into()),
        }
    }
}
