//! One request's words, the command's name first.

use std::ops::{Index, Range};

/// Where a word lies in its request. Requests are far smaller than 4 GiB.
pub(super) type Span = Range<u32>;

/// Borrows the connection's buffer. A word past the end reads as empty.
#[derive(Clone, Copy, Debug)]
pub struct Args<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) spans: &'a [Span],
}

#[derive(Clone, Debug, Default)]
pub struct OwnedArgs {
    pub(super) bytes: Vec<u8>,
    pub(super) spans: Vec<Span>,
}

impl<'a> Args<'a> {
    pub fn len(self) -> usize {
        self.spans.len()
    }

    pub fn size_bytes(self) -> usize {
        self.bytes.len() + size_of_val(self.spans)
    }

    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| &self.bytes[span.start as usize..span.end as usize])
    }

    /// The words from `first` on.
    pub fn from(self, first: usize) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        (first..self.len()).map(move |index| self.get(index).unwrap_or_default())
    }

    /// Whether the word at `index` is `keyword`, in any case.
    pub fn is(self, index: usize, keyword: &str) -> bool {
        self[index].eq_ignore_ascii_case(keyword.as_bytes())
    }

    pub fn owned(self) -> OwnedArgs {
        OwnedArgs { bytes: self.bytes.to_vec(), spans: self.spans.to_vec() }
    }
}

impl Index<usize> for Args<'_> {
    type Output = [u8];

    fn index(&self, index: usize) -> &[u8] {
        self.get(index).unwrap_or_default()
    }
}

impl OwnedArgs {
    #[cfg(feature = "lua")]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    #[cfg(feature = "lua")]
    pub fn push(&mut self, word: &[u8]) {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(word);
        self.spans.push(start..self.bytes.len() as u32);
    }

    pub fn args(&self) -> Args<'_> {
        Args { bytes: &self.bytes, spans: &self.spans }
    }
}

/// Reads an integer as strictly as Redis does: no plus sign, space, leading zero or `-0`.
pub fn integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text {
        b"0" => return Some(0),
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    if matches!(digits, [] | [b'0', ..]) {
        return None;
    }
    digits.iter().try_fold(0_i64, |sum, &byte| {
        let digit = byte.is_ascii_digit().then(|| i64::from(byte - b'0'))?;
        sum.checked_mul(10)?.checked_add(sign * digit)
    })
}
