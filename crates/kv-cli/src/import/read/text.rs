//! Decodes a file to UTF-8 with `\n` line ends. Bytes that do not decode are an error, never a
//! replacement character.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

const CHUNK_BYTES: usize = 64 << 10;

pub struct Text<R> {
    source: BufReader<R>,
    decoder: Decoder,
    decoded: Vec<u8>,
    consumed: usize,
    /// Complete lines decoded so far.
    lines: usize,
    after_return: bool,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Reading,
    Ended,
    Malformed,
}

impl<R: Read> Text<R> {
    pub fn new(source: R, encoding: &'static Encoding) -> Text<R> {
        Text {
            source: BufReader::with_capacity(CHUNK_BYTES, source),
            decoder: encoding.new_decoder(),
            decoded: Vec::new(),
            consumed: 0,
            lines: 0,
            after_return: false,
            state: State::Reading,
        }
    }

    fn decode_more(&mut self) -> io::Result<()> {
        let bytes = self.source.fill_buf()?;
        let is_last = bytes.is_empty();
        self.decoded.resize(CHUNK_BYTES, 0);
        let (result, read, written) =
            self.decoder.decode_to_utf8_without_replacement(bytes, &mut self.decoded, is_last);
        self.source.consume(read);
        self.decoded.truncate(written);
        self.consumed = 0;
        self.state = match result {
            DecoderResult::Malformed(..) => State::Malformed,
            DecoderResult::InputEmpty if is_last => State::Ended,
            _ => State::Reading,
        };
        if self.after_return || self.decoded.contains(&b'\r') {
            self.decoded.retain_mut(|byte| {
                let ends_pair =
                    std::mem::replace(&mut self.after_return, *byte == b'\r') && *byte == b'\n';
                if self.after_return {
                    *byte = b'\n';
                }
                !ends_pair
            });
        }
        self.lines += self.decoded.iter().filter(|&&byte| byte == b'\n').count();
        Ok(())
    }
}

impl<R: Read> BufRead for Text<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.decoded.len() && self.state != State::Ended {
            if self.state == State::Malformed {
                let (line, name) = (self.lines + 1, self.decoder.encoding().name());
                let message = format!(
                    "line {line} is not valid {name}; mend it, or pass the right --encoding"
                );
                return Err(io::Error::new(io::ErrorKind::InvalidData, message));
            }
            self.decode_more()?;
        }
        Ok(&self.decoded[self.consumed..])
    }

    fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }
}

impl<R: Read> Read for Text<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(out)?;
        self.consume(read);
        Ok(read)
    }
}
