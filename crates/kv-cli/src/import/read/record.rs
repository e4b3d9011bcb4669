//! A document as a reader finds it, with its id and its place in the file.

use std::fmt;

/// The library's limit on a document, and so on what is read in search of the end of one.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

pub struct Record<'a> {
    pub at: Position,
    pub id: Option<&'a str>,
    pub json: &'a str,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Position {
    pub line: usize,
    /// Counted from 1 in a JSON array, where one line may hold every document.
    pub element: Option<usize>,
}

impl Position {
    pub fn to_bytes(self) -> [u8; 16] {
        ((self.line as u128) << 64 | self.element.unwrap_or(0) as u128).to_le_bytes()
    }

    /// The position that `bytes` start with, and the rest of them.
    pub fn split(bytes: &[u8]) -> (Position, &[u8]) {
        let (both, rest) = bytes.split_first_chunk().unwrap_or((&[0; 16], &[]));
        let both = u128::from_le_bytes(*both);
        let element = Some(both as u64 as usize).filter(|&element| element > 0);
        (Position { line: (both >> 64) as usize, element }, rest)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}", self.line)?;
        self.element.map_or(Ok(()), |element| write!(out, " (element {element})"))
    }
}
