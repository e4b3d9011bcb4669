//! Cuts a client's bytes into requests, without copying them.
//!
//! It resumes where the last bytes ended, so a request sent a byte at a time is still read in linear
//! time. The buffer grows only as bytes arrive, never because a length was announced.

use std::borrow::Cow;

use super::args::Span;
use super::{Args, OwnedArgs, ahead, inline, integer};
use crate::limits::{INLINE_BYTES, RequestLimits};

const LEAST_ROOM: usize = 16 << 10;
const MOST_ROOM: usize = 1 << 20;
/// A marker, the longest integer, and the line's end.
const HEADER_BYTES: usize = 23;

/// Why a client's bytes are no request. Nothing more can be read from it.
pub type Malformed = Cow<'static, str>;

#[derive(Debug, Default)]
pub struct Requests {
    buffer: Vec<u8>,
    /// Where the unfinished request starts.
    start: usize,
    /// How much of it is understood.
    parsed: usize,
    /// How many words it still lacks; 0 until its header is read.
    missing: usize,
    spans: Vec<Span>,
    typed: OwnedArgs,
}

impl Requests {
    /// The memory in use for requests that have not run.
    pub fn len(&self) -> usize {
        self.buffer.len() - self.start + self.spans.len() * size_of::<Span>()
    }

    /// The buffer, with room to append to. A client that fills the room gets twice as much, so that
    /// a long pipeline shares few syncs; one that goes quiet gives it back.
    pub fn room(&mut self) -> &mut Vec<u8> {
        let (used, capacity) = (self.buffer.len(), self.buffer.capacity());
        if self.start >= used / 2 {
            self.buffer.drain(..self.start);
            self.start = 0;
        }
        let wanted = if used == capacity { used * 2 } else { used }.clamp(LEAST_ROOM, MOST_ROOM);
        if self.buffer.is_empty() && capacity > wanted * 4 {
            *self = Requests::default();
        }
        self.buffer.reserve(wanted);
        &mut self.buffer
    }

