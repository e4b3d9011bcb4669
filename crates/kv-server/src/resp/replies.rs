//! Encodes replies, and holds them until they may be sent.

const KEPT_CAPACITY: usize = 128 << 10;

/// One buffer in three parts: what was sent, what may be sent, and what waits for durability.
#[derive(Debug, Default)]
pub struct Replies {
    bytes: Vec<u8>,
    sent: usize,
    released: usize,
    pub resp3: bool,
}

/// A place between two replies. It lasts until the next `sent`.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

impl Replies {
    /// An empty buffer for the same protocol version.
    pub fn sibling(&self) -> Replies {
        Replies { resp3: self.resp3, ..Replies::default() }
    }

    /// The bytes not yet sent.
    pub fn len(&self) -> usize {
        self.bytes.len() - self.sent
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn sendable(&self) -> &[u8] {
        &self.bytes[self.sent..self.released]
    }

    pub fn sent(&mut self, count: usize) {
        self.sent += count;
        if self.sent >= self.bytes.len() / 2 {
            self.bytes.drain(..self.sent);
            self.released -= self.sent;
            self.sent = 0;
            self.bytes.shrink_to(KEPT_CAPACITY.max(self.bytes.len() * 2));
        }
    }

    pub fn has_unreleased(&self) -> bool {
        self.released < self.bytes.len()
    }

    /// Lets everything written so far be sent.
    pub fn release(&mut self) {
        self.released = self.bytes.len();
    }

    pub fn discard_unreleased(&mut self) {
        self.bytes.truncate(self.released);
    }

    pub fn mark(&self) -> Mark {
        Mark(self.bytes.len())
    }

    pub fn rewind(&mut self, mark: Mark) {
        self.bytes.truncate(mark.0);
    }

    pub fn append(&mut self, other: &Replies) {
        self.bytes.extend_from_slice(&other.bytes);
    }

    pub fn ok(&mut self) {
        self.bytes.extend_from_slice(b"+OK\r\n");
    }

    pub fn status(&mut self, text: &'static str) {
        self.line(b'+', text.as_bytes());
    }

    /// `text` starts with the error's code. It may quote a client, so it is kept to one plain line.
    pub fn error(&mut self, text: &str) {
        self.line(b'-', text.replace(char::is_control, " ").as_bytes());
    }

    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.number(b':', number);
    }

    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.bytes.reserve(value.len() + 16);
        self.number(b'$', value.len());
        self.bytes.extend_from_slice(value);
        self.bytes.extend_from_slice(b"\r\n");
    }

    pub fn bulk_or_null(&mut self, value: Option<impl AsRef<[u8]>>) {
        match value {
            Some(value) => self.bulk(value),
            None => self.null(),
        }
    }

    /// Text for people, which RESP3 clients print as it is.
    pub fn text(&mut self, text: &str) {
        if !self.resp3 {
            return self.bulk(text);
        }
        self.number(b'=', text.len() + 4);
        self.bytes.extend_from_slice(format!("txt:{text}\r\n").as_bytes());
    }

    pub fn null(&mut self) {
        self.bytes.extend_from_slice(if self.resp3 { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub fn null_array(&mut self) {
        self.bytes.extend_from_slice(if self.resp3 { b"_\r\n" } else { b"*-1\r\n" });
    }

    pub fn array(&mut self, items: usize) {
        self.number(b'*', items);
    }

    pub fn map(&mut self, pairs: usize) {
        if self.resp3 { self.number(b'%', pairs) } else { self.array(pairs * 2) }
    }

    /// A reply of one line, of any type. Line breaks in `text` become spaces.
    #[cfg(feature = "lua")]
    pub fn simple(&mut self, marker: u8, text: &[u8]) {
        let plain = |byte: &u8| if b"\r\n".contains(byte) { b' ' } else { *byte };
        self.line(marker, &Vec::from_iter(text.iter().map(plain)));
    }

    #[cfg(feature = "lua")]
    pub fn set(&mut self, items: usize) {
        self.number(if self.resp3 { b'~' } else { b'*' }, items);
    }

    /// Everything that has been written and not yet released.
    #[cfg(feature = "lua")]
    pub fn unreleased(&self) -> &[u8] {
        &self.bytes[self.released..]
    }

    fn number(&mut self, marker: u8, number: impl itoa::Integer) {
        self.line(marker, itoa::Buffer::new().format(number).as_bytes());
    }

    fn line(&mut self, marker: u8, text: &[u8]) {
        self.bytes.push(marker);
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }
}
