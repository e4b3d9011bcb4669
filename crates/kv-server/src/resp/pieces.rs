//! Drives the parser as a connection does, but with no socket, for tests and the fuzzer.

use super::Requests;
use super::requests::Malformed;
use crate::limits::{REQUEST, REQUEST_BEFORE_AUTH};

/// The words of each whole request, and why the rest is no request.
pub type Parsed = (Vec<Vec<Vec<u8>>>, Option<Malformed>);

/// Parses what a client sends, which arrives in these pieces.
pub fn parse_pieces<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, logged_in: bool) -> Parsed {
    let limits = if logged_in { REQUEST } else { REQUEST_BEFORE_AUTH };
    let (mut requests, mut all) = (Requests::default(), Vec::new());
    for piece in pieces {
        requests.room().extend_from_slice(piece);
        loop {
            match requests.next(limits) {
                Ok(Some(args)) => all.push(args.from(0).map(<[u8]>::to_vec).collect()),
                Ok(None) => break,
                Err(cause) => return (all, Some(cause)),
            }
        }
    }
    (all, None)
}
