//! The bytes that reads return.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::Arc;

/// Up to this length, a copy is cheaper than writing to a reference count that other cores share.
const INLINE_BYTES: usize = 112;

/// A key or a value. It dereferences to `[u8]`, is cheap to clone, and holds no lock.
#[derive(Clone, derive_more::Debug)]
#[debug("b\"{}\"", self.escape_ascii())]
pub struct Value(Repr);

#[derive(Clone)]
enum Repr {
    Inline { bytes: Aligned, length: usize },
    Shared { bytes: Arc<[u8]>, range: Range<usize> },
}

#[derive(Clone, Copy)]
#[repr(align(8))]
struct Aligned([u8; INLINE_BYTES]);

impl Value {
    #[inline]
    pub(crate) fn part_of(bytes: &Arc<[u8]>, range: Range<usize>) -> Value {
        if range.len() <= INLINE_BYTES {
            return Value::copy_of(&bytes[range]);
        }
        Value(Repr::Shared { bytes: bytes.clone(), range })
    }

    #[inline]
    pub(crate) fn copy_of(source: &[u8]) -> Value {
        let length = source.len();
        if length > INLINE_BYTES {
            return Value(Repr::Shared { bytes: source.into(), range: 0..length });
        }
        let mut bytes = Aligned([0; INLINE_BYTES]);
        bytes.0[..length].copy_from_slice(source);
        Value(Repr::Inline { bytes, length })
    }
}

impl Deref for Value {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline { bytes, length } => &bytes.0[..*length],
            Repr::Shared { bytes, range } => &bytes[range.clone()],
        }
    }
}

impl AsRef<[u8]> for Value {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Value {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl From<Value> for Vec<u8> {
    fn from(value: Value) -> Vec<u8> {
        value.to_vec()
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Value {
    fn eq(&self, other: &T) -> bool {
        **self == *other.as_ref()
    }
}

impl Eq for Value {}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Value) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Value) -> Ordering {
        (**self).cmp(other)
    }
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}
