//! Keys whose bytes sort as the keys do.
//!
//! An integer is big-endian, with its sign bit flipped. Text and bytes have each 0 written as
//! `0 1`, and end in `0 0`. A tuple is its parts, end to end.

/// A key that can be written as bytes which sort in its natural order.
///
/// No key's bytes may be a proper prefix of another's of the same type, so that tuples work.
pub trait EncodeKey {
    /// Appends the key's bytes.
    fn encode_key(&self, out: &mut Vec<u8>);
}

/// A key that can be read back.
pub trait DecodeKey: EncodeKey + Sized {
    /// Takes one key off the front of `input`. `None` if the bytes are not one.
    fn decode_key(input: &mut &[u8]) -> Option<Self>;
}

impl<K: EncodeKey + ?Sized> EncodeKey for &K {
    fn encode_key(&self, out: &mut Vec<u8>) {
        K::encode_key(self, out);
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl EncodeKey for $integer {
            fn encode_key(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&(self ^ <$integer>::MIN).to_be_bytes());
            }
        }

        impl DecodeKey for $integer {
            fn decode_key(input: &mut &[u8]) -> Option<Self> {
                DecodeKey::decode_key(input).map(|bytes| Self::from_be_bytes(bytes) ^ Self::MIN)
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

impl<const N: usize> EncodeKey for [u8; N] {
    fn encode_key(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl<const N: usize> DecodeKey for [u8; N] {
    fn decode_key(input: &mut &[u8]) -> Option<Self> {
        input.split_off(..N)?.try_into().ok()
    }
}

impl EncodeKey for [u8] {
    fn encode_key(&self, out: &mut Vec<u8>) {
        for byte in self {
            out.extend_from_slice(if *byte == 0 { &[0, 1] } else { std::slice::from_ref(byte) });
        }
        out.extend_from_slice(&[0, 0]);
    }
}

impl EncodeKey for Vec<u8> {
    fn encode_key(&self, out: &mut Vec<u8>) {
        self[..].encode_key(out);
    }
}

impl DecodeKey for Vec<u8> {
    fn decode_key(input: &mut &[u8]) -> Option<Self> {
        let mut bytes = Vec::new();
        loop {
            let byte = *input.split_off_first()?;
            match (byte == 0).then(|| input.split_off_first()) {
                None | Some(Some(1)) => bytes.push(byte),
                Some(Some(0)) => return Some(bytes),
                Some(_) => return None,
            }
        }
    }
}

impl EncodeKey for str {
    fn encode_key(&self, out: &mut Vec<u8>) {
        self.as_bytes().encode_key(out);
    }
}

impl EncodeKey for String {
    fn encode_key(&self, out: &mut Vec<u8>) {
        self.as_bytes().encode_key(out);
    }
}

impl DecodeKey for String {
    fn decode_key(input: &mut &[u8]) -> Option<Self> {
        String::from_utf8(DecodeKey::decode_key(input)?).ok()
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),+)),*) => {$(
        impl<$($part: EncodeKey),+> EncodeKey for ($($part,)+) {
            fn encode_key(&self, out: &mut Vec<u8>) {
                $(self.$index.encode_key(out);)+
            }
        }

        impl<$($part: DecodeKey),+> DecodeKey for ($($part,)+) {
            fn decode_key(input: &mut &[u8]) -> Option<Self> {
                Some(($($part::decode_key(input)?,)+))
            }
        }
    )*};
}

tuples!((A 0), (A 0, B 1), (A 0, B 1, C 2), (A 0, B 1, C 2, D 3), (A 0, B 1, C 2, D 3, E 4));