    /// The next whole request, which has at least one word.
    pub fn next(&mut self, limits: RequestLimits) -> Result<Option<Args<'_>>, Malformed> {
        while self.missing == 0 {
            self.spans.clear();
            match self.buffer.get(self.start).copied() {
                None => return Ok(None),
                Some(b'*') if self.read_count(limits)? => {}
                Some(b'*') => return Ok(None),
                Some(_) if !self.read_line()? => return Ok(None),
                Some(_) if self.typed.spans.is_empty() => {}
                Some(_) => return Ok(Some(self.typed.args())),
            }
        }
        while self.missing > 0 {
            if !self.read_word(limits)? {
                return Ok(None);
            }
        }
        let start = self.start;
        self.finish();
        Ok(Some(Args { bytes: &self.buffer[start..self.start], spans: &self.spans }))
    }

    /// The likely keys of the requests that come next.
    pub fn keys_ahead(&self) -> impl Iterator<Item = &[u8]> {
        ahead::keys(&self.buffer[self.start..])
    }

    fn finish(&mut self) {
        self.start += self.parsed;
        self.parsed = 0;
    }

    fn unparsed(&self) -> &[u8] {
        &self.buffer[self.start + self.parsed..]
    }

    /// The number after a marker, and the length of its line.
    #[inline]
    fn header(&self, invalid: &'static str) -> Result<Option<(i64, usize)>, Malformed> {
        let rest = self.unparsed();
        let digit = |byte: u8| i64::from(byte - b'0');
        // Nearly every length is this short.
        match *rest {
            [_, ones @ b'0'..=b'9', b'\r', b'\n', ..] => return Ok(Some((digit(ones), 4))),
            [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
                return Ok(Some((10 * digit(tens) + digit(ones), 5)));
            }
            _ => {}
        }
        match rest.iter().take(HEADER_BYTES).position(|&byte| byte == b'\n') {
            Some(end) => {
                let number =
                    rest.get(1..end).and_then(|line| line.strip_suffix(b"\r")).and_then(integer);
                Ok(Some((number.ok_or(invalid)?, end + 1)))
            }
            None if rest.len() < HEADER_BYTES => Ok(None),
            None => Err(invalid.into()),
        }
    }

    fn read_count(&mut self, limits: RequestLimits) -> Result<bool, Malformed> {
        let Some((count, line_bytes)) = self.header("invalid multibulk length")? else {
            return Ok(false);
        };
        if count > limits.arguments as i64 {
            return Err(
                format!("invalid multibulk length (the limit is {})", limits.arguments).into()
            );
        }
        self.parsed = line_bytes;
        self.missing = usize::try_from(count).unwrap_or(0);
        if self.missing == 0 {
            self.finish();
        }
        Ok(true)
    }

    fn read_word(&mut self, limits: RequestLimits) -> Result<bool, Malformed> {
        const INVALID: &str = "invalid bulk length";
        match self.unparsed().first() {
            None => return Ok(false),
            Some(b'$') => {}
            Some(other) => {
                return Err(format!("expected '$', got '{}'", other.escape_ascii()).into());
            }
        }
        let Some((length, line_bytes)) = self.header(INVALID)? else { return Ok(false) };
        let length = usize::try_from(length).map_err(|_| INVALID)?;
        if length > limits.argument_bytes {
            return Err(format!("{INVALID} (the limit is {} bytes)", limits.argument_bytes).into());
        }
        let (start, end) = (self.parsed + line_bytes, self.parsed + line_bytes + length);
        if end > limits.total_bytes {
            return Err(
                format!("too big request (the limit is {} bytes)", limits.total_bytes).into()
            );
        }
        match self.buffer.get(self.start + end..self.start + end + 2) {
            None => return Ok(false),
            Some(b"\r\n") => {}
            Some(_) => return Err("invalid CRLF in request".into()),
        }
        self.spans.push(start as u32..end as u32);
        self.parsed = end + 2;
        self.missing -= 1;
        Ok(true)
    }

    fn read_line(&mut self) -> Result<bool, Malformed> {
        let end = self.unparsed().iter().position(|&byte| byte == b'\n');
        self.parsed += end.map_or(self.unparsed().len(), |end| end + 1);
        if self.parsed > INLINE_BYTES {
            return Err("too big inline request".into());
        }
        if end.is_some() {
            let line = &self.buffer[self.start..self.start + self.parsed];
            inline::split(line, &mut self.typed).ok_or("unbalanced quotes in request")?;
            self.finish();
        }
        Ok(end.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::REQUEST;
    use crate::resp::pieces::{Parsed, parse_pieces};

    fn parse(bytes: &[u8], chunk_bytes: usize) -> Parsed {
        parse_pieces(bytes.chunks(chunk_bytes), true)
    }

    const SAMPLE: &[u8] = b"*2\r\n$3\r\nGET\r\n$0\r\n\r\n*0\r\n\r\nset \"a\\x41\\n\" 'b\\'c'\n*1\r\n$4\r\n\r\n\r\n\r\n";

    #[test]
    fn arrays_and_typed_lines_give_their_words() {
        let words: [&[&[u8]]; 3] = [&[b"GET", b""], &[b"set", b"aA\n", b"b'c"], &[b"\r\n\r\n"]];
        let (requests, error) = parse(SAMPLE, SAMPLE.len());
        assert_eq!(error, None);
        assert_eq!(requests, words);
    }

    #[test]
    fn damaged_input_reads_the_same_however_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut bytes = SAMPLE.to_vec();
            for _ in 0..random.usize(..4) {
                bytes[random.usize(..SAMPLE.len())] =
                    *random.choice(b"*$-019\r\n\"'\\ x\xff").unwrap();
            }
            assert_eq!(
                parse(&bytes, random.usize(1..9)),
                parse(&bytes, bytes.len()),
                "{}",
                bytes.escape_ascii()
            );
        }
    }

    #[test]
    fn an_announced_length_allocates_nothing() {
        let mut requests = Requests::default();
        requests.room().extend_from_slice(b"*1000000\r\n$60000000\r\nabc");
        assert!(matches!(requests.next(REQUEST), Ok(None)));
        assert!(requests.room().capacity() <= 2 * LEAST_ROOM && requests.spans.capacity() == 0);
    }
}
